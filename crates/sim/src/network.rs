//! Links from workers and relays to their parents. As with TCP, a cut holds messages back and loses none.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::head::{self, LinkId};
use oarsman_core::{relay, worker};
use oarsman_model::LEASE_TERM;
use oarsman_model::worker::{FromWorker, ToWorker};

use crate::cluster::{Cluster, Step};
use crate::host::REDIAL;
use crate::{HostId, millis, secs};

/// How long after a cut has healed its messages move again.
const RETRANSMISSION: Duration = millis(200);
/// As above, for a link that its sender has given up. Its messages may arrive well after a newer link's.
const LINGERING: Duration = secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Toward the head.
    Up,
    Down,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::Up, Self::Down];

    fn reverse(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

pub(crate) enum Packet {
    Up(FromWorker),
    Down(ToWorker),
    End,
}

#[derive(Default)]
struct Pipe {
    /// Each with the earliest time of its arrival.
    packets: VecDeque<(Duration, Packet)>,
    /// Its sender has let go of the link, and neither writes nor reads.
    is_abandoned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    Worker,
    Relay,
}

struct Link {
    host: HostId,
    caller: Caller,
    /// The host of the relay that was called; None for the head.
    parent: Option<HostId>,
    /// It leads to a head that has been deposed, and that renews leases until then.
    deposed_until: Option<Duration>,
    pipes: [Pipe; 2],
}

#[derive(Default)]
pub(crate) struct Network {
    links: BTreeMap<LinkId, Link>,
    links_made: u64,
}

impl Network {
    pub fn next_link(&mut self) -> LinkId {
        self.links_made += 1;
        LinkId(self.links_made)
    }

    pub fn links_to(&self, parent: Option<HostId>) -> Vec<LinkId> {
        let links =
            self.links.iter().filter(|(_, link)| link.parent == parent && link.deposed_until.is_none());
        links.map(|(&id, _)| id).collect()
    }

    pub fn leave_with_deposed_head(&mut self, until: Duration) {
        self.links
            .values_mut()
            .filter(|link| link.parent.is_none())
            .for_each(|link| _ = link.deposed_until.get_or_insert(until));
    }

    pub fn host_of(&self, link: LinkId) -> Option<HostId> {
        self.links.get(&link).map(|link| link.host)
    }

    fn pipe(&mut self, link: LinkId, direction: Direction) -> Option<&mut Pipe> {
        self.links.get_mut(&link).map(|link| &mut link.pipes[direction as usize])
    }
}

impl Cluster {
    /// A handshake needs both directions, and a parent that answers.
    pub(crate) fn dial(&mut self, host: HostId, caller: Caller, parent: Option<HostId>) -> Option<LinkId> {
        let cuts = Direction::BOTH.map(|direction| self.cut_until(host, parent, direction));
        let blocked_until = cuts.into_iter().fold(self.frozen_until(parent), Duration::max);
        (parent.map_or(self.head.is_up(), |it| self.has_relay(it)) && self.now >= blocked_until).then(|| {
            let link = self.network.next_link();
            self.network
                .links
                .insert(link, Link { host, caller, parent, deposed_until: None, pipes: Default::default() });
            link
        })
    }

    /// A host's cut in the direction of the head is one of all that it sends.
    fn cut_until(&self, host: HostId, parent: Option<HostId>, direction: Direction) -> Duration {
        let at_parent =
            parent.map_or(Duration::ZERO, |it| self.hosts[it].cut_until[direction.reverse() as usize]);
        if parent == Some(host) {
            Duration::ZERO
        } else {
            self.hosts[host].cut_until[direction as usize].max(at_parent)
        }
    }

    /// None is the head.
    fn frozen_until(&self, host: Option<HostId>) -> Duration {
        host.map_or(self.head.frozen_until, |host| self.hosts[host].frozen_until)
    }

    /// Until when the core at one end of a link is working on earlier events.
    fn busy_until(&self, link: &Link, end: Direction) -> Duration {
        let relay = match (end, link.parent) {
            (Direction::Up, None) => return self.head.busy_until,
            (Direction::Up, relay) => relay,
            (Direction::Down, _) => (link.caller == Caller::Relay).then_some(link.host),
        };
        relay.and_then(|host| self.relay(host)).map_or(Duration::ZERO, |relay| relay.busy_until)
    }

    pub(crate) fn send(&mut self, link: LinkId, direction: Direction, packet: Packet) {
        let Some(ends) = self.network.links.get(&link) else { return };
        let sent = self.now.max(self.busy_until(ends, direction.reverse()));
        let hosts = [ends.host].into_iter().chain(ends.parent).filter(|_| ends.parent != Some(ends.host));
        let slowness = hosts.map(|host| self.hosts[host].slowness).filter(|(until, _)| self.now < *until);
        let delay =
            slowness.map(|(_, longest)| longest).max().map_or(Duration::ZERO, |it| self.random.up_to(it));
        let due = sent + delay + self.random.time(self.settings.latency.clone());
        let Some(pipe) = self.network.pipe(link, direction).filter(|pipe| !pipe.is_abandoned) else { return };
        let may_overtake =
            matches!(packet, Packet::Up(FromWorker::Heartbeat { .. }) | Packet::Down(ToWorker::Echo { .. }));
        let overtaken =
            pipe.packets.iter().rev().take_while(|(other, _)| may_overtake && *other > due).count();
        pipe.packets.insert(pipe.packets.len() - overtaken, (due, packet));
        self.schedule(due, Step::Deliver(link, direction));
    }

    /// The side that sends in this direction closes the link after all that it has sent.
    pub(crate) fn close_link(&mut self, link: LinkId, direction: Direction) {
        self.send(link, direction, Packet::End);
        self.abandon_link(link, direction);
    }

    /// As [`Self::close_link`], but the last messages may never have left the process.
    pub(crate) fn drop_link(&mut self, link: LinkId, direction: Direction) {
        if self.random.percent(50) {
            self.lose_last_packets(link, direction);
        }
        self.close_link(link, direction);
    }

    /// The side that sends in this direction is gone without a word.
    pub(crate) fn abandon_link(&mut self, link: LinkId, direction: Direction) {
        if let Some(pipe) = self.network.pipe(link, direction) {
            pipe.is_abandoned = true;
        }
        if self.network.pipe(link, direction.reverse()).is_some_and(|pipe| pipe.is_abandoned) {
            self.network.links.remove(&link);
        }
    }

    pub(crate) fn reset_link(&mut self, link: LinkId) {
        for direction in Direction::BOTH {
            self.lose_last_packets(link, direction);
            self.send(link, direction, Packet::End);
        }
    }

    fn lose_last_packets(&mut self, link: LinkId, direction: Direction) {
        let Some(pipe) = self.network.pipe(link, direction).filter(|pipe| !pipe.is_abandoned) else { return };
        let before_end = pipe.packets.iter().take_while(|(_, packet)| !matches!(packet, Packet::End)).count();
        pipe.packets.truncate(self.random.below(before_end + 1));
    }

    pub(crate) fn deliver(&mut self, link: LinkId, direction: Direction) {
        while let Some(packet) = self.take_arrival(link, direction) {
            let Link { host, caller, parent, deposed_until, .. } = self.network.links[&link];
            match (packet, direction, parent) {
                (Packet::Up(message), ..) if deposed_until.is_some() => {
                    if let FromWorker::Heartbeat { sent, .. } = message
                        && Some(self.now) < deposed_until
                    {
                        self.send(
                            link,
                            Direction::Down,
                            Packet::Down(ToWorker::Echo { heartbeat_sent: sent, term: LEASE_TERM }),
                        );
                    }
                }
                (Packet::Up(message), _, None) => {
                    self.tell_head(head::Event::Worker(link, unshared(message)))
                }
                (Packet::Up(message), _, Some(relay)) => {
                    self.tell_relay(relay, relay::Event::Child(link, unshared(message)))
                }
                (Packet::Down(message), ..) if caller == Caller::Relay => {
                    self.tell_relay(host, relay::Event::Message(message))
                }
                (Packet::Down(message), ..) => self.tell_worker(host, worker::Event::Message(message)),
                (Packet::End, Direction::Up, _) => {
                    self.close_link(link, Direction::Down);
                    match parent {
                        None => self.tell_head(head::Event::Disconnected(link)),
                        Some(relay) => self.tell_relay(relay, relay::Event::ChildDisconnected(link)),
                    }
                }
                (Packet::End, Direction::Down, _) if caller == Caller::Relay => {
                    self.redial_for_relay(host);
                    self.tell_relay(host, relay::Event::Disconnected);
                }
                (Packet::End, Direction::Down, _) => {
                    self.redial(host, REDIAL);
                    self.tell_worker(host, worker::Event::Disconnected);
                }
            }
        }
    }

    fn take_arrival(&mut self, link: LinkId, direction: Direction) -> Option<Packet> {
        let &Link { host, parent, .. } = self.network.links.get(&link)?;
        let cut_until = self.cut_until(host, parent, direction);
        let frozen_until = self.frozen_until(if direction == Direction::Up { parent } else { Some(host) });
        self.network.pipe(link, direction.reverse()).filter(|reverse| !reverse.is_abandoned)?;
        let pipe = self.network.pipe(link, direction)?;
        let (due, _) = pipe.packets.front_mut().filter(|(due, _)| *due <= self.now)?;
        *due = if self.now < cut_until {
            cut_until + self.random.up_to(if pipe.is_abandoned { LINGERING } else { RETRANSMISSION })
        } else if self.now < frozen_until {
            frozen_until + self.random.up_to(millis(1))
        } else {
            return pipe.packets.pop_front().map(|(_, packet)| packet);
        };
        let due = *due;
        self.schedule(due, Step::Deliver(link, direction));
        None
    }
}

/// As off the wire: a report that its sender still shared would cost the core a copy.
fn unshared(message: FromWorker) -> FromWorker {
    match message {
        FromWorker::Report(report) => FromWorker::Report(Arc::new(Arc::unwrap_or_clone(report))),
        other => other,
    }
}
