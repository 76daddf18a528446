//! A job as it was submitted: its template, the shape of its inputs and its settings.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::runner::Function;
use crate::template::{PathTemplate, Template};
use crate::{Estimates, Inputs, JobId, Progress, Resources, Scheduling, Stream};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: Option<String>,
    pub work: Work,
    pub inputs: Inputs,
    /// Where the job was started from, which makes it the default job there.
    pub origin: Vec<u8>,
    /// Where tasks run, unless the job stages files.
    pub folder: Vec<u8>,
    /// Set on top of the worker's own environment.
    pub env: Vec<(Vec<u8>, Vec<u8>)>,
    pub request: Resources,
    /// Whether the user chose the number of CPUs, which then overrides inherited thread counts.
    pub cpus_stated: bool,
    pub time_request: Option<Duration>,
    pub timeout: Option<Duration>,
    /// Further attempts after a failure.
    pub retries: u32,
    pub max_failures: Option<u32>,
    /// A cap on running tasks across all workers.
    pub max_running: Option<u32>,
    pub max_workers: Option<u32>,
    pub priority: i32,
    pub scheduling: Scheduling,
    pub repeats: Repeats,
    /// Jobs that must succeed as a whole first.
    pub after: Vec<JobId>,
    /// Jobs whose task of the same index must succeed first.
    pub after_each: Vec<JobId>,
    /// A shell line that each worker runs once, before its first task of this job.
    pub setup: Option<Vec<u8>>,
    /// A shell line that the head runs when the job ends.
    pub on_done: Option<Vec<u8>>,
    /// `on_done` is a URL instead, to which the head posts the job's status.
    pub on_done_is_url: bool,
    pub staging: Staging,
    pub output: OutputOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Command(Template),
    Function(Function),
}

/// What may happen to a task whose worker went silent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Repeats {
    /// It runs again, but never beside the earlier attempt.
    #[default]
    OneAtATime,
    /// The earlier attempt may go on meanwhile.
    Idempotent,
    /// It fails.
    AtMostOnce,
}

/// Files that travel with a job, for workers that share no file system with the submitter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Staging {
    pub send: Vec<PathTemplate>,
    pub fetch: Vec<PathTemplate>,
    /// Whether the head writes fetched files into the job's folder; if not, a client does.
    pub head_delivers: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputOptions {
    pub keep_order: bool,
    pub tag: bool,
    pub line_buffer: bool,
    pub stdout: Destination,
    pub stderr: Destination,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    /// The same stream of the process that shows the job.
    #[default]
    Printed,
    /// One file for all tasks, which takes the place of that stream.
    OneFile(Vec<u8>),
    /// A file for each task, which its worker writes.
    FileEach(PathTemplate),
}

impl JobSpec {
    /// A job with default settings.
    pub fn new(work: Work, inputs: Inputs, folder: Vec<u8>) -> Self {
        Self {
            name: None,
            work,
            inputs,
            origin: folder.clone(),
            folder,
            env: Vec::new(),
            request: Resources::cpus(1),
            cpus_stated: false,
            time_request: None,
            timeout: None,
            retries: 0,
            max_failures: None,
            max_running: None,
            max_workers: None,
            priority: 0,
            scheduling: Scheduling::default(),
            repeats: Repeats::default(),
            after: Vec::new(),
            after_each: Vec::new(),
            setup: None,
            on_done: None,
            on_done_is_url: false,
            staging: Staging::default(),
            output: OutputOptions::default(),
        }
    }

    pub fn template(&self) -> Option<&Template> {
        if let Work::Command(template) = &self.work { Some(template) } else { None }
    }

    pub fn function(&self) -> Option<&Function> {
        if let Work::Function(function) = &self.work { Some(function) } else { None }
    }

    pub fn search(&self) -> Option<&crate::search::Outset> {
        self.function()?.search.as_deref()
    }

    pub fn is_transient(&self) -> bool {
        self.function().is_some_and(|function| function.is_transient)
    }

    /// The command as the user wrote it, or the function's name.
    pub fn label(&self) -> String {
        match &self.work {
            Work::Command(template) => template.text(),
            Work::Function(function) => function.label.clone(),
        }
    }

    pub fn parents(&self) -> impl Iterator<Item = JobId> {
        self.after.iter().chain(&self.after_each).copied()
    }

    /// What a task takes from a worker.
    pub fn footprint(&self) -> Resources {
        Resources { gpus: self.request.gpus.as_device_share(), ..self.request.clone() }
    }
}

impl Repeats {
    /// The stricter wish wins.
    pub fn chosen(idempotent: bool, at_most_once: bool) -> Self {
        match (idempotent, at_most_once) {
            (_, true) => Self::AtMostOnce,
            (true, _) => Self::Idempotent,
            _ => Self::OneAtATime,
        }
    }
}

impl Staging {
    /// Whether tasks run in a scratch folder of their worker's.
    pub fn is_used(&self) -> bool {
        !(self.send.is_empty() && self.fetch.is_empty())
    }
}

impl OutputOptions {
    pub fn destination(&self, stream: Stream) -> &Destination {
        if stream == Stream::STDOUT { &self.stdout } else { &self.stderr }
    }
}

/// A job as the ledger has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    /// Milliseconds since 1970.
    pub submitted_at: u64,
    /// When the job last changed, in milliseconds since 1970.
    pub changed_at: u64,
    pub progress: Progress,
    /// Read only for a head, since they may be large.
    #[serde(skip)]
    pub estimates: Option<Arc<Estimates>>,
}
