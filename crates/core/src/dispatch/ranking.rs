//! A job's tasks in the order of their costs. Costs are looked up in constant time, and ranks in logarithmic.

use std::cmp::Reverse;
use std::sync::Arc;

use oarsman_model::{Estimates, Magnitude, Span, TaskIndex, TaskSet, only};

pub(super) struct Ranking {
    pub estimates: Arc<Estimates>,
    /// For tasks whose own cost is unknown.
    usual_cost: Magnitude,
    /// The tasks, costliest first, and else in their own order.
    order: Vec<TaskIndex>,
    /// The ranks of the ready ones.
    ready: TaskSet,
    ready_count: u32,
    pub ready_cost: f64,
    pub total_cost: f64,
}

impl Ranking {
    pub fn new(estimates: Arc<Estimates>, ready: &TaskSet) -> Self {
        let is_sample = estimates.scale == oarsman_model::CostScale::Sample;
        let usual_cost =
            Magnitude::median(&estimates.costs).filter(|_| !is_sample).unwrap_or(Magnitude::new(1e-30));
        let mut ranking = Self {
            estimates,
            usual_cost,
            order: Vec::new(),
            ready: TaskSet::default(),
            ready_count: 0,
            ready_cost: 0.0,
            total_cost: 0.0,
        };
        let mut keys: Vec<_> = (0..ranking.len()).map(|task| ranking.key(task)).collect();
        keys.sort_unstable();
        ranking.order = keys.into_iter().map(|(_, task)| task).collect();
        ranking.order.shrink_to_fit();
        ranking.total_cost = ranking.cost_of(0..ranking.len());
        ranking.refill(ready);
        ranking
    }

    /// Tasks that were added later have no rank, and go last.
    fn len(&self) -> TaskIndex {
        self.estimates.costs.len() as TaskIndex
    }

    fn magnitude(&self, task: TaskIndex) -> Magnitude {
        self.estimates
            .costs
            .get(task as usize)
            .copied()
            .filter(|it| it.get() > 0.0)
            .unwrap_or(self.usual_cost)
    }

    fn key(&self, task: TaskIndex) -> (Reverse<Magnitude>, TaskIndex) {
        (Reverse(self.magnitude(task)), task)
    }

    pub fn cost_of(&self, tasks: Span) -> f64 {
        tasks.map(|task| self.magnitude(task).get()).sum()
    }

    fn refill(&mut self, ready: &TaskSet) {
        let mut is_ready = vec![false; self.order.len()];
        ready
            .spans_within(0..self.len())
            .for_each(|tasks| is_ready[tasks.start as usize..tasks.end as usize].fill(true));
        self.ready =
            (0..self.len()).filter(|&rank| is_ready[self.order[rank as usize] as usize]).map(only).collect();
        self.ready.compact();
        self.ready_count = self.ready.len();
        self.ready_cost = ready.spans_within(0..self.len()).map(|tasks| self.cost_of(tasks)).sum();
    }

    /// Call it after `tasks` have entered or left `ready`.
    pub fn follow(&mut self, tasks: Span, ready: &TaskSet) {
        let tasks = tasks.start..tasks.end.min(self.len());
        if tasks.len() > self.order.len() / 8 {
            return self.refill(ready);
        }
        for task in tasks {
            let rank = self.order.partition_point(|&other| self.key(other) < self.key(task)) as u32;
            match (self.ready.contains(rank), ready.contains(task)) {
                (false, true) => {
                    self.ready.insert(only(rank));
                    self.ready_count += 1;
                    self.ready_cost += self.cost_of(only(task));
                }
                (true, false) => {
                    self.ready.remove(only(rank));
                    self.ready_count -= 1;
                    self.ready_cost = (self.ready_cost - self.cost_of(only(task))).max(0.0);
                }
                _ => {}
            }
        }
    }

    /// The same as `ready.len()`, which is slow once tasks have left in another order than their own.
    pub fn count(&self, ready: &TaskSet) -> u32 {
        self.ready_count + ready.within(self.len()..TaskIndex::MAX).len()
    }

    pub fn agrees_with(&self, ready: &TaskSet) -> bool {
        self.ready.len() == self.ready_count
            && self.count(ready) == ready.len()
            && self.ready_within(f64::INFINITY).all(|task| ready.contains(task))
    }

    pub fn last_ready(&self) -> Option<TaskIndex> {
        self.ready.last().map(|rank| self.order[rank as usize])
    }

    /// The ready tasks that cost at most `most`, costliest first.
    pub fn ready_within(&self, most: f64) -> impl Iterator<Item = TaskIndex> {
        let start = if most.is_finite() {
            self.order.partition_point(|&task| self.magnitude(task).get() > most)
        } else {
            0
        };
        self.ready.iter_from(start as u32).map(|rank| self.order[rank as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_without_a_usable_cost_count_as_usual_ones() {
        let costs = [1.0, 0.0, 9.0, -3.0, 4.0, f64::NAN].map(Magnitude::new).into();
        let mut ready = TaskSet::from(0..6);
        let mut ranking = Ranking::new(Arc::new(Estimates { costs, ..Estimates::default() }), &ready);
        assert_eq!(ranking.ready_within(f64::INFINITY).collect::<Vec<_>>(), [2, 1, 3, 4, 5, 0]);
        ready.remove(3..4);
        ranking.follow(3..4, &ready);
        assert_eq!(
            (ranking.ready_within(5.0).collect::<Vec<_>>(), ranking.ready_cost),
            (vec![1, 4, 5, 0], 22.0)
        );
    }
}
