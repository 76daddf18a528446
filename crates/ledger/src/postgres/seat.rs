//! A head's place among those of one ledger. It shows that the head lives, and makes it the leader when told to.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::heads::{HeadState, HeadView, Heads};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::session::{Fault, Line, Purpose, Session};
use super::term::{OVERTAKEN, Shared};
use super::{Address, Term, history};
use crate::database::{Row, values};
use crate::error::Result;
use crate::jobs::SETTING;
use crate::record::{decode, encode};
use crate::{FORMAT_VERSION, LedgerError};

/// A head counts as gone when its connection has closed, or it has not shown itself for so long.
const SILENCE: Duration = Duration::from_secs(4);
const LONGEST_ANSWER: Duration = Duration::from_secs(3);
const NO_ANSWER: &str = "it does not answer, or its commits wait for a synchronous standby that is down";

/// A write, so that a primary whose synchronous standby has been promoted cannot confirm a leader.
const BEAT: &str = "INSERT INTO heads VALUES (?1, ?2, ?3, clock_timestamp())
                    ON CONFLICT (id) DO UPDATE SET seen = excluded.seen";
const ROLL: &str = "
    SELECT epoch, leader, id, description, (seen > clock_timestamp() - ?2 * interval '1 ms' AND id IN (
        SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND classid::bigint = ?1))::int::bigint
    FROM term, heads ORDER BY name";
/// A head that is gone stays listed for a week, since it may come back at the same address.
const FORGET: &str = "DELETE FROM heads WHERE id != ?1 AND (name = ?2 OR seen < now() - interval '7 days')";
/// Only the last leader knows which commits were acknowledged. To any other, a new history is suspect.
const TAKE_OVER: &str = concat!(
    "UPDATE term SET epoch = greatest(epoch, ?3) + 1, leader = ?2, history = ",
    history!(),
    ", is_behind = is_behind OR CASE WHEN epoch = ?3 AND leader = ?2 THEN commits < ?4
                                     ELSE epoch < ?3 OR coalesce(history != ",
    history!(),
    ", false) END WHERE epoch = ?1 RETURNING epoch, commits, is_behind::int::bigint"
);

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub host: String,
    pub port: u16,
    pub rank: i32,
    pub addresses: Vec<String>,
}

impl Candidate {
    /// No two living heads have the same.
    fn key(&self) -> Vec<u8> {
        encode(&(&self.host, self.port, &self.addresses))
    }
}

pub struct Roll {
    pub heads: Heads,
    /// No living head leads, and this one is next; or the ledger names this one, whose term has ended.
    pub is_our_turn: bool,
    leader: u32,
}

/// Each call blocks for some seconds at most, and connects again if the last one failed.
pub struct Seat {
    address: Address,
    id: u32,
    session: Option<Session>,
    /// The highest that any server has shown.
    timeline: i64,
    /// The latest, which may have ended.
    term: Option<Term>,
}

impl Seat {
    /// No other head may draw the same `random`.
    pub fn new(address: Address, random: u64) -> Self {
        Self { address, id: (random >> 33) as u32 | 1, session: None, timeline: 0, term: None }
    }

    /// Makes the ledger if there is none, and says who is there.
    pub fn look(&mut self) -> Result<Heads> {
        let id = self.id;
        self.run(async |line| Ok(read_roll(&line.query(ROLL, &roll_values()).await?, id, false)?.heads))
    }

    /// False for a server that is set to lose commits when its power fails.
    pub fn server_syncs(&mut self) -> Result<bool> {
        let sql = "SELECT WHERE current_setting('fsync') = 'on'";
        self.run(async |line| Ok(!line.query(sql, &[]).await?.is_empty()))
    }

    /// Replaces the heads that had this one's addresses before it.
    pub fn enrol(&mut self, us: &Candidate) -> Result<()> {
        let values = values![self.id, us.key()];
        self.run(async |line| line.query(FORGET, &values).await.map(drop))
    }

    /// Shows that this head lives. If its term has not ended on return, no other head led when this was called.
    pub fn beat(&mut self, us: &Candidate) -> Result<Roll> {
        let (id, values) = (self.id, values![self.id, us.key(), encode(us)]);
        let answers = self.run(async |line| line.ask(&[(BEAT, &values), (ROLL, &roll_values())]).await)?;
        let roll = read_roll(&answers[1], id, self.current_term().is_some())?;
        if let Some(term) =
            self.current_term().filter(|term| (term.epoch(), id) != (roll.heads.epoch, roll.leader))
        {
            term.end(OVERTAKEN);
        }
        Ok(roll)
    }

