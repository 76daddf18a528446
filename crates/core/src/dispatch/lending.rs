//! Decides which worker gets which tasks.
//!
//! A worker's resources go to jobs as lanes: a lane is the right to run one task at a time, and comes with one
//! task. A job of short tasks then gets more in advance, to keep its lanes busy between reports. A lane that
//! runs out of tasks falls back to the queue, so a job gives way to another by not being topped up.

use std::time::Duration;

use oarsman_model::relay::Past;
use oarsman_model::worker::{Lease, ToWorker};
use oarsman_model::{Amount, Change, JobId, Repeats, Resources, TaskIndex, WorkerId, only};

use super::Dispatcher;
use super::job::Job;
use super::picking::Pick;
use super::search::spares_for;
use super::sharing::Cursor;
use crate::head::{Effect, Mode};

/// The work that a lane holds in advance: a few reports' worth, and so little that no end of a job drags.
const WORK_IN_ADVANCE: Duration = Duration::from_millis(60);
const MOST_COMMANDS_IN_ADVANCE: u64 = 512;
const MOST_CALLS_IN_ADVANCE: u64 = 1 << 18;
const MOST_BYTES_IN_ADVANCE: u64 = 4 << 20;
/// Longer tasks go out singly: the wait between them costs less than one stuck behind another.
const LONGEST_IN_ADVANCE: Duration = Duration::from_millis(250);
/// A worker of very many lanes gets them in advance all the same, if it will start so many in a few reports' time.
const FEWEST_LONG_IN_ADVANCE: u32 = 4;
/// What a relay holds beyond that, for its own way to the head and back.
const WORK_IN_POOL: Duration = Duration::from_millis(400);
/// A relay's lanes go out in so many steps, which is fine enough for jobs to share them.
const STEPS_FOR_A_RELAY: u32 = 32;
const START_SLACK: Duration = Duration::from_millis(10);
/// A big task keeps room free on one more worker each time it has waited so long.
const WIDEN_RESERVATION: Duration = Duration::from_secs(30);

/// What one worker is given in one round.
struct Round {
    worker: WorkerId,
    leases: Vec<Lease>,
    /// The first job that wanted room on this worker and got none.
    rival: Option<JobId>,
}

