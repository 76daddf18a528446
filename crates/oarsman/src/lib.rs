//! Runs very many tasks on whatever machines there are, and loses none of them.
//!
//! A [`Client`] submits jobs to a head and reads their state, and a [`Directory`] finds the head of any job.

mod client;
mod directory;
mod error;

pub use client::{Client, JobState, Status, TaskView, Upload};
pub use directory::Directory;
pub use error::{Error, ErrorKind, Result};
pub use oarsman_model as model;
