//! `oarsman status` and `oarsman jobs`.

use std::io::Write;

use clap::Args;
use oarsman::lines::StatusLine;
use oarsman::{Directory, JobState, Result};
use oarsman_model::{Intake, JobId};

use crate::text::{self, Listing, say};
use crate::values;

#[derive(Args)]
pub struct ShowStatus {
    /// [default: the latest job started from this folder]
    job: Option<JobId>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Jobs {
    /// Print a JSON object on a line for each job
    #[arg(long)]
    json: bool,
}

impl ShowStatus {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let job = values::job_or_latest(self.job, directory)?;
        let status = directory.client_of(job).status(job)?;
        let (line, mut out) = (StatusLine::from(&status), text::stdout());
        if self.json {
            text::write_json(&mut out, &line)?;
            return Ok(out.flush()?);
        }
        let name = line.name.as_ref().map(|name| format!(" ({})", text::printable(name))).unwrap_or_default();
        writeln!(out, "job {job}{name}: {}", line.state)?;
        writeln!(
            out,
            "  command  {}\n  folder   {}",
            text::printable(&line.command),
            text::printable(&line.folder)
        )?;
        let counts = [
            (line.succeeded, "succeeded"),
            (line.failed, "failed"),
            (line.cancelled, "cancelled"),
            (line.skipped, "skipped"),
            (line.running as u32, "running"),
            (line.waiting, "waiting"),
        ];
        let counts: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, state)| format!(", {count} {state}"))
            .collect();
        writeln!(out, "  tasks    {} in all{}", line.total, counts.concat())?;
        writeln!(out, "  time     {} from {}", text::seconds(line.seconds), line.submitted)?;
        status
            .time_left
            .iter()
            .try_for_each(|&time| writeln!(out, "  left     about {}", text::duration(time)))?;
        if line.peak_memory > 0 {
            writeln!(
                out,
                "  used     {} of CPU, at most {} in one task",
                text::seconds(line.cpu_seconds),
                text::bytes(line.peak_memory)
            )?;
        }
        line.remark.iter().try_for_each(|remark| writeln!(out, "  note     {}", text::printable(remark)))?;
        match (status.state, job) {
            (JobState::Interrupted, JobId::Run(_)) if status.record.progress.intake == Intake::Loading => {
                writeln!(out, "  note     it stopped before its inputs were stored; run it again")?
            }
            (JobState::Interrupted, JobId::Run(_)) => writeln!(out, "  go on    oarsman resume {job}")?,
            (JobState::Interrupted, JobId::Served(_)) => writeln!(out, "  go on    oarsman serve")?,
            (JobState::Ended, _) if line.failed > 0 => {
                writeln!(out, "  retry    oarsman resume {job} --failed")?
            }
            (JobState::Waiting, _) => writeln!(out, "  why      oarsman explain {job}")?,
            _ => {}
        }
        Ok(out.flush()?)
    }
}

impl Jobs {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let mut listing =
            Listing::new(self.json, "JOB\tSTATE\tSUCCEEDED\tFAILED\tSUBMITTED\tTIME\tNAME OR COMMAND")?;
        let mut unreadable = None;
        directory.visit_jobs(|status| match status {
            Ok(status) => Ok(listing.push(&StatusLine::from(&status), |job| {
                vec![
                    job.id.clone(),
                    job.state.into(),
                    format!("{}/{}", job.succeeded, job.total),
                    job.failed.to_string(),
                    job.submitted.clone(),
                    text::seconds(job.seconds),
                    text::shortened(job.name.as_ref().unwrap_or(&job.command), 60),
                ]
            })?),
            Err(error) => {
                unreadable.replace(error).inspect(|earlier| say!("error: {earlier}"));
                Ok(())
            }
        })?;
        listing.finish()?;
        unreadable.map_or(Ok(()), Err)
    }
}
