//! Contention reduction: a job's cap follows what its storage can feed.

use oarsman_model::client::Command;
use oarsman_model::{CostScale, JobId, PolicyName, Storage};
use oarsman_sim::{Access, Cluster, Workload, millis, secs, tasks};

use crate::support::*;

const BANDWIDTH: u64 = 100 << 20;
const ACCESSES: [Access; 2] = [Access::OneReader, Access::Shared];

/// Each reads for a quarter of a second and computes for 1.25 s, so the storage feeds six.
fn readers(stated: Option<u64>) -> Workload {
    let workload = tasks(5000)
        .reading_from(0)
        .each(|_, task| (task.reads, task.duration) = (BANDWIDTH / 4, millis(1250)));
    let storage = Storage { name: "san".into(), bandwidth: stated };
    workload
        .sleeping()
        .with_true_costs(CostScale::Relative)
        .with(|spec| spec.scheduling.storage = Some(storage))
}

fn pool(access: Access) -> Cluster {
    let mut cluster = workers_with_cpus([12, 12]);
    cluster.add_storage(access, BANDWIDTH);
    cluster
}

/// Once the job has had time to settle, it must keep the storage busy with so many tasks at once.
#[track_caller]
fn assert_settles(cluster: &mut Cluster, job: JobId, lanes: std::ops::Range<f64>, least_busy: f64) {
    cluster.run_for(secs(60));
    let (busy, mut sum) = (cluster.busy_time(0), 0);
    for _ in 0..40 {
        cluster.run_for(secs(1));
        sum += running(cluster, job);
    }
    let (mean, busy) = (sum as f64 / 40.0, (cluster.busy_time(0) - busy).as_secs_f64() / 40.0);
    assert!(lanes.contains(&mean) && busy > least_busy, "{mean} at once, busy for {busy}");
}

#[test]
fn a_stated_bandwidth_caps_a_job_and_leaves_the_rest_to_another() {
    let mut cluster = pool(Access::OneReader);
    let job = cluster.submit(readers(Some(BANDWIDTH)));
    assert_explains(&mut cluster, job, "its first task runs alone");
    let other = cluster.submit(tasks(1000).lasting(secs(3)));
    cluster.run_for(millis(20_100));
    assert_eq!([job, other].map(|job| running(&cluster, job)), [7, 17]);
    assert_explains(&mut cluster, job, "can feed only 7 at once at the stated 100.0 MiB/s");
}

#[test]
fn an_unstated_or_overstated_bandwidth_is_measured() {
    for (access, stated) in [(Access::OneReader, None), (Access::OneReader, Some(BANDWIDTH * 10))] {
        let mut cluster = pool(access);
        let job = cluster.submit(readers(stated));
        assert_settles(&mut cluster, job, 6.0..11.0, 0.9);
        assert_explains(&mut cluster, job, "at the measured");
    }
}

#[test]
fn the_cap_follows_a_storage_that_slows_and_recovers() {
    for access in ACCESSES {
        let mut cluster = pool(access);
        let job = cluster.submit(
            readers(Some(BANDWIDTH)).each(|index, task| task.duration += millis(u64::from(index * 37 % 100))),
        );
        assert_settles(&mut cluster, job, 6.0..8.0, 0.9);
        cluster.set_bandwidth(0, BANDWIDTH / 4);
        // Readers that share the bandwidth fall into step when it drops, and leave gaps.
        assert_settles(&mut cluster, job, 2.0..4.5, if access == Access::Shared { 0.65 } else { 0.9 });
        cluster.set_bandwidth(0, BANDWIDTH);
        assert_settles(&mut cluster, job, 6.0..8.0, if access == Access::Shared { 0.85 } else { 0.9 });
    }
}

#[test]
fn a_job_that_is_switched_to_cr_thins_out() {
    let mut cluster = pool(Access::OneReader);
    let job = cluster.submit(readers(Some(BANDWIDTH)).with(|spec| spec.scheduling.policy = PolicyName::Ljf));
    assert_settles(&mut cluster, job, 23.0..25.0, 0.9);
    cluster.demand(Command::SetPolicy { job: Some(job), policy: PolicyName::Cr });
    assert_settles(&mut cluster, job, 6.0..8.0, 0.9);
}

#[test]
fn tasks_of_unlike_lengths_are_not_taken_for_a_slow_storage() {
    for seed in 0..4 {
        let mut cluster = pool(Access::Shared);
        let workload = tasks(600).sleeping().each(move |index, task| {
            task.duration = millis(100 + u64::from((index * 7 + seed * 5) % 20) * 100)
        });
        let job = cluster.submit(workload.with(|spec| spec.scheduling.policy = PolicyName::Cr));
        cluster.run_until_idle();
        let ideal = 600.0 * 1.05 / 24.0;
        assert!(span(&cluster, job) < 2.0 * ideal, "{} s from seed {seed}", span(&cluster, job));
    }
}
