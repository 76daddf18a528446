//! One connection to a writable primary, on which a list of statements takes one round trip.

use std::collections::HashMap;
use std::error::Error as _;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::future::poll_immediate;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::error::{Severity, SqlState};

use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Row, Statement};

use super::Address;
use super::address::Server;
use crate::LedgerError;
use crate::database::{Value, values};

/// Once one server has answered, the others have so long to show that they were promoted since.
const HEAD_START: Duration = Duration::from_millis(200);

/// Whatever the server's defaults are. Plans are made once, when tables may be empty, and must use the indexes.
const SETTINGS: &str = "
    SET search_path = oarsman; SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning; SET statement_timeout = 0; SET lock_timeout = 0;
    SET idle_in_transaction_session_timeout = '60s';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SELECT set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)";

/// A head's session holds an advisory lock on its purpose and the head's id, by which others find it.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Seat = 0x4F41_5253,
    Ledger = 0x4F41_5254,
}

pub(super) enum Fault {
    /// The session is of no more use, and a commit may or may not have been stored.
    Lost(String),
    /// The server has stored nothing.
    Refused(LedgerError),
}

pub(super) type Step<'a> = (&'a str, &'a [Value<'a>]);

/// Its calls block, and must come from outside any runtime.
pub(super) struct Session {
    line: Line,
    /// None only while it is dropped.
    runtime: Option<Runtime>,
}

pub(super) struct Line {
    /// Its place in the address.
    pub server: usize,
    /// It grows with each promotion.
    pub timeline: i64,
    client: Client,
    prepared: HashMap<String, Statement>,
    was_warned: Arc<AtomicBool>,
}

