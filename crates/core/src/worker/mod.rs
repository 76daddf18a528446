//! The worker: runs what it was lent within its resources, and keeps each result until it is committed.

mod allocator;
mod attempts;
mod bundles;
mod jobs;
mod leaving;
mod search;
mod uplink;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::relay::{Ancestors, RelayKey};
use oarsman_model::search::{Advice, Finding};
use oarsman_model::worker::{FromWorker, Place, ToWorker, Vitals};
use oarsman_model::{
    AttemptId, Chunk, JobId, JobSpec, Moment, Resources, Rows, TaskIndex, TaskResult, WorkerId,
};

use allocator::Allocator;
pub use allocator::Grant;
use attempts::Attempt;
use jobs::Job;
use leaving::Departure;
pub use leaving::Leave;
use uplink::Uplink;

/// The task index under which a job's set-up runs.
pub const SETUP: TaskIndex = TaskIndex::MAX;

#[derive(Clone, Debug)]
pub struct Config {
    pub id: WorkerId,
    pub name: String,
    pub place: Place,
    pub capacity: Resources,
    pub idle_timeout: Option<Duration>,
    /// It has reported and left by the time this has passed.
    pub time_limit: Option<Duration>,
    /// Under `oarsman run`, head and worker end together, so leases never expire.
    pub is_local: bool,
    pub rank: i32,
    /// The addresses of a relay to call before the head, if any.
    pub via: Vec<String>,
}

#[derive(Debug)]
pub enum Event {
    Connected,
    Disconnected,
    /// Dialling [`Worker::parent`] has failed.
    Unreachable,
    Message(ToWorker),
    /// The driver holds this back while [`Worker::is_congested`].
    Output(JobId, Chunk),
    /// Optional, ahead of `Finished`: the processes are gone, and only files remain to be synced or sent.
    Exited(AttemptId),
    /// The result of the first tasks of a bundle that goes on. Its attempt is now named after the next task.
    Progressed(JobId, TaskResult),
    /// The bundle is slow, and will start no task from this one on. The time-out of its last task runs from now.
    Narrowed(AttemptId, TaskIndex),
    /// Once for each start. Tasks of a bundle that the result leaves out have not started. The outcome of an attempt that was stopped or killed is `Interrupted`.
    Finished(JobId, TaskResult),
    /// The driver holds it back as it does output.
    Found(JobId, Finding),
    Leave(Leave),
    /// The user stopped or continued the run.
    Suspended(bool),
    /// The guardian found this process frozen and paused every task.
    PausedByGuardian,
    Vitals(Vitals),
    Tick,
}

#[derive(Debug)]
pub enum Effect {
    /// Only a heartbeat may overtake other messages.
    Send(FromWorker),
    /// Drop the link, which the worker already counts as down, and make a new one.
    Reconnect,
    /// Start a relay below these, unless this process has one.
    StartRelay(RelayKey, Ancestors),
    Start(Launch),
    /// May name an attempt that has just finished.
    Signal(AttemptId, Signal),
    /// Likewise.
    Advise(AttemptId, Advice),
    /// If this process is still silent at that time, its guardian must pause the tasks.
    Deadline(Moment),
    /// Whatever was staged for the job can go.
    Forget(JobId),
    /// No task is left, and all is said.
    Exit,
}

/// For an attempt's whole tree of processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Stop,
    Kill,
    Pause,
    Resume,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub attempt: AttemptId,
    /// The number of tasks, which is more than one only in a bundle of function tasks.
    pub count: u32,
    pub spec: Arc<JobSpec>,
    /// The task's values are at `row`. A set-up has none.
    pub inputs: Option<(Arc<Rows>, usize)>,
    pub grant: Grant,
    /// Of the other nodes that the task has.
    pub hosts: Vec<String>,
}

pub struct Worker {
    config: Config,
    now: Moment,
    /// No timer is due before this.
    wake: Moment,
    uplink: Uplink,
    allocator: Allocator,
    jobs: BTreeMap<JobId, Job>,
    /// Jobs with tasks that have not started.
    queued: BTreeSet<JobId>,
    /// Jobs with news to report.
    unreported: BTreeSet<JobId>,
    report_at: Moment,
    attempts: BTreeMap<(JobId, TaskIndex), Attempt>,
    /// If not, no attempt has one, which spares a wide worker looking at them all.
    has_set_timers: bool,
    is_suspended: bool,
    departure: Departure,
    effects: VecDeque<Effect>,
}

impl Worker {
    pub fn new(now: Moment, config: Config) -> Self {
        Self {
            now,
            wake: now,
            uplink: Uplink::new(&config),
            allocator: Allocator::new(config.capacity.clone()),
            jobs: BTreeMap::new(),
            queued: BTreeSet::new(),
            unreported: BTreeSet::new(),
            report_at: Moment::NEVER,
            attempts: BTreeMap::new(),
            has_set_timers: false,
            is_suspended: false,
            departure: Departure::new(now, config.time_limit),
            effects: VecDeque::new(),
            config,
        }
    }

    pub fn handle(&mut self, now: Moment, event: Event) {
        self.now = now;
        // Timers come first: after a freeze, the lease has run out whatever the event says.
        if now >= self.wake {
            self.wake = Moment::NEVER;
            self.run_uplink_timers();
            self.run_attempt_timers();
            self.return_stale_tasks();
        }
        match event {
            Event::Connected => self.handle_connection(),
            Event::Disconnected => self.handle_disconnection(),
            Event::Unreachable => self.uplink.tether.climb(),
            Event::Message(message) => self.handle_message(message),
            Event::Output(job, chunk) => self.handle_output(job, chunk),
            Event::Exited(attempt) => self.handle_exit(attempt),
            Event::Finished(job, result) => self.handle_result(job, result),
            Event::Progressed(job, result) => self.handle_progress(job, result),
            Event::Narrowed(attempt, end) => self.narrow(attempt, end),
            Event::Found(job, finding) => self.handle_finding(job, finding),
            Event::Leave(leave) => self.leave(leave),
            Event::Suspended(is_suspended) => {
                self.is_suspended = is_suspended;
                self.sync_pauses();
            }
            Event::PausedByGuardian => self.undo_guardian_pause(),
            Event::Vitals(vitals) => self.uplink.vitals = vitals,
            Event::Tick => {}
        }
        self.review_reasons_to_leave();
        self.start_tasks();
        if self.is_due(self.report_at) {
            self.report();
        }
        self.review_departure();
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn next_wake(&self) -> Moment {
        self.wake
    }

    /// The addresses of the relay to dial; None for the head.
    pub fn parent(&self) -> Option<&[String]> {
        self.uplink.tether.parent()
    }

    /// Too much is not yet committed: no task starts, and running ones must wait to hand over output.
    pub fn is_congested(&self) -> bool {
        self.uplink.congested_since.is_some()
    }

    /// Whether `deadline` has come; if not, makes sure that there is a tick when it does.
    fn is_due(&mut self, deadline: Moment) -> bool {
        if deadline > self.now {
            self.wake = self.wake.min(deadline);
        }
        deadline <= self.now
    }
}
