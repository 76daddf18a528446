//! `oarsman submit`.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use oarsman::{Client, Directory, Error, ErrorKind, Result, Upload};
use oarsman_exec::files::{as_path, confined};
use oarsman_model::client::{Command, NewJob};
use oarsman_model::template::PathTemplate;
use oarsman_model::{Destination, Intake, JobId, JobSpec, Staging};
use rustix::fs::FileType;

use super::{graph, wait};
use crate::job::{self, Batch, Feed, Job, JobOptions};
use crate::report::follow_output;
use crate::text::{self, say};
use crate::values;

/// Keeps a message far below its limit, and the head's pauses short.
const JOBS_AT_ONCE: usize = 1000;
const PAGES_AT_ONCE: usize = 1024;
const BYTES_AT_ONCE: usize = 8 << 20;

#[derive(Args)]
pub struct Submit {
    #[command(flatten)]
    options: ServedOptions,
    /// Submit the graph of jobs in a TOML file, and print their ids in its order
    #[arg(long, value_name = "FILE", conflicts_with_all = options_of_one_job(), help_heading = "Cluster")]
    file: Option<PathBuf>,
    /// Wait until the job has ended, and exit as `run` would
    #[arg(long, help_heading = "Cluster")]
    wait: bool,
    /// As --wait, and print the tasks' output in place of the id
    #[arg(long, conflicts_with = "file", help_heading = "Cluster")]
    follow: bool,
}

#[derive(Args)]
pub struct ServedOptions {
    #[command(flatten)]
    job: JobOptions,
    /// Start once this job has succeeded; if it does not, the tasks are skipped
    #[arg(long, value_name = "JOB", help_heading = "Cluster")]
    pub after: Vec<String>,
    /// Start each task once the task of the same number in this job has succeeded
    #[arg(long, value_name = "JOB", help_heading = "Cluster")]
    pub after_each: Vec<String>,
    /// Take more inputs from `oarsman add`, until `oarsman seal`
    #[arg(long, help_heading = "Cluster")]
    open: bool,
    /// Use at most so many workers
    #[arg(long, value_name = "N", value_parser = values::positive_count, help_heading = "Cluster")]
    max_workers: Option<u32>,
    /// Ship this file or folder to the workers; with placeholders, one for each task
    #[arg(long, value_name = "PATH", help_heading = "Cluster")]
    send: Vec<OsString>,
    /// Bring this file or folder back from each task that succeeds
    #[arg(long, value_name = "PATH", help_heading = "Cluster")]
    fetch: Vec<OsString>,
    /// A shell line that the head runs when the job ends; see $OARSMAN_STATE
    #[arg(long, value_name = "CMD", help_heading = "Cluster")]
    on_done: Option<OsString>,
    /// The head posts the job's status to this URL when it ends
    #[arg(long, value_name = "URL", value_parser = oarsman_web::webhook::check_url, conflicts_with = "on_done", help_heading = "Cluster")]
    webhook: Option<String>,
}

/// What a job file says for each of its jobs, and so cannot stand beside it.
fn options_of_one_job() -> Vec<clap::Id> {
    let options = ServedOptions::augment_args(clap::Command::new("job"));
    let ids = options.get_arguments().map(|option| option.get_id().clone());
    ids.filter(|id| id != "quiet" && id != "dry_run").collect()
}

/// A job that has passed every check that needs no head.
pub struct Draft {
    pub spec: JobSpec,
    first: Batch,
    feed: Feed,
    /// Parents by their place among the drafts, which is before this one's.
    pub after: Vec<usize>,
    pub after_each: Vec<usize>,
}

impl ServedOptions {
    /// Without `may_read_stdin`, a job that names no inputs is a single task.
    pub fn build(&self, may_read_stdin: bool) -> Result<Job> {
        let Job { mut spec, mut feed } = self.job.build(|needs_inputs| match self.open {
            true => Some(Feed::empty()),
            false => (!may_read_stdin || (!needs_inputs && is_stdin_a_device())).then(Feed::single_task),
        })?;
        let options = self.job.template_options(&spec.inputs);
        let paths = |paths: &[OsString]| {
            paths
                .iter()
                .map(|path| PathTemplate::parse(path.as_bytes(), &options))
                .collect::<Result<Vec<_>, _>>()
        };
        let mut staging =
            Staging { send: paths(&self.send)?, fetch: paths(&self.fetch)?, head_delivers: true };
        for destination in [&spec.output.stdout, &spec.output.stderr] {
            match destination {
                Destination::OneFile(_) => {
                    return Err(Error::invalid("the tasks of a served job cannot share one output file")
                        .with_help("put a placeholder in the path, or collect the output with `oarsman logs JOB > FILE`"));
                }
                Destination::FileEach(path) if staging.is_used() && !staging.fetch.contains(path) => {
                    staging.fetch.push(path.clone())
                }
                _ => {}
            }
        }
        for path in staging.send.iter().chain(&staging.fetch).filter_map(PathTemplate::fixed_path) {
            confined(&path).map_err(|error| {
                Error::invalid(error)
                    .with_help("--send and --fetch take paths below the job's folder; see --cwd")
            })?;
        }
        if self.open {
            feed = feed.leaving_open();
        } else if staging.send.iter().any(PathTemplate::has_placeholders) {
            feed = feed.into_whole_rows();
        }
        (spec.inputs, spec.staging, spec.max_workers) = (feed.inputs().clone(), staging, self.max_workers);
        spec.on_done = self.on_done.clone().or(self.webhook.clone().map(Into::into)).map(OsString::into_vec);
        spec.on_done_is_url = self.webhook.is_some();
        Ok(Job { spec, feed })
    }
}

