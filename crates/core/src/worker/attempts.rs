//! Running attempts: their clocks, which can pause, and the ways in which they end.

use std::time::Duration;

use oarsman_model::{AttemptId, Chunk, JobId, Moment, Outcome, Repeats, Span, TaskIndex, TaskResult};

use super::jobs::Parcel;
use super::{Effect, Grant, Launch, SETUP, Signal, Worker};

/// Between asking a task to stop and killing it.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// News waits at most so long for more news. It bounds what a crash makes run again.
pub(super) const REPORT_DELAY: Duration = Duration::from_millis(20);

pub(super) struct Attempt {
    pub id: AttemptId,
    /// Its tasks that have no result yet.
    pub parcel: Parcel,
    grant: Option<Grant>,
    pub started: Moment,
    /// When a subproblem was last asked for parts, or else began.
    pub split_at: Moment,
    pub times_out_at: Moment,
    may_outlive_lease: bool,
    paused_since: Option<Moment>,
    paused_for: Duration,
    pub ending: Option<Ending>,
    kill_at: Moment,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    Interrupted,
    TimedOut,
    /// The task is no longer this worker's, so nothing more is said about the attempt.
    Revoked,
}

impl Attempt {
    /// Whether the head should know of it.
    pub fn is_claimed(&self) -> bool {
        self.id.task != SETUP && self.ending != Some(Ending::Revoked)
    }

    pub fn holds_resources(&self) -> bool {
        self.grant.is_some()
    }
}

impl Worker {
    pub(super) fn begin_attempt(&mut self, Launch { attempt: id, spec, grant, .. }: &Launch, parcel: Parcel) {
        let is_task = id.task != SETUP;
        let times_out_at = spec
            .timeout
            .filter(|_| is_task && spec.function().is_none())
            .map_or(Moment::NEVER, |timeout| self.now + timeout);
        self.set_timer(times_out_at);
        let attempt = Attempt {
            id: *id,
            parcel,
            grant: is_task.then(|| grant.clone()),
            started: self.now,
            split_at: self.now,
            times_out_at,
            may_outlive_lease: spec.repeats == Repeats::Idempotent,
            paused_since: None,
            paused_for: Duration::ZERO,
            ending: None,
            kill_at: Moment::NEVER,
        };
        self.attempts.insert((id.job, id.task), attempt);
        self.report_within(id.job, REPORT_DELAY);
    }

    pub(super) fn handle_output(&mut self, id: JobId, chunk: Chunk) {
        if self.attempts.get(&(id, chunk.place.task)).is_some_and(Attempt::is_claimed)
            && let Some(job) = self.jobs.get_mut(&id)
        {
            let bytes = chunk.bytes.len();
            job.news.chunks.push(chunk);
            self.spend_credit(bytes + size_of::<Chunk>());
            self.report_within(id, REPORT_DELAY);
        }
    }

