//! A token's own kit jobs, and their outputs.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use oarsman::lines::{Event, LogLine};
use oarsman::model::client::Command;
use oarsman::{Client, JobState};
use serde::Serialize;
use utoipa::ToSchema;

use super::OUT;
use super::space::{FileLine, Space, files_in};
use crate::stream::{self, Source};
use crate::{Caller, Outcome, Path, Problem};

const PIECE: u64 = 256 << 10;
const LONGEST_STOP: Duration = Duration::from_secs(20);

#[derive(Serialize, ToSchema)]
pub(super) struct KitJob {
    #[serde(flatten)]
    status: Event,
    /// Why it failed.
    cause: Option<String>,
    /// The end of the kit's messages.
    messages: String,
    /// Once it has ended. `report.json` has what the kit's command prints with `--json`.
    files: Vec<FileLine>,
}

/// This token's kit jobs, newest first
#[utoipa::path(get, path = "/api/v1/kits/jobs", responses((status = 200, body = Vec<Event>)))]
pub(super) async fn list_kit_jobs(caller: Caller) -> Outcome<Json<Vec<Event>>> {
    let space = Space::of(&caller);
    caller
        .ask(move |client| Ok(Json(space.jobs(client)?.iter().map(|(_, status)| status.into()).collect())))
        .await
}

/// How a kit job stands, with its messages and outputs
#[utoipa::path(get, path = "/api/v1/kits/jobs/{job}", params(("job" = String, Path)), responses((status = 200, body = KitJob)))]
pub(super) async fn show_kit_job(caller: Caller, path: Path<String>) -> Outcome<Json<KitJob>> {
    let space = Space::of(&caller);
    let show = caller.ask(move |client| {
        let (folder, status) = space.job(client, path.job()?)?;
        let (mut cause, mut messages) = (None, String::new());
        client.visit_tasks(&status, &(0..status.record.progress.total).into(), true, |_, task| {
            let line = LogLine::of_ends(&task);
            (cause, messages) = (line.task.cause, line.stderr);
            Ok(())
        })?;
        let files = if status.state == JobState::Ended { files_in(&folder.join(OUT)) } else { Vec::new() };
        Ok(KitJob { status: Event::from(&status), cause, messages, files })
    });
    show.await.map(Json)
}

/// One output of a kit job; write a slash in its name as %2F
#[utoipa::path(
    get, path = "/api/v1/kits/jobs/{job}/files/{name}", params(("job" = String, Path), ("name" = String, Path)),
    responses((status = 200, content_type = "application/octet-stream", body = String)),
)]
pub(super) async fn download(caller: Caller, Path((job, name)): Path<(String, String)>) -> Outcome<Response> {
    let (space, job) = (Space::of(&caller), Path(job).job()?);
    let open = caller.ask(move |client| {
        let folder = space.job(client, job)?.0.join(OUT);
        // Only a name that the listing gives becomes a path.
        let listed = files_in(&folder).into_iter().find(|file| file.name == name);
        let listed =
            listed.ok_or_else(|| Problem::not_found(format!("job {job} has no output of that name")))?;
        Ok(File::open(folder.join(listed.name))?)
    });
    let file = open.await?;
    Ok(stream::respond(caller, "application/octet-stream", file))
}

impl Source for File {
    fn next_piece(&mut self, _: &mut Client) -> Outcome<Option<Vec<u8>>> {
        let mut piece = Vec::new();
        Ok((self.take(PIECE).read_to_end(&mut piece)? > 0).then_some(piece))
    }
}

/// Stop a kit job if it runs, and delete it with its outputs
#[utoipa::path(delete, path = "/api/v1/kits/jobs/{job}", params(("job" = String, Path)), responses((status = 204)))]
pub(super) async fn delete_kit_job(caller: Caller, path: Path<String>) -> Outcome<StatusCode> {
    let (space, job) = (Space::of(&caller), path.job()?);
    let (lock, mut trusted) = (space.lock(&caller).await, Client::from(caller.head.clone()));
    let delete = caller.ask(move |client| {
        let (_lock, started, (folder, status)) = (lock, Instant::now(), space.job(client, job)?);
        if status.state != JobState::Ended {
            trusted.cancel(job, None)?;
        }
        while !trusted.has_ended_soon(job)? && started.elapsed() < LONGEST_STOP {}
        trusted.order(Command::Remove(job))?;
        Ok(std::fs::remove_dir_all(folder)?)
    });
    delete.await.map(|()| StatusCode::NO_CONTENT)
}
