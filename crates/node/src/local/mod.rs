//! `oarsman run`: a head with a ledger of its own, and one worker, for which this process is the guardian.

mod crew;
mod output;
mod spool;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::head::Mode;
use oarsman_exec::files::{about, free_space};
use oarsman_ledger::{Ledger, Owner, StateDir};
use oarsman_link::{HeadKeys, Link, LocalListener, Peer};
use oarsman_model::client::Refusal;
use oarsman_model::{Amount, JobId, JobRecord, JobSpec, Progress, Write, calendar_millis};
use tokio::sync::oneshot;

use crate::head::{self, Committer, Gate, HeadHandle, Notice, Notify, Parts};
use crate::listening::listen;
use crate::printer::Printer;
use crate::sites::Agents;
use crate::worker::{Guardian, Parent, WorkerOptions, new_mark};
use crate::{NodeError, own_folder};
pub use crew::Crew;
use output::{PassOn, Standing};

const OFFER: &str = "offer";

/// A run's folder and ledger, owned by this process, before anything runs.
pub struct RunLedger {
    pub job: JobId,
    pub folder: PathBuf,
    mark: String,
    ledger: Ledger,
    owner: Owner,
}

impl RunLedger {
    pub fn create(state: &StateDir, origin: &[u8]) -> Result<Self, NodeError> {
        let job = state.new_run().map_err(about(state.root()))?;
        let created = Self::own(state.folder_of(job), job, false, Ledger::create).and_then(|run| {
            state.publish_run(job, origin).map_err(about(&run.folder))?;
            Ok(run)
        });
        created.inspect_err(|_| drop(std::fs::remove_dir_all(state.folder_of(job))))
    }

    /// For transient jobs, which nobody else can find. Whoever made it removes the folder.
    pub fn for_pool(state: &StateDir) -> Result<Self, NodeError> {
        state.remove_abandoned_pools();
        let folder = state.pool(&new_mark());
        StateDir::make_private(&folder).map_err(about(&folder))?;
        Self::own(folder.clone(), JobId::Served(1), false, Ledger::create)
            .inspect_err(|_| drop(std::fs::remove_dir_all(folder)))
    }

    /// Returns once no task of an earlier run of this job is left.
    pub fn reopen(state: &StateDir, job: JobId, take_over: bool) -> Result<(Self, JobRecord), NodeError> {
        if !StateDir::ledger_in(&state.folder_of(job)).exists() {
            return Err(NodeError::Invalid(Refusal::NoSuchJob(job).to_string()));
        }
        let run =
            Self::own(state.folder_of(job), job, take_over, Ledger::open).map_err(|error| match error {
                NodeError::InUse(_) => NodeError::Running(job),
                error => error,
            })?;
        let record = run.ledger.job(job).map_err(NodeError::in_ledger(&StateDir::ledger_in(&run.folder)))?;
        Ok((
            run,
            record.ok_or_else(|| {
                NodeError::Invalid(format!("job {job} was ended before it could store anything"))
            })?,
        ))
    }

    /// Replaces the settings of a reopened job.
    pub fn change_spec(&mut self, spec: Arc<JobSpec>) -> Result<(), NodeError> {
        self.store(Write::Job { job: self.job, spec })
    }

    /// Stores the named resources that the machine was said to have, for [`Self::offer`].
    pub fn remember_offer(&mut self, offer: &[(String, Amount)]) -> Result<(), NodeError> {
        if offer.is_empty() { Ok(()) } else { self.store(Ledger::write_setting(OFFER, &offer)) }
    }

    pub fn offer(&self) -> Result<Vec<(String, Amount)>, NodeError> {
        let offer = self.ledger.setting(OFFER).map(Option::unwrap_or_default);
        offer.map_err(NodeError::in_ledger(&StateDir::ledger_in(&self.folder)))
    }

    fn store(&mut self, write: Write) -> Result<(), NodeError> {
        let stored = self.ledger.commit(&[write], calendar_millis());
        stored.map_err(NodeError::in_ledger(&StateDir::ledger_in(&self.folder)))
    }

    fn own(
        folder: PathBuf,
        job: JobId,
        take_over: bool,
        open: impl FnOnce(&std::path::Path) -> Result<Ledger, oarsman_ledger::LedgerError>,
    ) -> Result<Self, NodeError> {
        let mark = new_mark();
        let owner = own_folder(&folder, &mark, take_over)?;
        let path = StateDir::ledger_in(&folder);
        Ok(Self { ledger: open(&path).map_err(NodeError::in_ledger(&path))?, job, folder, mark, owner })
    }
}

pub enum Workforce {
    Worker(WorkerOptions),
    /// The run has keys of its own, so no worker of an earlier one can join it with output that went elsewhere.
    Sites {
        sites: Vec<oarsman_model::site::Site>,
        listen: String,
        advertise: Vec<String>,
    },
}

pub struct RunOptions {
    pub spec: Arc<JobSpec>,
    /// As it will be once the job is reopened.
    pub progress: Progress,
    pub worker: Workforce,
    pub printer: Printer,
    pub notify: Notify,
}

