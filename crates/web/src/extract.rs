//! The parts of a request, each refused with a [`Problem`] when it is wrong.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures_lite::StreamExt;
use oarsman::JobForm;
use oarsman::model::JobId;
use serde::de::DeserializeOwned;

use crate::{Outcome, Problem};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct Path<T>(pub T);

pub(crate) struct Query<T>(pub T);

/// A body in JSON.
pub struct Form<T>(pub T);

/// A body that has a limit, and that may not stall.
pub(crate) struct Pieces {
    stream: BodyDataStream,
    most: u64,
    seen: u64,
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Outcome<Self> {
        extract::Path::from_request_parts(parts, state).await.map(|it| Self(it.0)).map_err(Problem::invalid)
    }
}

impl Path<String> {
    pub fn job(&self) -> Outcome<JobId> {
        self.0.parse().map_err(Problem::not_found)
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Outcome<Self> {
        extract::Query::try_from_uri(&parts.uri).map(|it| Self(it.0)).map_err(Problem::invalid)
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Form<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Outcome<Self> {
        let body = json_bytes(request.into_body()).await?;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        // Serde would also fill the fields from a list, by their order.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::invalid("the body must be a JSON object in UTF-8"));
        }
        // Tracking the path costs time, so it is done only to explain a refusal.
        serde_json::from_slice(json).map(Self).map_err(|error| {
            match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)) {
                Err(placed) if error.is_data() => Problem::invalid(placed),
                _ => Problem::invalid(format!("the body is not valid JSON: {error}")),
            }
        })
    }
}

pub(crate) async fn json_bytes(body: Body) -> Outcome<Vec<u8>> {
    let (mut pieces, mut whole) = (Pieces::new(body, JobForm::MAX_BYTES as u64)?, Vec::new());
    while let Some(piece) = pieces.next().await? {
        whole.extend_from_slice(&piece);
    }
    Ok(whole)
}

impl Pieces {
    pub fn new(body: Body, most: u64) -> Outcome<Self> {
        within(body.size_hint().lower(), most)?;
        Ok(Self { stream: body.into_data_stream(), most, seen: 0 })
    }

    pub async fn next(&mut self) -> Outcome<Option<Bytes>> {
        let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving");
        let piece = tokio::time::timeout(LONGEST_SILENCE, self.stream.next()).await.map_err(stalled)?;
        let piece = piece.transpose().map_err(Problem::invalid)?;
        self.seen += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        within(self.seen, self.most).map(|()| piece)
    }
}

fn within(bytes: u64, most: u64) -> Outcome<()> {
    if bytes > most {
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body may have {most} bytes at most"),
        ));
    }
    Ok(())
}
