//! Several heads on one ledger.

use std::time::Duration;

use rustix::process::Signal;

use super::postgres_rig::{COMMON, Facility, lacks_postgres};
use crate::support::wait_until;

fn roll(facility: &Facility) -> Vec<String> {
    let heads = facility.json(&["heads", "--json"]);
    heads.iter().map(|head| format!("{} {}", head["rank"], head["state"].as_str().unwrap())).collect()
}

#[test]
fn the_highest_ranked_standby_follows_each_killed_leader_and_nothing_reruns() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let leader = facility.leader(&[]);
    let _low = facility.standby("low", "state", "1");
    let high = facility.standby("high", "elsewhere", "2");
    let _workers = ["a", "b"].map(|name| facility.worker(name, &[]));
    let load = facility.load();
    assert_eq!(roll(&facility), ["0 leading", "2 standby", "1 standby"]);
    for (lost, successor) in [(leader, "high"), (high, "low")] {
        assert!(!facility.read("low.err").contains("leading"));
        drop(lost);
        assert!(facility.await_line(successor, "listening on") < Duration::from_secs(3));
        facility.await_results();
    }
    load.finish(&facility);
    assert_eq!(roll(&facility), ["1 leading", "2 gone", "0 gone"]);
}

#[test]
fn a_frozen_leader_is_replaced_and_stands_by_when_it_thaws() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let leader = facility.leader(&["--rank", "9"]);
    let standby = facility.standby("standby", "state", "1");
    let _workers = ["a", "b"].map(|name| facility.worker(name, &[]));
    let load = facility.load();
    leader.signal(Signal::STOP);
    assert!(facility.await_line("standby", "listening on") < Duration::from_secs(10));
    facility.await_results();
    leader.signal(Signal::CONT);
    facility.await_log("no longer leading");
    facility.await_log("standing by");
    wait_until("it is listed", || roll(&facility) == ["1 leading", "9 standby"]);
    drop(standby);
    facility.await_log("leading in epoch 3");
    facility.await_results();
    load.finish(&facility);
}

#[test]
fn a_frozen_leader_does_not_hold_up_downloads() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let leader = facility.leader(&[]);
    let _others = [facility.standby("standby", "state", "1"), facility.worker("a", &[])];
    let send = |text: &str| {
        facility.write("sent", text);
        let job = facility.submit(&["--send", "sent", "--once", "cat sent"]);
        wait_until("it has run", || facility.tasks(&job, "state") == ["succeeded"]);
        assert_eq!(facility.ok(&["logs", &job]), text);
    };
    // This leaves the worker an idle link to the leader.
    send("before");
    leader.signal(Signal::STOP);
    facility.await_line("standby", "listening on");
    send("after");
}

#[test]
fn a_successor_with_its_own_folder_has_all_and_is_found_with_old_copies_of_the_files() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let mut leader = facility.leader(&[]);
    std::fs::copy(facility.path("state/join.toml"), facility.path("copy.toml")).unwrap();
    facility.ok(&["token", "create", "bob", "--role", "submitter", "--out", "bob.toml"]);
    facility.ok(&["site", "add", "spare", "--via", "shell", "--cpus", "1"]);
    facility.ok(&["site", "pause", "spare"]);
    let _worker = facility.worker("a", &["--join", "copy.toml"]);
    let kept = facility.submit(&["--wait", "echo", ":::", "kept"]);
    let held = facility.hold(&[]);
    facility.write("sent", "blob");
    let sending = facility.submit(&["--after", &held, "--send", "sent", "--once", "cat sent"]);
    std::fs::remove_file(facility.path("sent")).unwrap();
    let mut waiter = facility.start("wait", facility.command(&["wait", "--connect", "bob.toml", &sending]));
    let _standby = facility.standby("standby", "elsewhere", "0");
    // Nothing shows when they have heard of it.
    std::thread::sleep(oarsman_node::following::BETWEEN_ROLLS + Duration::from_secs(2));
    leader.signal(Signal::TERM);
    assert_eq!(leader.exit_code(), Some(0));
    facility.release(&held);
    assert_eq!(waiter.exit_code(), Some(0));
    assert_eq!(
        [&kept, &held, &sending].map(|job| facility.ok(&["logs", job])),
        ["kept\n", "attempt 1\n", "blob"]
    );

    let mut add = facility.command(&["site", "add", "second", "--via", "shell", "--cpus", "1"]);
    assert!(add.env("OARSMAN_DIR", facility.path("elsewhere")).status().unwrap().success());
    let sites = facility.json(&["site", "list", "--json"]);
    assert_eq!(Vec::from_iter(sites.iter().map(|site| &site["state"])), ["active", "paused"]);
}

#[test]
fn a_leader_that_the_ledger_does_not_confirm_renews_no_lease() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let _leader = facility.leader(&[]);
    let _worker = facility.worker("a", &[]);
    let job = facility.hold(&[]);
    let trap =
        "CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
                CREATE TRIGGER refuse BEFORE UPDATE ON oarsman.heads EXECUTE FUNCTION public.refuse()";
    COMMON.sql(&facility.database, trap);
    // No successor could lend the task again before this.
    std::thread::sleep(oarsman_model::LEASE_TERM + oarsman_model::LEASE_MARGIN);
    let beats = facility.lines("beats").len();
    facility.await_log("no longer leading: it cannot reach the ledger");
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(facility.lines("beats").len(), beats);
    COMMON.sql(&facility.database, "DROP TRIGGER refuse ON oarsman.heads");
    facility.release(&job);
    assert_eq!(facility.ok(&["logs", &job]), "attempt 1\n");
}
