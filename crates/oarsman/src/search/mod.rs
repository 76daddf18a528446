//! Branch and bound: the user says how to branch and how to bound, and a pool explores the tree.

mod frontier;
mod job;
pub(crate) mod runner;

use std::time::Duration;

pub use frontier::Frontier;
pub use job::{Searching, Standing};
pub use oarsman_model::search::Cost;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Failure, Options};

/// A tree of nodes. Its three types travel in postcard's format, as a [`Task`](crate::Task)'s do.
///
/// ```standalone_crate
#[doc = include_str!("../../examples/queens.rs")]
/// ```
pub trait Search: Sized + 'static {
    /// Unique among the program's tasks and searches.
    const NAME: &str;
    /// It travels once to each worker.
    type Problem: Serialize + DeserializeOwned;
    /// Must mean the same in every runner, since nodes move between them.
    type Node: Serialize + DeserializeOwned;
    type Solution: Serialize + DeserializeOwned;

    /// Runs once in the caller, and once in each runner.
    fn set_up(problem: Self::Problem) -> Result<Self, Failure>;

    fn root(&self) -> Self::Node;

    /// No solution below the node costs less. It is called for each node before it is branched, so keep a dear bound in
    /// the node.
    #[inline]
    fn bound(&self, _node: &Self::Node) -> Cost {
        Cost::MIN
    }

    /// Pushes the node's children, or tells of a solution.
    fn branch(&mut self, node: Self::Node, frontier: &mut Frontier<Self>);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// To maximise, negate the costs.
    #[default]
    Minimize,
    /// End at the first solution.
    FindOne,
    /// Count the solutions, and keep none.
    Count,
}

#[derive(Clone, Debug)]
pub struct SearchOptions<Solution> {
    pub goal: Goal,
    /// Only solutions that cost less are wanted, whatever the goal.
    pub cutoff: Option<Cost>,
    /// A solution to beat, with its cost.
    pub known: Option<(Cost, Solution)>,
    /// For so long the caller explores the tree itself, and a search that ends meanwhile needs no job.
    pub head_start: Duration,
    /// If a search of this name exists, it goes on in place of a new one.
    pub job: Options,
}

impl<Solution> From<Goal> for SearchOptions<Solution> {
    fn from(goal: Goal) -> Self {
        // A runner that is killed, as for lack of memory, must not end days of work. Each step restores the retries.
        let job = Options { retries: 2, ..Options::default() };
        Self { goal, cutoff: None, known: None, head_start: Duration::from_millis(20), job }
    }
}
