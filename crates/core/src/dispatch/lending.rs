//! Decides which worker gets which tasks.
//!
//! A worker's resources go to jobs as lanes: a lane is the right to run one task at a time, and comes with one
//! task. A job of short tasks then gets more in advance, to keep its lanes busy between reports. A lane that
//! runs out of tasks falls back to the queue, so a job gives way to another by not being topped up.

use std::time::Duration;

use oarsman_model::worker::{Lease, ToWorker};
use oarsman_model::{Amount, Change, JobId, Repeats, Resources, Span, TaskIndex, WorkerId, only};

use super::Dispatcher;
use super::job::Job;
use super::queue::Rank;
use super::suspects::LOSSES_OF_A_SUSPECT;
use crate::head::{Effect, Mode};

/// The work that a lane holds in advance: a few reports' worth, and so little that no end of a job drags.
const WORK_IN_ADVANCE: Duration = Duration::from_millis(60);
const MOST_COMMANDS_IN_ADVANCE: u64 = 512;
const MOST_CALLS_IN_ADVANCE: u64 = 1 << 18;
const MOST_BYTES_IN_ADVANCE: u64 = 4 << 20;
/// Longer tasks go out singly: the wait between them costs less than one stuck behind another.
const LONGEST_IN_ADVANCE: Duration = Duration::from_millis(250);
/// How many picky tasks are tried for one worker.
const PICKY_WINDOW: usize = 32;
/// A big task keeps room free on one more worker each time it has waited so long.
const WIDEN_RESERVATION: Duration = Duration::from_secs(30);

struct Pick {
    tasks: Span,
    request: Resources,
    needs_own_lane: bool,
}

/// What one worker is given in one round.
struct Round {
    worker: WorkerId,
    leases: Vec<Lease>,
    /// The first job that wanted room on this worker and got none.
    rival: Option<Rank>,
}

impl Dispatcher {
    /// Lanes go out first, so that no task waits in advance on one worker while it could run on another.
    pub(super) fn lend(&mut self) {
        let stirred = std::mem::take(&mut self.stirred);
        let mut rounds: Vec<Round> = stirred.iter().filter_map(|&worker| self.grant_lanes(worker)).collect();
        if std::mem::take(&mut self.queue.has_grown) {
            let mut next = self.hungry.first().copied();
            while let Some(worker) = next.filter(|_| !self.queue.is_empty()) {
                next = self.hungry.range(worker..).nth(1).copied();
                if !stirred.contains(&worker) {
                    rounds.extend(self.grant_lanes(worker));
                }
            }
        }
        for mut round in rounds {
            let shared: Vec<JobId> = self.members[&round.worker].shares.keys().copied().collect();
            shared.into_iter().for_each(|job| self.top_up(&mut round, job));
            self.send_leases(round);
        }
    }

    fn grant_lanes(&mut self, worker: WorkerId) -> Option<Round> {
        self.hungry.remove(&worker);
        let member = self.members.get(&worker).filter(|member| self.takes_work(member))?;
        let (capacity, mut free) = (member.capacity.clone(), member.free(&self.jobs));
        let (mut unreserved, leaves_at) = (free.clone(), member.leaves_at);
        let mut round = Round { worker, leases: Vec::new(), rival: None };
        let mut too_big: Vec<Resources> = Vec::new();
        let mut cursor = None;
        while let Some(rank) = self.queue.first_after(cursor, |asked, time| {
            self.now + time <= leaves_at && capacity.fits(asked) && !too_big.contains(asked)
        }) {
            cursor = Some(rank);
            if self.objection(rank.job, worker).is_some() {
                continue;
            }
            let Some(pick) = self.pick(rank.job, worker, 1) else { continue };
            if unreserved.fits(&pick.request) {
                free.take(&pick.request, 1);
                unreserved.take(&pick.request, 1);
                self.open_lane(rank.job, worker);
                self.lend_tasks(&mut round, rank.job, pick);
                continue;
            }
            if self.reserve(rank.job, worker) {
                round.rival.get_or_insert(rank);
                unreserved.take(&pick.request, 1);
                if unreserved.cpus == Amount::ZERO {
                    break;
                }
            }
            if pick.request == self.jobs[&rank.job].footprint {
                too_big.push(pick.request);
            }
        }
        if free.cpus > Amount::ZERO {
            self.hungry.insert(worker);
        }
        Some(round)
    }

