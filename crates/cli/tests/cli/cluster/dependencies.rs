//! Jobs that wait for others, and jobs that wait for more inputs.

use super::harness::Cluster;
use crate::support::wait_until;

#[test]
fn a_job_starts_after_its_parent() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "2"]);
    let parent = cluster.hold(&[]);
    let child = cluster.submit(&["--after", &parent, "--once", "test -e go"]);
    cluster.await_reason(&child, &format!("blocked by job {parent}"));
    cluster.release(&child);
    cluster.assert_fails(&["submit", "--after", "99", "--once", "true"], 2, "there is no job 99");
}

#[test]
fn a_failed_parent_is_named_and_both_can_be_resumed() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let parent = cluster.submit(&["--once", "test -e mended"]);
    let child = cluster.submit(&["--after", &parent, "echo", ":::", "ran"]);
    cluster.assert_fails(&["wait", &child], 1, "it depends on job 1, where 0 of 1 task succeeded, 1 failed");
    assert!(cluster.ok(&["explain", &child]).contains("it depends on job 1"));
    cluster.write("mended", "");
    cluster.ok(&["resume", &parent, "--failed"]);
    cluster.ok(&["resume", &child]);
    cluster.ok(&["wait", &child]);
    assert_eq!(cluster.ok(&["logs", &child]), "ran\n");
}

#[test]
fn each_task_follows_its_own_parent_task() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "2"]);
    let task = "until [ -e {} ]; do sleep 0.05; done; [ -s {} ]";
    cluster.write("good", "data");
    cluster.write("empty", "");
    let parent = cluster.submit(&[task, ":::", "late", "good", "empty"]);
    let child = cluster.submit(&["--after-each", &parent, "--range", "1..4", "true"]);
    wait_until("only the first task is left", || {
        cluster.tasks(&child, "state")[1..] == ["succeeded", "skipped", "skipped"]
    });
    assert_eq!(cluster.tasks(&child, "attempts")[0], 0);
    cluster.write("late", "data");
    cluster.assert_fails(&["wait", &child], 1, "2 of 4 tasks succeeded, 2 skipped");
}

#[test]
fn an_open_job_outlasts_its_head_and_ends_when_sealed() {
    let mut cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let job = cluster.submit(&["--open", "echo"]);
    cluster.ok(&["add", &job, ":::", "a", "b"]);
    wait_until("both have run", || cluster.tasks(&job, "state") == ["succeeded"; 2]);
    cluster.kill_head();
    cluster.serve(&[]);
    cluster.await_reason(&job, "the job is open");
    cluster.assert_fails(&["add", &job, ":::", "x", ":::", "y"], 2, "takes 1 value");
    cluster.ok(&["add", &job, "--range", "1..2"]);
    cluster.ok(&["seal", &job]);
    cluster.ok(&["wait", &job]);
    assert_eq!(cluster.ok(&["logs", &job]), "a\nb\n1\n2\n");
    cluster.assert_fails(&["add", &job, ":::", "c"], 2, "is not open");
}
