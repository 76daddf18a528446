//! Drives the real worker on one machine, and plays its guardian.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use oarsman_core::head::LinkId;
use oarsman_core::worker::{Config, Effect, Event, Signal, Worker};
use oarsman_model::worker::{FromWorker, Place, Vitals};
use oarsman_model::{AttemptId, Moment, Resources, WorkerId};

use crate::audit::Troubles;
use crate::cluster::{Cluster, Step};
use crate::millis;
use crate::network::{Caller, Direction, Packet};
use crate::relay::{RelayProcess, RelayStep, host_at};
use crate::time::Clock;
use crate::trees::RunId;

pub(crate) const REDIAL: Duration = millis(250);
/// How long after a frozen worker's deadline its guardian pauses the tasks.
const GUARDIAN_DELAY: Duration = millis(300);

/// Counts a cluster's machines from 0.
pub type HostId = usize;

#[derive(Clone, Debug)]
pub struct Machine {
    pub capacity: Resources,
    /// Divides the duration of its tasks.
    pub speed: f64,
    pub idle_timeout: Option<Duration>,
    pub time_limit: Option<Duration>,
    /// A new worker starts so long after the last one died or left.
    pub restarts_after: Option<Duration>,
    pub fails_tasks: bool,
    pub fails_setups: bool,
    /// As `--relay`, `--rank`, `--group` and `--via` do.
    pub is_relay: bool,
    pub rank: i32,
    pub group: Option<String>,
    pub via: Option<HostId>,
    pub lacks_relay_key: bool,
}

impl Machine {
    pub fn with_cpus(count: u32) -> Self {
        Self::offering(Resources::cpus(count))
    }

    pub fn offering(capacity: Resources) -> Self {
        let (idle_timeout, time_limit, restarts_after, fails_tasks, fails_setups) = Default::default();
        let (is_relay, rank, group, via, lacks_relay_key) = Default::default();
        Self {
            capacity,
            speed: 1.0,
            idle_timeout,
            time_limit,
            restarts_after,
            fails_tasks,
            fails_setups,
            is_relay,
            rank,
            group,
            via,
            lacks_relay_key,
        }
    }
}

pub(crate) struct Host {
    pub machine: Machine,
    pub process: Option<WorkerProcess>,
    pub frozen_until: Duration,
    /// Its tasks and its guardian stand still too.
    pub is_asleep: bool,
    /// For each [`Direction`].
    pub cut_until: [Duration; 2],
    /// Until when messages are delayed, and by how much at most.
    pub slowness: (Duration, Duration),
    pub troubles: Troubles,
}

pub(crate) struct WorkerProcess {
    pub id: WorkerId,
    core: Worker,
    pub clock: Clock,
    pub link: Option<LinkId>,
    deadline: Moment,
    pub runs: BTreeMap<AttemptId, RunId>,
    /// Runs that wait to hand over a chunk.
    pub writers: VecDeque<RunId>,
    pub relay: Option<RelayProcess>,
}

#[expect(clippy::large_enum_variant, reason = "most steps are events")]
pub(crate) enum WorkerStep {
    Tick,
    Dial,
    Tell(Event),
    Reap {
        run: RunId,
        has_announced_exit: bool,
    },
    /// The bundle that began with this run has taken too long.
    Narrow(RunId),
    Explore {
        run: RunId,
        parts: u32,
    },
    /// The guardian looks whether the worker is still frozen.
    Guard,
    Thaw,
    /// Void unless this relay still lives.
    Relay(WorkerId, RelayStep),
}

pub(crate) fn name_of(host: HostId) -> String {
    format!("w{host}")
}

impl Cluster {
    pub fn add_worker(&mut self, machine: Machine) -> HostId {
        let (process, frozen_until, is_asleep, cut_until, slowness, troubles) = Default::default();
        self.hosts.push(Host { machine, process, frozen_until, is_asleep, cut_until, slowness, troubles });
        self.start_worker(self.hosts.len() - 1);
        self.hosts.len() - 1
    }

    pub fn has_worker(&self, host: HostId) -> bool {
        self.hosts[host].process.is_some()
    }

    /// Changes how the machine's next tasks and workers behave.
    pub fn machine_mut(&mut self, host: HostId) -> &mut Machine {
        &mut self.hosts[host].machine
    }

