//! How things are worded and laid out for people.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::time::Duration;

use oarsman_model::template::quote;
use serde::Serialize;
use tabwriter::TabWriter;

/// A line on stderr. Unlike `eprintln!`, it does not panic when nobody reads.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        drop(std::io::stderr().write_all((format!($($format)*) + "\n").as_bytes()));
    }};
}
pub(crate) use say;

/// Columns are aligned within so many rows, which bounds the memory of a long listing.
const ALIGNED_ROWS: usize = 10_000;

pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(64 * 1024, io::stdout().lock())
}

pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// A report with a line for each thing: a table for people, or JSON.
pub enum Listing {
    Json(BufWriter<StdoutLock<'static>>),
    Table { out: Box<TabWriter<BufWriter<StdoutLock<'static>>>>, rows: usize },
}

impl Listing {
    /// Tabs part the columns of `header`.
    pub fn new(json: bool, header: &str) -> io::Result<Self> {
        if json {
            return Ok(Self::Json(stdout()));
        }
        let mut out = Box::new(TabWriter::new(stdout()));
        writeln!(out, "{header}")?;
        Ok(Self::Table { out, rows: 0 })
    }

    pub fn push<T: Serialize>(&mut self, value: &T, cells: impl FnOnce(&T) -> Vec<String>) -> io::Result<()> {
        match self {
            Self::Json(out) => write_json(out, value),
            Self::Table { out, rows } => {
                writeln!(
                    out,
                    "{}",
                    cells(value).iter().map(|cell| printable(cell)).collect::<Vec<_>>().join("\t")
                )?;
                *rows += 1;
                if rows.is_multiple_of(ALIGNED_ROWS) { out.flush() } else { Ok(()) }
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Json(mut out) => out.flush(),
            Self::Table { mut out, .. } => {
                out.flush()?;
                out.into_inner().map_err(|error| error.error().kind())?.flush()
            }
        }
    }
}

/// Keeps users' text from steering the terminal or breaking a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// A task's values as shell words.
pub fn input(values: &[&[u8]]) -> String {
    let words = values.iter().map(|value| quote(value)).collect::<Vec<_>>().join(&b' ');
    words
        .utf8_chunks()
        .map(|it| format!("{}{}", printable(it.valid()), it.invalid().escape_ascii()))
        .collect()
}

pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 if time < Duration::from_millis(100) => format!("{:.1}ms", time.as_secs_f64() * 1e3),
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..172_800 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn seconds(seconds: f64) -> String {
    duration(Duration::from_secs_f64(seconds))
}

pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// A cell for what may be absent.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
