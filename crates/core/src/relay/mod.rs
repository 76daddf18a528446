//! A relay: a dispatcher that lends on what its parent has lent it. It stores nothing, since each worker keeps its
//! results until the head has committed them.
//!
//! It ends when it loses a parent that is a relay, or has too little of its term left. Its workers then take their
//! attempts to an ancestor themselves, so a relay never carries tasks from one parent to another.

mod inputs;
mod uplink;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use oarsman_model::relay::{Ancestors, RelayRole};
use oarsman_model::worker::{FromWorker, Hello, Place, ToWorker};
use oarsman_model::{JobId, Moment, WorkerId};

use crate::dispatch::Dispatcher;
use crate::head::{self, CommitId, LinkId};
use crate::tether::{Due, Tether};
use inputs::Inputs;

/// Each level of the tree shortens its workers' term by up to this.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// With no more of the term left, its workers have just time enough to find another parent.
const LAST_CHANCE: Duration = Duration::from_millis(2500);
const LONGEST_LEAVING: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Config {
    /// New for each relay, also in the same process.
    pub id: WorkerId,
    pub name: String,
    pub place: Place,
    pub role: RelayRole,
    /// The addresses of a relay that its user named.
    pub via: Vec<String>,
    /// Where the head wants it.
    pub ancestors: Option<Ancestors>,
}

#[derive(Debug)]
pub enum Event {
    Connected,
    Disconnected,
    /// Dialling [`Relay::parent`] has failed.
    Unreachable,
    Message(ToWorker),
    Child(LinkId, FromWorker),
    ChildDisconnected(LinkId),
    Leave,
    Tick,
}

#[derive(Debug)]
pub enum Effect {
    /// To the parent. Only a heartbeat may overtake other messages.
    Send(FromWorker),
    /// Drop the link to the parent, and make a new one.
    Reconnect,
    /// To a child. Only an echo may overtake.
    Tell(LinkId, ToWorker),
    Close(LinkId),
    /// Close every link. It is the last effect.
    Exit,
}

/// A hello that is on its way to the head.
struct Joining {
    /// Of the worker, or of the relay that it came through.
    link: Option<LinkId>,
    is_direct: bool,
    has_claims: bool,
}

pub struct Relay {
    config: Config,
    now: Moment,
    dispatcher: Dispatcher,
    tether: Tether,
    inputs: BTreeMap<JobId, Inputs>,
    joining: BTreeMap<(WorkerId, Moment), Joining>,
    /// The dispatcher's commits, each with the report after which it is durable.
    commits: VecDeque<(u64, CommitId)>,
    reported_at: Moment,
    described_at: Moment,
    has_been_welcomed: bool,
    has_relay_above: bool,
    gives_up_at: Moment,
    has_ended: bool,
    effects: VecDeque<Effect>,
}

impl Relay {
    pub fn new(now: Moment, config: Config) -> Self {
        let mut tether = Tether::new(HEARTBEAT, &config.via);
        config.ancestors.clone().into_iter().for_each(|ancestors| tether.move_below(ancestors));
        Self {
            config,
            now,
            dispatcher: Dispatcher::for_relay(now),
            tether,
            inputs: BTreeMap::new(),
            joining: BTreeMap::new(),
            commits: VecDeque::new(),
            reported_at: Moment::default(),
            described_at: Moment::default(),
            has_been_welcomed: false,
            has_relay_above: false,
            gives_up_at: Moment::NEVER,
            has_ended: false,
            effects: VecDeque::new(),
        }
    }

