//! What may be recorded: one true result per task, with all of its output, and a fair verdict.

use oarsman_model::search::Advance;
use oarsman_model::{Change, JobId, Judged, Outcome, Repeats, TaskResult, Verdict, WorkerId, Write};

use crate::bundles::split;
use crate::cluster::Cluster;
use crate::millis;
use crate::trees::{RunId, author_of, place_of_chunk};

/// None for a result that the head made up for a lost attempt, or a worker for what a bundle left unstarted.
pub(super) fn run_of(result: &TaskResult) -> Option<RunId> {
    (!result.stdout.tail.is_empty()).then(|| author_of(&result.stdout.tail))
}

impl Cluster {
    /// When the head decides on it. By the time it is durable, a local retry may rightly have started.
    pub(super) fn check_freshness(&mut self, write: &Write) {
        let Write::Change { job, change: Change::Reported { results, .. } } = write else { return };
        for result in results.iter().flat_map(|judged| split(&judged.result)) {
            let latest = self.audit.story(*job, result.task).last_run;
            assert!(
                run_of(&result)
                    .is_none_or(|run| Some(run) == latest
                        || (self.is_shadow(run) && result.outcome == Outcome::SUCCESS)),
                "one result: job {job} took a stale {result:?}"
            );
        }
    }

    /// Just before the ledger takes it.
    pub(crate) fn audit_durable_write(&mut self, write: &Write) {
        if !self.settings.is_audited {
            return;
        }
        match write {
            Write::Change { job, change } => self.check_change(*job, change),
            Write::Checkpoint { job, progress, .. } => {
                self.check_search(*job, progress);
                assert_eq!(
                    **progress,
                    *self.progress(*job),
                    "durable: job {job} is not the sum of its changes"
                );
            }
            Write::Request { request, .. } => {
                assert!(
                    self.audit.stored_requests.insert(*request),
                    "requests: {request:?} was carried out twice"
                );
            }
            _ => {}
        }
    }

    fn check_change(&mut self, job: JobId, change: &Change) {
        match change {
            Change::Reported { worker, results } => {
                for judged in results {
                    for result in split(&judged.result) {
                        self.check_result(job, judged.result.ran_on.unwrap_or(*worker), &result);
                        // Interrupted tasks share a verdict, which changes nothing for those that were cancelled.
                        let is_moot = judged.result.count > 1
                            && judged.verdict == Verdict::Again
                            && self.audit.story(job, result.task).cancelled_at.is_some();
                        if !is_moot {
                            self.check_verdict(job, &Judged { result, verdict: judged.verdict });
                        }
                    }
                }
            }
            Change::Cancelled(tasks) => {
                assert!(
                    self.progress(job).halt.is_some() || self.audit.cancels.contains_key(&job),
                    "one result: nobody cancelled {tasks:?} of job {job}"
                );
                tasks.clone().for_each(|task| self.audit.story(job, task).cancelled_at = Some(self.now));
            }
            Change::Skipped(tasks) => {
                let spec = &self.ledger.jobs[&job].spec;
                let is_needless =
                    !self.is_local() && tasks.clone().any(|task| self.parents_allow(spec, task));
                assert!(!is_needless, "dependencies: {tasks:?} of job {job} were skipped without cause");
            }
            Change::Searched(advance) => {
                if let Advance::Stepped(step) = &**advance
                    && step.counts.nodes > 0
                {
                    self.audit.story(job, step.task).failures = 0;
                }
            }
            Change::Reopened { failed } => {
                for (_, story) in self.audit.tasks.range_mut((job, 0)..=(job, u32::MAX)) {
                    if story.cancelled_at.take().is_some() || (story.has_failed && *failed) {
                        (story.has_failed, story.has_used_its_start, story.failures) = (false, false, 0);
                    }
                }
            }
            _ => {}
        }
    }

    fn check_result(&mut self, job: JobId, worker: WorkerId, result: &TaskResult) {
        let stored = &self.ledger.jobs[&job];
        let Some(id) = run_of(result) else {
            let is_fair = if result.outcome == Outcome::FateUnknown {
                let last_run = self
                    .audit
                    .story(job, result.task)
                    .last_run
                    .filter(|it| !self.audit.recorded.contains(it));
                stored.spec.repeats == Repeats::AtMostOnce && last_run.is_none_or(|run| self.may_be_lost(run))
            } else if result.outcome == Outcome::Interrupted {
                stored.spec.function().is_some()
            } else {
                self.audit
                    .poisoned
                    .get(&worker)
                    .is_none_or(|culprit| (culprit.job, culprit.task) == (job, result.task))
            };
            return assert!(is_fair, "blame: job {job} does not deserve {result:?}");
        };
        let run = &self.runs[id];
        let is_true = if result.outcome == Outcome::TimedOut {
            let is_late =
                |timeout| run.read + run.worked + millis(10) >= timeout || !self.was_timed_well(run);
            run.outcome == Some(Outcome::Interrupted) && stored.spec.timeout.is_some_and(is_late)
        } else {
            run.outcome.as_ref() == Some(&result.outcome)
                || (result.outcome == Outcome::Interrupted
                    && self.audit.may_share_cancellation(job, &stored.spec))
        };
        assert!(is_true && run.worker == worker, "one result: {result:?} is not what {run:?} did");
        let is_stored = |chunk| stored.chunks.get(&place_of_chunk(run.attempt, chunk)) == Some(&id);
        assert!((0..run.chunks).all(is_stored), "durable: output of {run:?} is missing");
        assert!(self.audit.recorded.insert(id), "one result: {run:?} was recorded twice");
    }

    fn check_verdict(&mut self, job: JobId, Judged { result, verdict }: &Judged) {
        let stored = &self.ledger.jobs[&job];
        // The failure of a backup must not end a task whose first attempt goes on, and need not if that may still count.
        let is_beside_shadow = self.audit.story(job, result.task).shadows.clone().into_iter().any(|run| {
            *verdict == Verdict::Again || (self.runs[run].ended.is_none() && self.was_in_touch(run))
        });
        let story = self.audit.story(job, result.task);
        assert!(
            story.succeeded_at.is_none() && !story.has_failed,
            "one result: job {job} has another before {result:?}"
        );
        let deserved = match &result.outcome {
            _ if story.cancelled_at.is_some() => Verdict::Cancelled,
            &Outcome::SUCCESS => Verdict::Succeeded,
            Outcome::FateUnknown | Outcome::KillsWorkers => Verdict::Failed,
            Outcome::Interrupted if stored.spec.repeats == Repeats::AtMostOnce => Verdict::Failed,
            Outcome::Interrupted => Verdict::Again,
            _ if is_beside_shadow
                || (story.failures < stored.spec.retries && stored.progress.halt.is_none()) =>
            {
                (story.failures, story.has_used_its_start) = (story.failures + 1, false);
                Verdict::Again
            }
            _ => Verdict::Failed,
        };
        assert_eq!(*verdict, deserved, "retries: job {job} misjudged {result:?}");
        (story.succeeded_at, story.has_failed) =
            ((deserved == Verdict::Succeeded).then_some(self.now), deserved == Verdict::Failed);
    }
}
