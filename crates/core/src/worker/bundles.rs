//! Function tasks go to a runner in bundles, which are sized by how long the last tasks took.
//!
//! A bundle is one attempt that shrinks: from its start as results come, and from its end if it proves slow.

use std::time::Duration;

use oarsman_model::{AttemptId, JobId, Outcome, Span, TaskIndex, TaskResult};

use super::Worker;
use super::attempts::Attempt;
use super::jobs::{Job, LONGEST_WAIT};

/// Handing a bundle over costs about a hundredth of this. It is also what a runner's death makes run again.
const BUNDLE_TIME: Duration = Duration::from_millis(4);

/// Sharing out less than this part of a bundle costs more than it gains.
const SMALLEST_PART: u32 = 16;

impl Job {
    /// Leaves a share of the queue for each idle lane.
    pub fn bundle_size(&self) -> u32 {
        let Some(time) = self.task_time else { return 1 };
        let by_time = (BUNDLE_TIME.as_nanos() / time.as_nanos().max(1)) as u32;
        by_time.min(self.queued_tasks().div_ceil(self.lanes.max(1)).max(by_time / SMALLEST_PART)).max(1)
    }

    /// Returns whether the queue now holds so much work that other workers should get some.
    pub fn learn_task_time(&mut self, result: &TaskResult) -> bool {
        if self.spec.function().is_none() || result.outcome == Outcome::Interrupted {
            return false;
        }
        let time = self.task_time.map_or(result.task_time(), |mean| (mean + result.task_time()) / 2);
        self.task_time = Some(time);
        result.usage.wall() > BUNDLE_TIME
            && time.saturating_mul(self.queued_tasks() / self.lanes.max(1)) > LONGEST_WAIT
    }
}

impl Worker {
    pub(super) fn handle_progress(&mut self, id: JobId, result: TaskResult) {
        let Some(mut attempt) = self.attempts.remove(&(id, result.task)) else { return };
        let next = result.tasks().end;
        (attempt.id.task, attempt.parcel.tasks.start) = (next, next);
        let is_claimed = attempt.is_claimed();
        self.attempts.insert((id, next), attempt);
        if is_claimed {
            self.add_result(id, result);
        }
    }

    pub(super) fn narrow(&mut self, AttemptId { job, task, .. }: AttemptId, end: TaskIndex) {
        let Some(mut attempt) = self.attempts.remove(&(job, task)) else { return };
        let unstarted = end..std::mem::replace(&mut attempt.parcel.tasks.end, end);
        if let Some(timeout) =
            self.jobs.get(&job).and_then(|job| job.spec.timeout).filter(|_| attempt.ending.is_none())
        {
            attempt.times_out_at = self.now + timeout;
            (self.wake, self.has_set_timers) = (self.wake.min(attempt.times_out_at), true);
        }
        if attempt.is_claimed() {
            self.put_back(&attempt, unstarted);
        }
        self.attempts.insert((job, task), attempt);
    }

    /// For the tasks that a bundle leaves unstarted.
    pub(super) fn put_back(&mut self, attempt: &Attempt, tasks: Span) {
        let id = attempt.id.job;
        let Some(job) = self.jobs.get_mut(&id).filter(|_| !tasks.is_empty()) else { return };
        // A hello may have claimed them, and only a result ends a claim while the link is not up.
        if !self.uplink.is_up() {
            let result = TaskResult::bare(tasks.start, attempt.id.number, Outcome::Interrupted);
            return self.add_result(id, TaskResult { count: tasks.len() as u32, ..result });
        }
        let mut parcel = attempt.parcel.clone();
        parcel.tasks = tasks.clone();
        job.queue.push_front(parcel);
        self.queued.insert(id);
        // A cancellation may have been meant for some of these.
        if attempt.ending.is_some() || job.is_recalled || self.departure.has_begun() {
            self.return_tasks(id, tasks);
        }
        self.is_due(self.now + LONGEST_WAIT);
    }
}
