//! Turns costs into seconds: a job's rate of seconds per cost, and each worker's speed, are learnt from results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::{
    CostScale, Estimates, JobId, Magnitude, Span, TaskIndex, TaskResult, WorkerId, Write, only,
};

use super::Dispatcher;
use super::job::Job;
use super::ranking::Ranking;

/// The weight that earlier results keep at each new one.
const MEMORY: f64 = 0.9;
const WIDEST_SPEED_RATIO: f64 = 16.0;

/// The ratio of two sums in which recent terms weigh most. Unlike a mean of ratios, it is not upset by tiny terms.
#[derive(Clone, Copy, Default)]
pub(super) struct Ratio {
    above: f64,
    below: f64,
}

impl Ratio {
    pub fn add(&mut self, above: f64, below: f64) {
        *self = Self { above: self.above * MEMORY + above, below: self.below * MEMORY + below };
    }

    pub fn get(self) -> Option<f64> {
        (self.below > 0.0).then(|| self.above / self.below)
    }

    /// As a speed: 1 until it is measured.
    pub fn speed(self) -> f64 {
        self.get().unwrap_or(1.0).clamp(1.0 / WIDEST_SPEED_RATIO, WIDEST_SPEED_RATIO)
    }
}

impl Job {
    /// None while the costs only mark a sample.
    pub fn costs(&self) -> Option<&Ranking> {
        self.ranking
            .as_deref()
            .filter(|it| !it.estimates.costs.is_empty() && it.estimates.scale != CostScale::Sample)
    }

    /// Without estimates, each task costs 1.
    pub fn cost_of(&self, tasks: Span) -> f64 {
        self.costs().map_or(tasks.len() as f64, |ranking| ranking.cost_of(tasks))
    }

    /// On a worker of speed 1.
    pub fn seconds_per_cost(&self) -> Option<f64> {
        self.rate
            .get()
            .or_else(|| self.costs().filter(|it| it.estimates.scale == CostScale::Seconds).map(|_| 1.0))
    }

    pub fn seconds_of(&self, task: TaskIndex) -> Option<f64> {
        Some(self.seconds_per_cost()? * self.cost_of(only(task)))
    }

    /// What the ready tasks would take on one lane.
    pub fn ready_seconds(&self) -> Option<f64> {
        Some(
            self.seconds_per_cost()?
                * self.costs().map_or_else(|| self.ready.len().into(), |ranking| ranking.ready_cost),
        )
    }

    /// What the task needed in an earlier run.
    pub fn remembered_memory(&self, task: TaskIndex) -> u64 {
        self.ranking
            .as_ref()
            .and_then(|it| it.estimates.memory.get(task as usize))
            .map_or(0, |bytes| bytes.get() as u64)
    }
}

impl Dispatcher {
    /// Replaces the job's estimates, durably.
    pub fn estimate(&mut self, id: JobId, estimates: Arc<Estimates>) {
        self.outbox.write(Write::Estimates { job: id, estimates: estimates.clone() });
        self.job_mut(id).last_commit = self.outbox.next_commit();
        self.rank(id, estimates);
    }

    pub(super) fn rank(&mut self, id: JobId, estimates: Arc<Estimates>) {
        let job = self.job_mut(id);
        let sampled = (0..)
            .zip(&estimates.costs)
            .filter(|(_, cost)| estimates.scale == CostScale::Sample && cost.get() > 0.0);
        let is_to_come =
            |task: &TaskIndex| *task >= job.progress.total || job.progress.unfinished.contains(*task);
        job.samples = sampled.map(|(task, _)| task).filter(is_to_come).map(|task| (task, None)).collect();
        job.ranking = Some(Box::new(Ranking::new(estimates, &job.ready)));
        job.site_rates.clear();
        job.rate = Ratio::default();
        // What it has learnt is in the old unit of cost.
        self.stop_reading(id);
        self.apply_policy(id);
    }

    pub(super) fn learn_time(&mut self, id: JobId, worker: WorkerId, result: &TaskResult) {
        let (seconds, has_peers) = (result.usage.wall().as_secs_f64(), self.members.len() > 1);
        let site = self.members.get(&result.ran_on.unwrap_or(worker)).and_then(|member| member.site.clone());
        let job = self.job_mut(id);
        let cost = job.cost_of(result.tasks());
        if let Some((site, _)) = site {
            job.site_rates.entry(site).or_default().add(seconds, cost);
        }
        let expected = job.rate.get().map(|rate| rate * cost);
        job.rate.add(seconds, cost);
        if let Some(sample) = job.samples.get_mut(&result.task) {
            *sample = Some(seconds);
        }
        if let Some(expected) = expected.filter(|_| has_peers) {
            self.member_mut(worker).pace.add(expected, seconds);
        }
    }

    /// Once the sample has run, each task is taken to last as long as the nearest in it.
    pub(super) fn review_sample(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.samples.is_empty()) else { return };
        if job
            .samples
            .keys()
            .any(|&task| task >= job.progress.total || job.progress.unfinished.contains(task))
        {
            return;
        }
        let times: BTreeMap<TaskIndex, f64> = std::mem::take(&mut job.samples)
            .into_iter()
            .filter_map(|(task, time)| Some((task, time?)))
            .collect();
        let Some(ranking) = job.ranking.as_ref().filter(|_| !times.is_empty()) else { return };
        let nearest = |task: TaskIndex| {
            let neighbours = times.range(..task).next_back().into_iter().chain(times.range(task..).next());
            neighbours
                .min_by_key(|(other, _)| other.abs_diff(task))
                .map_or(Magnitude::UNKNOWN, |(_, &time)| Magnitude::new(time))
        };
        let costs = (0..ranking.estimates.costs.len() as TaskIndex).map(nearest).collect();
        let estimates =
            Estimates { costs, scale: CostScale::Seconds, ..Estimates::clone(&ranking.estimates) };
        self.estimate(id, Arc::new(estimates));
    }

    /// With the lanes that the job has now. None until it can be told.
    pub fn time_left(&self, id: JobId) -> Option<Duration> {
        let job = self
            .jobs
            .get(&id)
            .filter(|job| job.lanes > 0 && job.blocked.is_empty() && !job.progress.takes_inputs())?;
        let (mut work, mut pace, mut longest) = (job.ready_seconds()?, 0.0, 0.0f64);
        for (worker, held) in &job.progress.held {
            let member = &self.members[worker];
            let (share, speed) = (&member.shares[&id], member.pace.speed());
            pace += f64::from(share.lanes) * speed;
            work += job.seconds_per_cost()? * held.spans().map(|tasks| job.cost_of(tasks)).sum::<f64>();
            for &(task, started) in &share.running {
                let (whole, done) = (job.seconds_of(task)?, (self.now - started).as_secs_f64() * speed);
                work -= done.min(whole);
                longest = longest.max((whole - done) / speed);
            }
        }
        let by_rate = job.spec.scheduling.start_interval.unwrap_or_default().as_secs_f64()
            * f64::from(job.ready_count());
        Duration::try_from_secs_f64((work / pace).max(longest).max(by_rate)).ok()
    }
}
