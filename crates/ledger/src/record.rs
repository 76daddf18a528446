//! How values are stored in a row: postcard, followed by a CRC-32 that shows damage which the database cannot see.

use oarsman_model::JobId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::Row;
use crate::error::{LedgerError, Result};

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    seal(postcard::to_stdvec(value).expect("the model's types all have a postcard form"))
}

pub(crate) fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub(crate) fn unseal<'a>(row: &'a Row, column: usize, what: &str) -> Result<&'a [u8]> {
    match row.bytes(column)?.split_last_chunk() {
        Some((bytes, &checksum)) if crc32fast::hash(bytes) == u32::from_le_bytes(checksum) => Ok(bytes),
        _ => Err(LedgerError::Damaged(format!("{what} fails its checksum"))),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(row: &Row, column: usize, what: &str) -> Result<T> {
    postcard::from_bytes(unseal(row, column, what)?)
        .map_err(|error| LedgerError::Damaged(format!("{what} cannot be read: {error}")))
}

const SERVED: i64 = 1 << 32;

/// Keeps the order of ids.
pub(crate) fn job_key(job: JobId) -> i64 {
    match job {
        JobId::Run(number) => number.into(),
        JobId::Served(number) => SERVED + i64::from(number),
    }
}

pub(crate) fn job_of(key: i64) -> JobId {
    if key < SERVED { JobId::Run(key as u32) } else { JobId::Served(key as u32) }
}
