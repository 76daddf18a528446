//! Keeps a search's runner informed through its board, from whichever thread has the news.

use std::sync::Arc;

use oarsman_model::search::{Advice, Cost};
use parking_lot::Mutex;

use crate::linux::Board;

/// Advice that comes before the runner has started waits for it.
#[derive(Default)]
pub struct Advisor(Mutex<State>);

#[derive(Default)]
struct State {
    board: Option<Arc<Board>>,
    cutoff: Option<Cost>,
    /// Asked for, and not yet given.
    parts: u16,
    requests: u16,
}

impl Advisor {
    pub fn advise(&self, advice: Advice) {
        self.update(|state| match advice {
            Advice::Cutoff(cutoff) => state.cutoff = Some(cutoff),
            Advice::Split(parts) => {
                state.parts = parts.try_into().unwrap_or(u16::MAX);
                state.requests = state.requests.wrapping_add(1);
            }
        });
    }

    pub(super) fn attach(&self, board: Option<Arc<Board>>) {
        self.update(|state| state.board = board);
    }

    pub(super) fn ask_for_step(&self) {
        self.update(|state| state.requests = state.requests.wrapping_add(1));
    }

    /// The board changes only with a new request, since the runner takes any change for one.
    pub(super) fn note_parts(&self) {
        self.0.lock().parts = 0;
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        let before = (state.requests, state.board.is_some());
        change(&mut state);
        if let Some(board) = &state.board {
            board.set_cutoff(state.cutoff.unwrap_or(Cost::MAX));
            if before != (state.requests, true) {
                board.set_request(u32::from(state.requests) << 16 | u32::from(state.parts));
            }
        }
    }
}
