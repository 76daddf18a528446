//! Finds process trees in `/proc`, and pauses or ends them.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

/// Every task inherits `worker/job/task/attempt` in this variable, which identifies a process that has left its
/// task's session and lost its parents.
pub const MARK_VARIABLE: &str = "OARSMAN_MARK";

/// The start time tells a process from a later one with the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessId {
    pid: i32,
    started: u64,
}

pub(crate) struct Process {
    pub id: ProcessId,
    pub parent: i32,
    pub session: i32,
    pub state: char,
    pub cpu_ticks: u64,
    resident_pages: u64,
    mark: OnceLock<Vec<u8>>,
}

pub struct ProcessTable {
    taken: Instant,
    processes: Vec<Process>,
    children: HashMap<i32, Vec<usize>>,
}

impl Process {
    pub fn mark(&self) -> &[u8] {
        self.mark.get_or_init(|| {
            let environment =
                procfs::process::Process::new(self.id.pid).and_then(|process| process.environ());
            environment
                .unwrap_or_default()
                .remove(std::ffi::OsStr::new(MARK_VARIABLE))
                .unwrap_or_default()
                .into_vec()
        })
    }
}

impl ProcessTable {
    /// No older than this call. Threads that ask together share one reading, since a thousand tasks may end at once.
    pub fn fresh() -> Arc<Self> {
        static LATEST: Mutex<Option<Arc<ProcessTable>>> = Mutex::new(None);
        let asked = Instant::now();
        let mut latest = LATEST.lock();
        latest.take_if(|table| table.taken < asked);
        latest.get_or_insert_with(|| Arc::new(Self::read())).clone()
    }

    pub(crate) fn is_newer_than(&self, moment: Instant) -> bool {
        self.taken > moment
    }

    fn read() -> Self {
        let taken = Instant::now();
        let stats = procfs::process::all_processes()
            .into_iter()
            .flatten()
            .filter_map(|process| process.ok()?.stat().ok());
        // A process whose first thread has exited shows as a zombie while its other threads run on.
        let processes: Vec<Process> = stats
            .filter(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)
            .map(|stat| Process {
                id: ProcessId { pid: stat.pid, started: stat.starttime },
                parent: stat.ppid,
                session: stat.session,
                state: stat.state,
                cpu_ticks: stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs(),
                resident_pages: stat.rss,
                mark: OnceLock::new(),
            })
            .collect();
        let mut children: HashMap<i32, Vec<usize>> = HashMap::new();
        processes
            .iter()
            .enumerate()
            .for_each(|(place, process)| children.entry(process.parent).or_default().push(place));
        Self { taken, processes, children }
    }

    /// The CPU ticks and the bytes of memory of this process with all its descendants.
    pub(super) fn own_use(&self) -> (u64, u64) {
        let family =
            self.descendants().into_iter().chain(self.processes.iter().find(|it| it.id.pid == own_pid()));
        family.fold((0, 0), |(ticks, bytes), it| {
            (ticks + it.cpu_ticks, bytes + it.resident_pages * procfs::page_size())
        })
    }

    /// The living roots and all their descendants, without this process.
    pub(crate) fn trees(&self, is_root: impl Fn(&Process) -> bool) -> Vec<&Process> {
        let mut pending: Vec<usize> =
            (0..self.processes.len()).filter(|&place| is_root(&self.processes[place])).collect();
        let mut found = BTreeSet::new();
        while let Some(place) = pending.pop() {
            let pid = self.processes[place].id.pid;
            if pid != own_pid() && found.insert(place) {
                pending.extend(self.children.get(&pid).into_iter().flatten());
            }
        }
        found.into_iter().map(|place| &self.processes[place]).collect()
    }

    /// Tasks never share this process's session. Children that do came with it, from a shell's `<(…)` or `>(…)`.
    fn descendants(&self) -> Vec<&Process> {
        let own_session = self.processes.iter().find(|it| it.id.pid == own_pid()).map(|it| it.session);
        self.trees(|process| process.parent == own_pid() && Some(process.session) != own_session)
    }
}

fn own_pid() -> i32 {
    static PID: OnceLock<i32> = OnceLock::new();
    *PID.get_or_init(|| std::process::id().cast_signed())
}

/// Returns how many of them it was allowed to signal.
pub(crate) fn send(processes: &[&Process], signal: Signal) -> usize {
    let pids = processes.iter().filter_map(|process| Pid::from_raw(process.id.pid));
    pids.filter(|&pid| kill_process(pid, signal) != Err(Errno::PERM)).count()
}

fn kill_until_gone(select: impl Fn(&ProcessTable) -> Vec<&Process>) {
    let mut pause = Duration::from_millis(1);
    while send(&select(&ProcessTable::fresh()), Signal::KILL) > 0 {
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Returns once none of this subreaper's descendants is left.
pub fn end_descendants() {
    use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
    // The usual case needs no reading of `/proc`.
    if waitid(WaitId::All, Options::EXITED | Options::NOHANG | Options::NOWAIT).err() != Some(Errno::CHILD) {
        kill_until_gone(ProcessTable::descendants);
    }
}

/// Ends what a dead worker with this mark left running.
pub fn end_marked(worker_mark: &str) {
    kill_until_gone(|table| {
        table.trees(|it| it.mark().split(|&byte| byte == b'/').next() == Some(worker_mark.as_bytes()))
    });
}

/// Stops every task of the frozen worker `spared`.
pub fn pause_descendants(spared: i32) {
    let mut paused = BTreeSet::new();
    // One that was forking while it was stopped shows in the next reading.
    loop {
        let table = ProcessTable::fresh();
        let mut tasks = table.descendants();
        tasks.retain(|process| process.id.pid != spared && paused.insert(process.id));
        if send(&tasks, Signal::STOP) == 0 {
            return;
        }
    }
}
