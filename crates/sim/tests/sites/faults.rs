//! Batch commands that fail, jobs that come to nothing, and heads that restart.

use oarsman_model::JobId;
use oarsman_sim::{Cluster, Fault, Mishap, Queue, secs};

use crate::support::*;

/// With work for one allocation.
fn doomed(mishap: Mishap, times: usize) -> (Cluster, JobId) {
    let mut cluster = with_limits(10, 1);
    cluster.foredoom("hpc", mishap, times);
    let job = cluster.submit(known(2, 100));
    (cluster, job)
}

#[test]
fn a_submission_that_times_out_is_found_by_its_tag_or_replaced() {
    for mishap in [Mishap::LateSubmission, Mishap::LostSubmission] {
        let (mut cluster, job) = doomed(mishap, 1);
        assert_succeeds(&mut cluster, job);
        assert_eq!(sizes(&cluster), [1], "{mishap:?}");
        assert_notice(&cluster, "outcome is unknown: timed out");
    }
}

#[test]
fn failed_listings_lose_no_allocation() {
    let (mut cluster, job) = doomed(Mishap::FailedListing, 15);
    assert_succeeds(&mut cluster, job);
    assert_eq!((sizes(&cluster), cluster.attempts(job)), (vec![1], vec![1, 1]));
    assert_eq!(cluster.notices(), ["site hpc does not answer: no answer"]);
    let (now, next) = (cluster.now(), cluster.submit(known(2, 10)));
    assert!(start(&mut cluster, next) - now < secs(8));
}

#[test]
fn temporary_refusals_back_off() {
    let (mut cluster, job) = doomed(Mishap::TemporaryRefusal, 4);
    cluster.run_for(secs(3));
    assert_explains(&mut cluster, job, "the controller is busy");
    assert_succeeds(&mut cluster, job);
    assert!((secs(75)..secs(85)).contains(&cluster.batch_jobs()[0].submitted));
}

#[test]
fn a_permanent_refusal_pauses_the_site_until_it_is_resumed() {
    let (mut cluster, job) = doomed(Mishap::PermanentRefusal, 1);
    cluster.run_for(secs(700));
    assert_eq!(sizes(&cluster), []);
    assert_explains(&mut cluster, job, "site hpc is paused: invalid account");
    cluster.mend("hpc");
    assert_succeeds(&mut cluster, job);
}

#[test]
fn work_goes_elsewhere_when_a_site_refuses() {
    let mut cluster = with_queues([Queue::named("a"), Queue::named("b").with(|site| site.weight = 5.0)]);
    cluster.foredoom("a", Mishap::PermanentRefusal, 1);
    let job = cluster.submit(known(2, 10));
    assert!(start(&mut cluster, job) < secs(10));
}

#[test]
fn jobs_that_bring_no_worker_are_replaced_twice_and_then_pause_the_site() {
    for (mishap, words) in [
        (Mishap::Stuck, "cannot start: launch failed"),
        (Mishap::DeathAtStart, "it printed: module: not found"),
    ] {
        let (mut cluster, job) = doomed(mishap, 2);
        assert_succeeds(&mut cluster, job);
        assert_notice(&cluster, words);
        let (mut cluster, job) = doomed(mishap, 100);
        cluster.run_for(secs(300));
        assert!(cluster.queues_are_empty() && sizes(&cluster) == [1, 1, 1], "{:?}", cluster.batch_jobs());
        assert_explains(&mut cluster, job, "site hpc is paused");
        assert_explains(&mut cluster, job, words);
    }
}

#[test]
fn cancelling_all_jobs_from_outside_uses_no_retry_and_pauses_nothing() {
    for when in [secs(3), secs(20)] {
        let mut cluster = with_limits(4, 1);
        let job = cluster.submit(known(8, 60));
        cluster.run_for(when);
        (0..4).for_each(|id| cluster.cancel_batch_job(id));
        assert_succeeds(&mut cluster, job);
        assert_eq!(sizes(&cluster), [1; 8]);
    }
}

#[test]
fn allocations_that_run_out_are_renewed_with_no_retry_used() {
    let mut cluster =
        with_queues([Queue::named("hpc").with(|site| (site.max_time, site.max_jobs) = (secs(60), 1))]);
    let job = cluster.submit(
        oarsman_sim::tasks(8).each(|index, task| task.duration = secs(if index < 4 { 10 } else { 35 })),
    );
    assert_succeeds(&mut cluster, job);
    assert!(cluster.attempts(job).contains(&2) && sizes(&cluster).len() > 1, "{:?}", cluster.attempts(job));
}

#[test]
fn a_restarted_head_adopts_pending_and_running_allocations() {
    for when in [secs(2), secs(20)] {
        let mut cluster = with_limits(10, 1);
        let job = cluster.submit(known(6, 60));
        cluster.run_for(when);
        cluster.inject(Fault::KillHead { down: secs(2), is_power_loss: true });
        cluster.run_until_released();
        assert_eq!((sizes(&cluster), cluster.attempts(job)), (vec![1; 3], vec![1; 6]));
    }
}

#[test]
fn removing_a_site_empties_its_queue_though_a_cancellation_is_lost() {
    let mut cluster = with_queues([Queue { nodes: 2, ..Queue::named("hpc") }]);
    cluster.submit(known(8, 600));
    cluster.run_for(secs(20));
    cluster.foredoom("hpc", Mishap::LostCancellation, 1);
    cluster.remove_sites();
    cluster.run_for(secs(25));
    assert!(cluster.queues_are_empty() && sizes(&cluster) == [1; 4], "{:?}", cluster.batch_jobs());
}
