//! The worker's side of the runner protocol, for one subproblem of a search.

use std::io;
use std::time::{Duration, Instant};

use oarsman_model::TaskResult;
use oarsman_model::runner::{Frame, from_runner, to_runner};
use oarsman_model::search::{Counts, Finding, Incumbent, MAX_STEP_BYTES, Step, Subproblem};

use super::bundle::{EXIT_CHECK, Exchange, violation};
use super::{Bundle, Runner};

/// The time between steps is what a loss repeats, so it stays a small part of the time that the runner has worked.
const SHORTEST_STEP: Duration = Duration::from_millis(100);
const LONGEST_STEP: Duration = Duration::from_secs(10);
const STEPS_PER_AGE: u32 = 200;
/// Large remainders are reported less often.
const TIME_PER_BYTE: Duration = Duration::from_micros(2);

impl Exchange<'_> {
    pub(super) fn run_search(&mut self, runner: &mut Runner, bundle: &Bundle) -> io::Result<TaskResult> {
        let advisor = &self.work.control.advisor;
        runner.board.begin(1);
        advisor.attach(Some(runner.board.clone()));
        let result = self.follow_search(runner, bundle);
        advisor.attach(None);
        result
    }

    fn follow_search(&mut self, runner: &mut Runner, bundle: &Bundle) -> io::Result<TaskResult> {
        let (advisor, attempt) = (&self.work.control.advisor, self.work.attempt);
        Frame::about(to_runner::PACK, bundle.tasks.clone())
            .write(runner.socket.get_mut(), &[bundle.pack.packed_bytes()])?;
        Frame { extra: attempt.number, ..Frame::about(to_runner::RUN, bundle.tasks.clone()) }
            .write(runner.socket.get_mut(), &[])?;
        let (mut serial, mut parts, mut bytes, mut is_done) = (0, Vec::new(), 0, false);
        let mut next_step = Instant::now() + SHORTEST_STEP;
        loop {
            if next_step <= Instant::now() {
                advisor.ask_for_step();
                next_step = Instant::now() + LONGEST_STEP;
            }
            let patience = next_step.saturating_duration_since(Instant::now()).min(EXIT_CHECK);
            let Some(frame) = self.next_frame(runner, patience)? else { continue };
            match frame.kind {
                from_runner::SOLUTION => {
                    let ([cost], solution) = read_numbers(runner, frame, &mut 0)?;
                    self.sink.found(Finding::Solution(Incumbent { cost, solution: Some(solution.into()) }));
                }
                from_runner::PART => {
                    let ([bound], nodes) = read_numbers(runner, frame, &mut bytes)?;
                    parts.push(Subproblem { bound, nodes });
                }
                from_runner::STEP => {
                    let ([nodes, solutions, bound], rest) = read_numbers(runner, frame, &mut bytes)?;
                    if !parts.is_empty() {
                        advisor.note_parts();
                    }
                    let counts =
                        Counts { nodes: nodes.cast_unsigned(), solutions: solutions.cast_unsigned() };
                    is_done = rest.is_empty();
                    let remainder = (!is_done).then_some(Subproblem { bound, nodes: rest });
                    let parts = std::mem::take(&mut parts);
                    self.sink.found(Finding::Step(Step {
                        task: attempt.task,
                        attempt: attempt.number,
                        serial,
                        counts,
                        remainder,
                        parts,
                    }));
                    serial += 1;
                    let pause = (runner.started.elapsed() / STEPS_PER_AGE).clamp(SHORTEST_STEP, LONGEST_STEP);
                    next_step = Instant::now() + pause.max(TIME_PER_BYTE * std::mem::take(&mut bytes) as u32);
                }
                from_runner::VALUES if !is_done => return Err(violation(frame)),
                _ => {
                    let mut result = self.read_result(runner, frame)?;
                    runner.note_usage(&mut result, true);
                    return Ok(result);
                }
            }
        }
    }
}

/// The 64-bit numbers that begin a payload, and the rest of it. `bytes` counts what the step has had.
fn read_numbers<const N: usize>(
    runner: &mut Runner,
    frame: Frame,
    bytes: &mut u64,
) -> io::Result<([i64; N], Vec<u8>)> {
    *bytes = bytes.saturating_add(frame.len);
    if *bytes > MAX_STEP_BYTES as u64 {
        let cause =
            format!("its unexplored nodes or its solution take more than {} MiB", MAX_STEP_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    let mut payload = frame.read_payload(&mut runner.socket)?;
    let numbers = *payload.as_chunks().0.first_chunk::<N>().ok_or_else(|| violation(frame))?;
    payload.drain(..8 * N);
    Ok((numbers.map(i64::from_le_bytes), payload))
}
