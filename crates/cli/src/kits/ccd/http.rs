//! The ccd kit over HTTP.

use oarsman::lines::Event;
use oarsman_model::client::Role::Kits;
use oarsman_web::kits::{FileName, KitCall};
use oarsman_web::{Accepted, Caller, Form, Outcome, Routes};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::kits::vet;

/// The fields mean what the options of `oarsman ccd` do.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Calibration {
    bias: Option<FileName>,
    dark: Option<FileName>,
    flat: Option<FileName>,
    mask: Option<FileName>,
    instrument: Option<FileName>,
    overscan: Option<String>,
    gain: Option<bool>,
    saturation: Option<f64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CombineJob {
    files: Vec<FileName>,
    #[schema(example = "bias")]
    kind: String,
    method: Option<String>,
    #[serde(default)]
    calibration: Calibration,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReduceJob {
    files: Vec<FileName>,
    #[serde(default)]
    calibration: Calibration,
    fringe: Option<FileName>,
    catalog: Option<FileName>,
    calibrate_only: Option<bool>,
    subtract_sky: Option<bool>,
    threshold: Option<f64>,
    pointing: Option<String>,
    scale: Option<f64>,
    band: Option<String>,
}

pub fn routes() -> Routes {
    Routes::default().with(Kits, routes!(start_combine)).with(Kits, routes!(start_reduce))
}

impl Calibration {
    fn for_call(self, name: &'static str) -> KitCall {
        KitCall::new(name)
            .files("bias", self.bias)
            .files("dark", self.dark)
            .files("flat", self.flat)
            .files("mask", self.mask)
            .files("instrument", self.instrument)
            .value("overscan", self.overscan)
            .value("saturation", self.saturation)
            .flag("gain", self.gain)
    }
}

/// Start a kit job that makes master.fits of uploaded frames
#[utoipa::path(post, path = "/api/v1/ccd/combine", request_body = CombineJob, responses((status = 201, body = Event)))]
async fn start_combine(caller: Caller, Form(job): Form<CombineJob>) -> Outcome<Accepted> {
    let call = job.calibration.for_call("ccd combine").files("", job.files).output("out", "master.fits");
    call.value("kind", Some(job.kind)).value("method", job.method).start(caller, vet).await
}

/// Start a kit job that calibrates and measures uploaded frames
#[utoipa::path(post, path = "/api/v1/ccd/reduce", request_body = ReduceJob, responses((status = 201, body = Event)))]
async fn start_reduce(caller: Caller, Form(job): Form<ReduceJob>) -> Outcome<Accepted> {
    let call = job
        .calibration
        .for_call("ccd reduce")
        .files("", job.files)
        .files("fringe", job.fringe)
        .files("catalog", job.catalog)
        .output("out", "")
        .value("threshold", job.threshold)
        .value("pointing", job.pointing)
        .value("scale", job.scale)
        .value("band", job.band)
        .flag("calibrate-only", job.calibrate_only)
        .flag("subtract-sky", job.subtract_sky);
    call.start(caller, vet).await
}
