//! `oarsman report`: one pass over a job's attempts gives its figures and its timeline.

mod attempts;
mod figures;
mod histogram;
mod lanes;
mod page;
mod timeline;

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use oarsman::{Client, Directory, Error, Result, Status};
use oarsman_model::JobId;

use crate::{text, values};
pub use figures::Figures;
use figures::Sums;
use timeline::Timeline;

#[derive(Args)]
pub struct Report {
    /// [default: the latest job started from this folder]
    job: Option<JobId>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write each attempt to this file, as a Chrome trace that ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
}

impl Report {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let job = values::job_or_latest(self.job, directory)?;
        let mut client = directory.client_of(job);
        let status = client.status(job)?;
        let create = |path: &PathBuf| {
            Timeline::create(path, status.record.submitted_at * 1000)
                .map_err(|error| Error::invalid(format!("--timeline: {error}")))
        };
        let mut timeline = self.timeline.as_ref().map(create).transpose()?;
        let figures = sum_up(&mut client, &status, &mut timeline)?;
        timeline.map(Timeline::finish).transpose()?;
        let mut out = text::stdout();
        if self.json { text::write_json(&mut out, &figures) } else { page::write(&mut out, &figures) }?;
        Ok(out.flush()?)
    }
}

pub fn figures_of(client: &mut Client, job: JobId) -> Result<Figures> {
    let status = client.status(job)?;
    sum_up(client, &status, &mut None)
}

fn sum_up(client: &mut Client, status: &Status, timeline: &mut Option<Timeline>) -> Result<Figures> {
    let mut sums = Sums::default();
    attempts::visit(client, status, |attempt| {
        let place = sums.add(&attempt);
        Ok(timeline.iter_mut().try_for_each(|timeline| timeline.add(&attempt, &place))?)
    })?;
    Ok(sums.into_figures(status))
}
