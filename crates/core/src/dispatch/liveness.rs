//! Workers that leave or fall silent, and what becomes of their tasks.

use std::time::Duration;

use oarsman_model::client::{Steering, WorkerState};
use oarsman_model::worker::{FromWorker, ToWorker};
use oarsman_model::{JobId, LEASE_MARGIN, LEASE_TERM, Moment, TaskSet, WorkerId, Write, only};

use super::Dispatcher;
use super::member::Member;
use crate::head::{Effect, LinkId, Mode};

/// A silent worker keeps a task for a tenth of what it had run beyond this, so that a blip throws no hours away.
const SHORT_TASK: Duration = Duration::from_secs(30);
const LONGEST_GRACE: Duration = Duration::from_secs(30 * 60);
const REMEMBERED_DEPARTURES: usize = 100;

impl Dispatcher {
    /// A closed link proves nothing: the worker's tasks may well go on, and it has its term to come back.
    pub fn handle_disconnection(&mut self, link: LinkId) {
        if let Some(worker) = self.links.remove(&link) {
            self.member_mut(worker).link = None;
            self.has_new_members = true;
            self.outbox.discard_messages_for(link);
        }
    }

    pub(super) fn close_link(&mut self, worker: WorkerId) {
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

    pub fn handle_death(&mut self, worker: WorkerId) {
        self.tell_relays(&ToWorker::Gone(worker));
        for relay in self.relays.clone() {
            let member = self.member_mut(relay);
            member.is_dead |= member.role().is_some_and(|role| role.host == worker);
        }
        self.bury(worker);
    }

    /// For a member of whose tasks none is left running.
    pub(super) fn bury(&mut self, worker: WorkerId) {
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
        let overdue_by = |member: &Member| {
            // While its relay lives, a worker is missing only from the rosters that have arrived.
            let branch = member.path.first().and_then(|it| self.members.get(it)).filter(|it| !it.is_lost);
            branch.and_then(|it| it.roster_at).unwrap_or(self.now)
                - (member.heard + LEASE_TERM + LEASE_MARGIN)
        };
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

    pub(super) fn declare_lost(&mut self, worker: WorkerId) {
        self.close_link(worker);
        let member = self.member_mut(worker);
        if !std::mem::replace(&mut member.is_lost, true) {
            let name = member.name.clone();
            let effect = if member.is_relay() {
                Effect::Warning(format!("the relay on {name} is lost"))
            } else {
                Effect::WorkerLost { name }
            };
            self.outbox.push(effect);
        }
    }

    pub(super) fn remove_member(&mut self, worker: WorkerId) -> Option<Member> {
        self.close_link(worker);
        self.drop_shadows_on(worker);
        self.set_hungry(worker, false);
        self.leave_gang(worker);
        self.relays.remove(&worker);
        self.has_new_members = true;
        self.members.remove(&worker)
    }

    pub(super) fn dismiss(&mut self, worker: WorkerId) {
        let Some(member) = self.remove_member(worker) else { return };
        self.tell_parent(FromWorker::Departed { worker, greeted: member.greeted, is_lost: member.is_lost });
        if self.is_relay() || member.is_relay() {
            return;
        }
        let mut view = self.view_of(&member);
        view.state = if member.is_lost { WorkerState::Lost } else { WorkerState::Left };
        // A worker that was restarted under the same name has taken its place in the list.
        if self.members.values().all(|other| other.name != member.name || other.is_relay()) {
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
            self.tell_relays(&ToWorker::Disabled(self.disabled.clone()));
        }
        for worker in named {
            match action {
                Steering::Drain => {
                    self.member_mut(worker).is_draining = true;
                    self.tell(worker, ToWorker::Drain);
                }
                Steering::Disable => self.recall_if_disabled(worker),
                Steering::Enable => self.pardon(worker),
            }
        }
        Ok(())
    }

    pub(super) fn recall_if_disabled(&mut self, worker: WorkerId) {
        let member = &self.members[&worker];
        let jobs: Vec<JobId> = member.shares.keys().copied().filter(|_| self.is_disabled(member)).collect();
        jobs.into_iter().for_each(|job| self.tell(worker, ToWorker::Recall(job)));
        self.stirred.insert(worker);
    }

    pub fn pardon(&mut self, worker: WorkerId) {
        let Some(member) = self.members.get_mut(&worker) else { return };
        (member.set_aside_until, member.damning_failures) = (Moment::default(), 0);
        let branch = member.path.first().copied();
        branch.into_iter().for_each(|branch| self.tell(branch, ToWorker::Pardon(worker)));
        self.stirred.insert(worker);
    }
}
