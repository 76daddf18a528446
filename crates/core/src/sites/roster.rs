//! One site's allocations, kept in step with its queue.
//!
//! A tag is submitted once, and only after the ledger has it. While the outcome is unknown the allocation counts as
//! pending, until the queue shows it or has long not shown it.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::site::{Allocation, BatchState, Errand, Listed, Site, SiteView, Trouble};
use oarsman_model::{Moment, Write};

use super::Context;
use crate::dispatch::Attendance;
use crate::head::Effect;

/// The queue is asked again after a quarter of the time since anything changed, within these bounds.
const POLL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
const BACKOFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));
/// So long a submission that timed out may take to show in the queue.
const LATEST_ARRIVAL: Duration = Duration::from_secs(60);
/// So long a running allocation may be without a worker: at its start, and later.
const LONGEST_START: Duration = Duration::from_secs(240);
const LONGEST_DESERTED: Duration = Duration::from_secs(30);
const CANCEL_AGAIN: Duration = Duration::from_secs(15);
/// So many times in a row, allocations may come to nothing before their site is paused.
const FAILURES_FOR_PAUSE: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    Submitting,
    Unknown,
    Pending(String),
    Running,
}

pub(super) struct Tracked {
    pub allocation: Allocation,
    pub phase: Phase,
    id: Option<String>,
    pub requested_at: Moment,
    /// When it began to run, or last had a worker.
    attended_at: Moment,
    pub has_had_worker: bool,
    pub has_worked: bool,
    /// By an earlier head, which alone knows how it has fared.
    is_inherited: bool,
    pub needed_at: Moment,
    /// Its workers are to finish their tasks and leave.
    pub is_drained: bool,
    /// It is to be cancelled.
    pub is_unwanted: bool,
    cancelled_at: Option<Moment>,
    has_failed: bool,
}

pub(super) struct Roster {
    pub site: Site,
    /// The site with the memory that its workers turned out to have, where none was stated.
    pub as_found: Site,
    pub is_removed: bool,
    pub allocations: BTreeMap<String, Tracked>,
    /// With the scheduler's words. It lasts until the site is changed or resumed.
    pub paused_by: Option<String>,
    trouble: Option<(Moment, String)>,
    troubles: u32,
    /// Rounds of allocations that came to nothing, and whether one was asked for since the last.
    failures: u32,
    has_tried_again: bool,
    /// Why the last listing failed.
    silence: Option<String>,
    /// Allocations whose last words are awaited.
    inquests: u32,
    /// A running mean, in seconds.
    queue_wait: Option<f64>,
    changed_at: Moment,
    /// None while a listing is under way.
    next_poll: Option<Moment>,
}

impl Roster {
    pub fn new(site: Site, now: Moment) -> Self {
        let (is_removed, allocations, paused_by, trouble, troubles, failures, queue_wait) =
            Default::default();
        Self {
            as_found: site.clone(),
            site,
            is_removed,
            allocations,
            paused_by,
            trouble,
            troubles,
            failures,
            has_tried_again: true,
            silence: None,
            inquests: 0,
            queue_wait,
            changed_at: now,
            next_poll: Some(now),
        }
    }

    pub fn start_afresh(&mut self) {
        (self.paused_by, self.trouble, self.troubles, self.failures) = Default::default();
        self.as_found = self.site.clone();
    }

    pub fn is_paused(&self) -> bool {
        self.is_removed || self.site.is_paused || self.paused_by.is_some()
    }

    pub fn hindrance(&self, now: Moment) -> Option<String> {
        match (&self.paused_by, &self.trouble) {
            _ if self.is_removed => Some("is being removed".into()),
            (Some(cause), _) => Some(format!("is paused: {cause}")),
            _ if self.site.is_paused => Some("is paused".into()),
            (_, Some((until, cause))) if now < *until => {
                Some(format!("is tried again in {} s: {cause}", (*until - now).as_secs() + 1))
            }
            _ if self.inquests > 0 => Some("had a job that brought no worker".into()),
            _ => self.silence.as_ref().map(|cause| format!("does not answer: {cause}")),
        }
    }

    /// What has been seen, or more if an allocation has been waiting longer than that.
    pub fn expected_wait(&self, now: Moment) -> f64 {
        self.longest_wait(now).max(self.queue_wait.unwrap_or(0.0))
    }

    /// Of those that are still pending.
    pub fn longest_wait(&self, now: Moment) -> f64 {
        let pending = self.allocations.values().filter(|it| it.is_pending());
        pending.map(|it| (now - it.requested_at).as_secs_f64()).fold(0.0, f64::max)
    }

    pub fn view(&self, now: Moment) -> SiteView {
        let pending = self.allocations.values().filter(|it| it.is_pending()).count() as u32;
        SiteView {
            name: self.site.name.clone(),
            hindrance: self.hindrance(now),
            is_paused: self.is_paused(),
            pending,
            running: self.allocations.len() as u32 - pending,
            queue_wait: self.queue_wait.map(Duration::from_secs_f64),
        }
    }

