//! The order in which one user's jobs with ready tasks get their next lane.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use oarsman_model::{Amount, JobId, Resources};

use super::job::Job;

/// Lower goes first: a starved job, then by priority, then the job that has fewer CPUs, then the one served longer ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub claim: (Reverse<(bool, i32)>, Amount),
    turn: u64,
    pub job: JobId,
}

impl Rank {
    pub fn of(id: JobId, job: &Job) -> Self {
        Self {
            claim: (Reverse((job.is_favoured, job.spec.priority)), job.footprint.cpus.times(job.lanes)),
            turn: job.turn,
            job: id,
        }
    }
}

/// Grouped by what a task asks for, so that any number of jobs that do not fit are passed over in one step.
#[derive(Default)]
pub(super) struct Queue {
    groups: BTreeMap<Needs, Group>,
    /// Each group by its first job, so that a search ends early however many groups there are.
    fronts: BTreeMap<Rank, Needs>,
}

/// A footprint and a [`time_class`].
type Needs = (Resources, u32);

struct Group {
    ranks: BTreeSet<Rank>,
    /// None of them requests less.
    least_time: Duration,
}

/// Eight classes for each doubling, so that jobs which each state their own time still form few groups.
fn time_class(time: Duration) -> u32 {
    time.as_secs_f32().to_bits() >> (f32::MANTISSA_DIGITS - 4)
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// `accepts` gets a footprint, and the least time that the jobs which have it may request.
    pub fn first_after(
        &self,
        after: Option<Rank>,
        accepts: impl Fn(&Resources, Duration) -> bool,
    ) -> Option<Rank> {
        let bounds = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let mut first: Option<Rank> = None;
        for (&front, needs) in &self.fronts {
            if first.is_some_and(|first| first < front) {
                break;
            }
            let group = &self.groups[needs];
            if accepts(&needs.0, group.least_time) {
                first = first.into_iter().chain(group.ranks.range(bounds).next().copied()).min();
            }
        }
        first
    }

    pub fn replace(&mut self, job: &Job, new: Option<Rank>) {
        let time = job.spec.time_request.unwrap_or_default();
        let key = (job.footprint.clone(), time_class(time));
        let group =
            self.groups.entry(key.clone()).or_insert(Group { ranks: BTreeSet::new(), least_time: time });
        group.least_time = group.least_time.min(time);
        if let Some(front) = group.ranks.first() {
            self.fronts.remove(front);
        }
        if let Some(old) = job.rank {
            group.ranks.remove(&old);
        }
        group.ranks.extend(new);
        if let Some(&front) = group.ranks.first() {
            self.fronts.insert(front, key);
        } else {
            self.groups.remove(&key);
        }
    }
}
