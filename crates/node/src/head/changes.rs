//! Tells a follower in the head's own process which jobs have changed, so that it need not poll them all.

use std::collections::BTreeSet;

use oarsman_ledger::Ledger;
use oarsman_model::client::Refusal;
use oarsman_model::{Change, JobId, Verdict, Write, calendar_millis};
use parking_lot::{Mutex, MutexGuard};

use super::HeadHandle;

const FOLLOWED_UNTIL: &str = "changes followed until";

/// Each part is None until somebody asks for it.
#[derive(Default)]
pub(super) struct Unread {
    jobs: Option<BTreeSet<JobId>>,
    activity: Option<Activity>,
}

/// What has happened since the last look. Nothing is kept of it across a restart.
#[derive(Default)]
pub struct Activity {
    pub jobs: BTreeSet<JobId>,
    pub succeeded: u64,
    pub failed: u64,
}

#[derive(Default)]
pub(super) struct ChangedJobs(Mutex<Unread>);

impl ChangedJobs {
    /// Hold the result until the writes are queued, so that whoever learns of them can wait for their commit.
    pub fn note(&self, writes: &[Write]) -> MutexGuard<'_, Unread> {
        let changed = writes.iter().filter_map(|write| match write {
            Write::Job { job, .. } | Write::Change { job, .. } | Write::Checkpoint { job, .. } => Some(*job),
            _ => None,
        });
        let mut unread = self.0.lock();
        if let Some(jobs) = &mut unread.jobs {
            jobs.extend(changed.clone());
        }
        if let Some(activity) = &mut unread.activity {
            activity.jobs.extend(changed);
            writes.iter().for_each(|write| activity.count(write));
        }
        unread
    }
}

impl Activity {
    fn count(&mut self, write: &Write) {
        let Write::Change { change: Change::Reported { results, .. }, .. } = write else { return };
        for judged in results {
            match judged.verdict {
                Verdict::Succeeded => self.succeeded += u64::from(judged.result.count),
                Verdict::Failed => self.failed += u64::from(judged.result.count),
                Verdict::Cancelled | Verdict::Again => {}
            }
        }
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
        let jobs = self.changed.0.lock().jobs.replace(BTreeSet::new()).unwrap_or_default();
        if !jobs.is_empty() {
            self.flush()?;
        }
        Ok((jobs, until))
    }

    /// For one watcher, who needs nothing of earlier heads. It is durable on return.
    pub fn activity(&self) -> Result<Activity, Refusal> {
        let activity = self.changed.0.lock().activity.replace(Activity::default()).unwrap_or_default();
        if !activity.jobs.is_empty() {
            self.flush()?;
        }
        Ok(activity)
    }

    pub fn note_followed_until(&self, until: u64) -> Result<(), Refusal> {
        self.runtime.block_on(self.write(vec![Ledger::write_setting(FOLLOWED_UNTIL, &until)]))
    }
}
