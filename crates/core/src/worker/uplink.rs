//! A worker's side of its link: greetings, heartbeats, the lease deadline, and reports until they are committed.

use std::time::Duration;

use oarsman_model::relay::{Ancestors, Profile};
use oarsman_model::search::Step;
use oarsman_model::worker::{Claim, FromWorker, Hello, Report, ToWorker, Vitals};
use oarsman_model::{AttemptId, Chunk, JobId, Moment, TaskResult};

use super::attempts::Ending;
use super::jobs::News;
use super::{Config, Effect, Leave, SETUP, Signal, Worker};
use crate::tether::{Due, Tether};

const HEARTBEAT: Duration = Duration::from_secs(1);
const BETWEEN_LONG_LISTS: Duration = Duration::from_millis(250);
/// The bytes of output and results that may be uncommitted.
const CREDIT: usize = 4 << 20;
/// News of this size is reported at once.
const FULL_REPORT: usize = Chunk::MAX_BYTES;
/// Shorter congestion is the ordinary price of printing much, and counts toward timeouts.
const LONG_CONGESTION: Duration = Duration::from_millis(200);

pub(super) struct Uplink {
    pub tether: Tether,
    pub has_lapsed: bool,
    pub vitals: Vitals,
    spent_credit: usize,
    unreported_bytes: usize,
    pub congested_since: Option<Moment>,
}

impl Uplink {
    pub fn new(config: &Config) -> Self {
        let mut tether = Tether::new(HEARTBEAT, &config.via);
        if config.is_local {
            tether.deadline = Moment::NEVER;
        }
        Self {
            tether,
            has_lapsed: false,
            vitals: Vitals::default(),
            spent_credit: 0,
            unreported_bytes: 0,
            congested_since: None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.tether.is_up()
    }

    pub fn has_uncommitted_results(&self) -> bool {
        self.tether.uncommitted.iter().any(|report| !report.results.is_empty())
    }
}

impl Worker {
    pub(super) fn handle_connection(&mut self) {
        self.handle_disconnection();
        self.report();
        self.uplink.tether.greet(self.now);
        self.wake = self.now;
        let running = self.attempts.values().filter(|attempt| attempt.is_claimed()).map(|it| Claim {
            job: it.id.job,
            tasks: it.parcel.tasks.clone(),
            attempt: it.id.number,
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
            claims: running.chain(self.uplink.tether.ended_claims()).collect(),
            profile: Profile {
                rank: self.config.rank,
                keeps_place: self.uplink.tether.is_at_home(),
                relay: None,
            },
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
        self.uplink.tether.lose();
        self.return_everything();
        if self.departure.is_companion {
            self.departure.last_busy = self.now;
        }
    }

    pub(super) fn handle_message(&mut self, message: ToWorker) {
        if !self.uplink.tether.hear(self.now) {
            return;
        }
        match message {
            ToWorker::Welcome { hello_sent, term, revoked, ancestors } => {
                self.handle_welcome(revoked, ancestors);
                self.renew(hello_sent, term);
            }
            ToWorker::Echo { heartbeat_sent, term } => self.renew(heartbeat_sent, term),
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
            ToWorker::Best { job, best } => _ = self.learn_best(job, best),
            ToWorker::Split { job, parts } => self.split(job, parts),
            ToWorker::Drain => self.leave(Leave::Drain),
            ToWorker::Move(ancestors) if !self.departure.has_begun() => {
                self.uplink.tether.move_below(ancestors);
                self.handle_disconnection();
                self.effects.push_back(Effect::Reconnect);
            }
            ToWorker::Promote(key) if !self.departure.has_begun() => {
                self.effects.push_back(Effect::StartRelay(key, self.uplink.tether.ancestors.clone()))
            }
            // The rest is for relays.
            _ => {}
        }
    }

    fn handle_welcome(&mut self, revoked: Vec<Claim>, ancestors: Ancestors) {
        let running = revoked.iter().flat_map(|claim| {
            self.attempts_of(claim.job, claim.tasks.clone())
                .map(|it| it.id)
                .filter(|id| id.number == claim.attempt)
        });
        for attempt in running.collect::<Vec<AttemptId>>() {
            self.end_attempt(attempt, Ending::Revoked, Signal::Kill);
        }
        self.report();
        let again = self.uplink.tether.settle(self.now, ancestors);
        self.effects.extend(again.map(|report| Effect::Send(FromWorker::Report(report))));
        let running: Vec<JobId> = self.attempts.keys().map(|&(job, _)| job).collect();
        running.into_iter().for_each(|job| self.report_within(job, Duration::ZERO));
        if self.departure.has_begun() {
            self.send(FromWorker::Leaving);
        }
        self.wake = self.now;
    }

    fn renew(&mut self, sent: Moment, term: Duration) {
        if self.uplink.tether.renew(sent, term) {
            self.effects.push_back(Effect::Deadline(self.uplink.tether.deadline));
        }
        self.check_deadline();
    }

    fn check_deadline(&mut self) {
        let has_lapsed = self.is_due(self.uplink.tether.deadline);
        if std::mem::replace(&mut self.uplink.has_lapsed, has_lapsed) != has_lapsed {
            self.sync_pauses();
        }
    }

    pub(super) fn run_uplink_timers(&mut self) {
        self.check_deadline();
        if self.config.is_local {
            return;
        }
        match self.uplink.tether.poll(self.now) {
            Some(Due::Reconnection) => {
                self.handle_disconnection();
                self.effects.push_back(Effect::Reconnect);
            }
            Some(Due::Heartbeat) => {
                self.send(FromWorker::Heartbeat { sent: self.now, vitals: self.uplink.vitals })
            }
            None => {}
        }
        self.is_due(self.uplink.tether.next_wake());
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
        let mut unlisted = Vec::new();
        while let Some(id) = self.unreported.pop_first() {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            job.awaited_report = job.awaited_report.min(self.uplink.tether.last_serial + 1);
            let News { chunks, results, returned, steps } = std::mem::take(&mut job.news);
            let best = job.best.clone();
            let is_listed = job.busy_lanes as usize <= Report::SHORT_LIST || self.now >= job.next_list;
            if is_listed {
                job.next_list = self.now + BETWEEN_LONG_LISTS;
            } else {
                unlisted.push((id, job.next_list));
            }
            let running = self.attempts_of(id, 0..SETUP).filter(|attempt| attempt.is_claimed());
            let running = is_listed
                .then(|| running.map(|attempt| (attempt.id.task, self.now - attempt.started)).collect());
            let report = self.uplink.tether.keep(Report {
                chunks,
                results,
                returned,
                running,
                steps,
                best,
                ..Report::new(id)
            });
            self.send(FromWorker::Report(report));
        }
        for (job, due) in unlisted {
            self.report_within(job, due - self.now);
            self.is_due(due);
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
        for report in self.uplink.tether.commit(serial) {
            let chunks = report.chunks.iter().map(|chunk| chunk.bytes.len() + size_of::<Chunk>());
            let chunks = chunks.chain(report.steps.iter().map(Step::weight));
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
