//! The permutation flow shop: all jobs pass all machines in one order, and the last should end early.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bounds;
mod cells;
mod greedy;
mod read;
mod search;

use serde::{Deserialize, Serialize};

use crate::{Cost, Explorer, Limits, Order, Start};
use greedy::IteratedGreedy;
pub use search::{Large, Medium, Narrow, Wide};

pub const MAX_JOBS: usize = 2000;
pub const MAX_MACHINES: usize = 200;

/// In the heuristic's steps, of a few nanoseconds each.
const STARTING_EFFORT: u64 = 5_000_000;
/// A stated upper bound is probably the cost of a known schedule, which is worth finding again.
const EFFORT_FOR_UPPER_BOUND: u64 = 200_000_000;

/// The times add up to less than 2³¹.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shop {
    jobs: usize,
    machines: usize,
    /// Job by job.
    times: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Problem {
    shop: Shop,
    /// Where the heuristic goes on during the search, if it does.
    order: Option<Order>,
}

impl Shop {
    pub fn jobs(&self) -> usize {
        self.jobs
    }

    pub fn machines(&self) -> usize {
        self.machines
    }

    /// On each machine.
    pub fn times(&self, job: u32) -> &[u32] {
        &self.times[job as usize * self.machines..][..self.machines]
    }

    /// When each job of `order` leaves each machine.
    pub fn ends(&self, order: &[u32]) -> impl Iterator<Item = Vec<u32>> {
        order.iter().scan(vec![0; self.machines], |ends, &job| {
            let mut time = 0;
            for (end, duration) in ends.iter_mut().zip(self.times(job)) {
                time = time.max(*end) + duration;
                *end = time;
            }
            Some(ends.clone())
        })
    }

    pub fn makespan(&self, order: &[u32]) -> Cost {
        self.ends(order).last().map_or(0, |ends| ends[self.machines - 1].into())
    }

    /// Finds a good schedule, and hands the explorer the tree with the smallest nodes that fit.
    pub fn solve<E: Explorer>(&self, limits: &Limits, explorer: E) -> E::Output {
        let mut greedy = IteratedGreedy::from_scratch(self);
        let effort = if limits.upper_bound.is_some() { EFFORT_FOR_UPPER_BOUND } else { STARTING_EFFORT };
        let is_content =
            |greedy: &IteratedGreedy| limits.upper_bound.is_some_and(|most| greedy.best.0 <= most);
        while greedy.effort < effort
            && greedy.rounds < self.jobs.pow(4)
            && !is_content(&greedy)
            && !limits.is_late()
        {
            greedy.improve(self);
        }
        let (cost, order) = greedy.best.clone();
        let problem =
            Problem { shop: self.clone(), order: (Some(cost) != limits.upper_bound).then(|| order.clone()) };
        let start = Start::new(cost, order, limits);
        if Narrow::fits(self) {
            explorer.explore::<Narrow>(problem, start)
        } else if Wide::fits(self) {
            explorer.explore::<Wide>(problem, start)
        } else if Medium::fits(self) {
            explorer.explore::<Medium>(problem, start)
        } else {
            explorer.explore::<Large>(problem, start)
        }
    }

    /// No order takes longer.
    fn longest_makespan(&self) -> u64 {
        let longest = self.times.iter().copied().max().unwrap_or(0);
        u64::from(longest) * (self.jobs + self.machines) as u64
    }
}
