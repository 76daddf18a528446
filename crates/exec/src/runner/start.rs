//! Starts a runner's process.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use oarsman_model::Outcome;
use oarsman_model::runner::{Function, Program};

use super::Runner;
use crate::capture::Captures;
use crate::linux::{Board, own_program};
use crate::slot::Redirections;
use crate::{Assignment, Slot};

const READ_BUFFER: usize = 16 * 1024;

impl Slot {
    /// Gives the runner, or the outcome of an attempt that ended without one.
    pub(super) fn start_runner(
        &mut self,
        work: &Assignment,
        function: &Function,
        captures: &mut Captures,
    ) -> io::Result<Result<Runner, Outcome>> {
        work.host.runners.make_room(work.gpus);
        let sent = if let Program::Sent(name) = &function.program { Some(work.blob(name)?) } else { None };
        let program = match &function.program {
            Program::Named(name) => name.as_slice(),
            _ => sent.as_ref().map_or(own_program(), |blob| &blob.path).as_os_str().as_bytes(),
        };
        let arguments = [program.to_vec()].into_iter().chain(function.arguments.iter().cloned()).collect();
        let ((ours, theirs), (board, board_file)) = (UnixStream::pair()?, Board::create()?);
        let pid = self.launch(
            work,
            arguments,
            &Redirections::default(),
            &[theirs.as_fd(), board_file.as_fd()],
            captures,
        )?;
        Ok(pid.map(|pid| Runner {
            job: work.attempt.job,
            gpus: work.gpus.into(),
            pid,
            started: Instant::now(),
            socket: BufReader::with_capacity(READ_BUFFER, ours),
            board: board.into(),
            pipes: [None, None],
            pack: None,
            cpu_seen: Duration::ZERO,
            is_spent: false,
        }))
    }
}
