//! The engine's end of the Python package. It has no logic of its own: each request is one call on a pool or job.
//!
//! Requests and their replies go over the socket that is stdin, and results over stdout, so that Python can ask while
//! it handles a result. Both use the runner protocol's frames, whose `extra` is the number that Python gave the job.

mod events;
mod settings;
mod watchdog;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use clap::Args;
use oarsman::{Directory, Error, FunctionJob, Pool, Program, Result};
use oarsman_model::runner::Frame;
use oarsman_model::{Amount, Rows, Span};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::values;
use events::Events;
use settings::Settings;

/// JSON of `count` bytes and then the data that it is about. It gets a reply with the same `first`.
const REQUEST: u32 = 1;
const PACK: u32 = 2;
const REPLY: u32 = 20;
/// Packs that have arrived together go into one commit.
const READ_AHEAD: usize = 1 << 20;
const MOST_AT_ONCE: usize = 4 << 20;

#[derive(Args)]
pub struct Bridge {
    /// The version of the Python package
    #[arg(long)]
    package: String,
    #[arg(long)]
    slots: Option<u32>,
    #[arg(long, value_parser = values::named_amount)]
    offer: Vec<(String, Amount)>,
    #[arg(long)]
    served: bool,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Request {
    Slots,
    /// The data is the runners' set-up.
    Open(Box<Settings>),
    Attach {
        name: String,
        failed: bool,
    },
    Watch {
        job: String,
    },
    Delete {
        name: String,
    },
    Blob {
        name: String,
    },
    Seal,
    /// Starts sending the job's results.
    Collect,
    Withdraw {
        tasks: Vec<(u32, u32)>,
        recall: bool,
    },
    Status,
    HasEndedSoon,
}

struct Session {
    pool: Result<Pool>,
    jobs: HashMap<u32, FunctionJob>,
    /// Why a job could not take a pack.
    failures: HashMap<u32, Error>,
    events: Events,
}

impl Bridge {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<()> {
        let ours = env!("CARGO_PKG_VERSION");
        let pool = match self.served {
            _ if self.package != ours => Err(Error::invalid(format!(
                "the Python package has version {}, and its program {ours}",
                self.package
            ))),
            true => Pool::connect_in(program, directory.clone()),
            false => Pool::local_in(program, directory.clone(), self.slots),
        };
        let pool = pool
            .map(|pool| self.offer.iter().fold(pool, |pool, (name, amount)| pool.offering(name, *amount)));
        let events = Events::to(File::from(io::stdout().as_fd().try_clone_to_owned()?));
        let mut session = Session { pool, jobs: HashMap::new(), failures: HashMap::new(), events };
        let watchdog = self.served.then(watchdog::start);
        // Python has gone when reading or replying fails, whether or not it meant to.
        drop(session.serve(io::stdin().as_fd().try_clone_to_owned()?.into()));
        drop(watchdog);
        session.events.mute();
        session.pool.iter().for_each(Pool::close);
        session.jobs.values_mut().for_each(FunctionJob::close);
        Ok(())
    }
}

impl Session {
    fn serve(&mut self, socket: UnixStream) -> io::Result<()> {
        let mut inbox = BufReader::with_capacity(READ_AHEAD, socket);
        let (mut packs, mut packs_of, mut weight) = (Vec::new(), 0, 0);
        loop {
            let frame = Frame::read(&mut inbox)?;
            let payload = frame.read_payload(&mut inbox)?;
            if frame.kind != PACK || frame.extra != packs_of {
                self.add(packs_of, std::mem::take(&mut packs));
            }
            if frame.kind == REQUEST {
                let (request, data) =
                    payload.split_at_checked(frame.count as usize).ok_or(io::ErrorKind::InvalidData)?;
                let reply = match serde_json::from_slice(request)
                    .map_err(Error::invalid)
                    .and_then(|request| self.answer(frame.extra, request, data))
                {
                    Ok(value) => json!({ "value": value }),
                    Err(error) => json!({ "error": events::describe(&error) }),
                };
                Frame { first: frame.first, ..Frame::new(REPLY) }
                    .write(inbox.get_mut(), &[reply.to_string().as_bytes()])?;
                continue;
            }
            (packs_of, weight) = (frame.extra, if packs.is_empty() { 0 } else { weight } + payload.len());
            packs.push(Rows::pack(frame.count, payload));
            if inbox.buffer().is_empty() || weight >= MOST_AT_ONCE {
                self.add(packs_of, std::mem::take(&mut packs));
            }
        }
    }

    /// After a failure the job takes nothing more, since Python counts the tasks by itself.
    fn add(&mut self, number: u32, packs: Vec<Rows>) {
        let job =
            self.jobs.get_mut(&number).filter(|_| !packs.is_empty() && !self.failures.contains_key(&number));
        if let Some(Err(error)) = job.map(|job| job.add(packs)) {
            self.events.end(number, Some(&error));
            self.failures.insert(number, error);
        }
    }

    fn answer(&mut self, number: u32, request: Request, data: &[u8]) -> Result<Value> {
        let pool = self.pool.as_ref().map_err(Clone::clone)?;
        self.failures.get(&number).cloned().map_or(Ok(()), Err)?;
        let job = match request {
            Request::Slots => return Ok(pool.slots()?.into()),
            Request::Delete { name } => return pool.delete(&name).map(Into::into),
            Request::Open(settings) => settings.open(pool, data)?,
            Request::Watch { job } => pool.watch(job.parse().map_err(Error::invalid)?),
            Request::Attach { name, failed } => pool.attach(&name, failed)?,
            request => {
                let job = self.jobs.get_mut(&number).ok_or_else(|| Error::invalid("the job is not open"))?;
                return answer_about(job, request, data, |job| self.events.follow(number, job.collector()));
            }
        };
        Ok(self.jobs.entry(number).or_insert(job).id.to_string().into())
    }
}

fn answer_about(
    job: &mut FunctionJob,
    request: Request,
    data: &[u8],
    collect: impl FnOnce(&FunctionJob) -> Result<()>,
) -> Result<Value> {
    Ok(match request {
        Request::Blob { name } => job.send_blob(name.as_bytes(), data)?.into(),
        Request::Seal => job.seal(Vec::new())?.into(),
        Request::Collect => collect(job)?.into(),
        Request::HasEndedSoon => job.has_ended_soon()?.into(),
        Request::Withdraw { tasks, recall } => {
            let withdrawn = job.client.withdraw(
                job.id,
                tasks.into_iter().map(|(start, end)| start..end).collect(),
                recall,
            )?;
            withdrawn.into_iter().map(|Span { start, end }| json!([start, end])).collect()
        }
        _ => {
            let status = job.client.status(job.id)?;
            let running: Vec<u32> = status.running.iter().map(|it| it.task).collect();
            json!({ "status": oarsman::lines::StatusLine::from(&status), "running": running })
        }
    })
}
