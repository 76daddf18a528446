//! Runs the operator's and the jobs' hooks. What they are told comes in variables, never in their text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_exec::files::as_path;
use oarsman_model::client::Refusal;
use oarsman_model::{JobId, JobSpec, Progress, Write};
use tokio::process::Command;
use tokio::sync::{Semaphore, oneshot};

use crate::{HeadHandle, Notice};

const AT_ONCE: usize = 8;
const LONGEST: Duration = Duration::from_secs(600);
const POSTS_AT_ONCE: usize = 32;
const LONGEST_BETWEEN_POSTS: Duration = Duration::from_secs(300);
const POSTING_FOR: Duration = Duration::from_secs(24 * 3600);

/// Makes one try at telling a URL that a job has ended. It may block.
pub type PostEnding = fn(HeadHandle, JobId, &str) -> Result<(), String>;

#[derive(Clone)]
pub(super) struct Hooks {
    head: HeadHandle,
    on_worker_lost: Option<OsString>,
    turns: Arc<Semaphore>,
    post_ending: PostEnding,
    posts: Arc<Semaphore>,
}

impl Hooks {
    pub fn new(head: HeadHandle, on_worker_lost: Option<OsString>, post_ending: PostEnding) -> Self {
        let [turns, posts] = [AT_ONCE, POSTS_AT_ONCE].map(|most| Arc::new(Semaphore::new(most)));
        Self { head, on_worker_lost, turns, post_ending, posts }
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
        if spec.on_done_is_url {
            return drop(tokio::spawn(self.clone().post(job, String::from_utf8_lossy(line).into())));
        }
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

    async fn post(self, job: JobId, url: String) -> Result<(), Refusal> {
        let (started, mut failures) = (Instant::now(), 0);
        while let Err(cause) = self.post_once(job, url.clone()).await {
            let gives_up = started.elapsed() > POSTING_FOR;
            if failures == 0 || gives_up {
                let next = if gives_up { "giving up" } else { "trying again for a day" };
                self.head
                    .notify(Notice::Warning(format!("the webhook of job {job} failed: {cause}; {next}")));
            }
            if gives_up {
                break;
            }
            tokio::time::sleep(Duration::from_secs(1 << failures.min(10)).min(LONGEST_BETWEEN_POSTS)).await;
            failures += 1;
        }
        self.head.write(vec![Write::Retire(job)]).await
    }

    /// On a thread of its own, since the runtime's few are needed for queries.
    async fn post_once(&self, job: JobId, url: String) -> Result<(), String> {
        let _turn = self.posts.acquire().await;
        let ((done, outcome), head, post_ending) = (oneshot::channel(), self.head.clone(), self.post_ending);
        let post = move || drop(done.send(post_ending(head, job, &url)));
        std::thread::Builder::new().name("webhook".into()).spawn(post).map_err(|error| error.to_string())?;
        outcome.await.map_err(|error| error.to_string())?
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
