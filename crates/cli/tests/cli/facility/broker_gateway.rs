//! Programs that submit and follow jobs in JSON, played by the examples for pika.

use serde_json::{Value, json};

use super::broker_rig::{PYTHON, Rabbit};
use crate::cluster::harness::Cluster;
use crate::support::Background;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/broker");

struct Gateway {
    cluster: Cluster,
    /// After the cluster: two heads at once would take each other's messages.
    rabbit: Rabbit,
}

impl Gateway {
    fn open() -> Option<Self> {
        let mut gateway = Self { cluster: Cluster::without_head(), rabbit: Rabbit::alone()? };
        gateway.serve();
        Some(gateway)
    }

    fn serve(&mut self) {
        self.cluster.serve_with(&[("OARSMAN_GATEWAY", &self.rabbit.url("gateway"))]);
        self.cluster.await_log("the gateway takes jobs");
    }

    fn example(&self, name: &str, argument: &str, input: &str) -> Background {
        self.cluster.write("input", input);
        let mut python = self.cluster.program(PYTHON);
        python
            .args([&format!("{EXAMPLES}/{name}.py"), argument])
            .env("AMQP_URL", self.rabbit.first_url("program"));
        python.stdin(std::fs::File::open(self.cluster.path("input")).unwrap());
        self.cluster.start(name, python)
    }

    fn follow(&self, topic: &str) -> Background {
        let follower = self.example("follow", topic, "");
        self.cluster.await_text("follow.err", "following", 1);
        follower
    }

    fn submit(&self, id: &str, job: &str) -> Value {
        self.reply_to(self.example("submit", id, job))
    }

    fn reply_to(&self, mut submitter: Background) -> Value {
        submitter.exit_code();
        let reply = serde_json::from_str(&self.cluster.read("submit.out"));
        reply.unwrap_or_else(|_| panic!("{}", self.cluster.read("submit.err")))
    }
}

#[test]
fn a_program_submits_jobs_and_follows_them() {
    let Some(gateway) = Gateway::open() else { return };
    let (cluster, _follower) = (&gateway.cluster, gateway.follow("job.#"));
    let job = json!({
        "name": "grid", "command": "echo $WORD {1} {2}", "inputs": [[1, 2.5], ["$(touch ran)"]],
        "env": {"WORD": "at"}, "timeout": "1m", "cpus": 0.5, "idempotent": true,
    });
    let reply = gateway.submit("one", &job.to_string());
    assert_eq!(
        (&reply["id"], &reply["total"], &reply["repeat"]),
        (&json!("1"), &json!(2), &json!(false)),
        "{reply}"
    );
    gateway.submit("two", r#"{"command": ["test", "{}", "-lt", 3], "range": "1..3", "after": 1}"#);
    cluster.await_text("follow.out", "job.2.waiting", 1);

    let _worker = cluster.worker("w", &[]);
    cluster.await_text("follow.out", "job.2.failed", 1);
    let event = |topic: &str| -> Value {
        let lines = cluster.lines("follow.out");
        serde_json::from_str(lines.iter().find_map(|line| line.strip_prefix(topic)).unwrap()).unwrap()
    };
    let (first, second) = (event("job.1.succeeded"), event("job.2.failed"));
    assert!(first["name"] == "grid" && first["ended"] == true && first["succeeded"] == 2, "{first}");
    assert!(second["succeeded"] == 2 && second["failed"] == 1, "{second}");
    assert_eq!(cluster.ok(&["logs", "1"]), "at 1 $(touch ran)\nat 2.5 $(touch ran)\n");
}

#[test]
fn a_repeat_makes_no_second_job_and_a_message_waits_for_its_head() {
    let Some(mut gateway) = Gateway::open() else { return };
    let job = r#"{"command": "true", "retries": 1}"#;
    assert_eq!(gateway.submit("same", job)["id"], "1");
    gateway.cluster.kill_head();
    let waiting = gateway.example("submit", "same", r#"{"retries":1,"command":"true"}"#);
    gateway.cluster.await_text("submit.err", "the broker has the job", 1);
    gateway.serve();
    let reply = gateway.reply_to(waiting);
    assert!(reply["id"] == "1" && reply["repeat"] == true, "{reply}");
    assert_eq!(gateway.submit("other", job)["id"], "2");
    assert_eq!(gateway.submit("same", r#"{"command": "false"}"#)["id"], "3");
    gateway.cluster.ok(&["cancel", "1"]);
    gateway.cluster.ok(&["clean", "1"]);
    assert_eq!(gateway.submit("same", job)["id"], "4");
}

#[test]
fn an_ending_that_the_gateway_missed_is_announced_by_the_next_head() {
    let Some(mut gateway) = Gateway::open() else { return };
    let _follower = gateway.follow("job.*.cancelled");
    gateway.cluster.kill_head();
    gateway.cluster.serve(&[]);
    let job = gateway.cluster.submit(&["--once", "true"]);
    gateway.cluster.ok(&["cancel", &job]);
    gateway.cluster.kill_head();
    gateway.serve();
    gateway.cluster.await_text("follow.out", &format!("job.{job}.cancelled"), 1);
}

#[test]
fn a_wrong_message_is_answered_with_its_cause_and_makes_no_job() {
    let Some(gateway) = Gateway::open() else { return };
    let _follower = gateway.follow("refused");
    let cases = [
        ("id", "gzip *", "a JSON object"),
        ("id", r#"{"command": "a", "retrys": 1}"#, "unknown field `retrys`"),
        ("id", r#"{"command": "cat", "from": "/etc/hostname"}"#, "unknown field `from`"),
        ("id", r#"{"command": ["cat", "::::", "/etc/hostname"]}"#, "cannot hold `::::`"),
        ("id", r#"{"command": "a", "timeout": "soon"}"#, "timeout"),
        ("id", r#"{"command": "a {}"}"#, "input"),
        ("id", r#"{"command": "a", "after": 99}"#, "there is no job 99"),
        ("", r#"{"command": "a"}"#, "no message_id"),
    ];
    for (id, job, cause) in cases {
        let reply = gateway.submit(id, job);
        assert!(reply["error"].as_str().is_some_and(|error| error.contains(cause)), "{job}: {reply}");
    }
    gateway.cluster.await_text("follow.out", "refused {", cases.len());
    assert!(gateway.cluster.json(&["jobs", "--json"]).is_empty());
}

#[test]
fn the_gateway_shares_neither_user_nor_virtual_host_with_the_workers() {
    for gateway in ["amqp://lab:a@127.0.0.1:1/jobs", "amqp://other:a@localhost:1/"] {
        let serve = ["serve", "--broker", "amqp://lab:a@127.0.0.1:1", "--gateway", gateway];
        Cluster::without_head().assert_fails(&serve, 2, "a virtual host and a user of its own");
    }
}
