//! A job in the dispatcher's memory: its durable progress, and what can be rebuilt or relearnt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::{JobSpec, Moment, PolicyName, Progress, Resources, Span, TaskIndex, TaskSet, WorkerId};

use super::backups::Shadow;
use super::contention::Reading;
use super::dependencies::Family;
use super::estimating::Ratio;
use super::health::Health;
use super::policy::{self, Policy};
use super::pool::Pool;
use super::queue::Rank;
use super::ranking::Ranking;
use super::sharing::UserName;
use super::suspects::LOSSES_OF_A_SUSPECT;
use crate::head::CommitId;

/// Each unfinished task is held by a worker, or in exactly one of `blocked`, `ready` and `picky`.
pub(super) struct Job {
    pub spec: Arc<JobSpec>,
    pub footprint: Resources,
    pub progress: Progress,
    pub blocked: TaskSet,
    pub ready: TaskSet,
    /// Ready, but not for any worker: they need more memory, another worker, to be kept apart, or their shadow to end.
    pub picky: TaskSet,
    /// Cancelled if their workers give them back.
    pub unwanted: TaskSet,
    pub user: UserName,
    pub policy: &'static dyn Policy,
    pub ranking: Option<Box<Ranking>>,
    /// Of seconds to cost.
    pub rate: Ratio,
    /// The tasks whose times will stand for their neighbours'.
    pub samples: BTreeMap<TaskIndex, Option<f64>>,
    pub reading: Option<Box<Reading>>,
    /// Under a limit on the rate of starts, or while its lanes are staggered.
    pub next_start: Moment,
    pub is_throttled: bool,
    pub is_favoured: bool,
    pub favoured_at: Moment,
    /// Attempts that run beside a newer one.
    pub shadows: BTreeMap<(TaskIndex, WorkerId), Shadow>,
    pub backed_up: TaskSet,
    /// For tasks that were interrupted, the most seconds that they had run.
    pub outlasted: BTreeMap<TaskIndex, f64>,
    /// Seconds per cost, at each site.
    pub site_rates: BTreeMap<String, Ratio>,
    pub family: Family,
    pub health: Health,
    /// The worker on which a task that waits for its retry failed.
    pub failed_on: BTreeMap<TaskIndex, WorkerId>,
    /// The most that a task used before it was killed for lack of memory.
    pub fatal_memory: u64,
    /// The sum over all workers.
    pub lanes: u32,
    pub rank: Option<Rank>,
    pub turn: u64,
    pub last_served: Moment,
    /// Workers that keep room free for this job's next task.
    pub reserved_on: BTreeSet<WorkerId>,
    /// A running mean.
    pub task_time: Option<Duration>,
    pub changes_since_checkpoint: u32,
    pub last_commit: CommitId,
    pub inputs_commit: CommitId,
    /// Its ending has been dealt with.
    pub is_closed: bool,
    /// As a search, it gives no lane up before this.
    pub gives_way_from: Moment,
    /// Relays that gave tasks back for want of a place.
    pub declined_until: BTreeMap<WorkerId, Moment>,
    /// In a relay.
    pub pool: Option<Box<Pool>>,
}

impl Job {
    pub fn new(spec: Arc<JobSpec>, progress: Progress, turn: u64, now: Moment) -> Self {
        Self {
            footprint: spec.footprint(),
            user: spec.scheduling.user.as_str().into(),
            policy: policy::choose(&spec, PolicyName::Fcfs, false),
            ranking: None,
            rate: Ratio::default(),
            samples: BTreeMap::new(),
            reading: None,
            next_start: Moment::default(),
            is_throttled: false,
            is_favoured: false,
            favoured_at: Moment::default(),
            shadows: BTreeMap::new(),
            backed_up: TaskSet::default(),
            spec,
            progress,
            blocked: TaskSet::default(),
            ready: TaskSet::default(),
            picky: TaskSet::default(),
            unwanted: TaskSet::default(),
            outlasted: BTreeMap::new(),
            site_rates: BTreeMap::new(),
            family: Family::default(),
            health: Health::default(),
            failed_on: BTreeMap::new(),
            fatal_memory: 0,
            lanes: 0,
            rank: None,
            turn,
            last_served: now,
            reserved_on: BTreeSet::new(),
            task_time: None,
            changes_since_checkpoint: 0,
            last_commit: CommitId::default(),
            inputs_commit: CommitId::default(),
            is_closed: false,
            gives_way_from: Moment::default(),
            declined_until: BTreeMap::new(),
            pool: None,
        }
    }

