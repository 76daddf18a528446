//! Runs one attempt from start to result, on the calling thread.

mod launch;
mod redirection;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use oarsman_model::template::{Context, PathTemplate};
use oarsman_model::{AttemptId, Chunk, Outcome, TaskResult, Usage, calendar_micros, task_number};
use rustix::process::{Pid, test_kill_process_group};

use crate::capture::Captures;
use crate::files::{as_path, confined};
use crate::leftovers::{Leftovers, settle};
use crate::linux::{Exit, Spawner, reap};
use crate::staging::Blob;
use crate::{Bundle, Control, Host, JobSite};
pub(crate) use redirection::Redirections;

/// How soon an exit is noticed while a background child keeps the pipes open.
const EXIT_CHECK: Duration = Duration::from_millis(100);
/// A batch system signals tasks and worker together. This lets the worker hear of it before the task is judged.
const SHUTDOWN_NOTICE: Duration = Duration::from_millis(100);

/// Where a running attempt's news goes.
pub trait Sink {
    /// May wait until there is room.
    fn output(&mut self, chunk: Chunk);
    /// The processes are gone, and what remains to be done waits for a disk or a link.
    fn exited(&mut self);
    /// The result of the first tasks of a bundle that goes on.
    fn progressed(&mut self, result: TaskResult);
    /// The bundle will start no task from `end` on.
    fn narrowed(&mut self, end: u32);
    /// From a search. May wait until there is room.
    fn found(&mut self, finding: oarsman_model::search::Finding);
}

pub struct Assignment<'a> {
    pub attempt: AttemptId,
    /// A command's values. The job's set-up has neither these nor a bundle.
    pub values: Option<Vec<&'a [u8]>>,
    pub bundle: Option<Bundle<'a>>,
    pub slot: u32,
    pub memory: u64,
    pub gpus: &'a [usize],
    /// The other nodes of a task that has several.
    pub hosts: &'a [String],
    pub host: &'a Host,
    pub site: &'a JobSite,
    pub control: &'a Control,
}

impl Assignment<'_> {
    pub(crate) fn blob(&self, name: &[u8]) -> io::Result<Blob> {
        self.host.scratch.blob(self.attempt.job, name, self.control)
    }
}

pub struct Slot {
    spawner: Spawner,
    /// Removed when the attempt ends.
    host_file: Option<tempfile::TempPath>,
}

impl Slot {
    /// The thread must outlive its tasks, and takes no signals from now on.
    pub fn for_this_thread() -> Self {
        Self { spawner: Spawner::for_this_thread(), host_file: None }
    }

    /// Returns when the attempt's processes are gone and its files are synced or sent.
    pub fn run(&mut self, work: &Assignment, sink: &mut dyn Sink) -> TaskResult {
        if let Some((function, bundle)) = work.site.spec.function().zip(work.bundle.as_ref()) {
            return self.run_bundle(work, function, bundle, sink);
        }
        let AttemptId { task, number, .. } = work.attempt;
        let mut result = TaskResult::bare(task, number, Outcome::Interrupted);
        let mut captures = Captures::new(task, number, work.site.spec.output.line_buffer);
        let mut staged = Vec::new();
        result.usage.started_at = calendar_micros();
        if let Err(error) = self.run_with_files(work, &mut result, &mut captures, &mut staged, sink) {
            result.outcome = if work.control.is_stopped() {
                Outcome::Interrupted
            } else {
                Outcome::Broken(error.to_string())
            };
        }
        if let Some(stage) = work.site.stage.as_ref().filter(|_| work.values.is_some()) {
            stage.release(staged);
        }
        self.host_file = None;
        let [stdout, stderr] = captures.finish(sink);
        result.stdout = stdout;
        if stderr.len > 0 {
            result.stderr = stderr;
        }
        result
    }

