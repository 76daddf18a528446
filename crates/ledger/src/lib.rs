//! The durable record of oarsman's jobs and results, and the state folder that holds it.
//!
//! A [`Ledger`] is written only by [`Ledger::commit`], read by a starting head through [`Ledger::recover`], and
//! by everyone else through [`Ledger::answer`]. Open a SQLite file only while holding the [`Owner`] of
//! its folder. A ledger in PostgreSQL comes with a [`Term`], which a head wins from its [`Seat`].

mod commit;
mod database;
mod error;
mod jobs;
mod owner;
mod pages;
mod postgres;
mod queries;
mod record;
mod sqlite;
mod state_dir;

pub use database::{FORMAT_VERSION, Ledger};
pub use error::LedgerError;
pub use jobs::{Contents, Token};
pub use owner::{Claim, Owner};
pub use pages::PageCache;
pub use postgres::{Address, Candidate, Roll, Seat, Term};
pub use state_dir::{StateDir, sync_folder};
