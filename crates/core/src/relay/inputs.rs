//! The inputs of the tasks that a relay holds for one job.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_model::worker::{Lease, ToWorker};
use oarsman_model::{Rows, TaskIndex, TaskSet};

/// By the task of their first row. They overlap when tasks were lent twice.
#[derive(Default)]
pub(super) struct Inputs(BTreeMap<TaskIndex, Arc<Rows>>);

impl Inputs {
    /// A subproblem that is lent again has less left of it.
    pub fn keep(&mut self, first: TaskIndex, rows: Arc<Rows>) {
        if self.0.get(&first).is_none_or(|kept| kept.len() <= rows.len()) {
            self.0.insert(first, rows);
        }
    }

    pub fn retain(&mut self, needed: &TaskSet) {
        self.0.retain(|&first, rows| needed.contains_any(first..first + rows.len() as u32));
    }

    /// A message for each part of the lease that came in one piece.
    pub fn attach_to(&self, mut lease: Lease) -> impl Iterator<Item = ToWorker> {
        std::iter::from_fn(move || {
            let start = lease.tasks.clone().next()?;
            let mut earlier = self.0.range(..=start).rev();
            let (&first, rows) = earlier.find(|(first, rows)| start - *first < rows.len() as u32)?;
            let tasks = start..lease.tasks.end.min(first + rows.len() as u32);
            lease.tasks.start = tasks.end;
            let (inputs, first) = match rows.part((start - first) as usize..(tasks.end - first) as usize) {
                Some(part) => (Arc::new(part), start),
                None => (rows.clone(), first),
            };
            Some(ToWorker::Lease { lease: Lease { tasks, ..lease.clone() }, inputs, first })
        })
    }
}
