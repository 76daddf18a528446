//! Local child processes that are waited for within a limit and never outlive their owner.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// Dropping it ends its process group.
pub struct Process {
    child: Child,
    // Files, since whatever a login script leaves running would hold a pipe open.
    stdout: File,
    stderr: File,
}

impl Process {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        // A group of its own also keeps Ctrl-C from the commands that clean up after it.
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        // These hold passwords, and a batch system would pass them on to every node.
        oarsman_model::without_secrets(&mut command);
        Ok(Self { child: command.spawn()?, stdout, stderr })
    }

    pub fn stdin(&mut self) -> Option<&mut ChildStdin> {
        self.child.stdin.as_mut()
    }

    /// Sends all of `input` in the background, then closes stdin.
    pub fn feed(&mut self, mut input: impl Read + Send + 'static) {
        if let Some(mut stdin) = self.child.stdin.take() {
            thread::spawn(move || io::copy(&mut input, &mut stdin));
        }
    }

    pub fn has_ended(&self) -> bool {
        // It stays unreaped, so that its id still names its group when it is dropped.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    /// Waits until `find` yields something, the process ends or the time is up.
    pub fn wait_for<T>(&self, limit: Duration, mut find: impl FnMut() -> Option<T>) -> Option<T> {
        let start = Instant::now();
        loop {
            let is_over = self.has_ended() || start.elapsed() >= limit;
            let found = find();
            if found.is_some() || is_over {
                return found;
            }
            thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
    }

    pub fn wait(&self, limit: Duration) {
        self.wait_for(limit, || None::<()>);
    }

    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Leaves the offset alone, which the child shares.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().map_or(0, |about| about.len() as usize)];
    file.read_exact_at(&mut bytes, 0).map(|()| String::from_utf8_lossy(&bytes).into()).unwrap_or_default()
}
