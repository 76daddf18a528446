//! Plays a runner: it works through a bundle of function tasks, and hands their results over in groups.
//!
//! Each task is a run of its own, so that the audit sees it as it sees a command.

use std::time::Duration;

use oarsman_core::worker::Event;
use oarsman_model::{AttemptId, Outcome, Span, TaskResult};

use crate::cluster::Cluster;
use crate::host::WorkerStep;
use crate::trees::{RunId, Tree};
use crate::{HostId, millis};

/// As in the real driver, a bundle that takes longer is cut after its present task.
const LONGEST_BUNDLE: Duration = millis(20);

/// Passes from each task's tree to the next.
pub(crate) struct Bundle {
    first_run: RunId,
    tasks: Span,
    /// They have succeeded, and their values die with the runner.
    unsent: Vec<RunId>,
}

impl Cluster {
    pub(crate) fn begin_bundle(&mut self, host: HostId, tasks: Span) -> Bundle {
        let first_run = self.runs.len();
        self.schedule_for_worker(host, self.now + LONGEST_BUNDLE, WorkerStep::Narrow(first_run));
        Bundle { first_run, tasks, unsent: Vec::new() }
    }

    /// A worker names a bundle after its first task without a result.
    pub(crate) fn run_in_bundle(&self, host: HostId, named: AttemptId) -> Option<RunId> {
        self.runs_on(host).into_iter().find(|run| {
            AttemptId { task: named.task, ..self.runs[*run].attempt } == named
                && self.trees[run].bundle.as_ref().is_some_and(|it| it.tasks.contains(&named.task))
        })
    }

    pub(crate) fn narrow(&mut self, host: HostId, first_run: RunId) {
        for run in self.runs_on(host) {
            let bundle = self.trees.get_mut(&run).and_then(|tree| tree.bundle.as_mut());
            if let Some(bundle) = bundle.filter(|it| it.first_run == first_run) {
                let end = self.runs[run].attempt.task + 1;
                bundle.tasks.end = end;
                let named = self.runs[*bundle.unsent.first().unwrap_or(&run)].attempt;
                return self.tell_worker(host, Event::Narrowed(named, end));
            }
        }
    }

    /// For a task of the bundle that has ended.
    pub(crate) fn go_on_with(&mut self, mut bundle: Bundle, id: RunId, tree: Tree) {
        let run = self.runs[id].clone();
        let has_succeeded = run.outcome == Some(Outcome::SUCCESS);
        let has_died = !has_succeeded && !matches!(run.outcome, Some(Outcome::Raised(_)));
        let next = AttemptId { task: run.attempt.task + 1, ..run.attempt };
        let goes_on = !has_died && !tree.is_stopped && bundle.tasks.contains(&next.task);
        if has_died {
            for &mate in &bundle.unsent {
                self.runs[mate].outcome = Some(Outcome::Interrupted);
                self.audit.note_lost_value(mate);
            }
        }
        bundle.unsent.extend(has_succeeded.then_some(id));
        let mut results = Vec::new();
        if !(goes_on && has_succeeded) || self.random.percent(20) {
            results.extend(bundle.unsent.drain(..).map(|run| self.result_of(run)).reduce(join));
            results.extend((!has_succeeded).then(|| self.result_of(id)));
        }
        let last = results.pop_if(|_| !goes_on);
        if goes_on {
            self.start_task(run.host, next, tree.spec, run.grant, Some(bundle), tree.is_paused);
        }
        let job = run.attempt.job;
        results.into_iter().for_each(|result| self.tell_worker(run.host, Event::Progressed(job, result)));
        last.into_iter().for_each(|result| self.tell_worker(run.host, Event::Finished(job, result)));
    }
}

fn join(mut earlier: TaskResult, next: TaskResult) -> TaskResult {
    earlier.count += 1;
    earlier.usage.wall_micros += next.usage.wall_micros;
    earlier.usage.cpu_micros += next.usage.cpu_micros;
    earlier.stdout.len += next.stdout.len;
    earlier.stdout.tail.extend(next.stdout.tail);
    earlier
}

/// A result for each task, which names the run that it came from, if there was one.
pub(crate) fn split(result: &TaskResult) -> impl Iterator<Item = TaskResult> {
    let mut authors = result.stdout.tail.chunks(size_of::<RunId>());
    result.tasks().map(move |task| {
        let mut single = TaskResult::bare(task, result.attempt, result.outcome.clone());
        single.stdout.tail = authors.next().unwrap_or_default().into();
        single
    })
}
