//! Shell lines that the head runs.

use rustix::process::Signal;

use super::harness::Cluster;
use crate::support::wait_until;

#[test]
fn a_lost_workers_name_reaches_the_hook_as_text() {
    let cluster = Cluster::serving(&["--on-worker-lost", r#"echo "$OARSMAN_WORKER" >> lost"#]);
    let mut orderly = cluster.worker("orderly", &[]);
    orderly.signal(Signal::TERM);
    assert_eq!(orderly.exit_code(), Some(0));
    cluster.worker("$(echo x)", &[]).signal(Signal::KILL);
    wait_until("the hook has run", || !cluster.read("lost").is_empty());
    assert_eq!(cluster.lines("lost"), ["$(echo x)"]);
}

#[test]
fn a_jobs_hook_learns_how_it_ended_and_its_own_failure_is_logged() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let hook =
        "echo $OARSMAN_JOB $OARSMAN_STATE $OARSMAN_TOTAL $OARSMAN_SUCCEEDED $OARSMAN_FAILED > done; exit 7";
    cluster.submit(&["--on-done", hook, "exit {}", ":::", "0", "1", "0"]);
    cluster.await_log("--on-done of job 1 failed: exit status: 7");
    assert_eq!(cluster.read("done"), "1 failed 3 2 1\n");
}

#[test]
fn a_hook_that_its_head_did_not_see_end_runs_again() {
    let mut cluster = Cluster::serving(&[]);
    let hook = "echo ran >> runs; while [ -e hold ]; do sleep 0.05; done";
    cluster.write("hold", "");
    cluster.ok(&["cancel", &cluster.submit(&["--on-done", hook, "--once", "true"])]);
    wait_until("the hook runs", || cluster.lines("runs").len() == 1);
    cluster.kill_head();
    std::fs::remove_file(cluster.path("hold")).unwrap();
    cluster.serve(&[]);
    wait_until("the hook runs again", || cluster.lines("runs").len() == 2);
}
