//! The dispatcher as a relay's: its jobs are the tasks that it was lent, and its ledger is its parent.
//!
//! Only the head numbers attempts. So whatever may have started here goes up as a result or a loss, and only tasks that
//! are known not to have started are lent twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::relay::{Loss, Past, Relayed};
use oarsman_model::worker::{Claim, FromWorker, Lease, Report, ToWorker};
use oarsman_model::{
    Blame, Change, Intake, JobId, JobSpec, Moment, Progress, Span, TaskIndex, TaskSet, WorkerId,
};

use super::Dispatcher;
use super::job::Job;

/// A job with more lanes lists its running tasks only so often.
const MOST_ALWAYS_LISTED: u32 = 256;
const BETWEEN_LISTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Pool {
    /// The lanes that the parent allows.
    pub grant: u32,
    /// The parent has asked for the unstarted tasks, and lent none since.
    is_recalled: bool,
    /// Tasks that came with a worker, and so without their inputs.
    taken_over: TaskSet,
    /// For tasks that need more than the job asks for.
    pub memory: BTreeMap<TaskIndex, u64>,
    returned: TaskSet,
    lost: Vec<Loss>,
    next_list: Moment,
    /// The parent's list of running tasks is out of date.
    owes_list: bool,
}

impl Job {
    pub fn narrow_grant(&mut self, lanes: u32) {
        self.pool.iter_mut().for_each(|pool| pool.grant = pool.grant.saturating_sub(lanes));
    }

    pub fn widen_grant(&mut self, lanes: u32) {
        self.pool.iter_mut().for_each(|pool| pool.grant += lanes);
    }

    fn pool_mut(&mut self) -> &mut Pool {
        self.pool.as_mut().expect("every job of a relay has a pool")
    }

    /// For tasks that no child holds.
    pub fn let_go(&mut self, tasks: Span) {
        self.withdraw(tasks.clone());
        self.progress.forget(tasks.clone());
        self.failed_on.extract_if(tasks.clone(), |_, _| true).for_each(drop);
        let pool = self.pool_mut();
        pool.memory.extract_if(tasks.clone(), |_, _| true).for_each(drop);
        pool.taken_over.remove(tasks);
    }

    fn give_back(&mut self, tasks: &TaskSet) {
        tasks.spans().for_each(|tasks| self.let_go(tasks));
        self.pool_mut().returned.insert_all(tasks);
    }

    fn waiting(&self) -> TaskSet {
        self.ready.spans().chain(self.picky.spans()).collect()
    }
}

impl Dispatcher {
    pub fn learn(&mut self, id: JobId, spec: Arc<JobSpec>) {
        let (turn, now) = (self.sharing.next_turn(), self.now);
        self.jobs.entry(id).or_insert_with(|| {
            let progress = Progress { intake: Intake::Open, ..Progress::default() };
            Job { pool: Some(Box::default()), ..Job::new(spec, progress, turn, now) }
        });
    }

    pub fn borrow(&mut self, Lease { job: id, tasks, attempt, lanes, memory, past, .. }: Lease) {
        let Some(job) = self.make_room(id, tasks.clone(), attempt) else { return };
        let Past { losses, strikes, failed_on } = past;
        job.progress.losses.add(tasks.clone(), losses as i32);
        job.progress.strikes.add(tasks.clone(), strikes as i32);
        job.failed_on.extend(failed_on.map(|worker| (tasks.start, worker)));
        let needs_more = memory > job.footprint.memory;
        let pool = job.pool_mut();
        pool.memory.extend(tasks.clone().filter(|_| needs_more).map(|task| (task, memory)));
        (pool.grant, pool.is_recalled) = (lanes, false);
        job.make_ready(tasks);
        self.sharing.has_grown = true;
    }

    /// For an attempt that the head has let a worker keep.
    pub(super) fn take_over(&mut self, worker: WorkerId, Claim { job: id, tasks, attempt }: &Claim) {
        if self.job(*id).is_some_and(|(_, it)| !it.holds_attempt(worker, tasks.clone(), *attempt))
            && let Some(job) = self.make_room(*id, tasks.clone(), *attempt)
        {
            job.pool_mut().taken_over.insert(tasks.clone());
            self.change(*id, Change::Lent { worker, tasks: tasks.clone() });
            self.set_lanes(*id, worker, |lanes| lanes);
        }
    }

