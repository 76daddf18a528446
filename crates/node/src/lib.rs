//! The processes of oarsman: drivers that connect its state machines to disks, links and tasks.
//!
//! [`local`] is a head and a worker on one host, [`serve`] a head for many, and [`worker`] a worker for such a
//! head. They decide nothing about tasks themselves; that is the core's job.

mod connection;
pub mod delivery;
mod error;
pub mod following;
mod head;
pub mod history;
mod listening;
pub mod local;
mod ownership;
pub mod printer;
mod repeats;
pub mod serve;
mod sites;
pub mod worker;

pub use connection::Connection;
pub use error::NodeError;
pub use head::{Activity, HeadHandle, Notice, Notify};
pub use ownership::own_folder;

/// A number that no other process will draw.
pub fn random() -> u64 {
    getrandom::u64().expect("the kernel always has random bytes")
}

/// Each process needs only one thread for its links and timers.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()
}

/// Sleeps until a moment of this host's clock, but for a second at most, since timers stand still during suspend.
async fn sleep_toward(moment: oarsman_model::Moment) {
    tokio::time::sleep((moment - oarsman_exec::linux::now()).min(std::time::Duration::from_secs(1))).await;
}
