//! One token's folder, `uploads/NAME` and `jobs/RANDOM/{in,out}`, and what it may hold.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use oarsman::model::JobId;
use oarsman::{Client, JobState, Status};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;
use utoipa::ToSchema;

use crate::{Caller, Outcome, Problem};

/// What a file takes at least, so that empty ones are not free.
const BLOCK: u64 = 4096;

/// For each token.
#[derive(Clone, Copy)]
pub struct Quota {
    pub bytes: u64,
    /// Jobs that have not ended.
    pub jobs: u32,
    /// The rest is for each job.
    pub cpus: u32,
    pub memory: u64,
    pub time: Duration,
}

/// A lock for each token, so that its calls cannot each take the same free room.
#[derive(Default)]
pub(crate) struct Spaces(Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>);

#[derive(Clone)]
pub(super) struct Space {
    root: PathBuf,
    pub quota: Quota,
}

#[derive(Serialize, ToSchema)]
pub(super) struct FileLine {
    pub name: String,
    pub bytes: u64,
}

pub(super) struct Usage {
    /// With the room that is held for the outputs of active jobs.
    pub bytes: u64,
    pub active_jobs: u32,
    pub kept_jobs: usize,
}

impl Quota {
    /// What one job may write.
    pub fn output_bytes(&self) -> u64 {
        self.bytes / 2 / u64::from(self.jobs.max(1))
    }
}

impl Space {
    /// A later token of the same name gets another.
    pub fn of(caller: &Caller) -> Self {
        let name: String = caller.name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let digest = blake3::hash(caller.token.as_deref().unwrap_or_default().as_bytes()).to_hex();
        let options = &caller.service.options;
        Self {
            root: options.directory.state.root().join(format!("kits/{name}-{digest:.24}")),
            quota: options.quota,
        }
    }

    /// Hold it while the folder changes.
    pub async fn lock(&self, caller: &Caller) -> OwnedMutexGuard<()> {
        let lock = caller.service.spaces.0.lock().entry(self.root.clone()).or_default().clone();
        lock.lock_owned().await
    }

    pub fn uploads(&self) -> Outcome<PathBuf> {
        self.folder("uploads")
    }

    pub fn folder(&self, name: &str) -> Outcome<PathBuf> {
        let folder = self.root.join(name);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(folder)
    }

    /// Newest first. A job's origin is its folder.
    pub fn jobs(&self, client: &mut Client) -> Outcome<Vec<(PathBuf, Status)>> {
        let mut jobs = Vec::new();
        for entry in fs::read_dir(self.folder("jobs")?)? {
            let folder = entry?.path();
            if let Some(record) = client.latest(folder.as_os_str().as_bytes())? {
                jobs.push((folder, client.status_of(record)?));
            }
        }
        jobs.sort_by_key(|(_, status)| std::cmp::Reverse(status.record.id));
        Ok(jobs)
    }

    pub fn job(&self, client: &mut Client, job: JobId) -> Outcome<(PathBuf, Status)> {
        let found = self.jobs(client)?.into_iter().find(|(_, status)| status.record.id == job);
        found.ok_or_else(|| Problem::not_found(format!("this token has no kit job {job}")))
    }

    /// Needs the lock. It first removes what a crash or `oarsman clean` has left without an owner.
    pub fn usage(&self, client: &mut Client) -> Outcome<Usage> {
        let jobs = self.jobs(client)?;
        fs::remove_dir_all(self.folder("drafts")?)?;
        for entry in fs::read_dir(self.folder("jobs")?)? {
            let folder = entry?.path();
            if jobs.iter().all(|(known, _)| *known != folder) {
                fs::remove_dir_all(folder)?;
            }
        }
        let active_jobs = jobs.iter().filter(|(_, status)| status.state != JobState::Ended).count() as u32;
        let stored: u64 = files_in(&self.root).iter().map(|file| file.bytes.max(BLOCK)).sum();
        let held = u64::from(active_jobs) * self.quota.output_bytes();
        Ok(Usage { bytes: stored + held, active_jobs, kept_jobs: jobs.len() })
    }

    pub fn over_quota(&self, status: StatusCode, cause: &str) -> Problem {
        Problem::new(status, format!("{cause}, and this token's quota is {} bytes", self.quota.bytes))
            .with_help("delete uploads or kit jobs that are no longer needed")
    }
}

/// Below the folder, by name. Links are not followed.
pub(super) fn files_in(folder: &Path) -> Vec<FileLine> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let describe = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(folder).ok()?.to_str()?.into();
        Some(FileLine { name, bytes: entry.metadata().ok().filter(fs::Metadata::is_file)?.len() })
    };
    entries.filter_map(describe).collect()
}
