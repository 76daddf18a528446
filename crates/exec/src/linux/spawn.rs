//! Starts a task with `clone` in the manner of vfork, and collects its exit.
//!
//! `posix_spawn` cannot make the task a subreaper or tie it to its parent's life, and glibc's spends a stack
//! mapping and two system calls for every signal on each start. `std::process` would fork for such settings.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use super::system::{INHERITED_FILE_LIMIT, block_signals};

const STACK_WORDS: usize = 2048;
/// Those that the worker handles or ignores. The child shares its memory, so no handler may run there.
const RESET_SIGNALS: [c_int; 9] = [
    libc::SIGPIPE,
    libc::SIGTERM,
    libc::SIGINT,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGTSTP,
    libc::SIGCONT,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

pub(crate) struct Program<'a> {
    pub path: &'a CStr,
    pub arguments: Vec<&'a CStr>,
    pub environment: Vec<&'a CStr>,
    pub folder: &'a CStr,
    /// The task's descriptors from 0 on. None may itself have one of those numbers.
    pub streams: Vec<BorrowedFd<'a>>,
}

pub(crate) enum SpawnError {
    Folder(io::Error),
    Program(io::Error),
}

pub(crate) struct Exit {
    pub status: std::process::ExitStatus,
    pub cpu: Duration,
    pub peak_kib: u64,
}

/// Belongs to one thread, which must outlive its tasks: the kernel kills them when it ends.
pub(crate) struct Spawner {
    stack: Box<[u128]>,
}

/// What the child reads, and where it says what went wrong.
struct Errand<'a> {
    program: &'a Program<'a>,
    arguments: *const *const c_char,
    environment: *const *const c_char,
    file_limit: Option<&'a libc::rlimit>,
    is_in_folder: bool,
    errno: c_int,
}

impl Spawner {
    pub fn for_this_thread() -> Self {
        block_signals();
        Self { stack: vec![0; STACK_WORDS].into() }
    }

    /// Returns the task's process id, which is also its session's.
    pub fn spawn(&mut self, program: &Program) -> Result<i32, SpawnError> {
        let terminated = |strings: &[&CStr]| {
            strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>()
        };
        let (arguments, environment) = (terminated(&program.arguments), terminated(&program.environment));
        let mut errand = Errand {
            program,
            arguments: arguments.as_ptr(),
            environment: environment.as_ptr(),
            file_limit: INHERITED_FILE_LIMIT.get(),
            is_in_folder: false,
            errno: 0,
        };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread sleeps until the child has called exec or exited, so the aligned stack and the
        // errand outlive their use, and nobody else touches them. Signals are blocked.
        let pid = unsafe {
            libc::clone(
                become_task,
                self.stack.as_mut_ptr_range().end.cast(),
                flags,
                (&raw mut errand).cast(),
            )
        };
        if pid < 0 {
            return Err(SpawnError::Program(io::Error::last_os_error()));
        }
        if errand.errno == 0 {
            return Ok(pid);
        }
        reap(pid, true);
        let error = io::Error::from_raw_os_error(errand.errno);
        Err(if errand.is_in_folder { SpawnError::Program(error) } else { SpawnError::Folder(error) })
    }
}

extern "C" fn become_task(errand: *mut c_void) -> c_int {
    // SAFETY: the pointer is the errand of the sleeping parent thread. Only system calls are made here, with no
    // lock or allocation, and every pointer passed is to a live, terminated string or array.
    unsafe {
        let errand = &mut *errand.cast::<Errand>();
        libc::setsid();
        // While the task lives, its orphans stay its descendants. If the worker dies, so does the task.
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        for (target, stream) in (0..).zip(&errand.program.streams) {
            libc::dup2(stream.as_raw_fd(), target);
        }
        if let Some(limit) = errand.file_limit {
            libc::setrlimit(libc::RLIMIT_NOFILE, limit);
        }
        for signal in RESET_SIGNALS {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        if libc::chdir(errand.program.folder.as_ptr()) == 0 {
            errand.is_in_folder = true;
            libc::execve(errand.program.path.as_ptr(), errand.arguments, errand.environment);
        }
        errand.errno = *libc::__errno_location();
        libc::_exit(127)
    }
}

/// None if the task still runs, which can be only without `wait`.
pub(crate) fn reap(pid: i32, wait: bool) -> Option<Exit> {
    use std::os::unix::process::ExitStatusExt;

    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`, and both pointers are to live values.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, if wait { 0 } else { libc::WNOHANG }, &mut usage), usage)
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (reaped == pid).then(|| Exit {
        status: ExitStatusExt::from_raw(status),
        cpu: time(usage.ru_utime) + time(usage.ru_stime),
        peak_kib: usage.ru_maxrss as u64,
    })
}

/// Leaves the child to be reaped, so that its id stays its own.
pub(crate) fn has_exited(pid: i32) -> bool {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Pid::from_raw(pid).is_none_or(|pid| !matches!(waitid(WaitId::Pid(pid), options), Ok(None)))
}

/// Whether a signal has paused the child, or it has exited.
pub(crate) fn stands_still(pid: i32) -> bool {
    use rustix::process::{Pid, WaitId, WaitIdOptions as Options, waitid};

    let options = Options::STOPPED | Options::EXITED | Options::NOHANG | Options::NOWAIT;
    Pid::from_raw(pid).is_none_or(|pid| !matches!(waitid(WaitId::Pid(pid), options), Ok(None)))
}

/// Of a process that still runs, without its children.
pub(crate) fn cpu_time(pid: i32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to live values, which a failed call leaves as they are.
    unsafe {
        if libc::clock_getcpuclockid(pid, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Of a process that still runs, over its whole life.
pub(crate) fn peak_kib(pid: i32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}
