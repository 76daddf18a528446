//! `oarsman worker`: the guardian of a worker for a served head.

use std::io;
use std::time::Duration;

use oarsman_exec::linux::is_ignored;
use oarsman_link::Credentials;
use oarsman_model::worker::FromWorker;
use oarsman_model::{Down, LEASE_TERM, Up, WorkerId};
use tokio::signal::unix::{SignalKind, signal};

use super::{Cluster, Guardian, NO_RELAY, Order, Parent, REFUSED, WorkerOptions, new_mark};
use crate::NodeError;

/// Returns when the worker has left. The first signal stops its tasks in good order, and a second kills them.
///
/// With `has_other_children`, this process also runs a standby head.
pub fn run_served(
    options: WorkerOptions,
    cluster: Cluster,
    has_other_children: bool,
) -> Result<(), NodeError> {
    match Credentials::load(&cluster.join_file) {
        Ok(credentials) if !credentials.is_worker() => {
            return Err(NodeError::Invalid(format!(
                "{} is a client's file; a worker needs join.toml",
                cluster.join_file.display()
            )));
        }
        Err(error) if error.is_refusal() => return Err(NodeError::Invalid(error.to_string())),
        _ => {}
    }
    crate::runtime()?.block_on(async {
        let (mark, parent) = (new_mark(), Parent::Served(cluster));
        let (mut guardian, remote) =
            Guardian::spawn(options, parent.clone(), &mark, None, has_other_children)?;
        for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2] {
            if number != libc::SIGHUP || !is_ignored(number) {
                let (mut signals, remote) = (signal(SignalKind::from_raw(number))?, remote.clone());
                tokio::spawn(async move {
                    for order in [Order::Stop, Order::Kill] {
                        signals.recv().await;
                        remote.order(order);
                    }
                });
            }
        }
        let has_left = guardian.watch().await;
        drop(std::fs::remove_dir_all(parent.scratch_folder(&mark)));
        if has_left {
            return Ok(());
        }
        if guardian.exit_code == Some(NO_RELAY) {
            return Err(io::Error::other("the relay could not start").into());
        }
        if guardian.exit_code == Some(REFUSED) {
            return Err(io::Error::other("the head does not accept this worker").into());
        }
        // After the term the head draws the same conclusion by itself.
        drop(tokio::time::timeout(LEASE_TERM, report_death(&parent, guardian.worker)).await);
        Err(io::Error::other("the worker's process was killed; its tasks were ended and will run elsewhere")
            .into())
    })
}

async fn report_death(parent: &Parent, worker: WorkerId) {
    loop {
        if let Ok(link) = parent.dial().await {
            let (sender, mut receiver) = link.split::<Up, Down>();
            sender.send(&Up::Worker(FromWorker::Gone(worker)));
            drop(sender);
            drop(receiver.recv().await);
            return;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
