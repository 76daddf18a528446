//! Holds tasks back until the jobs that they depend on allow them, and skips those that never can run.

use std::collections::BTreeSet;

use oarsman_model::{Change, JobId, Span, TaskIndex, TaskSet, Verdict};

use super::Dispatcher;

const ALL_TASKS: Span = 0..TaskIndex::MAX;

#[derive(Default)]
pub(super) struct Family {
    /// Parents that must succeed as a whole and have not ended.
    pub awaited: BTreeSet<JobId>,
    /// One of those ended otherwise.
    is_doomed: bool,
    /// Blocked tasks whose parents have news.
    pub unreviewed: TaskSet,
    /// Jobs under way that depend on this one. They keep it in memory.
    pub dependents: BTreeSet<JobId>,
    /// Those that do so task by task.
    followers: BTreeSet<JobId>,
}

impl Dispatcher {
    pub(super) fn join_parents(&mut self, id: JobId) {
        let spec = self.jobs[&id].spec.clone();
        let (mut awaited, mut is_doomed) = (BTreeSet::new(), false);
        for (place, parent_id) in spec.parents().enumerate() {
            let Some(parent) = self.jobs.get_mut(&parent_id) else {
                is_doomed = true;
                continue;
            };
            parent.family.dependents.insert(id);
            if place >= spec.after.len() {
                parent.family.followers.insert(id);
            } else if parent.progress.has_ended() {
                is_doomed |= !parent.progress.has_succeeded();
            } else {
                awaited.insert(parent_id);
            }
        }
        let family = &mut self.job_mut(id).family;
        (family.awaited, family.is_doomed) = (awaited, is_doomed);
    }

    /// For a job that has just ended.
    pub(super) fn leave_family(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        let (spec, has_succeeded) = (job.spec.clone(), job.progress.has_succeeded());
        for dependent_id in job.family.dependents.clone() {
            let dependent = self.job_mut(dependent_id);
            if dependent.family.awaited.remove(&id) {
                dependent.family.is_doomed |= !has_succeeded;
                if dependent.family.is_doomed || dependent.family.awaited.is_empty() {
                    dependent.family.unreviewed = dependent.blocked.clone();
                    self.touched.insert(dependent_id);
                }
            }
        }
        for parent_id in spec.parents() {
            if let Some(parent) = self.jobs.get_mut(&parent_id) {
                parent.family.dependents.remove(&id);
                parent.family.followers.remove(&id);
                self.forgettable.insert(parent_id);
            }
        }
    }

    pub(super) fn tell_followers(&mut self, id: JobId, change: &Change) {
        let job = &self.jobs[&id];
        if job.family.followers.is_empty() {
            return;
        }
        let settled: Vec<Span> = match change {
            Change::Reported { results, .. } => {
                results.iter().filter(|it| it.verdict != Verdict::Again).map(|it| it.result.tasks()).collect()
            }
            Change::Cancelled(tasks) | Change::Skipped(tasks) => vec![tasks.clone()],
            Change::Grown { .. } | Change::Halted(_) if !job.progress.takes_inputs() => {
                vec![Span { start: job.progress.total, ..ALL_TASKS }]
            }
            _ => return,
        };
        for follower_id in job.family.followers.clone() {
            let follower = self.job_mut(follower_id);
            for tasks in &settled {
                follower.family.unreviewed.insert_all(&follower.blocked.within(tasks.clone()));
            }
            self.touched.insert(follower_id);
        }
    }

    pub(super) fn review_blocked(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.family.unreviewed.is_empty()) else {
            return;
        };
        let mut cleared = std::mem::take(&mut job.family.unreviewed).common(&job.blocked);
        let job = &self.jobs[&id];
        let mut hopeless = if job.family.is_doomed { cleared.clone() } else { TaskSet::default() };
        let mut pending = if job.family.awaited.is_empty() { TaskSet::default() } else { cleared.clone() };
        for parent in job.spec.after_each.iter().filter_map(|parent| self.jobs.get(parent)) {
            let parent = &parent.progress;
            for unsuccessful in [&parent.failed, &parent.cancelled, &parent.skipped] {
                hopeless.insert_all(&cleared.common(unsuccessful));
            }
            pending.insert_all(&cleared.common(&parent.unfinished));
            let without_a_match = cleared.within(Span { start: parent.total, ..ALL_TASKS });
            if parent.takes_inputs() { &mut pending } else { &mut hopeless }.insert_all(&without_a_match);
        }
        cleared.remove_all(&pending);
        cleared.remove_all(&hopeless);
        for tasks in hopeless.spans() {
            self.job_mut(id).blocked.remove(tasks.clone());
            self.change(id, Change::Skipped(tasks));
        }
        for tasks in cleared.spans() {
            let job = self.job_mut(id);
            job.blocked.remove(tasks.clone());
            job.make_ready(tasks);
            self.sharing.has_grown = true;
        }
    }
}
