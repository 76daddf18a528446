//! A job's tasks: a page at a time, or each as it ends.

use std::time::{Duration, Instant};

use axum::Json;
use axum::response::Response;
use oarsman::lines::{LogLine, TaskLine};
use oarsman::model::{JobId, Rows, TaskIndex, TaskSet, Verdict, only};
use oarsman::{Client, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::extract::Query;
use crate::stream::{self, Source};
use crate::{Caller, Outcome, Path};

/// Tasks that lie far apart each cost a read of their own, so a page of them ends early.
const TIME_FOR_A_PAGE: Duration = Duration::from_millis(40);
const RESULTS_IN_A_PIECE: usize = 512;

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Waiting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TaskChoice {
    /// The first task, counted from 1; the `next` of the page before.
    from: Option<u32>,
    /// At most 1000; 100 by default.
    limit: Option<u32>,
    #[param(inline)]
    state: Option<State>,
    /// Add `stdout`, `stderr` and `is_partial`, with the ends of what each task wrote.
    output: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct TaskPage {
    #[schema(value_type = Vec<TaskLine<'static>>)]
    tasks: Vec<Value>,
    /// Null on the last page. Any page may have fewer tasks than were asked for.
    next: Option<u32>,
}

struct Results {
    job: JobId,
    position: u64,
    is_last: bool,
    /// Those of the last page of results that are still to be sent.
    due: Option<(Status, TaskSet)>,
}

/// A page of a job's tasks
#[utoipa::path(
    get, path = "/api/v1/jobs/{job}/tasks", params(("job" = String, Path), TaskChoice), responses((status = 200, body = TaskPage)),
)]
pub async fn list_tasks(
    caller: Caller,
    path: Path<String>,
    Query(choice): Query<TaskChoice>,
) -> Outcome<Json<TaskPage>> {
    caller.ask(move |client| page(client, path.job()?, &choice)).await.map(Json)
}

fn page(client: &mut Client, job: JobId, choice: &TaskChoice) -> Outcome<TaskPage> {
    let (started, status) = (Instant::now(), client.status(job)?);
    let (chosen, with_output) = (in_state(&status, choice.state), choice.output.unwrap_or(false));
    let limit = choice.limit.unwrap_or(100).clamp(1, 1000) as usize;
    let (mut tasks, mut next) = (Vec::new(), chosen.first_from(choice.from.unwrap_or(1).saturating_sub(1)));
    while let Some(first) = next
        && (tasks.is_empty() || (tasks.len() < limit && started.elapsed() < TIME_FOR_A_PAGE))
    {
        let near = neighbours(&chosen, first, limit - tasks.len());
        client.visit_tasks(&status, &near, with_output, |_, task| {
            let line = match with_output {
                true => serde_json::to_value(LogLine::of_ends(&task)),
                false => serde_json::to_value(TaskLine::from(&task)),
            };
            line.map(|line| tasks.push(line)).map_err(oarsman::Error::engine)
        })?;
        next = near.last().and_then(|last| chosen.first_from(last + 1));
    }
    Ok(TaskPage { tasks, next: next.map(|task| task + 1) })
}

/// As many from `first` on as one read of the ledger gives.
fn neighbours(tasks: &TaskSet, first: TaskIndex, most: usize) -> TaskSet {
    tasks.iter_from(first).take(most).take_while(|task| task - first < Rows::MAX_ROWS).map(only).collect()
}

fn in_state(status: &Status, state: Option<State>) -> TaskSet {
    let progress = &status.record.progress;
    let running: TaskSet = status.running.iter().map(|it| only(it.task)).collect();
    let without = |mut tasks: TaskSet, others: &[&TaskSet]| {
        others.iter().for_each(|others| tasks.remove_all(others));
        tasks
    };
    match state {
        None => (0..progress.total).into(),
        Some(State::Waiting) => without(progress.unfinished.clone(), &[&running]),
        Some(State::Running) => running,
        Some(State::Succeeded) => without(
            (0..progress.total).into(),
            &[&progress.unfinished, &progress.failed, &progress.cancelled, &progress.skipped],
        ),
        Some(State::Failed) => progress.failed.clone(),
        Some(State::Cancelled) => progress.cancelled.clone(),
        Some(State::Skipped) => progress.skipped.clone(),
    }
}

/// A line for each task that succeeds or fails, from the first on and until the job ends
#[utoipa::path(
    get, path = "/api/v1/jobs/{job}/results", params(("job" = String, Path)),
    responses((status = 200, content_type = "application/x-ndjson", body = LogLine<'static>)),
)]
pub async fn stream_results(caller: Caller, path: Path<String>) -> Outcome<Response> {
    let job = caller.ask(move |client| Ok(client.job(path.job()?)?.id)).await?;
    Ok(stream::respond(
        caller,
        "application/x-ndjson",
        Results { job, position: 0, is_last: false, due: None },
    ))
}

impl Source for Results {
    fn next_piece(&mut self, client: &mut Client) -> Outcome<Option<Vec<u8>>> {
        let (status, mut due) = match self.due.take() {
            Some(due) => due,
            None if self.is_last => return Ok(None),
            None => {
                let page = client.follow(self.job, self.position)?;
                (self.position, self.is_last) = (page.next, page.is_last);
                let results = page.batches.iter().flat_map(|(_, results)| results);
                let ended = results.filter(|it| matches!(it.verdict, Verdict::Succeeded | Verdict::Failed));
                (client.status(self.job)?, ended.map(|it| it.result.tasks()).collect())
            }
        };
        let Some(first) = due.first() else { return Ok((!self.is_last).then(Vec::new)) };
        let (near, mut lines) = (neighbours(&due, first, RESULTS_IN_A_PIECE), Vec::new());
        client.visit_tasks(&status, &near, true, |_, task| {
            serde_json::to_writer(&mut lines, &LogLine::of_ends(&task)).map_err(oarsman::Error::engine)?;
            lines.push(b'\n');
            Ok(())
        })?;
        due.remove_all(&near);
        self.due = (!due.is_empty()).then_some((status, due));
        Ok(Some(lines))
    }
}
