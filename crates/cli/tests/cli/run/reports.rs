//! `status`, `tasks`, `logs`, `jobs` and `clean`.

use serde_json::json;

use super::{AWAIT_GO, of_tasks, sh, status};
use crate::support::{Sandbox, wait_until};

#[test]
fn reports_tell_of_a_job_that_has_ended() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run 'echo out{}; echo err{} >&2; exit {}' ::: 0 3").expect(1, "");
    let status = status(&sandbox);
    let fields =
        ["id", "state", "total", "succeeded", "failed", "cancelled", "skipped", "running", "waiting"];
    assert_eq!(json!(fields.map(|it| &status[it])), json!(["r1", "failed", 2, 1, 1, 0, 0, 0, 0]));
    let failed = sandbox.json(&["tasks", "--failed", "--json"]);
    let fields = ["task", "input", "state", "exit_code", "attempts", "cause"];
    assert_eq!(json!(fields.map(|it| &failed[0][it])), json!([2, "3", "failed", 3, 1, "exit status 3"]));
    assert_eq!(sandbox.call(&["logs"]).expect(0, "err0\nerr3\n"), "out0\nout3\n");
    assert_eq!(sandbox.ok(&["logs", "r1:1"]), "out0\n");
    assert_eq!(sandbox.ok(&["logs", "--failed"]), "out3\n");
    assert_eq!(sandbox.json(&["logs", ":2", "--json"])[0]["stderr"], "err3\n");
    sandbox.call(&["logs", "r1:3"]).expect(2, "only 2 tasks");
    sandbox.call(&["status", "r2"]).expect(2, "there is no job r2");
}

#[test]
fn a_running_job_can_be_looked_at_but_not_taken() {
    let sandbox = Sandbox::new();
    let task = format!("echo {{}}; {AWAIT_GO}");
    let mut run = sandbox.start("run", sandbox.command(&["run", "-j1", &task, ":::", "a", "b"]));
    wait_until("the first task's output shows", || sandbox.call(&["logs"]).stdout == "a\n");
    wait_until("it shows as running", || of_tasks(&sandbox, "state") == ["running", "waiting"]);
    sandbox.call(&["resume"]).expect(2, "job r1 is running");
    sandbox.call(&["clean", "r1"]).expect(2, "job r1 is running");
    sandbox.call(&["clean", "--all"]).expect(0, "removed 0 jobs");
    let mut follower = sandbox.start("follower", sandbox.command(&["logs", "--follow"]));
    sandbox.write("go", "");
    assert_eq!([run.exit_code(), follower.exit_code()], [Some(0); 2]);
    assert_eq!(sandbox.read("follower.out"), "a\nb\n");
}

#[test]
fn logs_says_when_it_has_only_a_part() {
    let sandbox = Sandbox::new();
    let printed = sandbox.ok(&["run", "seq", ":::", "500000"]);
    let logs = sandbox.call(&["logs"]);
    let kept = logs.expect(0, "only a part");
    assert!(kept.len() < printed.len() && kept.starts_with("1\n2\n") && kept.ends_with("\n500000\n"));
}

#[test]
fn the_default_job_is_the_latest_of_the_folder() {
    let sandbox = Sandbox::new();
    sandbox.call(&["status"]).expect(2, "no job was started from this folder");
    sh(&sandbox, "oarsman run true ::: a; oarsman run true ::: b; mkdir in; cd in; oarsman run true ::: c");
    assert_eq!(status(&sandbox)["id"], "r2");
}

#[test]
fn clean_removes_only_successes_unless_told_more() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run true ::: a; oarsman run false ::: a");
    let clean = |options: &[&str]| sandbox.json(&[&["clean", "--json"], options].concat()).remove(0);
    assert_eq!(clean(&["--older-than", "1d"]), json!({ "removed": [], "kept": 2 }));
    assert_eq!(clean(&[]), json!({ "removed": ["r1"], "kept": 1 }));
    assert_eq!(clean(&["--all"]), json!({ "removed": ["r2"], "kept": 0 }));
    sh(&sandbox, "oarsman run true ::: a").expect(0, "job r3");
}
