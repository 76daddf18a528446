//! The runner's side of the runner protocol, for a search.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use oarsman_exec::linux::Board;
use oarsman_model::runner::{Frame, from_runner, to_runner};
use oarsman_model::search::{Counts, Incumbent, Subproblem};

use super::frontier::subproblem;
use super::{Frontier, Goal, Search};
use crate::Failure;
use crate::task::runner::{Line, guarded, send_failure};

/// Returns when the worker closes the socket.
pub(crate) fn serve<S: Search>() -> io::Result<()> {
    let set_up = |(goal, problem): (Goal, S::Problem)| Ok((goal, S::set_up(problem)?));
    let Some((Line { mut socket, mut inbox, board }, (goal, mut search))) = Line::open(set_up)? else {
        return Ok(());
    };
    let mut nodes = Vec::new();
    while let Ok(frame) = Frame::read(&mut inbox) {
        let payload = frame.read_payload(&mut inbox)?;
        if frame.kind == to_runner::PACK {
            nodes = payload;
            continue;
        }
        let outcome = guarded(|| explore(&mut search, goal, &nodes, &board, &mut socket));
        drop(io::stdout().flush());
        match outcome {
            Ok(()) => Frame { count: 1, ..Frame::new(from_runner::VALUES) }.write(&mut socket, &[])?,
            Err(failure) => send_failure(&mut socket, &failure)?,
        }
    }
    Ok(())
}

fn explore<S: Search>(
    search: &mut S,
    goal: Goal,
    nodes: &[u8],
    board: &Board,
    socket: &mut UnixStream,
) -> Result<(), Failure> {
    let (mut frontier, mut answered) = (Frontier::<S>::new(goal, board.cutoff()), 0);
    if !nodes.is_empty() {
        frontier.stack =
            postcard::from_bytes(nodes).map_err(|error| format!("its nodes cannot be decoded: {error}"))?;
    }
    loop {
        frontier.explore(search, |frontier| {
            frontier.cutoff = frontier.cutoff.min(board.cutoff());
            frontier.found.is_some() || board.request() != answered
        });
        // Before any step that was pruned with it.
        if let Some(Incumbent { cost, solution }) = frontier.take_found()? {
            Frame::new(from_runner::SOLUTION)
                .write(socket, &[&cost.to_le_bytes(), &solution.unwrap_or_default()])?;
        }
        frontier.prune(search);
        let (request, left) = (board.request(), frontier.stack.len());
        let parts = usize::from(request as u16);
        // A single node cannot be shared, so a request for parts waits for its children.
        if left == 0 || (request != answered && (parts == 0 || left > 1)) {
            answered = request;
            socket.write_all(&step(search, &mut frontier, parts)?)?;
        }
        if left == 0 {
            return Ok(());
        }
    }
}

fn step<S: Search>(search: &S, frontier: &mut Frontier<S>, parts: usize) -> Result<Vec<u8>, Failure> {
    let mut frames = Vec::new();
    for part in frontier.give_away(parts) {
        let Subproblem { bound, nodes } = subproblem(search, &part)?;
        Frame::new(from_runner::PART).write(&mut frames, &[&bound.to_le_bytes(), &nodes])?;
    }
    let Subproblem { bound, nodes: remainder } = subproblem(search, &frontier.stack)?;
    let Counts { nodes, solutions } = std::mem::take(&mut frontier.counts);
    let numbers = [nodes.to_le_bytes(), solutions.to_le_bytes(), bound.to_le_bytes()];
    Frame::new(from_runner::STEP).write(&mut frames, &[numbers.as_flattened(), &remainder])?;
    Ok(frames)
}
