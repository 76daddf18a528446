//! What this machine offers to tasks.

use oarsman::{Error, Result};
use oarsman_exec::linux::{Machine, attempts_within_open_files, host_name};
use oarsman_model::{Amount, Resources};
use oarsman_node::worker::WorkerOptions;
use rustix::process::{Resource, getrlimit};

/// The descriptors that `run` needs beside those of its tasks.
const LEAST_FILES: u64 = 20;
/// Each slot is a thread.
const MOST_SLOTS: u32 = 10_000;

pub fn check_open_files() -> Result<()> {
    let Some(limit @ ..LEAST_FILES) = getrlimit(Resource::Nofile).current else { return Ok(()) };
    Err(Error::engine(format!("the limit on open files is {limit}, and oarsman needs {LEAST_FILES}"))
        .with_help("raise it with `ulimit -n 1024`"))
}

/// `slots` is `-j`, which stands in for the number of CPUs.
pub fn worker_options(slots: Option<u32>, named: &[(String, Amount)]) -> Result<WorkerOptions> {
    if slots > Some(MOST_SLOTS) {
        return Err(Error::invalid(format!("-j can be at most {MOST_SLOTS}")));
    }
    let Machine { cpus, memory, gpu_variable, gpus } = Machine::detect();
    let room = attempts_within_open_files().min(MOST_SLOTS.into()) as u32;
    if slots > Some(room) {
        let room = crate::text::count(room, "task");
        crate::text::say!("warning: the limit on open files (`ulimit -Hn`) allows only {room} at once");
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
