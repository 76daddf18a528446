//! What one task wrote, byte for byte.

use axum::response::Response;
use oarsman::model::{Captured, JobId, OutputPlace, Stream, TaskState, only};
use oarsman::{Client, Error};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::extract::Query;
use crate::stream::{self, Source};
use crate::{Caller, Outcome, Path, Problem};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum StreamName {
    Stdout,
    Stderr,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Following {
    /// Go on until the attempt ends, and wait for it to start.
    follow: Option<bool>,
}

struct Output {
    job: JobId,
    /// Its attempt is 0 until one is seen.
    place: OutputPlace,
    follows: bool,
    /// Once the attempt has ended.
    captured: Option<Captured>,
    is_done: bool,
}

/// All that the last attempt of a task wrote on one stream
#[utoipa::path(
    get, path = "/api/v1/jobs/{job}/tasks/{task}/{stream}",
    params(("job" = String, Path), ("task" = u32, Path), ("stream" = inline(StreamName), Path), Following),
    responses((status = 200, content_type = "text/plain", body = String)),
)]
pub async fn stream_output(
    caller: Caller,
    Path((job, task, name)): Path<(String, u32, StreamName)>,
    Query(following): Query<Following>,
) -> Outcome<Response> {
    let job = Path(job).job()?;
    let total = caller.ask(move |client| Ok(client.job(job)?.progress.total)).await?;
    if !(1..=total).contains(&task) {
        return Err(Problem::not_found(format!(
            "job {job} has no task {task}; it has {total}, counted from 1"
        )));
    }
    let stream = match name {
        StreamName::Stdout => Stream::STDOUT,
        StreamName::Stderr => Stream::STDERR,
    };
    let (place, follows) =
        (OutputPlace { task: task - 1, attempt: 0, stream, offset: 0 }, following.follow == Some(true));
    let output = Output { job, place, follows, captured: None, is_done: false };
    Ok(stream::respond(caller, "text/plain; charset=utf-8", output))
}

impl Output {
    /// Returns whether the attempt is running or still to come.
    fn look(&mut self, client: &mut Client) -> Outcome<bool> {
        let (status, mut goes_on) = (client.status(self.job)?, false);
        client.visit_tasks(&status, &only(self.place.task).into(), true, |_, task| {
            let is_pending = matches!(task.state, TaskState::Waiting | TaskState::Running);
            // What a bundle of function tasks printed counts as its first task's.
            let result = task.result.filter(|result| result.task == task.task);
            if self.place.attempt == 0 {
                let ended = result.filter(|_| !(is_pending && self.follows)).map(|it| it.attempt);
                self.place.attempt = task.running.map(|it| it.attempt).or(ended).unwrap_or(0);
            }
            let printed =
                result.filter(|it| it.attempt == self.place.attempt).into_iter().flat_map(|it| it.printed());
            self.captured = printed.filter(|it| it.0 == self.place.stream).map(|it| it.1.clone()).next();
            goes_on = is_pending && (self.place.attempt == 0 || task.attempts <= self.place.attempt);
            Ok(())
        })?;
        Ok(goes_on)
    }
}

impl Source for Output {
    fn next_piece(&mut self, client: &mut Client) -> Outcome<Option<Vec<u8>>> {
        if self.is_done {
            return Ok(None);
        }
        let goes_on = self.captured.is_none() && self.look(client)? && self.captured.is_none();
        let unfinished = Captured { len: u64::MAX, tail: Vec::new() };
        let captured = self.captured.as_ref().unwrap_or(&unfinished);
        // Of a stream that went to a file there is only the end.
        let mut piece = if captured.len == 0 { captured.tail.clone() } else { Vec::new() };
        let (start, mut has_read) = (self.place, false);
        // The replay is stopped, with no error, where it would read a second chunk.
        let chunk_at = |place| {
            self.place = place;
            if std::mem::replace(&mut has_read, true) {
                Err(None)
            } else {
                client.chunk(self.job, place).map_err(Some)
            }
        };
        let write = |bytes: &[u8]| {
            piece.extend_from_slice(bytes);
            Ok::<_, Option<Error>>(())
        };
        match captured.replay(start, chunk_at, write) {
            Err(Some(error)) => return Err(error.into()),
            Err(None) => {}
            Ok(_) => self.is_done = !(goes_on && self.follows),
        }
        Ok((!self.is_done || !piece.is_empty()).then_some(piece))
    }
}