    /// None if another head has taken over since the roll.
    pub fn take_over(&mut self, roll: &Roll) -> Result<Option<Term>> {
        let (last_epoch, certain) = self.term.as_ref().map_or((0, 0), |term| (term.epoch(), term.certain()));
        let values = values![roll.heads.epoch, self.id, last_epoch, certain];
        let is_another = roll.leader != self.id;
        let (server, rows) = self.run(async |line| {
            // A frozen leader may be in the middle of a transaction, and hold its locks.
            line.end_session(Purpose::Ledger, roll.leader).await?;
            if is_another {
                line.end_session(Purpose::Seat, roll.leader).await?;
            }
            Ok((line.server, line.query(TAKE_OVER, &values).await?))
        })?;
        let Some(row) = rows.first().map(Row::Postgres) else { return Ok(None) };
        self.term = Some(Term(Arc::new(Shared {
            address: self.address.clone(),
            head: self.id,
            epoch: row.number(0)?,
            certain: row.number::<u64>(1)?.into(),
            is_behind: row.number::<u8>(2)? == 1,
            server: watch::Sender::new(Ok(server)),
        })));
        Ok(self.term.clone())
    }

    /// As [`crate::Ledger::setting`], for a head that need not lead.
    pub fn setting<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let rows = self.run(async |line| line.query(SETTING, &values![key]).await)?;
        rows.first().map(|row| decode(&Row::Postgres(row), 0, key)).transpose()
    }

    fn current_term(&self) -> Option<&Term> {
        self.term.as_ref().filter(|term| term.ending().is_none())
    }

    fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Line) -> Result<T, Fault>) -> Result<T> {
        let outcome = self.session.take().map_or_else(|| self.connect(), Ok).and_then(|mut session| {
            let answer = session.run(silence(), work)?;
            self.session = Some(session);
            Ok(answer)
        });
        outcome.map_err(|fault| match fault {
            Fault::Lost(cause) => LedgerError::Server(cause),
            Fault::Refused(error) => error,
        })
    }

    fn connect(&mut self) -> Result<Session, Fault> {
        let mut session = Session::open(&self.address, 0..self.address.servers().len())?;
        let &Line { server, timeline, .. } = session.line();
        if timeline < self.timeline {
            return Err(Fault::Lost(format!(
                "{} is not the primary that was promoted last; if it should be used, restart this head",
                self.address.servers()[server].name
            )));
        }
        self.timeline = timeline;
        session.run(silence(), async |line| {
            line.identify(Purpose::Seat, self.id).await?;
            create_or_check(line).await?;
            if let Some(term) = self.current_term() {
                term.change(Ok(server));
                term.resume(line).await?;
            }
            Ok(())
        })?;
        Ok(session)
    }
}

async fn silence() -> String {
    tokio::time::sleep(LONGEST_ANSWER).await;
    NO_ANSWER.into()
}

async fn create_or_check(line: &mut Line) -> Result<(), Fault> {
    let exists = "SELECT FROM pg_tables WHERE schemaname = 'oarsman' AND tablename = 'term'";
    if line.query(exists, &[]).await?.is_empty() {
        line.script(&format!("BEGIN; SELECT pg_advisory_xact_lock({})", Purpose::Seat as u32)).await?;
        // An administrator may have made the schema, for a role that is not allowed to.
        if line.query("SELECT FROM pg_namespace WHERE nspname = 'oarsman'", &[]).await?.is_empty() {
            line.script("CREATE SCHEMA oarsman").await?;
        }
        if line.query(exists, &[]).await?.is_empty() {
            let first_term = format!("INSERT INTO term VALUES ({FORMAT_VERSION}, 0, 0, 0, false, NULL)");
            line.script(&[include_str!("schema.sql"), &first_term].concat()).await?;
        }
        line.script("COMMIT").await?;
    }
    match &line.query("SELECT format FROM term", &[]).await?[..] {
        [row] => match Row::Postgres(row).number(0)? {
            FORMAT_VERSION => Ok(()),
            other => Err(LedgerError::Version(other).into()),
        },
        _ => Err(LedgerError::Damaged("the table `term` must have one row".into()).into()),
    }
}

fn roll_values() -> Vec<crate::database::Value<'static>> {
    values![Purpose::Seat as u32, SILENCE.as_millis() as u64]
}

fn read_roll(rows: &[tokio_postgres::Row], us: u32, is_leading: bool) -> Result<Roll> {
    let (mut epoch, mut leader, mut all) = (0, 0, Vec::new());
    for row in rows.iter().map(Row::Postgres) {
        (epoch, leader) = (row.number(0)?, row.number(1)?);
        let id: u32 = row.number(2)?;
        let Candidate { host, port, rank, addresses } = decode(&row, 3, "a head's description")?;
        let state = match row.number::<u8>(4)? {
            0 => HeadState::Gone,
            _ if id == leader => HeadState::Leading,
            _ => HeadState::Standby,
        };
        all.push((id, HeadView { host, port, rank, state, addresses }));
    }
    all.sort_by_key(|(_, head)| (head.state, Reverse(head.rank)));
    let is_first = all.first().is_some_and(|(id, head)| *id == us && head.state != HeadState::Gone);
    let heads = Heads { epoch, all: all.into_iter().map(|(_, head)| head).collect() };
    Ok(Roll { heads, is_our_turn: is_first && !is_leading, leader })
}
