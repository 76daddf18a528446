//! Why a link could not be made, or ended.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use rustls::AlertDescription;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the connection was refused: {0}")]
    Refused(String),
    #[error(
        "this program speaks wire version {ours} and the other side version {theirs}; \
         run the same release of oarsman on both"
    )]
    Version { ours: u32, theirs: u32 },
    #[error("the key does not belong to this head; copy the head's credentials again")]
    WrongKey,
    #[error("the credentials are damaged: {0}")]
    DamagedKey(String),
    #[error("cannot read the credentials {}: {cause}", path.display())]
    UnreadableCredentials { path: PathBuf, cause: io::Error },
    #[error("the other side does not speak oarsman's protocol: {0}")]
    Garbage(String),
    #[error("a frame of {size} bytes is over the limit of {limit}")]
    Oversized { size: usize, limit: usize },
    #[error("cannot encode a message: {0}")]
    Unencodable(String),
    /// What went wrong at each address.
    #[error("cannot reach the head: {}", list(.0))]
    Unreachable(Vec<(String, LinkError)>),
    #[error("the other side did not answer in time")]
    TimedOut,
    #[error("the other side dropped the connection")]
    Closed,
    #[error(transparent)]
    Broker(#[from] crate::BrokerError),
    #[error(transparent)]
    Io(io::Error),
}

impl LinkError {
    /// Whether trying again cannot help.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Refused(_) | Self::Version { .. } | Self::WrongKey | Self::DamagedKey(_) => true,
            // A stranger at one address says nothing about a head that is restarting at another.
            Self::Unreachable(failures) => failures.iter().all(|(_, error)| error.is_refusal()),
            _ => false,
        }
    }

    pub(crate) fn garbage(cause: impl ToString) -> Self {
        Self::Garbage(cause.to_string())
    }

    pub(crate) fn damaged_key(cause: impl ToString) -> Self {
        Self::DamagedKey(cause.to_string())
    }
}

impl From<io::Error> for LinkError {
    fn from(error: io::Error) -> Self {
        use AlertDescription::{BadCertificate, DecryptError, UnknownCA, UnsupportedCertificate};

        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(
                rustls::Error::InvalidCertificate(_)
                | rustls::Error::AlertReceived(
                    BadCertificate | DecryptError | UnknownCA | UnsupportedCertificate,
                ),
            ) => Self::WrongKey,
            Some(tls) => Self::garbage(tls),
            None => match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Self::Closed,
                ErrorKind::TimedOut => Self::TimedOut,
                _ => Self::Io(error),
            },
        }
    }
}

fn list(failures: &[(String, LinkError)]) -> String {
    if failures.is_empty() {
        return "the credentials name no address".into();
    }
    let lines: Vec<_> = failures.iter().map(|(address, error)| format!("at {address}, {error}")).collect();
    lines.join("; ")
}
