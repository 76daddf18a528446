//! Keeps a second ledger in step with the first, and brings a head back from it.
//!
//! Each transaction is repeated on the copy before it is acknowledged. If the copy's disk fails or lags, the head
//! says so and goes on without waiting, and the copy is brought up to date when the disk is back.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use oarsman_exec::files::about;
use oarsman_ledger::{Ledger, LedgerError, Owner, StateDir, sync_folder};
use oarsman_model::{Write, calendar_millis};
use parking_lot::{Condvar, Mutex};

use super::identity::LEDGER_ID;
use crate::head::{Replica, Store};
use crate::{NodeError, Notice, Notify, own_folder};

const LONGEST_WAIT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// Copying holds up commits, so a copy that keeps failing gets only a small part of the time.
const PAUSE_PER_COPY_TIME: u32 = 20;
/// A copy that is further behind than so many transactions is made anew.
const LONGEST_BACKLOG: usize = 64;

pub(super) struct Backup {
    folder: PathBuf,
    _owner: Owner,
}

type Transaction = (u64, Arc<Vec<Write>>, u64);

struct Follower {
    transactions: mpsc::SyncSender<Transaction>,
    shared: Arc<Shared>,
}

struct Shared {
    position: Mutex<Position>,
    moved: Condvar,
    notify: Notify,
}

struct Position {
    copied: u64,
    is_in_step: bool,
}

impl Backup {
    /// Refuses a folder whose backup is not of `ledger`, which would be written over.
    pub fn claim(folder: &Path, ledger: Option<&Ledger>) -> Result<Self, NodeError> {
        StateDir::make_private(folder).map_err(about(folder))?;
        let owner = own_folder(folder, "", true)?;
        let path = StateDir::ledger_in(folder);
        let lineage =
            |ledger: &Ledger| Ok::<_, LedgerError>((ledger.setting::<u64>(LEDGER_ID)?, ledger.next_job()?));
        if path.exists() {
            let (their_id, their_next) = match Ledger::open(&path).and_then(|old| lineage(&old)) {
                Err(LedgerError::Damaged(cause)) => {
                    return Err(NodeError::Invalid(format!(
                        "the backup in {} is damaged: {cause}; move it away, or choose another folder",
                        folder.display()
                    )));
                }
                found => found.map_err(NodeError::in_ledger(&path))?,
            };
            if !ledger
                .and_then(|it| lineage(it).ok())
                .is_some_and(|(id, next)| id == their_id && next >= their_next)
            {
                return Err(NodeError::Invalid(format!(
                    "{0} holds a backup with jobs that this ledger lacks; bring it back with `oarsman restore {0}`, or choose another folder",
                    folder.display()
                )));
            }
        }
        Ok(Self { folder: folder.into(), _owner: owner })
    }

    pub fn start(self, store: Arc<Store>, notify: Notify) -> Box<dyn Replica> {
        let (transactions, inbox) = mpsc::sync_channel(LONGEST_BACKLOG);
        let shared = Arc::new(Shared {
            position: Mutex::new(Position { copied: 0, is_in_step: true }),
            moved: Condvar::new(),
            notify,
        });
        let for_thread = shared.clone();
        std::thread::spawn(move || {
            let mut copy_time = Duration::ZERO;
            while let Err(error) = self.keep_in_step(&store, &inbox, &for_thread, &mut copy_time) {
                let cause = match error {
                    LedgerError::Full => "its disk is full".into(),
                    error => error.to_string(),
                };
                for_thread.fall_behind(&mut for_thread.position.lock(), &cause);
                std::thread::sleep(RETRY_PAUSE.max(copy_time * PAUSE_PER_COPY_TIME));
            }
        });
        Box::new(Follower { transactions, shared })
    }

    fn keep_in_step(
        &self,
        store: &Store,
        inbox: &mpsc::Receiver<Transaction>,
        shared: &Shared,
        copy_time: &mut Duration,
    ) -> Result<(), LedgerError> {
        loop {
            // A disk that hangs must do so here, and not while the ledger is locked.
            sync_folder(&self.folder)?;
            let (mut copy, mut copied) = {
                let ledger = store.ledger()?;
                self.keep_if_sounder(&ledger, &shared.notify)?;
                let started = Instant::now();
                let copy = ledger.copy_to(&StateDir::ledger_in(&self.folder));
                *copy_time = started.elapsed();
                (copy?, *store.transactions.borrow())
            };
            loop {
                let newest = *store.transactions.borrow();
                shared.advance(copied, newest);
                match inbox.recv_timeout(RETRY_PAUSE) {
                    Ok((number, ..)) if number <= copied => {}
                    Ok((number, writes, at)) if number == copied + 1 => {
                        copied = copy.commit(&writes, at).map(|()| number)?
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) if copied >= newest => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                    _ => break,
                }
            }
        }
    }

