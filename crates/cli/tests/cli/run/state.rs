//! The state folder: many runs in it, what it holds, and damage.

use super::{numbers, sh, status};
use crate::support::Sandbox;

#[test]
fn twenty_runs_at_once_each_have_their_own_job() {
    let sandbox = Sandbox::new();
    let call = ["run", "-k", "--range", "1..10", "echo"];
    let runs: Vec<_> = (0..20).map(|run| sandbox.start(&run.to_string(), sandbox.command(&call))).collect();
    for (name, mut run) in runs.into_iter().enumerate() {
        assert_eq!((run.exit_code(), sandbox.read(&format!("{name}.out"))), (Some(0), numbers(10)));
    }
    let jobs = sandbox.json(&["jobs", "--json"]);
    assert_eq!(jobs.iter().filter(|job| job["succeeded"] == 10).count(), 20);
}

#[test]
fn a_run_inside_a_task_does_not_become_the_default_job() {
    let sandbox = Sandbox::new();
    let finished = sh(&sandbox, "oarsman run -k 'oarsman run -k echo {1} {{}} ::: x y' ::: a b");
    assert_eq!(finished.expect(0, ""), "a x\na y\nb x\nb y\n");
    assert_eq!(status(&sandbox)["id"], "r1");
}

#[test]
fn it_is_private_and_holds_no_file_per_task_nor_the_callers_variables() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "SECRET=hunter2 oarsman run --range 1..300 echo").expect(0, "");
    let found = sh(&sandbox, "stat -c %a state; ls state/runs/1; grep -r hunter2 state");
    assert_eq!(found.stdout, "700\nledger.db\nlock\norigin\n");
}

#[test]
fn a_damaged_ledger_is_named_and_left_as_it_is() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run false ::: a; oarsman run true ::: b");
    let (ledger, junk) = ("state/runs/1/ledger.db", "junk".repeat(100));
    sandbox.write(ledger, &junk);
    for command in ["status", "tasks", "logs", "resume"] {
        sandbox.call(&[command, "r1"]).expect(3, "runs/1/ledger.db: the ledger is damaged");
    }
    assert!(sandbox.call(&["jobs"]).expect(3, "job r1").contains("r2"));
    sandbox.call(&["clean", "--all"]).expect(0, "removed 1 job, kept 1");
    assert_eq!(sandbox.read(ledger), junk);
    sandbox.call(&["clean", "r1"]).expect(0, "removed 1 job");
}

#[test]
fn a_run_that_was_killed_while_it_made_its_ledger_is_no_job() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "mkdir -p state/runs/1; touch state/runs/1/ledger.db state/runs/1/lock").expect(0, "");
    assert_eq!(sandbox.ok(&["jobs", "--json"]), "");
    let is_there = || sandbox.path("state/runs/1").exists();
    sandbox.ok(&["clean"]);
    assert!(is_there(), "it may be starting");
    sh(&sandbox, "touch -t 200001010000 state/runs/1; oarsman clean").expect(0, "");
    assert!(!is_there());
}

#[test]
fn a_job_of_another_host_is_taken_over_only_when_told() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run cat ::: a; echo A > a; ln -s 'elsewhere 0 7 0' state/runs/1/owner");
    sandbox.call(&["resume", "--failed"]).expect(3, "process 7 on the host elsewhere");
    assert_eq!(sandbox.ok(&["resume", "--failed", "--take-over"]), "A\n");
}
