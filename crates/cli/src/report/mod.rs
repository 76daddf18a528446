//! The commands that only look.

mod heads;
mod jobs;
mod logs;
mod performance;
pub mod summary;
mod tasks;
mod workers;

pub use heads::Heads;
pub use jobs::{Jobs, ShowStatus};
pub use logs::{Logs, follow_output};
pub use performance::{Figures, Report, figures_of};
pub use tasks::Tasks;
pub use workers::{Explain, Workers, reasons};
