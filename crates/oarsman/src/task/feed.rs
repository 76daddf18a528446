//! Sends a map's inputs. One thread packs them and another sends whatever is packed, so that an iterator which
//! pauses holds nothing back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use oarsman_model::Rows;
use oarsman_model::runner::{MAX_PACK_BYTES, MAX_PACK_TASKS};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use crate::{Error, FunctionJob, Result};

const FULL_PACK: usize = 64 * 1024;
const MOST_UNSENT: usize = 4 << 20;
/// How far inputs run ahead of results.
const TASKS_AHEAD: u64 = 1 << 20;
const BYTES_AHEAD: u64 = 1 << 30;

#[derive(Clone, Default)]
pub(super) struct Feed(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_inputs: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    packs: Vec<Rows>,
    unsent_bytes: usize,
    count: u32,
    bytes: Vec<u8>,
    packed: u64,
    packed_bytes: u64,
    consumed: u64,
    /// The iterator has ended, or failed.
    is_read: bool,
    is_stored: bool,
    is_stopped: bool,
    input_failure: Option<Error>,
    send_failure: Option<Error>,
}

impl Feed {
    /// With `is_lazy`, inputs wait for results to be consumed.
    pub fn start(
        job: FunctionJob,
        inputs: impl Iterator<Item: Serialize> + Send + 'static,
        is_lazy: bool,
    ) -> Self {
        let feed = Self::default();
        let (packer, sender) = (feed.0.clone(), feed.0.clone());
        std::thread::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| packer.pack(inputs, is_lazy)));
            let mut state = packer.state.lock();
            state.input_failure =
                outcome.unwrap_or_else(|_| Err(Error::invalid("the iterator of inputs panicked"))).err();
            state.is_read = true;
            packer.has_inputs.notify_one();
        });
        std::thread::spawn(move || {
            let outcome = sender.send(job, is_lazy);
            let mut state = sender.state.lock();
            state.send_failure = outcome.err();
            (state.is_stored, state.is_stopped) = (true, true);
            sender.has_room.notify_all();
        });
        feed
    }

    pub fn consumed(&self, count: u32) {
        self.0.state.lock().consumed += u64::from(count);
        self.0.has_room.notify_all();
    }

    pub fn wait_until_stored(&self) -> Result<()> {
        let mut state = self.0.state.lock();
        self.0.has_room.wait_while(&mut state, |state| !state.is_stored);
        state.input_failure.clone().or(state.send_failure.clone()).map_or(Ok(()), Err)
    }

    /// After this failure the job is never sealed, so its results would never end.
    pub fn send_failure(&self) -> Option<Error> {
        self.0.state.lock().send_failure.clone()
    }

    pub fn stop(&self) {
        self.0.state.lock().is_stopped = true;
        self.0.has_room.notify_all();
        self.0.has_inputs.notify_all();
    }
}

impl Shared {
    fn pack(&self, inputs: impl Iterator<Item: Serialize>, is_lazy: bool) -> Result<()> {
        for input in inputs {
            let mut state = self.state.lock();
            let before = state.bytes.len();
            let encoded =
                postcard::to_io(&input, &mut state.bytes).map(drop).map_err(|error| error.to_string());
            if let Some(cause) = encoded.err().or_else(|| {
                (state.bytes.len() > MAX_PACK_BYTES)
                    .then(|| format!("it is over {} MiB", MAX_PACK_BYTES >> 20))
            }) {
                state.bytes.truncate(before);
                return Err(Error::invalid(format!(
                    "input {} cannot be sent: {cause}",
                    state.packed + u64::from(state.count) + 1
                )));
            }
            state.count += 1;
            if state.count == 1 {
                self.has_inputs.notify_one();
            }
            let is_full = state.is_pack_full();
            if is_full {
                state.close_pack();
            }
            if is_full || state.count == 1 {
                self.has_room.wait_while(&mut state, |state| {
                    !state.is_stopped
                        && (state.unsent_bytes > MOST_UNSENT || (is_lazy && state.is_far_ahead()))
                });
                if state.is_stopped {
                    break;
                }
            }
        }
        Ok(())
    }

    fn send(&self, mut job: FunctionJob, is_lazy: bool) -> Result<()> {
        loop {
            let mut state = self.state.lock();
            self.has_inputs.wait_while(&mut state, |state| {
                state.packs.is_empty() && state.count == 0 && !state.is_read && !state.is_stopped
            });
            // A named job with only some of its inputs must never look complete.
            if state.is_stopped || (!is_lazy && state.input_failure.is_some()) {
                return Ok(());
            }
            state.close_pack();
            state.unsent_bytes = 0;
            let (packs, is_last) = (std::mem::take(&mut state.packs), state.is_read);
            drop(state);
            self.has_room.notify_all();
            if is_last {
                return job.seal(packs);
            }
            job.add(packs)?;
        }
    }
}

impl State {
    /// A pack goes whole to each worker that gets any of its tasks, so a small job has small packs.
    fn is_pack_full(&self) -> bool {
        u64::from(self.count) >= (self.packed / 8).clamp(64, MAX_PACK_TASKS.into())
            || self.bytes.len() >= FULL_PACK
    }

    fn close_pack(&mut self) {
        if self.count > 0 {
            let (count, capacity) = (std::mem::take(&mut self.count), self.bytes.len().min(FULL_PACK));
            self.packed += u64::from(count);
            self.packed_bytes += self.bytes.len() as u64;
            self.unsent_bytes += self.bytes.len() + size_of::<Rows>();
            self.packs
                .push(Rows::pack(count, std::mem::replace(&mut self.bytes, Vec::with_capacity(capacity))));
        }
    }

    fn is_far_ahead(&self) -> bool {
        let ahead = self.packed.saturating_sub(self.consumed);
        ahead >= TASKS_AHEAD || ahead * (self.packed_bytes / self.packed.max(1)) >= BYTES_AHEAD
    }
}
