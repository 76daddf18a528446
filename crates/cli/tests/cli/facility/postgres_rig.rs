//! Real PostgreSQL servers, and heads that share a ledger there. See `.ci/services.d/postgres`.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use crate::cluster::harness::{Cluster, SERVE};
use crate::support::{Background, Finished, Sandbox, wait_until};

pub const PASSWORD: &str = "hush-hush";
pub const COMMON: Server = Server(5432);

/// By its port.
#[derive(Clone, Copy)]
pub struct Server(pub u16);

/// A cluster whose ledger is a database of its own.
pub struct Facility {
    pub cluster: Cluster,
    pub database: String,
    pub url: String,
}

/// A job of short tasks, which is followed, and which cannot end before [`Self::finish`].
pub struct Load(Background);

pub fn folder() -> Option<PathBuf> {
    std::env::var_os("OARSMAN_TEST_POSTGRES").map(Into::into)
}

/// True, with a notice past the test harness's capture, if there is no server.
pub fn lacks_postgres() -> bool {
    if folder().is_none() {
        let test = std::thread::current();
        let notice = format!("SKIPPED {}: it needs `.ci/services with postgres`\n", test.name().unwrap());
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    folder().is_none()
}

fn tool(name: &str, arguments: &[&str]) -> String {
    let done: Finished = Command::new(folder().unwrap().join(name)).args(arguments).output().unwrap().into();
    assert_eq!(done.code, Some(0), "{arguments:?}: {done:?}");
    done.stdout.trim().into()
}

impl Server {
    fn made_by(action: &str, arguments: &[&str]) -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(5433);
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        tool("server", &[&[action, &port.to_string()], arguments].concat());
        Self(port)
    }

    pub fn start(settings: &[&str]) -> Self {
        Self::made_by("new", settings)
    }

    pub fn replica(self) -> Self {
        Self::made_by("replica", &[&self.0.to_string()])
    }

    pub fn synchronous_replica(self) -> Self {
        let replica = self.replica();
        self.sql("postgres", "ALTER SYSTEM SET synchronous_standby_names = 'replica'");
        self.control(&["reload"]);
        self.await_row("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'");
        replica
    }

    pub fn control(self, arguments: &[&str]) {
        tool("server", &[&["ctl", &self.0.to_string()], arguments].concat());
    }

    pub fn crash(self) {
        self.control(&["stop", "-m", "immediate"]);
    }

    pub fn sql(self, database: &str, statement: &str) -> String {
        tool("sql", &[&self.0.to_string(), database, statement])
    }

    #[track_caller]
    pub fn await_row(self, query: &str) {
        wait_until(query, || !self.sql("postgres", query).is_empty());
    }

    /// Makes the sandbox's database unless it is there, and returns its name and its URL.
    pub fn database_of(self, sandbox: &Sandbox) -> (String, String) {
        let name = sandbox.path("").file_name().unwrap().to_str().unwrap().replace('.', "").to_lowercase();
        if self.sql("postgres", &format!("SELECT 1 FROM pg_database WHERE datname = '{name}'")).is_empty() {
            self.sql("postgres", &format!("CREATE DATABASE {name} OWNER ann"));
        }
        let url = format!("postgres://ann:{PASSWORD}@127.0.0.1:{}/{name}", self.0);
        (name, url)
    }
}

impl std::ops::Deref for Facility {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Facility {
    pub fn on(server: Server) -> Self {
        let cluster = Cluster::without_head();
        let (database, url) = server.database_of(&cluster);
        Self { cluster, database, url }
    }

    pub fn also_at(&mut self, server: Server) {
        self.url = self.url.replace("@", &format!("@127.0.0.1:{},", server.0));
    }

    /// It logs to `NAME.err`, and keeps its files in the folder `state`.
    pub fn start_head(&self, name: &str, state: &str, options: &[&str]) -> Background {
        let mut serve = self.command(&[&SERVE, options].concat());
        serve.env("OARSMAN_LEDGER", &self.url).env("OARSMAN_DIR", self.path(state));
        self.start(name, serve)
    }

    pub fn leader(&self, options: &[&str]) -> Background {
        let head = self.start_head("head", "state", options);
        self.await_log("listening on");
        head
    }

    pub fn standby(&self, name: &str, state: &str, rank: &str) -> Background {
        let head = self.start_head(name, state, &["--rank", rank]);
        self.await_line(name, "standing by");
        head
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn await_line(&self, name: &str, text: &str) -> Duration {
        let started = Instant::now();
        wait_until(&format!("{name} logs `{text}`"), || self.read(&format!("{name}.err")).contains(text));
        started.elapsed()
    }

    pub fn load(&self) -> Load {
        let task = "echo {} >> starts; [ -e go ] || sleep 0.05; \
                    while [ {} -gt 590 ] && [ ! -e go ]; do sleep 0.05; done; echo {}";
        let load =
            Load(self.start("follow", self.command(&["submit", "--follow", "--range", "1..600", task])));
        self.await_results();
        load
    }

    /// Until the follower has printed some more.
    #[track_caller]
    pub fn await_results(&self) {
        let before = self.lines("follow.out").len();
        wait_until("more results have come", || self.lines("follow.out").len() > before + 20);
    }
}

impl Load {
    /// Every task has started once, and its result has come once.
    pub fn finish(mut self, facility: &Facility) {
        facility.write("go", "");
        assert_eq!(self.0.exit_code(), Some(0), "{}", facility.read("follow.err"));
        for file in ["follow.out", "starts"] {
            let mut numbers: Vec<u32> = facility.lines(file).iter().map(|it| it.parse().unwrap()).collect();
            numbers.sort();
            assert_eq!(numbers, Vec::from_iter(1..=600), "{file}");
        }
        assert_eq!(facility.tasks("1", "attempts"), [1; 600]);
    }
}
