//! What is durable: the writes that the simulated disk has taken, and what a head reads back from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarsman_core::head::Recovered;
use oarsman_model::site::Allocation;
use oarsman_model::{
    Change, Estimates, JobId, JobRecord, JobSpec, OutputPlace, PolicyName, Progress, RequestId, WorkerId,
    Write,
};

use crate::trees::{RunId, author_of};

pub(crate) struct StoredJob {
    pub spec: Arc<JobSpec>,
    checkpoint: Progress,
    changes: Vec<Change>,
    /// With every change since the job began applied, and no checkpoint.
    pub progress: Progress,
    pub is_retired: bool,
    /// The run that wrote each chunk.
    pub chunks: BTreeMap<OutputPlace, RunId>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub jobs: BTreeMap<JobId, StoredJob>,
    pub unended: BTreeSet<JobId>,
    pub requests: Vec<(RequestId, Vec<JobId>)>,
    pub disabled: BTreeSet<String>,
    pub allocations: BTreeMap<String, Allocation>,
    last_job: Option<JobId>,
    policy: PolicyName,
    estimates: BTreeMap<JobId, Arc<Estimates>>,
    workers: BTreeMap<WorkerId, String>,
}

impl Ledger {
    pub fn apply(&mut self, write: Write) {
        match write {
            Write::Job { job, spec } if self.jobs.contains_key(&job) => self.job_mut(job).spec = spec,
            Write::Estimates { job, estimates } => drop(self.estimates.insert(job, estimates)),
            Write::Policy(policy) => self.policy = policy,
            Write::Job { job, spec } => {
                let (checkpoint, changes, chunks) =
                    (Progress::new(&spec.inputs), Vec::new(), BTreeMap::new());
                let progress = checkpoint.clone();
                self.jobs.insert(
                    job,
                    StoredJob { spec, checkpoint, changes, progress, is_retired: false, chunks },
                );
                self.last_job = Some(job);
            }
            Write::Change { job, change } => {
                let stored = self.job_mut(job);
                stored.progress.apply(&change);
                stored.changes.push(change);
                if stored.progress.has_ended() {
                    self.unended.remove(&job);
                } else {
                    self.unended.insert(job);
                }
            }
            Write::Checkpoint { job, progress, retired } => {
                let stored = self.job_mut(job);
                (stored.checkpoint, stored.changes, stored.is_retired) = (*progress, Vec::new(), retired);
            }
            Write::Retire(job) => {
                // The job may have been removed or reopened while its hook ran.
                if let Some(stored) = self.jobs.get_mut(&job) {
                    stored.is_retired = stored.progress.has_ended();
                }
            }
            Write::Remove(job) => drop(self.jobs.remove(&job)),
            Write::Chunk { job, chunk, .. } => {
                self.job_mut(job).chunks.insert(chunk.place, author_of(&chunk.bytes));
            }
            Write::Request { request, jobs } => self.requests.push((request, jobs)),
            Write::Worker { worker, name } => drop(self.workers.insert(worker, name)),
            Write::Disabled { name, disabled: true } => drop(self.disabled.insert(name)),
            Write::Disabled { name, disabled: false } => drop(self.disabled.remove(&name)),
            Write::Allocation { tag, allocation: Some(it) } => drop(self.allocations.insert(tag, *it)),
            Write::Allocation { tag, allocation: None } => drop(self.allocations.remove(&tag)),
            // A task's value follows from its index.
            Write::Page { .. } => {}
            other => panic!("the core does not write {other:?}"),
        }
    }

    fn job_mut(&mut self, job: JobId) -> &mut StoredJob {
        self.jobs.get_mut(&job).unwrap_or_else(|| panic!("a write for job {job}, which the ledger lacks"))
    }

    pub fn load(&self, id: JobId) -> Option<JobRecord> {
        let stored = self.jobs.get(&id)?;
        let mut progress = stored.checkpoint.clone();
        stored.changes.iter().for_each(|change| progress.apply(change));
        Some(JobRecord {
            id,
            spec: stored.spec.clone(),
            submitted_at: 0,
            changed_at: 0,
            progress,
            estimates: self.estimates.get(&id).cloned(),
        })
    }

    pub fn recover(&self) -> Recovered {
        let active = self.jobs.iter().filter(|(_, stored)| !stored.is_retired);
        let jobs: Vec<JobRecord> = active.filter_map(|(&id, _)| self.load(id)).collect();
        let parents: BTreeSet<JobId> = jobs.iter().flat_map(|job| job.spec.parents()).collect();
        let is_retired = |id: &JobId| self.jobs.get(id).is_some_and(|stored| stored.is_retired);
        let holders: BTreeSet<&WorkerId> = jobs.iter().flat_map(|job| job.progress.held.keys()).collect();
        Recovered {
            next_job: self.last_job.map_or(JobId::Served(1), JobId::next),
            parents: parents.into_iter().filter(is_retired).filter_map(|id| self.load(id)).collect(),
            workers: holders.into_iter().map(|worker| (*worker, self.workers[worker].clone())).collect(),
            jobs,
            disabled: self.disabled.clone(),
            policy: self.policy,
            requests: self.requests.clone(),
        }
    }
}
