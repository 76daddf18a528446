//! The runner's side of the runner protocol, for a typed task.

use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use oarsman_exec::linux::{Board, take_runner_descriptors};
use oarsman_model::TaskIndex;
use oarsman_model::runner::{Frame, MAX_TEXT_BYTES, VERSION, from_runner, to_runner};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Failure, Task};

/// Finished values wait no longer than this for a slow task in their bundle.
const LONGEST_WAIT: Duration = Duration::from_millis(20);
const MOST_UNSENT: usize = 128 * 1024;

struct Outbox {
    socket: UnixStream,
    count: u32,
    values: Vec<u8>,
    is_in_bundle: bool,
}

/// The inputs of consecutive tasks, which can be read only in order.
#[derive(Default)]
struct Pack {
    bytes: Vec<u8>,
    first: TaskIndex,
    next: TaskIndex,
    offset: usize,
}

/// A runner's end of the protocol.
pub(crate) struct Line {
    pub socket: UnixStream,
    pub inbox: BufReader<UnixStream>,
    pub board: Board,
}

impl Line {
    /// Takes the set-up and answers it. None if it failed.
    pub fn open<Setup: DeserializeOwned, T>(
        set_up: impl FnOnce(Setup) -> Result<T, Failure>,
    ) -> io::Result<Option<(Self, T)>> {
        let [socket, board] = take_runner_descriptors()?;
        let (mut socket, board) = (UnixStream::from(socket), Board::map(board.as_fd())?);
        let mut inbox = BufReader::new(socket.try_clone()?);
        let frame = Frame::read(&mut inbox)?;
        if frame.extra != VERSION {
            return Err(io::Error::other(format!(
                "the worker speaks runner protocol {}, and this program {VERSION}",
                frame.extra
            )));
        }
        let setup = frame.read_payload(&mut inbox)?;
        let outcome = guarded(move || set_up(postcard::from_bytes(&setup)?));
        drop(io::stdout().flush());
        match outcome {
            Ok(task) => Frame::new(from_runner::READY)
                .write(&mut socket, &[])
                .map(|()| Some((Self { socket, inbox, board }, task))),
            Err(failure) => send_failure(&mut socket, &failure).map(|()| None),
        }
    }
}

pub(crate) fn send_failure(socket: &mut UnixStream, failure: &Failure) -> io::Result<()> {
    let causes = std::iter::successors(failure.source(), |cause| cause.source());
    let text = causes.fold(failure.to_string(), |text, cause| format!("{text}: {cause}"));
    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    Frame { extra: text.len() as u32, ..Frame::new(from_runner::FAILURE) }.write(socket, &[text.as_bytes()])
}

/// Returns when the worker closes the socket.
pub(super) fn serve<T: Task>() -> io::Result<()> {
    let Some((Line { socket, mut inbox, board }, mut task)) = Line::open(T::set_up)? else { return Ok(()) };
    let outbox = Arc::new(Mutex::new(Outbox { socket, count: 0, values: Vec::new(), is_in_bundle: false }));
    let flusher = start_flusher(outbox.clone())?;
    let mut pack = Pack::default();
    while let Ok(frame) = Frame::read(&mut inbox) {
        let bytes = frame.read_payload(&mut inbox)?;
        if frame.kind == to_runner::PACK {
            pack = Pack { bytes, first: frame.first, next: frame.first, offset: 0 };
            continue;
        }
        outbox.lock().is_in_bundle = true;
        if frame.count > 1 {
            flusher.unpark();
        }
        let mut place = 0;
        while place < frame.count && board.enter(place) {
            let output = guarded(|| task.run(pack.take(frame.first + place)?));
            outbox.lock().put(output)?;
            place += 1;
        }
        let mut outbox = outbox.lock();
        outbox.is_in_bundle = false;
        outbox.flush()?;
        if place < frame.count {
            outbox.send(Frame::new(from_runner::YIELD), &[])?;
        }
    }
    Ok(())
}

fn start_flusher(outbox: Arc<Mutex<Outbox>>) -> io::Result<std::thread::Thread> {
    let flush_while_in_bundle = move || {
        loop {
            std::thread::sleep(LONGEST_WAIT);
            let mut outbox = outbox.lock();
            if outbox.flush().is_err() || !outbox.is_in_bundle {
                drop(outbox);
                std::thread::park();
            }
        }
    };
    Ok(std::thread::Builder::new().spawn::<_, ()>(flush_while_in_bundle)?.thread().clone())
}

#[inline]
pub(crate) fn guarded<V>(work: impl FnOnce() -> Result<V, Failure>) -> Result<V, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or_else(|| panic.downcast_ref::<&str>().copied());
        Err(format!("panicked: {}", text.unwrap_or("for no stated reason")).into())
    })
}

impl Pack {
    #[inline]
    fn take<Input: DeserializeOwned>(&mut self, task: TaskIndex) -> Result<Input, Failure> {
        if task < self.next {
            (self.next, self.offset) = (self.first, 0);
        }
        loop {
            let (input, rest) = postcard::take_from_bytes(&self.bytes[self.offset..])
                .map_err(|error| format!("its input cannot be decoded: {error}"))?;
            self.offset = self.bytes.len() - rest.len();
            self.next += 1;
            if self.next > task {
                return Ok(input);
            }
        }
    }
}

impl Outbox {
    #[inline]
    fn put(&mut self, output: Result<impl serde::Serialize, Failure>) -> io::Result<()> {
        let before = self.values.len();
        let encoded = output.and_then(|output| {
            postcard::to_io(&output, &mut self.values)
                .map(drop)
                .map_err(|error| format!("its result cannot be encoded: {error}").into())
        });
        if let Err(failure) = encoded {
            self.values.truncate(before);
            return self.fail(&failure);
        }
        self.count += 1;
        if self.values.len() >= MOST_UNSENT { self.flush() } else { Ok(()) }
    }

    #[cold]
    fn fail(&mut self, failure: &Failure) -> io::Result<()> {
        self.flush()?;
        send_failure(&mut self.socket, failure)
    }

    fn flush(&mut self) -> io::Result<()> {
        let (count, mut values) = (std::mem::take(&mut self.count), std::mem::take(&mut self.values));
        let sent = if count == 0 {
            Ok(())
        } else {
            self.send(Frame { count, ..Frame::new(from_runner::VALUES) }, &values)
        };
        values.clear();
        values.shrink_to(2 * MOST_UNSENT);
        self.values = values;
        sent
    }

    fn send(&mut self, frame: Frame, payload: &[u8]) -> io::Result<()> {
        // The flusher must not wait for a task that holds the lock of stdout.
        if !self.is_in_bundle {
            drop(io::stdout().flush());
        }
        frame.write(&mut self.socket, &[payload])
    }
}
