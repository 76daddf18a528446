//! Heads, workers and clients that reach only RabbitMQ.

use std::io::Read;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::broker_rig::{PYTHON, Rabbit};
use crate::cluster::harness::{Cluster, HELD};
use crate::support::{BINARY, Finished, wait_until};

#[test]
fn files_and_output_larger_than_any_message_pass_and_one_connection_serves_a_worker() {
    let Some(rabbit) = Rabbit::alone() else { return };
    let cluster = rabbit.cluster();
    let worker = cluster.far_worker("w", &["-j", "2"]);
    let big: String = (0..2_500_000).map(|number| format!("{number}\n")).collect();
    assert!(big.len() > 16 << 20);
    cluster.write("big", &big);
    assert!(cluster.far(&["submit", "--follow", "--send", "big", "--once", "cat big"]) == big);

    let queues =
        || rabbit.control(&["ctl", "1", "list_queues", "-p", "oarsman", "-s", "name"]).lines().count();
    wait_until("only head and worker have a queue", || queues() == 2);
    drop((worker, cluster));
    wait_until("no queue is left", || queues() == 0);
}

#[test]
fn python_maps_a_function() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let cluster = rabbit.cluster();
    let _worker = cluster.far_worker("w", &[]);
    let script = "import oarsman
with oarsman.Executor.connect('client.toml') as pool:
    print(sum(pool.map(lambda x: x * x, range(100_000))))";
    let mut python = cluster.program(PYTHON);
    python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../python")).env("OARSMAN_BIN", BINARY);
    let finished = Finished::from(python.args(["-B", "-c", script]).output().unwrap());
    assert_eq!(finished.stdout, "333328333350000\n", "{finished:?}");
}

#[test]
fn a_relay_calls_through_the_broker_and_its_children_dial_the_relay() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let cluster = rabbit.cluster();
    let _relay = cluster.worker("relay", &["--relay", "--listen", "127.0.0.1:17001"]);
    let _child = cluster.far_worker("child", &["--via", "127.0.0.1:17001", "--resource", "own=1"]);
    let ran_on =
        cluster.far(&["submit", "--follow", "--resource", "own=1", "--once", "echo $OARSMAN_WORKER"]);
    assert_eq!(ran_on, "child\n");
    wait_until("it is the relay's child", || {
        cluster.json(&["workers", "--json"]).iter().any(|worker| worker["parent"] == "relay")
    });
}

#[test]
fn a_task_outlasts_the_consumer_timeout() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let cluster = rabbit.cluster();
    let _worker = cluster.far_worker("w", &[]);
    assert_eq!(cluster.far(&["submit", "--follow", "--once", "sleep 6; echo $OARSMAN_ATTEMPT"]), "1\n");
    assert_eq!(cluster.read("w.err").matches("is connected").count(), 1);
    assert!(!cluster.read("head.err").contains("warning"));
}

#[test]
fn a_restart_of_the_broker_loses_and_doubles_no_result() {
    let Some(rabbit) = Rabbit::alone() else { return };
    let cluster = rabbit.cluster();
    let _workers = ["a", "b"].map(|name| cluster.far_worker(name, &["-j", "2"]));
    let mut follower = cluster.follow_halting_job(400);
    let mut late = Cluster::without_head();
    for node in rabbit.nodes() {
        rabbit.control(&["kill", &node]);
        if late.head.is_none() {
            late.serve_with(&[("OARSMAN_BROKER", &rabbit.first_url("engine"))]);
            late.await_log("cannot connect to the broker");
        }
        rabbit.control(&["start", &node]);
    }
    cluster.write("go", "");
    assert_eq!(follower.exit_code(), Some(0), "{}", cluster.read("follower.err"));
    cluster.assert_each_once("follower.out", 400);
    cluster.await_log("lost the broker");
    late.await_log("taking calls");
    assert_eq!(late.far(&["jobs", "--json"]), "");
}

#[test]
fn a_restarted_head_is_found_again_and_nothing_reruns() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let mut cluster = rabbit.cluster();
    let _worker = cluster.far_worker("w", &["-j", "2"]);
    let mut follower = cluster.follow_halting_job(100);
    cluster.kill_head();
    cluster.await_text("w.err", "no head with these credentials answers", 1);
    cluster.serve_with(&[("OARSMAN_BROKER", &rabbit.url("engine"))]);
    cluster.write("go", "");
    assert_eq!(follower.exit_code(), Some(0));
    cluster.assert_each_once("follower.out", 100);
    cluster.assert_each_once("starts", 100);
}

