//! Workers that stop taking tasks, or leave in good order.

use oarsman_model::client::{Steering, WorkerState};
use oarsman_sim::{Cluster, Machine, secs, tasks};

use crate::support::*;

fn limited_to(seconds: u64) -> Machine {
    Machine { time_limit: Some(secs(seconds)), ..Machine::with_cpus(1) }
}

#[test]
fn a_job_that_fits_the_time_left_is_found_among_many_that_nearly_do() {
    let mut cluster = Cluster::with_machines([limited_to(1005)]);
    let requesting = |seconds| tasks(1).with(|spec| spec.time_request = Some(secs(seconds)));
    let requests =
        (1000..1100).chain([980, 60]).map(|seconds| cluster.prepare(requesting(seconds))).collect();
    let jobs = cluster.submit_all(requests);
    cluster.run_for(secs(5));
    let started = jobs.iter().filter(|&&job| cluster.runs(job).next().is_some());
    assert_eq!(started.copied().collect::<Vec<_>>(), jobs[100..]);
}

#[test]
fn a_drained_worker_finishes_its_tasks_and_leaves() {
    let mut cluster = Cluster::with_workers(2);
    let job = cluster.submit(tasks(12).lasting(secs(10)));
    cluster.run_for(secs(1));
    cluster.steer(0, Steering::Drain);
    assert_eq!(cluster.worker_state(0), Some(WorkerState::Draining));
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1; 12]);
    assert_eq!(hosts(&cluster, job).iter().filter(|&&host| host == 0).count(), 2);
    assert_eq!((cluster.has_worker(0), cluster.worker_state(0)), (false, Some(WorkerState::Left)));
}

#[test]
fn a_disabled_worker_gets_nothing_until_it_is_enabled_even_by_another_head() {
    let mut cluster = Cluster::with_workers(1);
    cluster.steer(0, Steering::Disable);
    let job = cluster.submit(tasks(1));
    cluster.restart_head();
    cluster.run_for(secs(30));
    assert_eq!((cluster.attempts(job), cluster.worker_state(0)), (vec![0], Some(WorkerState::Disabled)));
    cluster.steer(0, Steering::Enable);
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1]);
}

#[test]
fn the_idle_timeout_counts_from_the_last_task() {
    let mut cluster =
        Cluster::with_machines([Machine { idle_timeout: Some(secs(10)), ..Machine::with_cpus(1) }]);
    cluster.submit(tasks(1).lasting(secs(30)));
    cluster.run_for(secs(39));
    assert!(cluster.has_worker(0));
    cluster.run_for(secs(2));
    assert_eq!((cluster.has_worker(0), cluster.worker_state(0)), (false, Some(WorkerState::Left)));
}

#[test]
fn a_worker_starts_only_what_fits_before_its_time_limit() {
    for time_request in [Some(secs(25)), None] {
        let mut cluster = Cluster::with_machines([limited_to(100)]);
        let job = cluster.submit(tasks(5).lasting(secs(25)).with(|spec| spec.time_request = time_request));
        cluster.run_for(secs(100));
        assert_eq!(cluster.attempts(job), [1, 1, 1, 0, 0]);
        assert_eq!(cluster.worker_state(0), Some(WorkerState::Left));
    }
}

#[test]
fn a_task_cut_off_by_a_time_limit_uses_no_retry() {
    let mut cluster = Cluster::with_machines([limited_to(60)]);
    let job = cluster.submit(tasks(1).lasting(secs(100)));
    cluster.run_for(secs(60));
    assert!(!cluster.has_worker(0) && cluster.lost_workers().is_empty());
    cluster.add_worker(Machine::with_cpus(1));
    cluster.run_until_idle();
    assert_eq!((hosts(&cluster, job), cluster.progress(job).ending()), (vec![0, 1], "succeeded"));
}
