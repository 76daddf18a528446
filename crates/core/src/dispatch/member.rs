//! A worker as its dispatcher sees it.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_model::worker::Vitals;
use oarsman_model::{JobId, Moment, Resources, TaskIndex};

use super::job::Job;
use crate::head::{CommitId, LinkId};

pub(super) struct Member {
    pub name: String,
    pub link: Option<LinkId>,
    pub capacity: Resources,
    pub vitals: Vitals,
    pub heard: Moment,
    /// When it sent its newest hello, on its own clock.
    pub greeted: Moment,
    pub leaves_at: Moment,
    pub is_draining: bool,
    /// Its term has run out. It stays only while long tasks are given more time.
    pub is_lost: bool,
    /// One for each job of which it holds tasks.
    pub shares: BTreeMap<JobId, Share>,
    /// The jobs whose spec it has.
    pub knows: BTreeSet<JobId>,
    /// Messages to it wait for this commit.
    pub barrier: CommitId,
    /// The commit that gave it back tasks after a loss.
    pub adoption: CommitId,
    /// Failures since its last success that point at the worker and not at the task.
    pub damning_failures: u32,
    pub times_set_aside: u32,
    pub set_aside_until: Moment,
}

/// The part of a worker that one job has.
#[derive(Default)]
pub(super) struct Share {
    /// How many tasks it may run at once; never more than it holds.
    pub lanes: u32,
    /// What single tasks take beyond their lane: more memory, or the whole worker.
    pub extras: BTreeMap<TaskIndex, Resources>,
    /// As of the last report, each with its start.
    pub running: Vec<(TaskIndex, Moment)>,
    /// It gave tasks back, so it gets none in advance until one finishes.
    pub is_stalled: bool,
}

impl Member {
    pub fn new(name: String, now: Moment) -> Self {
        Self {
            name,
            link: None,
            capacity: Resources::default(),
            vitals: Vitals::default(),
            heard: now,
            greeted: Moment::default(),
            leaves_at: Moment::NEVER,
            is_draining: false,
            is_lost: false,
            shares: BTreeMap::new(),
            knows: BTreeSet::new(),
            barrier: CommitId::default(),
            adoption: CommitId::default(),
            damning_failures: 0,
            times_set_aside: 0,
            set_aside_until: Moment::default(),
        }
    }

    pub fn free(&self, jobs: &BTreeMap<JobId, Job>) -> Resources {
        let mut free = self.capacity.clone();
        for (job, share) in &self.shares {
            free.take(&jobs[job].footprint, share.lanes);
            share.extras.values().for_each(|extra| free.take(extra, 1));
        }
        free
    }
}
