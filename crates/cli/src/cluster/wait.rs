//! `oarsman wait` and `oarsman fetch`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use oarsman::lines::StatusLine;
use oarsman::{Client, Directory, ErrorKind, JobState, Result, Status};
use oarsman_exec::files::as_path;
use oarsman_model::client::Store;
use oarsman_model::{JobId, TaskSet, TaskState, only};

use crate::report::summary;
use crate::run::Screen;
use crate::text::{self, say};
use crate::values;

/// A job that has had no running task for so many seconds is explained, once.
const IDLE_SECONDS: u32 = 3;
/// With more jobs than this, only those that did not succeed get a summary of their own.
const JOBS_SUMMARISED: usize = 10;

#[derive(Args)]
pub struct Wait {
    /// [default: the latest job started from this folder]
    #[arg(value_name = "JOB")]
    jobs: Vec<JobId>,
    /// No progress bar and no closing summary
    #[arg(short, long)]
    quiet: bool,
    /// Print each job's status as JSON when it has ended
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Fetch {
    /// [default: the latest job started from this folder]
    job: Option<JobId>,
    /// Where to write them
    #[arg(long, value_name = "DIR", default_value = ".")]
    into: PathBuf,
}

impl Wait {
    pub fn perform(self, directory: &Directory) -> Result<ExitCode> {
        let jobs = if self.jobs.is_empty() { vec![directory.latest()?] } else { self.jobs };
        wait_for(directory, &jobs, self.quiet, self.json)
    }
}

impl Fetch {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let job = values::job_or_latest(self.job, directory)?;
        let mut client = directory.client_of(job);
        let status = client.status(job)?;
        match fetch(&mut client, &status, &std::path::absolute(self.into)?)?.0 {
            0 => say!(
                "the head holds no files of job {job}; those that it delivered are in {}",
                as_path(&status.record.spec.folder).display()
            ),
            written => say!("wrote {}", text::count(written, "file")),
        }
        Ok(())
    }
}

/// Returns how many files were written, and of which tasks.
fn fetch(client: &mut Client, status: &Status, folder: &Path) -> Result<(u64, TaskSet)> {
    let (record, mut written, mut tasks) = (&status.record, 0, TaskSet::default());
    client.visit_tasks(status, &(0..record.progress.total).into(), false, |client, task| {
        if let Some(result) = task.result.filter(|_| task.state == TaskState::Succeeded) {
            let files = client.fetch(record.id, result, folder)? as u64;
            written += files;
            if files > 0 {
                tasks.insert(only(task.task));
            }
        }
        Ok(())
    })?;
    Ok((written, tasks))
}

/// The head then lets go of the files, so that a later `wait` does not write over what has become of them.
fn deliver(client: &mut Client, status: &Status) -> Result<()> {
    let (_, tasks) = fetch(client, status, as_path(&status.record.spec.folder))?;
    if !tasks.is_empty() {
        let delivered = Store::Delivered { job: status.record.id, tasks: tasks.spans().collect() };
        // A viewer may not say so, and the head may be away. The files are in place all the same.
        drop(client.clone().with_patience(Duration::ZERO).order(delivered));
    }
    Ok(())
}

/// Outlasts any restart of the head.
pub fn wait_for(directory: &Directory, jobs: &[JobId], is_quiet: bool, json: bool) -> Result<ExitCode> {
    let (mut served, mut successes) = (directory.served(), 0u64);
    for &job in jobs {
        let mut of_run = matches!(job, JobId::Run(_)).then(|| directory.client_of(job));
        let client = of_run.as_mut().unwrap_or(&mut served);
        let status = await_ending(client, job, is_quiet)?;
        let (spec, has_succeeded) = (&status.record.spec, status.record.progress.has_succeeded());
        // Only where it was submitted, since a job's folder is whatever its submitter said.
        if !spec.staging.fetch.is_empty() && spec.origin == Directory::origin()? {
            deliver(client, &status)?;
        }
        if json {
            text::write_json(&mut std::io::stdout(), &StatusLine::from(&status))?;
        }
        if jobs.len() <= JOBS_SUMMARISED || !has_succeeded {
            summary::conclude(client, job, Some(status.elapsed()), is_quiet)?;
            if !is_quiet {
                summary::why_skipped(client, &status)?.iter().for_each(|reason| say!("{reason}"));
            }
        }
        successes += u64::from(has_succeeded);
    }
    if jobs.len() > JOBS_SUMMARISED && !is_quiet {
        say!("{successes} of {} jobs succeeded", jobs.len());
    }
    Ok(if successes == jobs.len() as u64 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn await_ending(client: &mut Client, job: JobId, is_quiet: bool) -> Result<Status> {
    let (mut screen, mut idle_seconds, mut is_away) = (Screen::with_bar(true, is_quiet), 0, false);
    let mut status = client.status(job)?;
    while status.state != JobState::Ended {
        let news = client.has_ended_soon(job).and_then(|_| client.status(job));
        let was_away = is_away;
        match news {
            Ok(news) => (is_away, status) = (news.state == JobState::Interrupted, news),
            Err(error) if error.kind == ErrorKind::Unreachable => is_away = true,
            Err(error) => return Err(error),
        }
        if is_away && !was_away && !is_quiet && matches!(job, JobId::Served(_)) {
            screen.say("the head is away; waiting for it to come back");
        }
        idle_seconds += u32::from(
            status.state == JobState::Waiting && status.record.progress.spent.attempts == 0 && !is_away,
        );
        if idle_seconds == IDLE_SECONDS && !is_quiet {
            idle_seconds += 1;
            let reasons = client.clone().with_patience(Duration::ZERO).explain(job).unwrap_or_default();
            reasons.iter().for_each(|reason| screen.say(&format!("job {job}: {}", text::printable(reason))));
        }
        screen.draw(&status);
    }
    Ok(status)
}
