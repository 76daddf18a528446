//! Children that are relays: what they offer, who is below them, and what they have lost or cannot use.

use std::collections::BTreeSet;
use std::time::Duration;

use oarsman_model::client::WorkerState;
use oarsman_model::relay::{Activity, Group, Listed, Relayed};
use oarsman_model::worker::{Claim, ToWorker};
use oarsman_model::{Amount, JobId, Moment, Resources, WorkerId};

use super::Dispatcher;
use super::job::Job;
use super::member::Member;

/// A relay has missed several heartbeats by then.
const NOTABLE_SILENCE: Duration = Duration::from_millis(1500);
/// A relay gets no tasks for so long of a job whose tasks it could not place.
const AFTER_DECLINING: Duration = Duration::from_millis(500);

impl Dispatcher {
    /// Keeps the indexes in step with what a hello or a roster says of a member.
    pub(super) fn note_member(&mut self, worker: WorkerId) {
        let member = &self.members[&worker];
        self.relays.extend(member.is_relay().then_some(worker));
        if let Some(tag) = member.place.allocation.clone() {
            self.allocations.entry(tag).or_default().insert(worker);
        }
        self.has_new_members = true;
    }

    pub(super) fn tell_relays(&mut self, message: &ToWorker) {
        for relay in self.relays.clone() {
            if self.members[&relay].path.is_empty() {
                self.tell(relay, message.clone());
            }
        }
    }

    pub(super) fn handle_group(&mut self, relay: WorkerId, group: Group) {
        let Group { capacity, shapes, time_left, roster } = group;
        let now = self.now;
        let end_of = |time_left: Option<Duration>| time_left.map_or(Moment::NEVER, |left| now + left);
        let member = self.member_mut(relay);
        let has_changed = member.capacity != capacity;
        (member.capacity, member.shapes, member.leaves_at) = (capacity.clone(), shapes, end_of(time_left));
        member.roster_at = Some(now);
        for id in member.shares.keys().copied().collect::<Vec<_>>() {
            // Under a cap, a lane is counted for as long as the relay may use it.
            let Job { spec, footprint, .. } = &self.jobs[&id];
            let room = capacity.holds(footprint);
            if spec.max_running.is_none() && self.members[&relay].shares[&id].lanes > room.max(1) {
                self.set_lanes(id, relay, |_| room);
            }
        }
        self.has_new_members |= has_changed;
        self.stirred.insert(relay);
        for listed in roster {
            let Listed {
                worker,
                name,
                place,
                profile,
                greeted,
                mut path,
                capacity,
                time_left,
                vitals,
                activity,
            } = listed;
            let is_new = !self.members.contains_key(&worker);
            let member = self.members.entry(worker).or_insert_with(|| Member::new(name, now));
            // It has said hello elsewhere since.
            if !is_new && (greeted < member.greeted || member.path.is_empty()) {
                continue;
            }
            path.insert(0, relay);
            let was_reachable =
                member.activity.as_ref().is_none_or(|it| it.state != WorkerState::Unreachable);
            self.has_new_members |= was_reachable == (activity.state == WorkerState::Unreachable);
            if activity.state == WorkerState::Busy || activity.running > 0 {
                member.worked_at = now;
            }
            member.is_draining |= activity.state == WorkerState::Draining;
            (member.path, member.place, member.profile) = (path, place, profile);
            (member.greeted, member.heard, member.leaves_at) = (greeted, now, end_of(time_left));
            (member.capacity, member.vitals, member.activity) = (capacity, vitals, Some(activity));
            if is_new {
                self.note_member(worker);
            }
        }
    }

    /// For this relay's parent.
    pub fn group(&self) -> Group {
        let mut group = Group { time_left: Some(Duration::ZERO), ..Group::default() };
        let mut shapes = BTreeSet::new();
        for (&worker, member) in self.members.iter().filter(|(_, it)| !it.is_lost && !it.is_unheard) {
            let time_left = member.time_left(self.now);
            if self.takes_work(member) {
                let cpus = member.capacity.cpus;
                let unused = cpus.minus(Amount::whole(member.cpus_elsewhere())).max(cpus.min(Amount::ONE));
                group.capacity.add(&Resources { cpus: unused, ..member.capacity.clone() });
                group.time_left = group.time_left.zip(time_left).map(|(most, this)| most.max(this));
                shapes.extend(member.shapes());
            }
            group.roster.push(Listed {
                worker,
                name: member.name.clone(),
                place: member.place.clone(),
                profile: member.profile.clone(),
                greeted: member.greeted,
                path: member.path.clone(),
                capacity: member.capacity.clone(),
                time_left,
                vitals: member.vitals,
                activity: self.activity_of(member),
            });
        }
        let is_largest = |shape: &&Resources| shapes.iter().all(|other| other == shape || !other.fits(shape));
        Group { shapes: shapes.iter().copied().filter(is_largest).cloned().collect(), ..group }
    }

