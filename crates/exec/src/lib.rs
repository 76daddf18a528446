//! Runs oarsman's tasks as process trees: spawning, output, pausing, ending and staged files.
//!
//! One thread runs one attempt at a time through its [`Slot`]; any other steers it through a [`Control`]. All that
//! is particular to Linux is in [`linux`].

mod capture;
mod control;
mod environment;
pub mod files;
mod leftovers;
pub mod linux;
mod runner;
mod slot;
mod staging;

pub use control::Control;
pub use environment::{Host, JobSite, find_program};
pub use runner::{Advisor, Bundle, Runners};
pub use slot::{Assignment, Sink, Slot};
pub use staging::{FileSource, Scratch};
