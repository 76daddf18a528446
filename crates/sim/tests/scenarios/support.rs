use std::time::Duration;

use oarsman_core::head::Mode;
use oarsman_model::{Amount, JobId, Resources, TaskIndex};
use oarsman_sim::{Cluster, HostId, Machine, Run, Settings, Task};

pub const GIB: u64 = 1 << 30;

pub fn workers_with_cpus<const COUNT: usize>(cpus: [u32; COUNT]) -> Cluster {
    Cluster::with_machines(cpus.map(Machine::with_cpus))
}

/// As under `oarsman run`.
pub fn local(machine: Machine) -> Cluster {
    let mut cluster = Cluster::new(Settings { mode: Mode::Local, ..Settings::default() });
    cluster.add_worker(machine);
    cluster
}

pub fn amount(text: &str) -> Amount {
    text.parse().unwrap()
}

pub fn memory(gib: u64, cpus: u32) -> Resources {
    Resources { memory: gib * GIB, ..Resources::cpus(cpus) }
}

pub fn failing(which: impl Fn(TaskIndex) -> bool) -> impl Fn(TaskIndex, &mut Task) {
    move |index, task| task.failing_attempts = if which(index) { u32::MAX } else { 0 }
}

pub fn hosts(cluster: &Cluster, job: JobId) -> Vec<HostId> {
    cluster.runs(job).map(|run| run.host).collect()
}

pub fn run_of(cluster: &Cluster, job: JobId, task: TaskIndex) -> &Run {
    cluster.runs(job).filter(|run| run.attempt.task == task).last().unwrap()
}

pub fn first_start(cluster: &Cluster, job: JobId) -> Duration {
    cluster.runs(job).next().unwrap().started
}

pub fn last_end(cluster: &Cluster, job: JobId) -> Duration {
    cluster.runs(job).map(|run| run.ended.unwrap()).max().unwrap()
}

pub fn running(cluster: &Cluster, job: JobId) -> usize {
    cluster.runs(job).filter(|run| run.ended.is_none()).count()
}

pub fn failed(cluster: &Cluster, job: JobId) -> Vec<TaskIndex> {
    cluster.progress(job).failed.iter().collect()
}

/// From the first start to the last end, in seconds.
pub fn span(cluster: &Cluster, job: JobId) -> f64 {
    (last_end(cluster, job) - first_start(cluster, job)).as_secs_f64()
}

pub fn order(cluster: &Cluster, job: JobId) -> Vec<TaskIndex> {
    cluster.runs(job).map(|run| run.attempt.task).collect()
}

#[track_caller]
pub fn assert_explains(cluster: &mut Cluster, job: JobId, words: &str) {
    let explanation = cluster.explain(job);
    assert!(explanation.contains(words), "{explanation}");
}
