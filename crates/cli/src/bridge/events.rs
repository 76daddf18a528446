//! Sends jobs' results to Python, from a thread for each job.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use oarsman::{Collector, Delivery, Error, Result};
use oarsman_model::runner::Frame;
use oarsman_model::{Outcome, TaskResult};
use parking_lot::Mutex;
use serde_json::{Value, json};

const VALUES: u32 = 21;
/// JSON of `count` bytes, then what the runner sent.
const FAILURE: u32 = 22;
const CANCELLED: u32 = 23;
/// `first` is 0 for stdout and 1 for stderr.
const PRINTED: u32 = 24;
/// JSON: null, or the error that ended the job.
const ENDED: u32 = 25;
const MOST_UNSENT: usize = 256 * 1024;

#[derive(Clone)]
pub struct Events {
    out: Arc<Mutex<File>>,
    is_muted: Arc<AtomicBool>,
}

pub fn describe(error: &Error) -> Value {
    let help = error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
    json!({ "kind": format!("{:?}", error.kind), "message": format!("{error}{help}") })
}

impl Events {
    pub fn to(out: File) -> Self {
        Self { out: Arc::new(Mutex::new(out)), is_muted: Arc::default() }
    }

    /// The jobs are about to be closed, which is no news.
    pub fn mute(&self) {
        self.is_muted.store(true, Ordering::Relaxed);
    }

    /// From a thread of its own, because Python may be waiting for the caller before it reads on.
    pub fn end(&self, job: u32, error: Option<&Error>) {
        let (events, text) = (self.clone(), error.map(describe).unwrap_or_default().to_string());
        std::thread::spawn(move || {
            let mut out = events.out.lock();
            events.is_muted.load(Ordering::Relaxed)
                || Frame { extra: job, ..Frame::new(ENDED) }.write(&mut *out, &[text.as_bytes()]).is_ok()
        });
    }

    pub fn follow(&self, job: u32, mut collector: Collector) -> Result<()> {
        let events = self.clone();
        std::thread::Builder::new()
            .spawn(move || events.end(job, events.pass_on(job, &mut collector).err().as_ref()))?;
        Ok(())
    }

    fn pass_on(&self, job: u32, collector: &mut Collector) -> Result<()> {
        let send =
            |frame: Frame, parts: &[&[u8]]| Frame { extra: job, ..frame }.write(&mut *self.out.lock(), parts);
        while let Some(deliveries) = collector
            .next(|stream, bytes| drop(send(Frame { first: stream.0, ..Frame::new(PRINTED) }, &[bytes])))?
        {
            let mut unsent = Vec::new();
            for delivery in deliveries {
                let (frame, mut payload, result) = match &delivery {
                    Delivery::Succeeded(result) => {
                        (Frame::about(VALUES, result.tasks()), Vec::new(), Some(result))
                    }
                    Delivery::Cancelled(tasks) => (Frame::about(CANCELLED, tasks.clone()), Vec::new(), None),
                    Delivery::Failed(result) => {
                        let cause = cause_of(result).to_string().into_bytes();
                        (
                            Frame { first: result.task, count: cause.len() as u32, ..Frame::new(FAILURE) },
                            cause,
                            Some(result),
                        )
                    }
                };
                result.into_iter().try_for_each(|result| {
                    collector.value_of(result, |bytes| std::io::Write::write_all(&mut payload, bytes))
                })?;
                if payload.len() < MOST_UNSENT {
                    Frame { extra: job, ..frame }.write(&mut unsent, &[&payload])?;
                } else {
                    send(frame, &[&payload])?;
                }
            }
            std::io::Write::write_all(&mut *self.out.lock(), &unsent)?;
            collector.release(Collector::first_pending)?;
        }
        Ok(())
    }
}

fn cause_of(result: &TaskResult) -> Value {
    let kind = match result.outcome {
        Outcome::Raised(_) => "raised",
        Outcome::TimedOut => "timed out",
        _ => "died",
    };
    json!({ "kind": kind, "message": Delivery::cause(result), "exit_code": result.outcome.exit_code() })
}