    pub fn track(&mut self, allocation: Allocation, is_inherited: bool, now: Moment) {
        let tracked = Tracked {
            phase: if is_inherited { Phase::Unknown } else { Phase::Submitting },
            id: None,
            requested_at: now,
            attended_at: now,
            has_had_worker: false,
            has_worked: false,
            is_drained: false,
            is_inherited,
            needed_at: now,
            is_unwanted: false,
            cancelled_at: None,
            has_failed: false,
            allocation,
        };
        self.allocations.insert(tracked.allocation.tag.clone(), tracked);
        self.stir(now);
    }

    pub fn submit(&mut self, allocation: Allocation, context: &mut Context) {
        context.outbox.write(Write::Allocation {
            tag: allocation.tag.clone(),
            allocation: Some(Box::new(allocation.clone())),
        });
        context.outbox.push_when_durable(self.errand(Errand::Submit(Box::new(allocation.clone()))));
        self.has_tried_again = true;
        self.track(allocation, false, context.now);
    }

    fn errand(&self, errand: Errand) -> Effect {
        Effect::Errand(Box::new(self.site.clone()), errand)
    }

    fn stir(&mut self, now: Moment) {
        self.changed_at = now;
        self.next_poll = self.next_poll.map(|at| at.min(now + POLL.0));
    }

    pub fn handle_submission(&mut self, tag: &str, outcome: Result<String, Trouble>, context: &mut Context) {
        let Some(tracked) = self.allocations.get_mut(tag) else { return };
        match outcome {
            Ok(id) => {
                (tracked.id, tracked.requested_at) = (Some(id), context.now);
                tracked.phase =
                    if tracked.has_had_worker { Phase::Running } else { Phase::Pending(String::new()) };
                self.troubles = 0;
            }
            Err(Trouble::Unknown(cause)) => {
                (tracked.phase, tracked.requested_at) = (Phase::Unknown, context.now);
                self.back_off(format!("a submission's outcome is unknown: {cause}"), context);
            }
            Err(Trouble::Temporary(cause)) => {
                self.forget(tag, false, context);
                self.back_off(cause, context);
            }
            Err(Trouble::Permanent(cause)) => {
                self.forget(tag, false, context);
                self.pause(cause, context);
            }
        }
        self.stir(context.now);
    }

    fn pause(&mut self, cause: String, context: &mut Context) {
        if self.paused_by.is_none() {
            context.warn(format!("site {} is paused: {cause}", self.site.name));
            self.paused_by = Some(cause);
        }
    }

    /// For an allocation that came to nothing. Those that were asked for together count once.
    pub fn fail(&mut self, cause: String, context: &mut Context) {
        if !std::mem::take(&mut self.has_tried_again) {
            return;
        }
        self.failures += 1;
        // Its cause must be told even while another is being waited out.
        self.trouble = None;
        if self.failures >= FAILURES_FOR_PAUSE {
            self.pause(cause, context)
        } else {
            self.back_off(cause, context)
        }
    }

    /// Several errands that fail together count once.
    fn back_off(&mut self, cause: String, context: &mut Context) {
        if self.trouble.as_ref().is_some_and(|(until, _)| context.now < *until) {
            return;
        }
        let pause = (BACKOFF.0 * (1 << self.troubles.max(self.failures).min(10))).min(BACKOFF.1);
        if self.trouble.as_ref().is_none_or(|(_, before)| *before != cause) {
            context.warn(format!("site {}: {cause}; trying again in {} s", self.site.name, pause.as_secs()));
        }
        (self.trouble, self.troubles) = (Some((context.now + pause, cause)), self.troubles + 1);
    }

    pub fn handle_listing(
        &mut self,
        listing: Result<Vec<Listed>, Trouble>,
        own_tags: &str,
        context: &mut Context,
    ) {
        let now = context.now;
        self.next_poll = Some(now + ((now - self.changed_at) / 4).clamp(POLL.0, POLL.1));
        let listing = match listing {
            Ok(listing) => listing,
            Err(Trouble::Permanent(cause)) => return self.pause(cause, context),
            Err(trouble) => {
                if self.silence.replace(trouble.to_string()).is_none() {
                    context.warn(format!("site {} does not answer: {trouble}", self.site.name));
                }
                return;
            }
        };
        self.silence = None;
        let is_gone = |it: &Tracked| match it.phase {
            Phase::Submitting => false,
            Phase::Unknown => now - it.requested_at >= LATEST_ARRIVAL || (it.is_inherited && it.is_unwanted),
            Phase::Pending(_) | Phase::Running => true,
        };
        let gone = self
            .allocations
            .iter()
            .filter(|(tag, it)| is_gone(it) && listing.iter().all(|listed| listed.tag != **tag));
        for (tag, has_failed) in gone
            .map(|(tag, it)| (tag.clone(), it.has_failed || it.should_have_had_worker()))
            .collect::<Vec<_>>()
        {
            self.forget(&tag, has_failed, context);
        }
        let mut strays = Vec::new();
        for Listed { tag, id, state } in listing {
            let Some(tracked) = self.allocations.get_mut(&tag) else {
                strays.extend(
                    (tag.starts_with(own_tags) && !context.attended.contains_key(&tag)).then_some(id),
                );
                continue;
            };
            tracked.id = Some(id);
            match state {
                BatchState::Pending(reason) if !tracked.has_had_worker => {
                    (tracked.phase, tracked.is_inherited) = (Phase::Pending(reason), false)
                }
                BatchState::Stuck(reason) => {
                    tracked.phase = Phase::Pending(reason.clone());
                    if !std::mem::replace(&mut tracked.is_unwanted, true) {
                        self.fail(format!("{tag} cannot start: {reason}"), context);
                    }
                }
                _ if tracked.phase != Phase::Running => {
                    (tracked.phase, tracked.attended_at) = (Phase::Running, now)
                }
                _ => {}
            }
        }
        if !strays.is_empty() {
            context.outbox.push(self.errand(Errand::Cancel(strays)));
        }
    }

