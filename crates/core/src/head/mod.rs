//! The head: a dispatcher, and the commands of clients. Talks to links and to the ledger through its driver.

mod commands;
mod requests;

use std::collections::BTreeSet;
use std::sync::Arc;

use oarsman_model::client::{Command, Reply};
use oarsman_model::site::{Errand, News, Site};
use oarsman_model::worker::{FromWorker, Lease, ToWorker};
use oarsman_model::{JobId, JobRecord, JobSpec, Moment, PolicyName, Progress, RequestId, WorkerId, Write};

pub use crate::dispatch::Arrangement;
use crate::dispatch::Dispatcher;
use crate::sites::{Allocator, Enlistment};
use requests::RecentRequests;

/// One connection. A driver never uses a number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

/// Counts this head's commits from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(pub u64);

#[derive(Debug)]
pub enum Event {
    Worker(LinkId, FromWorker),
    Client(LinkId, Command),
    Disconnected(LinkId),
    /// This commit and all before it are durable.
    Committed(CommitId),
    /// Answers [`Effect::Load`].
    Loaded(JobId, Option<Box<JobRecord>>),
    /// Starts the allocator, with these sites.
    Enlist(Enlistment, Vec<Site>),
    /// From the site of this name, in the order of its errands.
    Site(String, News),
    /// Lets the head move workers below relays, and make relays of workers.
    Arrange(Arrangement),
    Tick,
}

#[derive(Debug)]
pub enum Effect {
    /// Store these in one transaction, after all earlier commits; keep trying until it works.
    Commit(CommitId, Vec<Write>),
    /// Read a job that had ended from the ledger.
    Load(JobId),
    /// Messages and leases for one link go out in this order. Only an echo may overtake.
    Send(LinkId, ToWorker),
    /// Fetch the tasks' inputs and send the lease with them. Those of a local transient job may be in a commit that
    /// comes right after this effect, or that is under way.
    Lend {
        link: LinkId,
        lease: Lease,
        spec: Arc<JobSpec>,
        lengths: Vec<u32>,
    },
    Reply(LinkId, Reply),
    Close(LinkId),
    /// Errands for one site are done one at a time, in this order.
    Errand(Box<Site>, Errand),
    /// The site was removed, and has no allocation left.
    SiteLeft(String),
    /// Nothing runs, and no site can be asked for the work that is ready, for this reason.
    Stranded(String),
    Warning(String),
    WorkerLost {
        name: String,
    },
    /// The ending is durable. Repeated after a restart until the job is retired.
    JobEnded {
        job: JobId,
        spec: Arc<JobSpec>,
        progress: Box<Progress>,
    },
}

/// What the ledger holds when a head starts.
#[derive(Debug)]
pub struct Recovered {
    pub next_job: JobId,
    /// Jobs that are not retired.
    pub jobs: Vec<JobRecord>,
    /// Retired jobs that those depend on.
    pub parents: Vec<JobRecord>,
    /// The names of the workers that hold leases.
    pub workers: Vec<(WorkerId, String)>,
    pub disabled: BTreeSet<String>,
    pub policy: PolicyName,
    /// Oldest first.
    pub requests: Vec<(RequestId, Vec<JobId>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Under `oarsman run`, head and worker end together, so a lease need not be durable and never expires.
    Local,
    Served,
    /// Served from a backup, which may lack the latest leases: nothing is lent until those have run out.
    Restored,
}

pub struct Head {
    dispatcher: Dispatcher,
    allocator: Allocator,
    now: Moment,
    next_job: JobId,
    requests: RecentRequests,
    /// Commands that wait for ended jobs to be read from the ledger.
    parked: Vec<(LinkId, Command)>,
    loading: BTreeSet<JobId>,
    /// Not in the ledger; remembered only while commands are parked.
    absent: BTreeSet<JobId>,
}

impl Head {
    pub fn new(now: Moment, mode: Mode, recovered: Recovered) -> Self {
        let Recovered { next_job, jobs, parents, workers, disabled, policy, requests } = recovered;
        let mut dispatcher = Dispatcher::new(now, mode, disabled, policy);
        dispatcher.recover(jobs, parents, workers);
        let (parked, loading, absent) = Default::default();
        let mut head = Self {
            dispatcher,
            allocator: Allocator::default(),
            now,
            next_job,
            requests: RecentRequests::new(requests),
            parked,
            loading,
            absent,
        };
        head.handle(now, Event::Tick);
        head
    }

    pub fn handle(&mut self, now: Moment, event: Event) {
        self.now = now;
        self.dispatcher.advance(now);
        if let Event::Worker(_, FromWorker::Hello(hello) | FromWorker::Joining { hello, .. }) = &event
            && let Some(tag) = &hello.place.allocation
        {
            self.allocator.note_arrival(tag);
        }
        let may_free_jobs = !matches!(event, Event::Worker(..));
        match event {
            Event::Worker(link, message) => self.dispatcher.handle_message(link, message),
            Event::Client(link, command) => self.handle_command(link, command),
            Event::Disconnected(link) => self.dispatcher.handle_disconnection(link),
            Event::Committed(commit) => self.dispatcher.outbox.confirm(commit),
            Event::Loaded(job, record) => self.handle_loaded(job, record),
            Event::Enlist(enlistment, sites) => self.allocator.enlist(now, enlistment, sites),
            Event::Site(site, news) => self.allocator.handle_news(now, &site, news, &mut self.dispatcher),
            Event::Arrange(arrangement) => self.dispatcher.arrangement = Some(arrangement),
            Event::Tick => {}
        }
        self.dispatcher.settle();
        self.allocator.review(now, &mut self.dispatcher);
        if may_free_jobs && self.parked.is_empty() {
            self.absent.clear();
            self.dispatcher.forget_ended_jobs();
        }
        self.dispatcher.outbox.commit(now);
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.dispatcher.outbox.pop()
    }

    pub fn next_wake(&self) -> Moment {
        self.dispatcher.next_wake().min(self.allocator.next_wake())
    }

    /// Panics if the bookkeeping contradicts itself. Slow; for tests and the simulator.
    pub fn sanity_check(&self) {
        self.dispatcher.sanity_check();
    }

    fn handle_loaded(&mut self, job: JobId, record: Option<Box<JobRecord>>) {
        self.loading.remove(&job);
        // One that has not ended was set aside as damaged when this head started.
        match record.filter(|record| record.progress.has_ended()) {
            Some(record) => self.dispatcher.recall_ended(*record),
            None => drop(self.absent.insert(job)),
        }
        if self.loading.is_empty() {
            for (link, command) in std::mem::take(&mut self.parked) {
                self.handle_command(link, command);
            }
        }
    }
}
