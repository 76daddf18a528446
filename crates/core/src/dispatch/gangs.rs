//! Tasks of several nodes. One worker runs the task, and others of its allocation stand by as its companions.

use oarsman_model::worker::{Companion, ToWorker};
use oarsman_model::{JobId, LEASE_MARGIN, LEASE_TERM, WorkerId};

use super::Dispatcher;

impl Dispatcher {
    /// The other workers of its allocation that could take part in the job's tasks.
    pub(super) fn possible_companions(&self, id: JobId, worker: WorkerId) -> impl Iterator<Item = WorkerId> {
        let (job, allocation) = (&self.jobs[&id], &self.members[&worker].place.allocation);
        let neighbours =
            allocation.iter().flat_map(|tag| self.allocations.get(tag).into_iter().flatten().copied());
        neighbours.filter(move |other| {
            let member = &self.members[other];
            *other != worker
                && self.is_in_service(member)
                && member.capacity.fits(&job.footprint)
                && self.now + job.time_needed() <= member.leaves_at
        })
    }

    /// None if too few are idle.
    pub(super) fn gather(&self, id: JobId, worker: WorkerId) -> Option<Vec<WorkerId>> {
        let wanted = self.jobs[&id].spec.scheduling.nodes.saturating_sub(1) as usize;
        if wanted == 0 {
            return Some(Vec::new());
        }
        let idle = self.possible_companions(id, worker).filter(|other| self.members[other].is_idle());
        Some(idle.take(wanted).collect::<Vec<_>>()).filter(|idle| idle.len() == wanted)
    }

    pub(super) fn enrol(&mut self, leader: WorkerId, companions: Vec<WorkerId>) {
        let mut enrolled = Vec::new();
        for worker in companions {
            // After a restart, a companion may say hello later than its leader.
            let host = self.members.get_mut(&worker).map(|member| {
                member.leader = Some(leader);
                member.place.host.clone()
            });
            enrolled.push(Companion { worker, host: host.unwrap_or_default() });
            self.set_hungry(worker, false);
            self.tell(worker, ToWorker::StandBy(true));
        }
        self.member_mut(leader).companions = enrolled;
    }

    /// Call it whenever a worker holds less.
    pub(super) fn review_gang(&mut self, leader: WorkerId) {
        let Some(member) = self.members.get_mut(&leader).filter(|member| member.shares.is_empty()) else {
            return;
        };
        self.unheard_leaders.remove(&leader);
        for Companion { worker, .. } in std::mem::take(&mut member.companions) {
            if self
                .members
                .get_mut(&worker)
                .and_then(|member| member.leader.take_if(|it| *it == leader))
                .is_some()
            {
                self.tell(worker, ToWorker::StandBy(false));
                self.stirred.insert(worker);
            }
        }
    }

    /// For a worker that has said hello, perhaps to a head that knows nothing of its gang.
    pub(super) fn restore_gang(&mut self, worker: WorkerId, companions: Vec<WorkerId>) {
        self.unheard_leaders.remove(&worker);
        if !companions.is_empty() {
            self.enrol(worker, companions);
            self.review_gang(worker);
        }
        let Some(tag) = self.members[&worker].place.allocation.clone() else { return };
        let neighbours = &self.allocations[&tag];
        let leader = neighbours
            .iter()
            .copied()
            .find(|other| self.members[other].companions.iter().any(|it| it.worker == worker));
        // Those that came before may have been waiting for this one.
        self.stirred.extend(neighbours.iter());
        self.member_mut(worker).leader = leader;
        self.tell(worker, ToWorker::StandBy(leader.is_some()));
    }

    /// For a worker that is being dismissed. A task that loses a node is interrupted, which uses no retry.
    pub(super) fn leave_gang(&mut self, worker: WorkerId) {
        self.review_gang(worker);
        let Some(member) = self.members.get(&worker) else { return };
        let (allocation, leader) = (member.place.allocation.clone(), member.leader);
        if let Some(tag) = allocation
            && self
                .allocations
                .get_mut(&tag)
                .is_some_and(|neighbours| neighbours.remove(&worker) && neighbours.is_empty())
        {
            self.allocations.remove(&tag);
        }
        if let Some(leader) = leader.filter(|it| self.members.contains_key(it)) {
            self.interrupt(leader);
        }
    }

    /// For a loss of which the leader was not told: its link was down, or no head was there.
    pub(super) fn interrupt_broken_gangs(&mut self) {
        let is_broken = |leader: &WorkerId| {
            let member = &self.members[leader];
            member.companions.iter().any(|it| !self.members.contains_key(&it.worker))
                && self.now - member.joined_at > LEASE_TERM + LEASE_MARGIN
        };
        let broken: Vec<WorkerId> = self.allocations.values().flatten().copied().filter(is_broken).collect();
        broken.into_iter().for_each(|leader| self.interrupt(leader));
    }

    fn interrupt(&mut self, leader: WorkerId) {
        for (job, held) in self.holdings(leader) {
            held.spans().for_each(|tasks| self.tell(leader, ToWorker::Cancel { job, tasks }));
        }
    }
}