#[test]
fn a_blocked_broker_is_named_and_waited_for() {
    let Some(rabbit) = Rabbit::alone() else { return };
    let cluster = rabbit.cluster();
    let _worker = cluster.far_worker("w", &[]);
    let job = cluster.hold(&[]);
    rabbit.control(&["ctl", "1", "set_vm_memory_high_watermark", "0.00001"]);
    cluster.await_text("w.err", "takes no messages: it is low on memory", 1);
    rabbit.control(&["ctl", "1", "set_vm_memory_high_watermark", "0.4"]);
    cluster.write("go", "");
    cluster.far(&["wait", &job]);
    assert_eq!(cluster.far(&["logs", &job]).lines().count(), 1);
}

#[test]
fn a_dead_workers_task_goes_to_another() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let cluster = rabbit.cluster();
    let first = cluster.far_worker("a", &[]);
    let job = cluster.far(&["submit", "--once", HELD]);
    cluster.await_beat(1);
    let _second = cluster.far_worker("b", &[]);
    crate::cluster::harness::Spawner::of(&first).kill();
    cluster.await_beat(2);
    cluster.assert_taken_over(job.trim());
}

#[test]
fn a_user_of_the_broker_can_neither_read_tasks_nor_have_any_run() {
    let Some(rabbit) = Rabbit::alone() else { return };
    let (mut ours, theirs) = (rabbit.cluster(), Cluster::through(&rabbit.url("stranger")));
    let planted = theirs.submit(&["--once", "touch planted"]);
    rabbit.control(&["ctl", "1", "trace_on", "-p", "oarsman"]);
    let mut meddler = ours.program(PYTHON);
    meddler.args(["-c", include_str!("broker_meddler.py"), &rabbit.first_url("stranger")]);
    meddler.args([ours.path("join.toml"), theirs.path("join.toml")]);
    let meddler = ours.start("meddler", meddler);
    ours.await_text("meddler.out", "ready", 1);

    // Only their head answers our worker at first, and then both do.
    ours.kill_head();
    let mut worker = ours.start("w", ours.command(&["worker", "--join", "join.toml", "--name", "w"]));
    ours.await_text("w.err", "one that answered has another key", 1);
    ours.serve_with(&[("OARSMAN_BROKER", &rabbit.url("engine"))]);
    let output =
        ours.far(&["submit", "--follow", "echo {} >> starts; echo classified", ":::", "1", "2", "3"]);
    assert_eq!(output, "classified\n".repeat(3));
    let mut wrong_token = ours.command(&["--connect", "client.toml", "jobs"]);
    let refused = Finished::from(wrong_token.env("OARSMAN_TOKEN", "guess").output().unwrap());
    assert!(refused.stderr.contains("token is unknown") && !refused.stdout.contains("echo"), "{refused:?}");

    drop(meddler);
    rabbit.control(&["ctl", "1", "trace_off", "-p", "oarsman"]);
    let seen = String::from_utf8_lossy(&std::fs::read(ours.path("seen")).unwrap()).into_owned();
    assert!(seen.len() > 2000 && !seen.contains("classified") && !seen.contains("starts"));
    ours.assert_each_once("starts", 3);
    assert_eq!(theirs.json(&["status", "--json", &planted])[0]["waiting"], 1);
    assert!(theirs.json(&["workers", "--json"]).is_empty() && worker.0.try_wait().unwrap().is_none());
}

#[test]
fn amqps_trusts_a_private_ca_that_travels_with_the_credentials() {
    let Some(_rabbit) = Rabbit::shared() else { return };
    let [hosts, ca] =
        ["TLS_HOSTS", "CA"].map(|name| std::env::var(format!("OARSMAN_TEST_BROKER_{name}")).unwrap());
    let url = format!("amqps://engine:engine-hush@localhost:1,{hosts}/oarsman");
    let mut cluster = Cluster::without_head();
    cluster.serve_with(&[("OARSMAN_BROKER", &url)]);
    cluster.await_log("?cacertfile=FILE");
    cluster.kill_head();

    std::fs::copy(ca, cluster.path("ca.pem")).unwrap();
    cluster.serve_with(&[("OARSMAN_BROKER", &format!("{url}?cacertfile=ca.pem"))]);
    std::fs::remove_file(cluster.path("ca.pem")).unwrap();
    let _worker = cluster.far_worker("w", &[]);
    assert_eq!(cluster.far(&["submit", "--follow", "echo", ":::", "over"]), "over\n");
}

