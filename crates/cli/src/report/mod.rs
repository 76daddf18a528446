//! The commands that only look.

mod jobs;
mod logs;
pub mod summary;
mod tasks;
mod workers;

pub use jobs::{Jobs, ShowStatus, StatusLine};
pub use logs::{Logs, follow_output};
pub use tasks::Tasks;
pub use workers::{Explain, Workers};
