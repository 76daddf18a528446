//! Drives the real head: carries out its effects on the simulated disk and links.

use std::collections::VecDeque;
use std::time::Duration;

use oarsman_core::head::{CommitId, Effect, Event, Head};
use oarsman_model::worker::{FromWorker, ToWorker};
use oarsman_model::{JobId, Write};

use crate::cluster::{Cluster, Step};
use crate::network::{Direction, Packet};
use crate::secs;
use crate::time::Clock;
use crate::workload::rows_of;

const LONGEST_HOOK: Duration = secs(3);

#[derive(Default)]
pub(crate) struct HeadHost {
    pub process: Option<HeadProcess>,
    pub epoch: u64,
    pub frozen_until: Duration,
    pub disk_full_until: Duration,
    pub lost_workers: Vec<String>,
    pub group_size: Option<usize>,
    /// Its core is still working on earlier events until then.
    pub busy_until: Duration,
    effort: Effort,
}

/// What a core has done since the simulation began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub leases: u64,
    /// Real time, for events of every kind. Zero unless the settings ask for it.
    pub time: Duration,
}

pub(crate) struct HeadProcess {
    core: Head,
    pub clock: Clock,
    /// Not yet durable. The driver's own writes have no id.
    commits: VecDeque<(Option<CommitId>, Vec<Write>)>,
}

pub(crate) enum HeadStep {
    Tick,
    /// So many of the oldest commits become durable together.
    Store(usize),
    Tell(Event),
    FinishHook(JobId),
    Thaw,
}

impl HeadHost {
    pub fn is_up(&self) -> bool {
        self.process.is_some()
    }
}

impl Cluster {
    /// The names that the head has given to its `--on-worker-lost` hook.
    pub fn lost_workers(&self) -> &[String] {
        &self.head.lost_workers
    }

    pub fn effort(&self) -> Effort {
        self.head.effort
    }

    pub(crate) fn start_head(&mut self) {
        self.trace(format_args!("head starts"));
        let clock = Clock::new(self.now, &mut self.random);
        let core = Head::new(clock.read(self.now), self.settings.mode, self.ledger.recover());
        self.head.process = Some(HeadProcess { core, clock, commits: VecDeque::new() });
        self.note_head_is_back();
        self.tell_head(Event::Tick);
        self.enlist();
        self.arrange();
        if self.is_local() {
            (0..self.hosts.len()).for_each(|host| self.start_worker(host));
        }
    }

    pub(crate) fn schedule_for_head(&mut self, time: Duration, step: HeadStep) {
        self.schedule(time, Step::Head(self.head.epoch, step));
    }

    pub(crate) fn step_head(&mut self, epoch: u64, step: HeadStep) {
        let Some(process) = self.head.process.as_mut().filter(|_| epoch == self.head.epoch) else { return };
        if self.now < self.head.frozen_until {
            return self.schedule_for_head(self.head.frozen_until, step);
        }
        match step {
            HeadStep::Tick => {
                if process.clock.take_tick(self.now) {
                    self.tell_head(Event::Tick);
                }
            }
            HeadStep::Store(_) if self.now < self.head.disk_full_until => {
                self.schedule_for_head(self.head.disk_full_until, step);
            }
            HeadStep::Store(count) => {
                let group: Vec<_> = process.commits.drain(..count).collect();
                self.store(group);
            }
            HeadStep::Tell(event) => self.tell_head(event),
            HeadStep::FinishHook(job) => self.commit(None, vec![Write::Retire(job)]),
            HeadStep::Thaw => self.note_head_is_back(),
        }
    }

