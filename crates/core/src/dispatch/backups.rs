//! Gives the stragglers of idempotent jobs a second attempt on an idle worker. The first to succeed counts.
//!
//! The ledger knows only of the newer attempt. The other is a shadow, which a head that restarts revokes.

use oarsman_model::worker::ToWorker;
use oarsman_model::{
    Blame, Change, Destination, JobId, Outcome, Repeats, TaskIndex, TaskResult, TaskSet, WorkerId, only,
};

use super::Dispatcher;
use super::job::Job;

/// A straggler has run for so many times what a usual worker would take, and at least so many seconds.
const LATENESS: f64 = 2.0;
const LEAST_SECONDS: f64 = 2.0;
/// How many idle workers are considered for one straggler.
const CANDIDATES: usize = 16;

/// An attempt that its worker no longer holds, and that takes room there until it is reported.
pub(super) struct Shadow {
    pub attempt: u32,
    is_stopping: bool,
}

impl Job {
    /// While it has, the task does not fail, and gets no further attempt.
    pub fn has_shadow(&self, task: TaskIndex) -> bool {
        self.shadows.range((task, WorkerId(0))..).next().is_some_and(|(&(first, _), _)| first == task)
    }

    /// Two attempts must not share a file that is written for them.
    fn allows_backups(&self) -> bool {
        let output = &self.spec.output;
        let shares_files =
            [&output.stdout, &output.stderr].into_iter().any(|it| matches!(it, Destination::FileEach(_)))
                && !self.spec.staging.is_used();
        self.spec.repeats == Repeats::Idempotent
            && !shares_files
            && self.spec.scheduling.nodes <= 1
            && self.ready_count() == 0
            && self.progress.halt.is_none()
            && self.rate.get().is_some()
            && self.has_room_for_a_lane()
    }
}

impl Dispatcher {
    pub(super) fn back_up_stragglers(&mut self) {
        if self.is_relay() || self.hungry.is_empty() || !self.is_lending() {
            return;
        }
        let mut stragglers = Vec::new();
        for (&worker, member) in self.members.iter().filter(|(_, member)| !member.is_relay()) {
            for (id, share) in &member.shares {
                let job = &self.jobs[id];
                // A bundle's result could not be taken in part.
                if job.allows_backups() && job.held_by(worker) as usize == share.running.len() {
                    let is_late = |&&(task, started): &&(TaskIndex, _)| {
                        (self.now - started).as_secs_f64()
                            > (LATENESS * job.seconds_of(task).unwrap_or(0.0)).max(LEAST_SECONDS)
                    };
                    stragglers.extend(
                        share
                            .running
                            .iter()
                            .filter(is_late)
                            .map(|&(task, started)| (started, *id, task, worker)),
                    );
                }
            }
        }
        stragglers.sort();
        stragglers.into_iter().for_each(|(_, id, task, worker)| self.back_up(id, task, worker));
    }

    fn back_up(&mut self, id: JobId, task: TaskIndex, slow: WorkerId) {
        let job = &self.jobs[&id];
        if !job.allows_backups()
            || job.backed_up.contains(task)
            || job.has_shadow(task)
            || !job.progress.unfinished.contains(task)
            || !job.progress.holds(slow, task)
            || self.members[&slow].shares[&id].extras.contains_key(&task)
        {
            return;
        }
        let suits = |&worker: &WorkerId| {
            let member = &self.members[&worker];
            worker != slow
                && !member.is_relay()
                && member.shadows.is_empty()
                && self.takes_work(member)
                && member.spare(&self.jobs).fits(&job.footprint)
                && self.objection(id, worker).is_none()
        };
        let Some(other) = self.hungry.iter().map(|&(_, worker)| worker).take(CANDIDATES).find(suits) else {
            return;
        };
        self.cast_shadow(
            id,
            task,
            slow,
            Change::Lost { worker: slow, tasks: only(task), blame: Blame::None, ran: Vec::new() },
        );
        self.last_loss = self.outbox.next_commit();
        self.job_mut(id).backed_up.insert(only(task));
        self.lend_one(id, other, task);
    }

    /// The worker no longer holds the task, but its attempt there still takes room.
    fn cast_shadow(&mut self, id: JobId, task: TaskIndex, worker: WorkerId, release: Change) {
        let job = self.job_mut(id);
        let (attempt, footprint) = (job.progress.current_attempt(task), job.footprint.clone());
        job.shadows.insert((task, worker), Shadow { attempt, is_stopping: false });
        self.member_mut(worker).shadows.insert((id, task), footprint);
        self.change(id, release);
        self.set_lanes(id, worker, |lanes| lanes - 1);
    }

    fn drop_shadow(&mut self, id: JobId, task: TaskIndex, worker: WorkerId) {
        self.jobs.get_mut(&id).and_then(|job| job.shadows.remove(&(task, worker)));
        if self.members.get_mut(&worker).and_then(|member| member.shadows.remove(&(id, task))).is_some() {
            self.stirred.insert(worker);
            self.touched.insert(id);
            self.sharing.has_grown = true;
        }
    }

    /// For a worker that has gone, or that has said hello and will have them revoked.
    pub(super) fn drop_shadows_on(&mut self, worker: WorkerId) {
        let shadows: Vec<_> =
            self.members.get(&worker).into_iter().flat_map(|member| member.shadows.keys().copied()).collect();
        shadows.into_iter().for_each(|(id, task)| self.drop_shadow(id, task, worker));
    }

    /// For backups that lost before they had started.
    pub(super) fn drop_returned_shadows(&mut self, id: JobId, worker: WorkerId, returned: &TaskSet) {
        let shadows =
            self.members[&worker].shadows.keys().filter(|(job, task)| *job == id && returned.contains(*task));
        shadows
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(id, task)| self.drop_shadow(id, task, worker));
    }

    /// Stops the shadows of tasks that have ended. A job that ends has them all revoked.
    pub(super) fn review_shadows(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.shadows.is_empty()) else { return };
        let has_ended = job.progress.has_ended();
        let mut spent = Vec::new();
        for (&(task, worker), shadow) in &mut job.shadows {
            if has_ended
                || !(job.progress.unfinished.contains(task)
                    || std::mem::replace(&mut shadow.is_stopping, true))
            {
                spent.push((task, worker));
            }
        }
        for (task, worker) in spent {
            if has_ended {
                self.drop_shadow(id, task, worker);
            } else {
                self.tell(worker, ToWorker::Cancel { job: id, tasks: only(task) });
            }
        }
    }

    /// Returns whether the result is a shadow's success, which now counts in place of the newer attempt's.
    pub(super) fn lets_shadow_win(&mut self, id: JobId, worker: WorkerId, result: &TaskResult) -> bool {
        let (job, task) = (&self.jobs[&id], result.task);
        if result.count != 1 || job.shadows.get(&(task, worker)).is_none_or(|it| it.attempt != result.attempt)
        {
            return false;
        }
        let holder =
            job.progress.held.iter().find(|(_, held)| held.contains(task)).map(|(&holder, _)| holder);
        let wins = result.outcome == Outcome::SUCCESS && job.progress.unfinished.contains(task);
        self.drop_shadow(id, task, worker);
        if wins {
            self.job_mut(id).withdraw(only(task));
            holder.into_iter().for_each(|holder| {
                self.cast_shadow(
                    id,
                    task,
                    holder,
                    Change::Lost { worker: holder, tasks: only(task), blame: Blame::None, ran: Vec::new() },
                );
                // Until this success is durable, the next head would need the other attempt.
                self.member_mut(holder).barrier = self.outbox.latest_commit();
            });
        }
        wins
    }
}
