//! Tells a bad worker from bad input.
//!
//! A worker that fails several tasks in a row of a job that goes well elsewhere is on trial: it gets one task
//! at a time, each only after another worker has had a success. If those fail too, it is set aside.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::worker::FromWorker;
use oarsman_model::{Halt, JobId, Moment, Resources, WorkerId};

use super::Dispatcher;
use super::job::Job;

const STREAK_FOR_TRIAL: u32 = 3;
const DAMNING_FAILURES: u32 = 4;
/// A job goes well while it has at least so many successes for each failure.
const SUCCESSES_PER_FAILURE: u64 = 20;
/// How long until a worker is tried again. It doubles each time that the worker is set aside.
const PROBATION: Duration = Duration::from_secs(30);

/// How one job has fared under this head.
#[derive(Default)]
pub(super) struct Health {
    successes: u64,
    failures: u64,
    standings: BTreeMap<WorkerId, Standing>,
    /// Attempts from before the job was resumed. They do not show that its set-up still works.
    forgiven_attempts: u64,
}

#[derive(Default)]
struct Standing {
    successes: u64,
    failures: u64,
    streak: u32,
    last_failure: Moment,
    /// The job's successes at that time.
    successes_at_failure: u64,
    setup_failure: Option<String>,
}

impl Health {
    pub fn meet(&mut self, worker: WorkerId) {
        self.standings.entry(worker).or_default();
    }

    /// Starts afresh, since whoever reopens a job has usually mended something.
    pub fn forgive(&mut self, attempts: u64) {
        (self.successes, self.failures, self.forgiven_attempts) = (0, 0, attempts);
        self.standings.values_mut().for_each(|standing| *standing = Standing::default());
    }

    pub fn count_successes(&mut self, worker: WorkerId, count: u64) {
        if count > 0 {
            self.successes += count;
            self.standings.entry(worker).or_default().successes += count;
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.standings.keys().copied()
    }

    pub fn setup_failure(&self, worker: WorkerId) -> Option<&str> {
        self.standings.get(&worker)?.setup_failure.as_deref()
    }

    fn is_proven(&self, worker: WorkerId) -> bool {
        self.standings.get(&worker).is_some_and(|it| it.successes > 0 && it.streak < STREAK_FOR_TRIAL)
    }

    fn is_on_trial(&self, standing: &Standing) -> bool {
        standing.streak >= STREAK_FOR_TRIAL
            && (self.failures - standing.failures) * SUCCESSES_PER_FAILURE
                <= self.successes - standing.successes
    }
}

impl Dispatcher {
    pub(super) fn note_success(&mut self, id: JobId, worker: WorkerId, failed_before_on: Option<WorkerId>) {
        let health = &mut self.job_mut(id).health;
        health.count_successes(worker, 1);
        let standing = health.standings.entry(worker).or_default();
        (standing.streak, standing.setup_failure) = (0, None);
        let has_streak =
            |other: &WorkerId| health.standings.get(other).is_some_and(|it| it.streak >= STREAK_FOR_TRIAL);
        if let Some(other) = failed_before_on.filter(has_streak) {
            self.count_against(other);
        }
        let member = self.member_mut(worker);
        (member.damning_failures, member.times_set_aside) = (0, 0);
    }

    pub(super) fn note_failure(&mut self, id: JobId, worker: WorkerId) {
        let now = self.now;
        let health = &mut self.job_mut(id).health;
        let failed_a_trial =
            |it: &Standing| health.is_on_trial(it) && health.successes > it.successes_at_failure;
        let is_damning = health.standings.get(&worker).is_some_and(failed_a_trial);
        health.failures += 1;
        let standing = health.standings.entry(worker).or_default();
        standing.failures += 1;
        standing.streak += 1;
        (standing.last_failure, standing.successes_at_failure, standing.setup_failure) =
            (now, health.successes, None);
        if is_damning {
            self.count_against(worker);
        }
    }

    fn count_against(&mut self, worker: WorkerId) {
        let Some(member) = self.members.get_mut(&worker).filter(|it| self.now >= it.set_aside_until) else {
            return;
        };
        member.damning_failures += 1;
        if member.damning_failures >= DAMNING_FAILURES {
            member.set_aside_until = self.now + PROBATION * (1 << member.times_set_aside.min(5));
            member.times_set_aside += 1;
        }
    }

    pub(super) fn handle_setup_failure(&mut self, worker: WorkerId, id: JobId, cause: String) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let standing = job.health.standings.entry(worker).or_default();
        (standing.setup_failure, standing.last_failure) = (Some(cause.clone()), self.now);
        let job = &self.jobs[&id];
        let mut candidates = self.members.iter().filter(|(_, it)| {
            it.shares.contains_key(&id) || (self.takes_work(it) && it.fits(&job.footprint))
        });
        if job.progress.spent.attempts == job.health.forgiven_attempts
            && candidates.all(|(&other, _)| job.health.setup_failure(other).is_some())
        {
            if self.is_relay() {
                self.tell_parent(FromWorker::SetupFailed { job: id, cause });
            } else {
                self.halt(id, Halt::SetupFailed(cause));
            }
        }
    }

    pub(super) fn health_objection(&self, job: &Job, worker: WorkerId) -> Option<&'static str> {
        let standing = job.health.standings.get(&worker)?;
        let has_rested = self.now >= standing.last_failure + PROBATION;
        if standing.setup_failure.is_some() && !has_rested {
            return Some("failed the job's set-up");
        }
        let is_watched =
            job.health.is_on_trial(standing) && job.progress.held.keys().any(|&other| other != worker);
        let is_due =
            job.held_by(worker) == 0 && (has_rested || job.health.successes > standing.successes_at_failure);
        (is_watched && !is_due).then_some("keeps failing these tasks, so it gets them one at a time")
    }

    /// A worker that may be broken would fail all that it holds before anyone noticed.
    pub(super) fn is_trusted_in_advance(&self, job: &Job, worker: WorkerId) -> bool {
        let fails_like_others = |it: &Standing| it.streak >= STREAK_FOR_TRIAL && !job.health.is_on_trial(it);
        self.members.len() == 1
            || job.health.is_proven(worker)
            || job.health.standings.get(&worker).is_some_and(fails_like_others)
    }

    /// A retry goes to another worker that has room, and waits for one unless this worker is known to be sound.
    pub(super) fn has_better_place_for_retry(
        &self,
        id: JobId,
        worker: WorkerId,
        request: &Resources,
    ) -> bool {
        let is_proven = self.jobs[&id].health.is_proven(worker);
        self.members.iter().any(|(&other, member)| {
            other != worker
                && self.takes_work(member)
                && member.fits(request)
                && (!is_proven || member.free(&self.jobs).fits(request))
                && self.objection(id, other).is_none()
        })
    }
}
