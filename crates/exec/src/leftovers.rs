//! Deals with the processes that are left when an attempt's first process has exited.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::capture::Captures;
use crate::linux::{ProcessTable, send};
use crate::{Control, Sink};

/// Background processes that do no work for so long are ended.
const IDLE_GRACE: Duration = Duration::from_millis(300);
/// Those that work, such as the compressor in `> >(gzip > out.gz)`, get this long to finish.
const BUSY_GRACE: Duration = Duration::from_secs(10);
/// What counts as work within the idle grace; a tick is 10 ms.
const BUSY_TICKS: u64 = 3;

pub(crate) enum Leftovers {
    None,
    EndedIdle,
    EndedBusy,
}

/// Returns when the tree is gone. A daemon that holds no pipe is spared unless `with_detached`, because other tasks
/// may be using it, as they do an SSH master; it ends with the worker.
pub(crate) fn settle(
    control: &Control,
    captures: &mut Captures,
    with_detached: bool,
    sink: &mut dyn Sink,
) -> Leftovers {
    let (mut since, mut worked, mut ticks) = (Instant::now(), Instant::now(), 0);
    let mut fate = Leftovers::None;
    let mut patience = Duration::from_millis(1);
    loop {
        let table = ProcessTable::fresh();
        let (is_paused, is_stopped, is_killed) = {
            let state = control.state();
            (state.is_paused, state.is_stopped, state.is_killed)
        };
        let members = control.members(&table, with_detached || is_stopped || captures.are_open());
        let used: u64 = members.iter().map(|process| process.cpu_ticks).sum();
        if used.abs_diff(ticks) >= BUSY_TICKS
            || members.iter().any(|process| matches!(process.state, 'D' | 'R'))
        {
            (worked, ticks) = (Instant::now(), used);
        }
        if is_paused || is_stopped {
            (since, worked) = (Instant::now(), Instant::now());
        } else if matches!(fate, Leftovers::None) && !members.is_empty() {
            if worked.elapsed() >= IDLE_GRACE {
                fate = Leftovers::EndedIdle;
            } else if since.elapsed() >= BUSY_GRACE {
                fate = Leftovers::EndedBusy;
            }
        }
        let must_end = is_killed || !matches!(fate, Leftovers::None);
        if members.is_empty() || (must_end && send(&members, Signal::KILL) == 0) {
            // Only a stranger can still hold the pipes, so take what is in them and no more.
            let until = Instant::now() + IDLE_GRACE;
            while captures.are_open() && captures.pump(Duration::ZERO, sink) && Instant::now() < until {}
            return fate;
        }
        let until = Instant::now() + patience;
        while captures.pump(until.saturating_duration_since(Instant::now()), sink) && Instant::now() < until {
        }
        patience = (patience * 2).min(Duration::from_millis(50));
    }
}