impl Dispatcher {
    /// Lanes go out first, so that no task waits in advance on one worker while it could run on another.
    pub(super) fn lend(&mut self) {
        let stirred = std::mem::take(&mut self.stirred);
        let mut fastest_first: Vec<_> = stirred
            .iter()
            .filter_map(|&worker| Some((self.members.get(&worker)?.slowness(), worker)))
            .collect();
        fastest_first.sort();
        let mut rounds: Vec<Round> =
            fastest_first.into_iter().filter_map(|(_, worker)| self.grant_lanes(worker)).collect();
        if std::mem::take(&mut self.sharing.has_grown) {
            let mut next = self.hungry.first().copied();
            while let Some(entry @ (_, worker)) = next.filter(|_| !self.sharing.is_empty()) {
                next = self.hungry.range(entry..).nth(1).copied();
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
        self.set_hungry(worker, false);
        let member = self.members.get(&worker).filter(|member| self.takes_work(member))?;
        let (capacity, mut free, is_relay) =
            (member.capacity.clone(), member.spare(&self.jobs), member.is_relay());
        let (mut unreserved, leaves_at) = (free.clone(), member.leaves_at);
        // However busy its machine is, a worker takes one task.
        let mut is_empty = member.shares.is_empty() && member.shadows.is_empty();
        let mut round = Round { worker, leases: Vec::new(), rival: None };
        let mut too_big: Vec<Resources> = Vec::new();
        let mut cursor = Cursor::new();
        while let Some(id) = self.sharing.next(&mut cursor, |asked, time| {
            self.now + time <= leaves_at && self.members[&worker].fits(asked) && !too_big.contains(asked)
        }) {
            if self.objection(id, worker).is_some() {
                continue;
            }
            let most = if is_relay { lanes_at_once(&self.jobs[&id], &capacity, &unreserved) } else { 1 };
            let Some(mut pick) = self.pick(id, worker, most) else { continue };
            if self.jobs[&id].spec.scheduling.nodes > 1 {
                pick.request.cpus = capacity.cpus;
            }
            if (is_empty || unreserved.fits(&pick.request))
                && let Some(companions) = self.gather(id, worker)
            {
                is_empty = false;
                if !companions.is_empty() {
                    self.enrol(worker, companions);
                }
                let lanes = pick.tasks.len() as u32;
                free.take(&pick.request, lanes);
                unreserved.take(&pick.request, lanes);
                self.open_lanes(id, worker, lanes);
                self.lend_tasks(&mut round, id, pick);
                continue;
            }
            if self.reserve(id, worker) {
                round.rival.get_or_insert(id);
                is_empty = false;
                unreserved.take(&pick.request, 1);
                if unreserved.cpus == Amount::ZERO {
                    break;
                }
            }
            if pick.request == self.jobs[&id].footprint {
                too_big.push(pick.request);
            }
        }
        self.set_hungry(worker, free.cpus > Amount::ZERO || is_empty);
        Some(round)
    }

    pub(super) fn set_hungry(&mut self, worker: WorkerId, is_hungry: bool) {
        let Some(member) = self.members.get_mut(&worker) else { return };
        let slowness = is_hungry.then(|| member.slowness());
        if let Some(before) = std::mem::replace(&mut member.hungry_as, slowness) {
            self.hungry.remove(&(before, worker));
        }
        self.hungry.extend(slowness.map(|slowness| (slowness, worker)));
    }

    /// For a task that is in none of the sets that wait.
    pub(super) fn lend_one(&mut self, id: JobId, worker: WorkerId, task: TaskIndex) {
        let mut round = Round { worker, leases: Vec::new(), rival: None };
        self.open_lanes(id, worker, 1);
        self.lend_tasks(
            &mut round,
            id,
            Pick { tasks: only(task), request: self.jobs[&id].footprint.clone(), needs_own_lane: true },
        );
        self.send_leases(round);
    }

    fn open_lanes(&mut self, id: JobId, worker: WorkerId, count: u32) {
        self.member_mut(worker).shares.entry(id).or_default().lanes += count;
        self.begin_probe(id);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        self.sharing.count_lanes(&job.user, job.footprint.cpus, job.lanes, job.lanes + count);
        job.lanes += count;
        (job.turn, job.last_served, job.is_favoured) = (self.sharing.next_turn(), self.now, false);
        job.reserved_on.clear();
        if let Some(interval) = job.spec.scheduling.start_interval.max(job.stagger()) {
            // A start that was a little late does not delay all after it.
            job.next_start =
                if self.now - job.next_start > START_SLACK { self.now } else { job.next_start } + interval;
            job.is_throttled = job.next_start > self.now;
            self.alarms.extend(job.is_throttled.then_some((job.next_start, id)));
        }
    }

    /// Whether this worker should let its tasks run out until the job fits. Too many would idle for nothing.
    fn reserve(&mut self, id: JobId, worker: WorkerId) -> bool {
        let job = &self.jobs[&id];
        let waited = (self.now - job.last_served).as_secs() / WIDEN_RESERVATION.as_secs();
        let allowed = (u64::from(job.ready_count()) + waited) * u64::from(job.spec.scheduling.nodes.max(1));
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
        let (job, member) = (&self.jobs[&id], &self.members[&worker]);
        if self.now + job.time_needed() > member.leaves_at {
            Some("has too little wall time left")
        } else if job.needs_the_head() && (member.is_relay() || member.plan.is_moving(self.now)) {
            Some("passes on no task of a job with --nodes or --max-workers")
        } else if job.declined_until.get(&worker).is_some_and(|&until| self.now < until) {
            Some("has just found no place for them")
        } else if job.spec.scheduling.nodes > 1
            && self.possible_companions(id, worker).nth(job.spec.scheduling.nodes as usize - 2).is_none()
        {
            Some("is in no allocation with enough workers for --nodes")
        } else if member.is_outpaced && job.lanes > 0 {
            Some("is so slow that the others will be done sooner")
        } else if !job.admits(worker) {
            Some("is not needed: the job has its --max-workers")
        } else {
            self.health_objection(job, worker)
        }
    }

    fn top_up(&mut self, round: &mut Round, id: JobId) {
        let (worker, job) = (round.worker, &self.jobs[&id]);
        let share = &self.members[&worker].shares[&id];
        let is_outranked = round.rival.is_some_and(|rival| self.outranks(rival, id));
        let has_new_lane = round.leases.iter().any(|lease| lease.job == id);
        if (is_outranked && !has_new_lane)
            || job.spec.scheduling.nodes > 1 || share.is_stalled
            || !share.extras.is_empty()
// Its lanes count its shadows, and would outlast them.
|| !self.members[&worker].shadows.is_empty()
            || job.spec.repeats == Repeats::AtMostOnce
            || job.cap().is_some_and(|cap| job.lanes > cap)
            || job.spec.scheduling.start_interval.is_some()
            || self.members[&worker].is_overbooked(&self.jobs)
            || !self.is_trusted_in_advance(job, worker)
            || self.objection(id, worker).is_some()
        {
            return;
        }
        let next_seconds = self.next_ready(id, worker).and_then(|task| job.costs().and(job.seconds_of(task)));
        let seconds = next_seconds
            .or(job.task_time.map(|time| time.as_secs_f64()))
            .map(|it| it / self.members[&worker].pace.speed());
        let in_advance = if job.is_search() {
            spares_for(&self.members[&worker], share.lanes)
        } else {
            tasks_in_advance(job, seconds, share.lanes, self.members[&worker].is_relay())
        };
        let mut wanted = share.lanes.saturating_add(in_advance).saturating_sub(job.held_by(worker));
        // Each lease of function tasks carries whole packs, so few large ones are cheaper than many small.
        if job.spec.function().is_some() && wanted < job.held_by(worker).min(in_advance) / 4 {
            return;
        }
        while wanted > 0
            && let Some(pick) = self.pick(id, worker, wanted).filter(|pick| !pick.needs_own_lane)
        {
            let job = &self.jobs[&id];
            // In input order, a long task may come after short ones.
            if job.costs().and(job.seconds_of(pick.tasks.start)) > Some(LONGEST_IN_ADVANCE.as_secs_f64()) {
                break;
            }
            wanted -= pick.tasks.len() as u32;
            self.lend_tasks(round, id, pick);
        }
    }

    fn lend_tasks(&mut self, round: &mut Round, id: JobId, Pick { tasks, request, .. }: Pick) {
        let job = self.job_mut(id);
        job.withdraw(tasks.clone());
        let (attempt, memory) = (job.progress.current_attempt(tasks.start), request.memory);
        let past = Past {
            losses: job.progress.losses.get(tasks.start),
            strikes: job.progress.strikes.get(tasks.start),
            failed_on: job.failed_on.get(&tasks.start).copied(),
        };
        if request != job.footprint {
            let mut extra = request;
            extra.take(&job.footprint, 1);
            self.member_mut(round.worker).shares.entry(id).or_default().extras.insert(tasks.start, extra);
        }
        match round.leases.iter_mut().rfind(|lease| lease.job == id) {
            Some(last)
                if (last.tasks.end, last.attempt, last.memory, last.past)
                    == (tasks.start, attempt, memory, past) =>
            {
                last.tasks.end = tasks.end;
            }
            _ => round.leases.push(Lease {
                job: id,
                tasks: tasks.clone(),
                attempt,
                lanes: 0,
                memory,
                companions: Vec::new(),
                past,
            }),
        }
        self.sharing.leases_since_favour += 1;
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
            let barrier = if can_go_early { inputs_commit } else { self.lease_barrier() };
            let member = self.member_mut(worker);
            member.barrier = member.barrier.max(barrier);
            // The spec waits too: the id of a job that never became durable is given to another.
            if member.knows.insert(lease.job) {
                self.tell(worker, ToWorker::Job { job: lease.job, spec: spec.clone() });
            }
            let member = &self.members[&worker];
            lease.companions.clone_from(&member.companions);
            lease.lanes = member.shares[&lease.job].lanes
                + member.shadows.keys().filter(|(job, _)| *job == lease.job).count() as u32;
            let (link, barrier) = (member.link, member.barrier);
            self.tell_best(lease.job, worker);
            if spec.search().is_some() && !self.is_relay() {
                self.lend_subproblems(worker, lease);
            } else if let Some(link) = link {
                self.outbox.push_after(barrier, Effect::Lend { link, lease, spec, lengths });
            }
        }
    }
}

/// For a relay.
fn lanes_at_once(job: &Job, capacity: &Resources, free: &Resources) -> u32 {
    if job.spec.scheduling.start_interval.is_some() || job.reading.is_some() {
        return 1;
    }
    let below_cap =
        job.cap().map_or(u32::MAX, |cap| cap.saturating_sub(job.lanes + job.shadows.len() as u32));
    (capacity.holds(&job.footprint) / STEPS_FOR_A_RELAY).min(free.holds(&job.footprint)).min(below_cap).max(1)
}

/// For so many lanes together. It shrinks toward the end of a job, so that all lanes finish together.
fn tasks_in_advance(job: &Job, task_seconds: Option<f64>, lanes: u32, is_relay: bool) -> u32 {
    let Some(seconds) = task_seconds else { return 0 };
    let started_in = |time: Duration| (f64::from(lanes) * time.as_secs_f64() / seconds) as u32;
    let by_size =
        MOST_BYTES_IN_ADVANCE / (1 + job.progress.input_bytes / u64::from(job.progress.total.max(1)));
    let most = if job.spec.function().is_some() { MOST_CALLS_IN_ADVANCE } else { MOST_COMMANDS_IN_ADVANCE };
    let most = by_size.clamp(1, most) as u32;
    let for_workers = if seconds <= LONGEST_IN_ADVANCE.as_secs_f64() {
        lanes.saturating_mul(((WORK_IN_ADVANCE.as_secs_f64() / seconds) as u32).clamp(1, most))
    } else {
        Some(started_in(WORK_IN_ADVANCE)).filter(|&count| count >= FEWEST_LONG_IN_ADVANCE).unwrap_or(0)
    };
    let for_pool = if is_relay { started_in(WORK_IN_POOL).min(lanes.saturating_mul(most)) } else { 0 };
    let ready = u64::from(job.ready_count());
    let all_lanes = u64::from(job.lanes.max(1));
    // A few lanes get the same number each, or none.
    let fair = if for_workers >= lanes && !is_relay && job.pool.is_none() {
        ready / all_lanes * u64::from(lanes)
    } else {
        ready * u64::from(lanes) / all_lanes
    };
    for_workers.saturating_add(for_pool).min(fair.try_into().unwrap_or(u32::MAX))
}
