//! Drives the core's head. Its loop never waits for a disk: commits go to the committer's thread, inputs for
//! leases are fetched on the courier's, and queries run beside both.

mod changes;
mod committer;
mod courier;
mod handle;
mod peers;
mod tenure;

use std::collections::HashMap;
use std::sync::{Arc, mpsc as sync_mpsc};

use oarsman_core::head::{Effect, Event, Head, LinkId, Mode, Recovered};
use oarsman_exec::linux::now;
use oarsman_ledger::{Contents, Ledger, LedgerError};
use oarsman_link::Sender;
use oarsman_model::client::{Command, Reply};
use oarsman_model::worker::ToWorker;
use oarsman_model::{Down, JobId, JobSpec, Progress, Write};
use tokio::sync::{mpsc, oneshot};

pub use changes::Activity;
use committer::Batch;
pub(crate) use committer::{Committer, Gate, Replica};
use courier::Errand;
pub use handle::HeadHandle;
pub(crate) use handle::Store;
pub(crate) use peers::{accept, attend};
pub(crate) use tenure::{Mandate, Tenure};

const SMALL_PACK: usize = 4096;

/// What the person who started a head should hear of.
#[derive(Debug)]
pub enum Notice {
    Info(String),
    Warning(String),
    WorkerLost(String),
    /// Nothing runs, and no site can be asked for the work that is ready, for this reason.
    Stranded(String),
    JobEnded {
        job: JobId,
        spec: Arc<JobSpec>,
        progress: Box<Progress>,
    },
    /// Commits fail for this cause and are being retried; `None` when they work again.
    Stalled(Option<String>),
    /// Nothing more will be committed.
    Fatal(std::io::Error),
    /// The local worker has ended, and none of its tasks is left. It was asked to unless `crashed`.
    WorkerEnded {
        crashed: bool,
    },
}

/// Called from any thread.
pub type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

enum Input {
    Event(Event),
    WorkerLink(LinkId, Sender<Down>),
    Command(LinkId, Command, oneshot::Sender<Reply>),
}

pub(crate) struct Parts {
    pub mode: Mode,
    pub ledger: Ledger,
    pub tenure: Tenure,
    /// The id of the first job, should the ledger have none.
    pub first_job: JobId,
    pub gate: Box<dyn Gate>,
    pub notify: Notify,
}

/// Must be called with the runtime entered, on which the head then runs, but not from one of its tasks.
pub(crate) fn start(
    parts: Parts,
    replica: impl FnOnce(&Arc<Store>) -> Option<Box<dyn Replica>>,
) -> Result<HeadHandle, LedgerError> {
    let Parts { mode, ledger, tenure, first_job, gate, notify } = parts;
    let Contents { next_job, jobs, parents, workers, disabled, policy, requests, damaged } =
        ledger.recover()?;
    for (job, cause) in damaged {
        notify(Notice::Warning(format!("job {job} is damaged and set aside: {cause}")));
    }
    let recovered = Recovered {
        next_job: next_job.unwrap_or(first_job),
        jobs,
        parents,
        workers,
        disabled,
        policy,
        requests,
    };
    let (inputs, inbox) = mpsc::unbounded_channel();
    let (batches, committer_inbox) = sync_mpsc::channel();
    let (errands, courier_inbox) = sync_mpsc::channel();
    let handle = HeadHandle::new(ledger, tenure, inputs, batches, notify)?;
    let replica = replica(&handle.store);
    let (for_committer, for_courier) = (handle.clone(), handle.clone());
    let thread = |name: &str| std::thread::Builder::new().name(name.into());
    thread("committer").spawn(move || committer::run(&for_committer, &committer_inbox, gate, replica))?;
    thread("courier").spawn(move || courier::run(&for_courier, &courier_inbox))?;
    let core = Head::new(now(), mode, recovered);
    let (workers, askers, withheld) = Default::default();
    tokio::spawn(Driver { core, handle: handle.clone(), errands, workers, askers, withheld }.run(inbox));
    Ok(handle)
}

