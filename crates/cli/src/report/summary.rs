//! The closing words on a job: how its tasks ended, why they failed, and what to do next.

use std::process::ExitCode;
use std::time::Duration;

use oarsman::lines::{self, cut_off};
use oarsman::{Client, Result, Status, TaskView};
use oarsman_model::{Halt, Intake, JobId, Progress, only, task_number};

use crate::text::{self, say};

const FAILURES_SHOWN: usize = 20;
const LAST_LINES: usize = 3;
const LONGEST_LINE: usize = 300;

/// "3 of 5 tasks succeeded, 1 failed, 1 to do"
pub fn tally(progress: &Progress) -> String {
    if progress.succeeded() == progress.total {
        return format!("{} succeeded", text::count(progress.total, "task"));
    }
    let others = [
        (&progress.failed, "failed"),
        (&progress.cancelled, "cancelled"),
        (&progress.skipped, "skipped"),
        (&progress.unfinished, "to do"),
    ];
    let others = others
        .into_iter()
        .filter(|(tasks, _)| !tasks.is_empty())
        .map(|(tasks, state)| format!(", {} {state}", tasks.len()));
    format!(
        "{} of {} succeeded{}",
        progress.succeeded(),
        text::count(progress.total, "task"),
        others.collect::<String>()
    )
}

pub fn remark(progress: &Progress) -> Option<String> {
    lines::remark(progress).map(|remark| text::printable(&remark))
}

/// Names the parents that kept tasks from running.
pub fn why_skipped(client: &mut Client, status: &Status) -> Result<Vec<String>> {
    let (spec, progress) = (&status.record.spec, &status.record.progress);
    if progress.skipped.is_empty() {
        return Ok(Vec::new());
    }
    let mut reasons = Vec::new();
    for (place, id) in spec.parents().enumerate() {
        let parent = match client.job(id) {
            Err(error) if error.kind == oarsman::ErrorKind::NoSuchJob => continue,
            parent => parent?.progress,
        };
        if parent.succeeded() + parent.unfinished.len() < parent.total
            || (parent.has_ended() && !parent.has_succeeded())
        {
            reasons.push(format!("it depends on job {id}, where {}", tally(&parent)));
        } else if place >= spec.after.len() && parent.total < progress.total {
            reasons
                .push(format!("it follows job {id}, which has only {}", text::count(parent.total, "task")));
        }
    }
    Ok(reasons)
}

/// For a run that was stopped before its job ended.
pub fn interruption(job: JobId, progress: &Progress) -> String {
    if progress.intake == Intake::Loading {
        return format!("job {job} was interrupted before its inputs were stored, and ran nothing");
    }
    let mut lines = vec![format!("job {job} was interrupted: {}", tally(progress))];
    lines.extend((progress.intake != Intake::Sealed).then(|| cut_off(progress)));
    lines.push(format!("go on with: oarsman resume {job}"));
    lines.join("\n")
}

/// For a job that has ended. Returns the exit status that it earns.
pub fn conclude(
    client: &mut Client,
    job: JobId,
    elapsed: Option<Duration>,
    is_quiet: bool,
) -> Result<ExitCode> {
    let status = client.status(job)?;
    let progress = &status.record.progress;
    if !is_quiet {
        describe_failures(client, &status)?;
        say!(
            "job {job}: {}{}",
            tally(progress),
            elapsed.map(|time| format!(", in {}", text::duration(time))).unwrap_or_default()
        );
        remark(progress).inspect(|remark| say!("{remark}"));
        if !progress.failed.is_empty() {
            say!("see their output: oarsman logs {job} --failed");
            say!("retry them:       oarsman resume {job} --failed");
        } else if !progress.cancelled.is_empty() && progress.halt != Some(Halt::Cancelled) {
            say!("run the rest: oarsman resume {job}");
        }
    }
    Ok(if progress.has_succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe_failures(client: &mut Client, status: &Status) -> Result<()> {
    let failed = &status.record.progress.failed;
    client.visit_tasks(
        status,
        &failed.iter().take(FAILURES_SHOWN).map(only).collect(),
        true,
        |_, task| {
            say!("{}", heading(&task));
            let stderr = String::from_utf8_lossy(task.result.map_or(&[], |result| &result.stderr.tail));
            let lines: Vec<&str> =
                stderr.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
            for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
                say!("  | {}", text::printable(&text::shortened(&line.replace('\t', "  "), LONGEST_LINE)));
            }
            Ok(())
        },
    )?;
    if let Some(more @ 1..) = (failed.len() as usize).checked_sub(FAILURES_SHOWN) {
        say!("and {more} more, which `oarsman tasks {} --failed` lists", status.record.id);
    }
    Ok(())
}

/// "task 3 (b.csv) failed: exit status 1"
pub fn heading(task: &TaskView) -> String {
    let input = if task.input.is_empty() {
        String::new()
    } else {
        format!(" ({})", text::shortened(&text::input(&task.input), LONGEST_LINE))
    };
    let attempts =
        if task.attempts > 1 { format!(" after {} attempts", task.attempts) } else { String::new() };
    let cause = task
        .result
        .map(|result| format!(": {}", text::printable(&result.outcome.to_string())))
        .unwrap_or_default();
    format!("task {}{input} {}{attempts}{cause}", task_number(task.task), task.state.name())
}
