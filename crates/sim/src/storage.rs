//! What tasks read from before they compute. A read that has begun is served even if its task is stopped.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;

use crate::cluster::{Cluster, Step};
use crate::trees::RunId;

/// Counts a cluster's storages from 0.
pub type StorageId = usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// The others wait, in the order of their arrival.
    OneReader,
    /// All read at once, each at an equal part of the bandwidth.
    #[default]
    Shared,
}

pub(crate) struct Storage {
    access: Access,
    bytes_per_second: f64,
    /// The bytes delivered so far: in all, or under shared access to a reader that was always there.
    delivered: f64,
    as_of: Duration,
    /// Each with the value of `delivered` at which it is done.
    readers: BTreeSet<(u64, RunId)>,
    next_done: Option<Duration>,
    busy: Duration,
}

impl Storage {
    fn rate(&self) -> f64 {
        self.bytes_per_second / if self.access == Access::Shared { self.readers.len() as f64 } else { 1.0 }
    }
}

impl Cluster {
    pub fn add_storage(&mut self, access: Access, bytes_per_second: u64) -> StorageId {
        let (delivered, as_of, readers, next_done, busy) = Default::default();
        let bytes_per_second = bytes_per_second as f64;
        self.storages.push(Storage { access, bytes_per_second, delivered, as_of, readers, next_done, busy });
        self.storages.len() - 1
    }

    pub fn set_bandwidth(&mut self, id: StorageId, bytes_per_second: u64) {
        self.alter_storage(id, |storage| storage.bytes_per_second = bytes_per_second as f64);
    }

    /// For how long it has had a reader.
    pub fn busy_time(&self, id: StorageId) -> Duration {
        self.storages[id].busy
    }

    pub(crate) fn begin_read(&mut self, id: StorageId, run: RunId, bytes: u64) {
        self.alter_storage(id, |storage| {
            let ahead = storage.readers.last().filter(|_| storage.access == Access::OneReader);
            let start = ahead.map_or(storage.delivered as u64, |&(done_at, _)| done_at);
            storage.readers.insert((start.saturating_add(bytes), run));
        });
    }

    pub(crate) fn finish_read(&mut self, id: StorageId) {
        if self.storages[id].next_done == Some(self.now) {
            let done = self.alter_storage(id, |storage| storage.readers.pop_first());
            done.into_iter().for_each(|(_, run)| self.end_reading(run));
        }
    }

    fn alter_storage<T>(&mut self, id: StorageId, change: impl FnOnce(&mut Storage) -> T) -> T {
        let storage = &mut self.storages[id];
        let elapsed = self.now - std::mem::replace(&mut storage.as_of, self.now);
        if !storage.readers.is_empty() {
            storage.delivered += storage.rate() * elapsed.as_secs_f64();
            storage.busy += elapsed;
        }
        let outcome = change(storage);
        let left = storage.readers.first().map(|&(done_at, _)| done_at as f64 - storage.delivered);
        storage.next_done =
            left.map(|left| self.now + Duration::from_micros((left / storage.rate() * 1e6) as u64));
        if let Some(time) = storage.next_done {
            self.schedule(time, Step::Read(id));
        }
        outcome
    }
}