    /// What this relay knew of the tasks before is out of date.
    fn make_room(&mut self, id: JobId, tasks: Span, attempt: u32) -> Option<&mut Job> {
        if self.jobs.get(&id)?.progress.unfinished.contains_any(tasks.clone())
            || !self.jobs[&id].progress.cancelled.is_empty()
        {
            self.revoke(id, &tasks.clone().into());
        }
        self.touched.insert(id);
        let job = self.job_mut(id);
        job.progress.unfinished.insert(tasks.clone());
        job.progress.attempts.add(tasks, attempt as i32 - 1);
        Some(job)
    }

    /// Drops tasks that are no longer this relay's. A worker that still runs one learns its fate from the head.
    pub fn revoke(&mut self, id: JobId, tasks: &TaskSet) {
        let Some(job) = self.jobs.get(&id) else { return };
        let holdings = job.progress.held.iter().map(|(&worker, held)| (worker, tasks.common(held)));
        for (worker, held) in holdings.filter(|(_, held)| !held.is_empty()).collect::<Vec<_>>() {
            if self.members[&worker].is_relay() {
                held.spans().for_each(|tasks| self.tell(worker, ToWorker::Revoke { job: id, tasks }));
            } else {
                self.close_link(worker);
            }
            self.drop_held(id, worker, &held);
        }
        tasks.spans().for_each(|tasks| self.job_mut(id).let_go(tasks));
        self.touched.insert(id);
    }

    pub(super) fn drop_held(&mut self, id: JobId, worker: WorkerId, tasks: &TaskSet) {
        for tasks in tasks.spans() {
            self.change(id, Change::Returned { worker, tasks: tasks.clone() });
            self.job_mut(id).let_go(tasks);
        }
        self.set_lanes(id, worker, |lanes| lanes);
    }

    /// For tasks that a child never started. Returns those that stay here.
    pub(super) fn keep_unstarted(&mut self, id: JobId, tasks: TaskSet) -> TaskSet {
        let job = self.job_mut(id);
        let mut kept = tasks.common(&job.progress.unfinished);
        let Some(pool) = &job.pool else { return tasks };
        kept.remove_all(&if pool.is_recalled { kept.clone() } else { kept.common(&pool.taken_over) });
        let mut rest = tasks;
        rest.remove_all(&kept);
        job.give_back(&rest);
        kept
    }

    /// Does nothing at the head.
    pub(super) fn pass_loss_up(
        &mut self,
        id: JobId,
        worker: WorkerId,
        tasks: &Span,
        blame: Blame,
        ran: &[(TaskIndex, Duration)],
    ) {
        let lanes =
            self.members.get(&worker).and_then(|it| it.shares.get(&id)).map_or(0, |share| share.lanes);
        let Job { pool: Some(pool), progress, .. } = self.job_mut(id) else { return };
        // The head may be giving the lanes to the worker's new parent just now. Its next lease says how many are left.
        pool.grant = pool.grant.saturating_sub(lanes.min(tasks.len() as u32));
        pool.lost.extend(progress.attempt_runs(tasks.clone()).map(|(tasks, attempt)| {
            let ran = ran.iter().copied().filter(|(task, _)| tasks.contains(task)).collect();
            Loss { tasks, attempt, blame, ran }
        }));
    }

    pub fn recall(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.pool_mut().is_recalled = true;
        let holders: Vec<WorkerId> = job.progress.held.keys().copied().collect();
        holders.into_iter().for_each(|worker| self.tell(worker, ToWorker::Recall(id)));
        self.empty_pool(id);
    }

    pub(super) fn empty_pool(&mut self, id: JobId) {
        let job = self.job_mut(id);
        job.give_back(&job.waiting());
        self.touched.insert(id);
    }

    /// Nothing is lent from now until the parent's next lease.
    pub fn empty_pools(&mut self) {
        for id in self.jobs.keys().copied().collect::<Vec<_>>() {
            let job = self.job_mut(id);
            (job.pool_mut().is_recalled, job.pool_mut().grant) = (true, job.lanes);
            self.empty_pool(id);
        }
    }

