//! Heads and workers that die, freeze or fall silent.

use oarsman_model::Repeats;
use oarsman_model::client::Steering;
use oarsman_sim::{Cluster, Direction, Fault, HostId, Machine, Settings, millis, secs, tasks};

use crate::support::*;

#[test]
fn a_restarted_head_adopts_running_tasks_however_long_it_was_down() {
    for (down, is_power_loss) in [(millis(100), false), (millis(100), true), (secs(120), true)] {
        let mut cluster = Cluster::with_workers(2);
        let job = cluster.submit(tasks(6).lasting(secs(60)));
        cluster.run_for(secs(10));
        cluster.inject(Fault::KillHead { down, is_power_loss });
        cluster.run_until_idle();
        assert_eq!(cluster.attempts(job), [1; 6]);
        assert!(cluster.lost_workers().is_empty());
    }
}

#[test]
fn a_frozen_head_blames_no_worker() {
    let mut cluster = Cluster::with_workers(2);
    let job = cluster.submit(tasks(4).lasting(secs(20)));
    cluster.run_for(secs(1));
    cluster.inject(Fault::FreezeHead(secs(60)));
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1; 4]);
    assert!(cluster.lost_workers().is_empty());
}

#[test]
fn a_dead_workers_task_starts_elsewhere_at_once_and_a_silent_ones_within_ten_seconds() {
    type FaultOn = fn(HostId) -> Fault;
    let faults: [(FaultOn, _); 5] = [
        (Fault::KillWorker, millis(100)),
        (Fault::KillMachine, secs(10)),
        (|host| Fault::FreezeWorker(host, secs(60)), secs(10)),
        (|host| Fault::Suspend(host, secs(60)), secs(10)),
        (|host| Fault::Partition(host, secs(60)), secs(10)),
    ];
    for (fault, limit) in faults {
        let mut cluster = Cluster::with_workers(2);
        let job = cluster.submit(tasks(1).lasting(secs(25)));
        cluster.run_for(secs(3));
        let (host, began) = (hosts(&cluster, job)[0], cluster.now());
        cluster.inject(fault(host));
        cluster.run_until_idle();
        assert_eq!(hosts(&cluster, job), [host, 1 - host]);
        assert!(run_of(&cluster, job, 0).started - began <= limit, "{:?}", fault(host));
        assert!(cluster.progress(job).has_succeeded());
        assert_eq!(cluster.lost_workers(), [format!("w{host}")]);
    }
}

#[test]
fn a_long_task_gets_more_grace() {
    for (has_run, attempts) in [(secs(20), 2), (secs(1000), 1)] {
        let mut cluster = Cluster::with_workers(2);
        let job = cluster.submit(tasks(1).lasting(secs(1100)));
        cluster.run_for(has_run);
        cluster.inject(Fault::Partition(hosts(&cluster, job)[0], secs(60)));
        cluster.run_until_idle();
        assert_eq!(cluster.attempts(job), [attempts]);
    }
}

#[test]
fn a_late_result_counts_unless_the_task_was_lent_again() {
    for (workers, attempts) in [(1, 1), (2, 2)] {
        let mut cluster = Cluster::with_workers(workers);
        let job = cluster.submit(tasks(1).lasting(secs(3)));
        cluster.run_for(secs(1));
        cluster.inject(Fault::Partition(hosts(&cluster, job)[0], secs(30)));
        cluster.run_for(secs(60));
        assert_eq!((cluster.lost_workers().len(), cluster.attempts(job)), (1, vec![attempts]));
        assert_eq!((cluster.progress(job).succeeded(), cluster.progress(job).spent.attempts), (1, 1));
    }
}

#[test]
fn a_late_echo_does_not_stretch_the_lease() {
    // Only a heartbeat that falls between the two cuts is echoed late.
    for tenths in 0..10 {
        let mut cluster = Cluster::with_workers(2);
        let job = cluster.submit(tasks(1).lasting(secs(25)));
        cluster.run_for(secs(2) + millis(100) * tenths);
        let host = hosts(&cluster, job)[0];
        cluster.inject(Fault::Cut(host, Direction::Down, millis(2800)));
        cluster.run_for(millis(150));
        cluster.inject(Fault::Cut(host, Direction::Up, secs(60)));
        cluster.run_until_idle();
        assert_eq!(hosts(&cluster, job), [host, 1 - host]);
    }
}

