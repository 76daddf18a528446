//! Jobs that count their workers, or join them up, need them as children of the head.

use std::collections::BTreeSet;

use oarsman_model::WorkerId;

use crate::dispatch::Dispatcher;

impl Dispatcher {
    /// Brings up the workers that jobs of `--nodes` or `--max-workers` need, and returns all that must stay.
    pub(super) fn summon(&mut self) -> BTreeSet<WorkerId> {
        let mut summoned = BTreeSet::new();
        for (&id, job) in self.jobs.iter().filter(|(_, job)| job.needs_the_head() && !job.is_closed) {
            let holders = job.progress.held.keys().copied();
            summoned.extend(holders.clone().flat_map(|it| &self.members[&it].companions).map(|it| it.worker));
            let suits = |worker: &WorkerId| {
                let member = &self.members[worker];
                !member.is_relay()
                    && self.activity_of(member).state.takes_work()
                    && (member.path.is_empty() || self.now >= member.plan.rests_until)
                    && member.fits(&job.footprint)
                    && self.now + job.time_needed() <= member.leaves_at
                    && job.health.setup_failure(*worker).is_none()
                    && job.held_by(*worker) == 0
            };
            let nodes = job.spec.scheduling.nodes as usize;
            if job.ready_count() > 0 && nodes > 1 {
                summoned.extend(
                    self.allocations.values().filter(|it| it.len() >= nodes).flatten().copied().filter(suits),
                );
            } else if job.ready_count() > 0 {
                let at = |is_child| self.members.iter().filter(move |(_, it)| it.path.is_empty() == is_child);
                let others = at(true).chain(at(false)).map(|(&worker, _)| worker).filter(suits);
                let others = others.filter(|&worker| self.pick(id, worker, 1).is_some());
                let wanted = (job.spec.max_workers.unwrap_or(0) as usize).saturating_sub(holders.len());
                summoned.extend(others.take(wanted));
            }
            summoned.extend(holders);
        }
        for &worker in &summoned {
            if self.members.get(&worker).is_some_and(|it| !it.path.is_empty() && !it.plan.is_moving(self.now))
            {
                self.move_below(worker, None);
            }
        }
        summoned
    }
}
