//! The worker's side of the runner protocol, for one bundle.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use oarsman_model::runner::{self, Frame, Function, Setup, from_runner, to_runner};
use oarsman_model::{
    Captured, Chunk, Outcome, OutputPlace, Span, Stream, TaskResult, Usage, calendar_micros,
};

use super::{Bundle, Runner};
use crate::capture::Captures;
use crate::leftovers::settle;
use crate::linux::{ProcessTable, cpu_time, has_exited, reap};
use crate::slot::outcome_of_signal;
use crate::staging::Blob;
use crate::{Assignment, Sink, Slot};

/// A bundle that takes longer is cut after its present task, so that the rest can run elsewhere.
const LONGEST_BUNDLE: Duration = Duration::from_millis(20);
/// Between cutting a bundle and trusting the board. A runner's write takes nanoseconds to show.
const BOARD_SETTLES: Duration = Duration::from_millis(1);
pub(super) const EXIT_CHECK: Duration = Duration::from_millis(100);
/// For a runner that closed its socket to be seen dead.
const DYING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Exchange<'a> {
    pub work: &'a Assignment<'a>,
    pub sink: &'a mut dyn Sink,
    /// The tasks that have no result yet.
    rest: Span,
    first: u32,
    captures: Captures,
    /// When the runner began with `rest`.
    since: Instant,
    /// The same on the calendar. It is read first, so that one slot's results never seem to overlap.
    started_at: u64,
    /// Kept in the cache until the bundle ends.
    blobs: Vec<Blob>,
}

impl Slot {
    /// Earlier results go to the sink, and the last is returned.
    pub(crate) fn run_bundle(
        &mut self,
        work: &Assignment,
        function: &Function,
        bundle: &Bundle,
        sink: &mut dyn Sink,
    ) -> TaskResult {
        let (rest, first) = (bundle.tasks.clone(), bundle.tasks.start);
        let captures = Captures::new(first, work.attempt.number, false);
        let mut exchange = Exchange {
            work,
            sink,
            rest,
            first,
            captures,
            started_at: calendar_micros(),
            since: Instant::now(),
            blobs: Vec::new(),
        };
        let mut runner = match work.host.runners.take(work.attempt.job, work.gpus) {
            Some(runner) if exchange.adopt(&runner) => runner,
            Some(runner) => {
                work.host.runners.put(runner);
                return exchange.result(1, Outcome::Interrupted);
            }
            None => match self.new_runner(function, &mut exchange) {
                Ok(runner) => runner,
                Err(outcome) => return exchange.not_started(outcome),
            },
        };
        exchange.captures.add_pipes(std::mem::take(&mut runner.pipes));
        let run = if function.search.is_some() { Exchange::run_search } else { Exchange::run };
        match run(&mut exchange, &mut runner, bundle) {
            Ok(result) => {
                exchange.release(runner);
                result
            }
            Err(error) => exchange.charge_death(runner, &error),
        }
    }

    fn new_runner(&mut self, function: &Function, exchange: &mut Exchange) -> Result<Runner, Outcome> {
        let broken = |error: io::Error| Outcome::Broken(error.to_string());
        let setup = match &function.setup {
            Setup::Inline(bytes) => bytes.clone(),
            Setup::Sent(name) => {
                exchange.work.blob(name).and_then(|blob| std::fs::read(&blob.path)).map_err(broken)?
            }
        };
        let mut runner =
            self.start_runner(exchange.work, function, &mut exchange.captures).map_err(broken)??;
        match exchange.set_up(&mut runner, &setup) {
            Ok(None) => {
                exchange.work.site.has_had_runner.store(true, Ordering::Relaxed);
                runner.cpu_seen = cpu_time(runner.pid);
                Ok(runner)
            }
            Ok(Some(cause)) => {
                exchange.bury(runner, &io::Error::other("it refused its set-up"));
                Err(Outcome::Raised(cause))
            }
            Err(error) => Err(exchange.bury(runner, &error)),
        }
    }
}

