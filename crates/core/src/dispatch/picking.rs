//! Picks a job's next tasks for one worker.

use oarsman_model::{JobId, Moment, Resources, Span, TaskIndex, WorkerId, only};

use super::Dispatcher;
use super::job::Job;
use super::suspects::LOSSES_OF_A_SUSPECT;

/// How many tasks are tried for one worker.
const WINDOW: usize = 32;
/// Shorter tasks cannot make an ending drag, and go out more cheaply in runs.
const WORTH_ORDERING: f64 = 0.02;
/// A worker below this speed leaves tasks to others that it would not finish by the job's end.
const SLOW: f64 = 0.75;

pub(super) struct Pick {
    pub tasks: Span,
    pub request: Resources,
    pub needs_own_lane: bool,
}

impl Job {
    fn goes_by_rank(&self, task: TaskIndex) -> bool {
        let is_worth_it = match self.costs() {
            Some(_) => self.seconds_of(task).is_none_or(|seconds| seconds >= WORTH_ORDERING),
            None => self.samples.contains_key(&task),
        };
        is_worth_it && self.policy.puts_longest_first()
    }
}

impl Dispatcher {
    /// The tasks are consecutive, and all at the same attempt.
    pub(super) fn pick(&self, id: JobId, worker: WorkerId, most: u32) -> Option<Pick> {
        let job = &self.jobs[&id];
        if let Some(pick) = job.picky.iter().take(WINDOW).find_map(|task| self.pick_picky(id, worker, task)) {
            return Some(pick);
        }
        let first = self.next_ready(id, worker)?;
        let memory = self.memory_for(job, first);
        if memory > job.footprint.memory || job.goes_by_rank(first) {
            return Some(Pick {
                tasks: only(first),
                request: Resources { memory, ..job.footprint.clone() },
                needs_own_lane: memory > job.footprint.memory,
            });
        }
        let tasks = job.ready.spans_within(first..first.saturating_add(most)).next()?;
        let tallies = [&job.progress.attempts, &job.progress.losses, &job.progress.strikes];
        let mut end = tallies.into_iter().fold(tasks.end, |end, tally| tally.first_run(first..end).1);
        if job.ranking.is_some() {
            let is_light = |&task: &TaskIndex| {
                job.remembered_memory(task) <= memory
                    && job.seconds_of(task).is_none_or(|it| it < WORTH_ORDERING)
            };
            end = (first + 1..end).find(|task| !is_light(task)).unwrap_or(end);
        }
        Some(Pick { tasks: first..end, request: job.footprint.clone(), needs_own_lane: false })
    }

    pub(super) fn next_ready(&self, id: JobId, worker: WorkerId) -> Option<TaskIndex> {
        let (job, member) = (&self.jobs[&id], &self.members[&worker]);
        let Some(ranking) = &job.ranking else { return job.ready.first() };
        let fits = |&task: &TaskIndex| {
            member.fits(&Resources { memory: self.memory_for(job, task), ..job.footprint.clone() })
        };
        let longest = ranking.ready_within(f64::INFINITY).next();
        if !longest.is_some_and(|task| job.goes_by_rank(task)) {
            return job
                .ready
                .iter()
                .take(WINDOW)
                .find(fits)
                .filter(|&task| !self.is_better_elsewhere(id, worker, task));
        }
        let speed = member.pace.speed();
        let mut seconds = if member.leaves_at == Moment::NEVER {
            f64::INFINITY
        } else {
            (member.leaves_at - self.now).as_secs_f64()
        };
        if speed < SLOW
            && let Some(work) = job.ready_seconds()
        {
            seconds = seconds.min(work / f64::from(job.lanes + 1));
        }
        let most =
            job.costs().and(job.seconds_per_cost()).map_or(f64::INFINITY, |rate| seconds * speed / rate);
        // An estimate may be wrong, so a task that suits no worker is tried all the same.
        let shortest =
            || ranking.last_ready().filter(|task| fits(task) && !self.is_better_elsewhere(id, worker, *task));
        ranking.ready_within(most).take(WINDOW).find(fits).or_else(shortest)
    }

    /// Whether this worker would leave before the task ends, and another would not.
    fn is_better_elsewhere(&self, id: JobId, worker: WorkerId, task: TaskIndex) -> bool {
        let job = &self.jobs[&id];
        let Some(seconds) = job.costs().and(job.seconds_of(task)) else { return false };
        let has_time = |member: &super::Member| {
            member.leaves_at == Moment::NEVER
                || seconds / member.pace.speed() <= (member.leaves_at - self.now).as_secs_f64()
        };
        let request = Resources { memory: self.memory_for(job, task), ..job.footprint.clone() };
        !has_time(&self.members[&worker])
            && self.members.iter().any(|(&other, it)| {
                has_time(it)
                    && self.takes_work(it)
                    && it.fits(&request)
                    && self.objection(id, other).is_none()
            })
    }

    fn pick_picky(&self, id: JobId, worker: WorkerId, task: TaskIndex) -> Option<Pick> {
        let job = &self.jobs[&id];
        let member = &self.members[&worker];
        let cpus = if job.needs_isolation(task) && !member.is_relay() {
            member.capacity.cpus
        } else {
            job.footprint.cpus
        };
        let request = Resources { cpus, memory: self.memory_for(job, task), ..job.footprint.clone() };
        let is_suspect = job.progress.losses.get(task) >= LOSSES_OF_A_SUSPECT;
        let suits = member.fits(&request)
            && !job.has_shadow(task)
            && !(job.failed_on.get(&task) == Some(&worker)
                && self.has_better_place_for_retry(id, worker, &request))
            && (!is_suspect || self.has_room_for_suspect(job, worker, task));
        let needs_own_lane = is_suspect || request.memory > job.footprint.memory;
        suits.then_some(Pick { tasks: only(task), request, needs_own_lane })
    }

    /// Doubles with each out-of-memory kill, up to the most that a worker has.
    fn memory_for(&self, job: &Job, task: TaskIndex) -> u64 {
        let kills = job.progress.memory_kills.get(task);
        let lent_with = job.pool.as_ref().and_then(|pool| pool.memory.get(&task).copied());
        let mut wanted = job.footprint.memory.max(lent_with.unwrap_or_else(|| job.remembered_memory(task)));
        if kills > 0 {
            wanted = wanted.saturating_mul(1 << kills.min(32)).max(job.fatal_memory.saturating_mul(2));
        }
        if wanted == job.footprint.memory {
            return wanted;
        }
        let candidates = self.members.iter().filter(|&(&worker, member)| {
            self.takes_work(member) && job.health.setup_failure(worker).is_none()
        });
        let mut largest = None;
        for shape in candidates.flat_map(|(_, member)| member.shapes()).filter(|it| it.fits(&job.footprint)) {
            if shape.memory >= wanted {
                return wanted;
            }
            largest = largest.max(Some(shape.memory));
        }
        largest.unwrap_or(wanted)
    }
}