    /// What the machine's present worker sees of other programs. Its tasks are no slower for them.
    pub fn set_vitals(&mut self, host: HostId, vitals: Vitals) {
        self.schedule_for_worker(host, self.now, WorkerStep::Tell(Event::Vitals(vitals)));
    }

    pub(crate) fn start_worker(&mut self, host: HostId) {
        let id = WorkerId(self.random.bits() >> 24);
        self.trace(format_args!("w{host} starts as {id:?}"));
        let Machine { capacity, idle_timeout, time_limit, is_relay, rank, group, .. } =
            self.hosts[host].machine.clone();
        let config = Config {
            place: Place { group, ..self.batch.places.get(&host).cloned().unwrap_or_default() },
            rank,
            via: self.via(host),
            id,
            name: name_of(host),
            capacity,
            idle_timeout,
            time_limit,
            is_local: self.is_local(),
        };
        if time_limit.is_some() {
            self.audit.note_dismissal(id);
        }
        let clock = Clock::new(self.now, &mut self.random);
        let core = Worker::new(clock.read(self.now), config);
        let (link, runs, writers) = Default::default();
        self.hosts[host].process = Some(WorkerProcess {
            id,
            core,
            clock,
            link,
            deadline: Moment::NEVER,
            runs,
            writers,
            relay: None,
        });
        self.schedule_for_worker(host, self.now, WorkerStep::Dial);
        self.tell_worker(host, Event::Tick);
        if is_relay {
            self.start_relay(host, None);
        }
    }

    pub(crate) fn via(&self, host: HostId) -> Vec<String> {
        self.hosts[host].machine.via.map(name_of).into_iter().collect()
    }

    pub(crate) fn is_local(&self) -> bool {
        self.settings.mode == oarsman_core::head::Mode::Local
    }

    pub(crate) fn schedule_for_worker(&mut self, host: HostId, time: Duration, step: WorkerStep) {
        if let Some(process) = &self.hosts[host].process {
            self.schedule(time, Step::Worker(host, process.id, step));
        }
    }

    pub(crate) fn step_worker(&mut self, host: HostId, worker: WorkerId, step: WorkerStep) {
        let Host { process, frozen_until, is_asleep, .. } = &mut self.hosts[host];
        let Some(process) = process.as_mut().filter(|process| process.id == worker) else { return };
        let thaw = *frozen_until;
        match step {
            WorkerStep::Guard => {
                if self.now < thaw && !*is_asleep && process.clock.read(self.now) >= process.deadline {
                    self.trace(format_args!("the guardian of w{host} pauses its tasks"));
                    self.runs_on(host).into_iter().for_each(|run| self.signal(run, Signal::Pause));
                    let time = thaw + self.random.up_to(millis(2));
                    self.schedule_for_worker(host, time, WorkerStep::Tell(Event::PausedByGuardian));
                }
            }
            step if self.now < thaw => self.schedule_for_worker(host, thaw, step),
            WorkerStep::Tick => {
                if process.clock.take_tick(self.now) {
                    self.tell_worker(host, Event::Tick);
                }
            }
            WorkerStep::Narrow(first_run) => self.narrow(host, first_run),
            WorkerStep::Explore { run, parts } => self.explore(run, parts),
            WorkerStep::Dial => self.connect(host),
            WorkerStep::Relay(id, step) => self.step_relay(host, id, step),
            WorkerStep::Tell(event) => self.tell_worker(host, event),
            WorkerStep::Reap { run, has_announced_exit } => self.reap(run, has_announced_exit),
            WorkerStep::Thaw => {
                self.tell_worker(host, Event::Tick);
                self.set_asleep(host, false);
            }
        }
    }

    pub(crate) fn runs_on(&self, host: HostId) -> Vec<RunId> {
        self.hosts[host].process.iter().flat_map(|process| process.runs.values().copied()).collect()
    }

    pub(crate) fn alert_guardian(&mut self, host: HostId) {
        if let Some(process) = self.hosts[host].process.as_ref().filter(|it| it.deadline != Moment::NEVER) {
            let time = process.clock.time_of(process.deadline) + GUARDIAN_DELAY;
            self.schedule_for_worker(host, time, WorkerStep::Guard);
        }
    }

