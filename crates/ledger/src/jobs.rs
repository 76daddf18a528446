//! Reads jobs back: a checkpoint, then the changes after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use oarsman_model::client::Role;
use oarsman_model::{Change, JobId, JobRecord, JobSpec, PolicyName, Progress, RequestId, WorkerId};
use serde::de::DeserializeOwned;

use crate::Ledger;
use crate::database::values;
use crate::error::{LedgerError, Result};
use crate::record::{decode, job_key, job_of};

pub(crate) const SETTING: &str = "SELECT value FROM named WHERE kind = 'setting' AND name = ?1";
const CACHED_NAMES: usize = 16_384;

/// What a head needs in order to start.
#[derive(Debug, Default)]
pub struct Contents {
    /// None in a ledger that never had a job.
    pub next_job: Option<JobId>,
    /// Jobs that are not retired.
    pub jobs: Vec<JobRecord>,
    /// Retired jobs that those depend on.
    pub parents: Vec<JobRecord>,
    pub workers: Vec<(WorkerId, String)>,
    pub disabled: BTreeSet<String>,
    pub policy: PolicyName,
    pub requests: Vec<(RequestId, Vec<JobId>)>,
    /// Jobs that are left out, each with the cause. Their rows stay as they are.
    pub damaged: Vec<(JobId, String)>,
}

pub struct Token {
    pub name: String,
    pub role: Role,
    pub digest: [u8; 32],
}

impl Ledger {
    /// The setting that no new job's id is below.
    pub const NEXT_JOB: &str = "next job";
    /// The setting that makes the next head wait for leases which the ledger may not know of.
    pub const RESTORED: &str = "restored";
    /// In a ledger that heads share, the settings of [`oarsman_model::client::Store::Sites`].
    pub const SITES: &str = "sites";
    pub const SITE_DEFINITIONS: &str = "site definitions";
    pub(crate) const POLICY: &str = "policy";

    pub fn recover(&self) -> Result<Contents> {
        let mut contents = Contents { next_job: self.next_job()?, ..Contents::default() };
        let under_way = self.all("SELECT id FROM jobs WHERE stage < 2 ORDER BY id", values![], |row| {
            Ok(job_of(row.number(0)?))
        })?;
        contents.jobs = self.sound_jobs(under_way.iter().copied(), &mut contents.damaged)?;
        contents.jobs = std::mem::take(&mut contents.jobs)
            .into_iter()
            .map(|record| self.with_estimates(record))
            .collect();
        contents.policy = self.setting(Self::POLICY)?.unwrap_or_default();
        let mut parents: BTreeSet<JobId> = contents.jobs.iter().flat_map(|job| job.spec.parents()).collect();
        parents.retain(|parent| under_way.binary_search(parent).is_err());
        contents.parents = self.sound_jobs(parents.into_iter(), &mut contents.damaged)?;
        let holders: BTreeSet<WorkerId> =
            contents.jobs.iter().flat_map(|job| job.progress.held.keys().copied()).collect();
        contents.workers =
            holders.into_iter().map(|it| Ok((it, self.worker_name(it)?))).collect::<Result<_>>()?;
        contents.disabled = self.named::<()>("disabled")?.into_iter().map(|(name, ())| name).collect();
        let requests = self.all("SELECT request FROM requests ORDER BY serial", values![], |row| {
            Ok(decode(row, 0, "a request").ok())
        })?;
        contents.requests = requests.into_iter().flatten().collect();
        Ok(contents)
    }

    pub(crate) fn sound_jobs(
        &self,
        ids: impl Iterator<Item = JobId>,
        damaged: &mut Vec<(JobId, String)>,
    ) -> Result<Vec<JobRecord>> {
        let mut records = Vec::new();
        for id in ids {
            match self.job(id) {
                Ok(record) => records.extend(record),
                Err(LedgerError::Damaged(cause)) => damaged.push((id, cause)),
                Err(error) => return Err(error),
            }
        }
        Ok(records)
    }

    pub fn spec(&self, id: JobId) -> Result<Option<Arc<JobSpec>>> {
        Ok(self.submission(id)?.map(|(_, spec)| spec))
    }

    fn submission(&self, id: JobId) -> Result<Option<(u64, Arc<JobSpec>)>> {
        let sql = "SELECT submitted_at, spec FROM jobs WHERE id = ?1";
        self.one(sql, values![job_key(id)], |row| {
            Ok((row.number(0)?, decode(row, 1, "the job's description")?))
        })
    }

    pub fn job(&self, id: JobId) -> Result<Option<JobRecord>> {
        let key = job_key(id);
        let Some((submitted_at, spec)) = self.submission(id)? else { return Ok(None) };
        let checkpoint =
            self.one("SELECT serial, at, progress FROM checkpoints WHERE job = ?1", values![key], |row| {
                Ok((row.number::<i64>(0)?, row.number(1)?, decode(row, 2, "the job's checkpoint")?))
            })?;
        let (serial, mut changed_at, mut progress) =
            checkpoint.unwrap_or((0, submitted_at, Progress::new(&spec.inputs)));
        let sql = "SELECT at, changes FROM journal WHERE job = ?1 AND serial > ?2 ORDER BY serial";
        self.scan(sql, values![key, serial], |row| {
            changed_at = row.number(0)?;
            decode::<Vec<Change>>(row, 1, "a journal entry")?
                .iter()
                .for_each(|change| progress.apply(change));
            Ok(true)
        })?;
        Ok(Some(JobRecord { id, spec, submitted_at, changed_at, progress, estimates: None }))
    }

    /// They are only hints, so a job whose estimates are damaged goes on without them.
    pub fn with_estimates(&self, record: JobRecord) -> JobRecord {
        let sql = "SELECT estimates FROM estimates WHERE job = ?1";
        JobRecord {
            estimates: self
                .one(sql, values![job_key(record.id)], |row| decode(row, 0, "estimates"))
                .ok()
                .flatten(),
            ..record
        }
    }

    pub fn next_job(&self) -> Result<Option<JobId>> {
        let newest = self.one("SELECT id FROM jobs ORDER BY id DESC LIMIT 1", values![], |row| {
            Ok(job_of(row.number(0)?))
        })?;
        Ok(newest.map(JobId::next).max(self.setting(Self::NEXT_JOB)?))
    }

    pub fn setting<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.one(SETTING, values![key], |row| decode(row, 0, key))
    }

    pub fn allocations(&self) -> Result<Vec<oarsman_model::site::Allocation>> {
        Ok(self.named("allocation")?.into_iter().map(|(_, allocation)| allocation).collect())
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self
            .named("token")?
            .into_iter()
            .map(|(name, (role, digest))| Token { name, role, digest })
            .collect())
    }

    fn named<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<(String, T)>> {
        self.all("SELECT name, value FROM named WHERE kind = ?1 ORDER BY name", values![kind], |row| {
            Ok((row.text(0)?, decode(row, 1, kind)?))
        })
    }

    pub(crate) fn worker_name(&self, worker: WorkerId) -> Result<String> {
        if let Some(name) = self.names.borrow().get(&worker) {
            return Ok(name.clone());
        }
        let sql = "SELECT name FROM workers WHERE id = ?1";
        let name = self.one(sql, values![worker.0.cast_signed()], |row| row.text(0))?;
        let mut names = self.names.borrow_mut();
        if names.len() >= CACHED_NAMES {
            names.clear();
        }
        names.extend(name.clone().map(|name| (worker, name)));
        Ok(name.unwrap_or_default())
    }
}
