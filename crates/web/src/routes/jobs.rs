//! Jobs as wholes.

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use oarsman::lines::Event;
use oarsman::model::client::Command;
use oarsman::model::{Intake, JobId, Page, Rows, Source, Span};
use oarsman::{Client, JobForm, Setting};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{Query, json_bytes};
use crate::{Caller, Form, Outcome, Path, Problem};

pub type Accepted = (StatusCode, Json<Event>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobChoice {
    /// Only jobs older than this one; the `next` of the page before.
    before: Option<String>,
    /// At most 1000; 50 by default.
    limit: Option<u32>,
    /// Only jobs that have not ended.
    active: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct JobPage {
    jobs: Vec<Event>,
    /// Null on the last page.
    next: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoreTasks {
    /// A value for each task, or a list of values if the job's tasks take several.
    inputs: Vec<Setting>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct SomeTasks {
    /// Only this task, counted from 1.
    task: Option<u32>,
    /// With `task`, also those up to this one.
    last: Option<u32>,
}

pub(crate) fn event(client: &mut Client, job: JobId) -> Outcome<Json<Event>> {
    Ok(Json(Event::from(&client.status(job)?)))
}

/// The history of jobs, newest first
#[utoipa::path(get, path = "/api/v1/jobs", params(JobChoice), responses((status = 200, body = JobPage)))]
pub async fn list_jobs(caller: Caller, Query(choice): Query<JobChoice>) -> Outcome<Json<JobPage>> {
    let before = choice.before.map(|id| id.parse()).transpose().map_err(Problem::invalid)?;
    let (limit, only_active) = (choice.limit.unwrap_or(50).clamp(1, 1000), choice.active.unwrap_or(false));
    let page = caller.ask(move |client| {
        let records = client.recent(before, only_active, limit)?;
        let next = records.get(limit as usize - 1).map(|last| last.id.to_string());
        let chosen = records.into_iter().filter(|record| !(only_active && record.progress.has_ended()));
        let jobs =
            chosen.map(|record| Ok(Event::from(&client.status_of(record)?))).collect::<Outcome<_>>()?;
        Ok(JobPage { jobs, next })
    });
    page.await.map(Json)
}

/// How a job stands
#[utoipa::path(get, path = "/api/v1/jobs/{job}", params(("job" = String, Path)), responses((status = 200, body = Event)))]
pub async fn show_job(caller: Caller, path: Path<String>) -> Outcome<Json<Event>> {
    caller.ask(move |client| event(client, path.job()?)).await
}

/// Submit a job, whose command runs as the workers' user
#[utoipa::path(
    post, path = "/api/v1/jobs", request_body = JobForm,
    params(("Idempotency-Key" = Option<String>, Header, description = "The same job with the same key is made once")),
    responses((status = 201, description = "It is durable", body = Event), (status = 200, description = "A repeat", body = Event)),
)]
pub async fn submit_job(caller: Caller, headers: HeaderMap, body: Body) -> Outcome<Accepted> {
    let (json, key) = (json_bytes(body).await?, idempotency_key(&headers));
    let (user, build) = (caller.name.clone(), caller.service.options.build_job);
    let submit = move |client: &mut Client| {
        let (job, is_repeat) = JobForm::from_json(&json)?.submit_once(client, build, &user, &key)?;
        Ok((if is_repeat { StatusCode::OK } else { StatusCode::CREATED }, event(client, job)?))
    };
    caller.ask(submit).await
}

fn idempotency_key(headers: &HeaderMap) -> String {
    let given = headers.get("idempotency-key").filter(|key| !key.is_empty());
    given.map_or_else(oarsman_link::new_token, |key| key.as_bytes().escape_ascii().to_string())
}

/// Add tasks to an open job
#[utoipa::path(
    post, path = "/api/v1/jobs/{job}/tasks", request_body = MoreTasks, responses((status = 200, body = Event)),
    params(("job" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat soon after adds nothing")),
)]
pub async fn add_tasks(
    caller: Caller,
    path: Path<String>,
    headers: HeaderMap,
    Form(more): Form<MoreTasks>,
) -> Outcome<Json<Event>> {
    let (job, user, key) = (path.job()?, caller.name.clone(), idempotency_key(&headers));
    let add = move |client: &mut Client| {
        let record = client.job(job)?;
        let ([Source::List { width }], Intake::Open) =
            (&record.spec.inputs.sources[..], record.progress.intake)
        else {
            return Err(Problem::invalid(format!("job {job} is not open"))
                .with_help("submit one with `\"open\": true`"));
        };
        let (request, pages) =
            (oarsman::request_of(&(user, key, job, &more)), pages(&more.inputs, *width as usize)?);
        client.order(Command::Add { request, job, pages, intake: Intake::Open })?;
        event(client, job)
    };
    caller.ask(add).await
}

fn pages(inputs: &[Setting], width: usize) -> Outcome<Vec<Page>> {
    let mut pages: Vec<Page> = Vec::new();
    for (place, input) in inputs.iter().enumerate() {
        let values = if let Setting::List(values) = input { values } else { std::slice::from_ref(input) };
        let row: Option<Vec<&[u8]>> = values.iter().map(as_argument).collect();
        let fits = |row: &Vec<&[u8]>| {
            row.len() == width && row.iter().map(|it| it.len()).sum::<usize>() <= Rows::MAX_ROW_BYTES
        };
        let row = row.filter(fits).ok_or_else(|| {
            Problem::invalid(format!("inputs[{place}] does not fit a task of this job"))
                .with_help(format!("each takes {width} of text or numbers, below 128 KiB and without NUL"))
        })?;
        if pages.last().is_none_or(|page| page.rows.is_full()) {
            pages.push(Page { source: 0, rows: Rows::new(width) });
        }
        pages.last_mut().expect("one was just added").rows.push_row(row);
    }
    Ok(pages)
}

fn as_argument(value: &Setting) -> Option<&[u8]> {
    let Setting::Text(text) = value else { return None };
    (text.len() <= Rows::MAX_VALUE_BYTES && !text.contains('\0')).then_some(text.as_bytes())
}

/// Say that an open job gets no more tasks
#[utoipa::path(post, path = "/api/v1/jobs/{job}/seal", params(("job" = String, Path)), responses((status = 200, body = Event)))]
pub async fn seal_job(caller: Caller, path: Path<String>) -> Outcome<Json<Event>> {
    change(caller, path.job()?, Client::seal).await
}

/// Stop a job, or some of its tasks
#[utoipa::path(
    post, path = "/api/v1/jobs/{job}/cancel", params(("job" = String, Path), SomeTasks), responses((status = 200, body = Event)),
)]
pub async fn cancel_job(
    caller: Caller,
    path: Path<String>,
    Query(some): Query<SomeTasks>,
) -> Outcome<Json<Event>> {
    let tasks: Option<Span> = match (some.task, some.last.or(some.task)) {
        (None, None) => None,
        (Some(first @ 1..), Some(last)) if first <= last => Some(first - 1..last),
        _ => {
            return Err(Problem::invalid(
                "tasks count from 1, and `last` needs a `task` that is not above it",
            ));
        }
    };
    change(caller, path.job()?, move |client, job| client.cancel(job, tasks)).await
}

/// Run the failed, cancelled and skipped tasks again
#[utoipa::path(post, path = "/api/v1/jobs/{job}/retry", params(("job" = String, Path)), responses((status = 200, body = Event)))]
pub async fn retry_job(caller: Caller, path: Path<String>) -> Outcome<Json<Event>> {
    change(caller, path.job()?, |client, job| client.resume(job, true)).await
}

/// Delete the record and the output of a job that has ended
#[utoipa::path(delete, path = "/api/v1/jobs/{job}", params(("job" = String, Path)), responses((status = 204)))]
pub async fn remove_job(caller: Caller, path: Path<String>) -> Outcome<StatusCode> {
    caller.ask(move |client| Ok(client.order(Command::Remove(path.job()?))?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn change(
    caller: Caller,
    job: JobId,
    act: impl FnOnce(&mut Client, JobId) -> oarsman::Result<()> + Send + 'static,
) -> Outcome<Json<Event>> {
    let change = move |client: &mut Client| {
        act(client, job)?;
        event(client, job)
    };
    caller.ask(change).await
}
