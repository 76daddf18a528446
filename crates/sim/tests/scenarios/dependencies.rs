//! Jobs that wait for others, and jobs that grow.

use oarsman_model::Intake;
use oarsman_sim::{Cluster, secs, tasks};

use crate::support::*;

#[test]
fn after_waits_for_the_whole_parent() {
    let mut cluster = Cluster::with_workers(4);
    let parent = cluster.submit(tasks(3).each(|index, task| task.duration = secs(10) * (index + 1)));
    let child = cluster.submit(tasks(3).with(|spec| spec.after = vec![parent]));
    cluster.restart_head();
    cluster.run_until_idle();
    assert!(first_start(&cluster, child) >= last_end(&cluster, parent));
    assert!(cluster.progress(child).has_succeeded());
}

#[test]
fn after_each_follows_task_by_task() {
    let mut cluster = Cluster::with_workers(4);
    let parent = cluster.submit(tasks(3).each(|index, task| task.duration = secs(10) * (3 - index)));
    let child = cluster.submit(tasks(3).with(|spec| spec.after_each = vec![parent]));
    cluster.run_for(secs(15));
    assert_eq!(cluster.attempts(child), [0, 0, 1]);
    cluster.run_until_idle();
    assert!(cluster.progress(child).has_succeeded());
}

#[test]
fn a_failure_skips_what_depends_on_it_until_both_are_resumed() {
    let mut cluster = Cluster::with_workers(1);
    let parent = cluster.submit(tasks(3).each(|index, task| task.failing_attempts = (index == 1).into()));
    let follower = cluster.submit(tasks(4).with(|spec| spec.after_each = vec![parent]));
    let last = cluster.submit(tasks(2).with(|spec| spec.after = vec![follower]));
    cluster.run_until_idle();
    // The parent has no fourth task to follow.
    assert!(cluster.progress(follower).skipped.iter().eq([1, 3]));
    assert_eq!((cluster.attempts(last), cluster.progress(last).ending()), (vec![0, 0], "skipped"));
    cluster.resume(parent, true);
    cluster.resume(follower, false);
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(follower), [1, 1, 1, 0]);
}

#[test]
fn an_open_job_grows_until_it_is_sealed() {
    let mut cluster = Cluster::with_workers(1);
    let open = cluster.submit(tasks(2).open());
    let follower = cluster.submit(tasks(4).with(|spec| spec.after_each = vec![open]));
    cluster.run_for(secs(10));
    assert_eq!((cluster.progress(open).has_ended(), cluster.attempts(follower)), (false, vec![1, 1, 0, 0]));
    cluster.restart_head();
    cluster.add(open, 2, Intake::Sealed);
    cluster.run_until_idle();
    assert_eq!([open, follower].map(|job| cluster.progress(job).succeeded()), [4, 4]);
}

#[test]
fn cancelling_a_parent_ends_its_tasks_and_skips_its_child() {
    let mut cluster = Cluster::with_workers(1);
    let parent = cluster.submit(tasks(4).lasting(secs(100)));
    let child = cluster.submit(tasks(1).with(|spec| spec.after = vec![parent]));
    cluster.run_for(secs(1));
    cluster.cancel(parent, None);
    cluster.run_for(secs(1));
    assert_eq!(running(&cluster, parent), 0);
    assert_eq!([parent, child].map(|job| cluster.progress(job).ending()), ["cancelled", "skipped"]);
}
