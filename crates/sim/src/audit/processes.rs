//! What may run: no twins, no orphans, no needless rerun, nothing past a cap or ahead of its parents.

use std::collections::BTreeSet;
use std::time::Duration;

use oarsman_core::worker::{Effect, Event, Launch, SETUP};
use oarsman_model::worker::{FromWorker, ToWorker};
use oarsman_model::{Amount, AttemptId, Intake, JobId, JobSpec, Outcome, Repeats, TaskIndex};

use super::results::run_of;
use crate::bundles::split;
use crate::cluster::{Cluster, Step};
use crate::trees::{Run, RunId};
use crate::{HostId, millis, secs};

const INSPECTION: Duration = millis(500);
/// A task that ignores the request to stop has been killed by then.
const TIME_TO_END: Duration = secs(3);

impl Cluster {
    pub(crate) fn audit_worker_event(&mut self, host: HostId, event: &Event) {
        let Some(process) = self.hosts[host].process.as_ref().filter(|_| self.settings.is_audited) else {
            return;
        };
        match event {
            Event::Message(ToWorker::Job { job, .. }) => {
                self.audit.known_jobs.insert((process.id, *job));
            }
            Event::Leave(_) => self.audit.note_dismissal(process.id),
            _ => {}
        }
    }

    pub(crate) fn audit_worker_effect(&mut self, host: HostId, effect: &Effect) {
        let Some(process) = self.hosts[host].process.as_ref().filter(|_| self.settings.is_audited) else {
            return;
        };
        match effect {
            Effect::Start(launch) if launch.spec.search().is_none() => check_inputs(launch),
            Effect::Send(FromWorker::Report(report)) => {
                let runs =
                    report.results.iter().flat_map(split).filter_map(|result| run_of(&result)).collect();
                self.audit.reported.entry(process.id).or_default().insert(report.serial, runs);
            }
            Effect::Forget(job) => {
                self.audit.known_jobs.remove(&(process.id, *job));
            }
            Effect::Exit => {
                assert!(process.runs.is_empty(), "orphans: w{host} left {:?} behind", process.runs)
            }
            _ => {}
        }
    }

    pub(crate) fn audit_start(&mut self, run: RunId) {
        let (attempt, spec) = (self.runs[run].attempt, self.trees[&run].spec.clone());
        if !self.settings.is_audited || attempt.task == SETUP {
            return;
        }
        self.check_room(&self.runs[run], &spec);
        assert!(
            self.parents_allow(&spec, attempt.task),
            "dependencies: {attempt:?} started ahead of a parent"
        );
        let is_set_up =
            |setup: &Run| setup.worker == self.runs[run].worker && setup.outcome == Some(Outcome::SUCCESS);
        assert!(
            spec.setup.is_none() || self.setups(attempt.job).any(is_set_up),
            "set-up: none before {attempt:?}"
        );
        let story = self.audit.story(attempt.job, attempt.task);
        // A backup may be on its way when the first attempt succeeds.
        assert!(
            story.succeeded_at.is_none() || story.last_run.is_some_and(|run| story.shadows.contains(&run)),
            "one result: {attempt:?} started after its task had succeeded"
        );
        let has_started = std::mem::replace(&mut story.has_used_its_start, true);
        assert!(
            !(has_started && spec.repeats == Repeats::AtMostOnce),
            "at most once: {attempt:?} started again"
        );
        if let Some(earlier) = story.last_run.replace(run) {
            self.check_rerun(attempt, earlier);
        }
    }

    fn check_rerun(&self, attempt: AttemptId, earlier: RunId) {
        let run = &self.runs[earlier];
        // A local lease need not be durable, so the numbers of a crashed run may come again.
        let may_reuse_number = self.is_local() && self.may_be_lost(earlier);
        assert!(
            attempt.number > run.attempt.number || may_reuse_number,
            "attempts: {attempt:?} follows {run:?}"
        );
        let has_cause = match run.outcome {
            None | Some(Outcome::SUCCESS) => false,
            Some(Outcome::Interrupted) => {
                self.ledger.jobs[&attempt.job].spec.timeout.is_some()
                    || self.audit.dismissed.contains(&run.worker)
                    || self.audit.lost_values.contains(&earlier)
// It may have given way to another job.
|| self.ledger.jobs[&attempt.job].spec.search().is_some()
            }
            Some(_) => true,
        };
        assert!(
            has_cause
                || self.audit.may_share_cancellation(attempt.job, &self.ledger.jobs[&attempt.job].spec)
                || self.may_be_lost(earlier)
                || self.is_shadow(earlier)
                || self.audit.was_cancelled(attempt),
            "faults cost little: {attempt:?} needlessly repeats {run:?}"
        );
    }

