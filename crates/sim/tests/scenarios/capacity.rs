//! Who gets how much: by speed and load, by user, by age and by rate.

use oarsman_model::CostScale;
use oarsman_model::worker::Vitals;
use oarsman_sim::{Cluster, Machine, millis, secs, tasks};

use crate::support::*;

fn with_speeds<const COUNT: usize>(speeds: [f64; COUNT]) -> Cluster {
    Cluster::with_machines(speeds.map(|speed| Machine { speed, ..Machine::with_cpus(1) }))
}

#[test]
fn shares_follow_speed_and_the_fastest_idle_worker_goes_first() {
    let mut cluster = with_speeds([1.0, 4.0, 1.0]);
    let job = cluster.submit(tasks(120));
    cluster.run_until_idle();
    assert!((78..=82).contains(&cluster.runs(job).filter(|run| run.host == 1).count()));
    let single = cluster.submit(tasks(1));
    cluster.run_until_idle();
    assert_eq!(hosts(&cluster, single), [1]);
}

#[test]
fn a_slow_worker_leaves_long_tasks_to_a_fast_one() {
    let mut cluster = with_speeds([0.2, 1.0]);
    cluster.submit(tasks(30));
    cluster.run_until_idle();
    let workload = tasks(13).each(|index, task| task.duration = secs(if index < 3 { 20 } else { 1 }));
    let job = cluster.submit(workload.with_true_costs(CostScale::Seconds));
    cluster.run_until_idle();
    assert!(span(&cluster, job) < 65.0, "{}", span(&cluster, job));
}

#[test]
fn a_desktop_gets_less_while_its_owner_uses_it() {
    for duration in [millis(20), secs(1)] {
        let mut cluster = workers_with_cpus([4]);
        let job = cluster.submit(tasks(100_000).lasting(duration));
        for (cpus_elsewhere, expected) in [(0.0, 4), (2.0, 2), (9.0, 1), (0.0, 4)] {
            cluster.set_vitals(0, Vitals { cpus_elsewhere, ..Vitals::default() });
            cluster.run_for(millis(2500));
            assert_eq!(running(&cluster, job), expected, "{cpus_elsewhere} elsewhere, {duration:?}");
            if expected < 4 {
                assert_explains(&mut cluster, job, "other programs");
            }
        }
    }
}

#[test]
fn memory_that_other_programs_use_is_not_lent() {
    let mut cluster = Cluster::with_machines([Machine::offering(memory(8, 8))]);
    cluster.set_vitals(0, Vitals { memory_elsewhere: 5 * GIB, ..Vitals::default() });
    cluster.run_for(secs(2));
    let job = cluster.submit(tasks(8).with(|spec| spec.request.memory = GIB));
    cluster.run_for(millis(500));
    assert_eq!(running(&cluster, job), 3);
}

#[test]
fn a_user_with_many_jobs_gets_no_more_than_one_with_a_single_job() {
    for duration in [millis(20), secs(1)] {
        let mut cluster = workers_with_cpus([6, 6]);
        let jobs = ["ada", "ada", "ada", "bo"].map(|user| {
            cluster.submit(tasks(100_000).lasting(duration).with(|spec| spec.scheduling.user = user.into()))
        });
        cluster.run_for(millis(2500));
        let shares = jobs.map(|job| running(&cluster, job));
        assert!((5..=7).contains(&shares[3]) && !shares.contains(&0), "{shares:?} at {duration:?}");
    }
}

#[test]
fn a_low_priority_gets_a_turn_now_and_then() {
    for duration in [millis(200), secs(2)] {
        let mut cluster = workers_with_cpus([2]);
        cluster.submit(tasks(100_000).lasting(duration).with(|spec| spec.priority = 9));
        let humble = cluster.submit(tasks(100));
        cluster.run_for(secs(50));
        assert_eq!(cluster.runs(humble).count(), 0);
        cluster.run_for(secs(150));
        assert!((1..=3).contains(&cluster.runs(humble).count()), "{duration:?}");
    }
}

#[test]
fn a_rate_spaces_starts_across_workers() {
    let mut cluster = Cluster::with_workers(4);
    let job = cluster.submit(
        tasks(51).lasting(millis(10)).with(|spec| spec.scheduling.start_interval = Some(millis(100))),
    );
    assert_explains(&mut cluster, job, "--rate");
    cluster.run_until_idle();
    let starts: Vec<_> = cluster.runs(job).map(|run| run.started).collect();
    assert!(starts.windows(2).all(|pair| pair[1] - pair[0] > millis(85)));
    assert!(span(&cluster, job) < 5.1);
}
