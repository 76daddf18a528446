//! What the user is told when the inputs cannot be read.

use oarsman_model::Rows;

/// The message names the file, the line and the cause; the help names the next step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InputError {
    pub message: String,
    pub help: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, InputError>;

impl InputError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn long_value(place: &str) -> Self {
        let limit = Rows::MAX_VALUE_BYTES;
        Self::new(format!("{place}: a value is longer than {limit} bytes, the most that an argument holds"))
            .with_help("put the data in a file and pass that file's name")
    }

    pub(crate) fn long_row(place: &str) -> Self {
        let limit = Rows::MAX_ROW_BYTES;
        Self::new(format!("{place}: the row is longer than {limit} bytes, the most that a command holds"))
    }

    pub(crate) fn nul_byte(place: &str) -> Self {
        Self::new(format!("{place}: there is a NUL byte, so this is binary data and not lines of text"))
            .with_help("read a list of NUL-separated values with -0; save anything else as UTF-8 text")
    }
}

/// "1 cell", "2 cells".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
