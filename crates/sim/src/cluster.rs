//! The cluster: its parts, the agenda that moves virtual time, and what can be seen of it from outside.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use oarsman_core::head::{LinkId, Mode};
use oarsman_core::worker::SETUP;
use oarsman_model::{JobId, Progress, WorkerId};

use crate::audit::Audit;
use crate::batch::{Batch, BatchStep};
use crate::clients::Clients;
use crate::head::{Effort, HeadHost, HeadStep};
use crate::host::{Host, WorkerStep};
use crate::ledger::Ledger;
use crate::network::{Direction, Network};
use crate::random::Random;
use crate::storage::{Storage, StorageId};
use crate::trees::{Run, RunId, Tree};
use crate::{HostId, Machine, Workload, millis, secs};

/// So many steps at one instant mean that a timer fires without end.
const MOST_STEPS_AT_ONCE: u32 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    /// [`Mode::Local`] takes one worker, which shares the head's fate.
    pub mode: Mode,
    /// For one message, one way.
    pub latency: RangeInclusive<Duration>,
    /// For one group of commits.
    pub commit_time: RangeInclusive<Duration>,
    pub lost_replies_percent: u32,
    /// A wait for something that takes longer than this panics.
    pub patience: Duration,
    /// Checks the promises, at a cost per step that grows with the cluster.
    pub is_audited: bool,
    /// A real clock, by which the work of the head and the relays is measured.
    pub stopwatch: Option<fn() -> Duration>,
    /// They are busy for so many times what they really took, and their messages wait.
    pub charge: f64,
    /// Prints every event and effect.
    pub is_traced: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            mode: Mode::Served,
            latency: Duration::from_micros(100)..=millis(1),
            commit_time: millis(1)..=millis(5),
            lost_replies_percent: 0,
            patience: secs(2 * 3600),
            is_audited: true,
            stopwatch: None,
            charge: 0.0,
            is_traced: false,
        }
    }
}

/// Something that is due at a time.
pub(crate) enum Step {
    StartHead,
    /// Void unless the head of this epoch still lives.
    Head(u64, HeadStep),
    StartWorker(HostId),
    /// Void unless this worker still lives.
    Worker(HostId, WorkerId, WorkerStep),
    /// The guardian of a dead worker tries to say so, until the given time.
    Mourn(HostId, WorkerId, Duration),
    Deliver(LinkId, Direction),
    Work(RunId),
    Read(StorageId),
    Call(usize),
    Batch(BatchStep),
    Inspect,
}

pub struct Cluster {
    pub(crate) settings: Settings,
    pub(crate) now: Duration,
    pub(crate) random: Random,
    agenda: BTreeMap<(Duration, u64), Step>,
    scheduled: u64,
    steps_at_once: u32,
    pub(crate) head: HeadHost,
    pub(crate) ledger: Ledger,
    pub(crate) batch: Batch,
    pub(crate) hosts: Vec<Host>,
    pub(crate) network: Network,
    pub(crate) storages: Vec<Storage>,
    pub(crate) clients: Clients,
    pub(crate) workloads: Vec<Workload>,
    pub(crate) runs: Vec<Run>,
    /// The processes of the runs that no worker has reaped yet.
    pub(crate) trees: BTreeMap<RunId, Tree>,
    pub(crate) audit: Audit,
    pub(crate) relay_effort: Effort,
}

impl Cluster {
    /// A head with no workers.
    pub fn new(settings: Settings) -> Self {
        let mut cluster = Self {
            now: Duration::ZERO,
            random: Random::new(settings.seed),
            agenda: BTreeMap::new(),
            scheduled: 0,
            steps_at_once: 0,
            head: HeadHost::default(),
            ledger: Ledger::default(),
            batch: Batch::default(),
            hosts: Vec::new(),
            network: Network::default(),
            storages: Vec::new(),
            clients: Clients::default(),
            workloads: Vec::new(),
            runs: Vec::new(),
            trees: BTreeMap::new(),
            audit: Audit::default(),
            relay_effort: Effort::default(),
            settings,
        };
        cluster.start_head();
        cluster.inspect();
        cluster
    }

