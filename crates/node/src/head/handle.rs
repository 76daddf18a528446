//! The way in to a running head, for its connections and for the process that started it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc as sync_mpsc};
use std::time::Duration;

use oarsman_core::head::{Event, LinkId};
use oarsman_ledger::{Ledger, LedgerError};
use oarsman_model::client::{self, Answer, BlobPart, Command, Query, Refusal, Reply, Request, Role};
use oarsman_model::{JobId, Write};
use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot, watch};

use super::committer::Batch;
use super::{Input, Mandate, Notice, Notify, Tenure};
use crate::sites::Agents;

const LONGEST_FOLLOW: Duration = Duration::from_secs(1);
/// A follower that has looked so often in vain pauses between looks, which leaves the ledger's time to commits.
const EAGER_LOOKS: u32 = 4;
const FOLLOW_PAUSE: Duration = Duration::from_millis(10);
/// PostgreSQL indexes no longer key.
const LONGEST_SHARED_PATH: usize = 2000;

/// The ledger, as the head's threads share it.
pub(crate) struct Store {
    /// In this order, so that the ledger is closed before another process may open it.
    open: Mutex<Option<(Ledger, Tenure)>>,
    /// Counts transactions. It changes only while the ledger is locked.
    pub transactions: watch::Sender<u64>,
    /// Wakes followers in this process.
    pub has_changed: Condvar,
    /// Why commits fail at present.
    pub trouble: Mutex<Option<String>>,
}

impl Store {
    pub fn ledger(&self) -> Result<MappedMutexGuard<'_, Ledger>, LedgerError> {
        let ledger = MutexGuard::try_map(self.open.lock(), |open| open.as_mut().map(|(ledger, _)| ledger));
        ledger.map_err(|_| std::io::Error::other("it has been closed").into())
    }

    pub fn is_ours(&self) -> bool {
        self.open.lock().as_ref().is_some_and(|(_, tenure)| match tenure {
            Tenure::Owner(owner) => owner.still_owns(),
            // The ledger checks that itself.
            Tenure::Leader(_) => true,
        })
    }
}

/// A token's name and role.
type Holder = (String, Role);

#[derive(Clone)]
pub struct HeadHandle {
    pub(crate) store: Arc<Store>,
    /// None in a head that has only its own worker.
    pub(crate) agents: Arc<Mutex<Option<Agents>>>,
    /// None in a head that has its ledger to itself.
    pub(super) mandate: Option<Mandate>,
    inputs: mpsc::UnboundedSender<Input>,
    batches: sync_mpsc::Sender<Batch>,
    notify: Notify,
    links_made: Arc<AtomicU64>,
    has_closed: Arc<AtomicBool>,
    roles: Arc<Mutex<HashMap<[u8; 32], Holder>>>,
    pub(super) runtime: tokio::runtime::Handle,
    pub(super) changed: Arc<super::changes::ChangedJobs>,
}

impl HeadHandle {
    pub(super) fn new(
        ledger: Ledger,
        tenure: Tenure,
        inputs: mpsc::UnboundedSender<Input>,
        batches: sync_mpsc::Sender<Batch>,
        notify: Notify,
    ) -> Result<Self, LedgerError> {
        let mandate = match &tenure {
            Tenure::Owner(_) => None,
            Tenure::Leader(mandate) => Some(mandate.clone()),
        };
        let store = Store {
            open: Mutex::new(Some((ledger, tenure))),
            transactions: watch::Sender::new(0),
            trouble: Mutex::default(),
            has_changed: Condvar::new(),
        };
        let (links_made, roles, runtime) =
            (Arc::default(), Arc::default(), tokio::runtime::Handle::current());
        let handle = Self {
            store: Arc::new(store),
            agents: Arc::default(),
            mandate,
            inputs,
            batches,
            notify,
            links_made,
            roles,
            runtime,
            changed: Arc::default(),
            has_closed: Arc::default(),
        };
        handle.read_tokens()?;
        Ok(handle)
    }

