//! Bodies that are made a piece at a time, when the client has taken the last. So a slow client holds no thread,
//! and no more than one piece.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_lite::stream::try_unfold;
use oarsman::Client;

use crate::{Caller, Outcome};

const PAUSE: Duration = Duration::from_millis(200);

pub(crate) trait Source: Send + 'static {
    /// None at the end, and an empty piece if there is nothing yet. It may block for a second.
    fn next_piece(&mut self, client: &mut Client) -> Outcome<Option<Vec<u8>>>;
}

/// A fault or a revoked token breaks the body off, so that no client takes a part for the whole.
pub(crate) fn respond(caller: Caller, content_type: &'static str, source: impl Source) -> Response {
    let pieces = try_unfold((caller, source), async |(caller, source)| {
        let next =
            next_piece(&caller, source).await.map_err(|problem| io::Error::other(format!("{problem:?}")))?;
        io::Result::Ok(next.map(|(piece, source)| (piece, (caller, source))))
    });
    ([(header::CONTENT_TYPE, content_type)], Body::from_stream(pieces)).into_response()
}

async fn next_piece<S: Source>(caller: &Caller, mut source: S) -> Outcome<Option<(Vec<u8>, S)>> {
    loop {
        let turn = caller.service.stream_steps.acquire().await;
        caller.check()?;
        let piece;
        (piece, source) = caller.ask(move |client| Ok((source.next_piece(client)?, source))).await?;
        drop(turn);
        caller.check()?;
        match piece {
            Some(piece) if piece.is_empty() => tokio::time::sleep(PAUSE).await,
            piece => return Ok(piece.map(|piece| (piece, source))),
        }
    }
}
