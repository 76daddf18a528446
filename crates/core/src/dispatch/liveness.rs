//! Workers that come, come back, leave or fall silent, and what becomes of their tasks.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::client::{Steering, WorkerState};
use oarsman_model::worker::{Claim, Hello, ToWorker};
use oarsman_model::{
    Change, JobId, LEASE_MARGIN, LEASE_TERM, Moment, Progress, TaskSet, WorkerId, Write, only,
};

use super::Dispatcher;
use super::member::Member;
use super::suspects::Evidence;
use crate::head::{CommitId, Effect, LinkId, Mode};

/// A silent worker keeps a task for a tenth of what it had run beyond this, so that a blip throws no hours away.
const SHORT_TASK: Duration = Duration::from_secs(30);
const LONGEST_GRACE: Duration = Duration::from_secs(30 * 60);
const REMEMBERED_DEPARTURES: usize = 100;

impl Dispatcher {
    pub(super) fn handle_hello(&mut self, link: LinkId, hello: Hello) {
        let (worker, now) = (hello.worker, self.now);
        // It lingered on a link that the worker has given up, and lacks the attempts that started since.
        if self.members.get(&worker).is_some_and(|member| hello.sent < member.greeted) {
            return self.outbox.push(Effect::Close(link));
        }
        if !self.members.contains_key(&worker) {
            self.departed.retain(|view| view.name != hello.name);
            self.outbox.write(Write::Worker { worker, name: hello.name.clone() });
        }
        self.close_link(worker);
        self.drop_shadows_on(worker);
        self.links.insert(link, worker);
        let member = self.members.entry(worker).or_insert_with(|| Member::new(hello.name, now));
        (member.link, member.heard, member.is_lost) = (Some(link), now, false);
        (member.capacity, member.greeted) = (hello.capacity, hello.sent);
        member.leaves_at = hello.time_left.map_or(Moment::NEVER, |left| now + left);
        member.is_draining |= hello.leaving;
        member.knows.clear();
        (member.host, member.allocation) = (hello.place.host, hello.place.allocation);

        let busy_lanes = BTreeMap::from_iter(hello.jobs);
        let revoked = self.reconcile(worker, hello.claims, &busy_lanes);
        // A worker never mentions a revoked attempt again, so the next head must know that it may have started.
        let loss = if revoked.is_empty() { CommitId::default() } else { self.last_loss };
        let member = self.member_mut(worker);
        // Leases that were held back for the old link have just been taken back, so they delay nothing.
        member.barrier = member.adoption.max(loss);
        let is_draining = member.is_draining;
        self.tell(worker, ToWorker::Welcome { hello_sent: hello.sent, revoked });
        for (job, lanes) in busy_lanes {
            self.restore_share(worker, job, lanes);
        }
        self.restore_gang(worker, hello.companions);
        if is_draining {
            self.tell(worker, ToWorker::Drain);
        }
        self.stirred.insert(worker);
    }

    /// Makes the worker hold just what it claims and may keep. Returns what it must drop.
    fn reconcile(
        &mut self,
        worker: WorkerId,
        claims: Vec<Claim>,
        busy_lanes: &BTreeMap<JobId, u32>,
    ) -> Vec<Claim> {
        let mut kept: BTreeMap<JobId, TaskSet> = BTreeMap::new();
        let mut revoked = Vec::new();
        for claim in claims {
            let holds = |(_, progress): (_, &Progress)| {
                progress.holds_attempt(worker, claim.tasks.clone(), claim.attempt)
            };
            let lanes = busy_lanes.get(&claim.job).copied().unwrap_or(0);
            if self.job(claim.job).is_some_and(holds) || self.adopt(worker, claim.clone(), lanes) {
                kept.entry(claim.job).or_default().insert(claim.tasks);
            } else {
                self.lose_rest_of_bundle(worker, &claim);
                revoked.push(claim);
            }
        }
        for (job, mut unclaimed) in self.holdings(worker) {
            unclaimed.remove_all(&kept.remove(&job).unwrap_or_default());
            self.take_back(job, worker, &unclaimed);
        }
        revoked
    }

    /// A bundle is kept whole or not at all, and a long task may have outlasted the others in its bundle.
    fn lose_rest_of_bundle(&mut self, worker: WorkerId, claim: &Claim) {
        let Some((_, progress)) = self.job(claim.job) else { return };
        let held = progress
            .held
            .get(&worker)
            .into_iter()
            .flat_map(|held| held.spans_within(claim.tasks.clone()))
            .flatten();
        let rest: TaskSet =
            held.filter(|&task| progress.current_attempt(task) == claim.attempt).map(only).collect();
        if !rest.is_empty() {
            self.lose_job_tasks(claim.job, worker, &rest, Evidence::None);
        }
    }

    /// Gives a lost attempt back to its worker, unless the task was lent again or others have filled a cap.
    fn adopt(&mut self, worker: WorkerId, Claim { job: id, tasks, attempt }: Claim, busy_lanes: u32) -> bool {
        let Some(job) = self.jobs.get_mut(&id) else { return false };
        let lanes = self.members[&worker].shares.get(&id).map_or(0, |share| share.lanes);
        let is_within_caps =
            (busy_lanes <= lanes || job.is_below_max_running()) && (busy_lanes == 0 || job.admits(worker));
        let is_free = is_within_caps
            && job.progress.abandoned.contains_all(tasks.clone())
            && job.progress.attempts.first_run(tasks.clone()) == (attempt, tasks.end)
            && tasks.clone().all(|task| job.ready.contains(task) || job.picky.contains(task));
        if is_free {
            job.withdraw(tasks.clone());
            self.change(id, Change::Adopted { worker, tasks });
            self.set_lanes(id, worker, |lanes| lanes + 1);
            self.member_mut(worker).adoption = self.outbox.latest_commit();
        }
        is_free
    }

