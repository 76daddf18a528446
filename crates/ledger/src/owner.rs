//! Makes sure that a ledger has one owning process, also on a file system whose locks are local to a host.
//!
//! On one host a lock decides, and ends with its process. Across hosts a record does: a symbolic link, which is
//! made exclusively and whole in one step everywhere.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

pub enum Claim {
    Owned(Owner),
    /// A living process on this host has it.
    Busy,
    /// A process on another host has it, or died with it.
    Elsewhere {
        host: String,
        pid: String,
    },
}

pub struct Owner {
    /// The record that this process made, if it made one.
    record: Option<(PathBuf, String)>,
    _lock: File,
}

impl Owner {
    /// For reading. The record of an owner that died stays, since it names what that owner left running.
    pub fn claim_briefly(folder: &Path) -> io::Result<Claim> {
        Self::claim(folder, false, |path, stale| {
            let record = Record::ours("");
            // A full disk must not keep anyone from looking.
            Ok((stale.is_none() && symlink(&record, path).is_ok()).then_some(record))
        })
    }

    /// For running jobs. `end_leftovers` gets the `mark` of an owner that died on this host.
    pub fn claim_for_work(
        folder: &Path,
        mark: &str,
        take_over: bool,
        end_leftovers: impl FnOnce(&str),
    ) -> io::Result<Claim> {
        Self::claim(folder, take_over, |path, stale| {
            if let Some(stale) = stale {
                if !stale.mark.is_empty() {
                    end_leftovers(&stale.mark);
                }
                fs::remove_file(path)?;
            }
            let record = Record::ours(mark);
            symlink(&record, path).map(|()| Some(record))
        })
    }

    fn claim(
        folder: &Path,
        take_over: bool,
        make_record: impl FnOnce(&Path, Option<Record>) -> io::Result<Option<String>>,
    ) -> io::Result<Claim> {
        let lock = File::options().create(true).append(true).open(folder.join("lock"))?;
        let is_locked = match lock.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        let path = folder.join("owner");
        Ok(match Record::read(&path) {
            Some(record) if !(record.is_of_this_host() || take_over && is_locked) => {
                Claim::Elsewhere { host: record.host, pid: record.pid }
            }
            _ if !is_locked => Claim::Busy,
            stale => Claim::Owned(Self {
                record: make_record(&path, stale)?.map(|record| (path, record)),
                _lock: lock,
            }),
        })
    }

    /// False once a process on another host has taken over.
    pub fn still_owns(&self) -> bool {
        self.record.as_ref().is_none_or(|(path, record)| {
            fs::read_link(path).is_ok_and(|it| it.as_os_str() == record.as_str())
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some((path, _)) = self.record.as_ref().filter(|_| self.still_owns()) {
            drop(fs::remove_file(path));
        }
    }
}

struct Record {
    host: String,
    boot: String,
    pid: String,
    mark: String,
}

impl Record {
    fn ours(mark: &str) -> String {
        format!("{} {} {} {mark}", host_name(), boot_id(), std::process::id())
    }

    fn read(path: &Path) -> Option<Self> {
        let text = fs::read_link(path).ok()?.to_string_lossy().into_owned();
        let mut fields = text.split(' ').map(str::to_owned);
        let [host, boot, pid, mark] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        Some(Self { host, boot, pid, mark })
    }

    /// Containers on one kernel differ in name and share their locks; a host that rebooted keeps its name.
    fn is_of_this_host(&self) -> bool {
        self.host == host_name() || (!self.boot.is_empty() && self.boot == boot_id())
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().replace(' ', "_")
}

/// Its first part is enough, and keeps the record so short that it needs no disk block.
fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().chars().take(8).collect()
}