impl Exchange<'_> {
    /// Puts a runner under the attempt's control, unless the attempt was stopped.
    fn adopt(&self, runner: &Runner) -> bool {
        self.work
            .control
            .leave_to_start()
            .map(|mut state| state.leader = Some((runner.pid, runner.started)))
            .is_some()
    }

    fn release(&mut self, mut runner: Runner) {
        runner.pipes = self.captures.take_pipes();
        loop {
            let mut state = self.work.control.state();
            if state.is_stopped || runner.is_spent {
                state.leader = None;
                drop(state);
                return runner.kill();
            } else if !state.is_paused {
                state.leader = None;
                return self.work.host.runners.put(runner);
            }
            // Nothing would wake it once this attempt is over.
            drop(state);
            self.work.control.resume(&ProcessTable::fresh());
        }
    }

    /// Returns the runner's own words if it fails.
    fn set_up(&mut self, runner: &mut Runner, setup: &[u8]) -> io::Result<Option<String>> {
        Frame { extra: runner::VERSION, ..Frame::new(to_runner::SETUP) }
            .write(runner.socket.get_mut(), &[setup])?;
        loop {
            match self.next_frame(runner, EXIT_CHECK)? {
                None => {}
                Some(Frame { kind: from_runner::READY, len: 0, .. }) => return Ok(None),
                Some(frame @ Frame { kind: from_runner::FAILURE, .. }) => {
                    return read_text(runner, frame, frame.extra.into()).map(Some);
                }
                Some(frame) => return Err(violation(frame)),
            }
        }
    }

    fn run(&mut self, runner: &mut Runner, bundle: &Bundle) -> io::Result<TaskResult> {
        runner.board.begin(self.rest.len() as u32);
        let mut message = Vec::new();
        if runner.pack.replace(bundle.first) != Some(bundle.first) {
            Frame::about(to_runner::PACK, bundle.first..bundle.first + bundle.pack.len() as u32)
                .write(&mut message, &[bundle.pack.packed_bytes()])?;
        }
        Frame { extra: self.work.attempt.number, ..Frame::about(to_runner::RUN, self.rest.clone()) }
            .write(&mut message, &[])?;
        runner.socket.get_mut().write_all(&message)?;
        (self.started_at, self.since) = (calendar_micros(), Instant::now());
        let mut cut_at = Some(self.since + LONGEST_BUNDLE);
        let mut may_yield = false;
        loop {
            let patience = cut_at.map_or(EXIT_CHECK, |at| at.saturating_duration_since(Instant::now()));
            if patience.is_zero() {
                runner.board.stop_at(1);
                std::thread::sleep(BOARD_SETTLES);
                let end = self.current_task(runner) + 1;
                (cut_at, may_yield) = (None, end < self.rest.end);
                self.rest.end = end;
                self.sink.narrowed(end);
                continue;
            }
            let Some(frame) = self.next_frame(runner, patience)? else { continue };
            let mut result = self.read_result(runner, frame)?;
            if frame.kind == from_runner::YIELD {
                return Ok(result);
            }
            runner.note_usage(&mut result, cut_at.is_none());
            if self.rest.is_empty() {
                if may_yield {
                    await_yield(runner);
                }
                return Ok(result);
            }
            self.sink.progressed(result);
        }
    }

    fn current_task(&self, runner: &Runner) -> u32 {
        self.first.saturating_add(runner.board.place()).clamp(self.rest.start, self.rest.end - 1)
    }

    /// None if there is nothing for the caller yet.
    pub fn next_frame(&mut self, runner: &mut Runner, patience: Duration) -> io::Result<Option<Frame>> {
        let is_buffered = !runner.socket.buffer().is_empty();
        if !self.captures.pump_until(
            runner.socket.get_ref().as_fd(),
            if is_buffered { Duration::ZERO } else { patience },
            self.sink,
        ) && !is_buffered
        {
            // A child that it forked may keep the socket open.
            return if has_exited(runner.pid) { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(None) };
        }
        let frame = Frame::read(&mut runner.socket)?;
        if frame.kind != from_runner::NEED {
            return Ok(Some(frame));
        }
        let blob = self.work.blob(read_text(runner, frame, frame.len)?.as_bytes())?;
        Frame::new(to_runner::BLOB).write(runner.socket.get_mut(), &[blob.path.as_os_str().as_bytes()])?;
        self.blobs.push(blob);
        Ok(None)
    }

    pub fn read_result(&mut self, runner: &mut Runner, frame: Frame) -> io::Result<TaskResult> {
        let (count, outcome, len) = match frame.kind {
            from_runner::VALUES if (1..=self.rest.len() as u32).contains(&frame.count) => {
                (frame.count, Outcome::SUCCESS, frame.len)
            }
            from_runner::FAILURE => (
                1,
                Outcome::Raised(read_text(runner, frame, frame.extra.into())?),
                frame.len - u64::from(frame.extra),
            ),
            from_runner::YIELD if frame.len == 0 && self.rest.start > self.first => {
                (0, Outcome::Interrupted, 0)
            }
            _ => return Err(violation(frame)),
        };
        let mut value = Captured { len, tail: Vec::new() };
        let mut place = OutputPlace {
            task: self.rest.start,
            attempt: self.work.attempt.number,
            stream: Stream::VALUE,
            offset: 0,
        };
        loop {
            let part = Frame { len: (len - place.offset).min(Chunk::MAX_BYTES as u64), ..frame };
            value.tail = part.read_payload(&mut runner.socket)?;
            if place.offset + part.len == len {
                return Ok(TaskResult { value, ..self.result(count, outcome) });
            }
            self.sink.output(Chunk { place, bytes: std::mem::take(&mut value.tail) });
            place.offset += part.len;
        }
    }

    /// For the next `count` tasks, with all that was printed since the last result.
    fn result(&mut self, count: u32, outcome: Outcome) -> TaskResult {
        let (task, attempt) = (self.rest.start, self.work.attempt.number);
        self.rest.start += count;
        let mut next = Captures::new(self.rest.start, attempt, false);
        next.add_pipes(self.captures.take_pipes());
        let [stdout, stderr] = std::mem::replace(&mut self.captures, next).finish(self.sink);
        let usage = Usage {
            started_at: self.started_at,
            wall_micros: self.since.elapsed().as_micros() as u64,
            ..Usage::default()
        };
        (self.started_at, self.since) = (calendar_micros(), Instant::now());
        TaskResult { count, usage, stdout, stderr, ..TaskResult::bare(task, attempt, outcome) }
    }

    /// A job that has never had a runner here cannot run here. Otherwise the fault is as passing as any task's.
    fn not_started(&mut self, outcome: Outcome) -> TaskResult {
        let is_explained = matches!(outcome, Outcome::Raised(_));
        let mut result = self.result(
            1,
            match outcome {
                _ if self.work.control.is_stopped() => Outcome::Interrupted,
                _ if self.work.site.has_had_runner.load(Ordering::Relaxed) => {
                    Outcome::Broken(format!("its runner did not start: {outcome}"))
                }
                _ => Outcome::NotSetUp(outcome.to_string()),
            },
        );
        if is_explained {
            result.stderr = Captured::default();
        }
        result
    }

    /// The task on the board fails. Those before it lost their values, and run again.
    fn charge_death(&mut self, runner: Runner, error: &io::Error) -> TaskResult {
        runner.board.stop_at(0);
        // A runner goes on after a bad frame, which stood where the next result was due.
        let is_violation = error.kind() == io::ErrorKind::InvalidData;
        let finished = if is_violation { 0 } else { self.current_task(&runner) - self.rest.start };
        let outcome = self.bury(runner, error);
        if finished == 0 {
            return self.result(1, outcome);
        }
        let mates = self.result(finished, Outcome::Interrupted);
        let stderr = Captured { len: 0, tail: mates.stderr.tail.clone() };
        self.sink.progressed(mates);
        TaskResult { stderr, ..self.result(1, outcome) }
    }

    /// Ends the runner's whole tree, and returns why it died.
    fn bury(&mut self, runner: Runner, error: &io::Error) -> Outcome {
        let control = self.work.control;
        let has_hung_up = matches!(
            error.kind(),
            io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
        );
        let since = Instant::now();
        while has_hung_up && !has_exited(runner.pid) && since.elapsed() < DYING_TIME {
            self.captures.pump(Duration::from_millis(1), self.sink);
        }
        let exit = reap(runner.pid, false);
        let by_signal = exit.as_ref().and_then(|exit| outcome_of_signal(self.work, exit.status));
        let was_stopped = control.is_stopped();
        control.kill(&ProcessTable::fresh());
        if exit.is_none() {
            reap(runner.pid, true);
        }
        settle(control, &mut self.captures, true, self.sink);
        let mut state = control.state();
        (state.leader, state.is_stopped) = (None, was_stopped);
        match exit.and_then(|exit| exit.status.code()) {
            _ if was_stopped => Outcome::Interrupted,
            Some(code) => Outcome::RunnerExited(code),
            None if has_hung_up => by_signal
                .unwrap_or_else(|| Outcome::Broken("its runner closed the socket to the worker".into())),
            None => Outcome::Broken(error.to_string()),
        }
    }
}

/// The first `len` bytes of the frame's payload.
fn read_text(runner: &mut Runner, frame: Frame, len: u64) -> io::Result<String> {
    if len > frame.len.min(runner::MAX_TEXT_BYTES as u64) {
        return Err(violation(frame));
    }
    Ok(String::from_utf8_lossy(&Frame { len, ..frame }.read_payload(&mut runner.socket)?).into())
}

pub(super) fn violation(frame: Frame) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its runner broke the protocol with {frame:?}"))
}

/// A runner that stops short of its bundle says so. All tasks have their results, so one that does not is just ended.
fn await_yield(runner: &mut Runner) {
    if !matches!(Frame::read(&mut runner.socket), Ok(Frame { kind: from_runner::YIELD, len: 0, .. })) {
        runner.is_spent = true;
    }
}