    fn forget(&mut self, tag: &str, has_failed: bool, context: &mut Context) {
        self.allocations.remove(tag);
        context.outbox.write(Write::Allocation { tag: tag.into(), allocation: None });
        context.outbox.push(self.errand(Errand::Close { tag: tag.into(), is_wanted: has_failed }));
        // Nothing is asked for until its last words have come.
        self.inquests += u32::from(has_failed);
        self.stir(context.now);
    }

    pub fn handle_last_words(&mut self, tag: &str, text: &str, context: &mut Context) {
        let words = if text.trim().is_empty() {
            "it printed nothing".into()
        } else {
            format!("it printed: {}", text.trim())
        };
        self.inquests = self.inquests.saturating_sub(1);
        self.fail(format!("no worker of {tag} reached the head; {words}"), context);
    }

    /// Notes which allocations have workers, cancels those that are of no use, and asks the queue when that is due.
    pub fn review(&mut self, context: &mut Context) {
        let (now, mut to_cancel, mut has_changed) = (context.now, Vec::new(), false);
        for (tag, tracked) in &mut self.allocations {
            if let Some(attendance) = context.attended.get(tag) {
                if self.site.memory.is_none() {
                    self.as_found.memory = self.as_found.memory.max(attendance.memory);
                }
                if !std::mem::replace(&mut tracked.has_had_worker, true) && !tracked.is_inherited {
                    let waited = (now - tracked.requested_at).as_secs_f64();
                    self.queue_wait = Some(self.queue_wait.map_or(waited, |mean| (mean + waited) / 2.0));
                }
                if attendance.is_busy && !std::mem::replace(&mut tracked.has_worked, true) {
                    self.failures = 0;
                }
                tracked.attended_at = now;
                if tracked.phase != Phase::Submitting {
                    tracked.phase = Phase::Running;
                }
            } else if tracked.phase == Phase::Running && !tracked.is_unwanted {
                tracked.is_unwanted = now - tracked.attended_at
                    > if tracked.has_had_worker { LONGEST_DESERTED } else { LONGEST_START };
                tracked.has_failed = tracked.is_unwanted && !tracked.has_had_worker;
                // Its workers have just left, so its place in the queue will soon be free.
                has_changed |= tracked.has_had_worker && now - tracked.attended_at <= 2 * POLL.0;
            }
            tracked.is_unwanted |= self.is_removed;
            if let Some(id) = tracked.id.clone().filter(|_| {
                tracked.is_unwanted && tracked.cancelled_at.is_none_or(|at| now - at > CANCEL_AGAIN)
            }) {
                if tracked.is_pending() {
                    self.queue_wait =
                        Some((now - tracked.requested_at).as_secs_f64().max(self.queue_wait.unwrap_or(0.0)));
                }
                tracked.cancelled_at = Some(now);
                to_cancel.push(id);
            }
        }
        if !to_cancel.is_empty() {
            context.outbox.push(self.errand(Errand::Cancel(to_cancel)));
            has_changed = true;
        }
        if has_changed {
            self.stir(now);
        }
        if self.allocations.values().any(|it| it.phase != Phase::Submitting)
            && self.next_poll.take_if(|at| *at <= now).is_some()
        {
            context.outbox.push(self.errand(Errand::List));
        }
    }
}

impl Tracked {
    pub fn is_pending(&self) -> bool {
        self.phase != Phase::Running
    }

    /// Whether more of its workers are to come.
    pub fn is_awaited(&self, attended: &BTreeMap<String, Attendance>) -> bool {
        let is_gathering = |it: &Attendance| it.is_young && it.workers < self.allocation.nodes;
        !(self.is_unwanted || self.is_drained)
            && attended.get(&self.allocation.tag).map_or(!self.has_had_worker, is_gathering)
    }

    fn should_have_had_worker(&self) -> bool {
        !self.has_had_worker && !self.is_inherited && !self.is_unwanted && self.phase != Phase::Unknown
    }
}