impl Session {
    /// To the most recently promoted of `servers` that is writable.
    pub fn open(address: &Address, servers: impl Iterator<Item = usize>) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Fault::Lost(error.to_string()))?;
        match runtime.block_on(find_primary(address, servers)) {
            Ok(line) => Ok(Self { line, runtime: Some(runtime) }),
            Err(fault) => {
                // A name may still be being looked up.
                runtime.shutdown_background();
                Err(fault)
            }
        }
    }

    pub fn line(&self) -> &Line {
        &self.line
    }

    /// Gives up when `abandon` says why.
    pub fn run<T>(
        &mut self,
        abandon: impl Future<Output = String>,
        work: impl AsyncFnOnce(&mut Line) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.runtime.as_ref().expect("it is there until the drop").block_on(async {
            tokio::select! { biased; cause = abandon => Err(Fault::Lost(cause)), done = work(&mut self.line) => done }
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn find_primary(address: &Address, servers: impl Iterator<Item = usize>) -> Result<Line, Fault> {
    let attempt = async |place: usize| {
        let line = tokio::time::timeout(address.connect_timeout(), Line::open(address, place)).await;
        (place, line.unwrap_or_else(|_| Err(Fault::Lost("it does not answer".into()))))
    };
    let mut attempts: FuturesUnordered<_> = servers.map(attempt).collect();
    let (mut lines, mut failures) = (Vec::new(), Vec::new());
    loop {
        let patience = if lines.is_empty() { Duration::MAX } else { HEAD_START };
        match tokio::time::timeout(patience, attempts.next()).await {
            Ok(Some((_, Ok(line)))) => lines.push(line),
            Ok(Some((place, Err(fault)))) => {
                failures.push(format!("at {}, {}", address.servers()[place].name, fault.cause()))
            }
            _ => break,
        }
    }
    failures.sort();
    lines.into_iter().max_by_key(|line| line.timeline).ok_or_else(|| Fault::Lost(failures.join("; ")))
}

impl Line {
    async fn open(address: &Address, place: usize) -> Result<Self, Fault> {
        let (Server { config, .. }, tls) = (&address.servers()[place], address.tls());
        let connect = async |mode| config.clone().ssl_mode(mode).connect(tls.connector.clone()).await;
        let (client, mut connection) = match (connect(tls.modes[0]).await, tls.modes.get(1)) {
            (Err(error), Some(&other)) if may_be_about_tls(&error) => connect(other).await.map_err(|_| error),
            (connected, _) => connected,
        }?;
        let was_warned = Arc::new(AtomicBool::new(false));
        let warning = was_warned.clone();
        tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                warning.fetch_or(matches!(message, AsyncMessage::Notice(_)), Ordering::Relaxed);
            }
        });
        client.batch_execute(SETTINGS).await?;
        let sql = "SELECT ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint
                   WHERE current_setting('transaction_read_only') = 'off'";
        let row = client.query_typed_opt(sql, &[]).await?;
        let timeline = row.ok_or_else(|| Fault::Lost("the server is read-only".into()))?.try_get(0)?;
        // What it said at the login was about no commit.
        was_warned.store(false, Ordering::Relaxed);
        Ok(Self { server: place, timeline, client, prepared: HashMap::new(), was_warned })
    }

    /// Ends this head's earlier session for the purpose, which may hold a transaction open, and takes its place.
    pub async fn identify(&mut self, purpose: Purpose, head: u32) -> Result<(), Fault> {
        self.end_session(purpose, head).await?;
        let sql = "SELECT pg_advisory_lock_shared(?1::int, ?2::int)";
        self.query(sql, &values![purpose as u32, head]).await.map(drop)
    }

    pub async fn end_session(&mut self, purpose: Purpose, head: u32) -> Result<(), Fault> {
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_locks
                   WHERE locktype = 'advisory' AND classid::bigint = ?1 AND objid::bigint = ?2
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        let ended = self.pipeline(&[(sql, &values![purpose as u32, head])]).await;
        // It warns of a session that has just ended by itself.
        self.was_warned.store(false, Ordering::Relaxed);
        ended.map(drop)
    }

    pub async fn script(&self, sql: &str) -> Result<(), Fault> {
        Ok(self.client.batch_execute(sql).await?)
    }

    pub async fn query(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Vec<Row>, Fault> {
        Ok(self.ask(&[(sql, values)]).await?.pop().unwrap_or_default())
    }

    /// The rows of each step. What they commit is then on the disks of the server and of its synchronous standbys.
    pub async fn ask(&mut self, steps: &[Step<'_>]) -> Result<Vec<Vec<Row>>, Fault> {
        let answers = self.pipeline(steps).await?;
        // A commit whose wait for a standby is cancelled succeeds, with nothing but a warning.
        if self.was_warned.load(Ordering::Relaxed) {
            return Err(Fault::Lost("a commit may not have reached the synchronous standby".into()));
        }
        Ok(answers)
    }

    async fn pipeline(&mut self, steps: &[Step<'_>]) -> Result<Vec<Vec<Row>>, Fault> {
        for (sql, values) in steps {
            if !self.prepared.contains_key(*sql) {
                let types: Vec<Type> = values.iter().map(Value::postgres_type).collect();
                let statement = self.client.prepare_typed(&in_dialect(sql), &types).await?;
                self.prepared.insert((*sql).into(), statement);
            }
        }
        let mut requests = Vec::with_capacity(steps.len());
        for (sql, values) in steps {
            // A request is queued by its first poll, and can then end only in a failure, which no COMMIT must follow.
            let mut request = Box::pin(self.client.query_raw(&self.prepared[*sql], *values));
            if let Some(outcome) = poll_immediate(&mut request).await {
                return Err(outcome.err().map_or(Fault::Lost("it answered unasked".into()), Fault::from));
            }
            requests.push(request);
        }
        let mut answers = Vec::with_capacity(steps.len());
        for request in requests {
            answers.push(futures_util::TryStreamExt::try_collect(request.await?).await?);
        }
        Ok(answers)
    }
}

/// PostgreSQL numbers its parameters with `$`, and chooses its indexes itself.
fn in_dialect(sql: &str) -> String {
    let sql = sql.replace('?', "$");
    match sql.split_once("INDEXED BY ") {
        Some((before, after)) => [before, after.trim_start_matches(|it: char| !it.is_whitespace())].concat(),
        None => sql,
    }
}

fn may_be_about_tls(error: &tokio_postgres::Error) -> bool {
    let inner = error.source().and_then(|it| it.downcast_ref::<std::io::Error>()?.get_ref());
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        || inner.is_some_and(|it| it.is::<rustls::Error>())
}

impl Fault {
    pub fn cause(self) -> String {
        match self {
            Self::Lost(cause) | Self::Refused(LedgerError::Server(cause)) => cause,
            Self::Refused(error) => error.to_string(),
        }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(said) = error.as_db_error() else {
            return Self::Lost(error.source().map_or_else(|| error.to_string(), ToString::to_string));
        };
        // Its details are left out, since they may quote a row.
        let (code, message) = (said.code(), said.message().to_owned());
        // The classes of connections, read-only servers, conflicts, resources and operators.
        let may_pass = ["08", "25", "40", "53", "57"].iter().any(|class| code.code().starts_with(class));
        let is_plain_error = said.parsed_severity() == Some(Severity::Error);
        match *code {
            SqlState::DISK_FULL if is_plain_error => Self::Refused(LedgerError::Full),
            _ if may_pass || !is_plain_error => Self::Lost(message),
            // The check of the epoch. A new session finds out why it failed.
            SqlState::NOT_NULL_VIOLATION => Self::Lost(message),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => {
                Self::Refused(LedgerError::Damaged(message))
            }
            _ => Self::Refused(LedgerError::Server(message)),
        }
    }
}

impl From<LedgerError> for Fault {
    fn from(error: LedgerError) -> Self {
        Self::Refused(error)
    }
}

impl Value<'_> {
    fn postgres_type(&self) -> Type {
        if let Self::Number(_) = self { Type::INT8 } else { Type::BYTEA }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Number(number) => number.to_sql(kind, out),
            Self::Text(text) => text.as_bytes().to_sql(kind, out),
            Self::Bytes(bytes) => bytes.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
