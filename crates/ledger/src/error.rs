//! What can go wrong with a ledger.

use rusqlite::ErrorCode;

use crate::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("the ledger is damaged: {0}")]
    Damaged(String),
    #[error("the ledger has format {0}, and this oarsman reads format {FORMAT_VERSION}; use a newer oarsman")]
    Version(i32),
    #[error("the ledger's disk is full")]
    Full,
    #[error("the ledger cannot be used: {0}")]
    Database(rusqlite::Error),
    #[error("the ledger cannot be used: {0}")]
    File(std::io::Error),
    /// What PostgreSQL said, or why it could not be asked.
    #[error("the ledger cannot be used: {0}")]
    Server(String),
    /// This head's term has ended, for this reason. A commit that was under way may have been stored.
    #[error("this head no longer leads: {0}")]
    Deposed(String),
}

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            Some(ErrorCode::DiskFull) => Self::Full,
            _ => Self::Database(error),
        }
    }
}

impl From<std::io::Error> for LedgerError {
    fn from(error: std::io::Error) -> Self {
        Self::File(error)
    }
}

pub(crate) type Result<T, E = LedgerError> = std::result::Result<T, E>;
