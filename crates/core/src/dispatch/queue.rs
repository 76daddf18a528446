//! The order in which jobs with ready tasks get their next lane.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use oarsman_model::{Amount, JobId, Resources};

use super::Dispatcher;
use super::job::Job;

/// Lower goes first: by priority, then the job that has fewer CPUs, then the one served longer ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub claim: (Reverse<i32>, Amount),
    turn: u64,
    pub job: JobId,
}

impl Rank {
    pub fn of(id: JobId, job: &Job) -> Self {
        Self {
            claim: (Reverse(job.spec.priority), job.footprint.cpus.times(job.lanes)),
            turn: job.turn,
            job: id,
        }
    }
}

/// Grouped by what a task asks for, so that any number of jobs that do not fit are passed over in one step.
#[derive(Default)]
pub(super) struct Queue {
    by_footprint: BTreeMap<Resources, BTreeSet<Rank>>,
    turns: u64,
    /// There is something new for workers that had found nothing.
    pub has_grown: bool,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.by_footprint.is_empty()
    }

    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    pub fn first_after(&self, after: Option<Rank>, accepts: impl Fn(&Resources) -> bool) -> Option<Rank> {
        let bounds = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let accepted = self.by_footprint.iter().filter(|(footprint, _)| accepts(footprint));
        accepted.filter_map(|(_, ranks)| ranks.range(bounds).next().copied()).min()
    }

    fn replace(&mut self, footprint: &Resources, old: Option<Rank>, new: Option<Rank>) {
        let ranks = self.by_footprint.entry(footprint.clone()).or_default();
        if let Some(old) = old {
            ranks.remove(&old);
        }
        ranks.extend(new);
        if ranks.is_empty() {
            self.by_footprint.remove(footprint);
        }
    }
}

impl Dispatcher {
    pub(super) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let rank = job.wants_lanes().then(|| Rank::of(id, job));
        if rank != job.rank {
            if job.rank.is_none() {
                self.queue.has_grown = true;
                job.last_served = self.now;
                job.reserved_on.clear();
            }
            self.queue.replace(&job.footprint, job.rank, rank);
            job.rank = rank;
        }
    }
}
