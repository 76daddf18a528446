//! One batch system: it starts jobs after a wait where nodes are free, and ends them with their workers or wall time.

use std::ops::RangeInclusive;
use std::time::Duration;

use oarsman_model::site::{Access, Allocation, Site, Via};
use oarsman_model::worker::Place;

use super::{BatchStep, Mishap};
use crate::cluster::Cluster;
use crate::{Fault, HostId, Machine, millis, secs};

/// How often a queue looks for jobs to start and to end.
const CYCLE: Duration = millis(500);
/// As in the batch scripts.
const IDLE_TIMEOUT: Duration = secs(300);

/// A site as the head is told of it, together with how it really behaves.
#[derive(Clone, Debug)]
pub struct Queue {
    pub site: Site,
    /// For all jobs together.
    pub nodes: u32,
    pub speed: f64,
    pub wait: RangeInclusive<Duration>,
    /// From a job's start to that of each of its workers.
    pub start_up: RangeInclusive<Duration>,
    /// For one batch command.
    pub latency: RangeInclusive<Duration>,
}

impl Queue {
    /// It runs up to ten jobs of one node with two CPUs, for an hour each, after 5 s.
    pub fn named(name: &str) -> Self {
        let site = Site {
            name: name.into(),
            via: Via::Slurm,
            cpus: 2,
            memory: None,
            gpus: 0,
            resources: Default::default(),
            max_time: secs(3600),
            max_jobs: 10,
            max_nodes: 1,
            total_nodes: None,
            weight: 1.0,
            is_paused: false,
            access: Access::default(),
        };
        Self {
            site,
            nodes: u32::MAX,
            speed: 1.0,
            wait: secs(5)..=secs(5),
            start_up: millis(100)..=millis(500),
            latency: millis(10)..=millis(50),
        }
    }

    pub fn waiting(self, wait: Duration) -> Self {
        Self { wait: wait..=wait, ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Site)) -> Self {
        change(&mut self.site);
        self
    }
}

/// A job that a queue has accepted. Its id is its place among those of all queues.
#[derive(Clone, Debug)]
pub struct BatchJob {
    pub allocation: Allocation,
    pub submitted: Duration,
    pub started: Option<Duration>,
    pub ended: Option<Duration>,
    /// Those whose workers have started.
    pub hosts: Vec<HostId>,
    pub(super) eligible: Duration,
    pub(super) mishap: Option<Mishap>,
    pub(super) nodes_to_come: u32,
}

impl Cluster {
    pub(super) fn accept(&mut self, site: &str, allocation: Allocation) -> usize {
        let queue = &self.batch.systems[site].queue;
        assert!(
            self.queued_at(site).count() < queue.site.max_jobs as usize,
            "allocations: {} exceeds the jobs that {site} allows",
            allocation.tag
        );
        assert!(
            allocation.time <= queue.site.max_time && (1..=queue.site.max_nodes).contains(&allocation.nodes),
            "allocations: {allocation:?} exceeds the limits of {site}"
        );
        let eligible = self.now + self.random.time(queue.wait.clone());
        let mishap = self.take_mishap(site, |it| matches!(it, Mishap::Stuck | Mishap::DeathAtStart));
        if !self.batch.is_cycling {
            self.schedule_batch(CYCLE, BatchStep::Cycle);
            self.batch.is_cycling = true;
        }
        let (submitted, nodes_to_come) = (self.now, allocation.nodes);
        let (started, ended, hosts) = Default::default();
        let job = BatchJob { allocation, submitted, started, ended, hosts, eligible, mishap, nodes_to_come };
        self.batch.jobs.push(job);
        self.batch.jobs.len() - 1
    }

    /// Its jobs that have not ended, with their ids.
    pub(super) fn queued_at(&self, site: &str) -> impl Iterator<Item = (usize, &BatchJob)> {
        let jobs = self.batch.jobs.iter().enumerate();
        jobs.filter(move |(_, job)| job.ended.is_none() && job.allocation.site.name == site)
    }

    pub(super) fn cycle(&mut self) {
        for id in 0..self.batch.jobs.len() {
            let job = &self.batch.jobs[id];
            match job.started {
                _ if job.ended.is_some() => {}
                None => self.start_if_due(id),
                Some(started) => {
                    let is_done = job.nodes_to_come == 0 && !job.hosts.iter().any(|&it| self.has_worker(it));
                    if is_done || self.now >= started + job.allocation.time {
                        self.end_batch_job(id);
                    }
                }
            }
        }
        self.batch.is_cycling = !self.queues_are_empty();
        if self.batch.is_cycling {
            self.schedule_batch(CYCLE, BatchStep::Cycle);
        }
    }

    fn start_if_due(&mut self, id: usize) {
        let job = &self.batch.jobs[id];
        if self.now < job.eligible || job.mishap == Some(Mishap::Stuck) {
            return;
        }
        let (site, nodes) = (&job.allocation.site.name, job.allocation.nodes);
        let queue = &self.batch.systems[site].queue;
        let running = self.queued_at(site).filter(|(_, it)| it.started.is_some());
        if running.map(|(_, it)| it.allocation.nodes).sum::<u32>() + nodes <= queue.nodes {
            let start_up = queue.start_up.clone();
            self.batch.jobs[id].started = Some(self.now);
            for _ in 0..nodes {
                let delay = self.random.time(start_up.clone());
                self.schedule_batch(delay, BatchStep::StartNode(id));
            }
        }
    }

    pub(super) fn start_node(&mut self, id: usize) {
        let job = &mut self.batch.jobs[id];
        job.nodes_to_come -= 1;
        let Some(started) = job.started.filter(|_| job.ended.is_none() && job.mishap.is_none()) else {
            return;
        };
        let queue = &self.batch.systems[&job.allocation.site.name].queue;
        let machine = Machine {
            speed: queue.speed,
            idle_timeout: Some(IDLE_TIMEOUT),
            time_limit: Some((started + job.allocation.time).saturating_sub(self.now)),
            ..Machine::offering(queue.site.node())
        };
        let host = self.hosts.len();
        job.hosts.push(host);
        let place =
            Place { host: format!("node{host}"), allocation: Some(job.allocation.tag.clone()), group: None };
        self.batch.places.insert(host, place);
        self.add_worker(machine);
    }

    /// Kills what is left of it.
    pub(super) fn end_batch_job(&mut self, id: usize) {
        self.batch.jobs[id].ended.get_or_insert(self.now);
        for host in self.batch.jobs[id].hosts.clone() {
            if self.has_worker(host) {
                self.inject(Fault::KillMachine(host));
            }
        }
    }
}