pub struct LocalRun {
    pub head: HeadHandle,
    pub worker: Crew,
    stop: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

impl LocalRun {
    /// The worker runs until it is ordered to leave, which is told as [`Notice::WorkerEnded`].
    pub fn start(run: RunLedger, options: RunOptions) -> Result<Self, NodeError> {
        let RunOptions { spec, progress, worker, printer, notify } = options;
        let standing =
            Standing { lengths: progress.lengths, total: progress.total, to_run: progress.unfinished };
        let gate = PassOn::new(run.job, spec, standing, &run.ledger, free_space(&run.folder), printer)
            .map_err(NodeError::in_ledger(&StateDir::ledger_in(&run.folder)))?;
        Self::launch(run, worker, Box::new(gate), notify, false)
    }

    /// For a head inside a user's program, which collects results itself and has children of its own.
    pub fn embed(run: RunLedger, worker: WorkerOptions, notify: Notify) -> Result<Self, NodeError> {
        let is_pool = matches!(run.job, JobId::Served(_));
        Self::launch(run, Workforce::Worker(worker), Box::new(KeepAll { is_pool }), notify, true)
    }

    fn launch(
        run: RunLedger,
        workforce: Workforce,
        gate: Box<dyn Gate>,
        notify: Notify,
        is_embedded: bool,
    ) -> Result<Self, NodeError> {
        let RunLedger { job, folder, mark, ledger, owner } = run;
        let runtime = crate::runtime()?;
        let context = runtime.enter();
        let start = |mode| {
            head::start(
                Parts { mode, ledger, tenure: head::Tenure::Owner(owner), first_job: job, gate, notify },
                |_| None,
            )
            .map_err(NodeError::in_ledger(&StateDir::ledger_in(&folder)))
        };
        let (head, worker) = match workforce {
            Workforce::Worker(worker) => {
                let (head_end, worker_end) = UnixStream::pair()?;
                let (guardian, remote) = Guardian::spawn(
                    worker,
                    Parent::Local(folder.clone()),
                    &mark,
                    Some(worker_end),
                    is_embedded,
                )?;
                let head = start(Mode::Local)?;
                tokio::spawn(guard(head.clone(), guardian, Link::pair(head_end)?));
                (head, Crew::Worker(remote))
            }
            Workforce::Sites { sites, listen: address, advertise } => {
                let keys = HeadKeys::generate();
                let (tls, addresses) = runtime.block_on(listen(&address, None, &advertise, &keys))?;
                let head = start(Mode::Served)?;
                Agents::enlist(
                    &head,
                    None,
                    &folder,
                    keys.worker_credentials(addresses),
                    tls.local_addr().port(),
                    sites,
                )?;
                let for_workers = head.clone();
                tokio::spawn(async move {
                    loop {
                        head::accept(&for_workers, tls.accept().await).await;
                    }
                });
                (head.clone(), Crew::Sites { head, is_leaving: false.into(), is_hurried: Arc::default() })
            }
        };
        // Without it the run still works, and others can look once it has ended.
        let listener = LocalListener::bind(&folder).inspect_err(|error| {
            head.notify(Notice::Warning(format!("`status` cannot reach this run: {error}")))
        });
        drop(context);

        let (stop, stopped) = oneshot::channel();
        let for_listener = head.clone();
        let serve = async move {
            let accept = async {
                while let Ok(listener) = &listener {
                    head::accept(&for_listener, listener.accept().await).await;
                }
                std::future::pending().await
            };
            tokio::select! { () = accept => {}, _ = stopped => {} }
        };
        let thread = std::thread::Builder::new().name("head".into()).spawn(move || {
            runtime.block_on(serve);
            runtime.shutdown_timeout(Duration::ZERO);
        })?;
        Ok(Self { head, worker, stop, thread })
    }

    /// Call it after [`Notice::WorkerEnded`]. What is not yet committed runs again on `resume`.
    pub fn close(self) {
        drop(self.stop);
        drop(self.thread.join());
        self.head.close();
    }
}

async fn guard(head: HeadHandle, mut guardian: Guardian, link: Link) {
    // All that the worker said is read before anyone is told that it has ended.
    let (has_left, ()) = tokio::join!(guardian.watch(), head::attend(head.clone(), Peer::Owner, link));
    head.notify(Notice::WorkerEnded { crashed: !has_left });
}

struct KeepAll {
    is_pool: bool,
}

impl Gate for KeepAll {
    fn pass(&mut self, writes: Vec<Write>, _: &mut Committer) -> std::io::Result<Vec<Write>> {
        Ok(writes)
    }

    /// A pool's program is told only of results, and syncing one syncs its input too.
    fn needs_sync(&self, writes: &[Write]) -> bool {
        !self.is_pool
            || writes.iter().any(|write| {
                matches!(write, Write::Change { change: oarsman_model::Change::Reported { .. }, .. })
            })
    }
}
