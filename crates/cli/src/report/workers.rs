//! `oarsman workers` and `oarsman explain`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use clap::Args;
use oarsman::lines::WorkerLine;
use oarsman::{Client, Directory, JobState, Result};
use oarsman_model::JobId;
use oarsman_model::client::WorkerView;

use super::summary;
use crate::text::{self, Listing, or_dash};
use crate::values;

#[derive(Args)]
pub struct Workers {
    /// Print a JSON object on a line for each worker
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Explain {
    /// [default: the latest job started from this folder]
    job: Option<JobId>,
    /// Print one JSON object, with `reasons`
    #[arg(long)]
    json: bool,
}

impl Workers {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let mut workers = directory.served().workers()?;
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        let mut listing =
            Listing::new(self.json, "NAME\tSTATE\tRUNNING\tSPEED\tLOAD\tFREE\tTIME LEFT\tOFFERS")?;
        for (twig, worker) in as_tree(&workers) {
            listing.push(&WorkerLine::from(worker), |line| {
                vec![
                    format!("{twig}{}", line.name),
                    line.state.into(),
                    line.running.to_string(),
                    format!("{:.2}", line.speed),
                    format!("{:.1}", line.load),
                    text::bytes(line.free_memory),
                    or_dash(line.seconds_left.map(text::seconds)),
                    worker.capacity.to_string(),
                ]
            })?;
        }
        Ok(listing.finish()?)
    }
}

/// Each relay is followed by its children, and each worker has the lines to draw before its name.
fn as_tree(workers: &[WorkerView]) -> Vec<(String, &WorkerView)> {
    let relays: BTreeSet<&str> = workers.iter().filter(|it| it.is_relay).map(|it| it.name.as_str()).collect();
    let mut children: BTreeMap<Option<&str>, Vec<&WorkerView>> = BTreeMap::new();
    for worker in workers {
        children
            .entry(worker.parent.as_deref().filter(|name| relays.contains(name)))
            .or_default()
            .push(worker);
    }
    let mut lines = Vec::new();
    // Names need not be unique, so some may not lead back to the head.
    while let Some((_, roots)) = children.pop_first() {
        let mut stack: Vec<_> =
            roots.into_iter().rev().map(|worker| (String::new(), String::new(), worker)).collect();
        while let Some((twig, stem, worker)) = stack.pop() {
            let below = worker.is_relay.then(|| children.remove(&Some(worker.name.as_str()))).flatten();
            for (place, child) in below.into_iter().flatten().rev().enumerate() {
                let (fork, rest) = if place == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
                stack.push((format!("{stem}{fork}"), format!("{stem}{rest}"), child));
            }
            lines.push((twig, worker));
        }
    }
    lines
}

impl Explain {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let job = values::job_or_latest(self.job, directory)?;
        let reasons = reasons(&mut directory.client_of(job), job)?;
        let mut out = text::stdout();
        if self.json {
            text::write_json(&mut out, &serde_json::json!({ "id": job.to_string(), "reasons": reasons }))?;
        } else {
            reasons.iter().try_for_each(|reason| writeln!(out, "{}", text::printable(reason)))?;
        }
        Ok(out.flush()?)
    }
}

/// Why a job's tasks wait, or how it ended.
pub fn reasons(client: &mut Client, job: JobId) -> Result<Vec<String>> {
    let status = client.status(job)?;
    Ok(match (status.state, job) {
        (JobState::Interrupted, JobId::Run(_)) => {
            vec![format!("it was interrupted; `oarsman resume {job}` goes on")]
        }
        (JobState::Interrupted, JobId::Served(_)) => {
            vec!["no head is running; `oarsman serve` goes on".into()]
        }
        (JobState::Ended, _) => {
            let ending = format!("it has ended: {}", summary::tally(&status.record.progress));
            let skips = summary::why_skipped(client, &status)?;
            [ending].into_iter().chain(summary::remark(&status.record.progress)).chain(skips).collect()
        }
        _ => client.explain(job)?,
    })
}
