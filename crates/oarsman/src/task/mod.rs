//! Typed tasks: Rust functions that this program runs as its own runners.

mod feed;
mod results;
pub(crate) mod runner;

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Options, Pool, Result, Runner, Search};
pub use results::{Results, Unordered};

/// The argument that makes this program a runner. The task's name follows it.
const RUNNER_ARGUMENT: &str = "--runner";

/// Why a task or its set-up failed. The caller gets its text.
pub type Failure = Box<dyn std::error::Error>;

/// A function with a set-up. Its three types travel in postcard's format, so they cannot use serde's untagged or
/// flattened forms.
pub trait Task: Sized + 'static {
    /// Unique among the program's tasks.
    const NAME: &str;
    /// What all tasks of a job share. It travels once to each worker.
    type Setup: Serialize + DeserializeOwned;
    type Input: Serialize + DeserializeOwned;
    type Output: Serialize + DeserializeOwned;

    /// Runs once in each runner. If it fails on every worker, so does the job.
    fn set_up(setup: Self::Setup) -> Result<Self, Failure>;

    /// An error, a panic or the death of the process fails this task alone.
    fn run(&mut self, input: Self::Input) -> Result<Self::Output, Failure>;
}

type Serve = fn() -> io::Result<()>;

/// The tasks that a program has.
#[derive(Default)]
pub struct Tasks {
    known: Vec<(&'static str, Serve)>,
    is_in_every_worker: bool,
}

/// Shows that [`Tasks::start`] has been called, without which a pool would start its whole program again and again.
#[derive(Clone, Copy)]
pub struct Program {
    pub(crate) is_in_every_worker: bool,
}

static REGISTERED: std::sync::OnceLock<Vec<&str>> = std::sync::OnceLock::new();

impl Tasks {
    pub fn new() -> Self {
        Self::default()
    }

    /// For the program that the cluster's workers are themselves, which is thus never sent or stored.
    pub fn in_every_worker() -> Self {
        Self { is_in_every_worker: true, ..Self::default() }
    }

    /// # Panics
    /// If another task has the same name.
    pub fn with<T: Task>(self) -> Self {
        self.serving(T::NAME, runner::serve::<T>)
    }

    /// # Panics
    /// Likewise.
    pub fn with_search<S: Search>(self) -> Self {
        self.serving(S::NAME, crate::search::runner::serve::<S>)
    }

    fn serving(mut self, name: &'static str, serve: Serve) -> Self {
        assert!(self.known.iter().all(|(other, _)| *other != name), "two tasks are named {name}");
        self.known.push((name, serve));
        self
    }

    /// Call it first in `main`. Workers and runners are further copies of this program, in which it never returns.
    pub fn start(self) -> Program {
        oarsman_node::worker::become_helper_if_asked();
        let mut arguments = std::env::args_os().skip(1);
        if arguments.next().is_none_or(|first| first != RUNNER_ARGUMENT) {
            REGISTERED.get_or_init(|| self.known.iter().map(|(name, _)| *name).collect());
            return Program { is_in_every_worker: self.is_in_every_worker };
        }
        let wanted = arguments.next().unwrap_or_default();
        let serve = self.known.iter().find(|(name, _)| wanted == *name).map(|(_, serve)| serve());
        match serve.unwrap_or_else(|| {
            Err(io::Error::other(format!("this program has no task named {}", wanted.display())))
        }) {
            Ok(()) => std::process::exit(0),
            Err(error) => {
                eprintln!("{error}");
                std::process::exit(1)
            }
        }
    }
}

impl Runner {
    /// This very program, as one of its tasks or searches.
    pub(crate) fn of_own(name: &str, setup: Vec<u8>) -> Result<Self> {
        if !REGISTERED.get().is_some_and(|names| names.contains(&name)) {
            return Err(Error::invalid(format!("the task {name} is not registered"))
                .with_help("add it with Tasks::with or Tasks::with_search"));
        }
        Ok(Self {
            label: name.into(),
            program: None,
            arguments: vec![RUNNER_ARGUMENT.into(), name.into()],
            setup,
        })
    }
}

impl Pool {
    /// Runs `T` on each input, and gives the results in the order of the inputs.
    ///
    /// The inputs are read on another thread, at most about a million ahead of the results, so they may be endless.
    /// Dropping the results cancels the tasks that are left.
    pub fn map<T: Task>(
        &self,
        setup: &T::Setup,
        inputs: impl IntoIterator<Item = T::Input, IntoIter: Send + 'static>,
    ) -> Result<Results<T>> {
        self.map_with(&Options::default(), setup, inputs)
    }

    /// As [`Self::map`], with resources, retries, a time-out or a name.
    pub fn map_with<T: Task>(
        &self,
        options: &Options,
        setup: &T::Setup,
        inputs: impl IntoIterator<Item = T::Input, IntoIter: Send + 'static>,
    ) -> Result<Results<T>> {
        let setup = postcard::to_stdvec(setup)
            .map_err(|error| Error::invalid(format!("the set-up cannot be encoded: {error}")))?;
        let runner = Runner::of_own(T::NAME, setup)?;
        let job = self.open(runner, options)?;
        let feed = feed::Feed::start(job.clone(), inputs.into_iter(), options.name.is_none());
        let results = Results::new(job, Some(feed.clone()));
        if options.name.is_some() {
            feed.wait_until_stored()?;
        }
        Ok(results)
    }

    /// All results of a named job: those that are recorded, and the rest as they come. Its tasks run in the copy of
    /// the program that was stored with it. With `failed`, its failures run again.
    pub fn resume<T: Task>(&self, name: &str, failed: bool) -> Result<Results<T>> {
        match self.find(name)?.spec.label() {
            label if label == T::NAME => Ok(Results::new(self.attach(name, failed)?, None)),
            label => Err(Error::invalid(format!("job `{name}` runs {label}, not {}", T::NAME))),
        }
    }
}
