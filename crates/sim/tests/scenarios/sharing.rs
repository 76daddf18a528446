//! How an elastic pool of unlike workers is shared among jobs.

use std::collections::BTreeSet;

use oarsman_model::Resources;
use oarsman_sim::{Cluster, Machine, millis, secs, tasks};

use crate::support::*;

#[test]
fn jobs_with_unlike_requests_start_in_the_order_of_their_submission() {
    let mut cluster = Cluster::with_machines([Machine { capacity: memory(1, 1), ..Machine::with_cpus(1) }]);
    let asking = |memory| tasks(1).with(|spec| spec.request.memory = memory);
    let requests = [3, 1, u64::MAX, 2, 1, 3, 2].map(|memory| cluster.prepare(asking(memory)));
    let mut jobs = cluster.submit_all(requests.into());
    cluster.run_for(secs(10));
    jobs.remove(2);
    assert_eq!(cluster.all_runs().iter().map(|run| run.attempt.job).collect::<Vec<_>>(), jobs);
}

#[test]
fn a_late_joiner_runs_the_setup_once_and_takes_tasks() {
    let mut cluster = Cluster::with_workers(1);
    let job = cluster.submit(tasks(40).set_up_in(secs(2)));
    cluster.run_for(secs(5));
    let late = cluster.add_worker(Machine::with_cpus(2));
    cluster.run_until_idle();
    assert_eq!(cluster.setups(job).map(|run| run.host).collect::<Vec<_>>(), [0, late]);
    assert!(hosts(&cluster, job).iter().filter(|&&host| host == late).count() >= 10);
}

#[test]
fn a_job_keeps_to_its_max_workers() {
    let mut cluster = Cluster::with_workers(4);
    let job = cluster.submit(tasks(20).lasting(secs(10)).with(|spec| spec.max_workers = Some(2)));
    cluster.run_for(secs(5));
    assert_eq!((running(&cluster, job), BTreeSet::from_iter(hosts(&cluster, job)).len()), (4, 2));
    cluster.run_until_idle();
}

#[test]
fn half_of_the_pool_moves_to_a_new_job() {
    for duration in [millis(20), secs(2)] {
        let mut cluster = Cluster::with_workers(4);
        let first = cluster.submit(tasks(100_000).lasting(duration));
        cluster.run_for(secs(1));
        assert_eq!(running(&cluster, first), 8);
        let second = cluster.submit(tasks(100_000).lasting(duration));
        cluster.run_for(secs(2));
        let shares = [first, second].map(|job| running(&cluster, job));
        assert!(shares.iter().all(|share| (3..=5).contains(share)), "{shares:?} at {duration:?}");
    }
}

#[test]
fn a_higher_priority_takes_every_lane_that_comes_free() {
    let mut cluster = Cluster::with_workers(2);
    let routine = cluster.submit(tasks(20));
    cluster.run_for(millis(500));
    let urgent = cluster.submit(tasks(12).with(|spec| spec.priority = 1));
    cluster.run_until_idle();
    let last_urgent_start = run_of(&cluster, urgent, 11).started;
    assert_eq!(cluster.runs(routine).filter(|run| run.started < last_urgent_start).count(), 4);
}

#[test]
fn small_tasks_do_not_starve_a_big_one() {
    for shortest in [10, 1000] {
        let mut cluster = workers_with_cpus([4, 4]);
        cluster.submit(
            tasks(100_000).each(move |index, task| task.duration = millis(shortest) * (1 + index % 3)),
        );
        cluster.run_for(secs(1));
        let big = cluster.submit(tasks(1).with(|spec| spec.request = Resources::cpus(4)));
        cluster.run_for(millis(500 + 3 * shortest));
        assert_eq!(cluster.attempts(big), [1]);
    }
}

#[test]
fn fractions_of_a_gpu_share_devices() {
    let with_gpus = Machine::offering(Resources { gpus: amount("2"), ..Resources::cpus(16) });
    let mut cluster = Cluster::with_machines([Machine::with_cpus(16), with_gpus]);
    let job = cluster.submit(tasks(10).with(|spec| spec.request.gpus = amount("0.4")));
    cluster.run_for(millis(500));
    let places: Vec<_> = cluster.runs(job).map(|run| (run.host, run.grant.gpus[0])).collect();
    assert_eq!(places, [(1, 0), (1, 0), (1, 1), (1, 1)]);
}

#[test]
fn tasks_lent_in_advance_behind_a_long_one_move_to_an_idle_worker() {
    let mut cluster = workers_with_cpus([1, 1]);
    let job = cluster.submit(
        tasks(200).each(|index, task| task.duration = if index == 100 { secs(60) } else { millis(2) }),
    );
    cluster.run_for(secs(2));
    assert_eq!((cluster.progress(job).succeeded(), running(&cluster, job)), (199, 1));
    assert_ne!(run_of(&cluster, job, 101).host, run_of(&cluster, job, 100).host);
}

#[test]
fn short_tasks_keep_every_lane_busy() {
    let mut cluster = Cluster::with_workers(2);
    let job = cluster.submit(tasks(2000).lasting(millis(5)));
    cluster.run_until_idle();
    let ideal = millis(5) * 2000 / 4;
    assert!(last_end(&cluster, job) - first_start(&cluster, job) < ideal.mul_f64(1.15));
}