    /// For threads outside the runtime.
    pub fn ask(&self, request: Request) -> Reply {
        match request {
            Request::Query(query @ Query::Follow { .. }) => self.follow_here(&query),
            Request::Query(query) => self.answer_now(&query),
            request => self.runtime.block_on(self.request(request)),
        }
    }

    /// Returns when all that the head has heard so far is durable. For threads outside the runtime.
    pub fn settle(&self) -> Result<(), Refusal> {
        // The first shows that the core has handled what came before, and the second waits for the disk.
        self.ask(Command::Workers.into())?;
        self.flush()
    }

    /// Returns when all commits so far are done. For threads outside the runtime.
    pub(super) fn flush(&self) -> Result<(), Refusal> {
        self.runtime.block_on(self.write(Vec::new()))
    }

    pub(crate) async fn request(&self, request: Request) -> Reply {
        match request {
            Request::Command(command) => self.command(command).await,
            Request::Query(query @ Query::Follow { .. }) => self.follow(query).await,
            Request::Query(query) => self.answer(query).await,
            Request::Store(store) => self.store(store).await,
            Request::Heads => Ok(Answer::Heads(
                self.mandate.as_ref().map(|it| it.heads.borrow().clone()).unwrap_or_default(),
            )),
        }
    }

    async fn command(&self, command: Command) -> Reply {
        if matches!(command, Command::Submit { .. }) {
            self.check_room()?;
        }
        let (asker, reply) = oneshot::channel();
        self.send(Input::Command(self.new_link(), command, asker));
        reply.await.map_err(|_| stopped())?
    }

    fn check_room(&self) -> Result<(), Refusal> {
        self.store.trouble.lock().clone().map_or(Ok(()), |cause| Err(Refusal::Unable(cause)))
    }

    fn answer_now(&self, query: &Query) -> Reply {
        self.store.ledger().map_err(|_| stopped())?.answer(query)
    }

    async fn answer(&self, query: Query) -> Reply {
        let handle = self.clone();
        self.runtime.spawn_blocking(move || handle.answer_now(&query)).await.map_err(|_| stopped())?
    }

    async fn follow(&self, query: Query) -> Reply {
        let deadline = tokio::time::Instant::now() + LONGEST_FOLLOW;
        let (mut transactions, mut looks) = (self.store.transactions.subscribe(), 0);
        loop {
            let answer = self.answer(query.clone()).await?;
            if has_news(&answer)
                || tokio::time::Instant::now() > deadline
                || tokio::time::timeout_at(deadline, transactions.changed()).await.is_err()
            {
                return Ok(answer);
            }
            looks += 1;
            if looks > EAGER_LOOKS {
                tokio::time::sleep(FOLLOW_PAUSE).await;
            }
        }
    }

    /// The committer wakes this thread itself, and no timer of the runtime's is needed, which may have been shut down.
    fn follow_here(&self, query: &Query) -> Reply {
        let deadline = std::time::Instant::now() + LONGEST_FOLLOW;
        let mut open = self.store.open.lock();
        loop {
            let answer = open.as_mut().ok_or_else(stopped)?.0.answer(query)?;
            if has_news(&answer)
                || self.store.has_changed.wait_until(&mut open, deadline).timed_out()
                || std::time::Instant::now() > deadline
            {
                return Ok(answer);
            }
        }
    }

    async fn store(&self, store: client::Store) -> Reply {
        self.check_room()?;
        let is_about_tokens = matches!(store, client::Store::Token { .. } | client::Store::RevokeToken(_));
        let writes = match store {
            client::Store::Files { files, .. }
                if self.mandate.is_some() && files.iter().any(|it| it.path.len() > LONGEST_SHARED_PATH) =>
            {
                return Err(Refusal::Invalid(format!(
                    "with PostgreSQL, the path of a sent file has at most {LONGEST_SHARED_PATH} bytes"
                )));
            }
            client::Store::Files { job, parts, files } => {
                let parts = parts.into_iter().map(|BlobPart { blob, offset, bytes }| Write::BlobPart {
                    blob,
                    offset,
                    bytes,
                });
                parts.chain([Write::SentFiles { job, files }]).collect()
            }
            client::Store::Token { name, role, digest } => vec![Write::Token { name, role, digest }],
            client::Store::RevokeToken(name) => vec![Write::RevokeToken(name)],
            client::Store::Delivered { job, tasks } => {
                tasks.into_iter().map(|tasks| Write::DiscardProvisional { job, tasks }).collect()
            }
            client::Store::Trim { job, before } => vec![Write::Trim { job, before }],
            client::Store::Sites { sites, definitions } => Ledger::write_sites(&sites, &definitions).into(),
        };
        self.write(writes).await?;
        if is_about_tokens {
            let handle = self.clone();
            let read =
                self.runtime.spawn_blocking(move || handle.read_tokens()).await.map_err(|_| stopped())?;
            read.map_err(|error| Refusal::Unable(error.to_string()))?;
        }
        Ok(Answer::Done)
    }

