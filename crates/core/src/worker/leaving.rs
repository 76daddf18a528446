//! When and how a worker leaves.

use std::time::Duration;

use oarsman_model::worker::FromWorker;
use oarsman_model::{AttemptId, Moment};

use super::attempts::Ending;
use super::{Effect, SETUP, Signal, Worker};

/// Before a time limit, this much is kept for stopping tasks and reporting; a fifth of a short limit.
const CLOSING_TIME: Duration = Duration::from_secs(10);
/// How long a worker that was told to stop waits for its last results to be committed.
const LAST_REPORTS: Duration = Duration::from_secs(5);

/// In the order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leave {
    /// Running tasks finish.
    Drain,
    /// Running tasks are asked to stop, and will run elsewhere.
    Stop,
    Kill,
    /// As `Kill`, because the guardian died.
    Crash,
}

pub(super) struct Departure {
    leave: Option<Leave>,
    /// When tasks are stopped for the time limit.
    pub stops_at: Moment,
    gives_up_at: Moment,
    pub last_busy: Moment,
    pub is_companion: bool,
    has_left: bool,
}

impl Departure {
    pub fn new(now: Moment, time_limit: Option<Duration>) -> Self {
        let stops_at = time_limit.map_or(Moment::NEVER, |limit| now + (limit - CLOSING_TIME.min(limit / 5)));
        let gives_up_at = time_limit.map_or(Moment::NEVER, |limit| now + limit);
        Self { leave: None, stops_at, gives_up_at, last_busy: now, is_companion: false, has_left: false }
    }

    pub fn has_begun(&self) -> bool {
        self.leave.is_some()
    }
}

impl Worker {
    pub(super) fn leave(&mut self, leave: Leave) {
        if self.departure.leave >= Some(leave) {
            return;
        }
        self.departure.leave = Some(leave);
        self.send(FromWorker::Leaving);
        self.return_everything();
        if leave > Leave::Drain {
            self.departure.gives_up_at = self.departure.gives_up_at.min(self.now + LAST_REPORTS);
        }
        let signal = if leave > Leave::Stop { Signal::Kill } else { Signal::Stop };
        let ended =
            self.attempts.values().map(|it| it.id).filter(|id| leave > Leave::Drain || id.task == SETUP);
        for id in ended.collect::<Vec<AttemptId>>() {
            self.end_attempt(id, Ending::Interrupted, signal);
        }
    }

    pub(super) fn review_reasons_to_leave(&mut self) {
        if self.is_due(self.departure.stops_at) {
            self.leave(Leave::Stop);
        } else if let Some(timeout) = self.config.idle_timeout
            && self.attempts.is_empty()
            && self.queued.is_empty()
            && !(self.departure.is_companion && self.uplink.is_up())
            && self.is_due(self.departure.last_busy + timeout)
        {
            self.leave(Leave::Drain);
        }
    }

    pub(super) fn review_departure(&mut self) {
        let Some(leave) = self.departure.leave.filter(|&leave| {
            self.attempts.is_empty()
                && !self.departure.has_left
                && !(leave == Leave::Drain && self.departure.is_companion && self.uplink.is_up())
        }) else {
            return;
        };
        self.report();
        let has_to_wait = self.uplink.has_uncommitted_results() && !self.config.is_local;
        if !has_to_wait || self.is_due(self.departure.gives_up_at) {
            self.departure.has_left = true;
            self.send(FromWorker::Goodbye { crashed: leave == Leave::Crash });
            self.effects.push_back(Effect::Exit);
        }
    }
}