#[test]
fn a_hello_that_lingered_on_an_old_link_takes_back_no_task() {
    // The seed decides whether the old hello arrives, and when.
    for seed in 0..20 {
        let mut cluster =
            Cluster::new(Settings { seed, latency: millis(50)..=millis(50), ..Settings::default() });
        let [host, _] = [2, 2].map(|cpus| cluster.add_worker(Machine::with_cpus(cpus)));
        cluster.run_for(secs(1));
        cluster.inject(Fault::ResetLink(host));
        // The worker has dialled again, and its hello is on the way.
        cluster.run_for(millis(325));
        cluster.inject(Fault::Cut(host, Direction::Up, millis(4100)));
        cluster.run_for(millis(4050));
        // The worker has given that link up, so what is still in it now lingers.
        cluster.inject(Fault::Cut(host, Direction::Up, millis(450)));
        cluster.run_for(secs(1));
        let job = cluster.submit(tasks(2).lasting(secs(20)));
        cluster.run_for(millis(100));
        // Otherwise a task that was taken back would return to the same worker, unnoticed.
        cluster.steer(host, Steering::Disable);
        cluster.run_until_idle();
        assert_eq!(cluster.attempts(job), [1, 1]);
    }
}

#[test]
fn a_task_of_unknown_fate_fails_under_at_most_once() {
    let mut cluster = Cluster::with_workers(2);
    let job = cluster.submit(tasks(1).lasting(secs(9)).with(|spec| spec.repeats = Repeats::AtMostOnce));
    cluster.run_for(secs(1));
    cluster.inject(Fault::KillMachine(hosts(&cluster, job)[0]));
    cluster.run_until_idle();
    assert_eq!((cluster.attempts(job), failed(&cluster, job)), (vec![1], vec![0]));
}

#[test]
fn a_loss_that_never_became_durable_does_not_start_an_at_most_once_task_again() {
    let mut cluster = Cluster::with_workers(1);
    let job = cluster.submit(tasks(1).lasting(secs(60)).with(|spec| spec.repeats = Repeats::AtMostOnce));
    cluster.run_for(secs(1));
    cluster.inject(Fault::FillDisk(secs(20)));
    cluster.inject(Fault::Partition(0, secs(12)));
    cluster.run_for(secs(15));
    cluster.restart_head();
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1]);
}

#[test]
fn paused_time_counts_toward_no_timeout() {
    let mut cluster = Cluster::with_workers(1);
    let job = cluster.submit(tasks(1).lasting(secs(20)).with(|spec| spec.timeout = Some(secs(21))));
    cluster.run_for(secs(1));
    cluster.inject(Fault::Partition(0, secs(60)));
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded());
    assert_eq!(cluster.attempts(job), [1]);
}

#[test]
fn a_full_disk_stops_lending_and_not_heartbeats() {
    let mut cluster = Cluster::with_workers(1);
    let job = cluster.submit(tasks(6).lasting(secs(20)));
    cluster.run_for(secs(1));
    cluster.inject(Fault::FillDisk(secs(100)));
    cluster.run_for(secs(90));
    assert_eq!((cluster.runs(job).count(), running(&cluster, job)), (2, 0));
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1; 6]);
    assert!(cluster.lost_workers().is_empty());
}

#[test]
fn a_resumed_run_repeats_only_what_was_running() {
    let mut cluster = local(Machine::with_cpus(2));
    let job = cluster.submit(tasks(6).lasting(secs(10)));
    cluster.run_for(secs(15));
    cluster.restart_head();
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1, 1, 2, 2, 1, 1]);
}

#[test]
fn a_reopened_job_survives_a_restart() {
    let mut cluster = Cluster::with_workers(1);
    let job = cluster.submit(tasks(1).each(|_, task| task.failing_attempts = 1));
    cluster.run_until_idle();
    cluster.resume(job, true);
    cluster.restart_head();
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded());
}
