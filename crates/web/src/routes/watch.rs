//! For those who watch: events, recent activity and Prometheus metrics.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_lite::StreamExt;
use futures_lite::stream::{once, try_unfold};
use oarsman::Client;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::extract::Query;
use crate::monitor::Sample;
use crate::{Caller, Outcome};

const BETWEEN_CHECKS: Duration = Duration::from_secs(2);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Since {
    /// Only samples with a later `at`.
    after: Option<u64>,
}

/// Server-sent events named `job`: a job's status whenever it changes, at most once a second
#[utoipa::path(get, path = "/api/v1/events", responses((status = 200, content_type = "text/event-stream", body = String)))]
pub async fn stream_events(caller: Caller) -> Response {
    let alive = Bytes::from_static(b":\n\n");
    let listener = (caller.service.monitor.events.subscribe(), caller, alive.clone());
    let events = try_unfold(listener, async |(mut events, caller, alive)| {
        let round = tokio::time::timeout(BETWEEN_CHECKS, events.recv()).await.unwrap_or(Ok(alive.clone()));
        let round = round.map_err(io::Error::other)?;
        io::Result::Ok(caller.check().ok().map(|()| (round, (events, caller, alive))))
    });
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(once(Ok(alive)).chain(events)))
        .into_response()
}

/// A sample for each second of the last ten minutes
#[utoipa::path(get, path = "/api/v1/activity", params(Since), responses((status = 200, body = Vec<Sample>)))]
pub async fn show_activity(caller: Caller, Query(since): Query<Since>) -> Response {
    let samples = caller.service.monitor.record.lock().samples.clone();
    Json(samples.iter().filter(|sample| Some(sample.at) > since.after).collect::<Vec<_>>()).into_response()
}

/// Metrics in Prometheus's text format
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
pub async fn show_metrics(caller: Caller) -> Outcome<Response> {
    let ended = {
        let record = caller.service.monitor.record.lock();
        [("succeeded", record.succeeded as f64), ("failed", record.failed as f64)]
    };
    let ended =
        family("tasks_ended_total", "counter", "Tasks that have ended since this process began", ended);
    let text = ended + &caller.ask(gauges).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

fn gauges(client: &mut Client) -> Outcome<String> {
    let (mut jobs, mut unfinished, mut before) = (0.0, 0.0, None);
    while let records @ [.., last] = &client.recent(before, true, u32::MAX)?[..] {
        before = Some(last.id);
        for progress in records.iter().map(|record| &record.progress).filter(|it| !it.has_ended()) {
            jobs += 1.0;
            unfinished += f64::from(progress.unfinished.len());
        }
    }
    let (mut workers, mut cpus, mut running) = (BTreeMap::from([("idle", 0.0), ("busy", 0.0)]), 0.0, 0.0);
    for worker in client.workers()?.iter().filter(|worker| !worker.is_relay) {
        *workers.entry(worker.state.name()).or_default() += 1.0;
        cpus += if worker.state.takes_work() { worker.capacity.cpus.as_f64() } else { 0.0 };
        running += f64::from(worker.running);
    }
    let sites = client.sites()?;
    let allocations = [
        ("running", sites.iter().map(|site| site.running).sum::<u32>().into()),
        ("pending", sites.iter().map(|site| site.pending).sum::<u32>().into()),
    ];
    let tasks = [("running", running), ("waiting", f64::max(unfinished - running, 0.0))];
    Ok([
        family("jobs", "gauge", "Jobs that have not ended", [("active", jobs)]),
        family("tasks", "gauge", "Tasks that have not ended", tasks),
        family("workers", "gauge", "Workers that the head knows", workers),
        family("cpus", "gauge", "CPUs of the workers that take work", [("offered", cpus)]),
        family("allocations", "gauge", "Batch jobs at all sites", allocations),
    ]
    .concat())
}

fn family(
    name: &str,
    kind: &str,
    help: &str,
    by_state: impl IntoIterator<Item = (&'static str, f64)>,
) -> String {
    let lines =
        by_state.into_iter().map(|(state, value)| format!("oarsman_{name}{{state=\"{state}\"}} {value}\n"));
    format!("# HELP oarsman_{name} {help}\n# TYPE oarsman_{name} {kind}\n{}", lines.collect::<String>())
}
