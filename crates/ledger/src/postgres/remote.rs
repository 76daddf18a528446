//! The leader's connection for the ledger. It connects again by itself, and returns from a commit only when its
//! fate is certain, so that no read shows what could still be lost.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use oarsman_model::LEASE_TERM;

use super::Term;
use super::session::{Fault, Line, Purpose, Session, Step};
use crate::LedgerError;
use crate::database::{Row, Value, values};
use crate::error::Result;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A scan fetches about so many bytes at a time, going by the rows that it saw last.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_ROWS: (usize, usize) = (4, 256);

/// Fails unless the epoch is this head's, and the commit has not been stored before.
const FENCE: &str = "UPDATE term SET is_behind = false,
                     commits = CASE WHEN epoch = ?1 AND leader = ?2 AND commits = ?3 THEN commits + 1 END";

pub(crate) type Planned = Vec<(&'static str, Vec<Value<'static>>)>;

pub(crate) struct Remote {
    term: Term,
    session: Option<Session>,
    /// The statements of the transaction that is being put together.
    pub planned: Planned,
    page_rows: HashMap<&'static str, usize>,
}

impl Remote {
    pub(super) fn new(term: Term) -> Self {
        Self { term, session: None, planned: Vec::new(), page_rows: HashMap::new() }
    }

    pub fn commit(&mut self, statements: Planned) -> Result<()> {
        let before = self.term.certain();
        let fence = values![self.term.0.epoch, self.term.0.head, before];
        let mut steps: Vec<Step> = vec![("BEGIN", &[]), (FENCE, &fence)];
        steps.extend(statements.iter().map(|(sql, values)| (*sql, &values[..])));
        steps.push(("COMMIT", &[]));
        self.persist(async |line, counted| match counted {
            Some(commits) if commits > before => Ok(()),
            _ => line.ask(&steps).await.map(drop),
        })?;
        self.term.0.certain.store(before + 1, Ordering::SeqCst);
        Ok(())
    }

    pub fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<tokio_postgres::Row>> {
        self.persist(async |line, _| line.query(sql, values).await)
    }

    /// Nobody else writes, so the pages fit together.
    pub fn scan(
        &mut self,
        sql: &'static str,
        mut values: Vec<Value>,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let (given, mut seen) = (values.len(), 0);
        let paged = format!("{sql} LIMIT ?{} OFFSET ?{}", given + 1, given + 2);
        loop {
            let limit = self.page_rows.get(sql).copied().unwrap_or(PAGE_ROWS.0);
            values.splice(given.., values![limit as u64, seen]);
            let rows = self.query(&paged, &values)?;
            let bytes: usize = rows.iter().map(tokio_postgres::Row::raw_size_bytes).sum();
            if let Some(fitting) = (PAGE_BYTES * rows.len()).checked_div(bytes) {
                self.page_rows.insert(sql, fitting.clamp(PAGE_ROWS.0, PAGE_ROWS.1));
            }
            for row in &rows {
                if !visit(&Row::Postgres(row))? {
                    return Ok(());
                }
            }
            if rows.len() < limit {
                return Ok(());
            }
            seen += limit as u64;
        }
    }

    /// On a new session, `request` is told how many commits the ledger has.
    fn persist<T>(&mut self, request: impl AsyncFn(&mut Line, Option<u64>) -> Result<T, Fault>) -> Result<T> {
        let (mut pause, mut first_failure) = (FIRST_PAUSE, None);
        loop {
            let server = self.term.0.server.borrow().clone().map_err(LedgerError::Deposed)?;
            match self.attempt(server, &request) {
                Ok(answer) => return Ok(answer),
                Err(Fault::Refused(error)) => return Err(error),
                // The seat may see nothing wrong, as when the server allows no second connection.
                Err(Fault::Lost(cause))
                    if first_failure.get_or_insert_with(Instant::now).elapsed() > LEASE_TERM =>
                {
                    self.term.end(&format!("it cannot use the ledger: {cause}"))
                }
                Err(Fault::Lost(_)) => std::thread::sleep(pause),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn attempt<T>(
        &mut self,
        server: usize,
        request: &impl AsyncFn(&mut Line, Option<u64>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (term, kept) = (&self.term, self.session.take().filter(|it| it.line().server == server));
        let is_new = kept.is_none();
        let mut session = kept.map_or_else(|| Session::open(&term.0.address, [server].into_iter()), Ok)?;
        // A large request may take any time, so it is the seat that notices a server which has fallen silent.
        let abandon = async {
            drop(term.0.server.subscribe().wait_for(|now| *now != Ok(server)).await);
            "the server has changed".into()
        };
        let answer = session.run(abandon, async |line| {
            if !is_new {
                return request(line, None).await;
            }
            let resumed = async {
                line.identify(Purpose::Ledger, term.0.head).await?;
                term.resume(line).await
            };
            // A commit stays in doubt until this has worked.
            let commits = resumed.await.map_err(|fault| Fault::Lost(fault.cause()))?;
            request(line, Some(commits)).await
        })?;
        self.session = Some(session);
        Ok(answer)
    }
}
