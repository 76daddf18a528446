//! `oarsman tasks`.

use clap::Args;
use oarsman::lines::TaskLine;
use oarsman::{Client, Directory, Result, Status};
use oarsman_model::{TaskSet, only};

use crate::text::{self, Listing, or_dash};
use crate::values::Selection;

/// Which tasks a report is about.
#[derive(Args)]
pub struct Chosen {
    /// JOB, JOB:TASK or JOB:FIRST..LAST [default: the latest job started from this folder]
    #[arg(value_name = "JOB[:TASK]")]
    pub selection: Option<Selection>,
    /// Only tasks that failed
    #[arg(long)]
    pub failed: bool,
    /// Only tasks that are running
    #[arg(long, conflicts_with = "failed")]
    pub running: bool,
}

impl Chosen {
    pub fn find(&self, directory: &Directory) -> Result<(Client, Status, TaskSet)> {
        let selection = self.selection.clone().unwrap_or_default();
        let job = selection.job(directory)?;
        let mut client = directory.client_of(job);
        let status = client.status(job)?;
        let mut tasks = selection.among(job, status.record.progress.total)?;
        if self.failed {
            tasks = tasks.common(&status.record.progress.failed);
        } else if self.running {
            tasks = tasks.common(&status.running.iter().map(|it| only(it.task)).collect());
        }
        Ok((client, status, tasks))
    }
}

#[derive(Args)]
pub struct Tasks {
    #[command(flatten)]
    chosen: Chosen,
    /// Print a JSON object on a line for each task
    #[arg(long)]
    json: bool,
}

impl Tasks {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let (mut client, status, tasks) = self.chosen.find(directory)?;
        let mut listing =
            Listing::new(self.json, "TASK\tSTATE\tATTEMPTS\tTIME\tCPU\tMEMORY\tWORKER\tCAUSE\tINPUT")?;
        client.visit_tasks(&status, &tasks, false, |_, task| {
            Ok(listing.push(&TaskLine::from(&task), |line| {
                vec![
                    line.task.to_string(),
                    line.state.into(),
                    line.attempts.to_string(),
                    or_dash(line.seconds.map(text::seconds)),
                    or_dash(line.cpu_seconds.map(text::seconds)),
                    or_dash(line.peak_memory.map(text::bytes)),
                    or_dash(line.worker),
                    or_dash(line.cause.as_ref().map(|cause| text::shortened(cause, 60))),
                    text::input(&task.input),
                ]
            })?)
        })?;
        Ok(listing.finish()?)
    }
}