    /// Makes tasks that are not held wait for their parents.
    pub fn block(&mut self, tasks: &TaskSet) {
        self.blocked.insert_all(tasks);
        self.progress.held.values().for_each(|held| self.blocked.remove_all(held));
        self.family.unreviewed.insert_all(tasks);
    }

    pub fn make_ready(&mut self, tasks: Span) {
        let mut picky = self.progress.losses.at_least(LOSSES_OF_A_SUSPECT, tasks.clone());
        picky.insert_all(&self.progress.memory_kills.at_least(1, tasks.clone()));
        self.failed_on.range(tasks.clone()).for_each(|(&task, _)| picky.insert(task..task + 1));
        let needing_memory = self.pool.iter().flat_map(|pool| pool.memory.range(tasks.clone()));
        needing_memory.for_each(|(&task, _)| picky.insert(task..task + 1));
        let shadowed = self.shadows.keys().filter(|(task, _)| tasks.contains(task));
        shadowed.for_each(|&(task, _)| picky.insert(task..task + 1));
        self.ready.insert(tasks.clone());
        self.ready.remove_all(&picky);
        self.ranking.iter_mut().for_each(|ranking| ranking.follow(tasks.clone(), &self.ready));
        self.picky.insert_all(&picky);
    }

    /// Takes tasks out of the sets that wait.
    pub fn withdraw(&mut self, tasks: Span) {
        [&mut self.blocked, &mut self.ready, &mut self.picky]
            .into_iter()
            .for_each(|set| set.remove(tasks.clone()));
        self.ranking.iter_mut().for_each(|ranking| ranking.follow(tasks.clone(), &self.ready));
    }

    pub fn ready_count(&self) -> u32 {
        self.ranking.as_ref().map_or_else(|| self.ready.len(), |ranking| ranking.count(&self.ready))
            + self.picky.len()
    }

    pub fn wants_lanes(&self) -> bool {
        !(self.ready.is_empty() && self.picky.is_empty()) && self.has_room_for_a_lane()
    }

    pub fn has_room_for_a_lane(&self) -> bool {
        !self.is_throttled && self.cap().is_none_or(|cap| self.lanes + (self.shadows.len() as u32) < cap)
    }

    /// By `-j`, by the storage, and by a relay's parent.
    pub fn cap(&self) -> Option<u32> {
        let others = [self.reading.as_ref().and_then(|it| it.cap), self.pool.as_ref().map(|pool| pool.grant)];
        self.spec.max_running.into_iter().chain(others.into_iter().flatten()).min()
    }

    /// Whether its workers must be the head's own children, because it counts them or joins them up.
    pub fn needs_the_head(&self) -> bool {
        self.spec.scheduling.nodes > 1 || self.spec.max_workers.is_some()
    }

    pub fn is_below_max_running(&self) -> bool {
        self.spec.max_running.is_none_or(|cap| self.lanes + (self.shadows.len() as u32) < cap)
    }

    /// Whether `--max-workers` leaves a place for this worker. One that only returns results may be past the cap.
    pub fn admits(&self, worker: WorkerId) -> bool {
        let others = self.progress.held.len() - usize::from(self.progress.held.contains_key(&worker));
        let has_only_shadow =
            |(_, other): &&(_, WorkerId)| *other != worker && !self.progress.held.contains_key(other);
        self.spec
            .max_workers
            .is_none_or(|most| others + self.shadows.keys().filter(has_only_shadow).count() < most as usize)
    }

    pub fn held_by(&self, worker: WorkerId) -> u32 {
        self.progress.held.get(&worker).map_or(0, TaskSet::len)
    }

    pub fn learn_task_time(&mut self, time: Duration) {
        self.task_time = Some(self.task_time.map_or(time, |mean| (mean * 7 + time) / 8));
    }

    /// The wall time that a worker must have left. Tasks with costs are weighed one by one.
    pub fn time_needed(&self) -> Duration {
        self.spec.time_request.or(self.task_time.filter(|_| self.costs().is_none())).unwrap_or_default()
    }
}
