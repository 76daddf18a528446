//! Creating, opening and copying the SQLite file.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::backup::Backup;
use rusqlite::types::Assign;
use rusqlite::{Connection, OpenFlags, ToSql, params_from_iter};

use crate::database::{Database, Row, Value};
use crate::error::{LedgerError, Result};
use crate::{FORMAT_VERSION, Ledger, sync_folder};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"OARS");

impl Ledger {
    /// The file is no ledger until this returns. Use [`Self::open_or_create`] where a crash could leave it behind.
    pub fn create(path: &Path) -> Result<Self> {
        let connection = start_empty(path)?;
        // The tables become durable with the first commit, which is when they begin to matter.
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL;
             BEGIN; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;",
            include_str!("schema.sql")
        ))?;
        into_durable(connection)
    }

    pub fn open(path: &Path) -> Result<Self> {
        // SQLite takes an empty file for a new database, and would delete the log beside it.
        if fs::metadata(path)?.len() == 0 {
            return Err(LedgerError::Damaged("the file is empty".into()));
        }
        let connection = connect(path)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (number("application_id")?, number("user_version")?) {
            (APPLICATION_ID, FORMAT_VERSION) => into_durable(connection),
            (APPLICATION_ID, other) => Err(LedgerError::Version(other)),
            _ => Err(LedgerError::Damaged("the file is not an oarsman ledger".into())),
        }
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        if !path.try_exists()? {
            return Self::replace(path, |draft| Self::create(draft).map(drop));
        }
        Self::open(path)
    }

    /// Replaces what is at `path` with a copy of this ledger, once the copy is whole and sound.
    pub fn copy_to(&self, path: &Path) -> Result<Self> {
        Self::replace(path, |draft| {
            let mut copy = start_empty(draft)?;
            copy.execute_batch("PRAGMA journal_mode = OFF")?;
            Backup::new(self.file()?, &mut copy)?.step(-1)?;
            Self::new(Database::Sqlite(copy)).verify()
        })
    }

    /// Reads every page.
    pub fn verify(&self) -> Result<()> {
        let finding: String = self.file()?.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        // A heading comes before the first fault.
        let fault = finding.lines().last().unwrap_or_default();
        if finding == "ok" { Ok(()) } else { Err(LedgerError::Damaged(fault.into())) }
    }

    /// The files that a ledger at `path` may consist of.
    pub fn files(path: &Path) -> [std::path::PathBuf; 2] {
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        [path.into(), log.into()]
    }

    fn replace(path: &Path, write_draft: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let draft = path.with_added_extension("new");
        let remove_draft = || Self::files(&draft).into_iter().for_each(|file| drop(fs::remove_file(file)));
        remove_draft();
        write_draft(&draft).inspect_err(|_| remove_draft())?;
        fs::File::open(&draft)?.sync_all()?;
        let [_, old_log] = Self::files(path);
        drop(fs::remove_file(old_log));
        fs::rename(&draft, path)?;
        sync_folder(path.parent().unwrap_or(path))?;
        Self::open(path)
    }

    /// As [`Self::commit`], but a power loss may undo it until the next commit that is synced.
    pub fn commit_unsynced(&mut self, writes: &[oarsman_model::Write], at: u64) -> Result<()> {
        self.pragma("PRAGMA synchronous = NORMAL")?;
        let outcome = self.commit(writes, at);
        self.pragma("PRAGMA synchronous = FULL").and(outcome)
    }

    /// PostgreSQL has no use for these.
    pub(crate) fn pragma(&self, sql: &str) -> Result<()> {
        match &self.database {
            Database::Sqlite(connection) => scan(connection, sql, Vec::new(), |_| Ok(true)),
            Database::Postgres(_) => Ok(()),
        }
    }

    fn file(&self) -> Result<&Connection> {
        match &self.database {
            Database::Sqlite(connection) => Ok(connection),
            Database::Postgres(_) => Err(LedgerError::Server("it is not a file".into())),
        }
    }
}

fn start_empty(path: &Path) -> Result<Connection> {
    // It holds keys and `--env` values. SQLite gives its log the same mode.
    fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
    connect(path)
}

fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Exclusive from the first read, so that the log needs no shared memory, which network file systems lack.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

fn into_durable(connection: Connection) -> Result<Ledger> {
    let settings =
        "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608";
    connection.execute_batch(settings)?;
    Ok(Ledger::new(Database::Sqlite(connection)))
}

pub(crate) fn scan(
    connection: &Connection,
    sql: &str,
    values: Vec<Value>,
    mut visit: impl FnMut(&Row) -> Result<bool>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.query(params_from_iter(values))?;
    while let Some(row) = rows.next()?
        && visit(&Row::Sqlite(row))?
    {}
    Ok(())
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
            Self::Bytes(bytes) => bytes.to_sql(parameter),
        }
    }
}
