//! One header record, read leniently and written as the standard demands.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub(super) const CARD: usize = 80;
/// So much of a long string fits on a card, with its quotes and the mark of continuation.
const TEXT_ON_CARD: usize = 67;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Text(String),
    Integer(i64),
    Real(f64),
    Logical(bool),
    /// All that follows the keyword of a `COMMENT`, `HISTORY` or `HIERARCH` record.
    Verbatim(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Card {
    pub key: String,
    pub value: Value,
    pub comment: String,
}

impl Card {
    /// A malformed record becomes a comment. A blank one, or one without a value, gives nothing.
    pub fn parse(record: &[u8; CARD]) -> Option<Self> {
        let record = record.map(|byte| if byte.is_ascii_graphic() { byte } else { b' ' });
        let record = str::from_utf8(&record).ok()?;
        let (key, rest) = (record[..8].trim_end().to_ascii_uppercase(), record[8..].trim_end());
        let verbatim = |key: &str, text: &str| {
            let value = Value::Verbatim(text[..text.len().min(CARD - 8)].into());
            Self { key: key.into(), value, comment: String::new() }
        };
        let field = match key.as_str() {
            "" | "COMMENT" | "HISTORY" => return (!rest.is_empty()).then(|| verbatim(&key, rest)),
            "HIERARCH" if rest.split_once('=').and_then(|(_, field)| parse_field(field)).is_some() => {
                return Some(verbatim(&key, rest));
            }
            "CONTINUE" => Some(rest),
            _ if rest == "=" => return None,
            _ => rest.strip_prefix('=').filter(|_| is_keyword(&key)),
        };
        Some(match field.and_then(parse_field) {
            Some((value, comment)) => Self { key, value, comment: comment.into() },
            None => verbatim("COMMENT", record.trim_end()),
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let Self { key, comment, .. } = self;
        let mut push = |line: &str| out.extend(format!("{line:CARD$.CARD$}").bytes());
        let field = match &self.value {
            Value::Verbatim(text) => return push(&format!("{key:8}{text}")),
            Value::Logical(truth) => format!("{key:8}= {:>20}", if *truth { "T" } else { "F" }),
            Value::Integer(number) => format!("{key:8}= {number:>20}"),
            Value::Real(number) => format!("{key:8}= {:>20}", format!("{number:?}").replace('e', "E")),
            Value::Text(text) => {
                let mut line = format!("{key:8}= '");
                for letter in text.chars() {
                    let quoted = if letter == '\'' { "''".into() } else { letter.to_string() };
                    if line.len() - 11 + quoted.len() > TEXT_ON_CARD {
                        push(&format!("{line}&'"));
                        line = "CONTINUE  '".into();
                    }
                    line += &quoted;
                }
                format!("{line:19}'")
            }
        };
        push(&if comment.is_empty() { field } else { format!("{field:30} / {comment}") });
    }
}

pub(super) fn is_keyword(key: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-');
    (1..=8).contains(&key.len()) && key.bytes().all(is_allowed) && key != "END" && key != "HIERARCH"
}

fn parse_field(field: &str) -> Option<(Value, &str)> {
    let field = field.trim_start();
    if let Some(mut rest) = field.strip_prefix('\'') {
        let mut text = String::new();
        loop {
            let (part, after) = rest.split_once('\'')?;
            text += part;
            let Some(after) = after.strip_prefix('\'') else {
                let after = after.trim();
                let comment = if after.is_empty() { after } else { after.strip_prefix('/')? };
                return Some((Value::Text(text.trim_end().into()), comment.trim()));
            };
            text.push('\'');
            rest = after;
        }
    }
    let (word, comment) = field.split_once('/').unwrap_or((field, ""));
    let value = match word.trim() {
        "T" => Value::Logical(true),
        "F" => Value::Logical(false),
        word => word.parse().map(Value::Integer).ok().or_else(|| {
            word.replace(['D', 'd'], "E").parse().ok().filter(|it: &f64| it.is_finite()).map(Value::Real)
        })?,
    };
    Some((value, comment.trim()))
}

impl From<&str> for Value {
    /// A header holds printable ASCII only.
    fn from(text: &str) -> Self {
        let ascii = |letter: char| match letter {
            ' '..='~' => letter.to_string(),
            _ => letter.escape_default().to_string(),
        };
        Self::Text(text.chars().map(ascii).collect())
    }
}

impl From<&Path> for Value {
    /// Only the file's name, since its folders may tell more than the owner wants to share.
    fn from(path: &Path) -> Self {
        path.file_name().unwrap_or_default().to_string_lossy().as_ref().into()
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl From<f32> for Value {
    /// By way of its shortest decimal form, which has no spurious digits.
    fn from(number: f32) -> Self {
        Self::Real(number.to_string().parse().unwrap_or(number.into()))
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Integer(number as i64)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Logical(truth)
    }
}
