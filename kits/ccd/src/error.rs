//! What the user is told when a frame, a master or a call is wrong.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// The next step.
    pub help: Option<String>,
    /// The engine could not go on, through no fault of the input.
    pub is_engine: bool,
}

impl Error {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), help: None, is_engine: false }
    }

    pub fn with_help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Puts what the error is about in front of it.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl From<oarsman_inputs::InputError> for Error {
    fn from(error: oarsman_inputs::InputError) -> Self {
        Self { help: error.help, ..Self::new(error.message) }
    }
}

pub(crate) trait InFile<T> {
    /// Names the file that a failure is about.
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().about(path.display()))
    }
}

/// Returns an error, with a next step after a semicolon.
macro_rules! refuse {
    ($($message:expr),+ $(; $($help:expr),+)?) => {
        return Err($crate::Error::new(format!($($message),+))$(.with_help(format!($($help),+)))?)
    };
}
pub(crate) use refuse;