    fn check_room(&self, new: &Run, spec: &JobSpec) {
        let mut free = self.hosts[new.host].machine.capacity.clone();
        let mut free_by_gpu = vec![Amount::ONE; free.gpus.rounded_up() as usize];
        let mut slots = BTreeSet::new();
        assert!(new.grant.resources.fits(&spec.request), "resources: {new:?} got less than it asked for");
        let runs = self.runs_on(new.host).into_iter().map(|run| &self.runs[run]);
        for Run { grant, .. } in runs.filter(|run| run.ended.is_none() && run.attempt.task != SETUP) {
            assert!(
                free.fits(&grant.resources) && slots.insert(grant.slot),
                "resources: no room for {new:?}"
            );
            free.take(&grant.resources, 1);
            assert_eq!(grant.gpus.len(), grant.resources.gpus.rounded_up() as usize, "resources: {grant:?}");
            let share = grant.resources.gpus.min(Amount::ONE);
            for &gpu in &grant.gpus {
                assert!(free_by_gpu[gpu] >= share, "resources: GPU {gpu} has no room for {new:?}");
                free_by_gpu[gpu] = free_by_gpu[gpu].minus(share);
            }
        }
    }

    pub(super) fn parents_allow(&self, spec: &JobSpec, task: TaskIndex) -> bool {
        // A local task may start before its parent's success is durable: a crash would undo both.
        let has_succeeded = |job: JobId, task: TaskIndex| {
            let is_success = |run: &Run| run.attempt.task == task && run.outcome == Some(Outcome::SUCCESS);
            self.audit.has_succeeded(job, task) || (self.is_local() && self.runs(job).any(is_success))
        };
        let is_complete = |&job: &JobId| {
            self.ledger.jobs.get(&job).is_some_and(|stored| {
                (self.is_local() || stored.progress.intake == Intake::Sealed)
                    && (0..stored.progress.total).all(|task| has_succeeded(job, task))
            })
        };
        spec.after.iter().all(is_complete) && spec.after_each.iter().all(|&job| has_succeeded(job, task))
    }

    /// For a run that has just begun or gone on to work.
    pub(crate) fn audit_progress(&self, run: RunId) {
        let (attempt, spec) = (self.runs[run].attempt, &self.trees[&run].spec);
        if !self.settings.is_audited || attempt.task == SETUP {
            return;
        }
        let working = self.trees.iter().filter(|(_, tree)| tree.working_since.is_some()).map(|(&run, _)| run);
        let is_given_up = |run| self.may_be_lost(run) || (self.may_lose_race(run) && !self.was_in_touch(run));
        let counted: Vec<RunId> = working
            .filter(|&run| self.runs[run].attempt.job == attempt.job && self.runs[run].attempt.task != SETUP)
            .filter(|&run| !(spec.repeats == Repeats::Idempotent && is_given_up(run)))
            .collect();
        let siblings: Vec<&Run> = counted.iter().map(|&run| &self.runs[run]).collect();
        let twins = counted.iter().filter(|&&run| !self.is_shadow(run)).map(|&run| &self.runs[run]);
        let twins: Vec<_> = twins.filter(|run| run.attempt.task == attempt.task).collect();
        assert!(twins.len() <= 1, "twins: {twins:?}");
        let workers: BTreeSet<_> = siblings.iter().map(|run| run.worker).collect();
        for (count, cap) in [(siblings.len(), spec.max_running), (workers.len(), spec.max_workers)] {
            assert!(cap.is_none_or(|cap| count <= cap as usize), "caps: {cap:?} is exceeded by {siblings:?}");
        }
    }

    pub(crate) fn inspect(&mut self) {
        if !self.settings.is_audited {
            return;
        }
        self.schedule(self.now + INSPECTION, Step::Inspect);
        for (&id, tree) in &self.trees {
            let run = &self.runs[id];
            if run.ended.is_some() || run.attempt.task == SETUP {
                continue;
            }
            let story = &self.audit.tasks[&(run.attempt.job, run.attempt.task)];
            if let Some(cancelled) = story.cancelled_at.or(story.succeeded_at) {
                let due = cancelled.max(self.in_touch_since(run.host)) + TIME_TO_END;
                assert!(self.now <= due, "orphans: {run:?} outlives its cancellation");
            }
            if let Some(timeout) = tree.spec.timeout.filter(|_| self.was_timed_well(run)) {
                let worked = run.worked + tree.working_since.map_or(Duration::ZERO, |since| self.now - since);
                assert!(worked <= timeout + TIME_TO_END, "orphans: {run:?} outlives its timeout");
            }
        }
    }

    pub(super) fn was_timed_well(&self, run: &Run) -> bool {
        self.hosts[run.host].troubles.unsure_of_time_until < Some(run.started)
    }
}

fn check_inputs(Launch { attempt, inputs, .. }: &Launch) {
    let value = inputs.as_ref().and_then(|(rows, row)| rows.row(*row).next());
    let expected = attempt.task.to_le_bytes();
    assert_eq!(
        value,
        (attempt.task != SETUP).then_some(&expected[..]),
        "inputs: {attempt:?} has the wrong row"
    );
}