    pub fn handle(&mut self, now: Moment, event: Event) {
        self.now = now;
        // Timers come first: after a freeze, the term has run out whatever the event says.
        if self.ends_at() <= now {
            self.end();
        }
        match self.tether.poll(now).filter(|_| !self.has_ended) {
            Some(Due::Heartbeat) => {
                self.send(FromWorker::Heartbeat { sent: now, vitals: Default::default() })
            }
            Some(Due::Reconnection) => {
                self.effects.push_back(Effect::Reconnect);
                self.lose_parent();
            }
            None => {}
        }
        if self.has_ended {
            return;
        }
        self.dispatcher.advance(now);
        match event {
            Event::Connected => self.greet(),
            Event::Disconnected => {
                self.tether.lose();
                self.lose_parent();
            }
            Event::Unreachable => self.tether.climb(),
            Event::Message(message) => self.handle_message(message),
            Event::Child(link, message) => self.handle_child(link, message),
            Event::ChildDisconnected(link) => {
                self.joining.values_mut().for_each(|joining| _ = joining.link.take_if(|it| *it == link));
                self.dispatcher.handle_disconnection(link);
            }
            Event::Leave => self.leave(),
            Event::Tick => {}
        }
        if self.has_ended {
            return;
        }
        self.dispatcher.settle();
        if self.next_report() <= now {
            self.report();
        }
        if self.next_description() <= now {
            self.describe_group();
        }
        self.collect_effects();
        if self.is_leaving() && !self.dispatcher.has_children() && self.next_report() == Moment::NEVER {
            self.say_goodbye();
        }
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn next_wake(&self) -> Moment {
        let timers = [self.tether.next_wake(), self.next_report(), self.next_description(), self.ends_at()];
        timers.into_iter().fold(self.dispatcher.next_wake(), Moment::min)
    }

    /// The addresses of the relay to dial; None for the head.
    pub fn parent(&self) -> Option<&[String]> {
        self.tether.parent()
    }

    /// Panics if the bookkeeping contradicts itself. Slow; for tests and the simulator.
    pub fn sanity_check(&self) {
        if !self.has_ended {
            self.dispatcher.sanity_check();
        }
    }

    fn handle_child(&mut self, link: LinkId, message: FromWorker) {
        match message {
            FromWorker::Hello(hello) if !self.dispatcher.is_child(link) => {
                self.ask_head(link, Vec::new(), hello)
            }
            FromWorker::Joining { path, hello } if self.dispatcher.hear_from_relay(link) => {
                self.ask_head(link, path, hello)
            }
            message => self.dispatcher.handle_message(link, message),
        }
    }

    fn ask_head(&mut self, link: LinkId, mut path: Vec<WorkerId>, hello: Box<Hello>) {
        let joining =
            Joining { link: Some(link), is_direct: path.is_empty(), has_claims: !hello.claims.is_empty() };
        let key = (hello.worker, hello.sent);
        if !self.tether.is_up() || self.is_leaving() {
            return self.refuse(key, joining);
        }
        self.joining.insert(key, joining);
        // The head must first hear what has become of the worker's attempts here.
        self.report();
        path.insert(0, self.config.id);
        self.send(FromWorker::Joining { path, hello });
    }

    fn refuse(&mut self, (worker, hello_sent): (WorkerId, Moment), Joining { link, is_direct, .. }: Joining) {
        let refusal = ToWorker::Refuse { worker, hello_sent };
        self.effects.extend(
            link.map(|link| if is_direct { Effect::Close(link) } else { Effect::Tell(link, refusal) }),
        );
    }

    fn collect_effects(&mut self) {
        while let Some(effect) = self.dispatcher.outbox.pop() {
            match effect {
                head::Effect::Send(link, message) => self.effects.push_back(Effect::Tell(link, message)),
                head::Effect::Close(link) => self.effects.push_back(Effect::Close(link)),
                head::Effect::Lend { link, lease, .. } => {
                    let messages = self.inputs[&lease.job].attach_to(lease);
                    self.effects.extend(messages.map(|message| Effect::Tell(link, message)));
                }
                // The head tells of lost workers, when it hears of them.
                _ => {}
            }
        }
    }

    fn is_leaving(&self) -> bool {
        self.gives_up_at != Moment::NEVER
    }

    fn leave(&mut self) {
        if !self.tether.is_up() {
            return self.end();
        }
        self.gives_up_at = self.gives_up_at.min(self.now + LONGEST_LEAVING);
        self.send(FromWorker::Leaving);
        self.dispatcher.empty_pools();
        self.dispatcher.send_children_away();
    }

    /// A goodbye says that all which the parent still counts as lent here has never started.
    fn say_goodbye(&mut self) {
        if self.joining.is_empty() && self.tether.uncommitted.is_empty() {
            self.send(FromWorker::Goodbye { crashed: false });
            self.end();
        }
    }

    fn ends_at(&self) -> Moment {
        let last_chance = self.tether.deadline.earlier_by(LAST_CHANCE);
        self.gives_up_at.min(if self.has_been_welcomed { last_chance } else { Moment::NEVER })
    }

    fn end(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.effects.push_back(Effect::Exit);
        }
    }
}
