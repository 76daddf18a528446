//! One head's time as the leader, as its seat and its ledger both see it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use oarsman_model::calendar_millis;
use tokio::sync::watch;

use super::session::{Fault, Line};
use super::{Address, Remote, history};
use crate::database::{Database, Row, values};
use crate::error::Result;
use crate::{Ledger, LedgerError};

pub(super) const OVERTAKEN: &str = "another head has taken over";
pub(super) const BEHIND: &str = "the database has lost commits that were acknowledged";

#[derive(Clone)]
pub struct Term(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub address: Address,
    pub head: u32,
    pub epoch: u64,
    /// The ledger may lack commits of earlier terms.
    pub is_behind: bool,
    /// The count of the ledger's commits, up to the last that was certain.
    pub certain: AtomicU64,
    /// The server that the seat is connected to, or why the term has ended.
    pub server: watch::Sender<Result<usize, String>>,
}

impl Term {
    pub fn epoch(&self) -> u64 {
        self.0.epoch
    }

    /// Whether this is a database that may lack acknowledged commits, such as a replica that was promoted.
    pub fn is_behind(&self) -> bool {
        self.0.is_behind
    }

    /// Call it once. The ledger's calls wait while the database is away, until the term ends.
    pub fn open_ledger(&self) -> Result<Ledger> {
        let mut ledger = Ledger::new(Database::Postgres(Box::new(RefCell::new(Remote::new(self.clone())))));
        if self.0.is_behind {
            ledger.mark_restored(calendar_millis())?;
        }
        Ok(ledger)
    }

    /// Only the first cause is kept.
    pub fn end(&self, cause: &str) {
        self.change(Err(cause.into()));
    }

    /// Why it has ended, if it has.
    pub fn ending(&self) -> Option<String> {
        self.0.server.borrow().clone().err()
    }

    pub async fn ended(&self) -> String {
        drop(self.0.server.subscribe().wait_for(Result::is_err).await);
        self.ending().unwrap_or_default()
    }

    pub(super) fn change(&self, news: Result<usize, String>) {
        self.0.server.send_if_modified(|server| {
            let changes = server.is_ok() && *server != news;
            if changes {
                *server = news;
            }
            changes
        });
    }

    pub(super) fn certain(&self) -> u64 {
        self.0.certain.load(Ordering::SeqCst)
    }

    /// Begins each new session, and returns the count of commits.
    ///
    /// It waits for a transaction that is still under way. Being a write, it also waits until the synchronous
    /// standbys have all that came before it, so that a commit which was in doubt is certain if it is counted.
    pub(super) async fn resume(&self, line: &mut Line) -> Result<u64, Fault> {
        let sql = concat!(
            "UPDATE term SET is_behind = is_behind OR commits < ?3, history = ",
            history!(),
            " WHERE epoch = ?1 AND leader = ?2 RETURNING commits"
        );
        let certain = self.certain();
        let rows = line.query(sql, &values![self.0.epoch, self.0.head, certain]).await?;
        let cause = match rows.first().map(|row| Row::Postgres(row).number(0)).transpose()? {
            Some(commits) if commits >= certain => return Ok(commits),
            Some(_) => BEHIND,
            None => OVERTAKEN,
        };
        self.end(cause);
        Err(LedgerError::Deposed(cause.into()).into())
    }
}
