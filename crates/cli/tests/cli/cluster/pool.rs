//! Workers that join, are steered and leave.

use super::harness::Cluster;
use crate::support::wait_until;

const UNTIL_GO: &str = ": {}; echo $OARSMAN_WORKER >> starts; until [ -e go ]; do sleep 0.05; done";

#[test]
fn a_worker_started_before_its_head_joins_it() {
    let mut cluster = Cluster::without_head();
    let _worker = cluster.start("a", cluster.command(&["worker", "--name", "a"]));
    wait_until("the worker finds no head", || cluster.read("a.err").contains("trying again"));
    cluster.serve(&[]);
    assert_eq!(cluster.submit(&["--follow", "--once", "echo $OARSMAN_WORKER"]), "a");
    assert_ne!(cluster.json(&["workers", "--json"])[0]["free_memory"], 0);
}

#[test]
fn a_late_joiner_runs_the_set_up_once() {
    let cluster = Cluster::serving(&[]);
    let _early = cluster.worker("early", &["-j", "2"]);
    let job = cluster.submit(&["--setup", "echo $OARSMAN_WORKER >> setups", "--range", "1..20", UNTIL_GO]);
    wait_until("the first worker is full", || cluster.lines("starts").len() == 2);
    let _late = cluster.worker("late", &["-j", "2"]);
    wait_until("the second worker is full", || cluster.lines("starts").len() == 4);
    cluster.release(&job);
    assert_eq!(cluster.lines("setups"), ["early", "late"]);
}

#[test]
fn a_set_up_that_fails_everywhere_stops_the_job_with_its_words() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let call = ["submit", "--wait", "--once", "--setup", "echo no licence >&2; exit 3", "true"];
    cluster.assert_fails(&call, 1, "exit status 3: no licence");
}

#[test]
fn a_job_keeps_to_its_workers_and_leaves_the_rest_to_others() {
    let cluster = Cluster::serving(&[]);
    let _workers = ["a", "b"].map(|name| cluster.worker(name, &[]));
    let job = cluster.submit(&["--max-workers", "1", "--range", "1..3", UNTIL_GO]);
    cluster.await_reason(&job, "--max-workers");
    let other = cluster.submit(&["--follow", "--once", "echo $OARSMAN_WORKER"]);
    wait_until("the first job runs", || !cluster.lines("starts").is_empty());
    assert_eq!(cluster.lines("starts"), [if other == "a" { "b" } else { "a" }]);
    cluster.release(&job);
}

#[test]
fn the_pool_moves_to_a_job_that_arrives_later() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "2"]);
    let endless = cluster.submit(&["--range", "1..100000000", "true"]);
    wait_until("it is under way", || cluster.json(&["status", "--json", &endless])[0]["succeeded"] != 0);
    assert_eq!(cluster.submit(&["--follow", "echo", ":::", "late"]), "late");
}

#[test]
fn a_drained_worker_finishes_its_task_and_leaves() {
    let cluster = Cluster::serving(&[]);
    let mut worker = cluster.worker("a", &[]);
    let job = cluster.hold(&[]);
    cluster.ok(&["worker", "drain", "a"]);
    cluster.await_worker("a", "draining");
    let next = cluster.submit(&["--once", "true"]);
    cluster.release(&job);
    assert_eq!(worker.exit_code(), Some(0));
    cluster.await_log("worker a has left");
    assert_eq!(cluster.tasks(&next, "attempts"), [0]);
}

#[test]
fn a_name_stays_disabled_across_restarts() {
    let mut cluster = Cluster::serving(&[]);
    let worker = cluster.worker("a", &[]);
    cluster.ok(&["worker", "disable", "a"]);
    drop(worker);
    cluster.kill_head();
    cluster.serve(&[]);
    let _worker = cluster.worker("a", &[]);
    let job = cluster.submit(&["--once", "true"]);
    cluster.await_reason(&job, "a: is disabled");
    cluster.ok(&["worker", "enable", "a"]);
    cluster.ok(&["wait", &job]);
    cluster.assert_fails(&["worker", "drain", "b"], 2, "no worker named `b`");
}

#[test]
fn an_idle_worker_leaves() {
    let cluster = Cluster::serving(&[]);
    assert_eq!(cluster.worker("a", &["--idle-timeout", "2s"]).exit_code(), Some(0));
    cluster.await_worker("a", "left");
}

#[test]
fn a_worker_starts_only_what_fits_its_time_and_its_end_costs_no_retry() {
    let cluster = Cluster::serving(&[]);
    let long = cluster.submit(&["--once", "--time-request", "1h", "true"]);
    let mut brief = cluster.worker("brief", &["--time-limit", "6s"]);
    let job = cluster.hold(&[]);
    assert_eq!(brief.exit_code(), Some(0));
    cluster.await_end_of_processes(1);
    assert_eq!(cluster.tasks(&long, "attempts"), [0]);
    let _lasting = cluster.worker("lasting", &[]);
    cluster.await_beat(2);
    cluster.assert_taken_over(&job);
    cluster.ok(&["wait", &long]);
}
