//! Second attempts for stragglers.

use oarsman_model::{JobId, Outcome, Repeats};
use oarsman_sim::{Cluster, Machine, millis, secs, tasks};

use crate::support::*;

/// Task 0 takes 10 s on the first worker and 1 s on the second, which is idle after a second.
fn straggling(repeats: Repeats) -> (Cluster, JobId) {
    let mut cluster = Cluster::with_machines([Machine { speed: 0.1, ..Machine::with_cpus(1) }]);
    let job = cluster.submit(tasks(2).with(|spec| spec.repeats = repeats));
    cluster.add_worker(Machine::with_cpus(1));
    cluster.run_for(millis(1500));
    (cluster, job)
}

fn outcomes(cluster: &Cluster, job: JobId) -> Vec<Outcome> {
    cluster.runs(job).filter(|run| run.attempt.task == 0).filter_map(|run| run.outcome.clone()).collect()
}

#[test]
fn a_backup_overtakes_a_straggler() {
    let (mut cluster, job) = straggling(Repeats::Idempotent);
    cluster.run_for(secs(1));
    assert_explains(&mut cluster, job, "task 1 was slow on w0");
    cluster.run_until_idle();
    assert_eq!(outcomes(&cluster, job), [Outcome::Interrupted, Outcome::SUCCESS]);
    assert!(span(&cluster, job) < 3.5);
}

#[test]
fn other_jobs_get_no_backup() {
    let (mut cluster, job) = straggling(Repeats::OneAtATime);
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1, 1]);
}

#[test]
fn a_straggler_can_still_win() {
    let (mut cluster, job) = straggling(Repeats::Idempotent);
    cluster.machine_mut(1).speed = 0.01;
    cluster.run_until_idle();
    assert_eq!(outcomes(&cluster, job), [Outcome::SUCCESS, Outcome::Interrupted]);
    assert!(cluster.progress(job).has_succeeded());
}

#[test]
fn a_backup_that_fails_does_not_fail_its_task() {
    let (mut cluster, job) = straggling(Repeats::Idempotent);
    cluster.machine_mut(1).fails_tasks = true;
    cluster.run_for(secs(3));
    assert_explains(&mut cluster, job, "task 1 was slow on w0");
    cluster.run_until_idle();
    assert_eq!(outcomes(&cluster, job), [Outcome::SUCCESS, Outcome::Exited(1)]);
    assert!(cluster.progress(job).has_succeeded());
}
