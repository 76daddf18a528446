//! Why a head or worker cannot start or go on.

use std::path::{Path, PathBuf};

use oarsman_ledger::LedgerError;
use oarsman_link::LinkError;

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("{} belongs to a process that is still running", .0.display())]
    InUse(PathBuf),
    #[error("job {0} is running")]
    Running(oarsman_model::JobId),
    #[error("{} belongs to process {pid} on the host {host}", folder.display())]
    OwnedElsewhere { folder: PathBuf, host: String, pid: String },
    #[error("{}: {source}", path.display())]
    Ledger { path: PathBuf, source: LedgerError },
    /// The call was wrong.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl NodeError {
    pub fn in_ledger(path: &Path) -> impl Fn(LedgerError) -> Self {
        move |source| Self::Ledger { path: path.into(), source }
    }
}
