//! The layout of the state folder.
//!
//! ```text
//! runs/7/   the job r7: ledger.db, lock, owner, socket, and origin (a link whose text is the job's origin)
//! head/     the same for the served head; for heads that share a ledger in PostgreSQL, the empty file postgres
//! pool-ID/  the same for the unnamed jobs of a Python or Rust program, while it runs
//! history/  tasks' times and memory in earlier runs
//! join.toml, client.toml, sites.toml
//! ```

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use oarsman_model::JobId;

const POOL: &str = "pool-";

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// `$OARSMAN_DIR`, or else `oarsman` in the user's XDG state folder. Nothing is created yet.
    pub fn from_env() -> io::Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state_home =
            || variable("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let root = variable("OARSMAN_DIR").or_else(|| Some(state_home()?.join("oarsman")));
        Self::at(&root.ok_or_else(|| io::Error::other("there is no home folder; set OARSMAN_DIR"))?)
    }

    pub fn at(root: &Path) -> io::Result<Self> {
        std::path::absolute(root).map(Self)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn head(&self) -> PathBuf {
        self.0.join("head")
    }

    /// It is there when this folder's heads keep their ledger in PostgreSQL.
    pub fn postgres_mark(&self) -> PathBuf {
        self.head().join("postgres")
    }

    pub fn join_file(&self) -> PathBuf {
        self.0.join("join.toml")
    }

    /// What a relay shows its children. A worker looks for it beside its join file.
    pub fn relay_key_beside(join_file: &Path) -> PathBuf {
        join_file.with_file_name("relay.key")
    }

    pub fn client_file(&self) -> PathBuf {
        self.0.join("client.toml")
    }

    /// The folder of the ledger that has this job.
    pub fn folder_of(&self, job: JobId) -> PathBuf {
        match job {
            JobId::Run(number) => self.0.join("runs").join(number.to_string()),
            JobId::Served(_) => self.head(),
        }
    }

    pub fn sites_file(&self) -> PathBuf {
        self.0.join("sites.toml")
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history")
    }

    pub fn pool(&self, id: &str) -> PathBuf {
        self.0.join(format!("{POOL}{id}"))
    }

    /// Those of programs that were killed. A pool without an owner's record is just starting or ending.
    pub fn remove_abandoned_pools(&self) {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        for folder in
            entries.filter(|it| it.file_name().as_bytes().starts_with(POOL.as_bytes())).map(|it| it.path())
        {
            if folder.join("owner").is_symlink()
                && matches!(crate::Owner::claim_briefly(&folder), Ok(crate::Claim::Owned(_)))
            {
                drop(fs::remove_dir_all(folder));
            }
        }
    }

    pub fn ledger_in(folder: &Path) -> PathBuf {
        folder.join("ledger.db")
    }

    /// Makes a folder and its missing parents for the user alone, durably.
    pub fn make_private(folder: &Path) -> io::Result<()> {
        // The last ancestor of a relative path is empty, and names no folder.
        let folder = &std::path::absolute(folder)?;
        let missing = folder.ancestors().take_while(|it| !it.exists()).count();
        DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
    }

    /// Reserves the next id by making its folder, which only one process on any host can do.
    pub fn new_run(&self) -> io::Result<JobId> {
        let runs = self.0.join("runs");
        Self::make_private(&runs)?;
        // The link spares a search, and keeps the ids of cleaned runs from coming back.
        let last =
            fs::read_link(runs.join("last")).ok().and_then(|it| it.to_str()?.parse().ok()).unwrap_or(0);
        for number in last + 1.. {
            let folder = self.folder_of(JobId::Run(number));
            match DirBuilder::new().mode(0o700).create(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made?,
            }
            symlink(number.to_string(), folder.join("last"))?;
            fs::rename(folder.join("last"), runs.join("last"))?;
            return Ok(JobId::Run(number));
        }
        Err(io::Error::other("the state folder has run out of job ids"))
    }

    /// Makes the run the latest of its origin, and its folder durable.
    pub fn publish_run(&self, job: JobId, origin: &[u8]) -> io::Result<()> {
        symlink(OsStr::from_bytes(origin), self.folder_of(job).join("origin"))?;
        sync_folder(&self.0.join("runs"))
    }

    /// Until then its ledger may be half made.
    pub fn is_published(&self, job: JobId) -> bool {
        self.folder_of(job).join("origin").is_symlink()
    }

    /// Oldest first.
    pub fn runs(&self) -> io::Result<Vec<JobId>> {
        let entries = match fs::read_dir(self.0.join("runs")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut runs: Vec<JobId> =
            entries.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok().map(JobId::Run)).collect();
        runs.sort();
        Ok(runs)
    }

    /// In milliseconds since 1970.
    pub fn run_started_at(&self, job: JobId) -> u64 {
        let made = fs::symlink_metadata(self.folder_of(job).join("origin")).and_then(|it| it.modified());
        made.ok().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default().as_millis()
            as u64
    }

    /// The run vanishes in one step, so that nobody finds a part of it.
    pub fn remove_run(&self, job: JobId, owner: crate::Owner) -> io::Result<()> {
        let discarded = self.folder_of(job).with_extension("removed");
        fs::rename(self.folder_of(job), &discarded)?;
        // A network file system keeps a folder for as long as a file in it is open.
        drop(owner);
        fs::remove_dir_all(discarded)
    }

    pub fn run_has_origin(&self, job: JobId, origin: &[u8]) -> bool {
        fs::read_link(self.folder_of(job).join("origin")).is_ok_and(|it| it.as_os_str().as_bytes() == origin)
    }
}

/// Makes the names in a folder durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
