//! `oarsman add`, `seal` and `cancel`: changes to a job that is under way.

use std::ffi::OsString;

use clap::Args;
use oarsman::{Directory, Error, Result};
use oarsman_model::{Intake, JobId, Source};

use super::submit::send_inputs;
use crate::job::{Feed, SourceOptions};
use crate::text::{self, say};
use crate::values::Selection;

#[derive(Args)]
pub struct Add {
    job: JobId,
    /// ::: groups of inputs, as for `run`
    #[arg(trailing_var_arg = true, value_name = "::: INPUTS")]
    groups: Vec<OsString>,
    /// Seal the job after these
    #[arg(long)]
    seal: bool,
    #[command(flatten)]
    sources: SourceOptions,
}

#[derive(Args)]
pub struct Seal {
    job: JobId,
}

#[derive(Args)]
pub struct Cancel {
    /// JOB, JOB:TASK or JOB:FIRST..LAST
    #[arg(required = true, value_name = "JOB[:TASK]")]
    selections: Vec<Selection>,
}

impl Add {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let (job, mut client) = (self.job, directory.client_of(self.job));
        let record = client.job(job)?;
        let (spec, inputs) = (&record.spec, &record.spec.inputs);
        if record.progress.intake != Intake::Open
            || matches!(job, JobId::Run(_))
            || !matches!(inputs.sources[..], [Source::List { .. }])
        {
            return Err(Error::invalid(format!("job {job} is not open"))
                .with_help("`oarsman submit --open` makes a job that takes more inputs"));
        }
        if spec.template().is_some_and(|it| it.takes_shell_lines()) != self.sources.commands.is_some() {
            return Err(Error::invalid("--commands must be given to both `submit` and `add`, or to neither"));
        }
        let feed = Feed::open(&self.sources.with_groups(self.groups, inputs.columns.clone()))?.leaving_open();
        let added = feed.inputs();
        if added.width() != inputs.width() {
            return Err(Error::invalid(format!(
                "a task of job {job} takes {}, and these have {}",
                text::count(inputs.width() as u64, "value"),
                added.width()
            )));
        }
        if !added.columns.is_empty() && !inputs.columns.is_empty() && added.columns != inputs.columns {
            return Err(Error::invalid(format!(
                "job {job} has the columns {}, and this table {}",
                inputs.columns.join(", "),
                added.columns.join(", ")
            )));
        }
        let mut next_task = record.progress.total;
        let sent = send_inputs(&mut client, job, spec, None, feed, &mut next_task, |_| Intake::Open);
        let added = text::count(next_task - record.progress.total, "task");
        sent.map_err(|error| error.about(format!("after {added} had been added")))?;
        say!("added {added} to job {job}");
        if self.seal { client.add(job, Vec::new(), Intake::Sealed) } else { Ok(()) }
    }
}

impl Seal {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        directory.client_of(self.job).seal(self.job)
    }
}

impl Cancel {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        self.selections.into_iter().try_for_each(|selection| {
            let job = selection.job(directory)?;
            directory.client_of(job).cancel(job, selection.tasks)
        })
    }
}
