//! Runs the operator's and the jobs' hooks. What they are told comes in variables, never in their text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use oarsman_exec::files::as_path;
use oarsman_model::{JobId, JobSpec, Progress, Write};
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::{HeadHandle, Notice};

const AT_ONCE: usize = 8;
const LONGEST: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct Hooks {
    head: HeadHandle,
    on_worker_lost: Option<OsString>,
    turns: Arc<Semaphore>,
}

impl Hooks {
    pub fn new(head: HeadHandle, on_worker_lost: Option<OsString>) -> Self {
        Self { head, on_worker_lost, turns: Arc::new(Semaphore::new(AT_ONCE)) }
    }

    pub fn worker_lost(&self, name: String) {
        let Some(line) = &self.on_worker_lost else { return };
        let (mut command, hooks) = (shell(line), self.clone());
        command.env("OARSMAN_WORKER", &name);
        tokio::spawn(async move { hooks.run(command, &format!("--on-worker-lost for {name}")).await });
    }

    /// The job is retired only afterwards, so a head that dies meanwhile runs the hook again.
    pub fn job_ended(&self, job: JobId, spec: &JobSpec, progress: &Progress) {
        let Some(line) = &spec.on_done else { return };
        let (mut command, hooks) = (shell(OsStr::from_bytes(line)), self.clone());
        if as_path(&spec.folder).is_dir() {
            command.current_dir(as_path(&spec.folder));
        }
        command.envs([
            ("OARSMAN_JOB", job.to_string()),
            ("OARSMAN_STATE", progress.ending().into()),
            ("OARSMAN_TOTAL", progress.total.to_string()),
            ("OARSMAN_SUCCEEDED", progress.succeeded().to_string()),
            ("OARSMAN_FAILED", progress.failed.len().to_string()),
        ]);
        tokio::spawn(async move {
            hooks.run(command, &format!("--on-done of job {job}")).await;
            hooks.head.write(vec![Write::Retire(job)]).await
        });
    }

    async fn run(&self, mut command: Command, what: &str) {
        let _turn = self.turns.acquire().await;
        let cause = match tokio::time::timeout(LONGEST, command.status()).await {
            Ok(Ok(status)) if status.success() => return,
            Ok(Ok(status)) => status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it was ended after {} s", LONGEST.as_secs()),
        };
        self.head.notify(Notice::Warning(format!("{what} failed: {cause}")));
    }
}

fn shell(line: &OsStr) -> Command {
    let mut command = Command::new("/bin/sh");
    oarsman_model::without_secrets(command.as_std_mut());
    command.arg("-c").arg(line).stdin(Stdio::null()).kill_on_drop(true);
    command
}
