//! The one thread that writes the ledger. All that arrives during one commit goes into the next.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use oarsman_core::head::{CommitId, Event};
use oarsman_ledger::LedgerError;
use oarsman_model::{Change, Write, calendar_millis};
use tokio::sync::oneshot;

use super::{HeadHandle, Notice, Store};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Batch {
    pub writes: Vec<Write>,
    pub commit: Option<CommitId>,
    pub done: Option<oneshot::Sender<()>>,
}

/// Does what must be done before results may commit: printing their output, or delivering their files.
pub(crate) trait Gate: Send {
    /// Returns the writes to commit in place of `writes`. An error ends the head.
    fn pass(&mut self, writes: Vec<Write>, committer: &mut Committer) -> io::Result<Vec<Write>>;

    /// Whether these must be on the disk before anything follows from them.
    fn needs_sync(&self, _writes: &[Write]) -> bool {
        true
    }
}

/// Is given each transaction after it is durable and before anyone is told so.
pub(crate) trait Replica: Send {
    fn follow(&mut self, transaction: u64, writes: Arc<Vec<Write>>, at: u64);
}

pub(crate) struct Committer<'a> {
    head: &'a HeadHandle,
    replica: Option<Box<dyn Replica>>,
}

pub(super) fn run(
    head: &HeadHandle,
    inbox: &mpsc::Receiver<Batch>,
    mut gate: Box<dyn Gate>,
    replica: Option<Box<dyn Replica>>,
) {
    let mut committer = Committer { head, replica };
    while let Ok(first) = inbox.recv()
        && head.store.ledger().is_ok()
    {
        let (mut writes, mut newest, mut waiting) = (Vec::new(), None, Vec::new());
        for batch in std::iter::once(first).chain(inbox.try_iter()) {
            writes.extend(batch.writes);
            newest = batch.commit.or(newest);
            waiting.extend(batch.done);
        }
        if let Err(error) = gate
            .pass(writes, &mut committer)
            .and_then(|writes| committer.store_writes(gate.needs_sync(&writes), writes))
        {
            return head.notify(Notice::Fatal(error));
        }
        newest.into_iter().for_each(|commit| head.event(Event::Committed(commit)));
        waiting.into_iter().for_each(|done| _ = done.send(()));
    }
}

impl Committer<'_> {
    pub fn store(&self) -> &Store {
        &self.head.store
    }

    pub fn warn(&self, warning: String) {
        self.head.notify(Notice::Warning(warning));
    }

    pub fn commit(&mut self, writes: Vec<Write>) -> io::Result<()> {
        self.store_writes(true, writes)
    }

    fn store_writes(&mut self, is_synced: bool, writes: Vec<Write>) -> io::Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let (store, at) = (&self.head.store, calendar_millis());
        let transaction = self.persist(|| {
            if !store.is_ours() {
                return Ok(Err(io::Error::other("another process has taken over the ledger")));
            }
            let mut ledger = store.ledger()?;
            match if is_synced { ledger.commit(&writes, at) } else { ledger.commit_unsynced(&writes, at) } {
                Err(error @ (LedgerError::Damaged(_) | LedgerError::Deposed(_))) => {
                    return Ok(Err(io::Error::other(error)));
                }
                outcome => outcome?,
            }
            store.transactions.send_modify(|count| *count += 1);
            Ok::<_, LedgerError>(Ok(*store.transactions.borrow()))
        })?;
        // A follower that looks in vain holds the ledger just when a lease needs it.
        if writes.iter().any(|write| {
            matches!(write, Write::Change { change: Change::Reported { .. }, .. } | Write::Checkpoint { .. })
        }) {
            store.has_changed.notify_all();
        }
        if let Some(replica) = &mut self.replica {
            replica.follow(transaction, Arc::new(writes), at);
        }
        Ok(())
    }

    /// Tries until it works, as it will when a full disk has room again. Meanwhile nothing is acknowledged.
    pub fn persist<T, E: ToString>(&self, mut attempt: impl FnMut() -> Result<T, E>) -> T {
        loop {
            let outcome = attempt();
            let trouble = outcome.as_ref().err().map(E::to_string);
            if std::mem::replace(&mut *self.head.store.trouble.lock(), trouble.clone()).is_some()
                != trouble.is_some()
            {
                self.head.notify(Notice::Stalled(trouble));
            }
            match outcome {
                Ok(value) => return value,
                Err(_) => std::thread::sleep(RETRY_PAUSE),
            }
        }
    }
}