    fn run_with_files(
        &mut self,
        work: &Assignment,
        result: &mut TaskResult,
        captures: &mut Captures,
        staged: &mut Vec<Vec<u8>>,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        let (site, spec) = (work.site, &work.site.spec);
        let is_task = work.values.is_some();
        let context = Context {
            values: work.values.as_deref().unwrap_or_default(),
            number: task_number(work.attempt.task),
            slot: work.slot,
            file_exists: &|name| site.folder.join(as_path(name)).symlink_metadata().is_ok(),
        };
        let paths = |templates: &[PathTemplate],
                     wanted: &dyn Fn(&PathTemplate) -> bool|
         -> io::Result<Vec<Vec<u8>>> {
            templates.iter().filter(|it| wanted(it)).map(|it| confined(&it.render(&context))).collect()
        };
        let results = paths(&spec.staging.fetch, &|_| is_task)?;
        if let Some(stage) = &site.stage {
            stage.place(
                &work.host.scratch,
                &paths(&spec.staging.send, &|it| it.has_placeholders() == is_task)?,
                staged,
                work.control,
            )?;
            stage.clear(&results);
            results
                .iter()
                .try_for_each(|path| crate::files::Parents::of(&site.folder.join(as_path(path))).map(drop))?;
        }
        let arguments = match (spec.template().filter(|_| is_task), &spec.setup) {
            (Some(template), _) => template.render(&context),
            (None, Some(line)) => vec![b"/bin/sh".into(), b"-c".into(), line.clone()],
            (None, None) => {
                result.outcome = Outcome::SUCCESS;
                return Ok(());
            }
        };
        let redirections =
            if is_task { Redirections::open(site, &context)? } else { Redirections::default() };
        let started = Instant::now();
        result.outcome = match self.launch(work, arguments, &redirections, &[], captures)? {
            Ok(leader) => watch(work, leader, started, captures, &mut result.usage, sink),
            Err(outcome) => outcome,
        };
        if redirections.are_used() || !results.is_empty() {
            sink.exited();
        }
        if result.outcome != Outcome::SUCCESS {
            result.stderr.tail = redirections.last_of_stderr();
        }
        if let Some(stage) = &site.stage {
            if result.outcome == Outcome::SUCCESS {
                let fetched = stage.fetch(&results, work, sink);
                result.files = fetched.map_err(|error| io::Error::other(format!("cannot fetch {error}")))?;
            }
            stage.clear(&results);
            return Ok(());
        }
        redirections.sync()
    }
}

fn watch(
    work: &Assignment,
    leader: i32,
    started: Instant,
    captures: &mut Captures,
    usage: &mut Usage,
    sink: &mut dyn Sink,
) -> Outcome {
    let mut checked = started;
    let Exit { status, cpu, peak_kib } = loop {
        let is_due = !captures.are_open() || checked.elapsed() >= EXIT_CHECK;
        if is_due {
            checked = Instant::now();
            if let Some(exit) = reap(leader, !captures.are_open()) {
                break exit;
            }
        }
        captures.pump(EXIT_CHECK, sink);
    };
    (usage.wall_micros, usage.cpu_micros, usage.peak_kib) =
        (started.elapsed().as_micros() as u64, cpu.as_micros() as u64, peak_kib);
    let by_signal = outcome_of_signal(work, status);
    let will_be_retried = !status.success() && work.site.spec.retries > 0;
    let has_company =
        captures.are_open() || Pid::from_raw(leader).is_some_and(|it| test_kill_process_group(it).is_ok());
    let leftovers = if has_company || will_be_retried || work.control.is_stopped() {
        settle(work.control, captures, will_be_retried, sink)
    } else {
        Leftovers::None
    };
    let mut state = work.control.state();
    state.leader = None;
    match (leftovers, status.code()) {
        _ if state.is_stopped => Outcome::Interrupted,
        _ if by_signal == Some(Outcome::OutOfMemory) => Outcome::OutOfMemory,
        (Leftovers::EndedBusy, Some(0)) => Outcome::Broken(
            "it left a background process at work, which was ended; end the command with `wait`".into(),
        ),
        (leftovers, code) => {
            if !matches!(leftovers, Leftovers::None) {
                captures.remark("ended a background process that the task left behind");
            }
            code.map_or_else(|| Outcome::Signalled(status.signal().unwrap_or_default()), Outcome::Exited)
        }
    }
}

/// What a signal did to a task's first process, or to the command that it ran if it is a shell.
pub(crate) fn outcome_of_signal(work: &Assignment, status: std::process::ExitStatus) -> Option<Outcome> {
    let ended_by = |signal: i32| status.signal() == Some(signal) || status.code() == Some(128 + signal);
    if [libc::SIGTERM, libc::SIGINT, libc::SIGUSR1, libc::SIGUSR2].into_iter().any(ended_by)
        && !work.control.is_stopped()
    {
        std::thread::sleep(SHUTDOWN_NOTICE);
    }
    if ended_by(libc::SIGKILL) && work.host.memory_kills.are_recent() {
        Some(Outcome::OutOfMemory)
    } else {
        status.signal().map(Outcome::Signalled)
    }
}