    fn open_lane(&mut self, id: JobId, worker: WorkerId) {
        self.member_mut(worker).shares.entry(id).or_default().lanes += 1;
        let (turn, now) = (self.queue.next_turn(), self.now);
        let job = self.job_mut(id);
        job.lanes += 1;
        (job.turn, job.last_served) = (turn, now);
        job.reserved_on.clear();
    }

    /// Whether this worker should let its tasks run out until the job fits. Too many would idle for nothing.
    fn reserve(&mut self, id: JobId, worker: WorkerId) -> bool {
        let job = &self.jobs[&id];
        let waited = (self.now - job.last_served).as_secs() / WIDEN_RESERVATION.as_secs();
        let allowed = u64::from(job.ready_count()) + waited;
        let usable =
            |other: &&WorkerId| self.members.get(other).is_some_and(|member| self.takes_work(member));
        let reserves = job.reserved_on.contains(&worker)
            || (job.reserved_on.len() as u64) < allowed
            || (job.reserved_on.iter().filter(usable).take(allowed as usize).count() as u64) < allowed;
        if reserves {
            self.job_mut(id).reserved_on.insert(worker);
        }
        reserves
    }

    /// Why this worker gets no task of this job now, whatever room it has.
    pub(super) fn objection(&self, id: JobId, worker: WorkerId) -> Option<&'static str> {
        let job = &self.jobs[&id];

