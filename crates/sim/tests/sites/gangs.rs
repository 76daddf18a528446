//! Tasks of several nodes.

use oarsman_model::JobId;
use oarsman_sim::{Cluster, Fault, Queue, Run, Workload, secs, tasks};

use crate::support::*;

fn gangs(count: u32, nodes: u32) -> Workload {
    known(count, 60).with(|spec| spec.scheduling.nodes = nodes)
}

/// While each of its tasks ran, so many hosts of its allocation ran nothing else.
#[track_caller]
fn assert_whole_workers(cluster: &Cluster, job: JobId, nodes: usize) {
    for run in cluster.runs(job) {
        let hosts = &cluster.batch_jobs().iter().find(|it| it.hosts.contains(&run.host)).unwrap().hosts;
        let at = run.started + secs(1);
        let shares_time = |other: &&Run| Some(other.started) < run.ended && other.ended > Some(run.started);
        let others: Vec<&Run> =
            cluster.all_runs().iter().filter(shares_time).filter(|it| hosts.contains(&it.host)).collect();
        assert_eq!(others.iter().filter(|it| it.host == run.host).count(), 1, "{run:?} shares its worker");
        let leaders = others
            .iter()
            .filter(|it| it.attempt.job == job && it.started <= at && it.ended > Some(at))
            .count();
        let is_spared = |host: &&usize| others.iter().all(|it| it.host != **host || it.attempt.job == job);
        assert!(hosts.iter().filter(is_spared).count() >= leaders * nodes, "{run:?} lacks companions");
    }
}

#[test]
fn a_task_gets_whole_workers_of_one_allocation() {
    let mut cluster = with_limits(2, 7);
    let job = cluster.submit(gangs(6, 3));
    assert_succeeds(&mut cluster, job);
    assert_eq!(sizes(&cluster), [6, 3]);
    assert_whole_workers(&cluster, job, 3);
}

#[test]
fn nodes_that_start_far_apart_are_waited_for() {
    let queue = Queue { start_up: secs(1)..=secs(50), ..Queue::named("hpc").with(|site| site.max_nodes = 3) };
    let mut cluster = with_queues([queue]);
    cluster.submit(gangs(1, 3));
    cluster.run_until_released();
    assert_eq!(sizes(&cluster), [3]);
}

#[test]
fn small_tasks_do_not_starve_it() {
    // Its workers are among theirs, or their allocations take all the jobs that are allowed.
    for (max_jobs, small_tasks) in [(1, 600), (4, 8)] {
        let mut cluster = with_limits(max_jobs, 3);
        let small = known(small_tasks, 10).each(|index, task| task.duration += secs(u64::from(index) % 7));
        let first = cluster.submit(small);
        start(&mut cluster, first);
        cluster.submit(known(300, 10).each(|index, task| task.duration += secs(u64::from(index) % 5)));
        cluster.run_for(secs(3));
        let (now, job) = (cluster.now(), cluster.submit(gangs(1, 3)));
        assert!(start(&mut cluster, job) - now < secs(100), "{:?}", cluster.now());
        cluster.run_for(secs(70));
        cluster.remove_sites();
        cluster.run_for(secs(10));
        assert_whole_workers(&cluster, job, 3);
    }
}

#[test]
fn it_keeps_its_workers_across_a_head_restart() {
    let mut cluster = with_limits(1, 3);
    let job = cluster.submit(gangs(1, 3));
    start(&mut cluster, job);
    cluster.submit(tasks(20));
    cluster.restart_head();
    cluster.run_until_released();
    assert_eq!(cluster.attempts(job), [1]);
    assert_whole_workers(&cluster, job, 3);
}

#[test]
fn losing_a_companion_uses_no_retry_even_while_the_head_is_away() {
    for is_head_away in [false, true] {
        let mut cluster = with_limits(1, 2);
        let job = cluster.submit(gangs(1, 2));
        start(&mut cluster, job);
        if is_head_away {
            cluster.inject(Fault::KillHead { down: secs(5), is_power_loss: false });
        }
        let leader = cluster.runs(job).next().unwrap().host;
        cluster.inject(Fault::KillMachine(1 - leader));
        assert_succeeds(&mut cluster, job);
        assert_eq!((cluster.attempts(job), sizes(&cluster)), (vec![2], vec![2, 2]));
    }
}

#[test]
fn explain_tells_when_no_allocation_can_be_large_enough() {
    let mut cluster = with_limits(4, 2);
    let job = cluster.submit(gangs(1, 3));
    assert_explains(&mut cluster, job, "a task needs 3 nodes, and an allocation has at most 2");
}
