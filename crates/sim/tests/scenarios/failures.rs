//! Whose fault a failure is, and what follows from it.

use oarsman_model::client::WorkerState;
use oarsman_model::{Halt, Outcome};
use oarsman_sim::{Cluster, Machine, millis, secs, tasks};

use crate::support::*;

fn supervised(cpus: u32) -> Machine {
    Machine { restarts_after: Some(secs(1)), ..Machine::with_cpus(cpus) }
}

#[test]
fn a_retry_after_running_out_of_memory_asks_for_more() {
    let mut cluster = Cluster::with_machines([memory(2, 2), memory(8, 2)].map(Machine::offering));
    let hungry = tasks(1).each(|_, task| task.memory = 3 * GIB);
    let job = cluster.submit(hungry.with(|spec| (spec.request.memory, spec.retries) = (GIB, 2)));
    cluster.run_until_idle();
    let runs: Vec<_> = cluster
        .runs(job)
        .map(|run| (run.grant.resources.memory / GIB, run.outcome.clone().unwrap()))
        .collect();
    assert_eq!(runs, [(1, Outcome::OutOfMemory), (2, Outcome::OutOfMemory), (4, Outcome::SUCCESS)]);
}

#[test]
fn poison_tasks_fail_and_their_neighbours_succeed() {
    let mut cluster = Cluster::with_machines([supervised(4), supervised(4)]);
    let job = cluster.submit(tasks(40).each(|index, task| {
        task.is_poison = index % 8 == 3;
        task.duration = if task.is_poison { secs(1) } else { secs(20) };
    }));
    cluster.run_until_idle();
    assert_eq!(failed(&cluster, job), [3, 11, 19, 27, 35]);
    assert_eq!(cluster.progress(job).succeeded(), 35);
}

#[test]
fn a_poison_task_is_told_from_the_tasks_of_other_jobs() {
    let mut cluster = Cluster::with_machines([supervised(4)]);
    let innocent = cluster.submit(tasks(1).lasting(secs(30)));
    let poison = cluster.submit(tasks(1).each(|_, task| task.is_poison = true));
    cluster.run_until_idle();
    assert_eq!([innocent, poison].map(|job| cluster.progress(job).ending()), ["succeeded", "failed"]);
}

#[test]
fn a_bad_worker_is_set_aside_for_a_while() {
    for retries in [0, 1] {
        let broken = Machine { fails_tasks: true, ..Machine::with_cpus(2) };
        let mut cluster = Cluster::with_machines([broken, Machine::with_cpus(2), Machine::with_cpus(2)]);
        let job = cluster.submit(tasks(400).with(|spec| spec.retries = retries));
        cluster.run_for(secs(10));
        assert_eq!(cluster.worker_state(0), Some(WorkerState::SetAside));
        cluster.machine_mut(0).fails_tasks = false;
        cluster.run_for(secs(40));
        assert_eq!(cluster.worker_state(0), Some(WorkerState::Busy));
        cluster.run_until_idle();
        assert!(
            failed(&cluster, job).len() <= if retries == 0 { 10 } else { 0 },
            "{:?}",
            failed(&cluster, job)
        );
    }
}

#[test]
fn bad_input_blames_no_worker() {
    let patterns: [fn(u32) -> bool; 3] =
        [|_| true, |index| index % 2 == 0, |index| (60..120).contains(&index)];
    for is_bad in patterns {
        let mut cluster = Cluster::with_workers(3);
        let job = cluster.submit(tasks(180).each(failing(is_bad)).with(|spec| spec.retries = 1));
        while !cluster.progress(job).has_ended() {
            cluster.run_for(secs(1));
            assert!((0..3).all(|host| cluster.worker_state(host) != Some(WorkerState::SetAside)));
        }
        assert_eq!(failed(&cluster, job), (0..180).filter(|&index| is_bad(index)).collect::<Vec<_>>());
    }
}

#[test]
fn a_retry_goes_to_another_worker() {
    let mut cluster = Cluster::with_workers(2);
    let job = cluster.submit(tasks(1).each(failing(|_| true)).with(|spec| spec.retries = 3));
    cluster.run_until_idle();
    let hosts = hosts(&cluster, job);
    assert!(hosts.len() == 4 && hosts.windows(2).all(|pair| pair[0] != pair[1]), "{hosts:?}");
}

#[test]
fn max_failures_of_one_on_one_slot_starts_nothing_further() {
    for bad in 20..30 {
        for mut cluster in [workers_with_cpus([1]), local(Machine::with_cpus(1))] {
            let workload = tasks(100).lasting(millis(1)).each(failing(move |index| index == bad));
            let job = cluster.submit(workload.with(|spec| spec.max_failures = Some(1)));
            cluster.run_until_idle();
            assert!(cluster.runs(job).map(|run| run.attempt.task).eq(0..=bad));
            assert_eq!(cluster.progress(job).halt, Some(Halt::TooManyFailures));
        }
    }
}

#[test]
fn a_task_that_ignores_its_timeout_is_killed() {
    let mut cluster = Cluster::with_workers(1);
    let stubborn = tasks(1).lasting(secs(100)).each(|_, task| task.ignores_stop = true);
    let job = cluster.submit(stubborn.with(|spec| spec.timeout = Some(secs(5))));
    cluster.run_until_idle();
    assert_eq!(failed(&cluster, job), [0]);
    assert!((millis(6900)..millis(7100)).contains(&run_of(&cluster, job, 0).worked));
}

#[test]
fn a_setup_that_fails_ends_the_job_only_if_it_fails_everywhere() {
    for (fails_on_both, ending) in [(false, "succeeded"), (true, "failed")] {
        let machine = |fails_setups| Machine { fails_setups, ..Machine::with_cpus(2) };
        let mut cluster = Cluster::with_machines([machine(true), machine(fails_on_both)]);
        let job = cluster.submit(tasks(8).set_up_in(secs(1)));
        cluster.run_until_idle();
        assert_eq!(cluster.progress(job).ending(), ending);
    }
}

#[test]
fn a_setup_that_fails_on_resuming_ends_the_run() {
    let mut cluster = local(Machine::with_cpus(1));
    let job = cluster.submit(tasks(8).set_up_in(secs(1)));
    cluster.run_for(secs(4));
    cluster.machine_mut(0).fails_setups = true;
    cluster.restart_head();
    cluster.run_until_idle();
    assert!(matches!(cluster.progress(job).halt, Some(Halt::SetupFailed(_))));
}
