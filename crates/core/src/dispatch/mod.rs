//! The dispatcher: lends tasks to workers and tracks what is unfinished.
//!
//! Handlers change state and mark the jobs and workers concerned. [`Dispatcher::settle`] then draws the
//! consequences for those alone, so the cost of an event does not depend on how many others there are.

mod backups;
mod contention;
mod demand;
mod dependencies;
mod estimating;
mod explain;
mod gangs;
mod groups;
mod health;
mod job;
mod lending;
mod lifecycle;
mod liveness;
mod member;
mod outbox;
mod picking;
mod policy;
mod pool;
mod queue;
mod ranking;
mod reports;
mod sanity;
mod saturation;
mod search;
mod seating;
mod sharing;
mod suspects;
mod tree;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use oarsman_model::client::WorkerView;
use oarsman_model::worker::{FromWorker, ToWorker};
use oarsman_model::{
    Change, JobId, JobSpec, LEASE_MARGIN, LEASE_TERM, Moment, PolicyName, Progress, WorkerId,
};

use crate::head::{CommitId, Effect, LinkId, Mode};
use contention::{StorageKey, StorageState};
pub(crate) use demand::Attendance;
use job::Job;
use member::{Member, Slowness};
pub(crate) use outbox::Outbox;
use sharing::Sharing;
pub use tree::Arrangement;

/// How often deadlines are checked, and workers that were passed over are considered again.
const SWEEP: Duration = Duration::from_millis(250);

/// Events stir the workers that they concern, so a sweep is only for what time alone changes.
const SWEPT_AT_ONCE: usize = 64;

pub(crate) struct Dispatcher {
    pub outbox: Outbox,
    now: Moment,
    mode: Mode,
    lends_from: Moment,
    next_sweep: Moment,
    /// Jobs that are under way, and ended ones that something still needs.
    jobs: BTreeMap<JobId, Job>,
    sharing: Sharing,
    /// For jobs that name none.
    pub policy: PolicyName,
    storages: BTreeMap<StorageKey, StorageState>,
    /// At the head, the searches that are under way.
    searches: BTreeSet<JobId>,
    /// Jobs that wait for a time.
    alarms: BTreeSet<(Moment, JobId)>,
    /// The worker that the next sweep considers first.
    next_swept: WorkerId,
    members: BTreeMap<WorkerId, Member>,
    links: BTreeMap<LinkId, WorkerId>,
    allocations: BTreeMap<String, BTreeSet<WorkerId>>,
    /// Workers that held a task of several nodes when this head started, and have not named its companions yet.
    unheard_leaders: BTreeSet<WorkerId>,
    disabled: BTreeSet<String>,
    departed: VecDeque<WorkerView>,
    /// Jobs that changed since they were last reviewed.
    touched: BTreeSet<JobId>,
    /// Workers that may be able to take more.
    stirred: BTreeSet<WorkerId>,
    /// Workers that were left with a free CPU.
    hungry: BTreeSet<(Slowness, WorkerId)>,
    /// Ended jobs that may no longer be needed in memory.
    forgettable: BTreeSet<JobId>,
    removals: BTreeMap<JobId, CommitId>,
    /// The latest commit that takes tasks from a lost worker.
    last_loss: CommitId,
    /// Members that are relays, at any depth.
    relays: BTreeSet<WorkerId>,
    /// One has come, gone or changed since the tree was last arranged or described.
    pub has_new_members: bool,
    pub arrangement: Option<Arrangement>,
    arranges_until: Moment,
    has_had_relays: bool,
    /// A relay grants no lease past its own. Never, for the head.
    pub term_ends: Moment,
    /// A relay's jobs with news for its parent, and its other messages.
    pub unreported: BTreeSet<JobId>,
    pub for_parent: Vec<FromWorker>,
}

