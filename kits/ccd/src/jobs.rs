//! Runs the kit's steps as the tasks of one open job, so that runners, and the masters in them, last to its end.

use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use oarsman::{ErrorKind, Failure, Pool, Task, Tasks, Unordered};

use crate::combine::Combiner;
use crate::generate::Generator;
use crate::reduce::Reducer;
use crate::steps::{Crew, Work};
use crate::{Error, Result};

/// Enough to keep a slot busy, and few enough that a frame's last step is not far back in the queue.
const STEPS_PER_SLOT: usize = 4;
/// Workers join and leave.
const RECOUNT_SLOTS: Duration = Duration::from_secs(1);

pub fn register(tasks: Tasks) -> Tasks {
    tasks.with::<AsTask<Reducer>>().with::<AsTask<Combiner>>().with::<AsTask<Generator>>()
}

struct AsTask<W>(W);

impl<W: Work> Task for AsTask<W> {
    const NAME: &str = W::NAME;
    type Setup = W::Settings;
    type Input = W::Step;
    type Output = Result<W::Outcome>;

    fn set_up(settings: W::Settings) -> Result<Self, Failure> {
        Ok(Self(W::new(settings)))
    }

    fn run(&mut self, step: W::Step) -> Result<Self::Output, Failure> {
        Ok(self.0.perform(step))
    }
}

pub struct Job<'a, W: Work> {
    /// Before the results, so that the inputs have ended when those are dropped.
    steps: Sender<W::Step>,
    results: Unordered<AsTask<W>>,
    pool: &'a Pool,
    /// The ticket of each open task.
    tickets: HashMap<usize, usize>,
    sent: usize,
    slots: (usize, Instant),
}

impl<'a, W: Work> Job<'a, W> {
    pub fn start(pool: &'a Pool, settings: &W::Settings) -> Result<Self> {
        let (steps, inputs) = channel();
        let results = pool.map::<AsTask<W>>(settings, inputs)?.unordered();
        let slots = (pool.slots()? as usize, Instant::now());
        Ok(Self { steps, results, pool, tickets: HashMap::new(), sent: 0, slots })
    }
}

impl<W: Work> Crew<W> for Job<'_, W> {
    fn send(&mut self, ticket: usize, step: W::Step) {
        self.tickets.insert(self.sent, ticket);
        self.sent += 1;
        // If the job takes no more, its results say why.
        drop(self.steps.send(step));
    }

    fn receive(&mut self) -> Result<Option<(usize, Result<W::Outcome>)>> {
        if self.tickets.is_empty() {
            return Ok(None);
        }
        let ended = || oarsman::Error::engine("the job ended before its last task");
        let (task, result) = self.results.next().ok_or_else(ended)?;
        let outcome = match result {
            Err(error) if error.kind != ErrorKind::TaskFailed => return Err(error.into()),
            result => result.unwrap_or_else(|error| Err(Error::new(error))),
        };
        Ok(Some((self.tickets.remove(&task).ok_or_else(ended)?, outcome)))
    }

    fn has_room(&mut self) -> bool {
        if self.slots.1.elapsed() > RECOUNT_SLOTS {
            self.slots = (self.pool.slots().map_or(self.slots.0, |slots| slots as usize), Instant::now());
        }
        self.tickets.len() < STEPS_PER_SLOT * self.slots.0.max(2)
    }
}

impl From<oarsman::Error> for Error {
    fn from(error: oarsman::Error) -> Self {
        Self { message: error.message, help: error.help, is_engine: error.kind != ErrorKind::Invalid }
    }
}

impl From<Error> for oarsman::Error {
    fn from(Error { message, help, is_engine }: Error) -> Self {
        Self { kind: if is_engine { ErrorKind::Engine } else { ErrorKind::Invalid }, message, help }
    }
}
