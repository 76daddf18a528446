//! Collects writes into commits, and holds each effect back until what it relies on is durable.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use oarsman_model::{Change, JobId, Moment, Write};

use crate::head::{CommitId, Effect, LinkId};

/// With a commit outstanding for so long, the disk is full or the output is blocked, and lending stops.
const STALL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Outbox {
    writes: Vec<Write>,
    durable: CommitId,
    /// When each commit after `durable` was issued.
    outstanding: VecDeque<Moment>,
    held_back: BTreeMap<CommitId, Vec<Effect>>,
    ready: VecDeque<Effect>,
}

impl Outbox {
    pub fn write(&mut self, write: Write) {
        self.writes.push(write);
    }

    pub fn journal(&mut self, job: JobId, change: Change) {
        if let Change::Lent { worker, tasks } = &change
            && let Some(Write::Change {
                job: last_job,
                change: Change::Lent { worker: last_worker, tasks: last },
            }) = self.writes.last_mut()
            && (*last_job, *last_worker, last.end) == (job, *worker, tasks.start)
        {
            last.end = tasks.end;
        } else {
            self.write(Write::Change { job, change });
        }
    }

    /// The commit that a write made now will be part of.
    pub fn next_commit(&self) -> CommitId {
        CommitId(self.durable.0 + self.outstanding.len() as u64 + 1)
    }

    /// The commit after which all writes so far are durable.
    pub fn latest_commit(&self) -> CommitId {
        CommitId(self.next_commit().0 - u64::from(self.writes.is_empty()))
    }

    pub fn is_durable(&self, commit: CommitId) -> bool {
        commit <= self.durable
    }

    pub fn is_stalled(&self, now: Moment) -> bool {
        self.outstanding.front().is_some_and(|&issued| now - issued > STALL)
    }

    pub fn push(&mut self, effect: Effect) {
        self.ready.push_back(effect);
    }

    pub fn push_all(&mut self, effects: impl IntoIterator<Item = Effect>) {
        self.ready.extend(effects);
    }

    pub fn push_after(&mut self, commit: CommitId, effect: Effect) {
        if self.is_durable(commit) {
            self.push(effect);
        } else {
            self.held_back.entry(commit).or_default().push(effect);
        }
    }

    pub fn push_when_durable(&mut self, effect: Effect) {
        self.push_after(self.latest_commit(), effect);
    }

    /// By the time that they could go, the job of a lease may be gone from the ledger.
    pub fn discard_messages_for(&mut self, closed: LinkId) {
        let is_for_it = |effect: &Effect| matches!(effect, Effect::Send(link, _) | Effect::Lend { link, .. } if *link == closed);
        self.held_back.values_mut().for_each(|effects| effects.retain(|effect| !is_for_it(effect)));
    }

    pub fn commit(&mut self, now: Moment) {
        let commit = self.seal(now).map(|(commit, writes)| Effect::Commit(commit, writes));
        self.ready.extend(commit);
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// Makes a commit of the writes so far.
    pub fn seal(&mut self, now: Moment) -> Option<(CommitId, Vec<Write>)> {
        let commit = self.has_writes().then(|| self.next_commit())?;
        self.outstanding.push_back(now);
        Some((commit, std::mem::take(&mut self.writes)))
    }

    pub fn confirm(&mut self, commit: CommitId) {
        while self.durable < commit && self.outstanding.pop_front().is_some() {
            self.durable.0 += 1;
            self.ready.extend(self.held_back.remove(&self.durable).unwrap_or_default());
        }
    }

    pub fn pop(&mut self) -> Option<Effect> {
        self.ready.pop_front()
    }
}
