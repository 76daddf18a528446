//! Drives the real relay, which lives in a worker's process and shares its fate.

use std::time::Duration;

use oarsman_core::head::{self, Arrangement, LinkId};
use oarsman_core::relay::{Config, Effect, Event, Relay};
use oarsman_model::WorkerId;
use oarsman_model::client::{Answer, Command, WorkerView};
use oarsman_model::relay::{Ancestors, RelayRole};
use oarsman_model::worker::{FromWorker, Place, ToWorker};

use crate::HostId;
use crate::cluster::Cluster;
use crate::head::Effort;
use crate::host::{REDIAL, WorkerStep, name_of};
use crate::network::{Caller, Direction, Packet};
use crate::time::Clock;

pub(crate) struct RelayProcess {
    pub id: WorkerId,
    core: Relay,
    pub clock: Clock,
    pub link: Option<LinkId>,
    /// Its core is still working on earlier events until then.
    pub busy_until: Duration,
}

pub(crate) enum RelayStep {
    Tick,
    Dial,
}

/// A relay's address is its host's name.
pub(crate) fn host_at(addresses: &[String]) -> HostId {
    addresses[0][1..].parse().expect("hosts are named by their numbers")
}

impl Cluster {
    /// For this head and all after it.
    pub fn set_group_size(&mut self, size: usize) {
        self.head.group_size = Some(size);
        self.arrange();
    }

    pub(crate) fn arrange(&mut self) {
        self.tell_head(head::Event::Arrange(Arrangement {
            group_size: self.head.group_size,
            ..Default::default()
        }));
    }

    /// As `oarsman workers` lists them.
    pub fn workers(&mut self) -> Vec<WorkerView> {
        match self.demand(Command::Workers) {
            Answer::Workers(workers) => workers,
            other => panic!("the head answered {other:?}"),
        }
    }

    /// Of all relays together.
    pub fn relay_effort(&self) -> Effort {
        self.relay_effort
    }

    pub fn has_relay(&self, host: HostId) -> bool {
        self.relay(host).is_some()
    }

    pub(crate) fn relay(&self, host: HostId) -> Option<&RelayProcess> {
        self.hosts[host].process.as_ref()?.relay.as_ref()
    }

    pub(crate) fn relay_mut(&mut self, host: HostId) -> Option<&mut RelayProcess> {
        self.hosts[host].process.as_mut()?.relay.as_mut()
    }

    /// With `ancestors` if the head has asked for it.
    pub(crate) fn start_relay(&mut self, host: HostId, ancestors: Option<Ancestors>) {
        let (id, via) = (WorkerId::of_relay(self.random.bits() >> 24), self.via(host));
        let clock = Clock::new(self.now, &mut self.random);
        let proof = [u8::from(self.hosts[host].machine.lacks_relay_key); 32];
        self.trace(format_args!("r{host} starts as {id:?}"));
        let Some(process) = self.hosts[host].process.as_mut().filter(|it| it.relay.is_none()) else { return };
        let role = RelayRole {
            host: process.id,
            addresses: vec![name_of(host)],
            is_elected: ancestors.is_some(),
            proof,
        };
        let config = Config { id, name: name_of(host), place: Place::default(), role, via, ancestors };
        let core = Relay::new(clock.read(self.now), config);
        process.relay = Some(RelayProcess { id, core, clock, link: None, busy_until: self.now });
        self.schedule_for_worker(host, self.now, WorkerStep::Relay(id, RelayStep::Dial));
    }

    pub(crate) fn step_relay(&mut self, host: HostId, id: WorkerId, step: RelayStep) {
        let now = self.now;
        let Some(relay) = self.relay_mut(host).filter(|relay| relay.id == id) else { return };
        match step {
            RelayStep::Tick => {
                if relay.clock.take_tick(now) {
                    self.tell_relay(host, Event::Tick);
                }
            }
            RelayStep::Dial => {
                let parent = relay.core.parent().map(host_at);
                let link = self.dial(host, Caller::Relay, parent);
                self.relay_mut(host).into_iter().for_each(|relay| relay.link = link);
                if link.is_none() {
                    self.redial_for_relay(host);
                }
                self.tell_relay(host, if link.is_some() { Event::Connected } else { Event::Unreachable });
            }
        }
    }

    pub(crate) fn redial_for_relay(&mut self, host: HostId) {
        let Some((id, link)) = self.relay_mut(host).map(|relay| (relay.id, relay.link.take())) else {
            return;
        };
        link.into_iter().for_each(|link| self.drop_link(link, Direction::Up));
        self.schedule_for_worker(host, self.now + REDIAL, WorkerStep::Relay(id, RelayStep::Dial));
    }

    pub(crate) fn tell_relay(&mut self, host: HostId, event: Event) {
        self.trace(format_args!("r{host} <- {event:?}"));
        let (now, settings) = (self.now, self.settings.clone());
        let Some(relay) = self.relay_mut(host) else { return };
        let is_routine = matches!(
            event,
            Event::Child(_, FromWorker::Heartbeat { .. }) | Event::Message(ToWorker::Echo { .. })
        );
        let start = settings.stopwatch.map(|read| read());
        relay.core.handle(relay.clock.read(now), event);
        let time = start.zip(settings.stopwatch).map_or(Duration::ZERO, |(start, read)| read() - start);
        relay.busy_until = relay.busy_until.max(now) + time.mul_f64(settings.charge);
        let effects: Vec<Effect> = std::iter::from_fn(|| relay.core.poll_effect()).collect();
        if settings.is_audited && !is_routine {
            relay.core.sanity_check();
        }
        let (id, tick) = (relay.id, relay.clock.set_timer(now, relay.core.next_wake()));
        self.relay_effort.time += time;
        if let Some(time) = tick {
            self.schedule_for_worker(host, time, WorkerStep::Relay(id, RelayStep::Tick));
        }
        effects.into_iter().for_each(|effect| self.carry_out_for_relay(host, effect));
    }

    fn carry_out_for_relay(&mut self, host: HostId, effect: Effect) {
        self.trace(format_args!("r{host} -> {effect:?}"));
        match effect {
            Effect::Send(message) => {
                if let Some(link) = self.relay(host).and_then(|relay| relay.link) {
                    self.send(link, Direction::Up, Packet::Up(message));
                }
            }
            Effect::Reconnect => self.redial_for_relay(host),
            Effect::Tell(link, message) => {
                self.audit_message(link, &message);
                self.relay_effort.leases += u64::from(matches!(message, ToWorker::Lease { .. }));
                self.send(link, Direction::Down, Packet::Down(message));
            }
            Effect::Close(link) => self.drop_link(link, Direction::Down),
            Effect::Exit => {
                self.end_relay(host, Self::close_link);
                if self.hosts[host].machine.is_relay {
                    self.start_relay(host, None);
                }
            }
        }
    }

    pub(crate) fn end_relay(&mut self, host: HostId, end_link: fn(&mut Self, LinkId, Direction)) {
        let Some(relay) = self.hosts[host].process.as_mut().and_then(|process| process.relay.take()) else {
            return;
        };
        self.note_relay_trouble(Duration::ZERO);
        relay.link.into_iter().for_each(|link| end_link(self, link, Direction::Up));
        self.network.links_to(Some(host)).into_iter().for_each(|link| end_link(self, link, Direction::Down));
    }
}
