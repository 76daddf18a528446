//! Which job and which worker: priorities, shares, wall time and backup attempts.

use super::{AWAIT_GO, take_order, words};
use crate::cluster::harness::Cluster;
use crate::support::{is_alive, wait_until};

#[test]
fn a_higher_priority_goes_first() {
    let cluster = Cluster::serving(&[]);
    let jobs = [("-1", "low"), ("5", "high"), ("0", "usual")].map(|(priority, name)| {
        cluster.submit(&["--priority", priority, "echo {} >> order", ":::", name, name])
    });
    let _worker = cluster.worker("w", &[]);
    cluster.ok(&["wait", &jobs[0], &jobs[1], &jobs[2]]);
    assert_eq!(take_order(&cluster), "high high usual usual low low");
}

#[test]
fn users_share_the_slots_evenly_however_many_jobs_they_have() {
    let cluster = Cluster::serving(&[]);
    for (user, jobs) in [("ann", 3), ("bob", 1)] {
        let token = cluster.ok(&["token", "create", user, "--role", "submitter"]);
        let task = format!("echo {user} >> order; : {{}}; {AWAIT_GO}");
        for _ in 0..jobs {
            let mut submit = cluster.command(&["submit", "--range", "1..6", &task]);
            assert!(submit.env("OARSMAN_TOKEN", token.trim()).output().unwrap().status.success());
        }
    }
    let _worker = cluster.worker("w", &["-j", "6"]);
    wait_until("all slots are taken", || cluster.lines("order").len() == 6);
    assert_eq!(take_order(&cluster).matches("bob").count(), 3);
}

#[test]
fn a_long_task_goes_to_the_worker_that_has_time_for_it() {
    let cluster = Cluster::serving(&[]);
    let _workers = [cluster.worker("brief", &["--time-limit", "10m"]), cluster.worker("lasting", &[])];
    let task = format!("echo {{}} > $OARSMAN_WORKER.task; {AWAIT_GO}");
    let job = cluster.submit(&[words("--cost col:1"), vec![&task], words("::: 2h 3h 1m")].concat());
    let started = || ["brief.task", "lasting.task"].map(|name| cluster.read(name));
    wait_until("both workers are busy", || !started().contains(&String::new()));
    assert_eq!(started(), ["1m\n", "3h\n"]);
    cluster.release(&job);
}

#[test]
fn a_stragglers_backup_wins_and_the_straggler_is_ended() {
    let cluster = Cluster::serving(&[]);
    let _workers = ["a", "b"].map(|name| cluster.worker(name, &[]));
    let task = format!(
        "[ {{}}.$OARSMAN_ATTEMPT != slow.1 ] || {{ echo $$ > pid; {AWAIT_GO}; }}; echo {{}} $OARSMAN_ATTEMPT"
    );
    let job = cluster.submit(&["--wait", "--idempotent", &task, ":::", "slow", "quick"]);
    assert_eq!(cluster.ok(&["logs", &job]), "slow 2\nquick 1\n");
    wait_until("the straggler is gone", || !is_alive(&cluster.read("pid")));
}
