//! Which attempts were given a backup, whether they deserved it, and what that excuses.

use std::time::Duration;

use oarsman_model::{Blame, Change, Repeats, Write};

use crate::cluster::Cluster;
use crate::millis;
use crate::trees::RunId;

/// Two seconds, on a clock that drifts.
const YOUNGEST_STRAGGLER: Duration = millis(1990);

impl Cluster {
    /// A backup shows as a task that is taken from a worker in good standing and lent again in the same breath.
    pub(super) fn note_backups(&mut self, writes: &[Write]) {
        for pair in writes.windows(2) {
            if let [
                Write::Change { job, change: Change::Lost { worker, tasks, blame: Blame::None, .. } },
                Write::Change { change: Change::Lent { worker: other, .. }, .. },
            ] = pair
                && self.ledger.jobs.get(job).is_some_and(|it| it.spec.repeats == Repeats::Idempotent)
                && let Some(id) = self.audit.story(*job, tasks.start).last_run
                && self.runs[id].worker == *worker
            {
                let run = &self.runs[id];
                let is_late = self.now - run.started >= YOUNGEST_STRAGGLER || !self.was_in_touch(id);
                assert!(
                    is_late && other != worker || self.may_be_lost(id),
                    "backups: {run:?} is no straggler"
                );
                self.audit.story(*job, tasks.start).shadows.push(id);
            }
        }
    }

    /// Whether the run was given a backup. It may go on beside that, and counts only if it succeeds first.
    pub(super) fn is_shadow(&self, run: RunId) -> bool {
        let attempt = self.runs[run].attempt;
        self.audit.tasks.get(&(attempt.job, attempt.task)).is_some_and(|story| story.shadows.contains(&run))
    }

    /// Whether a shadow has succeeded, or else this is one, so that the head may drop its result.
    pub(super) fn may_lose_race(&self, run: RunId) -> bool {
        let attempt = self.runs[run].attempt;
        let shadows = &self.audit.tasks[&(attempt.job, attempt.task)].shadows;
        shadows.iter().any(|shadow| *shadow == run || self.audit.recorded.contains(shadow))
    }

    /// A head forgets a shadow with its worker's link, some time before the worker hears of that.
    pub(super) fn was_in_touch(&self, run: RunId) -> bool {
        self.in_touch_since(self.runs[run].host) <= self.runs[run].started
    }
}
