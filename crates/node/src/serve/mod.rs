//! `oarsman serve`: a head for any number of workers and clients.

mod backup;
mod broker;
mod election;
mod fetched;
mod hooks;
mod identity;
mod standby;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_core::head::{Arrangement, Event, Mode};
use oarsman_exec::files::about;
use oarsman_exec::linux::raise_open_files_limit;
use oarsman_ledger::{Address, Ledger, LedgerError, StateDir};
use oarsman_link::{LocalListener, token_digest};
use oarsman_model::client::Command;
use oarsman_model::relay::RelayKey;
use oarsman_model::site::Site;
use oarsman_model::{JobId, JobRecord, LEASE_MARGIN, LEASE_TERM, calendar_millis};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use crate::head::{self, Notice, Notify, Parts, Tenure};
use crate::history::History;
use crate::sites::Agents;
use crate::{NodeError, own_folder};
use backup::Backup;
pub use backup::restore;
use election::Log;
use hooks::Hooks;
use identity::Identity;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

/// The name of the token of whoever started the head.
pub(crate) const OWNER: &str = "owner";
/// Why the term of a head ends that was not deposed.
pub(crate) const STOPPED: &str = "it has stopped";

pub struct ServeOptions {
    /// With port 0, the port of the last start is used again.
    pub listen: String,
    /// What workers and clients should dial, if not this host's own addresses.
    pub advertise: Vec<String>,
    pub backup: Option<PathBuf>,
    pub on_worker_lost: Option<OsString>,
    pub take_over: bool,
    /// In a shared ledger, they count only if it has none yet.
    pub sites: Vec<Site>,
    /// A ledger that several heads share, in place of the one in the state folder.
    pub ledger: Option<Address>,
    /// Among the standbys of that ledger, the highest takes over.
    pub rank: i32,
    /// The most children of one site for the head or a relay.
    pub group_size: Option<usize>,
    pub broker: Option<oarsman_link::Broker>,
    /// Called each time that this process begins to lead, to start what else serves beside its head.
    pub on_lead: Box<dyn Fn(crate::HeadHandle) -> std::io::Result<()>>,
    /// Called when the heads of a shared ledger change.
    pub on_roll: Box<dyn Fn(&oarsman_model::heads::Heads)>,
    pub post_ending: hooks::PostEnding,
}

/// They outlive the runtime that they were made on, and are heard on any other.
struct Signals {
    kinds: [Signal; 2],
    has_come: bool,
}

impl Signals {
    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.kinds;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        self.has_come = true;
    }
}

/// Returns on SIGINT or SIGTERM. Workers go on with their tasks, and the next head adopts them.
pub fn serve(
    state: &StateDir,
    mut options: ServeOptions,
    log: impl Fn(&str) + Send + Sync + 'static,
) -> Result<(), NodeError> {
    raise_open_files_limit();
    let (folder, log): (_, Log) = (state.head(), Arc::new(log));
    StateDir::make_private(&folder).map_err(about(&folder))?;
    let catch_signals = async { Ok([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]) };
    let kinds: std::io::Result<_> = crate::runtime()?.block_on(catch_signals);
    let mut signals = Signals { kinds: kinds?, has_come: false };
    if let Some(address) = options.ledger.take() {
        return standby::serve(state, address, options, signals, log);
    }
    if state.postgres_mark().exists() {
        return Err(NodeError::Invalid(format!(
            "the heads of this state folder have their ledger in PostgreSQL; set OARSMAN_LEDGER, or delete {} \
             to serve without it",
            state.postgres_mark().display()
        )));
    }
    let owner = own_folder(&folder, "", options.take_over)?;
    let path = StateDir::ledger_in(&folder);
    if let Some(backup) = options.backup.as_ref().filter(|_| !path.exists()) {
        Backup::claim(backup, None)?;
    }
    let ledger = Ledger::open_or_create(&path).map_err(NodeError::in_ledger(&path))?;
    lead(state, &options, ledger, &path, Tenure::Owner(owner), signals.next(), &log)
}

