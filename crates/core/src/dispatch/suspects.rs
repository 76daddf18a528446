//! Takes tasks from lost workers, and finds those that kill them.
//!
//! Tasks that were lost repeatedly share a worker with ever fewer of their kind. One that was the only suspect
//! twice gets a worker to itself, and fails only if that one is lost too.

use std::time::Duration;

use oarsman_model::{
    Blame, Change, JobId, Judged, Outcome, Repeats, Span, TaskIndex, TaskResult, TaskSet, Verdict, WorkerId,
    only,
};

use super::Dispatcher;
use super::job::Job;

/// After so many lost workers a task is kept apart from others like it.
pub(super) const LOSSES_OF_A_SUSPECT: u32 = 2;
const STRIKES_FOR_ISOLATION: u32 = 2;

/// What the loss of a worker says about those of its tasks that were lost before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    None,
    SeveralSuspects,
    OneSuspect,
    NothingElseRan,
}

impl Job {
    pub fn needs_isolation(&self, task: TaskIndex) -> bool {
        self.progress.strikes.get(task) >= STRIKES_FOR_ISOLATION
    }
}

impl Dispatcher {
    /// For each task that the worker holds, of any job, the number of workers that were lost with it, if any.
    fn losses_on(&self, worker: WorkerId) -> impl Iterator<Item = u32> {
        self.members[&worker].shares.keys().flat_map(move |job| {
            let progress = &self.jobs[job].progress;
            let lost = progress
                .held
                .get(&worker)
                .map(|held| progress.losses.at_least(1, 0..TaskIndex::MAX).common(held));
            lost.iter().flat_map(TaskSet::iter).map(|task| progress.losses.get(task)).collect::<Vec<_>>()
        })
    }

    /// Each further loss halves the number of suspects that share a worker.
    pub(super) fn has_room_for_suspect(&self, job: &Job, worker: WorkerId, task: TaskIndex) -> bool {
        let (suspects, worst) = self
            .losses_on(worker)
            .chain([job.progress.losses.get(task)])
            .filter(|&lost| lost >= LOSSES_OF_A_SUSPECT)
            .fold((0, 1), |(count, worst), lost| (count + 1, lost.max(worst)));
        let lanes = self.members[&worker].capacity.holds(&job.footprint);
        suspects <= lanes.checked_shr(worst - 1).unwrap_or(0).max(1)
    }

    pub(super) fn lose_tasks(&mut self, worker: WorkerId, lost: Vec<(JobId, TaskSet)>) {
        let member = &self.members[&worker];
        let held: u32 = member.shares.keys().map(|job| self.jobs[job].held_by(worker)).sum();
        let has_one_suspect = self.losses_on(worker).count() == 1;
        // A relay is lost with its own worker, and gives a task that needs it a whole worker of its group.
        let evidence = if held == 1 || has_one_suspect && member.is_relay() {
            Evidence::NothingElseRan
        } else if has_one_suspect {
            Evidence::OneSuspect
        } else {
            Evidence::SeveralSuspects
        };
        lost.into_iter().for_each(|(job, tasks)| self.lose_job_tasks(job, worker, &tasks, evidence));
    }

    pub(super) fn lose_job_tasks(
        &mut self,
        id: JobId,
        worker: WorkerId,
        tasks: &TaskSet,
        evidence: Evidence,
    ) {
        let job = &self.jobs[&id];
        let (mut failures, mut shared, mut sole) = (Vec::new(), TaskSet::default(), TaskSet::default());
        for task in tasks.iter() {
            let fatal = if job.spec.repeats == Repeats::AtMostOnce {
                Some(Outcome::FateUnknown)
            } else {
                (evidence == Evidence::NothingElseRan && job.needs_isolation(task))
                    .then_some(Outcome::KillsWorkers)
            };
            // A first loss is never more than shared.
            let is_sole = evidence >= Evidence::OneSuspect && job.progress.losses.get(task) > 0;
            match fatal.filter(|_| job.progress.unfinished.contains(task)) {
                Some(outcome) => failures.push(Judged {
                    result: TaskResult::bare(task, job.progress.current_attempt(task), outcome),
                    verdict: Verdict::Failed,
                }),
                None if is_sole => sole.insert(only(task)),
                None => shared.insert(only(task)),
            }
        }
        if !tasks.is_empty() {
            self.last_loss = self.outbox.next_commit();
        }
        let lesser_blame = if evidence == Evidence::None { Blame::None } else { Blame::Shared };
        let ran = self.times_run(id, worker);
        for (lost, blame) in [(shared, lesser_blame), (sole, Blame::Sole)] {
            lost.spans().for_each(|tasks| self.record_loss(id, worker, tasks, blame, &ran));
            self.released(id, worker, &lost);
        }
        self.record(id, worker, failures);
    }

    pub(super) fn record_loss(
        &mut self,
        id: JobId,
        worker: WorkerId,
        tasks: Span,
        blame: Blame,
        ran: &[(TaskIndex, Duration)],
    ) {
        let ran: Vec<_> = ran.iter().copied().filter(|(task, _)| tasks.contains(task)).collect();
        self.last_loss = self.outbox.next_commit();
        self.pass_loss_up(id, worker, &tasks, blame, &ran);
        self.change(id, Change::Lost { worker, tasks: tasks.clone(), blame, ran });
        if self.is_relay() {
            self.job_mut(id).let_go(tasks);
        }
    }

    /// Up to the last that was heard of the worker.
    fn times_run(&self, id: JobId, worker: WorkerId) -> Vec<(TaskIndex, Duration)> {
        let Some(member) = self.members.get(&worker) else { return Vec::new() };
        let running = member.shares.get(&id).into_iter().flat_map(|share| &share.running);
        running.map(|&(task, started)| (task, member.heard - started)).collect()
    }
}