#[test]
fn a_refusing_broker_gives_one_message_with_the_cause() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let (cluster, url) = (rabbit.cluster(), rabbit.url("engine"));
    let wrong_password = url.replace("engine-hush", "wrong-hush");
    let call = ["--connect", "client.toml", "--broker", &wrong_password, "workers"];
    cluster.assert_fails(&call, 3, "does not accept this user and password");
    for (url, cause) in [
        (wrong_password, "does not accept this user and password"),
        (url.replace("/oarsman", "/none"), "vhost none not found"),
        (url.replace("amqp:", "amqps:"), "is this its port for amqps?"),
        (rabbit.url("program"), "ACCESS_REFUSED"),
    ] {
        let mut worker = cluster.command(&["worker", "--join", "join.toml"]);
        worker.env("OARSMAN_BROKER", url);
        let mut worker = cluster.start("w", worker);
        cluster.await_text("w.err", "trying again", 1);
        let said = cluster.read("w.err");
        assert!(said.contains(cause) && !said.contains("hush"), "{said}");
        assert!(worker.0.try_wait().unwrap().is_none());
    }
}

#[test]
fn no_password_reaches_a_task_a_hook_a_report_or_a_sites_script() {
    let Some(rabbit) = Rabbit::shared() else { return };
    let mut cluster = Cluster::without_head();
    cluster.ok(&["site", "add", "here", "--via", "shell", "--cpus", "1"]);
    let secrets = [("OARSMAN_BROKER", &*rabbit.url("engine")), ("OARSMAN_GATEWAY", &*rabbit.url("gateway"))];
    cluster.serve_with(&secrets);
    let look =
        "env; ps -ww -o args,pid -e | grep head/sites; cat /proc/$PPID/environ; cat state/head/sites/*/*.sh";
    let at_site =
        cluster.far(&["submit", "--follow", "--on-done", "env > hook; echo done >> hook", "--once", look]);
    assert!(at_site.contains("--join"));
    cluster.await_text("hook", "done", 1);

    let mut worker = cluster.command(&[]);
    worker.envs(secrets);
    let _worker = cluster.worker_by(worker, "w", &["--resource", "own=1"]);
    let by_hand =
        cluster.far(&["submit", "--follow", "--resource", "own=1", "--once", "env; cat /proc/$PPID/environ"]);
    let reports = ["status", "jobs", "workers"].map(|report| cluster.far(&[report, "--json"]));
    for text in [
        at_site,
        by_hand,
        cluster.read("hook"),
        cluster.read("head.err"),
        cluster.read("w.err"),
        reports.concat(),
    ] {
        assert_eq!(text.split(['\n', '\0']).find(|line| line.contains("hush")), None);
    }
    cluster.ok(&["site", "remove", "here"]);
}

#[test]
fn a_malformed_url_is_refused_at_once() {
    let cluster = Cluster::without_head();
    for action in ["serve", "worker", "jobs"] {
        let finished = cluster.call(&[action, "--broker", "amqp://lab:hu/sh@127.0.0.1"]);
        assert!(finished.code == Some(2) && finished.stderr.contains("%2F"), "{finished:?}");
        assert!(!finished.stderr.contains("hu/sh"));
    }
}

#[test]
fn something_that_is_no_broker_is_told_once_and_tried_ever_less_often() {
    let (mut cluster, port) = (Cluster::without_head(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("amqp://lab:hush@{}", port.local_addr().unwrap());
    let hanging_up = std::thread::spawn(move || {
        let tries = port.incoming().take(6).map(|stream| {
            stream.unwrap().read_exact(&mut [0; 8]).unwrap();
            Instant::now()
        });
        (tries.collect::<Vec<_>>(), port)
    });
    cluster.serve_with(&[("OARSMAN_BROKER", &url)]);
    let (tries, _port) = hanging_up.join().unwrap();
    assert!(tries[5] - tries[4] > Duration::from_millis(900));
    let log = cluster.read("head.err");
    assert!(
        log.matches("cannot connect to the broker amqp://lab@").count() == 1 && !log.contains("hush"),
        "{log}"
    );
}
