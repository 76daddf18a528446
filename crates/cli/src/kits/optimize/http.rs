//! The optimize kit over HTTP.

use oarsman::lines::Event;
use oarsman_model::client::Role::Kits;
use oarsman_web::kits::{FileName, KitCall};
use oarsman_web::{Accepted, Caller, Form, Outcome, Routes};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::kits::vet;

/// The fields mean what the options of `oarsman optimize tsp` do.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TourJob {
    file: FileName,
    decimals: Option<u32>,
    /// In seconds. Keep it below the limit for kit jobs, which leaves no answer.
    time_limit: Option<f64>,
    upper_bound: Option<f64>,
}

/// The fields mean what the options of `oarsman optimize flowshop` do.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ScheduleJob {
    file: FileName,
    instance: Option<u32>,
    time_limit: Option<f64>,
    upper_bound: Option<f64>,
}

pub fn routes() -> Routes {
    Routes::default().with(Kits, routes!(start_tour)).with(Kits, routes!(start_schedule))
}

/// Start a kit job that finds the cheapest round trip
#[utoipa::path(post, path = "/api/v1/optimize/tsp", request_body = TourJob, responses((status = 201, body = Event)))]
async fn start_tour(caller: Caller, Form(job): Form<TourJob>) -> Outcome<Accepted> {
    let call = KitCall::new("optimize tsp").files("", [job.file]).output("out", "solution.tour");
    let call = call.value("time-limit", job.time_limit).value("upper-bound", job.upper_bound);
    call.value("decimals", job.decimals).start(caller, vet).await
}

/// Start a kit job that finds the best order of a flow shop's jobs
#[utoipa::path(post, path = "/api/v1/optimize/flowshop", request_body = ScheduleJob, responses((status = 201, body = Event)))]
async fn start_schedule(caller: Caller, Form(job): Form<ScheduleJob>) -> Outcome<Accepted> {
    let call = KitCall::new("optimize flowshop").files("", [job.file]).output("out", "solution.csv");
    let call = call.value("time-limit", job.time_limit).value("upper-bound", job.upper_bound);
    call.value("instance", job.instance).start(caller, vet).await
}
