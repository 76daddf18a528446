//! A job of function tasks, whose inputs and values are bytes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_model::client::Command;
use oarsman_model::{Intake, JobId, Page, Rows};

use super::{Collector, EmbeddedHead};
use crate::{Client, Result};

/// A silent worker holds a cancelled job's tasks until its lease runs out.
const LONGEST_ENDING: Duration = Duration::from_secs(15);

/// Clones share the job, and each has its own connection.
#[derive(Clone)]
pub struct FunctionJob {
    pub id: JobId,
    pub client: Client,
    /// For inputs, which wait for a served head however long it is away, as results do.
    intake: Client,
    pub(super) head: Option<Arc<EmbeddedHead>>,
    pub(super) is_transient: bool,
}

impl FunctionJob {
    pub(super) fn new(
        id: JobId,
        client: Client,
        head: Option<Arc<EmbeddedHead>>,
        is_transient: bool,
    ) -> Self {
        let intake =
            if head.is_some() { client.clone() } else { client.clone().with_patience(Duration::MAX) };
        Self { id, client, intake, head, is_transient }
    }

    /// Adds a task for each input in each [`Rows::pack`]. They are durable on return.
    pub fn add(&mut self, packs: Vec<Rows>) -> Result<()> {
        self.add_pages(packs, if self.is_transient { Intake::Open } else { Intake::Loading })
    }

    /// Adds the job's last tasks.
    pub fn seal(&mut self, packs: Vec<Rows>) -> Result<()> {
        self.add_pages(packs, Intake::Sealed)
    }

    fn add_pages(&mut self, packs: Vec<Rows>, intake: Intake) -> Result<()> {
        let added = self.intake.add(
            self.id,
            packs.into_iter().map(|rows| Page { source: 0, rows }).collect(),
            intake,
        );
        added.map_err(|error| self.check().and_then(|()| self.check_halt()).err().unwrap_or(error))
    }

    /// Do it before the tasks that need the blob are added.
    pub fn send_blob(&mut self, name: &[u8], bytes: &[u8]) -> Result<()> {
        self.intake.upload_blob(self.id, name, bytes)
    }

    /// Reads the job's results from the first on.
    pub fn collector(&self) -> Collector {
        Collector::new(Self { client: self.client.clone().with_patience(Duration::MAX), ..self.clone() })
    }

    /// Waits up to a second for the job to end.
    pub fn has_ended_soon(&mut self) -> Result<bool> {
        self.check()?;
        self.client.has_ended_soon(self.id)
    }

    pub(crate) fn is_embedded(&self) -> bool {
        self.head.is_some()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.head.as_ref().map_or(Ok(()), |head| head.check())
    }

    pub(super) fn check_halt(&mut self) -> Result<()> {
        let halt = self.client.job(self.id)?.progress.halt;
        halt.map_or(Ok(()), |halt| Err(crate::Error::engine(format!("the job stopped because {halt}"))))
    }

    /// An unnamed job is cancelled and removed. A named one goes on if it is served, and otherwise waits to be resumed.
    pub fn close(&mut self) {
        if self.is_transient {
            drop(end_and_order(&mut self.client, self.id, Command::Discard(self.id)));
        } else {
            self.head.iter().for_each(|head| head.stop());
        }
    }
}

/// Cancels what is left of the job, and gives the command once it has ended.
pub(super) fn end_and_order(client: &mut Client, job: JobId, command: Command) -> Result<()> {
    client.cancel(job, None)?;
    let cancelled = Instant::now();
    while !client.has_ended_soon(job)? && cancelled.elapsed() < LONGEST_ENDING {}
    client.order(command)
}