    /// For what the core need not know of. Returns when this and all earlier writes are durable.
    pub(crate) async fn write(&self, writes: Vec<Write>) -> Result<(), Refusal> {
        let (done, durable) = oneshot::channel();
        self.commit(Batch { writes, commit: None, done: Some(done) });
        durable.await.map_err(|_| stopped())
    }

    fn read_tokens(&self) -> Result<(), LedgerError> {
        // It stays locked, so that an older list cannot replace a newer one.
        let ledger = self.store.ledger()?;
        *self.roles.lock() =
            ledger.tokens()?.into_iter().map(|token| (token.digest, (token.name, token.role))).collect();
        Ok(())
    }

    /// It never waits for the ledger.
    pub fn holder_of(&self, token: &str) -> Option<Holder> {
        self.roles.lock().get(&oarsman_link::token_digest(token)).cloned()
    }

    pub(super) fn load(&self, job: JobId) {
        let handle = self.clone();
        self.runtime.spawn_blocking(move || {
            let record = handle
                .store
                .ledger()
                .and_then(|ledger| Ok(ledger.job(job)?.map(|record| ledger.with_estimates(record))));
            let record =
                record.inspect_err(|error| handle.notify(Notice::Warning(format!("job {job}: {error}"))));
            handle.event(Event::Loaded(job, record.ok().flatten().map(Box::new)));
        });
    }

    /// Closes the ledger and gives up its folder, after the commit that is under way.
    pub(crate) fn close(&self) {
        self.has_closed.store(true, Ordering::Relaxed);
        // A commit may be waiting for a database that is away.
        self.mandate.iter().for_each(|it| it.term.end(crate::serve::STOPPED));
        self.agents.lock().take();
        self.store.open.lock().take();
        self.store.has_changed.notify_all();
        // The committer's thread ends when it wakes.
        self.commit(Batch { writes: Vec::new(), commit: None, done: None });
    }

    /// Whether the ledger has confirmed lately that this head leads.
    pub fn is_confirmed(&self) -> bool {
        self.mandate.as_ref().is_none_or(Mandate::is_confirmed)
    }

    /// Whether it has stopped, or no longer leads.
    pub fn is_closed(&self) -> bool {
        self.has_closed.load(Ordering::Relaxed)
    }

    /// Returns when no other head can have led for long.
    pub(super) async fn confirmation(&self) {
        if let Some(mandate) = &self.mandate {
            mandate.confirmation().await;
        }
    }

    pub(crate) fn has_lost_office(&self) -> bool {
        self.mandate.as_ref().is_some_and(|it| it.term.ending().is_some())
    }

    pub(super) fn new_link(&self) -> LinkId {
        LinkId(self.links_made.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn event(&self, event: Event) {
        self.send(Input::Event(event));
    }

    pub(super) fn send(&self, input: Input) {
        drop(self.inputs.send(input));
    }

    pub(super) fn commit(&self, batch: Batch) {
        let _noted = self.changed.note(&batch.writes);
        drop(self.batches.send(batch));
    }

    pub fn notify(&self, notice: Notice) {
        (self.notify)(notice);
    }
}

fn stopped() -> Refusal {
    Refusal::Unable("the head has stopped".into())
}

fn has_news(answer: &Answer) -> bool {
    matches!(answer, Answer::Results(page) if page.is_last || !page.batches.is_empty())
}
