//! Searches: records their steps, spreads their best solutions, and has subproblems split for slots that are idle.
//!
//! Only the head knows the subproblems, and numbers new ones. A relay passes steps up unchanged, spreads a solution in
//! its group at once, and chooses which of its children split.

use std::sync::Arc;
use std::time::Duration;

use oarsman_model::search::{Advance, Incumbent, Step, Subproblem};
use oarsman_model::worker::{Lease, ToWorker};
use oarsman_model::{
    Change, JobId, Moment, Outcome, Page, Rows, TaskIndex, TaskResult, TaskSet, WorkerId, only,
};

use super::Dispatcher;
use super::job::Job;
use super::member::Member;
use super::sharing::Cursor;

/// Parts that have not come by then are asked for again, since a holder may be stuck in one long node.
const LONGEST_SPLIT: Duration = Duration::from_millis(200);
/// A relay holds a subproblem in advance for so many lanes, so that they need not wait for the head.
const LANES_PER_SPARE: u32 = 8;
/// A subproblem keeps its lane at least so long, whoever else waits.
const SHORTEST_TURN: Duration = Duration::from_secs(5);
const REASSIGNMENT: Duration = Duration::from_millis(50);

/// The parts that a holder has been asked for and has not sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Debt {
    parts: u32,
    asked_at: Moment,
}

impl Debt {
    fn at(self, now: Moment) -> u32 {
        if now - self.asked_at < LONGEST_SPLIT { self.parts } else { 0 }
    }
}

impl Job {
    pub fn is_search(&self) -> bool {
        self.spec.search().is_some()
    }

    /// A runner's word that it is done counts only if its steps have arrived. Otherwise the rest runs again.
    pub fn check_search_results(&self, results: &mut [TaskResult]) {
        for result in results.iter_mut().filter(|it| self.progress.search.open.contains_key(&it.task)) {
            if result.outcome == Outcome::SUCCESS {
                result.outcome = Outcome::Interrupted;
            }
        }
    }
}

pub(super) fn spares_for(member: &Member, lanes: u32) -> u32 {
    if member.is_relay() && lanes > 1 { lanes.div_ceil(LANES_PER_SPARE) } else { 0 }
}

impl Dispatcher {
    /// For pages that are about to be added to a job. A search gets its first subproblem so, and nothing after it.
    pub(super) fn open_subproblems(&mut self, id: JobId, pages: &[Page]) {
        let Some((outset, page)) = self.jobs[&id].spec.search().cloned().zip(pages.first()) else { return };
        self.advance_search(id, Advance::Counted(outset.counts));
        outset.best.into_iter().for_each(|best| self.learn_best(id, best));
        self.advance_search(
            id,
            Advance::Opened(0, Subproblem { bound: outset.bound, nodes: page.rows.packed_bytes().into() }),
        );
    }

    /// At the head. What is left of a task is its input.
    pub(super) fn lend_subproblems(&mut self, worker: WorkerId, lease: Lease) {
        self.searches.insert(lease.job);
        for task in lease.tasks.clone() {
            let open = self.jobs[&lease.job].progress.search.open.get(&task);
            let inputs =
                Arc::new(Rows::pack(1, open.map(|open| open.subproblem.nodes.clone()).unwrap_or_default()));
            self.tell(
                worker,
                ToWorker::Lease { lease: Lease { tasks: only(task), ..lease.clone() }, inputs, first: task },
            );
        }
    }

    fn advance_search(&mut self, id: JobId, advance: Advance) {
        self.change(id, Change::Searched(Box::new(advance)));
    }

    /// Nobody waits for its commit: whoever prunes with it sends it along with each step.
    pub fn learn_best(&mut self, id: JobId, found: Incumbent) {
        let Some(job) = self.jobs.get(&id).filter(|job| found.beats(job.progress.search.best.as_ref()))
        else {
            return;
        };
        let holders: Vec<WorkerId> = job.progress.held.keys().copied().collect();
        self.advance_search(id, Advance::Improved(found));
        holders.into_iter().for_each(|worker| self.tell_best(id, worker));
    }

