//! `oarsman run` and `oarsman resume`: a job on this machine.

mod screen;
mod supervisor;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use oarsman::{Directory, Error, Result};

use oarsman_model::{Amount, Change, Intake, JobId, JobSpec, Progress};
use oarsman_node::local::{RunLedger, Workforce};
use oarsman_node::worker::WorkerOptions;

use crate::job::{self, Job, JobOptions};
use crate::report::summary;
use crate::text::{self, say};
use crate::{machine, values};
pub use screen::Screen;
use supervisor::{Opening, Plan};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    job: JobOptions,
    /// How much of a named resource this machine has
    #[arg(long, value_name = "NAME=N", value_parser = values::named_amount, help_heading = "Resources")]
    offer: Vec<(String, Amount)>,
    /// Show the run on a dashboard at this port; 0 picks one
    #[arg(long, value_name = "[HOST:]PORT", value_parser = oarsman_web::address)]
    http: Option<std::net::SocketAddr>,
    #[command(flatten)]
    port: Port,
}

#[derive(Args)]
pub struct Resume {
    /// [default: the latest job started from this folder]
    job: Option<JobId>,
    /// Also run the tasks that failed
    #[arg(long)]
    failed: bool,
    /// Tasks at once from now on
    #[arg(short = 'j', long, value_name = "N", value_parser = values::positive_count)]
    jobs: Option<u32>,
    /// How much of a named resource this machine has [default: what `run` was told]
    #[arg(long, value_name = "NAME=N", value_parser = values::named_amount)]
    offer: Vec<(String, Amount)>,
    /// The job's owner on another host is dead
    #[arg(long)]
    take_over: bool,
    /// No progress bar and no closing summary
    #[arg(short, long)]
    quiet: bool,
    /// Show the run on a dashboard at this port; 0 picks one
    #[arg(long, value_name = "[HOST:]PORT", value_parser = oarsman_web::address)]
    http: Option<std::net::SocketAddr>,
    #[command(flatten)]
    port: Port,
}

#[derive(Args)]
#[command(next_help_heading = "With --site")]
struct Port {
    /// Where workers connect
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:0")]
    listen: String,
    /// The name or address that they should dial [default: this host's own]
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Vec<String>,
}

impl Run {
    pub fn perform(self, directory: &Directory) -> Result<ExitCode> {
        machine::check_open_files()?;
        let job = self.job.build(|_| None)?;
        if self.job.dry_run {
            let job_spec = job.spec.clone();
            return job::print_commands(job, &sites_of(&job_spec, directory)?).map(|()| ExitCode::SUCCESS);
        }
        let Job { spec, mut feed } = job;
        let worker = self.port.workforce(&spec, &self.offer, directory)?;
        let Some(mut first) = feed.next_batch()?.filter(|batch| !batch.ends_without_tasks(&spec.inputs))
        else {
            say!("there are no inputs, so nothing was run");
            return Ok(ExitCode::SUCCESS);
        };
        let dashboard = crate::web::for_run(self.http, directory)?;
        let (mut screen, printer) = Screen::open(&spec, false, self.job.quiet)?;
        if feed.is_typed() {
            screen.forgo_bar();
        }
        let mut ledger = RunLedger::create(&directory.state, &spec.origin)?;
        ledger.remember_offer(&self.offer)?;
        let (id, progress) = (ledger.job, Progress::new(&spec.inputs));
        let opening = Opening::Submit(Box::new(first.start(spec.clone())), Box::new(feed));
        let outcome = supervisor::supervise(Plan {
            state: directory.state.clone(),
            ledger,
            spec: Arc::new(spec),
            progress,
            worker,
            screen,
            printer,
            opening,
            dashboard,
        });
        let has_nothing_to_resume = |record: oarsman_model::JobRecord| record.progress.total == 0;
        if outcome.is_err()
            && directory
                .client_of(id)
                .job(id)
                .map_or_else(|error| error.kind == oarsman::ErrorKind::NoSuchJob, has_nothing_to_resume)
        {
            drop(directory.remove_run(id));
        }
        outcome
    }
}

