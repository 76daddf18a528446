//! Becomes the owner of a ledger's folder, or says who is.

use std::path::Path;
use std::time::{Duration, Instant};

use oarsman_exec::files::about;
use oarsman_exec::linux::end_marked;
use oarsman_ledger::{Claim, Owner};

use crate::NodeError;

/// Readers hold a folder for milliseconds, and an owner that was just killed takes a moment to be gone.
const PATIENCE: Duration = Duration::from_secs(2);

/// Returns when nothing that an earlier owner's worker started is left. `mark` is that of this owner's worker.
pub fn own_folder(folder: &Path, mark: &str, take_over: bool) -> Result<Owner, NodeError> {
    let started = Instant::now();
    loop {
        match Owner::claim_for_work(folder, mark, take_over, end_marked).map_err(about(folder))? {
            Claim::Owned(owner) => return Ok(owner),
            Claim::Elsewhere { host, pid } => {
                return Err(NodeError::OwnedElsewhere { folder: folder.into(), host, pid });
            }
            Claim::Busy if started.elapsed() > PATIENCE => return Err(NodeError::InUse(folder.into())),
            Claim::Busy => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}
