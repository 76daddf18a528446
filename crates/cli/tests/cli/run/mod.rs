//! `run`, `resume` and the reports on them.

mod failures;
mod inputs;
mod interruption;
mod memory;
mod output;
mod processes;
mod repeats;
mod reports;
mod resources;
mod shortages;
mod state;
mod terminal;

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Finished, Sandbox};

/// Shell code that waits until the file `go` exists, or the sandbox no longer does.
const AWAIT_GO: &str = "until [ -e go ] || [ ! -d \"$PWD\" ]; do sleep 0.02; done";

/// A shell line in which `oarsman` is the binary.
fn shell(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.program("/bin/sh");
    command.args(["-c", &format!("PATH=${{OARSMAN%/*}}:$PATH; {line}")]);
    command
}

fn sh(sandbox: &Sandbox, line: &str) -> Finished {
    shell(sandbox, line).output().unwrap().into()
}

/// Of the latest job; null while there is none.
fn status(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.call(&["status", "--json"]).stdout).unwrap_or_default()
}

/// One field of each task of the latest job.
fn of_tasks(sandbox: &Sandbox, field: &str) -> Vec<Value> {
    sandbox.json(&["tasks", "--json"]).iter().map(|task| task[field].clone()).collect()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

fn kill(pid: &str) {
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
}

/// Written past the test harness's capture, so that it shows.
fn skip(reason: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {reason}\n").as_bytes()).unwrap();
}

impl Finished {
    #[track_caller]
    fn expect(&self, code: i32, on_stderr: &str) -> &str {
        assert!(self.code == Some(code) && self.stderr.contains(on_stderr), "{self:?}");
        &self.stdout
    }
}
