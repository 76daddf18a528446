//! A ledger in PostgreSQL, which several heads share.
//!
//! Each head has a [`Seat`]: a connection on which it shows that it lives, sees the others, and takes over. The one
//! that leads has a [`Term`] as well, and a second connection for the ledger itself, whose every transaction checks
//! the term's epoch.

mod address;
mod remote;
mod seat;
mod session;
mod term;
mod tls;

pub use address::Address;
pub(crate) use remote::Remote;
pub use seat::{Candidate, Roll, Seat};
pub use term::Term;

/// An expression whose value changes when a replica is promoted or a dump is restored.
macro_rules! history {
    () => {
        "(left(pg_walfile_name(pg_current_wal_lsn()), 8) || ' ' || 'term'::regclass::oid)"
    };
}
use history;
