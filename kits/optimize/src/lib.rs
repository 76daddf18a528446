//! Branch and bound for the travelling salesman and the permutation flow shop.
//!
//! Each problem has a reader, a heuristic that gives a [`Start`], and a [`Brancher`]. [`solve`] explores a tree in a
//! plain loop, and the `jobs` feature does so on a pool.

pub mod flowshop;
#[cfg(feature = "jobs")]
pub mod jobs;
mod text;
mod tree;
pub mod tsp;

pub use text::{InputError, read_text};
pub use tree::{Brancher, Cost, Explorer, Frontier, Limits, Order, Plain, Solved, Start, solve};
