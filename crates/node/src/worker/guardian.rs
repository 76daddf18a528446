//! Starts the spawner, pauses its tasks if it freezes, and ends them when it is gone.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use oarsman_exec::linux::{self, MARK_VARIABLE};
use oarsman_link::{Link, Receiver, Sender};
use oarsman_model::{Moment, WorkerId};
use parking_lot::{Condvar, Mutex};

use super::{GUARDIAN_ARGUMENT, Order, Parent, SPAWNER_ARGUMENT, ToGuardian, ToSpawner, WorkerOptions};

/// A spawner that is awake has paused its tasks by then. Well within the head's margin.
const FROZEN_AFTER: Duration = Duration::from_millis(300);
/// The deadline is on a clock that runs during suspend, and timers are not.
const CLOCK_CHECK: Duration = Duration::from_millis(200);

pub(crate) struct Guardian {
    pub worker: WorkerId,
    spawner: Child,
    remote: WorkerRemote,
    receiver: Receiver<ToGuardian>,
    pub exit_code: Option<i32>,
    is_embedded: bool,
}

/// Passes orders on to the spawner, from any thread.
#[derive(Clone)]
pub struct WorkerRemote {
    sender: Sender<ToSpawner>,
    suspensions: Arc<(Mutex<u64>, Condvar)>,
}

impl WorkerRemote {
    pub fn order(&self, order: Order) {
        self.sender.send(&ToSpawner::Order(order));
    }

    /// Returns when the tasks are paused, so that this process may stop too.
    pub fn suspend(&self) {
        let (count, changed) = &*self.suspensions;
        let mut count = count.lock();
        let before = *count;
        self.order(Order::Suspend);
        changed.wait_while_for(&mut count, |count| *count == before, Duration::from_secs(2));
    }
}

impl Guardian {
    /// Must be called inside the runtime. A local worker gets its link to the head as `head`.
    ///
    /// A guardian ends all its descendants, which a user's program must not do to its own children. With `is_embedded`,
    /// a process in between is the real guardian.
    pub fn spawn(
        options: WorkerOptions,
        parent: Parent,
        mark: &str,
        head: Option<UnixStream>,
        is_embedded: bool,
    ) -> io::Result<(Self, WorkerRemote)> {
        Self::spawn_as(WorkerId::of_worker(crate::random()), options, parent, mark, head, is_embedded)
    }

    fn spawn_as(
        worker: WorkerId,
        options: WorkerOptions,
        parent: Parent,
        mark: &str,
        head: Option<UnixStream>,
        is_embedded: bool,
    ) -> io::Result<(Self, WorkerRemote)> {
        if !is_embedded {
            linux::adopt_orphans()?;
        }
        let (ours, theirs) = UnixStream::pair()?;
        let spawner = oarsman_model::without_secrets(&mut Command::new(linux::own_program()))
            .arg0("oarsman")
            .arg(if is_embedded { GUARDIAN_ARGUMENT } else { SPAWNER_ARGUMENT })
            .env(MARK_VARIABLE, mark)
            .stdin(OwnedFd::from(theirs))
            .stdout(head.map_or_else(Stdio::null, |head| OwnedFd::from(head).into()))
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot start the worker's process: {error}")))?;
        let (sender, receiver) = Link::pair(ours)?.split();

        sender.send(&ToSpawner::Start {
            worker,
            mark: mark.into(),
            options: Box::new(options),
            parent: Box::new(parent),
        });
        let remote = WorkerRemote { sender, suspensions: Arc::default() };
        Ok((Self { worker, spawner, remote: remote.clone(), receiver, exit_code: None, is_embedded }, remote))
    }

    /// Returns when neither the spawner nor any task is left, with whether the spawner ended in good order.
    pub async fn watch(&mut self) -> bool {
        let mut deadline = Moment::NEVER;
        loop {
            let patience = if deadline == Moment::NEVER { Duration::MAX } else { CLOCK_CHECK };
            match tokio::time::timeout(patience, self.receiver.recv()).await {
                Ok(Ok(Some(ToGuardian::Deadline(later)))) => deadline = later,
                Ok(Ok(Some(ToGuardian::Suspended))) => {
                    *self.remote.suspensions.0.lock() += 1;
                    self.remote.suspensions.1.notify_all();
                }
                Ok(_) => break,
                Err(_) if linux::now() < deadline + FROZEN_AFTER => {}
                Err(_) => {
                    linux::pause_descendants(self.spawner.id().cast_signed());
                    self.remote.sender.send(&ToSpawner::Paused);
                    deadline = Moment::NEVER;
                }
            }
        }
        self.exit_code = self.spawner.wait().ok().and_then(|status| status.code());
        if !self.is_embedded {
            linux::end_descendants();
        }
        self.exit_code == Some(0)
    }
}

/// The process in between: it passes on the orders of the program that started it. Returns the exit status.
pub(super) async fn stand_in() -> io::Result<i32> {
    let (_to_program, mut orders) = Link::pair(inherited(io::stdin())?)?.split::<ToGuardian, ToSpawner>();
    let Ok(Some(ToSpawner::Start { worker, mark, options, parent })) = orders.recv().await else {
        return Ok(1);
    };
    let (mut guardian, remote) =
        Guardian::spawn_as(worker, *options, *parent, &mark, Some(inherited(io::stdout())?), false)?;
    tokio::spawn(async move {
        while let Ok(Some(ToSpawner::Order(order))) = orders.recv().await {
            remote.order(order);
        }
        remote.order(Order::Kill);
    });
    guardian.watch().await;
    Ok(guardian.exit_code.unwrap_or(1))
}

pub(super) fn inherited(stream: impl std::os::fd::AsFd) -> io::Result<UnixStream> {
    stream.as_fd().try_clone_to_owned().map(UnixStream::from)
}