    pub(crate) fn tell_head(&mut self, event: Event) {
        self.trace(format_args!("head <- {event:?}"));
        let Some(process) = &mut self.head.process else { return };
        let is_routine = matches!(event, Event::Tick | Event::Worker(_, FromWorker::Heartbeat { .. }));
        let (now, start) = (process.clock.read(self.now), self.settings.stopwatch.map(|read| read()));
        process.core.handle(now, event);
        let time = start.zip(self.settings.stopwatch).map_or(Duration::ZERO, |(start, read)| read() - start);
        self.head.effort.time += time;
        self.head.busy_until = self.head.busy_until.max(self.now) + time.mul_f64(self.settings.charge);
        let effects: Vec<Effect> = std::iter::from_fn(|| process.core.poll_effect()).collect();
        // The check is slow, and most steps are ticks and heartbeats that change nothing.
        let is_quiet = effects.iter().all(|effect| matches!(effect, Effect::Send(_, ToWorker::Echo { .. })));
        if self.settings.is_audited && !(is_routine && is_quiet) {
            process.core.sanity_check();
        }
        if let Some(time) = process.clock.set_timer(self.now, process.core.next_wake()) {
            self.schedule_for_head(time, HeadStep::Tick);
        }
        effects.into_iter().for_each(|effect| self.carry_out_for_head(effect));
    }

    fn carry_out_for_head(&mut self, effect: Effect) {
        self.trace(format_args!("head -> {effect:?}"));
        self.audit_head_effect(&effect);
        match effect {
            Effect::Commit(commit, writes) => self.commit(Some(commit), writes),
            Effect::Load(job) => {
                let loaded = Event::Loaded(job, self.ledger.load(job).map(Box::new));
                let time = self.after_disk_access();
                self.schedule_for_head(time, HeadStep::Tell(loaded));
            }
            Effect::Send(link, message) => self.send(link, Direction::Down, Packet::Down(message)),
            Effect::Lend { link, lease, .. } => {
                self.head.effort.leases += 1;
                let inputs = rows_of(lease.tasks.clone());
                self.send(
                    link,
                    Direction::Down,
                    Packet::Down(ToWorker::Lease { first: lease.tasks.start, lease, inputs: inputs.into() }),
                );
            }
            Effect::Reply(link, reply) => self.hear_reply(link, reply),
            Effect::Errand(site, errand) => self.send_errand(site.name, errand),
            Effect::Stranded(text) | Effect::Warning(text) => self.batch.notices.push(text),
            Effect::SiteLeft(_) => {}
            Effect::Close(link) => self.drop_link(link, Direction::Down),
            Effect::WorkerLost { name } => self.head.lost_workers.push(name),
            Effect::JobEnded { job, spec, .. } => {
                if spec.on_done.is_some() {
                    let time = self.now + self.random.up_to(LONGEST_HOOK);
                    self.schedule_for_head(time, HeadStep::FinishHook(job));
                }
            }
        }
    }

    pub(crate) fn after_disk_access(&mut self) -> Duration {
        self.now + self.random.time(self.settings.commit_time.clone())
    }

    fn commit(&mut self, commit: Option<CommitId>, writes: Vec<Write>) {
        let Some(process) = &mut self.head.process else { return };
        process.commits.push_back((commit, writes));
        if process.commits.len() == 1 {
            self.begin_group();
        }
    }

    fn begin_group(&mut self) {
        let count = self.head.process.as_ref().map_or(0, |process| process.commits.len());
        if count > 0 {
            let time = self.after_disk_access();
            self.schedule_for_head(time, HeadStep::Store(count));
        }
    }

    fn store(&mut self, group: Vec<(Option<CommitId>, Vec<Write>)>) {
        let newest = group.iter().filter_map(|(commit, _)| *commit).max();
        for write in group.into_iter().flat_map(|(_, writes)| writes) {
            self.audit_durable_write(&write);
            self.ledger.apply(write);
        }
        if let Some(commit) = newest {
            self.trace(format_args!("disk has {commit:?}"));
            // A crash in between loses only the confirmation.
            let time = self.now + *self.settings.commit_time.start() / 2;
            self.schedule_for_head(time, HeadStep::Tell(Event::Committed(commit)));
        }
        self.begin_group();
    }
}