    pub(super) fn tell_best(&mut self, id: JobId, worker: WorkerId) {
        if let Some(best) = self.jobs[&id].progress.search.best.clone() {
            self.tell(worker, ToWorker::Best { job: id, best });
        }
    }

    /// Precedes the results of the same report.
    pub(super) fn take_steps(
        &mut self,
        id: JobId,
        worker: WorkerId,
        best: Option<Incumbent>,
        steps: Vec<Step>,
    ) {
        match best {
            Some(best) if best.beats(self.jobs[&id].progress.search.best.as_ref()) => {
                self.learn_best(id, best)
            }
            // It was out of reach when the news went round.
            _ if self.jobs[&id].progress.search.best.as_ref().is_some_and(|it| it.beats(best.as_ref())) => {
                self.tell_best(id, worker)
            }
            _ => {}
        }
        for step in steps {
            let (task, progress) = (step.task, &self.jobs[&id].progress);
            if !progress.holds_attempt(worker, only(task), step.attempt) {
                continue;
            }
            let expected = progress.search.next_serial(task, step.attempt);
            if !step.parts.is_empty() || step.remainder.is_none() {
                self.member_mut(worker).shares.entry(id).and_modify(|share| share.debt.parts = 0);
            }
            if self.is_relay() {
                self.advance_search(id, Advance::Stepped(step));
            } else if expected == Some(step.serial) {
                self.record_step(id, step);
                self.give_way(id, worker, task);
            } else if expected.is_some_and(|expected| expected < step.serial) {
                // A ledger that was restored lacks the steps between, so this attempt can add nothing more.
                self.tell(worker, ToWorker::Cancel { job: id, tasks: only(task) });
            }
        }
    }

    fn record_step(&mut self, id: JobId, mut step: Step) {
        let (parts, progress) = (std::mem::take(&mut step.parts), &self.jobs[&id].progress);
        let (added, intake) = (progress.total..progress.total + parts.len() as u32, progress.intake);
        let is_cancelled = !progress.unfinished.contains(step.task);
        // A new head may have adopted all that runs, and lent nothing.
        self.searches.insert(id);
        self.advance_search(id, Advance::Stepped(step));
        if added.is_empty() {
            return;
        }
        self.change(id, Change::Grown { lengths: vec![added.end], total: added.end, intake, added_bytes: 0 });
        added
            .clone()
            .zip(parts)
            .for_each(|(task, part)| self.advance_search(id, Advance::Opened(task, part)));
        if is_cancelled || self.jobs[&id].progress.halt.is_some() {
            self.change(id, Change::Cancelled(added));
        } else {
            self.job_mut(id).block(&TaskSet::from(added));
        }
    }

    /// A subproblem may run for days, so it is interrupted for a job with a better claim. Just after a step, that
    /// loses next to nothing.
    fn give_way(&mut self, id: JobId, worker: WorkerId, task: TaskIndex) {
        let (member, job) = (&self.members[&worker], &self.jobs[&id]);
        let has_had_its_turn =
            |&(other, started): &(TaskIndex, Moment)| other == task && self.now - started >= SHORTEST_TURN;
        if self.sharing.is_empty()
            || self.now < job.gives_way_from
            || !member.shares[&id].running.iter().any(has_had_its_turn)
        {
            return;
        }
        let mut cursor = Cursor::new();
        let mut rivals = std::iter::from_fn(|| self.sharing.next(&mut cursor, |asked, _| member.fits(asked)));
        let rival = rivals.find(|&rival| rival != id && self.objection(rival, worker).is_none());
        if rival.is_some_and(|rival| self.outranks(rival, id)) {
            // The lane must change hands before the claims are weighed again.
            self.job_mut(id).gives_way_from = self.now + REASSIGNMENT;
            self.tell(worker, ToWorker::Cancel { job: id, tasks: only(task) });
        }
    }

