//! A job's life: created or recovered, grown, cancelled, reopened, ended and forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_model::worker::ToWorker;
use oarsman_model::{
    Change, Halt, Intake, JobId, JobRecord, JobSpec, Page, PolicyName, Progress, Span, TaskSet, WorkerId,
    Write,
};

use super::Dispatcher;
use super::job::Job;
use super::member::Member;
use super::policy;
use super::suspects::Evidence;
use crate::head::{Effect, Mode};

/// Bounds what the ledger replays to open a job.
const CHANGES_PER_CHECKPOINT: u32 = 256;
/// A checkpoint has an entry for each worker that holds tasks, and must not cost more than the changes before it.
const CHANGES_PER_HOLDER: u32 = 8;

impl Dispatcher {
    /// Workers that hold leases are treated as if their links had just dropped.
    pub fn recover(&mut self, jobs: Vec<JobRecord>, parents: Vec<JobRecord>, names: Vec<(WorkerId, String)>) {
        let (names, is_resumed) = (BTreeMap::from_iter(names), self.mode == Mode::Local);
        parents.into_iter().for_each(|parent| self.recall_ended(parent));
        let ids: Vec<JobId> = jobs.iter().map(|record| record.id).collect();
        jobs.into_iter().for_each(|record| self.insert(record));
        for id in ids {
            self.join_parents(id);
            let job = self.job_mut(id);
            job.block(&job.progress.unfinished.clone());
            if is_resumed {
                job.health.forgive(job.progress.spent.attempts);
            }
            for (worker, held) in job.progress.held.clone() {
                if is_resumed {
                    self.lose_job_tasks(id, worker, &held, Evidence::None);
                } else {
                    let name = names.get(&worker).cloned().unwrap_or_default();
                    self.members.entry(worker).or_insert_with(|| Member::unheard(worker, name, self.now));
                    self.set_lanes(id, worker, |_| held.len());
                    self.unheard_leaders.extend((self.jobs[&id].spec.scheduling.nodes > 1).then_some(worker));
                }
            }
            if is_resumed {
                self.change(id, Change::Resumed);
            }
            self.touched.insert(id);
        }
    }

    pub fn recall_ended(&mut self, record: JobRecord) {
        if !self.jobs.contains_key(&record.id) {
            let id = record.id;
            self.insert(record);
            self.job_mut(id).is_closed = true;
            self.forgettable.insert(id);
        }
    }

    fn insert(&mut self, JobRecord { id, spec, progress, estimates, .. }: JobRecord) {
        self.jobs.insert(id, Job::new(spec, progress, self.sharing.next_turn(), self.now));
        match estimates {
            Some(estimates) => self.rank(id, estimates),
            None => self.apply_policy(id),
        }
    }

