//! Starts workers at sites, through a batch system or on a plain host, locally or over SSH.
//!
//! A [`Gateway`] runs the allocator's errands. It decides nothing and blocks, within time limits, so a
//! driver gives each one a thread.

mod folder;
mod forward;
mod gateway;
mod host;
mod process;
mod script;
mod ssh;
mod systems;
mod tunnel;
mod validate;

pub use forward::forward;
pub use gateway::{Gateway, Head, JoinText};
pub use script::preview;
pub use validate::check_site;
