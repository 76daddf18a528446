//! Workers that are killed, frozen or broken.

use rustix::process::Signal;

use super::harness::{Cluster, Spawner};
use crate::support::Background;

/// No retry is allowed, so the second attempt shows that the fault was not charged to the task.
fn assert_task_moves_after(fault: impl FnOnce(&Background), state: &str) {
    let cluster = Cluster::serving(&[]);
    let first = cluster.worker("first", &[]);
    let job = cluster.hold(&[]);
    let _second = cluster.worker("second", &[]);
    fault(&first);
    cluster.await_beat(2);
    cluster.await_end_of_processes(1);
    cluster.assert_taken_over(&job);
    cluster.await_worker("first", state);
}

#[test]
fn a_killed_guardian_leaves_no_orphan() {
    assert_task_moves_after(|worker| worker.signal(Signal::KILL), "lost");
}

#[test]
fn a_killed_spawner_leaves_no_orphan() {
    assert_task_moves_after(|worker| Spawner::of(worker).kill(), "lost");
}

#[test]
fn a_terminated_worker_hands_its_tasks_back() {
    assert_task_moves_after(|worker| worker.signal(Signal::TERM), "left");
}

#[test]
fn a_frozen_workers_task_is_paused_before_it_starts_elsewhere() {
    let cluster = Cluster::serving(&[]);
    let first = cluster.worker("first", &[]);
    let job = cluster.hold(&[]);
    let _second = cluster.worker("second", &[]);
    let frozen = Spawner::of(&first).freeze();
    cluster.await_beat(2);
    drop(frozen);
    cluster.await_end_of_processes(1);
    cluster.assert_taken_over(&job);
    cluster.await_worker("first", "idle");
}

#[test]
fn an_at_most_once_task_fails_with_its_worker() {
    let cluster = Cluster::serving(&[]);
    let first = cluster.worker("first", &[]);
    let job = cluster.hold(&["--at-most-once"]);
    let _second = cluster.worker("second", &[]);
    Spawner::of(&first).kill();
    cluster.assert_fails(&["wait", &job], 1, "1 failed");
    assert_eq!(cluster.lines("starts"), ["first"]);
}

#[test]
fn a_task_that_keeps_killing_workers_fails_with_that_reason() {
    let cluster = Cluster::serving(&[]);
    let _workers = ["a", "b", "c", "d", "e", "f"].map(|name| cluster.worker(name, &[]));
    let task = "[ {} != poison ] || kill -9 $PPID";
    let job = cluster.submit(&[task, ":::", "one", "poison", "two"]);
    cluster.assert_fails(&["wait", &job], 1, "worker");
    assert_eq!(cluster.tasks(&job, "state"), ["succeeded", "failed", "succeeded"]);
}

#[test]
fn a_worker_that_fails_everything_is_set_aside_until_it_is_enabled() {
    let cluster = Cluster::serving(&[]);
    let _workers = ["good", "bad"].map(|name| cluster.worker(name, &[]));
    let task = ": {}; sleep 0.01; [ $OARSMAN_WORKER = good ]";
    cluster.submit(&["--wait", "--retries", "1", "--range", "1..60", task]);
    cluster.await_worker("bad", "set-aside");
    cluster.ok(&["worker", "enable", "bad"]);
    cluster.await_worker("bad", "idle");
}

#[test]
fn cancelling_ends_the_whole_process_tree() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let job = cluster.hold(&[]);
    cluster.ok(&["cancel", &format!("{job}:1")]);
    cluster.await_end_of_processes(1);
    cluster.assert_fails(&["wait", &job], 1, "1 cancelled");
}
