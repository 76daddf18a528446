//! Who may do what, and callers that are refused.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use oarsman_link::WIRE_VERSION;

use super::harness::{Cluster, SERVE};

#[test]
fn each_role_may_do_what_the_one_below_may_and_more() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    cluster.submit(&["--wait", "--once", "true"]);
    let roles = ["viewer", "kits", "submitter", "admin"];
    let calls: [(&[&str], usize); 8] = [
        (&["logs", "1"], 0),
        (&["workers"], 0),
        (&["submit", "--once", "true"], 2),
        (&["cancel", "1"], 2),
        (&["submit", "--once", "--on-done", "true", "true"], 3),
        (&["worker", "enable", "a"], 3),
        (&["token", "list"], 3),
        (&["clean", "1"], 3),
    ];
    for (rank, role) in roles.into_iter().enumerate() {
        cluster.ok(&["token", "create", role, "--role", role, "--out", role]);
        for (call, least) in calls {
            let call = [&["--connect", role], call].concat();
            if rank >= least {
                cluster.ok(&call);
            } else {
                cluster.assert_fails(&call, 2, &format!("needs the {} role", roles[least]));
            }
        }
    }
}

#[test]
fn a_revoked_token_stays_refused_after_a_restart() {
    let mut cluster = Cluster::serving(&[]);
    let token = cluster.ok(&["token", "create", "ann", "--role", "viewer", "--out", "ann.toml"]);
    let with_token =
        |token: &str| cluster.command(&["workers"]).env("OARSMAN_TOKEN", token).output().unwrap();
    assert_eq!([&token, "guess"].map(|token| with_token(token).status.code()), [Some(0), Some(3)]);
    cluster.ok(&["token", "revoke", "ann"]);
    cluster.assert_fails(&["--connect", "ann.toml", "workers"], 3, "revoked");
    cluster.kill_head();
    cluster.serve(&[]);
    cluster.assert_fails(&["--connect", "ann.toml", "workers"], 3, "revoked");
    cluster.assert_fails(&["token", "create", "", "--role", "viewer"], 2, "a value is required");
}

#[test]
fn the_workers_key_and_a_clients_token_cannot_stand_in_for_each_other() {
    let cluster = Cluster::serving(&[]);
    for call in [&["submit", "--once", "true"][..], &["jobs"], &["cancel", "1"]] {
        cluster.assert_fails(&[&["--connect", "state/join.toml"], call].concat(), 2, "can only run tasks");
    }
    cluster.assert_fails(&["worker", "--join", "state/client.toml"], 2, "a worker needs join.toml");
}

#[test]
fn secrets_are_for_the_owner_alone_and_a_ledger_has_one_head() {
    let cluster = Cluster::serving(&[]);
    for name in ["state", "state/join.toml", "state/client.toml", "state/head/ledger.db"] {
        assert_eq!(cluster.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    cluster.assert_fails(&SERVE, 2, "still running");
}

#[test]
fn strangers_are_refused_with_a_reason_and_disturb_nobody() {
    let (cluster, other) = (Cluster::serving(&[]), Cluster::serving(&[]));
    let _worker = cluster.worker("a", &[]);
    let job = cluster.hold(&[]);
    let address = |of: &Cluster| of.read("state/join.toml").split('"').nth(1).unwrap().to_owned();
    cluster.write("wrong.toml", other.read("state/join.toml").replace(&address(&other), &address(&cluster)));
    cluster.assert_fails(&["worker", "--join", "wrong.toml"], 3, "the key does not belong to this head");

    let _silent = TcpStream::connect(address(&cluster)).unwrap();
    let mut browser = TcpStream::connect(address(&cluster)).unwrap();
    browser.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    cluster.await_log("does not speak oarsman's protocol");

    // The local socket has the same greetings as the port, without TLS around them.
    for (version, size, reason) in
        [(WIRE_VERSION + 1, 0, "run the same release"), (WIRE_VERSION, u32::MAX, "over the limit")]
    {
        let mut caller = UnixStream::connect(cluster.path("state/head/socket")).unwrap();
        caller.write_all(&[*b"oars", *b"man\n", version.to_le_bytes(), size.to_le_bytes()].concat()).unwrap();
        let mut answer = Vec::new();
        drop(caller.read_to_end(&mut answer));
        assert!(String::from_utf8_lossy(&answer).contains(reason), "{}", answer.escape_ascii());
    }
    cluster.release(&job);
    assert_eq!(cluster.lines("starts"), ["a"]);
}
