//! Generates a job's tasks from the seed, to the totals that the file gives.

use std::f64::consts::TAU;
use std::rc::Rc;
use std::time::Duration;

use oarsman_model::{CostScale, Estimates, Magnitude, Repeats, Resources, Storage};

use super::file::{Costs, File, Job};
use crate::random::Random;
use crate::{Workload, tasks};

pub(super) struct Work {
    pub workload: Workload,
    /// Of computing at speed 1, for all tasks and for the longest.
    pub seconds: f64,
    pub longest: f64,
    pub bytes: f64,
}

/// Log-normal, by Box and Muller's method.
fn draw_size(spread: f64, random: &mut Random) -> f64 {
    let [radius, angle] = [(); 2].map(|()| ((random.bits() >> 11) + 1) as f64 / (1u64 << 53) as f64);
    (spread * (-2.0 * radius.ln()).sqrt() * (TAU * angle).cos()).exp()
}

impl Work {
    pub fn generate(job: &Job, file: &File) -> Self {
        // By name, so that a job has the same tasks whatever else is in the file.
        let seed = job.name.bytes().fold(file.seed, |seed, byte| Random::new(seed ^ u64::from(byte)).bits());
        let (mut random, count) = (Random::new(seed), f64::from(job.tasks));
        let sizes: Vec<f64> = (0..job.tasks).map(|_| draw_size(job.spread, &mut random)).collect();
        let sum: f64 = sizes.iter().sum();
        let parts: Rc<[f64]> = sizes.iter().map(|size| size / sum).collect();
        let seconds = job
            .time
            .map_or(job.total_time.unwrap_or_default().0.as_secs_f64(), |it| it.0.as_secs_f64() * count);
        let bytes = job.reads.map_or(job.total_reads.unwrap_or_default().0 as f64, |it| it.0 as f64 * count);
        let longest = seconds * parts.iter().copied().fold(0.0, f64::max);

        let shares_of = |total: f64| parts.iter().map(|part| Magnitude::new(part * total)).collect();
        let (costs, scale) = match job.costs {
            Costs::Unknown => (Vec::new(), CostScale::Relative),
            Costs::Relative => (shares_of(count), CostScale::Relative),
            Costs::Seconds => (shares_of(seconds), CostScale::Seconds),
        };
        let reads = if bytes > 0.0 { shares_of(bytes) } else { Vec::new() };
        let mut workload = tasks(job.tasks).each(move |index, task| {
            task.duration = Duration::from_secs_f64(seconds * parts[index as usize]);
            task.reads = (bytes * parts[index as usize]) as u64;
        });
        if !(costs.is_empty() && reads.is_empty()) {
            workload = workload.with_estimates(Estimates { costs, scale, reads, memory: Vec::new() });
        }
        workload.storage = file.storage_of(job);
        let storage = workload.storage.map(|id| &file.storages[id]);
        let workload = workload.with(|spec| {
            (spec.request, spec.priority, spec.max_running) =
                (Resources::cpus(job.cpus), job.priority, job.max_running);
            spec.repeats = Repeats::chosen(job.idempotent, false);
            spec.scheduling.user.clone_from(&job.user);
            spec.scheduling.storage = storage.map(|it| Storage {
                name: it.name.clone(),
                bandwidth: (!it.measured).then_some(it.bandwidth.0),
            });
        });
        Self { workload, seconds, longest, bytes }
    }
}
