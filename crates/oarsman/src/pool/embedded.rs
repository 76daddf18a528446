//! A head inside this process, with one worker.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_node::Notice;
use oarsman_node::local::{LocalRun, RunLedger};
use oarsman_node::worker::{Order, WorkerOptions};
use parking_lot::{Condvar, Mutex};

use crate::{Client, Error, Result};

/// So long a full disk may take to have room again.
const LONGEST_STALL: Duration = Duration::from_secs(30);

pub(super) struct EmbeddedHead {
    run: Mutex<Option<LocalRun>>,
    client: Mutex<Client>,
    health: Arc<(Mutex<Health>, Condvar)>,
    /// The folder to remove at the end.
    transient_folder: Option<PathBuf>,
}

#[derive(Default)]
struct Health {
    has_worker_ended: bool,
    stalled: Option<(Instant, String)>,
    failure: Option<String>,
}

impl EmbeddedHead {
    pub fn start(ledger: RunLedger, worker: WorkerOptions, is_transient: bool) -> Result<Arc<Self>> {
        let transient_folder = is_transient.then(|| ledger.folder.clone());
        let health = Arc::<(Mutex<Health>, Condvar)>::default();
        let watched = health.clone();
        let notify = move |notice| {
            let mut health = watched.0.lock();
            match notice {
                Notice::Stalled(cause) => health.stalled = cause.map(|cause| (Instant::now(), cause)),
                Notice::Fatal(error) => health.failure = Some(error.to_string()),
                Notice::WorkerEnded { .. } => {
                    health.has_worker_ended = true;
                    health.failure.get_or_insert_with(|| "the process that runs the tasks was ended".into());
                    watched.1.notify_all();
                }
                _ => {}
            }
        };
        let run = LocalRun::embed(ledger, worker, Arc::new(notify))?;
        let client = Mutex::new(run.head.clone().into());
        Ok(Arc::new(Self { run: Mutex::new(Some(run)), client, health, transient_folder }))
    }

    pub fn client(&self) -> Client {
        self.client.lock().clone()
    }

    /// A head that cannot go on is stopped, which releases whoever waits for it.
    pub fn check(&self) -> Result<()> {
        let mut health = self.health.0.lock();
        if let Some((_, cause)) = health.stalled.take_if(|(since, _)| since.elapsed() > LONGEST_STALL) {
            health.failure = Some(cause);
        }
        let Some(failure) = health.failure.clone() else { return Ok(()) };
        drop(health);
        self.stop();
        Err(Error::engine(failure))
    }

    /// Returns when no task or runner is left.
    pub fn stop(&self) {
        let mut running = self.run.lock();
        let Some(run) = running.take() else { return };
        let mut health = self.health.0.lock();
        let can_commit = health.failure.is_none() && health.stalled.is_none();
        run.worker.order(Order::Stop);
        self.health.1.wait_while(&mut health, |health| !health.has_worker_ended);
        drop(health);
        if can_commit && self.transient_folder.is_none() {
            drop(run.head.settle());
        }
        run.close();
        self.transient_folder.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
    }
}

impl Drop for EmbeddedHead {
    fn drop(&mut self) {
        self.stop();
    }
}
