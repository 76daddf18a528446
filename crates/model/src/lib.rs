//! The words that every part of oarsman shares: ids, jobs, templates and messages.
//!
//! Ledgers and links encode these types with postcard, which stores no names. A new enum variant goes last;
//! any other change to a stored or sent type needs a new format version.

pub mod client;
pub mod heads;
mod ids;
mod inputs;
mod job;
mod progress;
pub mod relay;
mod resources;
mod result;
pub mod runner;
mod scheduling;
pub mod search;
pub mod site;
mod task_set;
pub mod template;
mod time;
pub mod worker;
mod write;

pub use ids::{AttemptId, BlobId, JobId, RequestId, Span, TaskIndex, WorkerId, only, task_number};
pub use inputs::{Inputs, Page, Rows, Source};
pub use job::{Destination, JobRecord, JobSpec, OutputOptions, Repeats, Staging, Work};
pub use progress::{Blame, Change, Halt, Intake, Progress, Spent, TaskState};
pub use resources::{Amount, Resources};
pub use result::{
    Captured, Chunk, FetchedFile, Judged, Outcome, OutputPlace, Stream, TaskResult, Usage, Verdict,
};
pub use scheduling::{CostScale, Estimates, Magnitude, PolicyName, Scheduling, Storage};
use serde::{Deserialize, Serialize};
pub use task_set::{Tally, TaskSet};
pub use time::{LEASE_MARGIN, LEASE_TERM, Moment, calendar_micros, calendar_millis};
pub use write::Write;

/// They may hold passwords, so no child process gets them.
pub const SECRET_VARIABLES: [&str; 3] = ["OARSMAN_LEDGER", "OARSMAN_BROKER", "OARSMAN_GATEWAY"];

/// Call it on every command that is started.
pub fn without_secrets(command: &mut std::process::Command) -> &mut std::process::Command {
    SECRET_VARIABLES.iter().fold(command, |command, name| command.env_remove(name))
}

/// Any message toward a head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    Worker(worker::FromWorker),
    Client(client::Request),
}

/// Any message from a head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    Worker(worker::ToWorker),
    Client(client::Reply),
}
