//! `oarsman explain` and `oarsman report` over HTTP.

use axum::Json;
use oarsman_model::client::Role::Viewer;
use oarsman_web::{Caller, Outcome, Path, Routes};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::report::{Figures, figures_of, reasons};

#[derive(Serialize, ToSchema)]
struct Explanation {
    id: String,
    reasons: Vec<String>,
}

pub fn routes() -> Routes {
    Routes::default().with(Viewer, routes!(explain_job)).with(Viewer, routes!(report_job))
}

/// Why a job's tasks wait, or how it ended
#[utoipa::path(get, path = "/api/v1/jobs/{job}/explain", params(("job" = String, Path)), responses((status = 200, body = Explanation)))]
async fn explain_job(caller: Caller, path: Path<String>) -> Outcome<Json<Explanation>> {
    let job = path.job()?;
    caller
        .ask(move |client| Ok(Json(Explanation { id: job.to_string(), reasons: reasons(client, job)? })))
        .await
}

/// How well a job used its slots; it reads every attempt
#[utoipa::path(get, path = "/api/v1/jobs/{job}/report", params(("job" = String, Path)), responses((status = 200, body = Figures)))]
async fn report_job(caller: Caller, path: Path<String>) -> Outcome<Json<Figures>> {
    caller.ask_in_turn(move |client| Ok(Json(figures_of(client, path.job()?)?))).await
}
