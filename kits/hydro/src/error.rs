//! What the user is told when an input cannot be used.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    pub message: String,
    /// The next step.
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Input,
    /// The tide does not cover a line.
    Tide,
    /// An output or a scratch file failed.
    Disk,
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Self { cause: Cause::Input, message: message.to_string(), help: None }
    }

    pub(crate) fn unreadable(error: io::Error) -> Self {
        Self::input(format!("it cannot be read: {error}"))
    }

    pub(crate) fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Puts what the error is about in front of it.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self { cause: Cause::Disk, ..Self::input(error) }
    }
}