        if self.now + job.time_needed() > self.members[&worker].leaves_at {
            Some("has too little wall time left")
        } else if !job.admits(worker) {
            Some("is not needed: the job has its --max-workers")
        } else {
            self.health_objection(job, worker)
        }
    }

    fn top_up(&mut self, round: &mut Round, id: JobId) {
        let (worker, job) = (round.worker, &self.jobs[&id]);
        let share = &self.members[&worker].shares[&id];
        let is_outranked = round.rival.is_some_and(|rival| rival.claim < Rank::of(id, job).claim);
        let has_new_lane = round.leases.iter().any(|lease| lease.job == id);
        if (is_outranked && !has_new_lane)
            || share.is_stalled
            || !share.extras.is_empty()
            || job.spec.repeats == Repeats::AtMostOnce
            || job.spec.max_running.is_some_and(|cap| job.lanes > cap)
            || !self.is_trusted_in_advance(job, worker)
            || self.objection(id, worker).is_some()
        {
            return;
        }
        let mut wanted =
            share.lanes.saturating_mul(1 + tasks_in_advance(job)).saturating_sub(job.held_by(worker));
        while wanted > 0
            && let Some(pick) = self.pick(id, worker, wanted).filter(|pick| !pick.needs_own_lane)
        {
            wanted -= pick.tasks.len() as u32;
            self.lend_tasks(round, id, pick);
        }
    }

    /// The job's next tasks for this worker: consecutive, and all at the same attempt.
    fn pick(&self, id: JobId, worker: WorkerId, most: u32) -> Option<Pick> {
        let job = &self.jobs[&id];
        job.picky.iter().take(PICKY_WINDOW).find_map(|task| self.pick_picky(id, worker, task)).or_else(|| {
            let tasks = job.ready.first_span(most)?;
            let (_, end) = job.progress.attempts.first_run(tasks.clone());
            Some(Pick { tasks: tasks.start..end, request: job.footprint.clone(), needs_own_lane: false })
        })
    }

    fn pick_picky(&self, id: JobId, worker: WorkerId, task: TaskIndex) -> Option<Pick> {
        let job = &self.jobs[&id];
        let capacity = &self.members[&worker].capacity;
        let cpus = if job.needs_isolation(task) { capacity.cpus } else { job.footprint.cpus };
        let request = Resources { cpus, memory: self.memory_for(job, task), ..job.footprint.clone() };
        let is_suspect = job.progress.losses.get(task) >= LOSSES_OF_A_SUSPECT;
        let suits = capacity.fits(&request)
            && !(job.failed_on.get(&task) == Some(&worker)
                && self.has_better_place_for_retry(id, worker, &request))
            && (!is_suspect || self.has_room_for_suspect(job, worker, task));
        let needs_own_lane = is_suspect || request.memory > job.footprint.memory;
        suits.then_some(Pick { tasks: only(task), request, needs_own_lane })
    }

    /// Doubles with each out-of-memory kill, up to the most that a worker has.
    fn memory_for(&self, job: &Job, task: TaskIndex) -> u64 {
        let kills = job.progress.memory_kills.get(task);
        if kills == 0 {
            return job.footprint.memory;
        }
        let wanted =
            job.footprint.memory.saturating_mul(1 << kills.min(32)).max(job.fatal_memory.saturating_mul(2));
        let candidates = self.members.iter().filter(|&(&worker, member)| {
            self.takes_work(member)
                && member.capacity.fits(&job.footprint)
                && job.health.setup_failure(worker).is_none()
        });
        wanted.min(candidates.map(|(_, member)| member.capacity.memory).max().unwrap_or(wanted))
    }

    fn lend_tasks(&mut self, round: &mut Round, id: JobId, Pick { tasks, request, .. }: Pick) {
        let job = self.job_mut(id);
        job.withdraw(tasks.clone());
        let (attempt, memory) = (job.progress.current_attempt(tasks.start), request.memory);
        if request != job.footprint {
            let mut extra = request;
            extra.take(&job.footprint, 1);
            self.member_mut(round.worker).shares.entry(id).or_default().extras.insert(tasks.start, extra);
        }
        match round.leases.iter_mut().rfind(|lease| lease.job == id) {
            Some(last) if (last.tasks.end, last.attempt, last.memory) == (tasks.start, attempt, memory) => {
                last.tasks.end = tasks.end;
            }
            _ => round.leases.push(Lease { job: id, tasks: tasks.clone(), attempt, lanes: 0, memory }),
        }
        self.change(id, Change::Lent { worker: round.worker, tasks });
        self.requeue(id);
    }

    /// A lease is durable before its worker hears of it, so that the next head knows who holds what.
    fn send_leases(&mut self, Round { worker, leases, .. }: Round) {
        for mut lease in leases {
            let job = self.job_mut(lease.job);
            job.health.meet(worker);
            let (spec, lengths, inputs_commit) =
                (job.spec.clone(), job.progress.lengths.clone(), job.inputs_commit);
            let can_go_early = self.mode == Mode::Local && spec.repeats != Repeats::AtMostOnce;
            let barrier = if can_go_early { inputs_commit } else { self.outbox.latest_commit() };
            let member = self.member_mut(worker);
            member.barrier = member.barrier.max(barrier);
            // The spec waits too: the id of a job that never became durable is given to another.
            if member.knows.insert(lease.job) {
                self.tell(worker, ToWorker::Job { job: lease.job, spec: spec.clone() });
            }
            let member = &self.members[&worker];
            lease.lanes = member.shares[&lease.job].lanes;
            if let (Some(link), barrier) = (member.link, member.barrier) {
                self.outbox.push_after(barrier, Effect::Lend { link, lease, spec, lengths });
            }
        }
    }
}

/// For each lane. It shrinks toward the end of a job, so that all lanes finish together.
fn tasks_in_advance(job: &Job) -> u32 {
    let Some(time) = job.task_time.filter(|&time| time <= LONGEST_IN_ADVANCE) else { return 0 };
    let by_time = (WORK_IN_ADVANCE.as_nanos() / time.as_nanos().max(1)) as u64;
    let by_size =
        MOST_BYTES_IN_ADVANCE / (1 + job.progress.input_bytes / u64::from(job.progress.total.max(1)));
    let most = if job.spec.function().is_some() { MOST_CALLS_IN_ADVANCE } else { MOST_COMMANDS_IN_ADVANCE };
    (by_time.min(by_size).clamp(1, most) as u32).min(job.ready_count() / job.lanes.max(1))
}
