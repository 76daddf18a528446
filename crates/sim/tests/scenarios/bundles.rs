//! Function tasks, which go to runners in bundles.

use std::time::Duration;

use oarsman_model::client::{Answer, Command};
use oarsman_sim::{Workload, millis, secs, tasks};

use crate::support::*;

fn calls(count: u32) -> Workload {
    tasks(count).of_a_function().lasting(Duration::from_micros(100))
}

#[test]
fn a_runners_death_is_charged_to_one_task() {
    let mut cluster = workers_with_cpus([1]);
    let job = cluster.submit(
        calls(2000).each(failing(|index| index % 500 == 499)).each(|_, task| task.kills_runner = true),
    );
    cluster.run_until_idle();
    assert_eq!(failed(&cluster, job), [499, 999, 1499, 1999]);
    assert!(cluster.attempts(job).contains(&2), "no value died with a runner");
}

#[test]
fn a_slow_task_gives_up_the_rest_of_its_bundle_and_times_out_alone() {
    let mut cluster = workers_with_cpus([1, 1]);
    let workload = calls(2000).each(|index, task| {
        if index == 1000 {
            task.duration = secs(60)
        }
    });
    let job = cluster.submit(workload.with(|spec| spec.timeout = Some(secs(5))));
    cluster.run_for(secs(2));
    assert!(cluster.runs(job).filter(|run| run.ended.is_some()).count() >= 1999);
    cluster.run_until_idle();
    assert_eq!(failed(&cluster, job), [1000]);
}

#[test]
fn a_task_that_is_cancelled_within_a_bundle_gets_no_value() {
    let mut cluster = workers_with_cpus([1]);
    let job = cluster.submit(calls(3000));
    for _ in 0..10 {
        cluster.run_for(millis(10));
        let finished = order(&cluster, job).last().unwrap() - 3;
        cluster.cancel(job, Some(finished..finished + 1));
    }
    cluster.run_until_idle();
    assert!(!cluster.progress(job).cancelled.is_empty());
    // The audit would refuse a second result.
    cluster.resume(job, false);
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded());
}

#[test]
fn only_tasks_that_never_started_are_withdrawn() {
    let mut cluster = workers_with_cpus([1]);
    let job = cluster.submit(calls(5000));
    cluster.run_for(millis(100));
    let withdraw = Command::Withdraw { job, tasks: vec![0..2500, 2500..5000], recall: true };
    cluster.demand(withdraw.clone());
    cluster.run_until_idle();
    let Answer::Tasks(withdrawn) = cluster.demand(withdraw) else { panic!("no tasks") };
    let unstarted = (0..).zip(cluster.attempts(job)).filter(|&(_, starts)| starts == 0).map(|(task, _)| task);
    assert!(withdrawn.into_iter().flatten().eq(unstarted));
    assert!(cluster.progress(job).succeeded() < 1200);
}
