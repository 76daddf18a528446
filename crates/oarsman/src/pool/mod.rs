//! Where function tasks run: this machine, or a served cluster.

mod collector;
mod embedded;
mod job;
mod options;

use std::sync::Arc;

use oarsman_model::client::{Command, NewJob};
use oarsman_model::runner::{self, Function, Setup};
use oarsman_model::search::Outset;
use oarsman_model::{Amount, Intake, JobId, JobRecord, JobSpec, Resources};
use oarsman_node::NodeError;
use oarsman_node::local::RunLedger;
use oarsman_node::worker::WorkerOptions;
use parking_lot::Mutex;

use crate::{Client, Directory, Error, ErrorKind, Program, Result};
pub use collector::{Collector, Delivery};
use embedded::EmbeddedHead;
pub use job::FunctionJob;
pub use options::Options;

/// A larger set-up travels as a blob, since a job's description is read often.
const LARGEST_INLINE_SETUP: usize = 64 * 1024;
const SETUP_BLOB: &[u8] = b"setup";
const PROGRAM_BLOB: &[u8] = b"program";

/// Dropping a local pool and its jobs ends every process of theirs, and removes what unnamed jobs have stored.
pub struct Pool {
    program: Program,
    max_running: Option<u32>,
    directory: Directory,
    /// None on a cluster.
    worker: Option<WorkerOptions>,
    /// For unnamed local jobs, from the first on.
    head: Mutex<Option<Arc<EmbeddedHead>>>,
}

/// The program that executes a job's tasks.
pub struct Runner {
    pub label: String,
    /// None for this very program, which is sent to workers that lack it.
    pub program: Option<Vec<u8>>,
    pub arguments: Vec<Vec<u8>>,
    pub setup: Vec<u8>,
}

impl Pool {
    /// On this machine, with as many tasks at once as `slots`, or else as it has CPUs.
    pub fn local(program: Program, slots: Option<u32>) -> Result<Self> {
        Self::local_in(program, Directory::from_env()?, slots)
    }

    /// As [`Self::local`], in another state folder than the environment's.
    pub fn local_in(program: Program, directory: Directory, slots: Option<u32>) -> Result<Self> {
        Ok(Self {
            program,
            max_running: None,
            directory,
            worker: Some(WorkerOptions::detect(slots)?),
            head: Mutex::default(),
        })
    }

    /// On the served cluster that the environment names.
    pub fn connect(program: Program) -> Result<Self> {
        Self::connect_in(program, Directory::from_env()?)
    }

    pub fn connect_in(program: Program, directory: Directory) -> Result<Self> {
        directory.served().workers()?;
        Ok(Self { program, max_running: None, directory, worker: None, head: Mutex::default() })
    }

    /// Says how much of a named resource this machine has. Call it before the first job.
    pub fn offering(mut self, name: &str, amount: Amount) -> Self {
        self.worker.iter_mut().for_each(|worker| _ = worker.capacity.named.insert(name.into(), amount));
        self
    }

    /// Caps the tasks at once of each job that states no cap of its own.
    pub fn running_at_most(self, max_running: Option<u32>) -> Self {
        Self { max_running, ..self }
    }

    /// How many tasks of one CPU can run at once now.
    pub fn slots(&self) -> Result<u32> {
        let slots_of = |capacity: &Resources| capacity.cpus.rounded_up();
        match &self.worker {
            Some(worker) => Ok(slots_of(&worker.capacity)),
            None => Ok(self
                .directory
                .served()
                .workers()?
                .iter()
                .filter(|it| it.state.takes_work())
                .map(|it| slots_of(&it.capacity))
                .sum()),
        }
    }

    /// Starts a job with no tasks yet.
    pub fn open(&self, runner: Runner, options: &Options) -> Result<FunctionJob> {
        self.open_job(runner, options, None)
    }

    pub(crate) fn open_job(
        &self,
        runner: Runner,
        options: &Options,
        search: Option<Outset>,
    ) -> Result<FunctionJob> {
        let Runner { label, program, arguments, setup } = runner;
        let is_transient = options.name.is_none();
        let program = match program {
            Some(name) => runner::Program::Named(name),
            None if self.program.is_in_every_worker || is_transient && self.worker.is_some() => {
                runner::Program::Own
            }
            None => runner::Program::Sent(PROGRAM_BLOB.into()),
        };
        let mut blobs = Vec::new();
        if let runner::Program::Sent(_) = program {
            blobs.push((PROGRAM_BLOB, std::fs::read(oarsman_exec::linux::own_program())?));
        }
        let setup = if setup.len() <= LARGEST_INLINE_SETUP {
            Setup::Inline(setup)
        } else {
            blobs.push((SETUP_BLOB, setup));
            Setup::Sent(SETUP_BLOB.into())
        };
        let mut spec = options.spec_for(Function {
            label,
            program,
            arguments,
            setup,
            is_transient,
            search: search.map(Box::new),
        })?;
        spec.max_running = spec.max_running.or(self.max_running);
        options.name.iter().try_for_each(|name| self.free_name(name))?;
        let head = self.head_for(&spec)?;
        let mut client = self.client(&head);
        let intake = if is_transient { Intake::Open } else { Intake::Loading };
        let id = client.submit(vec![NewJob::new(spec, Vec::new(), intake)])?[0];
        let mut job = FunctionJob::new(id, client, head, is_transient);
        blobs.into_iter().try_for_each(|(name, bytes)| job.send_blob(name, &bytes))?;
        Ok(job)
    }

