//! What this machine offers to tasks.

use oarsman::{Error, Result};
use oarsman_exec::linux::{Machine, host_name, open_files_limit};
use oarsman_model::{Amount, Resources};
use oarsman_node::worker::WorkerOptions;

/// Descriptors that a worker needs for itself, and for each task while it starts.
const OWN_FILES: u64 = 20;
const FILES_PER_TASK: u64 = 4;
/// Each slot is a thread.
const MOST_SLOTS: u32 = 10_000;

/// `slots` is `-j`, which stands in for the number of CPUs.
pub fn worker_options(slots: Option<u32>, named: &[(String, Amount)]) -> Result<WorkerOptions> {
    if slots > Some(MOST_SLOTS) {
        return Err(Error::invalid(format!("-j can be at most {MOST_SLOTS}")));
    }
    let Machine { cpus, memory, gpu_variable, gpus } = Machine::detect();
    let room =
        (open_files_limit().saturating_sub(OWN_FILES) / FILES_PER_TASK).clamp(1, MOST_SLOTS.into()) as u32;
    if slots > Some(room) {
        crate::text::say!("warning: the limit on open files (`ulimit -Hn`) allows only {room} tasks at once");
    }
    let slots = slots.unwrap_or(cpus).min(room);
    let named = named.iter().cloned().collect();
    Ok(WorkerOptions {
        name: host_name(),
        capacity: Resources {
            cpus: Amount::whole(slots),
            memory,
            gpus: Amount::whole(gpus.len() as u32),
            named,
        },
        gpu_variable,
        gpus,
        default_threads: (cpus / slots).max(1),
        idle_timeout: None,
        time_limit: None,
        cluster: None,
    })
}
