//! A search is a function job whose tasks are subproblems. A task's input shrinks as its runner reports steps, and the
//! parts that it gives away become tasks of their own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::TaskIndex;

/// Lower is better.
pub type Cost = i64;

/// The most bytes in a solution, and in all subproblems of one step.
pub const MAX_STEP_BYTES: usize = 16 << 20;

/// Only what costs less is still wanted. The solution travels with its cost, so that whoever prunes with the one can
/// report the other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incumbent {
    pub cost: Cost,
    /// None for a limit that the user has set.
    pub solution: Option<ByteBuf>,
}

/// Unexplored nodes, which only a runner can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subproblem {
    /// No solution in it costs less.
    pub bound: Cost,
    #[serde(with = "serde_bytes")]
    pub nodes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub nodes: u64,
    pub solutions: u64,
}

/// What was known before the job began. The job's one input is its first subproblem.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outset {
    pub best: Option<Incumbent>,
    pub bound: Cost,
    pub counts: Counts,
}

/// What an attempt has explored since its last step, and what has become of the rest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub task: TaskIndex,
    pub attempt: u32,
    /// From 0 in each attempt.
    pub serial: u64,
    pub counts: Counts,
    pub remainder: Option<Subproblem>,
    pub parts: Vec<Subproblem>,
}

/// From a runner.
#[derive(Clone, Debug)]
pub enum Finding {
    Solution(Incumbent),
    Step(Step),
}

/// To a runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    Cutoff(Cost),
    /// Give so many parts away.
    Split(u32),
}

/// The durable state of a search. Together with what has been counted, the open subproblems are the whole space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ground {
    pub best: Option<Incumbent>,
    pub counts: Counts,
    pub open: BTreeMap<TaskIndex, Open>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    pub subproblem: Subproblem,
    /// The attempt that reported last, and how many steps.
    attempt: u32,
    steps: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Advance {
    Opened(TaskIndex, Subproblem),
    Counted(Counts),
    Improved(Incumbent),
    /// In a ledger its parts have been taken out, and opened as tasks in the same commit.
    Stepped(Step),
}

impl Incumbent {
    pub fn beats(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.cost < other.cost)
    }
}

impl Step {
    /// Roughly the memory that this takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.remainder.iter().chain(&self.parts).map(|it| it.nodes.len()).sum::<usize>()
    }
}

impl Ground {
    pub fn apply(&mut self, advance: &Advance) {
        match advance {
            Advance::Opened(task, subproblem) => {
                self.open.insert(*task, Open { subproblem: subproblem.clone(), attempt: 0, steps: 0 });
            }
            Advance::Counted(counts) => self.count(*counts),
            Advance::Improved(best) => self.best = Some(best.clone()),
            Advance::Stepped(Step { task, attempt, serial, counts, remainder, .. }) => {
                self.count(*counts);
                // A relay has opened nothing, and keeps nothing.
                if let Some((_, subproblem)) = self.open.remove(task).zip(remainder.clone()) {
                    self.open.insert(*task, Open { subproblem, attempt: *attempt, steps: serial + 1 });
                }
            }
        }
    }

    fn count(&mut self, Counts { nodes, solutions }: Counts) {
        self.counts.nodes = self.counts.nodes.saturating_add(nodes);
        self.counts.solutions = self.counts.solutions.saturating_add(solutions);
    }

    /// The serial of the step that goes on from what is recorded. None if nothing is left of the task.
    pub fn next_serial(&self, task: TaskIndex, attempt: u32) -> Option<u64> {
        self.open.get(&task).map(|open| if open.attempt == attempt { open.steps } else { 0 })
    }

    /// No solution that is still to be found costs less.
    pub fn bound(&self) -> Option<Cost> {
        self.open.values().map(|open| open.subproblem.bound).min()
    }
}
