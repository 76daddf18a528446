//! Creating, opening and copying the SQLite file.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::backup::Backup;
use rusqlite::{Connection, OpenFlags, Params, Row};

use crate::error::{LedgerError, Result};
use crate::{PageCache, sync_folder};

pub const FORMAT_VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"OARS");

pub struct Ledger {
    pub(crate) connection: Connection,
    pub(crate) pages: PageCache,
}

impl Ledger {
    /// The file is no ledger until this returns. Use [`Self::open_or_create`] where a crash could leave it behind.
    pub fn create(path: &Path) -> Result<Self> {
        let ledger = Self::start_empty(path)?;
        // The tables become durable with the first commit, which is when they begin to matter.
        ledger.connection.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL;
             BEGIN; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;",
            include_str!("schema.sql")
        ))?;
        ledger.into_durable()
    }

    pub fn open(path: &Path) -> Result<Self> {
        // SQLite takes an empty file for a new database, and would delete the log beside it.
        if fs::metadata(path)?.len() == 0 {
            return Err(LedgerError::Damaged("the file is empty".into()));
        }
        let ledger = Self::connect(path)?;
        let number = |name| ledger.connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (number("application_id")?, number("user_version")?) {
            (APPLICATION_ID, FORMAT_VERSION) => ledger.into_durable(),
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
            let mut copy = Self::start_empty(draft)?;
            copy.connection.execute_batch("PRAGMA journal_mode = OFF")?;
            Backup::new(&self.connection, &mut copy.connection)?.step(-1)?;
            copy.verify()
        })
    }

    /// Reads every page.
    pub fn verify(&self) -> Result<()> {
        let finding: String = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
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

    fn start_empty(path: &Path) -> Result<Self> {
        // It holds keys and `--env` values. SQLite gives its log the same mode.
        fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
        Self::connect(path)
    }

    fn connect(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.set_prepared_statement_cache_capacity(64);
        // Exclusive from the first read, so that the log needs no shared memory, which network file systems lack.
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY")?;
        Ok(Self { connection, pages: PageCache::default() })
    }

    fn into_durable(self) -> Result<Self> {
        let settings =
            "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608";
        self.connection.execute_batch(settings)?;
        Ok(self)
    }

    /// As [`Self::commit`], but a power loss may undo it until the next commit that is synced.
    pub fn commit_unsynced(&mut self, writes: &[oarsman_model::Write], at: u64) -> Result<()> {
        self.execute("PRAGMA synchronous = NORMAL", [])?;
        let outcome = self.commit(writes, at);
        self.execute("PRAGMA synchronous = FULL", []).and(outcome)
    }

    /// Calls `visit` with each row until it returns false.
    pub(crate) fn scan(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.scan(sql, params, |row| read(row).map(|value| values.push(value)).map(|()| true))?;
        Ok(values)
    }

    pub(crate) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut first = None;
        self.scan(sql, params, |row| read(row).map(|value| first = Some(value)).map(|()| false))?;
        Ok(first)
    }

    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }
}
