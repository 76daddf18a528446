use std::time::Duration;

use oarsman_model::JobId;
use oarsman_sim::{Cluster, Queue, Settings, Workload, secs, tasks};

pub fn with_queues<const COUNT: usize>(queues: [Queue; COUNT]) -> Cluster {
    Cluster::with_queues(Settings::default(), queues)
}

/// Its one site is named `hpc`.
pub fn with_limits(max_jobs: u32, max_nodes: u32) -> Cluster {
    with_queues([Queue::named("hpc").with(|site| (site.max_jobs, site.max_nodes) = (max_jobs, max_nodes))])
}

/// Tasks that state their length.
pub fn known(count: u32, seconds: u64) -> Workload {
    tasks(count).lasting(secs(seconds)).with(|spec| spec.time_request = Some(secs(seconds)))
}

pub fn jobs_at(cluster: &Cluster, site: &str) -> usize {
    cluster.batch_jobs().iter().filter(|job| job.allocation.site.name == site).count()
}

pub fn sizes(cluster: &Cluster) -> Vec<u32> {
    cluster.batch_jobs().iter().map(|job| job.allocation.nodes).collect()
}

pub fn start(cluster: &mut Cluster, job: JobId) -> Duration {
    cluster.run_until(|it| it.runs(job).next().is_some());
    cluster.now()
}

/// Runs until the queues are empty.
#[track_caller]
pub fn assert_succeeds(cluster: &mut Cluster, job: JobId) {
    cluster.run_until_released();
    assert!(cluster.progress(job).failed.is_empty(), "{:?}", cluster.progress(job));
}

#[track_caller]
pub fn assert_notice(cluster: &Cluster, words: &str) {
    assert!(cluster.notices().iter().any(|it| it.contains(words)), "{:?}", cluster.notices());
}

#[track_caller]
pub fn assert_explains(cluster: &mut Cluster, job: JobId, words: &str) {
    let explanation = cluster.explain(job);
    assert!(explanation.contains(words), "{explanation}");
}