    pub(super) fn activity_of(&self, member: &Member) -> Activity {
        let leader = member.leader.and_then(|leader| self.members.get(&leader));
        let activity = member.activity.clone().unwrap_or_else(|| Activity {
            state: if member.is_idle() { WorkerState::Idle } else { WorkerState::Busy },
            running: member.shares.values().map(|share| share.running.len() as u32).sum(),
            speed: member.pace.speed() as f32,
            free: if leader.is_none() { member.free(&self.jobs) } else { Resources::default() },
            remainder: self.mean_remainder(leader.unwrap_or(member)),
        });
        let state = [
            (member.is_lost, WorkerState::Lost),
            (!self.is_reachable(member), WorkerState::Unreachable),
            (member.is_draining, WorkerState::Draining),
            (self.is_disabled(member), WorkerState::Disabled),
            (self.now < member.set_aside_until, WorkerState::SetAside),
        ];
        let state = state.into_iter().find_map(|(applies, state)| applies.then_some(state));
        Activity { state: state.unwrap_or(activity.state), ..activity }
    }

    pub(super) fn is_reachable(&self, member: &Member) -> bool {
        match member.path.first() {
            None => {
                member.link.is_some() && !(member.is_relay() && self.now - member.heard > NOTABLE_SILENCE)
            }
            Some(branch) => {
                member.activity.as_ref().is_none_or(|it| it.state != WorkerState::Unreachable)
                    && self.members.get(branch).is_some_and(|it| it.path.is_empty() && self.is_reachable(it))
            }
        }
    }

    /// A relay's word that a worker below it has left or was lost.
    pub(super) fn handle_departure(&mut self, worker: WorkerId, greeted: Moment, is_lost: bool) {
        if self.members.get(&worker).is_some_and(|it| !it.path.is_empty() && it.greeted == greeted) {
            if is_lost {
                self.declare_lost(worker);
            }
            self.dismiss(worker);
        }
    }

    /// Follows the results and returns of the same report.
    pub(super) fn take_relayed(&mut self, id: JobId, relay: WorkerId, relayed: Relayed, has_returned: bool) {
        for loss in relayed.lost {
            let lost =
                self.held_at_attempt(relay, &Claim { job: id, tasks: loss.tasks, attempt: loss.attempt });
            for tasks in lost.spans() {
                self.record_loss(id, relay, tasks, loss.blame, &loss.ran);
            }
            self.released(id, relay, &lost);
        }
        let share = self.member_mut(relay).shares.get_mut(&id);
        let is_stuck = share.is_none_or(|share| {
            share.waiting = relayed.waiting;
            std::mem::take(&mut share.is_stuck)
        });
        let now = self.now;
        let declined = &mut self.job_mut(id).declined_until;
        declined.retain(|_, until| now < *until);
        declined.extend((has_returned && is_stuck).then_some((relay, now + AFTER_DECLINING)));
    }

    /// Tasks that wait at a relay come back when nothing else does and there is room for them here.
    pub(super) fn recall_from_relays(&mut self) {
        if self.hungry.is_empty() {
            return;
        }
        let mut recalls = Vec::new();
        for &relay in &self.relays {
            for (&id, share) in self.members[&relay].shares.iter().filter(|(_, share)| share.waiting > 0) {
                let job = &self.jobs[&id];
                // It has a lane for each, so its free room must be scattered over its workers.
                let is_stuck = job.held_by(relay) <= share.lanes;
                let has_room = |&(_, other): &(_, WorkerId)| {
                    let member = &self.members[&other];
                    (other != relay || !is_stuck)
                        && self.takes_work(member)
                        && member.fits(&job.footprint)
                        && member.spare(&self.jobs).fits(&job.footprint)
                        && self.objection(id, other).is_none()
                };
                if job.ready_count() == 0
                    && (is_stuck || job.has_room_for_a_lane())
                    && self.hungry.iter().any(has_room)
                {
                    recalls.push((relay, id, is_stuck));
                }
            }
        }
        for (relay, id, is_stuck) in recalls {
            self.member_mut(relay)
                .shares
                .entry(id)
                .and_modify(|it| (it.waiting, it.is_stuck) = (0, is_stuck));
            self.tell(relay, ToWorker::Recall(id));
        }
    }

    /// A relay that is known to be dead need not be waited for once all its workers have turned up.
    pub(super) fn bury_dead_relays(&mut self) {
        for relay in self.relays.clone() {
            let member = &self.members[&relay];
            if member.is_dead
                && member.roster_at.is_some()
                && self.members.values().all(|it| it.is_relay() || !it.path.contains(&relay))
            {
                self.bury(relay);
            }
        }
    }
}
