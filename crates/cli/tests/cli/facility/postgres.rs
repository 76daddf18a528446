//! A ledger in PostgreSQL: logins, secrets, and servers that fail.

use std::time::Duration;

use super::postgres_rig::{COMMON, Facility, PASSWORD, Server, folder, lacks_postgres};
use crate::cluster::harness::Cluster;
use crate::support::wait_until;

#[test]
fn a_wrong_call_is_refused_without_its_password() {
    let cluster = Cluster::without_head();
    for (options, message) in [
        (&["--ledger", "mysql://ann:hush@localhost"][..], "does not start with postgres://"),
        (&["--ledger", "postgres://ann:hush/hush@localhost/jobs"], "/ as %2F"),
        (&["--ledger", "postgres://ann:hush@localhost?sslmode=verify-ca&sslrootcert=none.crt"], "none.crt"),
        (&["--ledger", "postgres://ann:hush@localhost", "--backup", "copy"], "synchronous standby"),
        (&["--rank", "1"], "OARSMAN_LEDGER"),
    ] {
        let refused = cluster.call(&[&["serve"], options].concat());
        assert!(refused.code == Some(2) && refused.stderr.contains(message), "{refused:?}");
        assert!(!refused.stderr.contains("hush"));
    }
}

#[test]
fn a_database_that_is_down_or_refuses_is_reported_once_and_tried_again() {
    if lacks_postgres() {
        return;
    }
    let server = Server::start(&[]);
    let facility = Facility::on(server);
    let mut astray = Facility::on(server);
    astray.url = astray.url.replace(PASSWORD, "hush-wrong");
    let _astray = astray.start_head("head", "state", &[]);
    astray.await_log("password authentication failed for user \"ann\"; trying again");
    server.crash();
    let _head = facility.start_head("head", "state", &[]);
    facility.await_log("Connection refused");
    server.control(&["start"]);
    facility.await_log("listening on");
    let logs = [facility.read("head.err"), astray.read("head.err")];
    assert_eq!(logs[0].matches("Connection refused").count(), 1, "{}", logs[0]);
    assert!(!logs.concat().contains("hush"));
    facility.assert_fails(&["serve"], 2, "have their ledger in PostgreSQL");
}

#[test]
fn sslmode_checks_what_libpq_checks() {
    if lacks_postgres() {
        return;
    }
    let mut facility = Facility::on(COMMON);
    let [ours, theirs] =
        ["ca.crt", "other.crt"].map(|name| folder().unwrap().join(name).display().to_string());
    let plain = facility.url.clone();
    for (host, options, expected) in [
        ("127.0.0.1", "sslmode=disable".into(), Ok("f")),
        ("127.0.0.1", "sslmode=allow".into(), Ok("f")),
        ("127.0.0.1", String::new(), Ok("t")),
        ("127.0.0.1", "sslmode=require&channel_binding=require".into(), Ok("t")),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={ours}"), Ok("t")),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ours}"), Ok("t")),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={ours}"), Err("not valid for name")),
        ("localhost", format!("sslmode=verify-ca&sslrootcert={theirs}"), Err("UnknownIssuer")),
        ("localhost", format!("sslmode=require&sslrootcert={theirs}"), Err("UnknownIssuer")),
    ] {
        facility.url = format!("{}?{options}", plain.replace("127.0.0.1", host));
        let _head = facility.start_head("head", "state", &[]);
        facility.await_log(expected.err().unwrap_or("listening on"));
        let query = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE datname = current_database() AND usename = 'ann' ORDER BY backend_start DESC LIMIT 1";
        if let Ok(is_encrypted) = expected {
            assert_eq!(COMMON.sql(&facility.database, query), is_encrypted, "{options}");
        }
    }
}

