//! What a relay and its parent say to each other.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::relay::{Profile, Seat};
use oarsman_model::search::{Advance, Step};
use oarsman_model::worker::{Claim, FromWorker, Hello, Report, ToWorker};
use oarsman_model::{Change, JobId, Moment, Outcome, Span, TaskResult, Write};

use super::{Effect, Relay};

/// News waits so long for more news, or the shorter time when the group may be about to run dry.
const BETWEEN_REPORTS: Duration = Duration::from_millis(20);
const BETWEEN_URGENT_REPORTS: Duration = Duration::from_millis(1);
/// A large group reports less often, since the head takes a result more cheaply among many.
const LANES_PER_STEP: u32 = 1000;
const LONGEST_BETWEEN_REPORTS: Duration = Duration::from_millis(100);
/// Likewise for who is in the group.
const BETWEEN_ROSTERS: Duration = Duration::from_secs(1);
const BETWEEN_CHANGED_ROSTERS: Duration = Duration::from_millis(50);

/// Well below the largest message, however much a group prints at once.
const FULL_REPORT: usize = 4 << 20;

impl Relay {
    pub(super) fn send(&mut self, message: FromWorker) {
        if self.tether.is_up() {
            self.effects.push_back(Effect::Send(message));
        }
    }

    pub(super) fn greet(&mut self) {
        self.report();
        self.tether.greet(self.now);
        let (jobs, mut claims) = self.dispatcher.claims();
        claims.extend(self.tether.ended_claims());
        let role = Some(self.config.role.clone());
        self.effects.push_back(Effect::Send(FromWorker::Hello(Box::new(Hello {
            worker: self.config.id,
            name: self.config.name.clone(),
            place: self.config.place.clone(),
            profile: Profile { relay: role, ..Profile::default() },
            capacity: Default::default(),
            time_left: None,
            leaving: false,
            sent: self.now,
            jobs,
            claims,
            companions: Vec::new(),
        }))));
    }

    pub(super) fn lose_parent(&mut self) {
        // The head may have moved the claims of a hello here, and the next hello would disown them.
        if self.has_relay_above
            || self.is_leaving()
            || self.joining.values().any(|joining| joining.has_claims)
        {
            return self.end();
        }
        if self.has_been_welcomed {
            self.tether.stay_with_head();
        }
        std::mem::take(&mut self.joining).into_iter().for_each(|(key, joining)| self.refuse(key, joining));
        self.dispatcher.empty_pools();
    }

    pub(super) fn handle_message(&mut self, message: ToWorker) {
        if !self.tether.hear(self.now) {
            return;
        }
        match message {
            ToWorker::Welcome { hello_sent, term, revoked, ancestors } => {
                self.renew(hello_sent, term);
                revoked.into_iter().for_each(|it| self.dispatcher.revoke(it.job, &it.tasks.into()));
                self.has_relay_above = !ancestors.is_empty();
                let again = self.tether.settle(self.now, ancestors);
                self.effects.extend(again.map(|report| Effect::Send(FromWorker::Report(report))));
                self.has_been_welcomed = true;
                self.dispatcher.unreported.extend(self.inputs.keys());
                self.describe_group();
            }
            ToWorker::Echo { heartbeat_sent, term } => self.renew(heartbeat_sent, term),
            ToWorker::Job { job, spec } => self.dispatcher.learn(job, spec),
            ToWorker::Lease { lease, inputs, first } => {
                self.inputs.entry(lease.job).or_default().keep(first, inputs);
                self.dispatcher.borrow(lease);
                if self.is_leaving() {
                    self.dispatcher.empty_pools();
                }
            }
            ToWorker::Committed { serial } => {
                self.tether.commit(serial).for_each(drop);
                self.confirm_commits();
            }
            ToWorker::Recall(job) => self.dispatcher.recall(job),
            ToWorker::Cancel { job, tasks } => self.dispatcher.pass_cancellation_down(job, tasks),
            ToWorker::Revoke { job, tasks } => self.dispatcher.revoke(job, &tasks.into()),
            ToWorker::Forget(job) => {
                self.report();
                self.dispatcher.forget(job);
                self.inputs.remove(&job);
            }
            ToWorker::Seat(seat) => self.follow_seat(*seat),
            ToWorker::Refuse { worker, hello_sent } => {
                let joining = self.joining.remove_entry(&(worker, hello_sent));
                joining.into_iter().for_each(|(key, joining)| self.refuse(key, joining));
            }
            ToWorker::For { worker, message } => self.dispatcher.tell(worker, *message),
            ToWorker::Gone(worker) => self.dispatcher.handle_death(worker),
            ToWorker::Disabled(names) => self.dispatcher.set_disabled(names),
            ToWorker::Pardon(worker) => self.dispatcher.pardon(worker),
            ToWorker::Best { job, best } => self.dispatcher.learn_best(job, best),
            ToWorker::Split { job, parts } => self.dispatcher.split(job, parts),
            ToWorker::Drain => self.leave(),
            ToWorker::StandBy(_) | ToWorker::Move(_) | ToWorker::Promote(_) => {}
        }
    }

    fn renew(&mut self, sent: Moment, term: Duration) {
        self.tether.renew(sent, term);
        self.dispatcher.term_ends = self.tether.deadline;
    }

    fn follow_seat(&mut self, mut seat: Seat) {
        let joining = self.joining.remove(&(seat.hello.worker, seat.hello.sent));
        self.report();
        seat.is_void |= self.is_leaving() || seat.hello.claims.iter().any(|claim| self.has_given_up(claim));
        let link = joining.filter(|it| it.is_direct).and_then(|it| it.link);
        self.dispatcher.follow_seat(self.config.id, link, seat);
    }