    fn restore_share(&mut self, worker: WorkerId, id: JobId, claimed_lanes: u32) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.is_closed) else {
            return self.tell(worker, ToWorker::Forget(id));
        };
        job.health.meet(worker);
        let mut cancelled = job.progress.held.get(&worker).cloned().unwrap_or_default();
        cancelled.remove_all(&cancelled.common(&job.progress.unfinished));
        cancelled.spans().for_each(|tasks| self.tell(worker, ToWorker::Cancel { job: id, tasks }));
        self.member_mut(worker).knows.insert(id);
        self.set_lanes(id, worker, |lanes| lanes.min(claimed_lanes));
    }

    /// A closed link proves nothing: the worker's tasks may well go on, and it has its term to come back.
    pub fn handle_disconnection(&mut self, link: LinkId) {
        if let Some(worker) = self.links.remove(&link) {
            self.member_mut(worker).link = None;
            self.outbox.discard_messages_for(link);
        }
    }

    fn close_link(&mut self, worker: WorkerId) {
        if let Some(link) = self.members.get(&worker).and_then(|member| member.link) {
            self.handle_disconnection(link);
            self.outbox.push(Effect::Close(link));
        }
    }

    pub(super) fn handle_goodbye(&mut self, worker: WorkerId, crashed: bool) {
        for (job, held) in self.holdings(worker) {
            self.take_back(job, worker, &held);
        }
        if crashed {
            self.declare_lost(worker);
        }
        self.dismiss(worker);
    }

    pub(super) fn handle_death(&mut self, worker: WorkerId) {
        if let Some(member) = self.members.get_mut(&worker) {
            if !member.is_lost {
                member.heard = self.now;
            }
            self.declare_lost(worker);
            self.lose_tasks(worker, self.holdings(worker));
            self.dismiss(worker);
        }
    }

    pub(super) fn expire_silent_members(&mut self) {
        if self.mode == Mode::Local {
            return;
        }
        let overdue_by = |member: &Member| self.now - (member.heard + LEASE_TERM + LEASE_MARGIN);
        let silent = self.members.iter().map(|(&worker, member)| (worker, member.heard, overdue_by(member)));
        for (worker, heard, overdue) in silent.filter(|(.., overdue)| !overdue.is_zero()).collect::<Vec<_>>()
        {
            self.declare_lost(worker);
            let mut expired = self.holdings(worker);
            for (job, tasks) in &mut expired {
                for &(task, started) in &self.members[&worker].shares[job].running {
                    let grace = ((heard - started).saturating_sub(SHORT_TASK) / 10).min(LONGEST_GRACE);
                    if overdue < grace && self.jobs[job].progress.unfinished.contains(task) {
                        tasks.remove(only(task));
                    }
                }
            }
            self.lose_tasks(worker, expired);
            if self.members[&worker].shares.is_empty() {
                self.dismiss(worker);
            }
        }
    }

    fn declare_lost(&mut self, worker: WorkerId) {
        self.close_link(worker);
        let member = self.member_mut(worker);
        if !std::mem::replace(&mut member.is_lost, true) {
            let name = member.name.clone();
            self.outbox.push(Effect::WorkerLost { name });
        }
    }

    fn dismiss(&mut self, worker: WorkerId) {
        self.close_link(worker);
        self.drop_shadows_on(worker);
        self.set_hungry(worker, false);
        self.leave_gang(worker);
        let Some(member) = self.members.remove(&worker) else { return };
        let mut view = self.view_of(&member);
        view.state = if member.is_lost { WorkerState::Lost } else { WorkerState::Left };
        // A worker that was restarted under the same name has taken its place in the list.
        if self.members.values().all(|other| other.name != member.name) {
            self.departed.push_back(view);
            self.departed.drain(..self.departed.len().saturating_sub(REMEMBERED_DEPARTURES));
        }
    }

    pub(super) fn holdings(&self, worker: WorkerId) -> Vec<(JobId, TaskSet)> {
        let held = |job: &JobId| Some((*job, self.jobs[job].progress.held.get(&worker)?.clone()));
        self.members[&worker].shares.keys().filter_map(held).collect()
    }

    pub fn steer(&mut self, name: &str, action: Steering) -> Result<(), String> {
        let named: Vec<WorkerId> =
            self.members.iter().filter(|(_, it)| it.name == name).map(|(&id, _)| id).collect();
        let is_known = !named.is_empty() || (action == Steering::Enable && self.disabled.contains(name));
        if !is_known {
            return Err(format!("there is no worker named `{name}`; `oarsman workers` lists them"));
        }
        if action != Steering::Drain {
            let disabled = action == Steering::Disable;
            self.disabled.remove(name);
            self.disabled.extend(disabled.then(|| name.to_owned()));
            self.outbox.write(Write::Disabled { name: name.into(), disabled });
        }
        for worker in named {
            let member = self.member_mut(worker);
            match action {
                Steering::Drain => {
                    member.is_draining = true;
                    self.tell(worker, ToWorker::Drain);
                }
                Steering::Disable => {
                    let jobs: Vec<JobId> = member.shares.keys().copied().collect();
                    jobs.into_iter().for_each(|job| self.tell(worker, ToWorker::Recall(job)));
                }
                Steering::Enable => {
                    (member.set_aside_until, member.damning_failures) = (Moment::default(), 0)
                }
            }
            self.stirred.insert(worker);
        }
        Ok(())
    }
}
