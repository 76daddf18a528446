//! `oarsman serve`: a head for any number of workers and clients.

mod backup;
mod fetched;
mod hooks;
mod identity;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_core::head::Mode;
use oarsman_exec::files::about;
use oarsman_exec::linux::raise_open_files_limit;
use oarsman_ledger::{Ledger, StateDir};
use oarsman_link::LocalListener;
use oarsman_model::{JobId, LEASE_MARGIN, LEASE_TERM};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::head::{self, Notice, Notify, Parts};
use crate::history::History;
use crate::sites::Agents;
use crate::{NodeError, own_folder};
pub use backup::restore;
use backup::{Backup, RESTORED};
use hooks::Hooks;
use identity::Identity;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

/// The name of the token of whoever started the head.
pub(crate) const OWNER: &str = "owner";

pub struct ServeOptions {
    /// With port 0, the port of the last start is used again.
    pub listen: String,
    /// What workers and clients should dial, if not this host's own addresses.
    pub advertise: Vec<String>,
    pub backup: Option<PathBuf>,
    pub on_worker_lost: Option<OsString>,
    pub take_over: bool,
    pub sites: Vec<oarsman_model::site::Site>,
}

/// Returns on SIGINT or SIGTERM. Workers go on with their tasks, and the next head adopts them.
pub fn serve(state: &StateDir, options: ServeOptions, log: impl Fn(&str)) -> Result<(), NodeError> {
    raise_open_files_limit();
    let folder = state.head();
    StateDir::make_private(&folder).map_err(about(&folder))?;
    let owner = own_folder(&folder, "", options.take_over)?;
    let path = StateDir::ledger_in(&folder);
    let in_ledger = NodeError::in_ledger(&path);
    if let Some(backup) = options.backup.as_ref().filter(|_| !path.exists()) {
        Backup::claim(backup, None)?;
    }
    let mut ledger = Ledger::open_or_create(&path).map_err(&in_ledger)?;
    let runtime = crate::runtime()?;
    let outcome = runtime.block_on(async {
        let (identity, tls) = Identity::establish(&mut ledger, &path, &options).await?;
        let backup =
            options.backup.as_ref().map(|backup| Backup::claim(backup, Some(&ledger))).transpose()?;
        let is_restored = ledger.setting(RESTORED).map_err(&in_ledger)?.unwrap_or(false);
        let id = ledger.setting(identity::LEDGER_ID).map_err(&in_ledger)?.unwrap_or_default();
        let (notices, mut inbox) = mpsc::unbounded_channel();
        let notify: Notify = Arc::new(move |notice| drop(notices.send(notice)));
        let mode = if is_restored { Mode::Restored } else { Mode::Served };
        let gate = Box::new(fetched::Deliver);
        let parts = Parts { mode, ledger, owner, first_job: JobId::Served(1), gate, notify: notify.clone() };
        let head = head::start(parts, |store| backup.map(|backup| backup.start(store.clone(), notify)))
            .map_err(&in_ledger)?;
        let local = LocalListener::bind(&folder).map_err(about(&folder))?;
        let [mut interrupt, mut terminate] =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let port = tls.local_addr().port();
        Agents::enlist(&head, Some(id), &folder, identity.workers(), port, options.sites.clone())?;
        identity.publish(state)?;
        log(&format!("listening on {}; workers join with {}", tls.local_addr(), state.join_file().display()));
        if is_restored {
            let head = head.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LEASE_TERM + LEASE_MARGIN).await;
                head.write(vec![Ledger::write_setting(RESTORED, &false)]).await
            });
        }
        let to_remember = remember_jobs(state.clone(), head.clone())?;
        let hooks = Hooks::new(head.clone(), options.on_worker_lost.clone());
        let mut last_warning: Option<Instant> = None;
        let outcome = loop {
            let incoming = tokio::select! {
                incoming = tls.accept() => incoming,
                incoming = local.accept() => incoming,
                Some(notice) = inbox.recv() => {
                    match notice {
                        Notice::Fatal(error) => break Err(about(&path)(error).into()),
                        notice => {
                        if let Notice::JobEnded { job, spec, progress } = &notice && History::is_worth_recording(spec, progress) {
                            _ = to_remember.send(*job);
                        }
                        heed(notice, &hooks, &log)
                    }
                    }
                    continue;
                }
                _ = interrupt.recv() => break Ok(()),
                _ = terminate.recv() => break Ok(()),
            };
            if incoming.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EMFILE))
                && last_warning.is_none_or(|last| last.elapsed() > BETWEEN_WARNINGS)
            {
                last_warning = Some(Instant::now());
                log("warning: the limit on open files (`ulimit -Hn`) keeps further workers and clients waiting");
            }
            head::accept(&head, incoming).await;
        };
        drop(local);
        head.close();
        outcome
    });
    runtime.shutdown_background();
    outcome
}

fn remember_jobs(
    state: StateDir,
    head: crate::HeadHandle,
) -> std::io::Result<std::sync::mpsc::Sender<JobId>> {
    let (sender, jobs) = std::sync::mpsc::channel();
    std::thread::Builder::new()
        .name("history".into())
        .spawn(move || jobs.iter().for_each(|job| _ = History::record(&state, &head, job)))?;
    Ok(sender)
}

fn heed(notice: Notice, hooks: &Hooks, log: impl Fn(&str)) {
    match notice {
        Notice::Info(text) => log(&text),
        Notice::Warning(text) => log(&format!("warning: {text}")),
        Notice::Stalled(Some(cause)) => {
            log(&format!("warning: {cause}; nothing is lent or acknowledged until that is mended"))
        }
        Notice::Stranded(reason) => log(&format!("warning: tasks are waiting, and {reason}")),
        Notice::Stalled(None) => log("the ledger can be written again"),
        Notice::WorkerLost(name) => {
            log(&format!("warning: worker {name} is lost"));
            hooks.worker_lost(name);
        }
        Notice::JobEnded { job, spec, progress } => hooks.job_ended(job, &spec, &progress),
        Notice::Fatal(_) | Notice::WorkerEnded { .. } => {}
    }
}
