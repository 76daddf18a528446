//! A worker's side of its link: greetings, heartbeats, the lease deadline, and reports until they are committed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::worker::{Claim, FromWorker, Hello, Report, ToWorker, Vitals};
use oarsman_model::{AttemptId, Chunk, JobId, LEASE_TERM, Moment, TaskResult};

use super::attempts::Ending;
use super::jobs::News;
use super::{Effect, Leave, SETUP, Signal, Worker};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A new link gets through sooner than TCP's retransmissions do, and there is still time for one within the term.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);
/// The bytes of output and results that may be uncommitted.
const CREDIT: usize = 4 << 20;
/// News of this size is reported at once.
const FULL_REPORT: usize = Chunk::MAX_BYTES;
/// Shorter congestion is the ordinary price of printing much, and counts toward timeouts.
const LONG_CONGESTION: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Down,
    Greeting,
    Up,
}

pub(super) struct Uplink {
    state: State,
    /// Until when the head is bound to lend none of this worker's tasks to another.
    pub deadline: Moment,
    pub has_lapsed: bool,
    heard: Moment,
    next_heartbeat: Moment,
    pub vitals: Vitals,
    uncommitted: VecDeque<Arc<Report>>,
    last_serial: u64,
    pub committed: u64,
    spent_credit: usize,
    unreported_bytes: usize,
    pub congested_since: Option<Moment>,
}

impl Uplink {
    pub fn new(is_local: bool) -> Self {
        Self {
            state: State::Down,
            deadline: if is_local { Moment::NEVER } else { Moment::default() },
            has_lapsed: false,
            heard: Moment::default(),
            next_heartbeat: Moment::NEVER,
            vitals: Vitals::default(),
            uncommitted: VecDeque::new(),
            last_serial: 0,
            committed: 0,
            spent_credit: 0,
            unreported_bytes: 0,
            congested_since: None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.state == State::Up
    }

    pub fn has_uncommitted_results(&self) -> bool {
        self.uncommitted.iter().any(|report| !report.results.is_empty())
    }
}

impl Worker {
    pub(super) fn handle_connection(&mut self) {
        self.handle_disconnection();
        self.report();
        (self.uplink.state, self.uplink.heard) = (State::Greeting, self.now);
        self.wake = self.now;
        let running = self.attempts.values().filter(|attempt| attempt.is_claimed()).map(|it| Claim {
            job: it.id.job,
            tasks: it.parcel.tasks.clone(),
            attempt: it.id.number,
        });
        let finished = self.uplink.uncommitted.iter().flat_map(|report| {
            report.results.iter().map(|it| Claim { job: report.job, tasks: it.tasks(), attempt: it.attempt })
        });
        let stops_at = self.departure.stops_at;
        self.effects.push_back(Effect::Send(FromWorker::Hello(Box::new(Hello {
            worker: self.config.id,
            name: self.config.name.clone(),
            capacity: self.config.capacity.clone(),
            time_left: (stops_at != Moment::NEVER).then(|| stops_at - self.now),
            leaving: self.departure.has_begun(),
            sent: self.now,
            jobs: self.jobs.iter().map(|(&id, job)| (id, job.busy_lanes)).collect(),
            claims: running.chain(finished).collect(),
            place: self.config.place.clone(),
            companions: self
                .attempts
                .values()
                .filter(|it| it.is_claimed())
                .flat_map(|it| &it.parcel.companions)
                .map(|it| it.worker)
                .collect(),
        }))));
    }

    /// Tasks that have not started are let go, so that the next hello need name only those that have.
    pub(super) fn handle_disconnection(&mut self) {
        self.uplink.state = State::Down;
        self.return_everything();
        if self.departure.is_companion {
            self.departure.last_busy = self.now;
        }
    }

    pub(super) fn handle_message(&mut self, message: ToWorker) {
        if self.uplink.state == State::Down {
            return;
        }
        self.uplink.heard = self.now;
        match message {
            ToWorker::Welcome { hello_sent, revoked } => self.handle_welcome(hello_sent, revoked),
            ToWorker::Echo { heartbeat_sent } => self.renew(heartbeat_sent),
            ToWorker::Job { job, spec } => self.learn(job, spec),
            ToWorker::Lease { lease, inputs, first } => self.handle_lease(lease, inputs, first),
            ToWorker::Committed { serial } => self.handle_commit(serial),
            ToWorker::Recall(id) => {
                self.jobs.get_mut(&id).into_iter().for_each(|job| job.is_recalled = true);
                self.return_all(id);
            }
            ToWorker::Cancel { job, tasks } => self.cancel(job, tasks),
            ToWorker::Forget(job) => {
                self.report();
                self.forget(job);
            }
            ToWorker::StandBy(is_companion) => {
                (self.departure.is_companion, self.departure.last_busy) = (
                    is_companion,
                    if is_companion || self.departure.is_companion {
                        self.now
                    } else {
                        self.departure.last_busy
                    },
                )
            }
            ToWorker::Drain => self.leave(Leave::Drain),
        }
    }

