//! Links between hosts and the head. As with TCP, a cut holds messages back and loses none.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use oarsman_core::head::{self, LinkId};
use oarsman_core::worker;
use oarsman_model::worker::{FromWorker, ToWorker};

use crate::cluster::{Cluster, Step};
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

struct Link {
    host: HostId,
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

    pub fn links(&self) -> Vec<LinkId> {
        self.links.keys().copied().collect()
    }

    pub fn host_of(&self, link: LinkId) -> Option<HostId> {
        self.links.get(&link).map(|link| link.host)
    }

    fn pipe(&mut self, link: LinkId, direction: Direction) -> Option<&mut Pipe> {
        self.links.get_mut(&link).map(|link| &mut link.pipes[direction as usize])
    }
}

impl Cluster {
    /// A handshake needs both directions, and a head that answers.
    pub(crate) fn dial(&mut self, host: HostId) -> Option<LinkId> {
        let blocked_until =
            self.hosts[host].cut_until.into_iter().fold(self.head.frozen_until, Duration::max);
        (self.head.is_up() && self.now >= blocked_until).then(|| {
            let link = self.network.next_link();
            self.network.links.insert(link, Link { host, pipes: Default::default() });
            link
        })
    }

    pub(crate) fn send(&mut self, link: LinkId, direction: Direction, packet: Packet) {
        let Some(host) = self.network.host_of(link) else { return };
        let (slow_until, longest_delay) = self.hosts[host].slowness;
        let delay = if self.now < slow_until { self.random.up_to(longest_delay) } else { Duration::ZERO };
        let due = self.now + delay + self.random.time(self.settings.latency.clone());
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
        while let Some((host, packet)) = self.take_arrival(link, direction) {
            match (packet, direction) {
                (Packet::Up(message), _) => self.tell_head(head::Event::Worker(link, message)),
                (Packet::Down(message), _) => self.tell_worker(host, worker::Event::Message(message)),
                (Packet::End, Direction::Up) => {
                    self.close_link(link, Direction::Down);
                    self.tell_head(head::Event::Disconnected(link));
                }
                (Packet::End, Direction::Down) => {
                    self.redial(host);
                    self.tell_worker(host, worker::Event::Disconnected);
                }
            }
        }
    }

    fn take_arrival(&mut self, link: LinkId, direction: Direction) -> Option<(HostId, Packet)> {
        let host = self.network.host_of(link)?;
        self.network.pipe(link, direction.reverse()).filter(|reverse| !reverse.is_abandoned)?;
        let pipe = self.network.pipe(link, direction)?;
        let (due, _) = pipe.packets.front_mut().filter(|(due, _)| *due <= self.now)?;
        let cut_until = self.hosts[host].cut_until[direction as usize];
        let frozen_until =
            if direction == Direction::Up { self.head.frozen_until } else { self.hosts[host].frozen_until };
        *due = if self.now < cut_until {
            cut_until + self.random.up_to(if pipe.is_abandoned { LINGERING } else { RETRANSMISSION })
        } else if self.now < frozen_until {
            frozen_until + self.random.up_to(millis(1))
        } else {
            return pipe.packets.pop_front().map(|(_, packet)| (host, packet));
        };
        let due = *due;
        self.schedule(due, Step::Deliver(link, direction));
        None
    }
}
