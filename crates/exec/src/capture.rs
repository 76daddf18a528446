//! Reads an attempt's pipes. Short output stays with the result; long or slow output goes ahead in chunks.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use oarsman_model::{Captured, Chunk, OutputPlace, Stream};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Sink;

/// Output that has waited so long goes ahead, so that `logs` shows a running task.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const FIRST_READ: usize = 512;
const READS_TO_EMPTY_A_PIPE: usize = 10;

pub(crate) struct Capture {
    pipe: Option<OwnedFd>,
    /// Of the first byte of `unsent`.
    place: OutputPlace,
    unsent: Vec<u8>,
    unsent_since: Option<Instant>,
    /// The end of what was sent.
    last_sent: Vec<u8>,
}

/// An attempt's stdout and stderr.
pub(crate) struct Captures {
    streams: [Capture; 2],
    by_line: bool,
}

impl Captures {
    pub fn new(task: u32, attempt: u32, by_line: bool) -> Self {
        let streams = [Stream::STDOUT, Stream::STDERR].map(|stream| Capture {
            pipe: None,
            place: OutputPlace { task, attempt, stream, offset: 0 },
            unsent: Vec::new(),
            unsent_since: None,
            last_sent: Vec::new(),
        });
        Self { streams, by_line }
    }

    pub fn add_pipes(&mut self, pipes: [Option<OwnedFd>; 2]) {
        self.streams
            .iter_mut()
            .zip(pipes)
            .filter(|(_, pipe)| pipe.is_some())
            .for_each(|(capture, pipe)| capture.pipe = pipe);
    }

    pub fn take_pipes(&mut self) -> [Option<OwnedFd>; 2] {
        self.streams.each_mut().map(|capture| capture.pipe.take())
    }

    pub fn are_open(&self) -> bool {
        self.streams.iter().any(|capture| capture.pipe.is_some())
    }

    /// Waits up to `patience` for output and takes what there is. Returns whether a pipe had news.
    pub fn pump(&mut self, patience: Duration, sink: &mut dyn Sink) -> bool {
        self.pump_beside(None, patience, sink).0
    }

    /// Returns whether `socket` can be read. By then, what was printed before it was written to has been taken.
    pub fn pump_until(&mut self, socket: BorrowedFd, patience: Duration, sink: &mut dyn Sink) -> bool {
        let (mut has_news, is_readable) = self.pump_beside(Some(socket), patience, sink);
        // A thread that never stops printing must not hold the socket up.
        for _ in 0..READS_TO_EMPTY_A_PIPE {
            has_news = has_news && is_readable && self.pump(Duration::ZERO, sink);
        }
        is_readable
    }

    /// Returns whether a pipe had news, and whether the socket has.
    fn pump_beside(
        &mut self,
        socket: Option<BorrowedFd>,
        patience: Duration,
        sink: &mut dyn Sink,
    ) -> (bool, bool) {
        let pipes = self.streams.iter().filter_map(|capture| capture.pipe.as_ref()).map(AsFd::as_fd);
        // The socket is first, so that the pipes are looked at after it.
        let mut polled: Vec<PollFd> =
            socket.into_iter().chain(pipes).map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        _ = poll(&mut polled, Timespec::try_from(patience).ok().as_ref());
        let mut events: Vec<PollFlags> = polled.iter().map(PollFd::revents).collect();
        let is_readable = socket.is_some() && !events.remove(0).is_empty();
        let has_news = events.iter().any(|events| !events.is_empty());
        for (capture, events) in self.streams.iter_mut().filter(|capture| capture.pipe.is_some()).zip(events)
        {
            if events.contains(PollFlags::IN) {
                capture.read(events.contains(PollFlags::HUP));
            } else if !events.is_empty() {
                capture.pipe = None;
            }
            capture.send_if_due(self.by_line, sink);
        }
        (has_news, is_readable)
    }

    /// Adds a line of ours to the attempt's stderr.
    pub fn remark(&mut self, text: &str) {
        let stderr = &mut self.streams[1];
        let is_mid_line = stderr.unsent.last().or(stderr.last_sent.last()).is_some_and(|&byte| byte != b'\n');
        stderr.unsent.extend(format!("{}oarsman: {text}\n", if is_mid_line { "\n" } else { "" }).bytes());
    }

    pub fn finish(self, sink: &mut dyn Sink) -> [Captured; 2] {
        self.streams.map(|mut capture| {
            if capture.unsent.len() + capture.last_sent.len() > Captured::MAX_TAIL {
                capture.send(sink);
            }
            let len = capture.place.offset + capture.unsent.len() as u64;
            Captured { len, tail: [capture.last_sent, capture.unsent].concat() }
        })
    }
}

impl Capture {
    fn read(&mut self, writers_are_gone: bool) {
        let Some(pipe) = &self.pipe else { return };
        let seen = self.place.offset as usize + self.unsent.len();
        self.unsent.reserve_exact(seen.max(FIRST_READ).min(Chunk::MAX_BYTES - self.unsent.len()));
        let room = self.unsent.capacity() - self.unsent.len();
        match rustix::io::read(pipe, spare_capacity(&mut self.unsent)) {
            Ok(read) if read > 0 && (read == room || !writers_are_gone) => {}
            _ => self.pipe = None,
        }
    }

    fn send_if_due(&mut self, by_line: bool, sink: &mut dyn Sink) {
        if self.unsent.is_empty() || (self.pipe.is_none() && self.unsent.len() < Chunk::MAX_BYTES) {
            return;
        }
        let waited = self.unsent_since.get_or_insert_with(Instant::now).elapsed();
        if self.unsent.len() >= Chunk::MAX_BYTES
            || waited >= LONGEST_WAIT
            || (by_line && self.unsent.contains(&b'\n'))
        {
            self.send(sink);
        }
    }

    fn send(&mut self, sink: &mut dyn Sink) {
        let mut bytes = std::mem::take(&mut self.unsent);
        bytes.shrink_to_fit();
        self.last_sent.extend(&bytes[bytes.len().saturating_sub(Captured::LAST_LINES)..]);
        self.last_sent.drain(..self.last_sent.len().saturating_sub(Captured::LAST_LINES));
        let place = self.place;
        self.place.offset += bytes.len() as u64;
        self.unsent_since = None;
        sink.output(Chunk { place, bytes });
    }
}