/// As under cron or `nohup`, where nobody means to give inputs.
fn is_stdin_a_device() -> bool {
    rustix::fs::fstat(std::io::stdin().as_fd())
        .is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::CharacterDevice)
}

impl Draft {
    pub fn new(Job { spec, mut feed }: Job) -> Result<Self> {
        for path in spec.staging.send.iter().filter_map(PathTemplate::fixed_path) {
            as_path(&spec.folder).join(as_path(&path)).metadata().map_err(|error| {
                Error::invalid(format!("cannot send {}: {error}", as_path(&path).display()))
            })?;
        }
        let first = feed.next_batch()?.expect("a feed has at least one batch");
        Ok(Self { spec, first, feed, after: Vec::new(), after_each: Vec::new() })
    }

    /// With all of its inputs, so that one request makes it. The head writes no file for it.
    pub fn into_whole(mut self) -> Result<NewJob> {
        self.spec.staging.head_delivers = false;
        let mut job = self.first.start(self.spec);
        while let Some(Batch { pages, intake, estimates }) = self.feed.next_batch()? {
            job.pages.extend(pages);
            (job.intake, job.estimates) = (intake, estimates);
        }
        Ok(job)
    }
}

pub fn served_id(text: &str) -> Result<JobId> {
    match text.parse().map_err(Error::invalid)? {
        JobId::Run(_) => Err(Error::invalid(format!(
            "a served job cannot depend on {text}, which is a job of `oarsman run`"
        ))),
        served => Ok(served),
    }
}

impl Submit {
    pub fn perform(self, directory: &Directory) -> Result<ExitCode> {
        let (options, mut client) = (&self.options, directory.served());
        let (mut drafts, places) = match &self.file {
            Some(file) => graph::read(file)?,
            None => {
                let mut job = options.build(true)?;
                let needs_sites = options.job.dry_run || !job.spec.scheduling.sites.is_empty();
                let sites = if directory.is_remote() || !needs_sites {
                    Vec::new()
                } else {
                    crate::site::Definitions::of_head(directory)?.select(&job.spec.scheduling.sites)?
                };
                if options.job.dry_run {
                    return job::print_commands(job, &sites).map(|()| ExitCode::SUCCESS);
                }
                job.spec.after = options.after.iter().map(|id| served_id(id)).collect::<Result<_>>()?;
                job.spec.after_each =
                    options.after_each.iter().map(|id| served_id(id)).collect::<Result<_>>()?;
                let draft = Draft::new(job)?;
                if draft.first.ends_without_tasks(&draft.spec.inputs) {
                    say!("warning: there are no inputs, so the job has no tasks");
                } else if let Err(error) = job::check_programs(&draft.spec) {
                    say!("warning: on this machine, {error}");
                }
                (vec![draft], vec![0])
            }
        };
        if options.job.dry_run {
            say!("{} would be submitted", text::count(drafts.len() as u64, "job"));
            return Ok(ExitCode::SUCCESS);
        }
        // A folder of the same name on the head's machine need not be this one.
        drafts.iter_mut().for_each(|draft| draft.spec.staging.head_delivers = !directory.is_remote());
        let (ids, unsent) = submit_all(&mut client, drafts)?;
        let sending = || {
            let sent = unsent.into_iter().try_for_each(|(job, draft)| send_rest(&mut client, job, draft));
            sent.map_err(|error| if ids.len() > 1 { withdraw(&mut client, &ids, error) } else { error })
        };
        if self.follow {
            let (job, mut follower) = (ids[0], directory.served().with_patience(std::time::Duration::MAX));
            // Inputs may still be arriving while the first tasks end.
            let following =
                std::thread::spawn(move || follow_output(&mut follower, job, &(0..u32::MAX).into(), false));
            sending()?;
            following.join().map_err(|_| Error::engine("the output could not be followed"))??;
        } else {
            sending()?;
            let mut out = text::stdout();
            places.iter().try_for_each(|&place| writeln!(out, "{}", ids[place]))?;
            out.flush()?;
        }
        if self.wait || self.follow {
            wait::wait_for(directory, &ids, options.job.quiet, false)
        } else {
            Ok(ExitCode::SUCCESS)
        }
    }
}