    pub(super) fn handle_exit(&mut self, AttemptId { job, task, .. }: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&(job, task)) else { return };
        attempt.times_out_at = Moment::NEVER;
        // Under `--max-failures`, the outcome decides whether another task may take the lane.
        if self.jobs.get(&job).is_none_or(|job| job.spec.max_failures.is_none()) {
            self.free_resources(job, task);
        }
    }

    fn free_resources(&mut self, id: JobId, task: TaskIndex) {
        if let Some(grant) = self.attempts.get_mut(&(id, task)).and_then(|attempt| attempt.grant.take()) {
            self.allocator.release(grant);

            if let Some(job) = self.jobs.get_mut(&id) {
                job.busy_lanes -= 1;
            }
        }
    }

    pub(super) fn handle_result(&mut self, id: JobId, mut result: TaskResult) {
        self.free_resources(id, result.task);
        let Some(attempt) = self.attempts.remove(&(id, result.task)) else { return };
        self.departure.last_busy = self.now;
        if attempt.ending == Some(Ending::Revoked) {
            return;
        }
        if result.task == SETUP {
            return self.handle_setup_result(id, result);
        }
        let is_not_set_up = matches!(result.outcome, Outcome::NotSetUp(_));
        let unstarted =
            if is_not_set_up { result.task } else { result.tasks().end }..attempt.parcel.tasks.end;
        self.put_back(&attempt, unstarted);
        if is_not_set_up {
            return self.give_up_setup(id, &result);
        }
        if result.outcome == Outcome::Interrupted && attempt.ending == Some(Ending::TimedOut) {
            result.outcome = Outcome::TimedOut;
        }
        let paused =
            attempt.paused_for + attempt.paused_since.map_or(Duration::ZERO, |since| self.now - since);
        result.usage.wall_micros = result.usage.wall_micros.saturating_sub(paused.as_micros() as u64);
        self.add_result(id, result);
    }

    pub(super) fn add_result(&mut self, id: JobId, result: TaskResult) {
        let Some(job) = self.jobs.get_mut(&id).filter(|_| result.count > 0) else { return };
        let has_slowed = job.learn_task_time(&result);
        let may_halt_job = result.outcome != Outcome::SUCCESS && job.spec.max_failures.is_some();
        if may_halt_job {
            // Until the report has a serial.
            job.awaited_report = u64::MAX;
        }
        let delay = if may_halt_job || job.is_running_low(result.task_time()) {
            Duration::ZERO
        } else {
            REPORT_DELAY
        };
        let weight = result.weight();
        job.news.results.push(result);
        self.spend_credit(weight);
        self.report_within(id, delay);
        if has_slowed {
            self.return_surplus(id);
        }
    }

    /// The attempts that have any of `tasks`.
    pub(super) fn attempts_of(&self, job: JobId, tasks: Span) -> impl Iterator<Item = &Attempt> {
        let before = self.attempts.range((job, 0)..(job, tasks.start)).next_back();
        let reaching_in = before.filter(|(_, attempt)| attempt.parcel.tasks.end > tasks.start);
        reaching_in
            .into_iter()
            .chain(self.attempts.range((job, tasks.start)..(job, tasks.end.max(tasks.start))))
            .map(|(_, attempt)| attempt)
    }

    pub(super) fn cancel(&mut self, job: JobId, tasks: Span) {
        self.return_tasks(job, tasks.clone());
        let running: Vec<AttemptId> = self.attempts_of(job, tasks).map(|attempt| attempt.id).collect();
        running.into_iter().for_each(|id| self.end_attempt(id, Ending::Interrupted, Signal::Stop));
    }

    pub(super) fn revoke_all(&mut self, job: JobId) {
        let running: Vec<AttemptId> =
            self.attempts.range((job, 0)..=(job, SETUP)).map(|(_, it)| it.id).collect();
        running.into_iter().for_each(|id| self.end_attempt(id, Ending::Revoked, Signal::Kill));
    }

    pub(super) fn end_attempt(&mut self, id: AttemptId, ending: Ending, signal: Signal) {
        let Some(attempt) = self.attempts.get_mut(&(id.job, id.task)).filter(|attempt| attempt.id == id)
        else {
            return;
        };
        let is_first_request = attempt.ending.is_none();
        attempt.ending = attempt.ending.max(Some(ending));
        attempt.times_out_at = Moment::NEVER;
        // A paused task would have to run to clean up, and another attempt may be running by now.
        if signal == Signal::Kill || attempt.paused_since.is_some() {
            attempt.kill_at = Moment::NEVER;
            self.effects.push_back(Effect::Signal(id, Signal::Kill));
        } else if is_first_request {
            attempt.kill_at = self.now + STOP_GRACE;
            self.set_timer(self.now + STOP_GRACE);
            self.effects.push_back(Effect::Signal(id, Signal::Stop));
        }
    }

    pub(super) fn set_timer(&mut self, due: Moment) {
        self.wake = self.wake.min(due);
        self.has_set_timers |= due != Moment::NEVER;
    }

    pub(super) fn run_attempt_timers(&mut self) {
        if !self.has_set_timers {
            return;
        }
        self.has_set_timers =
            self.attempts.values().any(|it| it.kill_at.min(it.times_out_at) != Moment::NEVER);
        let is_held_up = self.is_congested();
        let timers = self.attempts.values().map(|it| {
            (
                it.id,
                it.kill_at,
                if is_held_up || it.paused_since.is_some() { Moment::NEVER } else { it.times_out_at },
            )
        });
        let set: Vec<_> =
            timers.filter(|&(_, kill_at, times_out_at)| kill_at.min(times_out_at) != Moment::NEVER).collect();
        for (id, kill_at, times_out_at) in set {
            if self.is_due(kill_at) {
                self.end_attempt(id, Ending::Interrupted, Signal::Kill);
            } else if self.is_due(times_out_at) {
                self.end_attempt(id, Ending::TimedOut, Signal::Stop);
            }
        }
    }

    /// For time that tasks spent waiting to hand over their output.
    pub(super) fn extend_timeouts(&mut self, time: Duration) {
        self.attempts
            .values_mut()
            .filter(|it| it.paused_since.is_none())
            .for_each(|it| it.times_out_at += time);
    }

    pub(super) fn sync_pauses(&mut self) {
        for attempt in self.attempts.values_mut() {
            let has_lapsed = self.uplink.has_lapsed && !attempt.may_outlive_lease;
            match (attempt.paused_since, self.is_suspended || has_lapsed) {
                (None, true) => {
                    // If this process was frozen, the guardian paused the task when the lease ran out.
                    attempt.paused_since = Some(if has_lapsed {
                        self.uplink.tether.deadline.max(attempt.started)
                    } else {
                        self.now
                    });
                    self.effects.push_back(Effect::Signal(attempt.id, Signal::Pause));
                }
                (Some(since), false) => {
                    attempt.paused_since = None;
                    attempt.paused_for += self.now - since;
                    attempt.times_out_at += self.now - since;
                    self.wake = self.wake.min(attempt.times_out_at);
                    if attempt.ending != Some(Ending::Revoked) {
                        self.effects.push_back(Effect::Signal(attempt.id, Signal::Resume));
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn undo_guardian_pause(&mut self) {
        let should_run = self
            .attempts
            .values()
            .filter(|it| it.paused_since.is_none() && it.ending != Some(Ending::Revoked));
        self.effects.extend(should_run.map(|attempt| Effect::Signal(attempt.id, Signal::Resume)));
    }
}
