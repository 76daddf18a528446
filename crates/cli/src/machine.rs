//! What this machine offers to tasks.

use oarsman::{Error, Result};
use oarsman_model::Amount;
use oarsman_node::worker::WorkerOptions;
use rustix::process::{Resource, getrlimit};

/// The descriptors that `run` needs beside those of its tasks.
const LEAST_FILES: u64 = 20;

pub fn check_open_files() -> Result<()> {
    let Some(limit @ ..LEAST_FILES) = getrlimit(Resource::Nofile).current else { return Ok(()) };
    Err(Error::engine(format!("the limit on open files is {limit}, and oarsman needs {LEAST_FILES}"))
        .with_help("raise it with `ulimit -n 1024`"))
}

/// `slots` is `-j`, which stands in for the number of CPUs.
pub fn worker_options(slots: Option<u32>, named: &[(String, Amount)]) -> Result<WorkerOptions> {
    let mut options = WorkerOptions::detect(slots)?;
    let room = options.capacity.cpus.rounded_up();
    if slots > Some(room) {
        let room = crate::text::count(room, "task");
        crate::text::say!("warning: the limit on open files (`ulimit -Hn`) allows only {room} at once");
    }
    options.capacity.named = named.iter().cloned().collect();
    Ok(options)
}