    /// Without a job, it is the policy of all that name none.
    pub fn set_policy(&mut self, id: Option<JobId>, policy: PolicyName) {
        let Some(id) = id else {
            self.policy = policy;
            self.outbox.write(Write::Policy(policy));
            return self
                .jobs
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|id| self.apply_policy(id));
        };
        let commit = self.outbox.next_commit();
        let job = self.job_mut(id);
        Arc::make_mut(&mut job.spec).scheduling.policy = policy;
        job.last_commit = commit;
        let spec = job.spec.clone();
        self.outbox.write(Write::Job { job: id, spec });
        self.apply_policy(id);
    }

    pub(super) fn apply_policy(&mut self, id: JobId) {
        let of_head = self.policy;
        let job = self.job_mut(id);
        job.policy = policy::choose(
            &job.spec,
            of_head,
            job.ranking.as_ref().is_some_and(|it| !it.estimates.costs.is_empty()),
        );
        if !job.policy.heeds_storage() {
            self.stop_reading(id);
        } else if job.reading.is_none() && !job.progress.has_ended() {
            self.start_reading(id);
        }
        self.touched.insert(id);
    }

    pub fn create(&mut self, id: JobId, spec: JobSpec) {
        let spec = Arc::new(spec);
        self.outbox.write(Write::Job { job: id, spec: spec.clone() });
        self.insert(JobRecord {
            id,
            progress: Progress::new(&spec.inputs),
            spec,
            submitted_at: 0,
            changed_at: 0,
            estimates: None,
        });
        self.join_parents(id);
    }

    pub fn grow(&mut self, id: JobId, pages: Vec<Page>, total: u32, intake: Intake) {
        self.open_subproblems(id, &pages);
        let progress = &self.jobs[&id].progress;
        let (mut lengths, added) = (progress.lengths.clone(), progress.total..total);
        // Nobody can resume a transient job whose head has died, so its inputs may commit while it runs.
        let needs_commit =
            !(pages.is_empty() || self.mode == Mode::Local && self.jobs[&id].spec.is_transient());
        let added_bytes = pages.iter().map(|page| page.rows.weight() as u64).sum();
        for page in pages {
            let first_row = lengths[page.source as usize];
            lengths[page.source as usize] += page.rows.len() as u32;
            self.outbox.write(Write::Page { job: id, first_row, page });
        }
        let is_new = progress.total == 0;
        self.change(id, Change::Grown { lengths, total, intake, added_bytes });
        let job = self.job_mut(id);
        job.block(&added.into());
        // No task runs before its job and its input can be resumed.
        if needs_commit || is_new {
            job.inputs_commit = job.last_commit;
        }
    }

    pub fn cancel(&mut self, id: JobId, tasks: Option<Span>) {
        if tasks.is_none() && !self.jobs[&id].progress.has_ended() {
            self.halt(id, Halt::Cancelled);
        }
        let progress = &self.jobs[&id].progress;
        let cancelled = progress.unfinished.within(tasks.unwrap_or(0..progress.total));
        let holdings = progress.held.iter().map(|(&worker, held)| (worker, held.common(&cancelled)));
        for (worker, held) in holdings.collect::<Vec<_>>() {
            held.spans().for_each(|tasks| self.tell(worker, ToWorker::Cancel { job: id, tasks }));
        }
        for tasks in cancelled.spans() {
            self.job_mut(id).withdraw(tasks.clone());
            self.change(id, Change::Cancelled(tasks));
        }
    }

    /// Returns those of `tasks` that are now cancelled without ever having started, so that asking twice tells the same.
    pub fn withdraw(&mut self, id: JobId, tasks: Vec<Span>, recall: bool) -> Vec<Span> {
        let mut untouched: TaskSet = tasks.into_iter().collect();
        if recall {
            let job = self.job_mut(id);
            job.unwanted = job.unwanted.common(&job.progress.unfinished);
            job.unwanted.insert_all(&untouched.common(&job.progress.unfinished));
            let holders = job.progress.held.iter().filter(|(_, held)| !held.common(&untouched).is_empty());
            for worker in holders.map(|(&worker, _)| worker).collect::<Vec<_>>() {
                self.tell(worker, ToWorker::Recall(id));
            }
        }
        let progress = &self.jobs[&id].progress;
        for tasks in untouched.clone().spans() {
            untouched.remove_all(&progress.attempts.at_least(1, tasks));
        }
        progress.held.values().for_each(|held| untouched.remove_all(held));
        untouched.common(&progress.unfinished).spans().for_each(|tasks| self.cancel(id, Some(tasks)));
        untouched.common(&self.jobs[&id].progress.cancelled).spans().collect()
    }

    /// Cancels what has not started, and lets the rest finish.
    pub(super) fn halt(&mut self, id: JobId, halt: Halt) {
        let progress = &self.jobs[&id].progress;
        if progress.halt.is_some() || (progress.unfinished.is_empty() && !progress.takes_inputs()) {
            return;
        }
        self.change(id, Change::Halted(halt));
        let job = self.job_mut(id);
        let holders: Vec<WorkerId> = job.progress.held.keys().copied().collect();
        for waiting in [&mut job.blocked, &mut job.ready, &mut job.picky].map(std::mem::take) {
            self.job_mut(id).withdraw(0..oarsman_model::TaskIndex::MAX);
            waiting.spans().for_each(|tasks| self.change(id, Change::Cancelled(tasks)));
        }
        holders.into_iter().for_each(|worker| self.tell(worker, ToWorker::Recall(id)));
    }

    pub fn reopen(&mut self, id: JobId, failed: bool) {
        let progress = &self.jobs[&id].progress;
        let reopened = progress.reopenable(failed);
        if reopened.is_empty() && (progress.halt.is_none() || progress.has_ended()) {
            return;
        }
        self.change(id, Change::Reopened { failed });
        let job = self.job_mut(id);
        (job.is_closed, job.inputs_commit) = (false, job.last_commit);
        job.health.forgive(job.progress.spent.attempts);
        job.block(&reopened);
        job.unwanted = TaskSet::default();
        job.family.unreviewed = job.blocked.clone();
        // Those that its ending had doomed wait for it again.
        let dependents = job.family.dependents.clone();
        dependents.into_iter().chain([id]).for_each(|job| self.join_parents(job));
        self.apply_policy(id);
        // Brings the job out of retirement, or the next head would not load it.
        self.checkpoint(id);
    }

    pub fn remove(&mut self, id: JobId) -> Result<(), String> {
        let job = &self.jobs[&id];
        if !job.is_closed {
            return Err(format!("job {id} has not ended; cancel it first"));
        }
        if let Some(dependent) = job.family.dependents.first() {
            return Err(format!("job {dependent} still depends on job {id}"));
        }
        self.jobs.remove(&id);
        self.outbox.write(Write::Remove(id));
        self.removals.insert(id, self.outbox.latest_commit());
        Ok(())
    }

    /// Whether the job is gone although the ledger may still show it.
    pub fn is_being_removed(&self, id: JobId) -> bool {
        self.removals.contains_key(&id)
    }

    fn checkpoint(&mut self, id: JobId) {
        let commit = self.outbox.next_commit();
        let job = self.job_mut(id);
        job.progress.compact();
        (job.changes_since_checkpoint, job.last_commit) = (0, commit);
        let retired = job.progress.has_ended() && job.spec.on_done.is_none();
        let progress = Box::new(job.progress.clone());
        self.outbox.write(Write::Checkpoint { job: id, progress, retired });
    }

    pub(super) fn review_ending(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id).filter(|job| !job.is_closed && job.pool.is_none()) else { return };
        let has_ended = job.progress.has_ended();
        if has_ended
            || job.changes_since_checkpoint
                >= CHANGES_PER_CHECKPOINT.max(CHANGES_PER_HOLDER * job.progress.held.len() as u32)
        {
            self.checkpoint(id);
        }
        if !has_ended {
            return;
        }
        let job = self.job_mut(id);
        job.is_closed = true;
        job.failed_on.clear();
        let (spec, progress) = (job.spec.clone(), Box::new(job.progress.clone()));
        self.tell_to_forget(id);
        self.outbox.push_when_durable(Effect::JobEnded { job: id, spec, progress });
        self.stop_reading(id);
        self.leave_family(id);
        self.forgettable.insert(id);
    }

    pub(super) fn tell_to_forget(&mut self, id: JobId) {
        for worker in self.jobs[&id].health.workers().collect::<Vec<_>>() {
            if self.members.get_mut(&worker).is_some_and(|member| member.knows.remove(&id)) {
                self.tell(worker, ToWorker::Forget(id));
            }
        }
    }

    /// A job leaves memory only when the ledger has all of it, so that loading it again is safe.
    pub fn forget_ended_jobs(&mut self) {
        self.removals.retain(|_, commit| !self.outbox.is_durable(*commit));
        self.forgettable.retain(|id| {
            let Some(job) = self.jobs.get(id).filter(|job| job.is_closed && job.family.dependents.is_empty())
            else {
                return false;
            };
            let is_stored = self.outbox.is_durable(job.last_commit);
            if is_stored {
                self.jobs.remove(id);
            }
            !is_stored
        });
    }
}
