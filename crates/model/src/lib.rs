//! The words that every part of oarsman shares: ids, jobs, templates and messages.

mod inputs;
pub mod template;

pub use inputs::{Inputs, Page, Rows, Source};
