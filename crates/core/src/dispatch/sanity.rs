//! The dispatcher's invariants, spelt out for tests and the simulator.

use oarsman_model::TaskSet;

use super::Dispatcher;
use super::queue::Rank;

impl Dispatcher {
    pub fn sanity_check(&self) {
        for (&id, job) in &self.jobs {
            let mut placed = TaskSet::default();
            for set in [&job.blocked, &job.ready, &job.picky].into_iter().chain(job.progress.held.values()) {
                assert!(set.common(&placed).is_empty(), "job {id}: a task is in two places");
                placed.insert_all(set);
            }
            let unfinished = &job.progress.unfinished;
            assert_eq!(
                unfinished.common(&placed).len(),
                unfinished.len(),
                "job {id}: an unfinished task is nowhere"
            );
            for waiting in [&job.blocked, &job.ready, &job.picky] {
                assert_eq!(
                    waiting.common(unfinished).len(),
                    waiting.len(),
                    "job {id}: a finished task waits"
                );
            }
            let lanes = job.progress.held.iter().map(|(worker, held)| {
                let lanes = self.members[worker].shares[&id].lanes;
                assert!(
                    (1..=held.len()).contains(&lanes),
                    "job {id}: {lanes} lanes for {} tasks",
                    held.len()
                );
                lanes
            });
            assert_eq!(lanes.sum::<u32>(), job.lanes, "job {id}: lanes do not add up");
            assert_eq!(
                job.rank,
                job.wants_lanes().then(|| Rank::of(id, job)),
                "job {id}: stale place in the queue"
            );
            assert!(
                job.ranking.as_ref().is_none_or(|it| it.agrees_with(&job.ready)),
                "job {id}: stale ranking"
            );
            let is_mirrored =
                |(task, worker): &(_, _)| self.members[worker].shadows.contains_key(&(id, *task));
            assert!(job.shadows.keys().all(is_mirrored), "job {id}: a shadow takes no room");
            assert_eq!(job.is_closed, job.progress.has_ended(), "job {id}: ending not dealt with");
        }
        for (worker, member) in &self.members {
            assert!(
                member.shares.keys().all(|job| self.jobs[job].progress.held.contains_key(worker)),
                "empty share"
            );
            let is_mirrored = |(job, task): &(_, _)| self.jobs[job].shadows.contains_key(&(*task, *worker));
            assert!(member.shadows.keys().all(is_mirrored), "room for a shadow that is gone");
            assert!(member.link.is_none_or(|link| self.links[&link] == *worker), "link of another worker");
        }
    }
}
