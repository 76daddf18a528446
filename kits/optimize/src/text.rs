//! Input files as numbered lines, and what can be wrong with them.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct InputError {
    pub line: Option<usize>,
    pub cause: String,
    pub help: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, InputError>;

impl InputError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self { line: None, cause: cause.to_string(), help: None }
    }

    pub(crate) fn at(line: usize, cause: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(crate) fn with_help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(InputError::new)?;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    decoder.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(InputError::new)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(InputError::new("it is larger than 1 GiB"));
    }
    if bytes.contains(&0) {
        return Err(InputError::new("it is not text").with_help("unpack it, or save the sheet as CSV"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Those that are not blank, each with its number. They may end with LF, CRLF or CR.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let all = text.lines().flat_map(|line| line.split('\r'));
    (1..).zip(all).filter(|(_, line)| !line.trim().is_empty())
}

/// A user's word, fit for a message.
pub(crate) fn quoted(word: &str) -> String {
    format!("`{}`", word.chars().take(40).flat_map(char::escape_debug).collect::<String>())
}

pub(crate) fn finite_number(word: &str) -> Option<f64> {
    word.parse().ok().filter(|number: &f64| number.is_finite())
}
