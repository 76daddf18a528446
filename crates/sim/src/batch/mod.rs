//! Batch systems, from which the head's allocator gets its workers.

mod errands;
mod jodis;
mod queue;
mod scenario;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_core::head::Event;
use oarsman_core::sites::Enlistment;
use oarsman_core::worker::Leave;
use oarsman_model::client::Command;
use oarsman_model::site::{Allocation, Errand, Site, TAG_PREFIX};
use oarsman_model::worker::Place;

use crate::cluster::{Cluster, Settings, Step};
use crate::{Fault, HostId, secs};
pub use jodis::Trial;
pub use queue::{BatchJob, Queue};
pub use scenario::run_random_batch_scenario;

/// From the signal that a cancelled job gets to its killing.
const KILL_WAIT: Duration = secs(3);

/// Each strikes the next errand or job that it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It times out, and takes effect a while later.
    LateSubmission,
    /// It times out, and has no effect.
    LostSubmission,
    TemporaryRefusal,
    PermanentRefusal,
    FailedListing,
    LostCancellation,
    /// The job never starts.
    Stuck,
    /// The job's workers die before they reach the head.
    DeathAtStart,
}

#[derive(Default)]
pub(crate) struct Batch {
    systems: BTreeMap<String, System>,
    jobs: Vec<BatchJob>,
    is_cycling: bool,
    /// All that were ever submitted.
    tags: BTreeSet<String>,
    pub places: BTreeMap<HostId, Place>,
    pub notices: Vec<String>,
}

struct System {
    queue: Queue,
    mishaps: Vec<Mishap>,
    busy_until: Duration,
    listings: Vec<Duration>,
}

pub(crate) enum BatchStep {
    /// Void unless the head of this epoch still lives.
    Perform {
        epoch: u64,
        site: String,
        errand: Errand,
    },
    Arrive(Box<Allocation>),
    Cycle,
    StartNode(usize),
    Kill(usize),
}

impl Batch {
    fn system(&mut self, site: &str) -> &mut System {
        self.systems.get_mut(site).unwrap_or_else(|| panic!("there is no site {site}"))
    }

    fn sites(&self) -> Vec<Site> {
        self.systems.values().map(|system| system.queue.site.clone()).collect()
    }
}

impl Cluster {
    /// A head that has these sites, and no workers.
    pub fn with_queues(settings: Settings, queues: impl IntoIterator<Item = Queue>) -> Self {
        let mut cluster = Self::new(settings);
        for queue in queues {
            let (mishaps, busy_until, listings) = Default::default();
            let name = queue.site.name.clone();
            cluster.batch.systems.insert(name, System { queue, mishaps, busy_until, listings });
        }
        cluster.enlist();
        cluster
    }

    pub fn foredoom(&mut self, site: &str, mishap: Mishap, times: usize) {
        self.trace(format_args!("FAULT {mishap:?} at {site}, {times} times"));
        self.batch.system(site).mishaps.extend(vec![mishap; times]);
    }

    /// Calls off the site's mishaps, and tells the head to try it again.
    pub fn mend(&mut self, site: &str) {
        self.batch.system(site).mishaps.clear();
        self.call(Command::SetSites { sites: self.batch.sites(), resumed: Some(site.into()) });
    }

    /// As on Ctrl-C. A new head has them again.
    pub fn remove_sites(&mut self) {
        self.call(Command::SetSites { sites: Vec::new(), resumed: None });
    }

    /// As `scancel` does it.
    pub fn cancel_batch_job(&mut self, id: usize) {
        for host in self.batch.jobs[id].hosts.clone() {
            self.inject(Fault::Dismiss(host, Leave::Stop));
        }
        if self.batch.jobs[id].started.is_some() {
            self.schedule_batch(KILL_WAIT, BatchStep::Kill(id));
        } else {
            self.end_batch_job(id);
        }
    }

    /// All that the queues have accepted, by id.
    pub fn batch_jobs(&self) -> &[BatchJob] {
        &self.batch.jobs
    }

    pub fn queues_are_empty(&self) -> bool {
        self.batch.jobs.iter().all(|job| job.ended.is_some())
    }

    /// Until every job has ended, and neither a queue nor the ledger has an allocation.
    pub fn run_until_released(&mut self) {
        self.run_until_idle();
        self.run_until(|it| it.ledger.allocations.is_empty() && it.queues_are_empty());
    }

    /// When the site's queue was asked for its jobs.
    pub fn listings(&self, site: &str) -> &[Duration] {
        &self.batch.systems[site].listings
    }

    /// What heads have warned of, and why they found work stranded.
    pub fn notices(&self) -> &[String] {
        &self.batch.notices
    }

    pub(crate) fn enlist(&mut self) {
        if !self.batch.systems.is_empty() {
            let allocations = self.ledger.allocations.values().cloned().collect();
            let (tag, session) = (format!("{TAG_PREFIX}sim"), self.head.epoch as u32);
            self.tell_head(Event::Enlist(Enlistment { tag, session, allocations }, self.batch.sites()));
        }
    }

    pub(crate) fn step_batch(&mut self, step: BatchStep) {
        match step {
            BatchStep::Perform { epoch, site, errand } if epoch == self.head.epoch => {
                self.perform(site, errand)
            }
            BatchStep::Perform { .. } => {}
            BatchStep::Arrive(allocation) => drop(self.accept(&allocation.site.name.clone(), *allocation)),
            BatchStep::Cycle => self.cycle(),
            BatchStep::StartNode(id) => self.start_node(id),
            BatchStep::Kill(id) => self.end_batch_job(id),
        }
    }

    fn schedule_batch(&mut self, delay: Duration, step: BatchStep) {
        self.schedule(self.now + delay, Step::Batch(step));
    }

    fn take_mishap(&mut self, site: &str, strikes: impl Fn(Mishap) -> bool) -> Option<Mishap> {
        let mishaps = &mut self.batch.system(site).mishaps;
        mishaps.iter().position(|&it| strikes(it)).map(|place| mishaps.remove(place))
    }
}
