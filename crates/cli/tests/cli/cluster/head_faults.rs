//! A head that is killed, or short of open files.

use std::net::TcpStream;

use super::harness::{Cluster, SERVE};
use crate::support::wait_until;

#[test]
fn a_restarted_head_adopts_running_tasks_and_its_clients_wait_on() {
    let mut cluster = Cluster::serving(&[]);
    let _first = cluster.worker("first", &[]);
    let job = cluster.hold(&[]);
    let _second = cluster.worker("second", &[]);
    let mut waiter = cluster.start("wait", cluster.command(&["wait", &job]));
    cluster.kill_head();
    wait_until("`wait` notices", || cluster.read("wait.err").contains("the head is away"));
    cluster.serve(&[]);
    cluster.await_worker("first", "busy");
    cluster.await_worker("second", "idle");
    cluster.release(&job);
    assert_eq!(waiter.exit_code(), Some(0));
    assert_eq!(cluster.lines("starts"), ["first"]);
    assert_eq!(cluster.ok(&["logs", &job]), "attempt 1\n");
}

#[test]
fn a_result_from_while_the_head_was_away_is_recorded() {
    let mut cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let job = cluster.hold(&[]);
    cluster.kill_head();
    cluster.write("go", "");
    cluster.await_end_of_processes(1);
    cluster.serve(&[]);
    cluster.ok(&["wait", &job]);
    assert_eq!(cluster.ok(&["logs", &job]), "attempt 1\n");
}

#[test]
fn repeated_kills_start_no_task_twice_and_lose_no_output() {
    let mut cluster = Cluster::serving(&[]);
    let _workers = ["a", "b"].map(|name| cluster.worker(name, &["-j", "2"]));
    let task = "echo {} >> starts; sleep 0.01; echo {}";
    let follow = cluster.command(&["submit", "--follow", "-k", "--range", "1..600", task]);
    let mut follower = cluster.start("follow", follow);
    for started in [50, 200, 350] {
        wait_until("more tasks have started", || cluster.lines("starts").len() >= started);
        cluster.kill_head();
        cluster.serve(&[]);
    }
    assert_eq!(follower.exit_code(), Some(0));
    assert_eq!(cluster.lines("follow.out"), (1..=600).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(cluster.lines("starts").len(), 600);
}

#[test]
fn an_acknowledged_job_is_readable_without_a_head_and_runs_under_the_next() {
    let mut cluster = Cluster::serving(&[]);
    let job = cluster.submit(&["echo", ":::", "a", "b"]);
    cluster.kill_head();
    assert_eq!(cluster.tasks(&job, "input"), ["a", "b"]);
    cluster.serve(&[]);
    let _worker = cluster.worker("a", &[]);
    cluster.ok(&["wait", &job]);
    assert_eq!(cluster.ok(&["logs", &job]), "a\nb\n");
}

#[test]
fn a_ledger_that_another_host_owns_is_taken_over_only_when_asked() {
    let mut cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let job = cluster.hold(&[]);
    cluster.kill_head();
    let record = cluster.path("state/head/owner");
    std::fs::remove_file(&record).unwrap();
    std::os::unix::fs::symlink("other-host 00000000 1 ", record).unwrap();
    cluster.assert_fails(&SERVE, 3, "--take-over");
    cluster.serve(&["--take-over"]);
    cluster.release(&job);
    assert_eq!(cluster.lines("starts"), ["a"]);
}

#[test]
fn a_head_out_of_open_files_says_so_and_recovers() {
    let mut cluster = Cluster::without_head();
    cluster.serve_by(cluster.shell(r#"ulimit -n 40; exec "$OARSMAN" serve --listen 127.0.0.1:0"#));
    let join = cluster.read("state/join.toml");
    let address = join.split('"').nth(1).unwrap();
    let callers: Vec<_> = (0..40).map(|_| TcpStream::connect(address).unwrap()).collect();
    cluster.await_log("the limit on open files");
    drop(callers);
    assert_eq!(cluster.submit(&["--once", "true"]), "1");
}
