//! Uploads.

use std::io::{ErrorKind, Write};

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Serialize;
use tokio::task::block_in_place;
use utoipa::ToSchema;

use super::FileName;
use super::space::{FileLine, Space, files_in};
use crate::extract::Pieces;
use crate::{Caller, Outcome, Path, Problem};

const MOST_UPLOADS: usize = 10_000;

#[derive(Serialize, ToSchema)]
pub(super) struct Uploads {
    files: Vec<FileLine>,
    /// Uploads, each job's copy of its inputs, outputs, and the room that is held for those of active jobs.
    used_bytes: u64,
    quota_bytes: u64,
}

/// This token's uploads, and its quota
#[utoipa::path(get, path = "/api/v1/kits/files", responses((status = 200, body = Uploads)))]
pub(super) async fn list_uploads(caller: Caller) -> Outcome<Json<Uploads>> {
    let space = Space::of(&caller);
    let lock = space.lock(&caller).await;
    let list = caller.ask(move |client| {
        let (_lock, used_bytes) = (lock, space.usage(client)?.bytes);
        Ok(Uploads { files: files_in(&space.uploads()?), used_bytes, quota_bytes: space.quota.bytes })
    });
    list.await.map(Json)
}

/// Store a file whole or not at all, in place of any of that name
#[utoipa::path(
    put, path = "/api/v1/kits/files/{name}", params(("name" = inline(FileName), Path)),
    request_body(content = String, content_type = "application/octet-stream"), responses((status = 201, body = FileLine)),
)]
pub(super) async fn upload(
    caller: Caller,
    Path(name): Path<FileName>,
    body: Body,
) -> Outcome<(StatusCode, Json<FileLine>)> {
    let space = Space::of(&caller);
    let (_lock, for_count) = (space.lock(&caller).await, space.clone());
    let count =
        caller.ask(move |client| Ok((for_count.usage(client)?.bytes, files_in(&for_count.uploads()?).len())));
    let (used, count) = count.await?;
    if count >= MOST_UPLOADS {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("a token has at most {MOST_UPLOADS} uploads"),
        ));
    }
    let free = space.quota.bytes.saturating_sub(used);
    let too_large =
        || space.over_quota(StatusCode::PAYLOAD_TOO_LARGE, &format!("only {free} bytes are free"));
    let mut pieces = Pieces::new(body, free).map_err(|_| too_large())?;
    let (mut draft, mut bytes) = (tempfile::NamedTempFile::new_in(space.folder("drafts")?)?, 0);
    while let Some(piece) = pieces.next().await? {
        caller.check()?;
        block_in_place(|| draft.write_all(&piece))?;
        bytes += piece.len() as u64;
    }
    block_in_place(|| {
        let folder = space.uploads()?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(&name.0)).map_err(|failure| failure.error)?;
        Outcome::Ok(std::fs::File::open(folder)?.sync_all()?)
    })?;
    Ok((StatusCode::CREATED, Json(FileLine { name: name.0, bytes })))
}

/// Delete an upload; jobs that have begun keep their copies
#[utoipa::path(delete, path = "/api/v1/kits/files/{name}", params(("name" = inline(FileName), Path)), responses((status = 204)))]
pub(super) async fn delete_upload(caller: Caller, Path(name): Path<FileName>) -> Outcome<StatusCode> {
    let space = Space::of(&caller);
    let delete = caller.ask(move |_| match std::fs::remove_file(space.uploads()?.join(&name.0)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(name.missing()),
        removed => Ok(removed?),
    });
    delete.await.map(|()| StatusCode::NO_CONTENT)
}
