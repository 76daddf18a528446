//! Reads a job's tasks a page at a time, with their inputs, results, output and files.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use oarsman_model::client::{Query, ResultPage, RunningTask};
use oarsman_model::{
    Captured, Chunk, JobId, OutputPlace, Rows, Span, TaskIndex, TaskResult, TaskSet, TaskState, Verdict,
};

use super::ask;
use crate::{Client, Error, Result, Status};

pub struct TaskView<'a> {
    pub task: TaskIndex,
    pub input: Vec<&'a [u8]>,
    pub state: TaskState,
    pub attempts: u32,
    /// Where it runs, or else where its last result came from.
    pub worker: Option<&'a str>,
    pub running: Option<&'a RunningTask>,
    /// Of its last attempt that has one.
    pub result: Option<&'a TaskResult>,
}

impl Client {
    /// The values of the first of `tasks`, as many as fit in one answer.
    pub fn inputs(&mut self, job: JobId, tasks: Span) -> Result<Rows> {
        Ok(ask!(self, Query::Inputs { job, tasks }, Inputs))
    }

    /// The last result of each of the first of `tasks`, in their order.
    pub fn results(&mut self, job: JobId, tasks: Span, with_output: bool) -> Result<ResultPage> {
        Ok(ask!(self, Query::Results { job, tasks, with_output }, Results))
    }

    /// Visits the selected tasks in order. Only `with_output` do results hold the ends of their streams.
    pub fn visit_tasks(
        &mut self,
        status: &Status,
        selection: &TaskSet,
        with_output: bool,
        mut visit: impl FnMut(&mut Self, TaskView) -> Result<()>,
    ) -> Result<()> {
        let (job, progress) = (status.record.id, &status.record.progress);
        let mut next = 0;
        while let Some(first) = selection.first_from(next) {
            let window = first..first.saturating_add(Rows::MAX_ROWS);
            let end = selection.spans_within(window).last().map_or(first + 1, |tasks| tasks.end);
            let page = self.results(job, first..end, with_output)?;
            let inputs = self.inputs(job, first..page.next as TaskIndex)?;
            if inputs.is_empty() {
                return Err(Error::invalid(format!("job {job} has only {} tasks", progress.total)));
            }
            next = first + inputs.len() as TaskIndex;
            let mut results = HashMap::new();
            for (worker, batch) in &page.batches {
                for judged in batch {
                    let tasks = judged.result.tasks();
                    for task in tasks.start.max(first)..tasks.end.min(next) {
                        let latest = results.entry(task).or_insert((worker.as_str(), judged));
                        if latest.1.result.attempt < judged.result.attempt {
                            *latest = (worker.as_str(), judged);
                        }
                    }
                }
            }
            for task in selection.spans_within(first..next).flatten() {
                let last = results.get(&task);
                let has_succeeded = last.is_some_and(|(_, judged)| judged.verdict == Verdict::Succeeded);
                let place = status.running.binary_search_by_key(&task, |it| it.task);
                let running = place.ok().map(|place| &status.running[place]).filter(|_| !has_succeeded);
                let state = match running {
                    Some(_) => TaskState::Running,
                    None if has_succeeded => TaskState::Succeeded,
                    None => progress.state_of(task),
                };
                let result = last.map(|(_, judged)| &judged.result);
                let attempts = running.map(|it| it.attempt).max(result.map(|it| it.attempt));
                let view = TaskView {
                    task,
                    input: inputs.row((task - first) as usize).collect(),
                    state,
                    attempts: attempts.unwrap_or(0).max(progress.attempts.get(task)),
                    worker: running.map(|it| it.worker.as_str()).or(last.map(|(worker, _)| *worker)),
                    running,
                    result,
                };
                visit(self, view)?;
            }
        }
        Ok(())
    }

    /// The first stored chunk of a stream at or after `place`.
    pub fn chunk(&mut self, job: JobId, place: OutputPlace) -> Result<Option<Chunk>> {
        Ok(ask!(self, Query::Output { job, place }, Chunk))
    }

    /// Gives `write` one stream of a result, and returns how many bytes of it were not kept.
    pub fn replay(
        &mut self,
        job: JobId,
        start: OutputPlace,
        captured: &Captured,
        mut write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<u64> {
        captured.replay(start, |place| self.chunk(job, place), |bytes| Ok(write(bytes)?))
    }

    /// Writes those files of a result that the head still holds into `folder`, and returns their number.
    pub fn fetch(&mut self, job: JobId, result: &TaskResult, folder: &Path) -> Result<usize> {
        Ok(oarsman_node::delivery::deliver(folder, result, |place| {
            self.chunk(job, place).map_err(io::Error::other)
        })?)
    }
}