impl Dispatcher {
    pub fn new(now: Moment, mode: Mode, disabled: BTreeSet<String>, policy: PolicyName) -> Self {
        Self {
            outbox: Outbox::default(),
            now,
            mode,
            lends_from: if mode == Mode::Restored { now + LEASE_TERM + LEASE_MARGIN } else { now },
            next_sweep: now + SWEEP,
            jobs: BTreeMap::new(),
            sharing: Sharing::default(),
            policy,
            storages: BTreeMap::new(),
            searches: BTreeSet::new(),
            alarms: BTreeSet::new(),
            next_swept: WorkerId(0),
            members: BTreeMap::new(),
            links: BTreeMap::new(),
            allocations: BTreeMap::new(),
            unheard_leaders: BTreeSet::new(),
            disabled,
            departed: VecDeque::new(),
            touched: BTreeSet::new(),
            stirred: BTreeSet::new(),
            hungry: BTreeSet::new(),
            forgettable: BTreeSet::new(),
            removals: BTreeMap::new(),
            last_loss: CommitId::default(),
            relays: BTreeSet::new(),
            has_new_members: false,
            arrangement: None,
            arranges_until: now,
            has_had_relays: false,
            term_ends: Moment::NEVER,
            unreported: BTreeSet::new(),
            for_parent: Vec::new(),
        }
    }

    pub fn for_relay(now: Moment) -> Self {
        Self { term_ends: now, ..Self::new(now, Mode::Served, BTreeSet::new(), PolicyName::Fcfs) }
    }

    fn is_relay(&self) -> bool {
        self.term_ends != Moment::NEVER
    }

    fn term(&self) -> Duration {
        LEASE_TERM.min(self.term_ends - self.now)
    }

    pub fn job(&self, job: JobId) -> Option<(&JobSpec, &Progress)> {
        self.jobs.get(&job).map(|job| (&*job.spec, &job.progress))
    }

    pub fn next_wake(&self) -> Moment {
        let sweep = if self.members.is_empty() { Moment::NEVER } else { self.next_sweep };
        self.alarms.first().map_or(sweep, |&(at, _)| at.min(sweep))
    }

    pub fn advance(&mut self, now: Moment) {
        self.now = now;
        while let Some(&(_, id)) = self.alarms.first().filter(|(at, _)| *at <= now) {
            self.alarms.pop_first();
            self.jobs.get_mut(&id).into_iter().for_each(|job| job.is_throttled = job.next_start > now);
            self.touched.insert(id);
        }
        if now < self.next_sweep {
            return;
        }
        // A late sweep means that this process was held up or its clock leapt, which says nothing about the workers.
        let lateness = now - self.next_sweep;
        self.members.values_mut().for_each(|member| member.heard += lateness);
        self.next_sweep = now + SWEEP;
        self.expire_silent_members();
        self.interrupt_broken_gangs();
        self.favour_the_starved();
        self.back_up_stragglers();
        self.bury_dead_relays();
        self.recall_from_relays();
        self.touch_pools();
        self.arrange();
        let in_turn = self.members.range(self.next_swept..).chain(self.members.range(..self.next_swept));
        let mut in_turn = in_turn.map(|(&worker, _)| worker);
        self.stirred.extend(in_turn.by_ref().take(SWEPT_AT_ONCE));
        self.next_swept = in_turn.next().unwrap_or(self.next_swept);
    }

    pub fn is_child(&self, link: LinkId) -> bool {
        self.links.contains_key(&link)
    }

    pub fn hear_from_relay(&mut self, link: LinkId) -> bool {
        self.hear_from(link).is_some_and(|child| self.members[&child].is_relay())
    }

    fn hear_from(&mut self, link: LinkId) -> Option<WorkerId> {
        let worker = self.links.get(&link).copied()?;
        self.member_mut(worker).heard = self.now;
        Some(worker)
    }