    /// At the head, after lending. A child gets a part for each slot that it has idle, so shares follow capacity.
    pub(super) fn ask_for_parts(&mut self) {
        let mut searches = std::mem::take(&mut self.searches);
        searches.retain(|id| self.jobs.get(id).is_some_and(|job| !job.is_closed));
        if !self.hungry.is_empty() || !self.relays.is_empty() {
            searches.iter().for_each(|&id| self.ask_for_parts_of(id));
        }
        self.searches = searches;
    }

    fn ask_for_parts_of(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if job.progress.held.is_empty() || job.progress.halt.is_some() || !job.has_room_for_a_lane() {
            return;
        }
        let is_willing = |worker: &WorkerId| {
            self.takes_work(&self.members[worker]) && self.objection(id, *worker).is_none()
        };
        let idle_slots = |worker: WorkerId| {
            let member = &self.members[&worker];
            if member.fits(&job.footprint) {
                member.spare(&self.jobs).holds(&job.footprint).max(member.is_idle().into())
            } else {
                0
            }
        };
        let hungry = self.hungry.iter().map(|&(_, worker)| worker).filter(is_willing);
        let idle: Vec<(WorkerId, u32)> = hungry.map(|worker| (worker, idle_slots(worker))).collect();
        let spares = self.relays.iter().filter(|relay| is_willing(relay)).filter_map(|relay| {
            let (member, lanes) = (&self.members[relay], self.members[relay].shares.get(&id)?.lanes);
            Some((lanes + spares_for(member, lanes)).saturating_sub(job.held_by(*relay)))
        });
        let wanted = idle.iter().map(|&(_, slots)| slots).chain(spares).fold(0, u32::saturating_add);
        let wanted =
            wanted.min(job.cap().map_or(u32::MAX, |cap| cap - job.lanes)).saturating_sub(job.ready_count());
        let mut missing = if wanted == 0 { return } else { wanted.saturating_sub(self.parts_owed(id)) };
        // A group that is mostly busy has enough for its own idle slots.
        for (relay, slots) in idle {
            let member = &self.members[&relay];
            let share = member.shares.get(&id).filter(|share| member.is_relay() && share.lanes >= slots);
            let parts = share.map_or(0, |share| slots.saturating_sub(share.debt.at(self.now))).min(missing);
            missing -= parts;
            self.ask(id, relay, parts);
        }
        self.ask_holders(id, missing);
    }

    /// In a relay, whose parent wants so many parts in all.
    pub fn split(&mut self, id: JobId, parts: u32) {
        if self.jobs.contains_key(&id) {
            self.ask_holders(id, parts.saturating_sub(self.parts_owed(id)));
        }
    }

    fn parts_owed(&self, id: JobId) -> u32 {
        let holders = self.jobs[&id].progress.held.keys();
        holders.map(|worker| self.members[worker].shares[&id].debt.at(self.now)).sum()
    }

    /// In proportion to their lanes, and first those that have gone longest without being asked.
    fn ask_holders(&mut self, id: JobId, mut parts: u32) {
        if parts == 0 {
            return;
        }
        let holders = self.jobs[&id].progress.held.keys().map(|worker| (*worker, &self.members[worker]));
        let reachable = holders.filter(|(_, member)| member.link.is_some());
        let mut givers: Vec<_> = reachable
            .map(|(worker, it)| (it.shares[&id].debt.asked_at, worker, it.shares[&id].lanes))
            .collect();
        givers.sort_unstable();
        let (all_parts, all_lanes) =
            (u64::from(parts), givers.iter().map(|&(.., lanes)| u64::from(lanes)).sum::<u64>());
        for (_, worker, lanes) in givers {
            let share = parts.min((all_parts * u64::from(lanes)).div_ceil(all_lanes.max(1)) as u32);
            parts -= share;
            self.ask(id, worker, share);
        }
    }

    fn ask(&mut self, id: JobId, worker: WorkerId, more: u32) {
        let now = self.now;
        let Some(share) = self.member_mut(worker).shares.get_mut(&id).filter(|_| more > 0) else { return };
        share.debt = Debt { parts: share.debt.at(now) + more, asked_at: now };
        let parts = share.debt.parts;
        self.tell(worker, ToWorker::Split { job: id, parts });
    }
}
