//! Compressed sets of tasks, and small counts kept for such sets.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::{Span, TaskIndex};

/// Costs a few bytes per run of consecutive tasks, and at worst a bit per task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskSet(RoaringBitmap);

impl TaskSet {
    pub fn insert(&mut self, tasks: Span) {
        // Roaring starts a run container for any range, and never turns it into a bitmap by itself.
        if tasks.len() <= 2 {
            self.0.extend(tasks);
        } else {
            self.0.insert_range(tasks);
        }
    }

    pub fn remove(&mut self, tasks: Span) {
        // Roaring visits every container to remove a range, however short.
        if tasks.len() <= 8 {
            for task in tasks {
                self.0.remove(task);
            }
        } else {
            self.0.remove_range(tasks);
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        other.spans().for_each(|tasks| self.insert(tasks));
    }

    pub fn remove_all(&mut self, other: &Self) {
        other.spans().for_each(|tasks| self.remove(tasks));
    }

    pub fn contains(&self, task: TaskIndex) -> bool {
        self.0.contains(task)
    }

    pub fn contains_all(&self, tasks: Span) -> bool {
        self.0.contains_range(tasks)
    }

    pub fn contains_any(&self, tasks: Span) -> bool {
        self.first_from(tasks.start).is_some_and(|first| first < tasks.end)
    }

    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<TaskIndex> {
        self.0.min()
    }

    pub fn last(&self) -> Option<TaskIndex> {
        self.0.max()
    }

    pub fn iter_from(&self, start: TaskIndex) -> impl Iterator<Item = TaskIndex> {
        self.0.range(start..)
    }

    pub fn first_from(&self, start: TaskIndex) -> Option<TaskIndex> {
        self.0.range(start..).next()
    }

    /// The lowest tasks, as far as they are consecutive, and at most `most` of them.
    pub fn first_span(&self, most: u32) -> Option<Span> {
        let first = self.first()?;
        self.spans_within(first..first.saturating_add(most)).next()
    }

    pub fn iter(&self) -> impl Iterator<Item = TaskIndex> {
        self.0.iter()
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> {
        self.spans_within(0..TaskIndex::MAX)
    }

    pub fn spans_within(&self, bounds: Span) -> impl Iterator<Item = Span> {
        let mut tasks = self.0.range(bounds.start..bounds.end.max(bounds.start));
        std::iter::from_fn(move || tasks.next_range().map(|run| *run.start()..*run.end() + 1))
    }

    pub fn within(&self, bounds: Span) -> Self {
        self.spans_within(bounds).collect()
    }

    /// The tasks in both sets. Costs by the number of spans in `self`.
    pub fn common(&self, other: &Self) -> Self {
        self.spans().flat_map(|tasks| other.spans_within(tasks)).collect()
    }

    /// Picks the smallest form for each part of the set.
    pub fn compact(&mut self) {
        self.0.optimize();
    }
}

impl FromIterator<Span> for TaskSet {
    fn from_iter<Spans: IntoIterator<Item = Span>>(spans: Spans) -> Self {
        let mut set = Self::default();
        spans.into_iter().for_each(|tasks| set.insert(tasks));
        set
    }
}

impl From<Span> for TaskSet {
    fn from(tasks: Span) -> Self {
        std::iter::once(tasks).collect()
    }
}

/// A count for each task, zero for nearly all. Tasks with the same count share a set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally(BTreeMap<u32, TaskSet>);

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, task: TaskIndex) -> u32 {
        self.0.iter().find(|(_, tasks)| tasks.contains(task)).map_or(0, |(&count, _)| count)
    }

    /// The count of the first of `tasks`, and the end of the span from there that shares it.
    pub fn first_run(&self, tasks: Span) -> (u32, TaskIndex) {
        let count = self.get(tasks.start);
        let end = match self.0.get(&count) {
            Some(counted) => counted.spans_within(tasks.clone()).next().map(|run| run.end),
            None => self.0.values().filter_map(|counted| counted.first_from(tasks.start)).min(),
        };
        (count, end.unwrap_or(tasks.end).min(tasks.end))
    }

    pub fn add(&mut self, mut tasks: Span, amount: i32) {
        while !tasks.is_empty() && amount != 0 {
            let (count, end) = self.first_run(tasks.clone());
            let run = std::mem::replace(&mut tasks.start, end)..end;
            self.clear(run.clone());
            if let count @ 1.. = count.saturating_add_signed(amount) {
                self.0.entry(count).or_default().insert(run);
            }
        }
    }

    pub fn clear(&mut self, tasks: Span) {
        self.0.retain(|_, counted| {
            counted.remove(tasks.clone());
            !counted.is_empty()
        });
    }

    /// Those of `tasks` that are counted `least` times or more.
    pub fn at_least(&self, least: u32, tasks: Span) -> TaskSet {
        self.0.range(least..).flat_map(|(_, counted)| counted.spans_within(tasks.clone())).collect()
    }

    pub fn compact(&mut self) {
        self.0.values_mut().for_each(TaskSet::compact);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Near the edge between two of the bitmap's containers.
    fn span() -> impl Strategy<Value = Span> {
        (65_400u32..65_700, prop_oneof![0u32..4, 0u32..150]).prop_map(|(start, len)| start..start + len)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_set_agrees_with_a_naive_twin(steps in prop::collection::vec((0..5, span(), span()), 1..40)) {
            let (mut set, mut twin) = (TaskSet::default(), BTreeSet::new());
            for (step, tasks, bounds) in steps {
                match step {
                    0 | 1 => { set.insert(tasks.clone()); twin.extend(tasks); }
                    2 | 3 => { set.remove(tasks.clone()); twin.retain(|task| !tasks.contains(task)); }
                    _ => set.compact(),
                }
                prop_assert!(set.spans().flatten().eq(twin.iter().copied()));
                prop_assert!(set.within(bounds.clone()).iter().eq(twin.range(bounds.clone()).copied()));
                prop_assert_eq!(set.first_from(bounds.start), twin.range(bounds.start..).next().copied());
                prop_assert_eq!((set.len() as usize, set.is_empty()), (twin.len(), twin.is_empty()));
                let lowest = set.first_span(7).unwrap_or_default();
                prop_assert!(lowest.len() <= 7 && lowest.clone().eq(twin.iter().copied().take(lowest.len())));
            }
        }
    }

    #[test]
    fn a_tally_counts_each_task() {
        let mut tally = Tally::default();
        tally.add(0..3, 1);
        tally.add(1..5, 1);
        tally.add(4..6, -1);
        assert_eq!([0, 1, 2, 3, 4, 5].map(|task| tally.get(task)), [1, 2, 2, 1, 0, 0]);
        assert_eq!(tally.at_least(2, 0..2), TaskSet::from(1..2));
    }
}
