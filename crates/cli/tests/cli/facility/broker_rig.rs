//! The RabbitMQ of `.ci/services`, and clusters that link through it.

use std::io::Write;
use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::cluster::harness::{Cluster, SERVE};
use crate::support::{Background, wait_until};

/// Debian's, which has pika.
pub const PYTHON: &str = "/usr/bin/python3";
/// Nothing listens there.
const NOWHERE: &str = r#"addresses = ["127.0.0.1:1"]"#;

static USE: RwLock<()> = RwLock::new(());

pub struct Rabbit {
    hosts: String,
    _turn: (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>),
}

impl Rabbit {
    /// None, and a note past the harness's capture, if there is no broker.
    pub fn shared() -> Option<Self> {
        let hosts = hosts()?;
        Some(Self { hosts, _turn: (Some(USE.read().unwrap_or_else(PoisonError::into_inner)), None) })
    }

    /// For a test that stops, blocks or taps it.
    pub fn alone() -> Option<Self> {
        let hosts = hosts()?;
        Some(Self { hosts, _turn: (None, Some(USE.write().unwrap_or_else(PoisonError::into_inner))) })
    }

    pub fn url(&self, user: &str) -> String {
        let vhost = if matches!(user, "gateway" | "program") { "jobs" } else { "oarsman" };
        format!("amqp://{user}:{user}-hush@{}/{vhost}", self.hosts)
    }

    /// For pika, which takes one host.
    pub fn first_url(&self, user: &str) -> String {
        self.url(user).replace(&self.hosts, self.hosts.split(',').next().unwrap())
    }

    pub fn nodes(&self) -> impl Iterator<Item = String> + use<> {
        (1..=self.hosts.split(',').count()).map(|node| node.to_string())
    }

    pub fn control(&self, arguments: &[&str]) -> String {
        let program = std::env::var("OARSMAN_TEST_BROKER_CONTROL").unwrap();
        let output = Command::new(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::through(&self.url("engine"))
    }
}

fn hosts() -> Option<String> {
    let hosts = std::env::var("OARSMAN_TEST_BROKER_HOSTS").ok();
    if hosts.is_none() {
        let note = format!("SKIPPED {}: it needs RabbitMQ\n", std::thread::current().name().unwrap());
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    hosts
}

impl Cluster {
    pub fn through(broker: &str) -> Self {
        let mut cluster = Self::without_head();
        cluster.serve_with(&[("OARSMAN_BROKER", broker)]);
        cluster.await_log("taking calls through the broker");
        cluster
    }

    /// Also copies the credentials into the sandbox, without the head's own address.
    pub fn serve_with(&mut self, variables: &[(&str, &str)]) {
        let mut serve = self.command(&SERVE);
        serve.envs(variables.iter().copied());
        self.serve_by(serve);
        self.copy_credentials("state");
    }

    pub fn copy_credentials(&self, state: &str) {
        for name in ["join.toml", "client.toml"] {
            let text = self.read(&format!("{state}/{name}"));
            let lines = text.lines().map(|line| if line.starts_with("addresses") { NOWHERE } else { line });
            self.write(name, lines.collect::<Vec<_>>().join("\n"));
        }
    }

    pub fn far_worker(&self, name: &str, options: &[&str]) -> Background {
        self.worker(name, &[&["--join", "join.toml"], options].concat())
    }

    /// The stdout of a client that has only the broker.
    pub fn far(&self, arguments: &[&str]) -> String {
        self.ok(&[&["--connect", "client.toml"], arguments].concat())
    }

    #[track_caller]
    pub fn await_text(&self, file: &str, text: &str, times: usize) {
        wait_until(&format!("{file} has `{text}` {times} times"), || {
            self.read(file).matches(text).count() >= times
        });
    }

    /// Submits tasks that note each start in `starts`, and print their number once the file `go` is there or they are
    /// among the first half. The returned client prints their output to `follower.out`.
    pub fn follow_halting_job(&self, tasks: usize) -> Background {
        let task = format!(
            "echo {{}} >> starts; until [ {{}} -le {} -o -e go ]; do sleep 0.05; done; echo {{}}",
            tasks / 2
        );
        let submit =
            ["--connect", "client.toml", "submit", "--follow", "--range", &format!("1..{tasks}"), &task];
        let follower = self.start("follower", self.command(&submit));
        self.await_text("starts", "\n", tasks / 4);
        follower
    }

    #[track_caller]
    pub fn assert_each_once(&self, file: &str, tasks: usize) {
        let mut numbers: Vec<usize> = self.lines(file).iter().map(|line| line.parse().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(1..=tasks), "{file}");
    }
}