    fn connect(&mut self, host: HostId) {
        let parent = self.hosts[host].process.as_ref().and_then(|it| it.core.parent()).map(host_at);
        let Some(link) = self.dial(host, Caller::Worker, parent) else {
            self.redial(host, REDIAL);
            return self.tell_worker(host, Event::Unreachable);
        };
        if let Some(process) = &mut self.hosts[host].process {
            process.link = Some(link);
        }
        self.tell_worker(host, Event::Connected);
    }

    pub(crate) fn redial(&mut self, host: HostId, pause: Duration) {
        if let Some(link) = self.hosts[host].process.as_mut().and_then(|process| process.link.take()) {
            self.drop_link(link, Direction::Up);
        }
        self.schedule_for_worker(host, self.now + pause, WorkerStep::Dial);
    }

    /// The event is followed by all the output that the worker is ready to take.
    pub(crate) fn tell_worker(&mut self, host: HostId, event: Event) {
        let mut next = Some(event);
        while let Some(event) = next {
            self.trace(format_args!("w{host} <- {event:?}"));
            self.audit_worker_event(host, &event);
            let Some(process) = &mut self.hosts[host].process else { return };
            process.core.handle(process.clock.read(self.now), event);
            let effects: Vec<Effect> = std::iter::from_fn(|| process.core.poll_effect()).collect();
            let is_congested = process.core.is_congested();
            if let Some(time) = process.clock.set_timer(self.now, process.core.next_wake()) {
                self.schedule_for_worker(host, time, WorkerStep::Tick);
            }
            effects.into_iter().for_each(|effect| self.carry_out_for_worker(host, effect));
            self.hosts[host].troubles.note_congestion(self.now, is_congested);
            next = if is_congested { None } else { self.next_output(host) };
        }
    }

    fn carry_out_for_worker(&mut self, host: HostId, effect: Effect) {
        self.trace(format_args!("w{host} -> {effect:?}"));
        self.audit_worker_effect(host, &effect);
        let process = self.hosts[host].process.as_mut().expect("a worker does nothing after its exit");
        match effect {
            Effect::Send(message) => {
                if let Some(link) = process.link {
                    self.send(link, Direction::Up, Packet::Up(message));
                }
            }
            Effect::Reconnect => self.redial(host, millis(2)),
            Effect::StartRelay(_, ancestors) => self.start_relay(host, Some(ancestors)),
            Effect::Start(launch) => self.start_run(host, launch),
            Effect::Signal(attempt, signal) => {
                if let Some(run) =
                    process.runs.get(&attempt).copied().or_else(|| self.run_in_bundle(host, attempt))
                {
                    self.signal(run, signal);
                }
            }
            Effect::Advise(attempt, advice) => {
                process.runs.get(&attempt).copied().into_iter().for_each(|run| self.advise(run, advice))
            }
            Effect::Deadline(deadline) => process.deadline = deadline,
            Effect::Forget(_) => {}
            Effect::Exit => self.end_worker(host, Self::close_link),
        }
    }

    /// Its tasks end with it: by the guardian's hand, or with the machine.
    pub(crate) fn end_worker(&mut self, host: HostId, end_link: fn(&mut Self, LinkId, Direction)) {
        self.runs_on(host).into_iter().for_each(|run| self.destroy(run));
        self.end_relay(host, end_link);
        let Some(process) = self.hosts[host].process.take() else { return };
        if let Some(link) = process.link {
            end_link(self, link, Direction::Up);
        }
        (self.hosts[host].frozen_until, self.hosts[host].is_asleep) = (self.now, false);
        if let Some(pause) = self.hosts[host].machine.restarts_after {
            self.schedule(self.now + pause, Step::StartWorker(host));
        }
    }

    pub(crate) fn mourn(&mut self, host: HostId, worker: WorkerId, until: Duration) {
        if let Some(link) = self.dial(host, Caller::Worker, None) {
            self.send(link, Direction::Up, Packet::Up(FromWorker::Gone(worker)));
            self.close_link(link, Direction::Up);
        } else if self.now < until {
            self.schedule(self.now + REDIAL, Step::Mourn(host, worker, until));
        }
    }
}
