//! What differs between batch systems: the commands to give, and how to read their answers.

mod htcondor;
mod lsf;
mod pbs;
mod sge;
mod shell;
mod slurm;
#[cfg(test)]
pub mod testing;

use oarsman_model::site::{Allocation, Listed, Site, Trouble, Via};

use crate::host::Answer;

/// Commands are lines for `/bin/sh` on the login host.
pub trait System: Sync {
    /// The programs that it needs.
    fn commands(&self) -> &'static [&'static str];

    /// Native options that would rename, multiply or hide our batch jobs.
    fn reserved(&self) -> &'static [&'static str];

    fn check(&self, _site: &Site) -> Result<(), String> {
        Ok(())
    }

    fn spans_nodes(&self) -> bool {
        false
    }

    /// Lines of the batch script that run `start` once on each of several nodes, and wait for all.
    fn on_each_node(&self, _allocation: &Allocation, start: &str) -> String {
        format!("exec {start}")
    }

    /// Lines that run on each node before the prologue.
    fn node_setup(&self, _allocation: &Allocation) -> String {
        String::new()
    }

    /// Submits `TAG.job` from the current folder.
    fn submit(&self, allocation: &Allocation) -> String;

    /// The new batch job's id, if this line of a submission's output gives it.
    fn id<'a>(&self, line: &'a str) -> Option<&'a str>;

    fn phrases(&self) -> Phrases;

    /// `folder` is a shell word for the head's private folder.
    fn list(&self, folder: &str) -> String;

    /// The batch jobs that have not ended. Silence is never an empty list: the answer must show that the
    /// scheduler gave it.
    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>>;

    fn cancel(&self, ids: &[String]) -> String;
}

/// In lower case, by which a failed submission is judged. With none of them, it is refused for good.
#[derive(Default)]
pub struct Phrases {
    /// The request may have arrived.
    pub unknown: &'static [&'static str],
    pub temporary: &'static [&'static str],
}

pub fn of(via: Via) -> &'static dyn System {
    match via {
        Via::Slurm => &slurm::Slurm,
        Via::Pbs => &pbs::Pbs,
        Via::Sge => &sge::Sge,
        Via::Lsf => &lsf::Lsf,
        Via::Htcondor => &htcondor::Htcondor,
        Via::Shell => &shell::Shell,
    }
}

pub fn submitted(system: &dyn System, answer: &Answer) -> Result<String, Trouble> {
    let id = answer.stdout.lines().rev().find_map(|line| system.id(line.trim()));
    if let (0, Some(id)) = (answer.status, id) {
        return Ok(id.into());
    }
    let said = format!("{} {}", answer.stdout, answer.stderr).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    // Not every status above 128 is a signal: PBS and LSF use those for refusals.
    let was_killed =
        matches!(answer.status - 128, libc::SIGABRT | libc::SIGKILL | libc::SIGSEGV | libc::SIGTERM);
    let is_unclear = answer.status == 0 || id.is_some() || was_killed || said.trim().is_empty();
    let Phrases { unknown, temporary } = system.phrases();
    Err(if is_unclear || says(unknown) || says(&["timed out", "connection reset", "broken pipe"]) {
        Trouble::Unknown(answer.words())
    } else if says(temporary) || says(&["temporarily", "try again", "connection refused", "no space left"]) {
        Trouble::Temporary(answer.words())
    } else {
        Trouble::Permanent(answer.words())
    })
}

pub fn listed(system: &dyn System, answer: &Answer) -> Result<Vec<Listed>, Trouble> {
    const NOT_FOUND: i32 = 127;
    system.jobs(answer).ok_or_else(|| match answer.status {
        NOT_FOUND => Trouble::Permanent(answer.words()),
        _ => Trouble::Unknown(answer.words()),
    })
}

pub fn mebibytes(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

fn minutes(allocation: &Allocation) -> u64 {
    allocation.time.as_secs().div_ceil(60)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The site's native options, each with a space before it.
fn native(site: &Site) -> String {
    site.access.native.iter().map(|option| format!(" {}", crate::script::quote(option))).collect()
}

/// The lines after `header`, if the command succeeded and printed it.
fn rows<'a>(answer: &'a Answer, header: &str) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    let mut lines = answer.stdout.lines().map(str::trim).filter(|line| !line.is_empty());
    (answer.status == 0 && lines.any(|line| line.starts_with(header))).then_some(lines)
}

/// The XML document with this root, without what a site's wrapper script prints around it.
fn xml<'a>(answer: &'a Answer, root: &str) -> Option<roxmltree::Document<'a>> {
    let (text, close) = (&answer.stdout, format!("</{root}>"));
    let span = text.find(&format!("<{root}"))?..text.rfind(&close)? + close.len();
    roxmltree::Document::parse(text.get(span)?).ok().filter(|_| answer.status == 0)
}
