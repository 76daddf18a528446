//! The durable state of a job, and the changes that move it.
//!
//! The head decides on a [`Change`], applies it and journals it; the ledger applies the same changes when it
//! opens the job again. Nothing else alters a [`Progress`].

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::search::{Advance, Ground};
use crate::{Inputs, Judged, Outcome, Span, Tally, TaskIndex, TaskSet, Verdict, WorkerId};

const MANY_RESULTS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The rows stored for each source of inputs.
    pub lengths: Vec<u32>,
    pub total: u32,
    /// The weight of the stored pages.
    pub input_bytes: u64,
    pub intake: Intake,
    pub halt: Option<Halt>,
    /// A task that is in none of these four has succeeded.
    pub unfinished: TaskSet,
    pub failed: TaskSet,
    pub cancelled: TaskSet,
    pub skipped: TaskSet,
    /// The leases. A cancelled task stays here until its worker has let go of it.
    pub held: BTreeMap<WorkerId, TaskSet>,
    /// Taken from a lost worker and not lent since, so that worker may still claim them.
    pub abandoned: TaskSet,
    /// How long those had run, which is not lost after all if they are claimed.
    pub abandoned_micros: BTreeMap<TaskIndex, u64>,
    /// Attempts that are over and may have started, for tasks that have not succeeded.
    pub attempts: Tally,
    /// Attempts that count against `--retries`.
    pub failures: Tally,
    pub memory_kills: Tally,
    /// Workers that were lost while they held the task.
    pub losses: Tally,
    /// Those losses for which the task was the only suspect.
    pub strikes: Tally,
    pub spent: Spent,
    /// For each time that the job went on after standing still, the attempts that had a result by then.
    pub resumptions: Vec<u64>,
    /// Empty for any other job.
    pub search: Ground,
}

/// Whether a job can still get more tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intake {
    /// Its first inputs are still on their way.
    #[default]
    Loading,
    Open,
    Sealed,
    /// It stopped taking inputs before their end.
    CutOff,
}

/// Why a job starts no more tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Halt {
    Cancelled,
    TooManyFailures,
    SetupFailed(String),
}

/// Sums over all attempts with a result, and the time of those without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    pub attempts: u64,
    pub wall_micros: u64,
    pub cpu_micros: u64,
    /// The wall time of the longest task.
    pub longest_micros: u64,
    pub peak_kib: u64,
    /// What attempts had run when their workers were lost. It is no part of `wall_micros`.
    pub lost_micros: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Grown {
        lengths: Vec<u32>,
        total: u32,
        intake: Intake,
        added_bytes: u64,
    },
    Lent {
        worker: WorkerId,
        tasks: Span,
    },
    /// The worker never started these.
    Returned {
        worker: WorkerId,
        tasks: Span,
    },
    /// The worker may have started these, and they make no progress there now.
    Lost {
        worker: WorkerId,
        tasks: Span,
        blame: Blame,
        /// Those that were seen running, and for how long.
        ran: Vec<(TaskIndex, Duration)>,
    },
    /// A lost worker came back with these tasks before they were lent again.
    Adopted {
        worker: WorkerId,
        tasks: Span,
    },
    Reported {
        worker: WorkerId,
        results: Vec<Judged>,
    },
    Cancelled(Span),
    Skipped(Span),
    Halted(Halt),
    /// Cancelled and skipped tasks wait again, and failed ones too if asked.
    Reopened {
        failed: bool,
    },
    /// A run that was interrupted has an owner again.
    Resumed,
    Searched(Box<Advance>),
}

/// What a lost worker says about a task that it held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blame {
    None,
    Shared,
    Sole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Waiting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
}