impl Resume {
    pub fn perform(self, directory: &Directory) -> Result<ExitCode> {
        let id = values::job_or_latest(self.job, directory)?;
        if let JobId::Served(_) = id {
            return self.resume_served(id, directory);
        }
        machine::check_open_files()?;
        let (mut ledger, record) = RunLedger::reopen(&directory.state, id, self.take_over)?;
        let (mut spec, mut progress) = (record.spec, record.progress);
        if progress.total == 0 && progress.intake != Intake::Sealed {
            return Err(Error::invalid(format!(
                "job {id} stopped before its inputs were stored, and ran nothing"
            ))
            .with_help("run it again"));
        }
        if progress.has_ended() && progress.reopenable(self.failed).is_empty() {
            drop(ledger);
            return summary::conclude(&mut directory.client_of(id), id, None, self.quiet);
        }
        if self.jobs.is_some() {
            Arc::make_mut(&mut spec).max_running = self.jobs;
        }
        let offer = [ledger.offer()?, self.offer].concat();
        let worker = self.port.workforce(&spec, &offer, directory)?;
        if self.jobs.is_some() {
            ledger.change_spec(spec.clone())?;
        }
        progress.apply(&Change::Reopened { failed: self.failed });
        let dashboard = crate::web::for_run(self.http, directory)?;
        let (screen, printer) = Screen::open(&spec, true, self.quiet)?;
        let opening = Opening::Resume { failed: self.failed, cut_off: progress.takes_inputs() };
        supervisor::supervise(Plan {
            state: directory.state.clone(),
            ledger,
            spec,
            progress,
            worker,
            screen,
            printer,
            opening,
            dashboard,
        })
    }

    fn resume_served(&self, id: JobId, directory: &Directory) -> Result<ExitCode> {
        if self.jobs.is_some() || !self.offer.is_empty() || self.take_over || self.http.is_some() {
            return Err(Error::invalid(format!(
                "job {id} is served; -j, --offer, --http and --take-over are for jobs of `oarsman run`"
            )));
        }
        let mut client = directory.served();
        let reopened = client.job(id)?.progress.reopenable(self.failed).len();
        client.resume(id, self.failed)?;
        if !self.quiet {
            say!(
                "job {id}: {} will run again; `oarsman wait {id}` waits for the job",
                text::count(reopened, "task")
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Port {
    fn workforce(
        &self,
        spec: &JobSpec,
        offer: &[(String, Amount)],
        directory: &Directory,
    ) -> Result<Workforce> {
        let sites = sites_of(spec, directory)?;
        if sites.is_empty() && spec.scheduling.nodes > 1 {
            return Err(Error::invalid("--nodes needs --site, or a served cluster"));
        }
        if sites.is_empty() {
            return worker_for(spec, offer).map(Workforce::Worker);
        }
        crate::site::check_fit(spec, &sites)?;
        if let Err(error) = job::check_programs(spec) {
            say!("warning: on this machine, {error}");
        }
        Ok(Workforce::Sites { sites, listen: self.listen.clone(), advertise: self.advertise.clone() })
    }
}

/// A run uses only the sites that it names.
fn sites_of(spec: &JobSpec, directory: &Directory) -> Result<Vec<oarsman_model::site::Site>> {
    if spec.scheduling.sites.is_empty() {
        Ok(Vec::new())
    } else {
        crate::site::Definitions::load(&directory.state)?.select(&spec.scheduling.sites)
    }
}

/// Refuses a job that this machine can never run.
fn worker_for(spec: &JobSpec, offer: &[(String, Amount)]) -> Result<WorkerOptions> {
    job::check_programs(spec)?;
    // With `--cpus`, the real CPUs are shared out, and `-j` is only a cap.
    let worker = machine::worker_options(spec.max_running.filter(|_| !spec.cpus_stated), offer)?;
    let Some(shortfall) = worker.capacity.shortfall(&spec.footprint()) else { return Ok(worker) };
    let error = Error::invalid(format!("this machine can never run these tasks: each {shortfall}"));
    Err(match spec.request.named.keys().find(|name| !worker.capacity.named.contains_key(*name)) {
        Some(name) => error.with_help(format!("say how much there is with --offer {name}=N")),
        None => error,
    })
}
