//! The one error of the public interface.

use std::io;

use oarsman_model::client::Refusal;
use oarsman_model::template::TemplateError;
use oarsman_node::NodeError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The next step.
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// One task failed, and the others go on.
    TaskFailed,
    /// The call or its input was wrong.
    Invalid,
    NoSuchJob,
    /// No head answers. The same call may work later.
    Unreachable,
    /// The ledger, a disk or a process failed.
    Engine,
    /// Whoever read the output has gone.
    ClosedOutput,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), help: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn engine(message: impl ToString) -> Self {
        Self::new(ErrorKind::Engine, message)
    }

    pub fn with_help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    /// Puts what the error is about in front of it.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let is_closed = error.kind() == io::ErrorKind::BrokenPipe;
        error.downcast().unwrap_or_else(|error| {
            Self::new(if is_closed { ErrorKind::ClosedOutput } else { ErrorKind::Engine }, error)
        })
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoSuchJob(_) => {
                Self::new(ErrorKind::NoSuchJob, refusal).with_help("`oarsman jobs` lists them")
            }
            Refusal::Invalid(_) => Self::invalid(refusal),
            Refusal::Unable(_) => Self::engine(refusal),
        }
    }
}

impl From<TemplateError> for Error {
    fn from(TemplateError { message, help }: TemplateError) -> Self {
        Self { kind: ErrorKind::Invalid, message, help }
    }
}

impl From<NodeError> for Error {
    fn from(error: NodeError) -> Self {
        match error {
            NodeError::Invalid(_) | NodeError::InUse(_) | NodeError::Running(_) => Self::invalid(error),
            NodeError::OwnedElsewhere { .. } => Self::engine(error)
                .with_help("if that process is dead, add --take-over to `resume` or `serve`"),
            NodeError::Io(error) => error.into(),
            NodeError::Ledger { .. } | NodeError::Link(_) => Self::engine(error),
        }
    }
}
