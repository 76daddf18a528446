//! `oarsman policy`.

use std::io::Write;

use clap::Args;
use oarsman::{Directory, Result};
use oarsman_model::client::Command;
use oarsman_model::{JobId, PolicyName};

use crate::text;

#[derive(Args)]
pub struct Policy {
    /// auto, fcfs, ljf or cr [default: print the present one]
    policy: Option<PolicyName>,
    /// For this job [default: for all served jobs that name none]
    #[arg(long, value_name = "JOB")]
    job: Option<JobId>,
    /// Print `policy` as JSON
    #[arg(long, conflicts_with = "policy")]
    json: bool,
}

impl Policy {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let mut client = self.job.map_or_else(|| directory.served(), |job| directory.client_of(job));
        let present = match (self.policy, self.job) {
            (Some(policy), job) => return client.order(Command::SetPolicy { job, policy }),
            (None, Some(job)) => client.job(job)?.spec.scheduling.policy,
            (None, None) => client.policy()?,
        };
        let mut out = std::io::stdout();
        Ok(if self.json {
            text::write_json(&mut out, &serde_json::json!({ "policy": present.to_string() }))
        } else {
            writeln!(out, "{present}")
        }?)
    }
}