    /// Each has two CPUs.
    pub fn with_workers(count: usize) -> Self {
        Self::with_machines((0..count).map(|_| Machine::with_cpus(2)))
    }

    /// Returns once their workers have joined. Hosts are numbered from 0, and named `w0`, `w1` and so on.
    pub fn with_machines(machines: impl IntoIterator<Item = Machine>) -> Self {
        let mut cluster = Self::new(Settings::default());
        for machine in machines {
            cluster.add_worker(machine);
        }
        cluster.run_for(millis(100));
        cluster
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.step_before(end) {}
        self.now = end;
    }

    /// Panics, with the head's explanation of each job, if it takes longer than the settings' patience.
    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let end = self.now + self.settings.patience;
        while !is_done(self) {
            if !self.step_before(end) {
                self.now = end;
                // A head that answers nothing cannot explain either.
                let jobs = if self.clients.are_answered() { self.ledger.unended.clone() } else { [].into() };
                let reasons: Vec<_> = jobs.into_iter().map(|job| (job, self.explain(job))).collect();
                panic!("liveness: still waiting at {end:?}: {reasons:?}");
            }
        }
    }

    /// Until every request is answered, every job has durably ended, and no task is left.
    pub fn run_until_idle(&mut self) {
        self.run_until(|it| it.clients.are_answered() && it.ledger.unended.is_empty() && it.trees.is_empty());
    }

    /// The time since the simulation began.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// As the ledger has it.
    pub fn progress(&self, job: JobId) -> &Progress {
        &self.ledger.jobs[&job].progress
    }

    /// Every start of a task or a set-up, in the order of time.
    pub fn all_runs(&self) -> &[Run] {
        &self.runs
    }

    /// Every start of one of the job's tasks, in the order of time.
    pub fn runs(&self, job: JobId) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.attempt.job == job && run.attempt.task != SETUP)
    }

    pub fn setups(&self, job: JobId) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.attempt.job == job && run.attempt.task == SETUP)
    }

    /// How often each task has started.
    pub fn attempts(&self, job: JobId) -> Vec<u32> {
        let mut starts = vec![0; self.progress(job).total as usize];
        self.runs(job).for_each(|run| starts[run.attempt.task as usize] += 1);
        starts
    }

    pub(crate) fn schedule(&mut self, time: Duration, step: Step) {
        self.scheduled += 1;
        self.agenda.insert((time.max(self.now), self.scheduled), step);
    }

    pub(crate) fn trace(&self, line: fmt::Arguments) {
        if self.settings.is_traced {
            eprintln!("{:11.6} {}", self.now.as_secs_f64(), abridge(&line.to_string()));
        }
    }

    pub(crate) fn step_before(&mut self, end: Duration) -> bool {
        let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) else { return false };
        let ((time, _), step) = next.remove_entry();
        self.steps_at_once = if time == self.now { self.steps_at_once + 1 } else { 0 };
        assert!(self.steps_at_once < MOST_STEPS_AT_ONCE, "liveness: time stands still at {time:?}");
        self.now = time;
        match step {
            Step::StartHead => self.start_head(),
            Step::Head(epoch, step) => self.step_head(epoch, step),
            Step::StartWorker(host) => self.start_worker(host),
            Step::Worker(host, worker, step) => self.step_worker(host, worker, step),
            Step::Mourn(host, worker, until) => self.mourn(host, worker, until),
            Step::Deliver(link, direction) => self.deliver(link, direction),
            Step::Work(run) => self.finish_stretch(run),
            Step::Read(storage) => self.finish_read(storage),
            Step::Call(call) => self.place_call(call),
            Step::Batch(step) => self.step_batch(step),
            Step::Inspect => self.inspect(),
        }
        true
    }
}

/// Drops the bytes of output and inputs from a line of the trace.
fn abridge(line: &str) -> String {
    let mut parts = line.split("bytes: [");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(']').map_or(part, |(_, after)| after));
    std::iter::once(first).chain(rest).collect::<Vec<_>>().join("..")
}
