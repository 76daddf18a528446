//! Everything that is particular to Linux.

mod board;
mod machine;
mod neighbours;
mod processes;
mod spawn;
mod system;

pub use board::{Board, take_runner_descriptors};
pub use machine::{Machine, MemoryKills, host_name, vitals};
pub use neighbours::Neighbours;
pub use processes::{MARK_VARIABLE, ProcessId, ProcessTable, end_descendants, end_marked, pause_descendants};
pub(crate) use processes::{Process, send};
pub(crate) use spawn::{
    Exit, Program, SpawnError, Spawner, cpu_time, has_exited, peak_kib, reap, stands_still,
};
pub use system::{
    adopt_orphans, attempts_within_open_files, block_signals, is_ignored, leave_session, name_process, now,
    open_files_limit, own_program, raise_open_files_limit, reap_orphans, unblock_signals,
};
