//! `oarsman status` and `oarsman jobs`.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use clap::Args;
use oarsman::{Directory, JobState, Result, Status};
use oarsman_model::{Intake, JobId};
use serde::Serialize;

use super::summary;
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

#[derive(Serialize)]
pub struct StatusLine {
    id: String,
    state: &'static str,
    total: u32,
    succeeded: u32,
    failed: u32,
    cancelled: u32,
    skipped: u32,
    running: usize,
    waiting: u32,
    name: Option<String>,
    command: String,
    folder: String,
    submitted: String,
    seconds: f64,
    seconds_left: Option<f64>,
    cpu_seconds: f64,
    peak_memory: u64,
    remark: Option<String>,
}

impl From<&Status> for StatusLine {
    fn from(status: &Status) -> Self {
        let (record, progress) = (&status.record, &status.record.progress);
        Self {
            id: record.id.to_string(),
            state: status.state_name(),
            total: progress.total,
            succeeded: progress.succeeded(),
            failed: progress.failed.len(),
            cancelled: progress.cancelled.len(),
            skipped: progress.skipped.len(),
            running: status.running.len(),
            waiting: status.waiting(),
            name: record.spec.name.clone(),
            command: record.spec.label(),
            folder: String::from_utf8_lossy(&record.spec.folder).into(),
            submitted: humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_millis(record.submitted_at),
            )
            .to_string(),
            seconds: status.elapsed().as_secs_f64(),
            seconds_left: status.time_left.map(|time| time.as_secs_f64()),
            cpu_seconds: progress.spent.cpu_micros as f64 / 1e6,
            peak_memory: progress.spent.peak_kib * 1024,
            remark: summary::remark(progress),
        }
    }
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
        line.remark.iter().try_for_each(|remark| writeln!(out, "  note     {remark}"))?;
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
