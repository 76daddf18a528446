//! Checks the promises from outside: against what processes really did and what the disk really holds.
//!
//! Each check runs in the step that could break it. Those about time passing run twice a second.

mod acknowledgements;
mod backups;
mod processes;
mod results;
mod troubles;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_model::client::Command;
use oarsman_model::{AttemptId, JobId, JobSpec, RequestId, TaskIndex, TaskSet, WorkerId};

use crate::trees::RunId;
pub(crate) use troubles::Troubles;

#[derive(Default)]
pub(crate) struct Audit {
    tasks: BTreeMap<(JobId, TaskIndex), Story>,
    /// What clients have asked for, whether or not a head has heard it.
    cancels: BTreeMap<JobId, TaskSet>,
    resumed: BTreeSet<JobId>,
    stored_requests: BTreeSet<RequestId>,
    /// Runs whose result is durable.
    recorded: BTreeSet<RunId>,
    /// The runs whose results each worker has sent, by the serial of their report.
    reported: BTreeMap<WorkerId, BTreeMap<u64, Vec<RunId>>>,
    /// Function tasks that had succeeded when their runner died.
    lost_values: BTreeSet<RunId>,
    known_jobs: BTreeSet<(WorkerId, JobId)>,
    /// Workers with a time limit or a signal, which may interrupt their tasks.
    dismissed: BTreeSet<WorkerId>,
    poisoned: BTreeMap<WorkerId, AttemptId>,
    /// Until when the head was dead, frozen or without room on its disk.
    head_troubled_until: Duration,
    loads: usize,
}

/// What has happened to one task. All but its last run is as the disk has it.
#[derive(Default)]
struct Story {
    last_run: Option<RunId>,
    /// Runs that were given a backup.
    shadows: Vec<RunId>,
    /// It has started, and neither a failure nor a user has called for another attempt.
    has_used_its_start: bool,
    failures: u32,
    succeeded_at: Option<Duration>,
    has_failed: bool,
    cancelled_at: Option<Duration>,
}

impl Audit {
    pub fn note_command(&mut self, command: &Command) {
        match command {
            Command::Cancel { job, tasks } => {
                // No audited job is larger, and a set of all indexes is slow to make.
                self.cancels.entry(*job).or_default().insert(tasks.clone().unwrap_or(0..1 << 20));
            }
            Command::Withdraw { job, tasks, .. } => {
                tasks.iter().for_each(|tasks| self.cancels.entry(*job).or_default().insert(tasks.clone()));
            }
            Command::Resume { job, .. } => drop(self.resumed.insert(*job)),
            _ => {}
        }
    }

    pub fn note_lost_value(&mut self, run: RunId) {
        self.lost_values.insert(run);
    }

    pub fn note_dismissal(&mut self, worker: WorkerId) {
        self.dismissed.insert(worker);
    }

    pub fn note_poisoning(&mut self, worker: WorkerId, culprit: AttemptId) {
        self.poisoned.insert(worker, culprit);
    }

    fn story(&mut self, job: JobId, task: TaskIndex) -> &mut Story {
        self.tasks.entry((job, task)).or_default()
    }

    fn has_succeeded(&self, job: JobId, task: TaskIndex) -> bool {
        self.tasks.get(&(job, task)).is_some_and(|story| story.succeeded_at.is_some())
    }

    /// A cancellation interrupts the whole bundle that it reaches into.
    fn may_share_cancellation(&self, job: JobId, spec: &JobSpec) -> bool {
        spec.function().is_some() && self.cancels.contains_key(&job)
    }

    fn was_cancelled(&self, AttemptId { job, task, .. }: AttemptId) -> bool {
        self.cancels.get(&job).is_some_and(|tasks| tasks.contains(task))
    }
}
