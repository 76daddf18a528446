//! `report` and its timeline.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::Value;

use super::{AWAIT_GO, report, words};
use crate::cluster::harness::{Cluster, Spawner};
use crate::support::{Sandbox, wait_until};

/// The attempts of the latest job in the order of their starts, once their lanes are seen not to overlap.
fn timeline(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.ok(&words("report --timeline trace.json"));
    let trace: Value = serde_json::from_str(&sandbox.read("trace.json")).unwrap();
    let (mut attempts, names): (Vec<_>, Vec<_>) =
        trace["traceEvents"].as_array().unwrap().iter().cloned().partition(|event| event["ph"] == "X");
    attempts.sort_by_key(span);
    let mut free_from = BTreeMap::new();
    for attempt in &attempts {
        let (start, end) = span(attempt);
        assert!(free_from.insert(attempt["tid"].as_u64().unwrap(), end) <= Some(start), "{attempt}");
        for (kind, id) in [("process_name", "pid"), ("thread_name", "tid")] {
            assert_eq!(names.iter().filter(|it| it["name"] == kind && it[id] == attempt[id]).count(), 1);
        }
    }
    attempts
}

fn span(attempt: &Value) -> (u64, u64) {
    let [start, length] = ["ts", "dur"].map(|key| attempt[key].as_u64().unwrap());
    (start, start + length)
}

fn micros(seconds: &Value) -> u64 {
    (seconds.as_f64().unwrap() * 1e6).round() as u64
}

fn sum(list: &Value, field: &str) -> u64 {
    list.as_array().unwrap().iter().map(|it| it[field].as_u64().unwrap()).sum()
}

#[test]
fn the_figures_agree_with_the_timeline() {
    let sandbox = Sandbox::new();
    let task = ": {}; case $OARSMAN_TASK.$OARSMAN_ATTEMPT in *00.1) exit 1; esac";
    sandbox.ok(&[words("run -j3 --retries 1 --range 1..600"), vec![task]].concat());
    let (figures, attempts) = (report(&sandbox), timeline(&sandbox));
    let time_of = |fate: &str| -> u64 {
        attempts.iter().filter(|it| it["cat"] == fate).map(|it| it["dur"].as_u64().unwrap()).sum()
    };
    assert_eq!((attempts.len(), sum(&figures["histogram"], "tasks")), (606, 600));
    assert_eq!(figures["faults"]["failed_attempts"], 6);
    assert_eq!(micros(&figures["faults"]["seconds"]), time_of("failed"));
    assert_eq!(micros(&figures["work_seconds"]), time_of("succeeded"));
    let elapsed = attempts.iter().map(|it| span(it).1).max().unwrap() - span(&attempts[0]).0;
    let speedup = time_of("succeeded") as f64 / elapsed as f64;
    let slots = figures["slots"].as_f64().unwrap();
    assert!(slots <= 3.0 && (figures["speedup"].as_f64().unwrap() - speedup).abs() < 1e-6);
    assert!((figures["efficiency"].as_f64().unwrap() - speedup / slots).abs() < 1e-6);
    assert!(figures["imbalance"].is_null());
}

#[test]
fn a_run_is_reported_while_it_runs_and_its_pause_is_not_idle_time() {
    let sandbox = Sandbox::new();
    let task = format!("touch started.{{}}; {AWAIT_GO}");
    let mut run = sandbox.start("run", sandbox.command(&["run", "-j1", &task, ":::", "a"]));
    wait_until("the task shows as running", || {
        sandbox.call(&["report", "--json"]).stdout.contains(r#""slots":1"#)
    });
    assert_eq!(timeline(&sandbox)[0]["name"], "task 1 (running)");
    wait_until("its process has started", || sandbox.path("started.a").exists());
    run.signal(Signal::INT);
    assert_eq!(run.exit_code(), Some(130));
    sandbox.write("go", "");
    sandbox.ok(&["resume"]);
    let figures = report(&sandbox);
    assert_eq!(
        timeline(&sandbox).iter().map(|it| &it["cat"]).collect::<Vec<_>>(),
        ["interrupted", "succeeded"]
    );
    assert_eq!(
        (micros(&figures["idle_seconds"]), &figures["faults"]["interrupted_attempts"]),
        (0, &1.into())
    );
}

#[test]
fn the_wait_for_a_retry_of_an_ended_job_is_not_idle_time() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &[]);
    cluster.assert_fails(&["submit", "--wait", "--once", "test -e go"], 1, "1 failed");
    cluster.write("go", "");
    cluster.ok(&["resume", "--failed"]);
    cluster.ok(&["wait"]);
    let figures = report(&cluster);
    assert_eq!((micros(&figures["idle_seconds"]), &figures["faults"]["failed_attempts"]), (0, &1.into()));
}

#[test]
fn time_on_a_lost_worker_is_a_fault_that_the_ledger_keeps() {
    let mut cluster = Cluster::serving(&[]);
    let first = cluster.worker("first", &[]);
    let job = cluster.hold(&[]);
    wait_until("the head knows that it runs", || cluster.tasks(&job, "state") == ["running"]);
    let _second = cluster.worker("second", &[]);
    Spawner::of(&first).kill();
    cluster.await_beat(2);
    cluster.release(&job);
    cluster.kill_head();
    let faults = &report(&cluster)["faults"];
    assert!(micros(&faults["lost_seconds"]) > 0 && faults["seconds"] == faults["lost_seconds"], "{faults}");
}

#[test]
fn imbalance_compares_the_busiest_worker_with_the_mean() {
    let cluster = Cluster::serving(&[]);
    let _workers = ["a", "b"].map(|name| cluster.worker(name, &[]));
    cluster.submit(&words("--wait sleep ::: 0.1 0.3"));
    let figures = report(&cluster);
    let [a, b] = [0, 1].map(|worker| figures["workers"][worker]["busy_seconds"].as_f64().unwrap());
    assert!((figures["imbalance"].as_f64().unwrap() - (a - b).abs() / (a + b)).abs() < 1e-6, "{figures}");
    assert_ne!(timeline(&cluster)[0]["pid"], timeline(&cluster)[1]["pid"]);
}

#[test]
fn a_job_that_has_not_started_has_no_figures() {
    let cluster = Cluster::serving(&[]);
    cluster.submit(&["--once", "true"]);
    assert_eq!(cluster.ok(&["report"]), "job 1: waiting\n  no attempt has a time yet\n");
    assert!(report(&cluster)["speedup"].is_null() && timeline(&cluster).is_empty());
    cluster.assert_fails(&words("report --timeline missing/trace.json"), 2, "missing/trace.json");
}
