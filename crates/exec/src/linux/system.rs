//! Settings of this process, and its clock.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use oarsman_model::Moment;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

/// The limit on open files before this process raised it. Tasks get it back, since `select` breaks above it.
pub(super) static INHERITED_FILE_LIMIT: OnceLock<libc::rlimit> = OnceLock::new();

/// The same in every process on this host, and running during suspend.
pub fn now() -> Moment {
    let time = clock_gettime(ClockId::Boottime);
    Moment::from_micros(time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000)
}

/// This very program, even after its file was replaced.
pub fn own_program() -> &'static Path {
    Path::new("/proc/self/exe")
}

/// A process started from [`own_program`] would otherwise be listed as `exe`.
pub fn name_process(name: &std::ffi::CStr) -> io::Result<()> {
    Ok(rustix::thread::set_name(name)?)
}

/// Descendants whose parent dies become children of this process, and so stay within its reach.
pub fn adopt_orphans() -> io::Result<()> {
    // A caller that ignores SIGCHLD passes that on, and the kernel would then discard every exit status.
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Signals meant for the terminal's or the caller's process group no longer reach this process.
pub fn leave_session() -> io::Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

/// Call it on the main thread: the kernel gives orphans to that one, while tasks are children of their slots.
pub fn reap_orphans() {
    // SAFETY: a null status pointer is allowed.
    while unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG | libc::__WNOTHREAD) } > 0 {}
}

/// For the calling thread.
pub fn block_signals() {
    // SAFETY: `sigfillset` initialises the set before it is read.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
    }
}

/// For the calling thread. A program inherits the signals that its caller had blocked.
pub fn unblock_signals() {
    // SAFETY: `sigemptyset` initialises the set before it is read.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// As `nohup` leaves SIGHUP.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// The most that [`raise_open_files_limit`] can reach.
pub fn open_files_limit() -> u64 {
    getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
}

/// How many attempts this process has descriptors for, while they start, run or sync their files.
pub fn attempts_within_open_files() -> u64 {
    const OWN_FILES: u64 = 20;
    const FILES_PER_ATTEMPT: u64 = 4;
    (open_files_limit().saturating_sub(OWN_FILES) / FILES_PER_ATTEMPT).max(1)
}

pub fn raise_open_files_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current != maximum && setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).is_ok() {
        let [rlim_cur, rlim_max] = [current, maximum].map(|limit| limit.unwrap_or(libc::RLIM_INFINITY));
        INHERITED_FILE_LIMIT.get_or_init(|| libc::rlimit { rlim_cur, rlim_max });
    }
}
