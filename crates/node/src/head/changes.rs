//! Tells a follower in the head's own process which jobs have changed, so that it need not poll them all.

use std::collections::BTreeSet;

use oarsman_ledger::Ledger;
use oarsman_model::client::Refusal;
use oarsman_model::{JobId, Write, calendar_millis};
use parking_lot::{Mutex, MutexGuard};

use super::HeadHandle;

const FOLLOWED_UNTIL: &str = "changes followed until";

/// None while nobody follows.
#[derive(Default)]
pub(super) struct ChangedJobs(Mutex<Option<BTreeSet<JobId>>>);

impl ChangedJobs {
    /// Hold the result until the writes are queued, so that whoever learns of them can wait for their commit.
    pub fn note(&self, writes: &[Write]) -> MutexGuard<'_, Option<BTreeSet<JobId>>> {
        let mut changed = self.0.lock();
        if let Some(changed) = &mut *changed {
            changed.extend(writes.iter().filter_map(|write| match write {
                Write::Job { job, .. } | Write::Change { job, .. } | Write::Checkpoint { job, .. } => {
                    Some(*job)
                }
                _ => None,
            }));
        }
        changed
    }
}

/// For one follower, on a thread outside the runtime. Times are milliseconds since 1970.
impl HeadHandle {
    /// Starts to gather changes. Returns since when earlier heads' changes may not have been followed.
    pub fn follow_changes(&self) -> Result<u64, Refusal> {
        let now = self.changed_jobs()?.1;
        let stored = self.store.ledger().and_then(|ledger| ledger.setting(FOLLOWED_UNTIL));
        match stored.map_err(|error| Refusal::Unable(error.to_string()))? {
            Some(until) => Ok(until),
            None => self.note_followed_until(now).map(|()| now),
        }
    }

    /// Those since the last call, up to the time that is returned with them. Their changes are durable.
    pub fn changed_jobs(&self) -> Result<(BTreeSet<JobId>, u64), Refusal> {
        let until = calendar_millis();
        let jobs = self.changed.0.lock().replace(BTreeSet::new()).unwrap_or_default();
        if !jobs.is_empty() {
            self.flush()?;
        }
        Ok((jobs, until))
    }

    pub fn note_followed_until(&self, until: u64) -> Result<(), Refusal> {
        self.runtime.block_on(self.write(vec![Ledger::write_setting(FOLLOWED_UNTIL, &until)]))
    }

    /// Whether it has stopped, or no longer leads.
    pub fn is_closed(&self) -> bool {
        self.store.ledger().is_err()
    }
}
