//! Ends a bridge that waits for an absent head, and so does not notice that Python has gone.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

/// A head that is back this soon is still told to end the unnamed jobs.
const GRACE: Duration = Duration::from_secs(10);

/// Dropping the result calls the watchdog off.
pub fn start() -> Sender<()> {
    let (guard, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        while poll(&mut [PollFd::new(&std::io::stdin(), PollFlags::RDHUP)], None) == Err(Errno::INTR) {}
        if dropped.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
            std::process::exit(3);
        }
    });
    guard
}
