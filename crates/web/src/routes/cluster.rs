//! Workers.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oarsman::lines::WorkerLine;
use oarsman::model::client::{Command, Steering};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{Caller, Outcome, Path};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Drain,
    Disable,
    Enable,
}

/// Workers and relays, by name; `parent` makes a tree of them
#[utoipa::path(get, path = "/api/v1/workers", responses((status = 200, body = Vec<WorkerLine<'static>>)))]
pub async fn list_workers(caller: Caller) -> Outcome<Response> {
    let list = caller.ask(|client| {
        let mut workers = client.workers()?;
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Json(workers.iter().map(WorkerLine::from).collect::<Vec<_>>()).into_response())
    });
    list.await
}

/// Let a worker finish and leave, give it no work, or give it work again
#[utoipa::path(
    post, path = "/api/v1/workers/{name}/{action}",
    params(("name" = String, Path), ("action" = inline(Action), Path)), responses((status = 204)),
)]
pub async fn steer_worker(
    caller: Caller,
    Path((worker, action)): Path<(String, Action)>,
) -> Outcome<StatusCode> {
    let action = match action {
        Action::Drain => Steering::Drain,
        Action::Disable => Steering::Disable,
        Action::Enable => Steering::Enable,
    };
    caller.ask(move |client| Ok(client.order(Command::Steer { worker, action })?)).await?;
    Ok(StatusCode::NO_CONTENT)
}
