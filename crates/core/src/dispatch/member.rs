//! A worker or relay as a dispatcher above it sees it. Only children get tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_model::client::WorkerState;
use oarsman_model::relay::{Activity, Path, Profile, RelayRole};
use oarsman_model::worker::{Companion, Place, Vitals};
use oarsman_model::{Amount, JobId, Moment, Resources, TaskIndex, WorkerId};

use super::estimating::Ratio;
use super::job::Job;
use super::tree::Plan;
use crate::head::{CommitId, LinkId};

/// Sorts faster workers first, in steps of about a fifth.
pub(super) type Slowness = i8;

pub(super) struct Member {
    pub name: String,
    pub place: Place,
    pub profile: Profile,
    /// Empty for a child.
    pub path: Path,
    /// As its relay last told, for one that is no child.
    pub activity: Option<Activity>,
    pub plan: Plan,
    /// For a relay: its largest workers, and when it last listed all below it.
    pub shapes: Vec<Resources>,
    pub roster_at: Option<Moment>,
    /// The process of this relay has ended.
    pub is_dead: bool,
    /// It holds leases from before this head's time, and has not said hello since.
    pub is_unheard: bool,
    /// The ledger has its name.
    pub is_recorded: bool,
    /// That of its allocation, with its weight.
    pub site: Option<(String, f64)>,
    /// The others would finish the ready work before it finished one task.
    pub is_outpaced: bool,
    pub joined_at: Moment,
    /// When it last held a task.
    pub worked_at: Moment,
    /// The worker whose task of several nodes it stands by for, or those that do so for its own.
    pub leader: Option<WorkerId>,
    pub companions: Vec<Companion>,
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
    /// Of the time that its tasks would take on a usual worker, to the time that they took.
    pub pace: Ratio,
    /// Its key among the hungry.
    pub hungry_as: Option<Slowness>,
    /// The room that attempts take which it no longer holds.
    pub shadows: BTreeMap<(JobId, TaskIndex), Resources>,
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
    pub debt: super::search::Debt,
    /// The rest is for a relay. Its list of running tasks may be a second old, and has so many for each worker in turn.
    pub running_on: Vec<(WorkerId, u32)>,
    pub waiting: u32,
    /// Tasks were recalled that it had lanes for and could not place.
    pub is_stuck: bool,
}

impl Share {
    /// How many of the running tasks each worker has, in their order.
    pub fn runners(&self, holder: WorkerId) -> Vec<(WorkerId, u32)> {
        if self.running_on.is_empty() {
            vec![(holder, self.running.len() as u32)]
        } else {
            self.running_on.clone()
        }
    }
}

impl Member {
    pub fn new(name: String, now: Moment) -> Self {
        Self {
            name,
            place: Place::default(),
            profile: Profile::default(),
            path: Path::new(),
            activity: None,
            plan: Plan::default(),
            shapes: Vec::new(),
            roster_at: None,
            is_dead: false,
            is_unheard: false,
            is_recorded: false,
            site: None,
            is_outpaced: false,
            joined_at: now,
            worked_at: Moment::default(),
            leader: None,
            companions: Vec::new(),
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
            pace: Ratio::default(),
            hungry_as: None,
            shadows: BTreeMap::new(),
        }
    }

    pub fn unheard(id: WorkerId, name: String, now: Moment) -> Self {
        let relay = id.is_relay().then(|| RelayRole {
            host: id,
            addresses: Vec::new(),
            is_elected: false,
            proof: [0; 32],
        });
        Self { is_unheard: true, profile: Profile { relay, ..Profile::default() }, ..Self::new(name, now) }
    }

    pub fn role(&self) -> Option<&RelayRole> {
        self.profile.relay.as_ref()
    }

    pub fn is_relay(&self) -> bool {
        self.role().is_some()
    }

    /// For a relay: it has had its welcome, and so takes children.
    pub fn has_been_seated(&self) -> bool {
        self.is_relay() && (self.roster_at.is_some() || self.activity.is_some())
    }

    /// What a single task can have at most.
    pub fn shapes(&self) -> &[Resources] {
        if self.is_relay() { &self.shapes } else { std::slice::from_ref(&self.capacity) }
    }

    pub fn fits(&self, request: &Resources) -> bool {
        self.shapes().iter().any(|shape| shape.fits(request))
    }

    pub fn time_left(&self, now: Moment) -> Option<Duration> {
        (self.leaves_at != Moment::NEVER).then(|| self.leaves_at - now)
    }

    pub fn is_idle(&self) -> bool {
        self.activity.as_ref().is_none_or(|it| it.state != WorkerState::Busy && it.running == 0)
            && self.shares.is_empty()
            && self.shadows.is_empty()
            && self.leader.is_none()
    }

    pub fn free(&self, jobs: &BTreeMap<JobId, Job>) -> Resources {
        let mut free = self.capacity.clone();
        for (job, share) in &self.shares {
            free.take(&jobs[job].footprint, share.lanes);
            share.extras.values().for_each(|extra| free.take(extra, 1));
        }
        self.shadows.values().for_each(|shadow| free.take(shadow, 1));
        free
    }

    /// What is free, and not in use by other programs on its machine either.
    pub fn spare(&self, jobs: &BTreeMap<JobId, Job>) -> Resources {
        let mut spare = self.free(jobs);
        spare.take(
            &Resources { memory: self.vitals.memory_elsewhere, ..Resources::cpus(self.cpus_elsewhere()) },
            1,
        );
        spare
    }

    pub fn cpus_elsewhere(&self) -> u32 {
        self.vitals.cpus_elsewhere.round() as u32
    }

    /// Whether other programs have taken CPUs that its lanes have, so that some of those should run out.
    pub fn is_overbooked(&self, jobs: &BTreeMap<JobId, Job>) -> bool {
        self.cpus_elsewhere() > 0
            && self.free(jobs).cpus < Amount::whole(self.cpus_elsewhere())
            && self.shares.values().map(|share| share.lanes).sum::<u32>() > 1
    }

    pub fn slowness(&self) -> Slowness {
        (-4.0 * self.pace.speed().log2()).round() as Slowness
    }
}
