//! A served head and its workers in a sandbox, and a task that runs until it is let go.

use std::io::Write;
use std::ops::Deref;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Background, Sandbox, is_alive, wait_until};

pub const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

/// Notes its start and its processes, then its attempt in `beats` again and again, until the file `go` is there.
pub const HELD: &str = r#"setsid sleep 600 & echo $$ $! > pids.$OARSMAN_ATTEMPT
echo $OARSMAN_WORKER >> starts
until [ -e go ]; do echo $OARSMAN_ATTEMPT >> beats; sleep 0.05; done
kill $!; echo attempt $OARSMAN_ATTEMPT"#;

pub struct Cluster {
    /// Before the sandbox, so that it ends before its folder goes.
    pub head: Option<Background>,
    sandbox: Sandbox,
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Cluster {
    pub fn without_head() -> Self {
        Self { head: None, sandbox: Sandbox::new() }
    }

    pub fn serving(options: &[&str]) -> Self {
        let mut cluster = Self::without_head();
        cluster.serve(options);
        cluster
    }

    pub fn serve(&mut self, options: &[&str]) {
        self.serve_by(self.command(&[&SERVE, options].concat()));
    }

    pub fn serve_by(&mut self, mut command: Command) {
        if std::env::var_os("OARSMAN_TEST_SERVE_ON_POSTGRES").is_some() {
            command.env("OARSMAN_LEDGER", crate::facility::postgres_rig::COMMON.database_of(self).1);
        }
        self.head = Some(self.start("head", command));
        self.await_log("listening on");
    }

    /// With SIGKILL.
    pub fn kill_head(&mut self) {
        self.head = None;
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        wait_until(&format!("the head logs `{text}`"), || self.read("head.err").contains(text));
    }

    /// Has one CPU unless `options` say otherwise.
    pub fn worker(&self, name: &str, options: &[&str]) -> Background {
        self.worker_by(self.command(&[]), name, options)
    }

    /// `oarsman` is the binary, or something that ends by running it.
    pub fn worker_by(&self, mut oarsman: Command, name: &str, options: &[&str]) -> Background {
        oarsman.args(["worker", "--name", name, "--scratch", "."]).args(options);
        if !options.contains(&"-j") {
            oarsman.arg("-j1");
        }
        let worker = self.start(name, oarsman);
        self.await_log(&format!("worker {name} connected"));
        worker
    }

    /// Returns the job's id.
    pub fn submit(&self, arguments: &[&str]) -> String {
        self.ok(&[&["submit"], arguments].concat()).trim().into()
    }

    pub fn hold(&self, options: &[&str]) -> String {
        let job = self.submit(&[options, &["--once", HELD]].concat());
        self.await_beat(1);
        job
    }

    pub fn await_beat(&self, attempt: u32) {
        wait_until("the attempt runs", || self.lines("beats").contains(&attempt.to_string()));
    }

    /// Lets the held task go, and waits for its job to succeed.
    pub fn release(&self, job: &str) {
        self.write("go", "");
        self.ok(&["wait", job]);
    }

    pub fn await_end_of_processes(&self, attempt: u32) {
        let pids = self.read(&format!("pids.{attempt}"));
        assert_eq!(pids.split_whitespace().count(), 2);
        wait_until("the attempt's processes are gone", || !pids.split_whitespace().any(is_alive));
    }

    /// The second attempt took over from the first without overlap, and alone has a result.
    pub fn assert_taken_over(&self, job: &str) {
        self.release(job);
        let mut beats = self.lines("beats");
        beats.dedup();
        assert_eq!(beats, ["1", "2"]);
        assert_eq!(self.ok(&["logs", job]), "attempt 2\n");
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(Into::into).collect()
    }

    /// One field of each task.
    pub fn tasks(&self, job: &str, field: &str) -> Vec<Value> {
        self.json(&["tasks", "--json", job]).iter().map(|task| task[field].clone()).collect()
    }

    #[track_caller]
    pub fn await_worker(&self, name: &str, state: &str) {
        wait_until(&format!("worker {name} is {state}"), || {
            self.json(&["workers", "--json"]).iter().any(|it| it["name"] == name && it["state"] == state)
        });
    }

    #[track_caller]
    pub fn await_reason(&self, job: &str, reason: &str) {
        wait_until(&format!("`explain` says `{reason}`"), || self.ok(&["explain", job]).contains(reason));
    }

    #[track_caller]
    pub fn assert_fails(&self, arguments: &[&str], code: i32, message: &str) {
        let finished = self.call(arguments);
        assert!(
            finished.code == Some(code) && finished.stderr.contains(message),
            "{arguments:?}: {finished:?}"
        );
    }

    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.program("sh");
        command.args(["-c", line]);
        command
    }

    /// Tries `probe`, and says past the test harness's capture that the test is skipped if that fails.
    pub fn lacks(&self, what: &str, probe: &str) -> bool {
        let is_lacking = !self.shell(probe).output().unwrap().status.success();
        if is_lacking {
            let test = std::thread::current();
            let note = format!("SKIPPED {}: it needs {what}\n", test.name().unwrap());
            std::io::stderr().write_all(note.as_bytes()).unwrap();
        }
        is_lacking
    }
}

/// The second of a worker's two processes.
pub struct Spawner(Pid);

impl Spawner {
    pub fn of(worker: &Background) -> Self {
        let guardian = worker.0.id().to_string();
        let is_child = |pid: &i32| {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            stat.rsplit(") ").next().unwrap().split(' ').nth(1) == Some(&guardian)
        };
        let entries = std::fs::read_dir("/proc").unwrap();
        let mut pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Self(Pid::from_raw(pids.find(is_child).unwrap()).unwrap())
    }

    pub fn kill(self) {
        kill_process(self.0, Signal::KILL).unwrap();
    }

    pub fn freeze(self) -> Frozen {
        kill_process(self.0, Signal::STOP).unwrap();
        Frozen(self.0)
    }
}

/// Thaws when dropped, so that the process can end even after a failed test.
pub struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}