#[test]
fn no_child_or_file_gets_a_password() {
    if lacks_postgres() {
        return;
    }
    let facility = Facility::on(COMMON);
    let _head = facility.leader(&[]);
    let mut oarsman = facility.command(&[]);
    oarsman.env("OARSMAN_LEDGER", &facility.url);
    let worker = facility.worker_by(oarsman, "a", &[]);
    let task = "env; cat /proc/$PPID/environ /proc/$PPID/cmdline";
    let mut seen = vec![facility.submit(&["--follow", "--once", "--on-done", "env > e; mv e hook", task])];
    wait_until("the hook has run", || facility.path("hook").exists());
    drop(worker);
    facility.ok(&[
        "site",
        "add",
        "here",
        "--via",
        "shell",
        "--cpus",
        "1",
        "--prologue",
        "env > \"$OARSMAN_DIR/site\"",
    ]);
    seen.push(facility.submit(&["--follow", "--once", task]));
    facility.ok(&["site", "remove", "here"]);
    seen.extend(
        ["hook", "state/site", "head.err", "state/join.toml", "state/client.toml"]
            .map(|it| facility.read(it)),
    );
    seen.extend([&["status", "--json"][..], &["heads"]].map(|call| facility.ok(call)));
    for text in seen {
        assert!(!text.is_empty() && !text.contains(PASSWORD), "{text}");
    }
}

#[test]
fn a_promoted_synchronous_standby_has_every_result_once() {
    if lacks_postgres() {
        return;
    }
    let primary = Server::start(&["synchronous_commit = off"]);
    let (mut facility, replica) = (Facility::on(primary), primary.synchronous_replica());
    facility.also_at(replica);
    let _heads = [facility.leader(&[]), facility.standby("standby", "state", "1")];
    let _workers = ["a", "b"].map(|name| facility.worker(name, &[]));
    let load = facility.load();
    primary.crash();
    replica.control(&["promote"]);
    facility.await_results();
    load.finish(&facility);
    assert!(!(facility.read("head.err") + &facility.read("standby.err")).contains("as from a backup"));
}

#[test]
fn nothing_is_acknowledged_or_shown_until_the_synchronous_standby_has_it() {
    if lacks_postgres() {
        return;
    }
    let primary = Server::start(&["synchronous_commit = off"]);
    let (facility, replica) = (Facility::on(primary), primary.synchronous_replica());
    let _head = facility.leader(&[]);
    facility.submit(&["--once", "true"]);
    // Only the submission is to wait, so that the head stays confirmed.
    let trap = "CREATE FUNCTION public.hurry() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN SET LOCAL synchronous_commit = local; RETURN NULL; END';
                CREATE TRIGGER hurry BEFORE UPDATE ON oarsman.heads EXECUTE FUNCTION public.hurry()";
    primary.sql(&facility.database, trap);
    replica.crash();
    let mut submit = facility.start("submit", facility.command(&["submit", "--once", "true"]));
    for way in ["cancel", "terminate", "cancel"] {
        primary.await_row(&format!(
            "SELECT pg_{way}_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        ));
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(primary.sql(&facility.database, "SELECT count(*) FROM oarsman.jobs"), "2");
    let mut jobs = facility.start("jobs", facility.command(&["jobs", "--json"]));
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!([facility.read("submit.out"), facility.read("jobs.out")], ["", ""]);
    replica.control(&["start"]);
    assert_eq!([submit.exit_code(), jobs.exit_code()], [Some(0); 2]);
    assert_eq!((facility.read("submit.out"), facility.lines("jobs.out").len()), ("2\n".into(), 2));
    assert_eq!(primary.sql(&facility.database, "SELECT count(*) FROM oarsman.requests"), "2");
}

#[test]
fn a_promoted_replica_that_lacks_commits_is_taken_for_a_backup() {
    if lacks_postgres() {
        return;
    }
    for head_survives in [true, false] {
        let primary = Server::start(&[]);
        let mut facility = Facility::on(primary);
        let replica = primary.replica();
        facility.also_at(replica);
        let mut head = Some(facility.leader(&[]));
        let kept = facility.submit(&["--once", "true"]);
        let written = primary.sql("postgres", "SELECT pg_current_wal_lsn()");
        replica.await_row(&format!("SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{written}'"));
        replica.control(&["stop"]);
        let lost = facility.submit(&["--once", "true"]);
        head.take_if(|_| !head_survives);
        primary.crash();
        replica.control(&["start"]);
        replica.control(&["promote"]);
        head.get_or_insert_with(|| facility.leader(&[]));
        facility.await_log("going on as from a backup");
        assert!(facility.submit(&["--once", "true"]).parse::<u32>().unwrap() > 1000);
        facility.ok(&["status", &kept]);
        facility.assert_fails(&["status", &lost], 2, "there is no job");
    }
}