    fn handle_welcome(&mut self, hello_sent: Moment, revoked: Vec<Claim>) {
        let running = revoked.iter().flat_map(|claim| {
            self.attempts_of(claim.job, claim.tasks.clone())
                .map(|it| it.id)
                .filter(|id| id.number == claim.attempt)
        });
        for attempt in running.collect::<Vec<AttemptId>>() {
            self.end_attempt(attempt, Ending::Revoked, Signal::Kill);
        }
        self.report();
        self.uplink.state = State::Up;
        for report in &mut self.uplink.uncommitted {
            // The hello gave these back, and by now they may have been lent to this worker again.
            if !report.returned.is_empty() {
                Arc::make_mut(report).returned.clear();
            }
            self.effects.push_back(Effect::Send(FromWorker::Report(report.clone())));
        }
        let running: Vec<JobId> = self.attempts.keys().map(|&(job, _)| job).collect();
        running.into_iter().for_each(|job| self.report_within(job, Duration::ZERO));
        if self.departure.has_begun() {
            self.send(FromWorker::Leaving);
        }
        (self.uplink.next_heartbeat, self.wake) = (self.now, self.now);
        self.renew(hello_sent);
    }

    /// The term counts from when this worker spoke, which is before the head heard it.
    fn renew(&mut self, sent: Moment) {
        if sent + LEASE_TERM > self.uplink.deadline {
            self.uplink.deadline = sent + LEASE_TERM;
            self.effects.push_back(Effect::Deadline(self.uplink.deadline));
        }
        self.check_deadline();
    }

    fn check_deadline(&mut self) {
        let has_lapsed = self.is_due(self.uplink.deadline);
        if std::mem::replace(&mut self.uplink.has_lapsed, has_lapsed) != has_lapsed {
            self.sync_pauses();
        }
    }

    pub(super) fn run_uplink_timers(&mut self) {
        self.check_deadline();
        if self.config.is_local || self.uplink.state == State::Down {
            return;
        }
        if self.is_due(self.uplink.heard + LONGEST_SILENCE) {
            self.handle_disconnection();
            self.effects.push_back(Effect::Reconnect);
        } else if self.uplink.is_up() && self.is_due(self.uplink.next_heartbeat) {
            self.send(FromWorker::Heartbeat { sent: self.now, vitals: self.uplink.vitals });
            self.uplink.next_heartbeat = self.now + HEARTBEAT;
            self.is_due(self.uplink.next_heartbeat);
        }
    }

    pub(super) fn send(&mut self, message: FromWorker) {
        if self.uplink.is_up() {
            self.effects.push_back(Effect::Send(message));
        }
    }

    pub(super) fn report_within(&mut self, job: JobId, delay: Duration) {
        self.unreported.insert(job);
        self.report_at = self.report_at.min(self.now + delay);
    }

    pub(super) fn report(&mut self) {
        (self.report_at, self.uplink.unreported_bytes) = (Moment::NEVER, 0);
        while let Some(id) = self.unreported.pop_first() {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            self.uplink.last_serial += 1;
            let serial = self.uplink.last_serial;
            job.awaited_report = job.awaited_report.min(serial);
            let News { chunks, results, returned } = std::mem::take(&mut job.news);
            let running = self.attempts_of(id, 0..SETUP).filter(|attempt| attempt.is_claimed());
            let running = running.map(|attempt| (attempt.id.task, self.now - attempt.started)).collect();
            let report = Arc::new(Report { serial, job: id, chunks, results, returned, running });
            self.uplink.uncommitted.push_back(report.clone());
            self.send(FromWorker::Report(report));
        }
    }

    pub(super) fn spend_credit(&mut self, bytes: usize) {
        self.uplink.spent_credit += bytes;
        self.uplink.unreported_bytes += bytes;
        if self.uplink.spent_credit >= CREDIT {
            self.uplink.congested_since.get_or_insert(self.now);
        }
        if self.uplink.unreported_bytes >= FULL_REPORT {
            self.report_at = self.now;
        }
    }

    fn handle_commit(&mut self, serial: u64) {
        self.uplink.committed = self.uplink.committed.max(serial);
        while let Some(report) = self.uplink.uncommitted.pop_front_if(|report| report.serial <= serial) {
            let chunks = report.chunks.iter().map(|chunk| chunk.bytes.len() + size_of::<Chunk>());
            self.uplink.spent_credit -=
                chunks.chain(report.results.iter().map(TaskResult::weight)).sum::<usize>();
        }
        if let Some(since) = self.uplink.congested_since.take_if(|_| self.uplink.spent_credit < CREDIT) {
            if self.now - since >= LONG_CONGESTION {
                self.extend_timeouts(self.now - since);
            }
            self.run_attempt_timers();
        }
    }
}