    /// A relay keeps hellos from it, and sends them up.
    pub fn handle_message(&mut self, link: LinkId, message: FromWorker) {
        match (self.hear_from(link), message) {
            (None, FromWorker::Hello(hello)) => self.handle_hello(link, Vec::new(), *hello),
            (Some(relay), FromWorker::Joining { path, hello })
                if self.members[&relay].is_relay()
                    && path.first() == Some(&relay)
                    && !path.contains(&hello.worker) =>
            {
                self.handle_hello(link, path, *hello)
            }
            (Some(relay), FromWorker::Group(group)) if self.members[&relay].is_relay() => {
                self.handle_group(relay, *group)
            }
            (Some(relay), FromWorker::Departed { worker, greeted, is_lost })
                if self.members[&relay].is_relay() =>
            {
                self.handle_departure(worker, greeted, is_lost)
            }
            (_, gone @ FromWorker::Gone(_)) if self.is_relay() => self.tell_parent(gone),
            (_, FromWorker::Gone(worker)) => self.handle_death(worker),
            (Some(worker), FromWorker::Heartbeat { sent, vitals }) => {
                let before = std::mem::replace(&mut self.member_mut(worker).vitals, vitals);
                if vitals.cpus_elsewhere.round() < before.cpus_elsewhere.round() {
                    self.stirred.insert(worker);
                }
                self.outbox
                    .push(Effect::Send(link, ToWorker::Echo { heartbeat_sent: sent, term: self.term() }));
            }
            (Some(worker), FromWorker::Report(report)) => self.handle_report(link, worker, report),
            (Some(worker), FromWorker::SetupFailed { job, cause }) => {
                self.handle_setup_failure(worker, job, cause)
            }
            (Some(worker), FromWorker::Leaving) => {
                (self.member_mut(worker).is_draining, self.has_new_members) = (true, true)
            }
            (Some(worker), FromWorker::Goodbye { crashed }) => self.handle_goodbye(worker, crashed),
            _ => {
                self.handle_disconnection(link);
                self.outbox.push(Effect::Close(link));
            }
        }
    }

    pub fn settle(&mut self) {
        self.review_touched();
        if self.is_lending() {
            self.lend();
            self.ask_for_parts();
        }
    }

    pub fn review_touched(&mut self) {
        while let Some(job) = self.touched.pop_first() {
            self.review_blocked(job);
            self.review_shadows(job);
            self.review_sample(job);
            self.review_cap(job);
            self.review_ending(job);
            self.review_pool(job);
            self.requeue(job);
        }
    }

    fn is_lending(&self) -> bool {
        self.now >= self.lends_from && !self.outbox.is_stalled(self.now)
    }

    /// The one way in which a job's durable state changes.
    fn change(&mut self, id: JobId, change: Change) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.progress.apply(&change);
        job.changes_since_checkpoint += 1;
        job.last_commit = self.outbox.next_commit();
        self.touched.insert(id);
        self.tell_followers(id, &change);
        self.outbox.journal(id, change);
    }

    /// Sends after all that was sent to this worker before. What a closed link loses, the next hello mends.
    pub fn tell(&mut self, worker: WorkerId, message: ToWorker) {
        let Some(member) = self.members.get(&worker) else { return };
        let (child, message) = match member.path.first() {
            None => (Some(member), message),
            Some(branch) => (self.members.get(branch), ToWorker::For { worker, message: Box::new(message) }),
        };
        if let Some(Member { link: Some(link), barrier, .. }) = child {
            self.outbox.push_after(*barrier, Effect::Send(*link, message));
        }
    }

    /// The commit that must be durable before a child hears of what it now holds. A relay's tasks were durably lent to it.
    fn lease_barrier(&self) -> CommitId {
        if self.is_relay() { CommitId::default() } else { self.outbox.latest_commit() }
    }

    fn is_disabled(&self, member: &Member) -> bool {
        !member.is_relay() && self.disabled.contains(&member.name)
    }

    fn job_mut(&mut self, job: JobId) -> &mut Job {
        self.jobs.get_mut(&job).expect("callers name only jobs that are in memory")
    }

    fn member_mut(&mut self, worker: WorkerId) -> &mut Member {
        self.members.get_mut(&worker).expect("callers name only known workers")
    }

    fn takes_work(&self, member: &Member) -> bool {
        self.is_in_service(member)
            && member.leader.is_none()
            && member.companions.is_empty()
            && (member.place.allocation.is_none() || self.unheard_leaders.is_empty())
    }

    fn is_in_service(&self, member: &Member) -> bool {
        member.link.is_some()
            && !member.is_draining
            && self.now >= member.set_aside_until
            && !self.is_disabled(member)
    }
}
