//! Follows a function job's results, and tells of each task once.

use std::time::{Duration, Instant};

use oarsman_model::client::Store;
use oarsman_model::{Halt, JobRecord, Judged, Span, Stream, TaskIndex, TaskResult, TaskSet, Verdict};

use super::FunctionJob;
use crate::{Error, Result};

const TRIM_EVERY: Duration = Duration::from_secs(1);
const CANCELLATION_CHECK: Duration = Duration::from_millis(500);
const LAST_LINES: usize = 5;

pub struct Collector {
    job: FunctionJob,
    position: u64,
    is_over: bool,
    delivered: TaskSet,
    checked: Instant,
    trimmed: (Instant, TaskIndex),
}

/// How consecutive tasks ended. [`Collector::value_of`] reads a result's value.
pub enum Delivery {
    Succeeded(TaskResult),
    Failed(TaskResult),
    Cancelled(Span),
}

impl Delivery {
    pub fn tasks(&self) -> Span {
        match self {
            Self::Succeeded(result) | Self::Failed(result) => result.tasks(),
            Self::Cancelled(tasks) => tasks.clone(),
        }
    }

    /// Why a task failed, with its last words if its process died.
    pub fn cause(result: &TaskResult) -> String {
        let stderr = String::from_utf8_lossy(&result.stderr.tail);
        let has_died = !matches!(result.outcome, oarsman_model::Outcome::Raised(_));
        let lines: Vec<&str> = stderr.lines().filter(|line| has_died && !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(LAST_LINES)..]
            .iter()
            .fold(result.outcome.to_string(), |cause, line| cause + "\n  | " + line)
    }
}

impl Collector {
    pub(super) fn new(job: FunctionJob) -> Self {
        let now = Instant::now();
        Self {
            job,
            position: 0,
            is_over: false,
            delivered: TaskSet::default(),
            checked: now,
            trimmed: (now, 0),
        }
    }

    /// Waits up to a second for durable results; None after the last. `print` gets what the tasks printed.
    pub fn next(&mut self, mut print: impl FnMut(Stream, &[u8])) -> Result<Option<Vec<Delivery>>> {
        if self.is_over {
            return Ok(None);
        }
        let (id, mut deliveries, mut record) = (self.job.id, Vec::new(), None);
        let page = self
            .job
            .client
            .follow(id, self.position)
            .map_err(|error| self.job.check().err().unwrap_or(error))?;
        let is_caught_up = page.is_last || page.batches.is_empty();
        (self.position, self.is_over) = (page.next, page.is_last);
        for Judged { result, verdict } in page.batches.into_iter().flat_map(|(_, results)| results) {
            for (stream, captured) in result.printed().into_iter().filter(|(_, captured)| captured.len > 0) {
                self.job.client.replay(id, result.start_of(stream), captured, |bytes| {
                    print(stream, bytes);
                    Ok(())
                })?;
            }
            match verdict {
                _ if self.delivered.contains_all(result.tasks()) => continue,
                Verdict::Succeeded => deliveries.push(Delivery::Succeeded(result)),
                Verdict::Failed if self.is_last_word(&result, &mut record)? => {
                    deliveries.push(Delivery::Failed(result))
                }
                _ => continue,
            }
            deliveries.last().into_iter().for_each(|delivery| self.delivered.insert(delivery.tasks()));
        }
        if is_caught_up && (page.is_last || self.checked.elapsed() >= CANCELLATION_CHECK) {
            self.job.check()?;
            self.checked = Instant::now();
            deliveries.extend(self.newly_cancelled()?.spans().map(Delivery::Cancelled));
        }
        Ok(Some(deliveries))
    }

    /// A named job keeps the failures that were tried again later.
    fn is_last_word(&mut self, failure: &TaskResult, record: &mut Option<JobRecord>) -> Result<bool> {
        if self.job.is_transient {
            return Ok(true);
        }
        let progress = &match record {
            Some(record) => record,
            None => record.insert(self.job.client.job(self.job.id)?),
        }
        .progress;
        Ok(progress.failed.contains(failure.task) && progress.attempts.get(failure.task) == failure.attempt)
    }

    fn newly_cancelled(&mut self) -> Result<TaskSet> {
        let progress = self.job.client.job(self.job.id)?.progress;
        if let Some(halt @ Halt::SetupFailed(_)) = progress.halt {
            return Err(Error::engine(format!("the job stopped because {halt}")));
        }
        let mut cancelled = progress.cancelled;
        progress.held.values().chain([&self.delivered]).for_each(|tasks| cancelled.remove_all(tasks));
        self.delivered.insert_all(&cancelled);
        Ok(cancelled)
    }

    /// Gives `write` what the runner sent with a result. A value that the caller has dropped is read again.
    pub fn value_of(
        &mut self,
        result: &TaskResult,
        write: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> Result<()> {
        let (id, lost) = (self.job.id, || {
            Error::engine(format!("the value of task {} is not in the ledger", result.task + 1))
        });
        let mut stored = None;
        if result.value.len > 0 && result.value.tail.is_empty() {
            let results = self
                .job
                .client
                .results(id, result.task..result.task + 1, true)?
                .batches
                .into_iter()
                .flat_map(|(_, results)| results);
            stored = Some(
                results
                    .map(|it| it.result)
                    .find(|it| (it.task, it.attempt) == (result.task, result.attempt))
                    .ok_or_else(lost)?,
            );
        }
        let result = stored.as_ref().unwrap_or(result);
        if self.job.client.replay(id, result.start_of(Stream::VALUE), &result.value, write)? > 0 {
            Err(lost())
        } else {
            Ok(())
        }
    }

    /// The first task that has not been told of.
    pub fn first_pending(&self) -> TaskIndex {
        self.delivered
            .first_span(TaskIndex::MAX)
            .filter(|tasks| tasks.start == 0)
            .map_or(0, |tasks| tasks.end)
    }

    /// Lets an unnamed job delete what it has stored for earlier tasks, so that an endless map fills no disk.
    pub fn release(&mut self, before: impl FnOnce(&Self) -> TaskIndex) -> Result<()> {
        if !self.job.is_transient || self.trimmed.0.elapsed() < TRIM_EVERY {
            return Ok(());
        }
        self.delivered.compact();
        let before = before(self);
        if std::mem::replace(&mut self.trimmed, (Instant::now(), before)).1 < before {
            self.job.client.order(Store::Trim { job: self.job.id, before })?;
        }
        Ok(())
    }
}
