//! Runners: long-lived processes that execute function tasks. They wait here between bundles, for any slot.

mod advisor;
mod bundle;
mod search;
mod start;

use std::io::BufReader;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_model::{JobId, Rows, Span, TaskIndex, TaskResult};
use parking_lot::Mutex;

use crate::Control;
use crate::linux::{Board, ProcessTable, cpu_time, peak_kib, reap, stands_still};
pub use advisor::Advisor;

/// So long a runner may take to exit once its socket is closed.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub struct Bundle<'a> {
    pub tasks: Span,
    pub pack: &'a Rows,
    /// The task that the pack starts with.
    pub first: TaskIndex,
}

struct Runner {
    job: JobId,
    gpus: Vec<usize>,
    pid: i32,
    started: Instant,
    socket: BufReader<UnixStream>,
    board: Arc<Board>,
    /// Its stdout and stderr, between bundles.
    pipes: [Option<OwnedFd>; 2],
    /// The first task of the pack that it has.
    pack: Option<TaskIndex>,
    cpu_seen: Duration,
    is_spent: bool,
}

pub struct Runners {
    /// The one that has waited longest is first.
    idle: Mutex<Vec<Runner>>,
    most_idle: usize,
    /// Held while runners exit.
    dismissing: Mutex<()>,
}

impl Runners {
    /// So many jobs can take turns on each slot without starting their runners again.
    const JOBS_PER_SLOT: usize = 3;

    pub(crate) fn for_slots(slots: u32) -> Self {
        Self {
            idle: Mutex::default(),
            most_idle: slots as usize * Self::JOBS_PER_SLOT,
            dismissing: Mutex::default(),
        }
    }

    fn take(&self, job: JobId, gpus: &[usize]) -> Option<Runner> {
        loop {
            let mut idle = self.idle.lock();
            let place = idle.iter().rposition(|runner| runner.job == job && runner.gpus == gpus)?;
            let runner = idle.remove(place);
            drop(idle);
            if !stands_still(runner.pid) {
                return Some(runner);
            }
            // It died while it waited, which is no task's fault. Or the guardian paused it, and only attempts are woken.
            runner.kill();
        }
    }

    fn put(&self, runner: Runner) {
        self.idle.lock().push(runner);
    }

    /// For a new runner. An idle one may hold much of a GPU's memory, so it gives way at once.
    fn make_room(&self, gpus: &[usize]) {
        let mut surplus = self.idle.lock().len().saturating_sub(self.most_idle);
        self.dismiss_those(|runner| {
            let is_surplus = surplus > 0;
            surplus = surplus.saturating_sub(1);
            is_surplus || runner.gpus.iter().any(|gpu| gpus.contains(gpu))
        });
    }

    /// Lets the idle runners of a job, or of all, exit. Returns when they are gone.
    pub fn dismiss(&self, job: Option<JobId>) {
        self.dismiss_those(|runner| job.is_none_or(|job| job == runner.job));
    }

    fn dismiss_those(&self, is_chosen: impl FnMut(&mut Runner) -> bool) {
        let _dismissing = self.dismissing.lock();
        let mut runners: Vec<Runner> = self.idle.lock().extract_if(.., is_chosen).collect();
        runners.iter().for_each(|runner| drop(runner.socket.get_ref().shutdown(Shutdown::Both)));
        let asked = Instant::now();
        while !runners.is_empty() {
            std::thread::sleep(Duration::from_micros(500));
            for runner in runners
                .extract_if(.., |runner| asked.elapsed() > EXIT_GRACE || crate::linux::has_exited(runner.pid))
            {
                runner.kill();
            }
        }
    }
}

impl Runner {
    /// Since its last result. The peak of its memory costs more to read than a short bundle takes.
    fn note_usage(&mut self, result: &mut TaskResult, is_long: bool) {
        let cpu = cpu_time(self.pid);
        result.usage.cpu_micros =
            cpu.saturating_sub(std::mem::replace(&mut self.cpu_seen, cpu)).as_micros() as u64;
        if is_long {
            result.usage.peak_kib = peak_kib(self.pid);
        }
    }

    /// With all that it started.
    fn kill(self) {
        let control = Control::new(format!("runner {}", self.pid));
        control.state().leader = Some((self.pid, self.started));
        control.kill(&ProcessTable::fresh());
        reap(self.pid, true);
    }
}
