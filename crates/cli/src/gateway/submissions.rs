//! Makes a job of a message, once however often the message comes.

use oarsman::lines::Event;
use oarsman::{Client, Error, ErrorKind, JobForm, Result};
use oarsman_link::Letter;
use oarsman_model::JobId;
use serde::Serialize;

use crate::cluster::build_job;

/// Whose jobs they are, for the sharing of workers.
const USER: &str = "gateway";

#[derive(Serialize)]
pub struct Reply {
    message_id: Option<String>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Taken {
        repeat: bool,
        #[serde(flatten)]
        job: Box<Event>,
    },
    Refused {
        error: String,
        help: Option<String>,
    },
}

impl Reply {
    pub fn refusal(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Taken { .. } => None,
            Outcome::Refused { error, .. } => Some(error),
        }
    }
}

/// An error is the head's own trouble, and the same message may do later.
pub fn answer(client: &mut Client, letter: &Letter) -> Result<Reply> {
    let taken = take(client, letter).and_then(|(job, repeat)| Ok((client.status(job)?, repeat)));
    let outcome = match taken {
        Ok((status, repeat)) => Outcome::Taken { repeat, job: Box::new(Event::from(&status)) },
        Err(Error { kind: ErrorKind::Invalid | ErrorKind::NoSuchJob, message, help }) => {
            Outcome::Refused { error: message, help }
        }
        Err(error) => return Err(error),
    };
    Ok(Reply { message_id: letter.id().map(Into::into), outcome })
}

/// Also returns whether the job was there before.
fn take(client: &mut Client, letter: &Letter) -> Result<(JobId, bool)> {
    let form = JobForm::from_json(letter.body())?;
    let id = letter.id().ok_or_else(|| {
        Error::invalid("the message has no message_id")
            .with_help("set that property to something unique, so that a repeat can be told from a new job")
    })?;
    form.submit_once(client, build_job, USER, id)
}