    pub fn pass_cancellation_down(&mut self, id: JobId, tasks: Span) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.give_back(&job.waiting().within(tasks.clone()));
        self.touched.insert(id);
        self.cancel(id, Some(tasks));
    }

    /// Gives back the tasks that no child will ever take.
    pub(super) fn review_pool(&mut self, id: JobId) {
        let Some(job @ Job { pool: Some(pool), .. }) = self.jobs.get(&id) else { return };
        self.unreported.insert(id);
        let can_take = |(&worker, member): (&WorkerId, &super::Member)| {
            self.takes_work(member) && member.fits(&job.footprint) && self.objection(id, worker).is_none()
        };
        if job.ready_count() > 0 && (pool.grant == 0 || job.lanes == 0 && !self.members.iter().any(can_take))
        {
            let job = self.job_mut(id);
            job.give_back(&job.waiting());
        }
    }

    /// Children come and go, and lists of running tasks fall due, with no news of the job.
    pub(super) fn touch_pools(&mut self) {
        let needs_look =
            |job: &Job| job.pool.as_ref().is_some_and(|it| it.owes_list || job.ready_count() > 0);
        self.touched.extend(self.jobs.iter().filter(|(_, job)| needs_look(job)).map(|(&id, _)| id));
    }

    pub fn forget(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        for (worker, held) in job.progress.held.clone() {
            self.drop_held(id, worker, &held);
        }
        self.empty_pool(id);
        self.requeue(id);
        self.tell_to_forget(id);
        self.jobs.remove(&id);
    }

    pub fn set_disabled(&mut self, names: BTreeSet<String>) {
        let before = std::mem::replace(&mut self.disabled, names);
        let changed = self.members.iter().filter(|(_, it)| before.contains(&it.name) != self.is_disabled(it));
        for worker in changed.map(|(&worker, _)| worker).collect::<Vec<_>>() {
            self.recall_if_disabled(worker);
        }
        self.has_new_members = true;
        self.tell_relays(&ToWorker::Disabled(self.disabled.clone()));
    }

    /// For each job with news: its lanes, and whether it has no task left to lend.
    pub fn pools_with_news(&self) -> impl Iterator<Item = (u32, bool)> {
        self.unreported.iter().filter_map(|id| self.jobs.get(id)).map(|job| (job.lanes, job.ready.is_empty()))
    }

    /// All that a report says beside results and output.
    pub fn begin_report(&mut self, id: JobId) -> Option<Report> {
        let job = self.jobs.get_mut(&id)?;
        let (mut waiting, is_small) = (job.ready_count(), job.lanes <= MOST_ALWAYS_LISTED);
        let Job { pool: Some(pool), progress, .. } = job else { return None };
        let (mut running, mut running_on) = (Vec::new(), Vec::new());

        pool.owes_list = !is_small && self.now < pool.next_list;
        for (&holder, share) in progress.held.keys().map(|it| (it, &self.members[it].shares[&id])) {
            waiting += share.waiting;
            if !pool.owes_list {
                running.extend(share.running.iter().map(|&(task, started)| (task, self.now - started)));
                running_on.extend(share.runners(holder));
            }
        }
        if !pool.owes_list {
            pool.next_list = self.now + BETWEEN_LISTS;
        }
        let relayed = Relayed { lost: std::mem::take(&mut pool.lost), waiting, running_on };
        let returned = std::mem::take(&mut pool.returned).spans().collect();
        Some(Report {
            returned,
            running: (!pool.owes_list).then_some(running),
            relayed: Some(Box::new(relayed)),
            best: progress.search.best.clone(),
            ..Report::new(id)
        })
    }

    /// For a hello: each job with its lanes, and all that the children hold.
    pub fn claims(&self) -> (Vec<(JobId, u32)>, Vec<Claim>) {
        let claims = self.jobs.iter().flat_map(|(&job, Job { progress, .. })| {
            let held: TaskSet = progress.held.values().flat_map(TaskSet::spans).collect();
            let runs: Vec<_> = held.spans().flat_map(|tasks| progress.attempt_runs(tasks)).collect();
            runs.into_iter().map(move |(tasks, attempt)| Claim { job, tasks, attempt })
        });
        (self.jobs.iter().map(|(&id, job)| (id, job.lanes)).collect(), claims.collect())
    }

    /// Workers go up to the next ancestor, and relays end after theirs have.
    pub fn send_children_away(&mut self) {
        for child in self.links.values().copied().collect::<Vec<_>>() {
            if self.members[&child].is_relay() {
                self.tell(child, ToWorker::Drain);
            } else {
                self.close_link(child);
            }
        }
    }

    pub fn has_children(&self) -> bool {
        self.members.values().any(|member| member.path.is_empty())
    }

    pub(super) fn tell_parent(&mut self, message: FromWorker) {
        if self.is_relay() {
            self.for_parent.push(message);
        }
    }
}
