//! `oarsman clean`.

use std::time::Duration;

use clap::Args;
use oarsman::{Directory, Error, ErrorKind, JobState, Result, Status};
use oarsman_model::client::Command;
use oarsman_model::{JobId, calendar_millis};

use crate::text::{self, say};
use crate::values;

/// Unless told more, only jobs of `run` that fully succeeded go.
#[derive(Args)]
pub struct Clean {
    /// Delete these jobs, however they ended
    #[arg(value_name = "JOB", conflicts_with_all = ["all", "older_than"])]
    jobs: Vec<JobId>,
    /// Also delete runs that failed or were interrupted, and served jobs that have ended
    #[arg(long)]
    all: bool,
    /// Only jobs that have not changed for so long, such as 30d
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    older_than: Option<Duration>,
    /// Print the ids of the jobs and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Print `removed` and `kept` as JSON
    #[arg(long)]
    json: bool,
}

impl Clean {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let (mut chosen, mut kept) = (self.jobs.clone(), 0u32);
        if !self.dry_run {
            directory.state.remove_abandoned_pools();
        }
        if self.jobs.is_empty() {
            directory.visit_jobs(|status| {
                match status.inspect_err(|error| say!("warning: {error}; it is deleted only if you name it"))
                {
                    Ok(status) if self.chooses(&status) => chosen.push(status.record.id),
                    _ => kept += 1,
                }
                Ok(())
            })?;
        }
        let (mut removed, mut served) = (Vec::new(), directory.served());
        for job in chosen {
            let outcome = match job {
                _ if self.dry_run => Ok(()),
                JobId::Served(_) => served.order(Command::Remove(job)),
                JobId::Run(_) => directory.remove_run(job),
            };
            match outcome {
                Ok(()) => removed.push(job.to_string()),
                Err(Error { kind: ErrorKind::Invalid | ErrorKind::NoSuchJob, .. })
                    if self.jobs.is_empty() =>
                {
                    kept += 1
                }
                Err(error) => return Err(error),
            }
        }
        if self.jobs.is_empty() && !self.dry_run {
            directory.sweep()?;
        }
        let mut out = std::io::stdout();
        if self.json {
            text::write_json(&mut out, &serde_json::json!({ "removed": removed, "kept": kept }))?;
        } else if self.dry_run {
            removed
                .iter()
                .try_for_each(|job| std::io::Write::write_all(&mut out, format!("{job}\n").as_bytes()))?;
        } else {
            let hint = if self.all {
                ""
            } else {
                "; --all also removes those that failed, were interrupted or were served"
            };
            let rest = if kept > 0 { format!(", kept {kept}{hint}") } else { String::new() };
            say!("removed {}{rest}", text::count(removed.len() as u64, "job"));
        }
        Ok(())
    }

    fn chooses(&self, Status { record, state, .. }: &Status) -> bool {
        let age = Duration::from_millis(calendar_millis().saturating_sub(record.changed_at));
        let is_spent = match record.id {
            JobId::Run(_) if self.all => matches!(state, JobState::Ended | JobState::Interrupted),
            JobId::Run(_) => record.progress.has_succeeded(),
            JobId::Served(_) => self.all && *state == JobState::Ended,
        };
        is_spent && self.older_than.is_none_or(|least| age >= least)
    }
}
