//! Measures how a scenario went on one pool, under one policy.

use std::collections::BTreeMap;

use oarsman_model::{Outcome, PolicyName};
use serde::Serialize;

use super::Scenario;
use super::play::START;
use crate::workload::place_of;
use crate::{Cluster, Machine, Run};

const SLICES: usize = 200;

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub workers: usize,
    pub cpus: u32,
    pub policy: String,
    /// Until the last task ended.
    pub seconds: f64,
    /// Over one task after another, each reading and then computing at speed 1.
    pub speed_up: f64,
    /// The speed-up that the storage, the CPUs and the longest task allow at best.
    pub bound: f64,
    /// The speed-up for each CPU of speed 1.
    pub efficiency: f64,
    /// How far the time for which a CPU had a task is from the mean, on the worker where it is farthest.
    pub imbalance: f64,
    /// The same of the time for which it computed, without reading and waiting for storage.
    pub compute_imbalance: f64,
    /// The part of the time for which the busiest storage had a reader.
    pub storage_busy: Option<f64>,
    /// Attempts whose work did not count, and what they took.
    pub wasted_attempts: usize,
    pub wasted_seconds: f64,
    pub jobs: Vec<JobTrial>,
}

#[derive(Clone, Debug, Serialize)]
pub struct JobTrial {
    pub name: String,
    /// Until its last task ended, from the scenario's start.
    pub seconds: f64,
    /// Tasks that were blamed for the loss of their workers.
    pub failed: u32,
    /// The mean number of its tasks under way, in equal slices of the trial's time.
    #[serde(skip)]
    pub running: Vec<f64>,
}

fn times_of(run: &Run, cluster: &Cluster) -> (f64, f64) {
    ((run.started - START).as_secs_f64(), (run.ended.unwrap_or(cluster.now) - START).as_secs_f64())
}

fn power_of(pool: &[Machine]) -> f64 {
    pool.iter().map(|it| it.capacity.cpus.as_f64() * it.speed).sum()
}

impl Scenario {
    /// No schedule takes less.
    pub(super) fn least_seconds(&self, pool: &[Machine]) -> f64 {
        let jobs = || self.file.jobs.iter().zip(&self.work);
        let by_storage = self.file.storages.iter().enumerate().map(|(id, storage)| {
            let best = storage.changes.iter().map(|it| it.bandwidth.0).fold(storage.bandwidth.0, u64::max);
            self.work.iter().filter(|it| it.workload.storage == Some(id)).map(|it| it.bytes).sum::<f64>()
                / best as f64
        });
        let fastest = pool.iter().map(|it| it.speed).fold(0.0, f64::max);
        let by_task = jobs().map(|(job, work)| job.at.0.as_secs_f64() + work.longest / fastest);
        let by_cpus =
            jobs().map(|(job, work)| work.seconds * f64::from(job.cpus)).sum::<f64>() / power_of(pool);
        by_storage.chain(by_task).fold(by_cpus, f64::max)
    }

    fn serial_seconds(&self) -> impl Iterator<Item = f64> {
        self.work.iter().map(|work| {
            work.seconds
                + work
                    .workload
                    .storage
                    .map_or(0.0, |id| work.bytes / self.file.storages[id].bandwidth.0 as f64)
        })
    }

    pub(super) fn measure(&self, cluster: &Cluster, pool: &[Machine], policy: PolicyName) -> Trial {
        let successes = cluster.runs.iter().filter(|run| run.outcome == Some(Outcome::SUCCESS));
        let counted: BTreeMap<_, &Run> =
            successes.map(|run| ((run.attempt.job, run.attempt.task), run)).collect();
        let seconds = counted.values().map(|run| times_of(run, cluster).1).fold(1e-6, f64::max);
        let length = |run: &Run| {
            let (start, end) = times_of(run, cluster);
            end - start
        };
        let wasted = cluster.runs.iter().filter(|run| {
            counted.get(&(run.attempt.job, run.attempt.task)).is_none_or(|it| it.attempt != run.attempt)
        });
        let serial: f64 = self.serial_seconds().sum();
        let serial_cpu: f64 =
            self.serial_seconds().zip(&self.file.jobs).map(|(time, job)| time * f64::from(job.cpus)).sum();
        let busiest = (0..self.file.storages.len()).map(|id| cluster.busy_time(id)).max();
        Trial {
            workers: pool.len(),
            cpus: pool.iter().map(|it| it.capacity.cpus.rounded_up()).sum(),
            policy: policy.to_string(),
            seconds,
            speed_up: serial / seconds,
            bound: serial / self.least_seconds(pool).max(1e-6),
            efficiency: serial_cpu / seconds / power_of(pool),
            imbalance: imbalance(counted.values().map(|&run| (run, length(run))), pool),
            compute_imbalance: imbalance(counted.values().map(|&run| (run, run.worked.as_secs_f64())), pool),
            storage_busy: busiest.map(|time| time.as_secs_f64() / seconds),
            wasted_attempts: wasted.clone().count(),
            wasted_seconds: wasted.map(length).fold(0.0, |sum, time| sum + time),
            jobs: self.measure_jobs(cluster, seconds),
        }
    }

    fn measure_jobs(&self, cluster: &Cluster, seconds: f64) -> Vec<JobTrial> {
        let by_place: BTreeMap<_, _> =
            cluster.ledger.jobs.iter().map(|(&id, stored)| (place_of(&stored.spec), id)).collect();
        let slice = seconds / SLICES as f64;
        let measure = |(place, id): (usize, _)| {
            let (mut running, mut last_end) = (vec![0.0; SLICES], 0.0f64);
            for (start, end) in cluster.runs(id).map(|run| times_of(run, cluster)) {
                last_end = last_end.max(end.min(seconds));
                let (start, end) = (start / slice, end / slice);
                for (place, mean) in
                    running.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
                {
                    *mean += end.min(place as f64 + 1.0) - start.max(place as f64);
                }
            }
            JobTrial {
                name: self.file.jobs[place].name.clone(),
                seconds: last_end,
                failed: cluster.progress(id).failed.len(),
                running,
            }
        };
        by_place.into_iter().map(measure).collect()
    }
}

fn imbalance<'a>(runs: impl Iterator<Item = (&'a Run, f64)>, pool: &[Machine]) -> f64 {
    let mut loads = vec![0.0; pool.len()];
    for (run, seconds) in runs {
        let share = run.grant.resources.cpus.as_f64() / pool[run.host].capacity.cpus.as_f64();
        loads[run.host] += seconds * share;
    }
    let mean = loads.iter().sum::<f64>() / pool.len() as f64;
    loads.iter().map(|load| (load / mean - 1.0).abs()).fold(0.0, f64::max)
}
