//! Real relays: placed by the user, elected by the head, and killed under load.

use std::collections::BTreeMap;

use rustix::process::Signal;

use super::postgres_rig::{COMMON, Facility, lacks_postgres};
use crate::cluster::harness::{Cluster, Spawner};
use crate::support::{Background, wait_until};

/// The parent of each worker that is there.
fn parents(cluster: &Cluster) -> BTreeMap<String, String> {
    let workers = cluster.json(&["workers", "--json"]);
    let present = workers.iter().filter(|it| it["state"] == "idle" || it["state"] == "busy");
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    present.map(|it| (text(&it["name"]), text(&it["parent"]))).collect()
}

#[track_caller]
fn await_tree(cluster: &Cluster, tree: &[(&str, &str)]) {
    let tree: BTreeMap<String, String> =
        tree.iter().map(|&(name, parent)| (name.into(), parent.into())).collect();
    wait_until(&format!("the tree is {tree:?}"), || parents(cluster) == tree);
}

/// Returns its address too.
fn relay(cluster: &Cluster, name: &str, options: &[&str]) -> (Background, String) {
    let worker = cluster.worker(name, &[&["--relay"], options].concat());
    let address = || {
        Some(cluster.read(&format!("{name}.err")).split_once("is a relay on ")?.1.lines().next()?.to_owned())
    };
    wait_until("the relay listens", || address().is_some());
    (worker, address().unwrap())
}

#[test]
fn a_job_outlives_its_relay_and_then_the_successor() {
    let cluster = Cluster::serving(&[]);
    let (first, _) = relay(&cluster, "first", &[]);
    let [_a, _b, c] =
        [("a", "1"), ("b", "2"), ("c", "3")].map(|(name, rank)| cluster.worker(name, &["--rank", rank]));
    await_tree(&cluster, &[("first", "head"), ("a", "first"), ("b", "first"), ("c", "first")]);
    let task = "echo {} $OARSMAN_WORKER >> starts; [ -e go ] || sleep 0.05; echo {}";
    let job = cluster.submit(&["--range", "1..1500", task]);
    wait_until("all are at work", || cluster.lines("starts").len() > 20);

    Spawner::of(&first).kill();
    await_tree(&cluster, &[("c", "head"), ("a", "c"), ("b", "c")]);
    let frozen = Spawner::of(&c).freeze();
    await_tree(&cluster, &[("b", "head"), ("a", "b")]);
    drop(frozen);
    cluster.release(&job);

    assert!(cluster.ok(&["logs", &job]).lines().eq((1..=1500).map(|task| task.to_string())));
    let mut starts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for line in cluster.lines("starts") {
        let (task, worker) = line.split_once(' ').unwrap();
        starts.entry(task.into()).or_default().push(worker.into());
    }
    let repeated = starts.values().filter(|workers| workers.len() > 1);
    assert!(
        repeated.clone().all(|workers| workers[0] == "first" || workers[0] == "c"),
        "{:?}",
        repeated.collect::<Vec<_>>()
    );
}

#[test]
fn a_group_size_builds_the_tree_under_a_running_task() {
    let cluster = Cluster::serving(&["--group-size", "2"]);
    let _low = cluster.worker("low", &["--rank", "-1"]);
    let job = cluster.hold(&[]);
    let _others = ["a", "b"].map(|name| cluster.worker(name, &[]));
    await_tree(&cluster, &[("a", "head"), ("b", "head"), ("low", "a")]);
    wait_until("the task shows on its worker", || cluster.tasks(&job, "worker") == ["low"]);
    assert!(cluster.ok(&["workers"]).contains("\n└ low"));
    cluster.release(&job);
    assert_eq!(
        (cluster.lines("starts"), cluster.tasks(&job, "worker")),
        (vec!["low".into()], vec!["low".into()])
    );
}

#[test]
fn a_worker_that_cannot_reach_the_head_works_through_two_relays() {
    let mut cluster = Cluster::serving(&[]);
    let (_top, top) = relay(&cluster, "top", &["-j", "0"]);
    let (_middle, middle) = relay(&cluster, "middle", &["-j", "0", "--via", &top]);
    let join = std::fs::read_to_string(cluster.path("state/join.toml")).unwrap();
    let without_head: Vec<&str> =
        join.lines().map(|it| if it.starts_with("addresses") { "addresses = []" } else { it }).collect();
    cluster.write("far.toml", without_head.join("\n"));
    let _far = cluster.worker("far", &["--join", "far.toml", "--via", &middle]);
    await_tree(&cluster, &[("top", "head"), ("middle", "top"), ("far", "middle")]);

    cluster.write("sent.txt", "from afar\n");
    let job = cluster.submit(&[
        "--wait",
        "--send",
        "sent.txt",
        "--once",
        "cat sent.txt; head -c 3000000 /dev/zero",
    ]);
    assert_eq!(cluster.ok(&["logs", &job]), format!("from afar\n{}", "\0".repeat(3_000_000)));

    let job = cluster.hold(&[]);
    cluster.kill_head();
    cluster.serve(&[]);
    cluster.release(&job);
    assert_eq!(cluster.lines("starts"), ["far"]);
}

#[test]
fn a_relay_that_is_stopped_leaves_in_good_order() {
    let cluster = Cluster::serving(&[]);
    let (mut leaving, _) = relay(&cluster, "leaving", &["-j", "0"]);
    let _worker = cluster.worker("a", &[]);
    await_tree(&cluster, &[("leaving", "head"), ("a", "leaving")]);
    let job = cluster.hold(&["--at-most-once"]);
    leaving.signal(Signal::TERM);
    assert_eq!(leaving.exit_code(), Some(0));
    await_tree(&cluster, &[("a", "head")]);
    cluster.release(&job);
    cluster.await_worker("leaving", "left");
    cluster.await_log("the relay on leaving has left");
}

#[test]
fn the_workers_key_alone_makes_no_relay() {
    let cluster = Cluster::serving(&[]);
    std::fs::copy(cluster.path("state/join.toml"), cluster.path("join.toml")).unwrap();
    cluster.assert_fails(&["worker", "--relay", "--join", "join.toml"], 2, "relay.key");
    cluster.assert_fails(&["worker", "-j", "0"], 2, "--relay");
    cluster.assert_fails(&["worker", "--via", "nowhere"], 2, "HOST:PORT");
    cluster.assert_fails(&["serve", "--group-size", "1"], 2, "--group-size");
}

#[test]
fn a_relay_with_the_ledger_becomes_the_head() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let leader = facility.leader(&[]);
    let mut with_ledger = facility.command(&[]);
    with_ledger.env("OARSMAN_LEDGER", &facility.url);
    let _relay = facility.worker_by(with_ledger, "relay", &["--relay", "-j", "0", "--listen", "127.0.0.1:0"]);
    facility.await_line("relay", "standing by");
    let _worker = facility.worker("a", &[]);
    await_tree(&facility, &[("relay", "head"), ("a", "relay")]);
    let job = facility.hold(&[]);
    drop(leader);
    facility.await_line("relay", "leading in epoch 2");
    facility.release(&job);
    assert_eq!(facility.lines("starts"), ["a"]);
}