    fn head_for(&self, spec: &JobSpec) -> Result<Option<Arc<EmbeddedHead>>> {
        let Some(worker) = self.worker_for(spec)? else { return Ok(None) };
        if !spec.is_transient() {
            return EmbeddedHead::start(
                RunLedger::create(&self.directory.state, &spec.origin)?,
                worker,
                false,
            )
            .map(Some);
        }
        let mut head = self.head.lock();
        if head.is_none() {
            *head = Some(EmbeddedHead::start(RunLedger::for_pool(&self.directory.state)?, worker, true)?);
        }
        Ok(head.clone())
    }

    fn worker_for(&self, spec: &JobSpec) -> Result<Option<WorkerOptions>> {
        match self.worker.as_ref().and_then(|worker| worker.capacity.shortfall(&spec.footprint())) {
            Some(shortfall) => {
                Err(Error::invalid(format!("this pool can never run these tasks: each {shortfall}")))
            }
            None => Ok(self.worker.clone()),
        }
    }

    fn client(&self, head: &Option<Arc<EmbeddedHead>>) -> Client {
        head.as_ref().map_or_else(|| self.directory.served(), |head| head.client())
    }

    pub(crate) fn find(&self, name: &str) -> Result<JobRecord> {
        let found = self.directory.named(name, self.worker.is_none())?;
        found.ok_or_else(|| {
            Error::new(ErrorKind::NoSuchJob, format!("there is no job named `{name}`"))
                .with_help("`oarsman jobs` lists them")
        })
    }

    fn free_name(&self, name: &str) -> Result<()> {
        match self.directory.named(name, self.worker.is_none())? {
            None => Ok(()),
            // Its program died before all inputs were stored, so nothing of it has run.
            Some(record) if record.progress.total == 0 && record.progress.intake != Intake::Sealed => {
                self.delete(name)
            }
            Some(record) => Err(Error::invalid(format!("job {} has the name `{name}` already", record.id))
                .with_help("resume it, delete it, or choose another name")),
        }
    }

    /// Finds a named job, and lets it go on if it has not ended. With `failed`, its failures run again.
    pub fn attach(&self, name: &str, failed: bool) -> Result<FunctionJob> {
        let JobRecord { id, spec, progress, .. } = self.find(name)?;
        if progress.intake != Intake::Sealed {
            return Err(Error::invalid(format!(
                "job `{name}` has not had all its inputs stored, and ran nothing"
            ))
            .with_help("start it again"));
        }
        let has_work = !progress.has_ended() || !progress.reopenable(failed).is_empty();
        let head = match self.worker_for(&spec)?.filter(|_| has_work) {
            None => None,
            Some(worker) => match RunLedger::reopen(&self.directory.state, id, false) {
                Err(NodeError::Running(_)) => None,
                reopened => Some(EmbeddedHead::start(reopened?.0, worker, false)?),
            },
        };
        let mut client = head.as_ref().map_or_else(|| self.directory.client_of(id), |head| head.client());
        if has_work {
            client.resume(id, failed)?;
        }
        Ok(FunctionJob::new(id, client, head, false))
    }

    /// A named job as it is, for reading its results.
    pub fn watch(&self, job: JobId) -> FunctionJob {
        FunctionJob::new(job, self.directory.client_of(job), None, false)
    }

    /// Deletes a named job with its results. On a cluster that cancels it, and needs the admin role.
    pub fn delete(&self, name: &str) -> Result<()> {
        let id = self.find(name)?.id;
        if let JobId::Run(_) = id {
            return self.directory.remove_run(id);
        }
        job::end_and_order(&mut self.directory.served(), id, Command::Remove(id))
    }

    /// Ends the processes of a local pool now, although some of its jobs may still be held.
    pub fn close(&self) {
        self.head.lock().take().inspect(|head| head.stop());
    }
}