type Unsent = Vec<(JobId, Draft)>;

/// Returns the ids, and the jobs that have files or inputs still to send.
fn submit_all(client: &mut Client, drafts: Vec<Draft>) -> Result<(Vec<JobId>, Unsent)> {
    let (mut ids, mut unsent) = (Vec::new(), Vec::new());
    let mut drafts = drafts.into_iter().enumerate().peekable();
    while drafts.peek().is_some() {
        let (mut jobs, mut pages, mut bytes) = (Vec::new(), 0, 0);
        while let Some((place, mut draft)) =
            drafts.next_if(|_| jobs.len() < JOBS_AT_ONCE && pages < PAGES_AT_ONCE && bytes < BYTES_AT_ONCE)
        {
            let has_files = !draft.spec.staging.send.is_empty();
            let mut job = match has_files {
                true => NewJob::new(draft.spec.clone(), Vec::new(), Intake::Loading),
                false => draft.first.start(draft.spec.clone()),
            };
            for (parents, earlier, alongside) in [
                (&draft.after, &mut job.spec.after, &mut job.after),
                (&draft.after_each, &mut job.spec.after_each, &mut job.after_each),
            ] {
                earlier.extend(parents.iter().filter_map(|&parent| ids.get(parent)));
                alongside.extend(
                    parents
                        .iter()
                        .filter_map(|parent| parent.checked_sub(ids.len()))
                        .map(|place| place as u32),
                );
            }
            pages += job.pages.len();
            bytes += job.pages.iter().map(|page| page.rows.weight()).sum::<usize>();
            jobs.push(job);
            unsent.extend((has_files || !draft.feed.is_done()).then_some((place, draft)));
        }
        let taken = client.submit(jobs).map_err(|error| match (ids.first(), ids.last()) {
            (Some(first), Some(last)) => {
                error.about(format!("after jobs {first} to {last} had been submitted"))
            }
            _ => error,
        })?;
        ids.extend(taken);
    }
    let unsent = unsent.into_iter().map(|(place, draft)| (ids[place], draft)).collect();
    Ok((ids, unsent))
}

/// Leaves no part of a graph behind to wait for inputs that will never come.
fn withdraw(client: &mut Client, jobs: &[JobId], error: Error) -> Error {
    let cancelled = jobs.iter().rev().try_for_each(|&job| match client.cancel(job, None) {
        Err(error) if error.kind == ErrorKind::NoSuchJob => Ok(()),
        outcome => outcome,
    });
    let fate = if cancelled.is_ok() { "were cancelled" } else { "are incomplete" };
    error.about(format!("jobs {} to {} {fate}", jobs[0], jobs[jobs.len() - 1]))
}

/// A job whose inputs turn out to be wrong does not stay behind to wait for them.
fn send_rest(client: &mut Client, job: JobId, Draft { spec, first, feed, .. }: Draft) -> Result<()> {
    let first = (!spec.staging.send.is_empty()).then_some(first);
    let send = || {
        let mut shared = Upload::from_folder(as_path(&spec.folder));
        spec.staging
            .send
            .iter()
            .filter_map(PathTemplate::fixed_path)
            .try_for_each(|path| shared.add(&path))?;
        client.upload(job, shared)?;
        send_inputs(client, job, &spec, first, feed, &mut 0, |intake| intake)
    };
    let Err(error) = send() else { return Ok(()) };
    let progress = client.job(job).map_err(|_| error.clone())?.progress;
    if !progress.takes_inputs() {
        return Ok(());
    }
    if progress.total > 0 {
        drop(client.add(job, Vec::new(), Intake::CutOff));
        return Err(
            error.about(format!("job {job} has only its first {}", text::count(progress.total, "task")))
        );
    }
    drop(client.cancel(job, None).and_then(|()| client.order(Command::Remove(job))));
    Err(error)
}

/// Sends each batch after the files that its tasks need. `next_task` follows the whole rows that were sent.
pub fn send_inputs(
    client: &mut Client,
    job: JobId,
    spec: &JobSpec,
    mut first: Option<Batch>,
    mut feed: Feed,
    next_task: &mut u32,
    intake: impl Fn(Intake) -> Intake,
) -> Result<()> {
    let paths: Vec<&PathTemplate> = spec.staging.send.iter().filter(|path| path.has_placeholders()).collect();
    while let Some(batch) = first.take().map_or_else(|| feed.next_batch(), |batch| Ok(Some(batch)))? {
        let (mut upload, mut after_batch) = (Upload::from_folder(as_path(&spec.folder)), *next_task);
        job::for_each_task(spec, &batch, &mut after_batch, |task| {
            paths.iter().try_for_each(|path| upload.add(&path.render(task)))
        })?;
        client.upload(job, upload)?;
        Batch { intake: intake(batch.intake), ..batch }.add_to(job, client)?;
        *next_task = after_batch;
    }
    Ok(())
}