impl Progress {
    pub fn new(inputs: &Inputs) -> Self {
        Self { lengths: inputs.initial_lengths(), ..Self::default() }
    }

    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Grown { lengths, total, intake, added_bytes } => {
                self.input_bytes += added_bytes;
                self.unfinished.insert(self.total..*total);
                self.lengths.clone_from(lengths);
                (self.total, self.intake) = (*total, *intake);
            }
            Change::Lent { worker, tasks } => self.lend(*worker, tasks.clone()),
            Change::Returned { worker, tasks } => self.release(*worker, tasks.clone()),
            Change::Lost { worker, tasks, blame, ran } => {
                self.release(*worker, tasks.clone());
                for (task, time) in ran {
                    self.spent.lost_micros = self.spent.lost_micros.saturating_add(time.as_micros() as u64);
                    self.abandoned_micros.insert(*task, time.as_micros() as u64);
                }
                self.abandoned.insert(tasks.clone());
                self.attempts.add(tasks.clone(), 1);
                self.losses.add(tasks.clone(), (*blame != Blame::None).into());
                self.strikes.add(tasks.clone(), (*blame == Blame::Sole).into());
            }
            Change::Adopted { worker, tasks } => {
                let regained = self.abandoned_micros.range(tasks.clone()).map(|(_, micros)| micros).sum();
                self.spent.lost_micros = self.spent.lost_micros.saturating_sub(regained);
                self.lend(*worker, tasks.clone());
                // The worker lives, so the task did not kill it.
                for tally in [&mut self.attempts, &mut self.losses, &mut self.strikes] {
                    tally.add(tasks.clone(), -1);
                }
            }
            Change::Reported { worker, results } => {
                let is_run = |a: &Judged, b: &Judged| {
                    [a.verdict, b.verdict] == [Verdict::Succeeded; 2] && a.result.tasks().end == b.result.task
                };
                results.chunk_by(is_run).for_each(|run| self.record(*worker, run));
                // Scattered results cut a run into so many pieces that a bitmap is faster.
                if results.len() >= MANY_RESULTS {
                    self.unfinished.compact();
                }
            }
            Change::Cancelled(tasks) => {
                self.unfinished.remove(tasks.clone());
                self.cancelled.insert(tasks.clone());
            }
            Change::Skipped(tasks) => {
                self.unfinished.remove(tasks.clone());
                self.skipped.insert(tasks.clone());
            }
            Change::Halted(halt) => {
                self.halt = Some(halt.clone());
                if self.takes_inputs() {
                    self.intake = Intake::CutOff;
                }
            }
            Change::Searched(advance) => {
                self.search.apply(advance);
                // A subproblem outlives many workers, and only faults at the same place say something about it.
                if let Advance::Stepped(step) = &**advance
                    && step.counts.nodes > 0
                {
                    [&mut self.failures, &mut self.losses, &mut self.strikes]
                        .into_iter()
                        .for_each(|tally| tally.clear(crate::only(step.task)));
                }
            }
            Change::Resumed => self.resumptions.push(self.spent.attempts),
            Change::Reopened { failed } => {
                if self.has_ended() {
                    self.resumptions.push(self.spent.attempts);
                }
                let reopened = self.reopenable(*failed);
                for tasks in reopened.spans() {
                    self.unfinished.insert(tasks.clone());
                    for set in [&mut self.failed, &mut self.cancelled, &mut self.skipped] {
                        set.remove(tasks.clone());
                    }
                    for tally in [&mut self.failures, &mut self.losses, &mut self.strikes] {
                        tally.clear(tasks.clone());
                    }
                }
                self.halt = None;
            }
        }
    }

    fn lend(&mut self, worker: WorkerId, tasks: Span) {
        self.abandoned.remove(tasks.clone());
        self.abandoned_micros.extract_if(tasks.clone(), |_, _| true).for_each(drop);
        self.held.entry(worker).or_default().insert(tasks);
    }

    fn release(&mut self, worker: WorkerId, tasks: Span) {
        if let Some(held) = self.held.get_mut(&worker) {
            held.remove(tasks);
            if held.is_empty() {
                self.held.remove(&worker);
            }
        }
    }

    /// For one result, or for successes of consecutive tasks.
    fn record(&mut self, worker: WorkerId, run: &[Judged]) {
        let Judged { result, verdict } = &run[0];
        let task = result.task..run[run.len() - 1].result.tasks().end;
        self.release(worker, task.clone());
        for Judged { result, .. } in run {
            self.spent.attempts += u64::from(result.count);
            self.spent.wall_micros = self.spent.wall_micros.saturating_add(result.usage.wall_micros);
            self.spent.cpu_micros = self.spent.cpu_micros.saturating_add(result.usage.cpu_micros);
            self.spent.longest_micros = self.spent.longest_micros.max(result.task_time().as_micros() as u64);
            self.spent.peak_kib = self.spent.peak_kib.max(result.usage.peak_kib);
        }
        if *verdict == Verdict::Succeeded {
            self.unfinished.remove(task.clone());
            let counted = self.tallies().into_iter().filter(|tally| !tally.is_empty());
            return counted.for_each(|tally| tally.clear(task.clone()));
        }
        self.attempts.add(task.clone(), 1);
        if result.outcome == Outcome::OutOfMemory {
            self.memory_kills.add(task.clone(), 1);
        }
        if *verdict == Verdict::Failed {
            self.unfinished.remove(task.clone());
            self.failures.clear(task.clone());
            self.failed.insert(task);
        } else if result.outcome != Outcome::Interrupted {
            self.failures.add(task, 1);
        }
    }

    fn tallies(&mut self) -> [&mut Tally; 5] {
        [&mut self.attempts, &mut self.failures, &mut self.memory_kills, &mut self.losses, &mut self.strikes]
    }

    /// Drops all that is known of tasks which nobody holds. Only for a relay's copy, which is never stored.
    pub fn forget(&mut self, tasks: Span) {
        self.tallies().into_iter().for_each(|tally| tally.clear(tasks.clone()));
        self.abandoned_micros.extract_if(tasks.clone(), |_, _| true).for_each(drop);
        [&mut self.unfinished, &mut self.failed, &mut self.cancelled, &mut self.abandoned]
            .into_iter()
            .for_each(|set| set.remove(tasks.clone()));
    }

    /// Cuts `tasks` into runs that have the same [`Self::current_attempt`].
    pub fn attempt_runs(&self, mut tasks: Span) -> impl Iterator<Item = (Span, u32)> {
        std::iter::from_fn(move || {
            let (before, end) = (!tasks.is_empty()).then(|| self.attempts.first_run(tasks.clone()))?;
            Some((std::mem::replace(&mut tasks.start, end)..end, before + 1))
        })
    }

    /// Shrinks the sets without changing what they hold.
    pub fn compact(&mut self) {
        self.tallies().into_iter().for_each(Tally::compact);
        [&mut self.unfinished, &mut self.failed].into_iter().for_each(TaskSet::compact);
    }

    /// The tasks that [`Change::Reopened`] makes wait again.
    pub fn reopenable(&self, failed: bool) -> TaskSet {
        let failed = failed.then_some(&self.failed);
        [&self.cancelled, &self.skipped].into_iter().chain(failed).flat_map(TaskSet::spans).collect()
    }

    pub fn holds(&self, worker: WorkerId, task: TaskIndex) -> bool {
        self.held.get(&worker).is_some_and(|held| held.contains(task))
    }

    /// Whether the worker holds all of `tasks`, each at this attempt.
    pub fn holds_attempt(&self, worker: WorkerId, tasks: Span, attempt: u32) -> bool {
        !tasks.is_empty()
            && self.held.get(&worker).is_some_and(|held| held.contains_all(tasks.clone()))
            && self.attempts.first_run(tasks.clone()) == (attempt.wrapping_sub(1), tasks.end)
    }

    /// The number of the attempt that is under way, or else of the next.
    pub fn current_attempt(&self, task: TaskIndex) -> u32 {
        self.attempts.get(task) + 1
    }

    pub fn takes_inputs(&self) -> bool {
        matches!(self.intake, Intake::Loading | Intake::Open)
    }

    pub fn has_ended(&self) -> bool {
        !self.takes_inputs() && self.unfinished.is_empty() && self.held.is_empty()
    }

    pub fn has_succeeded(&self) -> bool {
        self.intake == Intake::Sealed && self.succeeded() == self.total
    }

    pub fn succeeded(&self) -> u32 {
        let others = [&self.unfinished, &self.failed, &self.cancelled, &self.skipped];
        self.total - others.into_iter().map(TaskSet::len).sum::<u32>()
    }

    /// Only a living head knows which waiting tasks are in fact running.
    pub fn state_of(&self, task: TaskIndex) -> TaskState {
        [
            (&self.unfinished, TaskState::Waiting),
            (&self.failed, TaskState::Failed),
            (&self.cancelled, TaskState::Cancelled),
            (&self.skipped, TaskState::Skipped),
        ]
        .into_iter()
        .find(|(tasks, _)| tasks.contains(task))
        .map_or(TaskState::Succeeded, |(_, state)| state)
    }

    /// How an ended job turned out, in one word.
    pub fn ending(&self) -> &'static str {
        if self.has_succeeded() {
            "succeeded"
        } else if self.halt == Some(Halt::Cancelled) {
            "cancelled"
        } else if self.halt.is_some() || !self.failed.is_empty() {
            "failed"
        } else if !self.cancelled.is_empty() {
            "cancelled"
        } else if !self.skipped.is_empty() {
            "skipped"
        } else {
            "incomplete"
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::TooManyFailures => f.write_str("it reached --max-failures"),
            Self::SetupFailed(cause) => write!(f, "its set-up failed on every worker: {cause}"),
        }
    }
}

impl TaskState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_that_comes_back_with_its_worker_lost_no_time() {
        let (mut progress, worker) = (Progress::default(), WorkerId(1));
        let ran = vec![(0, Duration::from_micros(5)), (1, Duration::from_micros(7))];
        progress.apply(&Change::Lost { worker, tasks: 0..2, blame: Blame::None, ran });
        progress.apply(&Change::Lent { worker: WorkerId(2), tasks: 0..1 });
        progress.apply(&Change::Adopted { worker, tasks: 1..2 });
        assert_eq!((progress.spent.lost_micros, progress.abandoned_micros.len()), (5, 0));
    }
}