    /// A copy would bring the ledger's damage along, in place of what may be the only sound record of a job.
    fn keep_if_sounder(&self, ledger: &Ledger, notify: &Notify) -> Result<(), LedgerError> {
        let path = StateDir::ledger_in(&self.folder);
        let damaged = if path.exists() { ledger.recover()?.damaged } else { Vec::new() };
        let has_sound_job = |old: Ledger| damaged.iter().any(|(job, _)| matches!(old.job(*job), Ok(Some(_))));
        if damaged.is_empty() || !Ledger::open(&path).is_ok_and(has_sound_job) {
            return Ok(());
        }
        let kept = self.folder.join(format!("before-damage-{}", calendar_millis()));
        StateDir::make_private(&kept)?;
        move_ledger(&path, &StateDir::ledger_in(&kept))?;
        sync_folder(&kept)?;
        notify(Notice::Warning(format!(
            "the backup has a sound record of a damaged job, and is kept for `oarsman restore {}`",
            kept.display()
        )));
        Ok(())
    }
}

fn move_ledger(from: &Path, to: &Path) -> std::io::Result<()> {
    let files = Ledger::files(from).into_iter().zip(Ledger::files(to));
    files
        .filter(|(old, _)| old.exists())
        .try_for_each(|(old, new)| fs::rename(&old, new).map_err(about(&old)))
}

impl Shared {
    fn advance(&self, copied: u64, newest: u64) {
        let mut position = self.position.lock();
        position.copied = copied;
        if copied >= newest && !std::mem::replace(&mut position.is_in_step, true) {
            (self.notify)(Notice::Info("the backup is up to date again".into()));
        }
        self.moved.notify_all();
    }

    fn fall_behind(&self, position: &mut Position, cause: &str) {
        if std::mem::take(&mut position.is_in_step) {
            (self.notify)(Notice::Warning(format!("the backup is behind from now on: {cause}")));
        }
        self.moved.notify_all();
    }
}

impl Replica for Follower {
    fn follow(&mut self, transaction: u64, writes: Arc<Vec<Write>>, at: u64) {
        drop(self.transactions.try_send((transaction, writes, at)));
        let mut position = self.shared.position.lock();
        let is_awaited = |position: &mut Position| position.is_in_step && position.copied < transaction;
        if self.shared.moved.wait_while_for(&mut position, is_awaited, LONGEST_WAIT).timed_out() {
            self.shared.fall_behind(&mut position, "its disk is too slow");
        }
    }
}

/// Makes the backup the served head's ledger. One that is there already is kept under the returned name.
pub fn restore(
    state: &StateDir,
    backup: &Path,
    replace_sound: bool,
    take_over: bool,
) -> Result<Option<PathBuf>, NodeError> {
    let (source, folder) = (StateDir::ledger_in(backup), state.head());
    if !source.is_file() {
        return Err(NodeError::Invalid(format!("{} holds no backup", backup.display())));
    }
    StateDir::make_private(&folder).map_err(about(&folder))?;
    let _owners = (own_folder(&folder, "", take_over)?, own_folder(backup, "", true)?);
    let from = Ledger::open(&source)
        .and_then(|from| from.verify().map(|()| from))
        .map_err(NodeError::in_ledger(&source))?;
    let target = StateDir::ledger_in(&folder);
    let is_sound = || {
        Ledger::open(&target)
            .and_then(|it| it.verify().and(it.recover()))
            .is_ok_and(|it| it.damaged.is_empty())
    };
    if !replace_sound && target.exists() && is_sound() {
        return Err(NodeError::Invalid(format!(
            "{} is sound, and may be newer than the backup; --force replaces it",
            target.display()
        )));
    }
    let kept =
        target.exists().then(|| target.with_added_extension(format!("replaced-{}", calendar_millis())));
    kept.iter().try_for_each(|kept| move_ledger(&target, kept))?;
    let finish = |mut ledger: Ledger| ledger.mark_restored(calendar_millis());
    from.copy_to(&target).and_then(finish).map_err(NodeError::in_ledger(&target))?;
    Ok(kept)
}
