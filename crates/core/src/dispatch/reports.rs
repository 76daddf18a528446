//! Judges what workers report, and takes tasks back from them.

use std::sync::Arc;

use oarsman_model::worker::{Report, ToWorker};
use oarsman_model::{
    Change, Halt, JobId, Judged, Outcome, OutputPlace, Repeats, Span, TaskResult, TaskSet, Verdict, WorkerId,
    Write, only,
};

use super::Dispatcher;
use super::job::Job;
use crate::head::{Effect, LinkId};

/// Of a report with so many results, only one plain success in so many is learnt from.
const MANY_RESULTS: usize = 64;
const SAMPLED: usize = 16;

impl Dispatcher {
    pub(super) fn handle_report(&mut self, link: LinkId, worker: WorkerId, report: Arc<Report>) {
        let report = Arc::unwrap_or_clone(report);
        let serial = report.serial;
        let member = &self.members[&worker];
        if member.shares.contains_key(&report.job) || member.shadows.keys().any(|(job, _)| *job == report.job)
        {
            self.take_report(worker, report);
        }
        // Even a report with nothing new may repeat one whose commit is still under way.
        self.outbox.push_when_durable(Effect::Send(link, ToWorker::Committed { serial }));
    }

    fn take_report(&mut self, worker: WorkerId, report: Report) {
        let Report { job: id, chunks, mut results, returned, running, mut relayed, steps, best, .. } = report;
        self.take_steps(id, worker, best, steps);
        self.jobs[&id].check_search_results(&mut results);
        let Job { progress, shadows, .. } = &self.jobs[&id];
        let is_current = |tasks, attempt| progress.holds_attempt(worker, tasks, attempt);
        let may_count = |place: OutputPlace| {
            is_current(only(place.task), place.attempt)
                || shadows.get(&(place.task, worker)).is_some_and(|it| it.attempt == place.attempt)
        };
        for chunk in chunks.into_iter().filter(|chunk| may_count(chunk.place)) {
            self.outbox.write(Write::Chunk { job: id, chunk, provisional: false });
        }
        let mut seen = TaskSet::default();
        let are_current = self.are_first_and_held(id, worker, &mut results);
        results.retain(|result| {
            if are_current {
                return true;
            }
            let is_current = self.jobs[&id].progress.holds_attempt(worker, result.tasks(), result.attempt);
            let is_new = (is_current || self.lets_shadow_win(id, worker, result))
                && !seen.contains_any(result.tasks());
            if is_new {
                seen.insert(result.tasks());
            }
            is_new
        });

        let now = self.now;
        let share = self.member_mut(worker).shares.entry(id).or_default();
        share.is_stalled = !returned.is_empty() || (share.is_stalled && results.is_empty());

        if let Some(running) = running {
            share.running = running.into_iter().map(|(task, age)| (task, now.earlier_by(age))).collect();
            share.running_on =
                relayed.as_mut().map(|it| std::mem::take(&mut it.running_on)).unwrap_or_default();
        }

        self.record_results(id, worker, results);
        let returned = returned.into_iter().collect();
        self.drop_returned_shadows(id, worker, &returned);
        self.take_back(id, worker, &returned);
        self.set_lanes(id, worker, |lanes| lanes);
        relayed.into_iter().for_each(|it| self.take_relayed(id, worker, *it, !returned.is_empty()));
    }

    /// Settles most large reports in a few steps. It sorts the results.
    fn are_first_and_held(&self, id: JobId, worker: WorkerId, results: &mut [TaskResult]) -> bool {
        let progress = &self.jobs[&id].progress;
        if results.len() < MANY_RESULTS || results.iter().any(|it| it.attempt != 1 || it.count == 0) {
            return false;
        }
        results.sort_unstable_by_key(|result| result.task);
        let is_held = |run: &[TaskResult]| {
            progress.holds_attempt(worker, run[0].task..run[run.len() - 1].tasks().end, 1)
        };
        results.is_sorted_by(|a, b| a.tasks().end <= b.task)
            && results.chunk_by(|a, b| a.tasks().end == b.task).all(is_held)
    }

    fn record_results(&mut self, id: JobId, worker: WorkerId, results: Vec<TaskResult>) {
        let mut judged: Vec<Judged> = Vec::with_capacity(results.len());
        let job = &self.jobs[&id];
        let is_plain = results.len() >= MANY_RESULTS
            && job.progress.cancelled.is_empty()
            && job.failed_on.is_empty()
            && job.outlasted.is_empty()
            && job.samples.is_empty()
            && job.reading.is_none();
        let mut unsampled = 0;
        for (place, mut result) in results.into_iter().enumerate() {
            if is_plain
                && place % SAMPLED > 0
                && result.outcome == Outcome::SUCCESS
                && judged.last().is_some_and(|last| last.verdict == Verdict::Succeeded)
            {
                judged.push(Judged { result, verdict: Verdict::Succeeded });
                unsampled += 1;
                continue;
            }
            // A bundle's values cannot be taken apart, and a cancelled task must not get one.
            let unfinished = &self.jobs[&id].progress.unfinished;
            if unfinished.contains_any(result.tasks()) && !unfinished.contains_all(result.tasks()) {
                (result.outcome, result.value) = (Outcome::Interrupted, Default::default());
            }
            let verdict = judge(&self.jobs[&id], &result);
            if verdict != Verdict::Cancelled && result.outcome != Outcome::Interrupted {
                self.learn_from(id, worker, &result, verdict);
            }
            let outlasted = &mut self.job_mut(id).outlasted;
            if verdict != Verdict::Again {
                outlasted.remove(&result.task);
            } else if result.outcome == Outcome::Interrupted && result.count == 1 {
                let seconds = outlasted.entry(result.task).or_default();
                *seconds = seconds.max(result.usage.wall().as_secs_f64());
            }
            judged.push(Judged { result, verdict });
        }
        self.job_mut(id).health.count_successes(worker, unsampled);
        self.record(id, worker, judged);
    }

