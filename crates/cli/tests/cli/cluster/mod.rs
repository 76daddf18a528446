//! `serve`, `worker` and their clients.

mod access;
mod backup;
mod dependencies;
mod files;
mod full_disk;
pub mod harness;
mod head_faults;
mod hooks;
mod job_files;
mod partitions;
mod pool;
mod resources;
mod worker_faults;