struct Driver {
    core: Head,
    handle: HeadHandle,
    errands: sync_mpsc::Sender<Errand>,
    workers: HashMap<LinkId, Sender<Down>>,
    askers: HashMap<LinkId, oneshot::Sender<Reply>>,
    /// What would go to each worker if the ledger had confirmed lately that this head leads.
    withheld: HashMap<LinkId, Vec<Effect>>,
}

impl Driver {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Input>) {
        loop {
            let mut effects: Vec<Effect> = std::iter::from_fn(|| self.core.poll_effect()).collect();
            // A lease may need the inputs that a commit brings.
            effects.sort_by_key(|effect| !matches!(effect, Effect::Commit(..)));
            // Each answers what a worker sent before this moment, so it renews no lease beyond a successor's wait.
            let may_renew = self.handle.is_confirmed();
            if may_renew {
                std::mem::take(&mut self.withheld).into_values().flatten().for_each(|it| self.carry_out(it));
            }
            for effect in effects {
                match effect {
                    Effect::Send(link, _) | Effect::Lend { link, .. } if !may_renew => {
                        self.withheld.entry(link).or_default().push(effect)
                    }
                    effect => self.carry_out(effect),
                }
            }
            let input = tokio::select! {
                biased;
                Some(input) = inbox.recv() => input,
                () = self.handle.confirmation(), if !self.withheld.is_empty() => continue,
                () = crate::sleep_toward(self.core.next_wake()) => Input::Event(Event::Tick),
            };
            let event = match input {
                Input::Event(event) => event,
                Input::WorkerLink(link, sender) => {
                    self.workers.insert(link, sender);
                    continue;
                }
                Input::Command(link, command, asker) => {
                    self.askers.insert(link, asker);
                    Event::Client(link, command)
                }
            };
            if let Event::Disconnected(link) = event {
                self.close(link);
            }
            self.core.handle(now(), event);
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Commit(commit, writes) => {
                for write in &writes {
                    if let Write::Page { job, first_row, page } = write
                        && page.rows.width() == 0
                        && (1..=SMALL_PACK).contains(&page.rows.weight())
                    {
                        drop(self.errands.send(Errand::Pack {
                            job: *job,
                            first: *first_row,
                            rows: Arc::new(page.rows.clone()),
                        }));
                    }
                }

                self.handle.commit(Batch { writes, commit: Some(commit), done: None })
            }
            Effect::Load(job) => self.handle.load(job),
            Effect::Send(link, echo @ ToWorker::Echo { .. }) => {
                self.workers.get(&link).inspect(|sender| sender.send_urgent(&Down::Worker(echo)));
            }
            Effect::Send(link, message) => self.dispatch(link, |sender| Errand::Message(sender, message)),
            Effect::Lend { link, lease, spec, lengths } => {
                self.dispatch(link, |sender| Errand::Lease { sender, lease, spec, lengths })
            }
            Effect::Reply(link, reply) => drop(self.askers.remove(&link).map(|asker| asker.send(reply))),
            Effect::Errand(site, errand) => self
                .handle
                .agents
                .lock()
                .iter_mut()
                .zip([(site, errand)])
                .for_each(|(agents, (site, errand))| agents.send(*site, errand)),
            Effect::SiteLeft(name) => {
                self.handle.agents.lock().iter_mut().for_each(|agents| agents.withdraw(&name))
            }
            Effect::Stranded(reason) => self.handle.notify(Notice::Stranded(reason)),
            Effect::Warning(text) => self.handle.notify(Notice::Warning(text)),
            Effect::Close(link) => self.close(link),
            Effect::WorkerLost { name } => self.handle.notify(Notice::WorkerLost(name)),
            Effect::JobEnded { job, spec, progress } => {
                self.handle.notify(Notice::JobEnded { job, spec, progress })
            }
        }
    }

    fn dispatch(&self, link: LinkId, errand: impl FnOnce(Sender<Down>) -> Errand) {
        if let Some(sender) = self.workers.get(&link) {
            drop(self.errands.send(errand(sender.clone())));
        }
    }

    fn close(&mut self, link: LinkId) {
        self.withheld.remove(&link);
        self.workers.remove(&link).inspect(Sender::close);
    }
}