    fn learn_from(&mut self, id: JobId, worker: WorkerId, result: &TaskResult, verdict: Verdict) {
        let has_other_workers = self.members.len() > 1;
        let job = self.job_mut(id);
        // One subproblem's time says nothing about the next, or about its worker.
        let is_typical = !job.is_search();
        if is_typical {
            job.learn_task_time(result.task_time());
        }
        if result.outcome == Outcome::OutOfMemory {
            job.fatal_memory = job.fatal_memory.max(result.usage.peak_kib.saturating_mul(1024));
        }
        let failed_before_on = job.failed_on.remove(&result.task);
        if verdict == Verdict::Again && has_other_workers {
            job.failed_on.insert(result.task, result.ran_on.unwrap_or(worker));
        }
        match verdict {
            Verdict::Succeeded => {
                if is_typical {
                    self.learn_time(id, worker, result);
                    self.learn_storage(id, result);
                }
                self.note_success(id, worker, failed_before_on);
            }
            _ => self.note_failure(id, worker),
        }
    }

    pub(super) fn record(&mut self, id: JobId, worker: WorkerId, results: Vec<Judged>) {
        if results.is_empty() {
            return;
        }
        let again = results.iter().filter(|judged| judged.verdict == Verdict::Again);
        let again: TaskSet = again.map(|judged| judged.result.tasks()).collect();
        let has_failure = results.iter().any(|judged| judged.verdict == Verdict::Failed);
        let over: Vec<Span> =
            results.iter().filter(|_| self.is_relay()).map(|it| it.result.tasks()).collect();
        self.change(id, Change::Reported { worker, results });
        let job = self.job_mut(id);
        over.into_iter().for_each(|tasks| job.let_go(tasks));
        self.released(id, worker, &again);
        let job = &self.jobs[&id];
        if has_failure
            && job.pool.is_none()
            && job.spec.max_failures.is_some_and(|most| job.progress.failed.len() >= most)
        {
            self.halt(id, Halt::TooManyFailures);
        }
    }

    /// For tasks that the worker is known never to have started.
    pub(super) fn take_back(&mut self, id: JobId, worker: WorkerId, tasks: &TaskSet) {
        let Some(held) = self.jobs[&id].progress.held.get(&worker) else { return };
        let tasks = tasks.common(held);
        tasks.spans().for_each(|tasks| self.change(id, Change::Returned { worker, tasks }));
        let tasks = self.keep_unstarted(id, tasks);
        self.released(id, worker, &tasks);
    }

    /// Follows every change that makes a worker hold less: frees its lanes, and lets `tasks` run again.
    pub(super) fn released(&mut self, id: JobId, worker: WorkerId, tasks: &TaskSet) {
        let job = &self.jobs[&id];
        let unwanted = tasks.common(&job.unwanted).common(&job.progress.unfinished);
        unwanted.spans().for_each(|tasks| self.change(id, Change::Cancelled(tasks)));
        let unfinished: Vec<Span> = tasks.common(&self.jobs[&id].progress.unfinished).spans().collect();
        for tasks in unfinished {
            if self.jobs[&id].progress.halt.is_some() {
                self.change(id, Change::Cancelled(tasks));
            } else {
                self.job_mut(id).make_ready(tasks);
                self.sharing.has_grown = true;
            }
        }
        self.set_lanes(id, worker, |lanes| lanes);
        self.stirred.insert(worker);
        self.review_gang(worker);
    }

    /// Keeps a worker's share, and the job's sum of lanes, in step with what the worker holds.
    pub(super) fn set_lanes(&mut self, id: JobId, worker: WorkerId, lanes: impl FnOnce(u32) -> u32) {
        let (Some(job), Some(member)) = (self.jobs.get_mut(&id), self.members.get_mut(&worker)) else {
            return;
        };
        let share = member.shares.entry(id).or_default();
        let lanes = lanes(share.lanes).max(1).min(job.held_by(worker));
        self.sharing.count_lanes(&job.user, job.footprint.cpus, share.lanes, lanes);
        job.lanes = job.lanes - share.lanes + lanes;
        share.lanes = lanes;
        member.worked_at = self.now;
        share.extras.retain(|&task, _| job.progress.holds(worker, task));
        // A long list is soon replaced, and its readers allow for tasks that have ended.
        if share.running_on.is_empty() && share.running.len() <= Report::SHORT_LIST {
            share.running.retain(|&(task, _)| job.progress.holds(worker, task));
        }
        if lanes == 0 {
            member.shares.remove(&id);
        }
        self.touched.insert(id);
    }
}

fn judge(job: &Job, result: &TaskResult) -> Verdict {
    let may_repeat = match result.outcome {
        // A relay leaves that to the head.
        _ if job.pool.is_some() => false,
        Outcome::FateUnknown | Outcome::KillsWorkers => false,
        Outcome::Interrupted => job.spec.repeats != Repeats::AtMostOnce,
        // A backup that fails says nothing about the attempt beside it.
        _ if job.has_shadow(result.task) => true,
        _ => job.progress.failures.get(result.task) < job.spec.retries && job.progress.halt.is_none(),
    };
    if !job.progress.unfinished.contains_any(result.tasks()) {
        Verdict::Cancelled
    } else if result.outcome == Outcome::SUCCESS {
        Verdict::Succeeded
    } else if may_repeat {
        Verdict::Again
    } else {
        Verdict::Failed
    }
}
