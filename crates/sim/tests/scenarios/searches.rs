//! Searches. The audit checks at each checkpoint that no node and no solution is lost.

use std::time::Duration;

use oarsman_model::JobId;
use oarsman_sim::{Cluster, Fault, Machine, millis, search, secs, tasks};

use crate::support::{first_start, span, workers_with_cpus};

fn worked(cluster: &Cluster, job: JobId) -> Duration {
    cluster.runs(job).map(|run| run.worked).sum()
}

fn assert_proved(cluster: &Cluster, job: JobId, nodes: u64) {
    assert!(cluster.progress(job).has_succeeded());
    assert_eq!(cluster.progress(job).search.counts.nodes, nodes);
}

#[test]
fn shares_follow_slots_and_speed() {
    let mut cluster = Cluster::with_machines(
        [(1, 1.0), (6, 1.0), (1, 3.0)].map(|(cpus, speed)| Machine { speed, ..Machine::with_cpus(cpus) }),
    );
    let job = cluster.submit(search(secs(600)));
    cluster.run_until_idle();
    assert_proved(&cluster, job, 600_000);
    assert!(span(&cluster, job) < 60.5, "{}", span(&cluster, job));
    assert!(cluster.progress(job).total < 200, "{}", cluster.progress(job).total);
}

#[test]
fn a_tree_of_relays_keeps_its_slots_busy() {
    let mut cluster = Cluster::with_machines((0..30).map(|_| Machine::with_cpus(2)));
    cluster.set_group_size(5);
    cluster.run_for(secs(15));
    let job = cluster.submit(search(secs(1200)));
    cluster.run_until_idle();
    assert_proved(&cluster, job, 1_200_000);
    assert!(span(&cluster, job) < 21.0, "{}", span(&cluster, job));
}

#[test]
fn a_lost_worker_repeats_only_what_it_had_not_reported() {
    let mut cluster = workers_with_cpus([2, 2]);
    let job = cluster.submit(search(secs(200)));
    cluster.run_for(secs(20));
    cluster.inject(Fault::KillMachine(1));
    cluster.run_until_idle();
    assert_proved(&cluster, job, 200_000);
    assert!(worked(&cluster, job) < millis(200_600), "{:?}", worked(&cluster, job));
}

#[test]
fn slots_stay_busy_while_the_head_is_away() {
    let mut cluster = workers_with_cpus([2, 2]);
    let job = cluster.submit(search(secs(200)));
    cluster.run_for(secs(20));
    cluster.inject(Fault::KillHead { down: secs(4), is_power_loss: true });
    cluster.run_until_idle();
    assert_proved(&cluster, job, 200_000);
    assert!(span(&cluster, job) < 50.3, "{}", span(&cluster, job));
}

#[test]
fn a_search_gives_way_to_another_job() {
    let mut cluster = workers_with_cpus([4]);
    let long = cluster.submit(search(secs(400)));
    cluster.run_for(secs(20));
    let (short, submitted) = (cluster.submit(tasks(10)), cluster.now());
    cluster.run_until_idle();
    assert!(first_start(&cluster, short) - submitted < secs(1) && span(&cluster, short) < 12.0);
    assert_proved(&cluster, long, 400_000);
}

#[test]
fn a_cancelled_search_is_not_proved_until_it_is_resumed() {
    let mut cluster = workers_with_cpus([2, 2]);
    let job = cluster.submit(search(secs(100)));
    cluster.run_for(secs(10));
    cluster.cancel(job, None);
    cluster.run_until_idle();
    assert!(!cluster.progress(job).has_succeeded());
    cluster.resume(job, false);
    cluster.run_until_idle();
    assert_proved(&cluster, job, 100_000);
    assert!(worked(&cluster, job) < millis(101_500), "{:?}", worked(&cluster, job));
}
