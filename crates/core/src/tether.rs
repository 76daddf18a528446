//! What ties a worker or a relay to its parent: whom to dial, heartbeats, the lease deadline, and reports until they
//! are committed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::Moment;
use oarsman_model::relay::Ancestors;
use oarsman_model::worker::{Claim, Report};

/// A new link gets through sooner than TCP's retransmissions do, and there is still time for one within the term.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);

/// A relay whose echoes come so late that no more of the term is left is as good as silent.
const LEAST_TERM: Duration = Duration::from_millis(1250);
const FIRST_CALLS_HOME: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Down,
    Greeting,
    Up,
}

pub(crate) enum Due {
    Heartbeat,
    /// The link counts as lost from now on.
    Reconnection,
}

pub(crate) struct Tether {
    state: State,
    /// Until when the head is bound to lend none of these tasks to another.
    pub deadline: Moment,
    heard: Moment,
    between_heartbeats: Duration,
    next_heartbeat: Moment,
    pub uncommitted: VecDeque<Arc<Report>>,
    pub last_serial: u64,
    pub committed: u64,
    pub ancestors: Ancestors,
    /// Where to begin, and to begin again when the head cannot be reached.
    home: Ancestors,
    is_at_home: bool,
    /// It may have started before that relay has.
    calls_left: u32,
}

impl Tether {
    /// `via` has the addresses of a relay to call before the head, if any.
    pub fn new(between_heartbeats: Duration, via: &[String]) -> Self {
        let home: Ancestors = (!via.is_empty()).then(|| via.to_vec()).into_iter().collect();
        Self {
            state: State::Down,
            deadline: Moment::default(),
            heard: Moment::default(),
            between_heartbeats,
            next_heartbeat: Moment::NEVER,
            uncommitted: VecDeque::new(),
            last_serial: 0,
            committed: 0,
            ancestors: home.clone(),
            is_at_home: !home.is_empty(),
            calls_left: if home.is_empty() { 0 } else { FIRST_CALLS_HOME },
            home,
        }
    }

    pub fn is_up(&self) -> bool {
        self.state == State::Up
    }

    pub fn is_at_home(&self) -> bool {
        self.is_at_home
    }

    /// The addresses of the relay to dial; None for the head.
    pub fn parent(&self) -> Option<&[String]> {
        self.ancestors.last().map(Vec::as_slice)
    }

    pub fn greet(&mut self, now: Moment) {
        (self.state, self.heard) = (State::Greeting, now);
    }

    /// A relay that is alive after all gets its child back from the head.
    pub fn lose(&mut self) {
        if std::mem::replace(&mut self.state, State::Down) != State::Down {
            self.climb();
        }
    }

    pub fn climb(&mut self) {
        if self.calls_left > 0 {
            return self.calls_left -= 1;
        }
        self.is_at_home = self.ancestors.pop().is_none() && !self.home.is_empty();
        if self.is_at_home {
            self.ancestors.clone_from(&self.home);
        }
    }

    /// From now on it dials no relay.
    pub fn stay_with_head(&mut self) {
        (self.ancestors, self.home, self.is_at_home) = Default::default();
    }

    pub fn move_below(&mut self, ancestors: Ancestors) {
        (self.state, self.ancestors, self.is_at_home) = (State::Down, ancestors, false);
        self.calls_left = 0;
    }

    /// Returns false for a message from a link that was given up.
    pub fn hear(&mut self, now: Moment) -> bool {
        self.heard = now;
        self.state != State::Down
    }

    /// Returns the reports to send again.
    pub fn settle(&mut self, now: Moment, ancestors: Ancestors) -> impl Iterator<Item = Arc<Report>> {
        (self.state, self.next_heartbeat, self.ancestors) = (State::Up, now, ancestors);
        self.calls_left = 0;
        self.uncommitted.iter_mut().map(|report| {
            // The hello gave these back, and by now they may have been lent here again.
            if !report.returned.is_empty() {
                Arc::make_mut(report).returned.clear();
            }
            report.clone()
        })
    }

    /// The term counts from when this side spoke, which is before the parent heard it. Returns whether it is later now.
    pub fn renew(&mut self, sent: Moment, term: Duration) -> bool {
        let is_later = sent + term > self.deadline;
        self.deadline = self.deadline.max(sent + term);
        is_later
    }

    pub fn poll(&mut self, now: Moment) -> Option<Due> {
        if now < self.next_wake() {
            None
        } else if now >= self.gives_up_at() {
            self.lose();
            Some(Due::Reconnection)
        } else {
            self.next_heartbeat = now + self.between_heartbeats;
            Some(Due::Heartbeat)
        }
    }

    pub fn next_wake(&self) -> Moment {
        match self.state {
            State::Down => Moment::NEVER,
            State::Greeting => self.gives_up_at(),
            State::Up => self.next_heartbeat.min(self.gives_up_at()),
        }
    }

    fn gives_up_at(&self) -> Moment {
        let is_below_relay = self.is_up() && !self.ancestors.is_empty();
        (self.heard + LONGEST_SILENCE).min(if is_below_relay {
            self.deadline.earlier_by(LEAST_TERM)
        } else {
            Moment::NEVER
        })
    }

    /// Gives the report its serial, and keeps it.
    pub fn keep(&mut self, report: Report) -> Arc<Report> {
        self.last_serial += 1;
        let report = Arc::new(Report { serial: self.last_serial, ..report });
        self.uncommitted.push_back(report.clone());
        report
    }

    /// Yields the reports that need not be kept any more.
    pub fn commit(&mut self, serial: u64) -> impl Iterator<Item = Arc<Report>> {
        self.committed = self.committed.max(serial);
        std::iter::from_fn(move || self.uncommitted.pop_front_if(|report| report.serial <= serial))
    }

    /// The attempts whose end is not yet committed.
    pub fn ended_claims(&self) -> impl Iterator<Item = Claim> {
        self.uncommitted.iter().flat_map(|report| {
            let lost = report.relayed.iter().flat_map(|it| &it.lost).map(|it| (it.tasks.clone(), it.attempt));
            let ended = report.results.iter().map(|it| (it.tasks(), it.attempt)).chain(lost);
            ended.map(|(tasks, attempt)| Claim { job: report.job, tasks, attempt })
        })
    }
}
