//! Steers one attempt's tree of processes from outside its slot.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::process::Signal;

use crate::linux::{Process, ProcessId, ProcessTable, send};
use crate::runner::Advisor;

pub struct Control {
    /// The value of the mark variable in the attempt's processes.
    pub(crate) mark: String,
    pub advisor: Advisor,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    /// The first process, which leads the session, and when it was started.
    pub leader: Option<(i32, std::time::Instant)>,
    pub is_paused: bool,
    pub is_stopped: bool,
    pub is_killed: bool,
    /// Those that were signalled stay in the tree even when they lose their parents.
    known: BTreeSet<ProcessId>,
}

impl Control {
    pub fn new(mark: String) -> Self {
        Self { mark, advisor: Advisor::default(), state: Mutex::default(), changed: Condvar::new() }
    }

    /// Asks the tree to end. An attempt that has not started never will.
    pub fn stop(&self, table: &ProcessTable) {
        self.steer(table, Signal::TERM, |state| state.is_stopped = true);
    }

    pub fn kill(&self, table: &ProcessTable) {
        self.steer(table, Signal::KILL, |state| (state.is_stopped, state.is_killed) = (true, true));
    }

    /// Returns whether it found processes that it had not seen before; if so, repeat it with a fresh table.
    pub fn pause(&self, table: &ProcessTable) -> bool {
        self.steer(table, Signal::STOP, |state| state.is_paused = true)
    }

    pub fn resume(&self, table: &ProcessTable) {
        self.steer(table, Signal::CONT, |state| state.is_paused = false);
    }

    fn steer(&self, table: &ProcessTable, signal: Signal, change: impl FnOnce(&mut State)) -> bool {
        let mut state = self.state();
        change(&mut state);
        self.changed.notify_all();
        let Some((_, started)) = state.leader else { return false };
        let newer = (!table.is_newer_than(started)).then(ProcessTable::fresh);
        let members = self.members_in(&state, newer.as_deref().unwrap_or(table), true);
        send(&members, signal);
        let known_before = state.known.len();
        state.known.extend(members.iter().map(|process| process.id));
        state.known.len() > known_before
    }

    /// A process is detached when it has left the session and outlived the leader, as daemons do.
    pub(crate) fn members<'a>(&self, table: &'a ProcessTable, with_detached: bool) -> Vec<&'a Process> {
        self.members_in(&self.state(), table, with_detached)
    }

    fn members_in<'a>(
        &self,
        state: &State,
        table: &'a ProcessTable,
        with_detached: bool,
    ) -> Vec<&'a Process> {
        let worker = std::process::id().cast_signed();
        table.trees(|process| {
            state.leader.is_some_and(|(leader, _)| process.session == leader)
                || state.known.contains(&process.id)
                || (with_detached && process.parent == worker && process.mark() == self.mark.as_bytes())
        })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Waits out a pause. None if the attempt was stopped; otherwise nobody steers it while the guard lives.
    pub(crate) fn leave_to_start(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = self.state();
        self.changed.wait_while(&mut state, |state| state.is_paused && !state.is_stopped);
        (!state.is_stopped).then_some(state)
    }

    pub fn is_killed(&self) -> bool {
        self.state().is_killed
    }

    pub fn is_stopped(&self) -> bool {
        self.state().is_stopped
    }
}