/// Is the head until `until` ends. `path` names the ledger in messages.
fn lead(
    state: &StateDir,
    options: &ServeOptions,
    mut ledger: Ledger,
    path: &Path,
    tenure: Tenure,
    until: impl Future<Output = ()>,
    log: &Log,
) -> Result<(), NodeError> {
    let (folder, in_ledger, runtime) = (state.head(), NodeError::in_ledger(path), crate::runtime()?);
    // The ledger's calls block, so all that reads it comes before the runtime runs.
    let context = runtime.enter();
    let (identity, tls) = Identity::establish(&mut ledger, path, &tenure, options, &runtime)?;
    let backup = options.backup.as_ref().map(|backup| Backup::claim(backup, Some(&ledger))).transpose()?;
    let is_restored = ledger.setting(Ledger::RESTORED).map_err(&in_ledger)?.unwrap_or(false);
    let id = ledger.setting(identity::LEDGER_ID).map_err(&in_ledger)?.unwrap_or_default();
    let is_shared = matches!(tenure, Tenure::Leader(_));
    let sites = if is_shared {
        shared_sites(&mut ledger, state, options).map_err(&in_ledger)?
    } else {
        options.sites.clone()
    };
    let mut unsafe_maps =
        if is_shared && is_restored { ledger.recover().map_err(&in_ledger)?.jobs } else { Vec::new() };
    unsafe_maps.retain(|job| job.spec.function().is_some() && job.progress.takes_inputs());
    let (notices, mut inbox) = mpsc::unbounded_channel();
    let notify: Notify = Arc::new(move |notice| drop(notices.send(notice)));
    let mode = if is_restored { Mode::Restored } else { Mode::Served };
    let gate = Box::new(fetched::Deliver);
    let parts = Parts { mode, ledger, tenure, first_job: JobId::Served(1), gate, notify: notify.clone() };
    let head = head::start(parts, |store| backup.map(|backup| backup.start(store.clone(), notify)))
        .map_err(&in_ledger)?;
    head.event(Event::Arrange(Arrangement {
        group_size: options.group_size,
        key: RelayKey(identity.relay_key()),
        proof: token_digest(identity.relay_key().trim()),
    }));
    let enlisted =
        Agents::enlist(&head, Some(id), &folder, identity.workers(), tls.local_addr().port(), sites);
    let outcome = runtime.block_on(async {
        enlisted?;
        let mut until = std::pin::pin!(until);
        tokio::select! { () = &mut until => return Ok(()), () = cancel_maps(&head, &unsafe_maps, log) => {} }
        // Links begin here. All that is spawned from now on ends when this head ceases to lead.
        // Heads that share a ledger may share the folder too, so they have no socket in it.
        let local = (!is_shared).then(|| LocalListener::bind(&folder)).transpose().map_err(about(&folder))?;
        let _calls = broker::take_calls(&head, options.broker.as_ref(), &identity.keys).await?;
        (options.on_lead)(head.clone())?;
        identity.publish(state)?;
        log(&format!("listening on {}; workers join with {}", tls.local_addr(), state.join_file().display()));
        if is_restored {
            let head = head.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LEASE_TERM + LEASE_MARGIN).await;
                head.write(vec![Ledger::write_setting(Ledger::RESTORED, &false)]).await
            });
        }
        let to_remember = remember_jobs(state.clone(), head.clone())?;
        let hooks = Hooks::new(head.clone(), options.on_worker_lost.clone(), options.post_ending);
        let mut last_warning: Option<Instant> = None;
        loop {
            let incoming = tokio::select! {
                incoming = tls.accept() => incoming,
                Some(incoming) = async { Some(local.as_ref()?.accept().await) } => incoming,
                Some(notice) = inbox.recv() => {
                    match notice {
                        Notice::Fatal(error) => break Err(about(path)(error).into()),
                        _ if head.has_lost_office() => {}
                        notice => {
                            if let Notice::JobEnded { job, spec, progress } = &notice
                                && History::is_worth_recording(spec, progress)
                            {
                                _ = to_remember.send(*job);
                            }
                            heed(notice, &hooks, &**log)
                        }
                    }
                    continue;
                }
                () = &mut until => break Ok(()),
            };
            if incoming.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EMFILE))
                && last_warning.is_none_or(|last| last.elapsed() > BETWEEN_WARNINGS)
            {
                last_warning = Some(Instant::now());
                log("warning: the limit on open files (`ulimit -Hn`) keeps further workers and clients waiting");
            }
            head::accept(&head, incoming).await;
        }
    });
    head.close();
    drop((context, tls));
    runtime.shutdown_background();
    outcome
}

/// The first head to lead brings those of its state folder.
fn shared_sites(
    ledger: &mut Ledger,
    state: &StateDir,
    options: &ServeOptions,
) -> Result<Vec<Site>, LedgerError> {
    let stored = ledger.setting(Ledger::SITES)?;
    if stored.is_none() && !options.sites.is_empty() {
        let definitions = std::fs::read_to_string(state.sites_file())?;
        ledger.commit(&Ledger::write_sites(&options.sites, &definitions), calendar_millis())?;
    }
    Ok(stored.unwrap_or_else(|| options.sites.clone()))
}

/// Their programs count their inputs, and would pair values with the wrong ones if the ledger has lost some.
async fn cancel_maps(head: &crate::HeadHandle, jobs: &[JobRecord], log: &Log) {
    for job in jobs.iter().map(|job| job.id) {
        log(&format!("warning: cancelling job {job}, since some of its function's inputs may be missing"));
        drop(head.request(Command::Cancel { job, tasks: None }.into()).await);
    }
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