    /// Whether a report of its loss may have crossed the head's answer.
    fn has_given_up(&self, claim: &Claim) -> bool {
        let overlaps = |tasks: &Span| tasks.start < claim.tasks.end && claim.tasks.start < tasks.end;
        self.tether.uncommitted.iter().filter(|report| report.job == claim.job).any(|report| {
            let is_loss = |outcome: &Outcome| matches!(outcome, Outcome::FateUnknown | Outcome::KillsWorkers);
            report.relayed.iter().flat_map(|it| &it.lost).any(|loss| overlaps(&loss.tasks))
                || report.results.iter().any(|it| is_loss(&it.outcome) && overlaps(&it.tasks()))
        })
    }

    pub(super) fn next_report(&self) -> Moment {
        let dispatcher = &self.dispatcher;
        if dispatcher.unreported.is_empty()
            && dispatcher.for_parent.is_empty()
            && !dispatcher.outbox.has_writes()
        {
            Moment::NEVER
        } else {
            self.reported_at
                + dispatcher
                    .pools_with_news()
                    .map(|(lanes, is_dry)| {
                        let steps = lanes / LANES_PER_STEP;
                        if is_dry {
                            BETWEEN_URGENT_REPORTS * (1 + steps)
                        } else {
                            BETWEEN_REPORTS + BETWEEN_REPORTS / 4 * steps
                        }
                        .min(LONGEST_BETWEEN_REPORTS)
                    })
                    .min()
                    .unwrap_or(BETWEEN_REPORTS)
        }
    }

    /// Turns all that the dispatcher would commit into reports.
    pub(super) fn report(&mut self) {
        self.dispatcher.review_touched();
        self.reported_at = self.now;
        let jobs = std::mem::take(&mut self.dispatcher.unreported);
        let mut reports: BTreeMap<JobId, Report> =
            jobs.into_iter().filter_map(|job| Some((job, self.dispatcher.begin_report(job)?))).collect();
        let commit = self.dispatcher.outbox.seal(self.now).map(|(commit, writes)| {
            writes.into_iter().for_each(|write| add_to(&mut reports, write));
            commit
        });
        for (job, report) in reports {
            for part in parts_of(report) {
                let part = self.tether.keep(part);
                self.send(FromWorker::Report(part));
            }
            if let Some((inputs, (_, progress))) = self.inputs.get_mut(&job).zip(self.dispatcher.job(job)) {
                inputs.retain(&progress.unfinished);
            }
        }
        self.commits.extend(commit.map(|commit| (self.tether.last_serial, commit)));
        self.confirm_commits();
        std::mem::take(&mut self.dispatcher.for_parent).into_iter().for_each(|message| self.send(message));
    }

    fn confirm_commits(&mut self) {
        while let Some((_, commit)) =
            self.commits.pop_front_if(|(serial, _)| *serial <= self.tether.committed)
        {
            self.dispatcher.outbox.confirm(commit);
        }
    }

    pub(super) fn next_description(&self) -> Moment {
        match (self.tether.is_up(), self.dispatcher.has_new_members) {
            (false, _) => Moment::NEVER,
            (true, true) => self.described_at + BETWEEN_CHANGED_ROSTERS,
            (true, false) => self.described_at + BETWEEN_ROSTERS,
        }
    }

    pub(super) fn describe_group(&mut self) {
        (self.described_at, self.dispatcher.has_new_members) = (self.now, false);
        self.send(FromWorker::Group(Box::new(self.dispatcher.group())));
    }
}

fn add_to(reports: &mut BTreeMap<JobId, Report>, write: Write) {
    match write {
        Write::Chunk { job, chunk, .. } => {
            reports.entry(job).or_insert_with(|| Report::new(job)).chunks.push(chunk)
        }
        Write::Change { job, change: Change::Reported { worker, results } } => {
            let report = reports.entry(job).or_insert_with(|| Report::new(job));
            report.results.extend(results.into_iter().map(|mut judged| {
                judged.result.ran_on.get_or_insert(worker);
                judged.result
            }));
        }
        Write::Change { job, change: Change::Searched(advance) } => {
            // A job that has lost its report here has been forgotten, and its steps would lack their best solution.
            if let (Some(report), Advance::Stepped(step)) = (reports.get_mut(&job), *advance) {
                report.steps.push(step);
            }
        }
        _ => {}
    }
}

/// Output and steps stay ahead of the results that they belong to.
fn parts_of(mut report: Report) -> Vec<Report> {
    // Done here, it spares the head.
    report.results.sort_by_key(|result| result.task);
    let mut parts = Vec::new();
    let empty = Report { best: report.best.clone(), ..Report::new(report.job) };
    while let Some(chunks) = take_full(&mut report.chunks, |chunk| chunk.bytes.len()) {
        parts.push(Report { chunks, ..empty.clone() });
    }
    while let Some(steps) = take_full(&mut report.steps, Step::weight) {
        parts.push(Report { steps, ..empty.clone() });
    }
    while let Some(results) = take_full(&mut report.results, TaskResult::weight) {
        let (chunks, steps) = (std::mem::take(&mut report.chunks), std::mem::take(&mut report.steps));
        parts.push(Report { chunks, steps, results, ..empty.clone() });
    }
    parts.push(report);
    parts
}

/// The first of `items`, if they are enough for a report of their own.
fn take_full<T>(items: &mut Vec<T>, weight: impl Fn(&T) -> usize) -> Option<Vec<T>> {
    let mut bytes = 0;
    let last = items.iter().position(|item| {
        bytes += weight(item);
        bytes >= FULL_REPORT
    })?;
    Some(items.drain(..=last).collect())
}
