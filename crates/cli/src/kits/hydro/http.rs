//! The hydro kit over HTTP.

use oarsman::lines::Event;
use oarsman_model::client::Role::Kits;
use oarsman_web::kits::{FileName, KitCall};
use oarsman_web::{Accepted, Caller, Form, Outcome, Routes};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::kits::vet;

/// The fields mean what the options of `oarsman hydro process` do.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SurveyJob {
    files: Vec<FileName>,
    #[serde(default)]
    svp: Vec<FileName>,
    tide: Option<FileName>,
    tide_unit: Option<String>,
    tide_utc_offset: Option<f64>,
    vessel: Option<FileName>,
    sonar_depths: Option<bool>,
    resolution: Option<f64>,
    method: Option<String>,
    utm_zone: Option<String>,
    soundings: Option<bool>,
}

pub fn routes() -> Routes {
    Routes::default().with(Kits, routes!(start_survey))
}

/// Start a kit job that turns uploaded sonar lines into a depth grid
#[utoipa::path(post, path = "/api/v1/hydro/process", request_body = SurveyJob, responses((status = 201, body = Event)))]
async fn start_survey(caller: Caller, Form(job): Form<SurveyJob>) -> Outcome<Accepted> {
    let call = KitCall::new("hydro process")
        .files("", job.files)
        .files("svp", job.svp)
        .files("tide", job.tide)
        .files("vessel", job.vessel)
        .output("out", "")
        .value("tide-unit", job.tide_unit)
        .value("tide-utc-offset", job.tide_utc_offset)
        .value("resolution", job.resolution)
        .value("method", job.method)
        .value("utm-zone", job.utm_zone)
        .flag("sonar-depths", job.sonar_depths)
        .flag("soundings", job.soundings);
    call.start(caller, vet).await
}
