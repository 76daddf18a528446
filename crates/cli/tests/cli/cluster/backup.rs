//! The live backup, `restore`, and ledgers that are damaged.

use std::fs;

use rustix::process::Signal;

use super::harness::{Cluster, SERVE};

const BACKUP: [&str; 2] = ["--backup", "backup"];
const LEDGER: &str = "state/head/ledger.db";

/// In good order, so that the ledger is one file.
fn stop_head(cluster: &mut Cluster) {
    let mut head = cluster.head.take().unwrap();
    head.signal(Signal::TERM);
    assert_eq!(head.exit_code(), Some(0));
}

#[test]
fn a_head_comes_back_from_its_backup_with_output_tokens_and_running_tasks() {
    let mut cluster = Cluster::serving(&BACKUP);
    let _worker = cluster.worker("a", &[]);
    cluster.ok(&["token", "create", "ann", "--role", "viewer", "--out", "ann.toml"]);
    let done = cluster.submit(&["--wait", "echo", ":::", "kept"]);
    let running = cluster.hold(&[]);
    cluster.kill_head();
    fs::remove_dir_all(cluster.path("state")).unwrap();
    cluster.assert_fails(&[&SERVE[..], &BACKUP].concat(), 2, "oarsman restore");
    cluster.ok(&["restore", "backup"]);
    cluster.serve(&BACKUP);
    assert_eq!(cluster.ok(&["--connect", "ann.toml", "logs", &done]), "kept\n");
    cluster.release(&running);
    assert_eq!(cluster.lines("starts"), ["a"]);
    assert_eq!(cluster.submit(&["--wait", "--once", "true"]), "1003");
}

#[test]
fn a_damaged_ledger_is_reported_and_kept() {
    let mut cluster = Cluster::serving(&BACKUP);
    let job = cluster.submit(&["echo", ":::", "a"]);
    stop_head(&mut cluster);
    cluster.assert_fails(&["restore", "backup"], 2, "--force");
    cluster.assert_fails(&["restore", "nowhere"], 2, "holds no backup");
    for damage in ["", "not a ledger"] {
        cluster.write(LEDGER, damage);
        cluster.assert_fails(&[&SERVE[..], &BACKUP].concat(), 3, "the ledger is damaged");
        assert_eq!(cluster.read(LEDGER), damage);
    }
    let restored = cluster.call(&["restore", "backup"]).stderr;
    let kept = restored.lines().next().unwrap().split_once("kept as ").unwrap().1;
    assert_eq!(cluster.read(kept), "not a ledger");
    assert_eq!(cluster.tasks(&job, "input"), ["a"]);
}

#[test]
fn a_damaged_job_is_set_aside_and_its_backup_is_not_written_over() {
    let mut cluster = Cluster::serving(&BACKUP);
    let [damaged, sound] =
        ["marked", "sound"].map(|name| cluster.submit(&["--name", name, "echo", ":::", "a"]));
    stop_head(&mut cluster);
    let mut ledger = fs::read(cluster.path(LEDGER)).unwrap();
    let place = ledger.windows(6).position(|bytes| bytes == b"marked").unwrap();
    ledger[place] ^= 1;
    cluster.write(LEDGER, ledger);

    cluster.serve(&BACKUP);
    cluster.await_log(&format!("job {damaged} is damaged and set aside"));
    cluster.await_log("oarsman restore");
    cluster.await_reason(&sound, "no worker is connected");
    stop_head(&mut cluster);
    let log = cluster.read("head.err");
    cluster.ok(&["restore", log.split("oarsman restore ").nth(1).unwrap().split('`').next().unwrap()]);
    assert_eq!(cluster.tasks(&damaged, "input"), ["a"]);
}

#[test]
fn a_backup_that_is_damaged_or_of_another_head_is_left_alone() {
    let (mut cluster, mut other) = (Cluster::serving(&BACKUP), Cluster::serving(&BACKUP));
    for cluster in [&mut cluster, &mut other] {
        cluster.submit(&["--once", "true"]);
        stop_head(cluster);
    }
    let theirs = other.path("backup");
    cluster.assert_fails(
        &[&SERVE[..], &["--backup", theirs.to_str().unwrap()]].concat(),
        2,
        "choose another",
    );
    fs::remove_dir_all(cluster.path("backup")).unwrap();
    fs::create_dir(cluster.path("backup")).unwrap();
    cluster.write("backup/ledger.db", "not a ledger");
    cluster.assert_fails(&[&SERVE[..], &BACKUP].concat(), 2, "the backup in backup is damaged");
}
