//! The thread that sends messages to workers in order, adding to each lease the inputs of its tasks.

use std::sync::{Arc, mpsc};

use oarsman_ledger::{LedgerError, PageCache};
use oarsman_link::Sender;
use oarsman_model::client::{Command, Request};
use oarsman_model::worker::{Lease, ToWorker};
use oarsman_model::{Down, JobId, JobSpec, Rows};

use super::committer::RETRY_PAUSE;
use super::{HeadHandle, Notice};

pub(super) enum Errand {
    Message(Sender<Down>, ToWorker),
    /// A small pack that is likely to be lent at once.
    Pack {
        job: JobId,
        first: u32,
        rows: Arc<Rows>,
    },
    Lease {
        sender: Sender<Down>,
        lease: Lease,
        spec: Arc<JobSpec>,
        lengths: Vec<u32>,
    },
}

pub(super) fn run(head: &HeadHandle, inbox: &mpsc::Receiver<Errand>) {
    let mut pages = PageCache::default();
    for errand in inbox {
        let (sender, mut lease, spec, lengths) = match errand {
            Errand::Pack { job, first, rows } => {
                pages.keep_pack(job, first, rows);
                continue;
            }
            Errand::Lease { sender, lease, spec, lengths } => (sender, lease, spec, lengths),
            Errand::Message(sender, message) => {
                sender.send(&Down::Worker(message));
                continue;
            }
        };
        // A run's leases do not wait for their commit, so a full disk would not stop them.
        while matches!(lease.job, JobId::Run(_)) && head.store.trouble.lock().is_some() {
            std::thread::sleep(RETRY_PAUSE);
        }
        while !lease.tasks.is_empty() {
            let load = |job, source, row| head.store.ledger()?.page(job, source, row);
            let found = match spec.function() {
                Some(_) => pages.pack(lease.job, lease.tasks.start, load).or_else(|_| {
                    // It may not have been committed yet.
                    head.flush().map_err(std::io::Error::other)?;
                    pages.pack(lease.job, lease.tasks.start, load)
                }),
                None => pages
                    .rows(lease.job, &spec.inputs, &lengths, lease.tasks.clone(), load)
                    .map(|rows| (Arc::new(rows), lease.tasks.start)),
            };
            match found {
                Ok((inputs, first)) => {
                    let tasks = lease.tasks.start..lease.tasks.end.min(first + inputs.len() as u32);
                    lease.tasks.start = tasks.end;
                    sender.send(&Down::Worker(ToWorker::Lease {
                        lease: Lease { tasks, ..lease.clone() },
                        inputs,
                        first,
                    }));
                }
                Err(_) if head.has_lost_office() => return,
                Err(error) => {
                    give_up(head, &lease, error);
                    // The worker's next hello hands back the lease that it never got.
                    sender.close();
                    break;
                }
            }
        }
    }
}

fn give_up(head: &HeadHandle, Lease { job, tasks, .. }: &Lease, error: LedgerError) {
    if let JobId::Run(_) = job {
        return head.notify(Notice::Fatal(std::io::Error::other(error)));
    }
    head.notify(Notice::Warning(format!(
        "cancelling tasks of job {job} whose inputs cannot be read: {error}"
    )));
    drop(head.ask(Request::Command(Command::Cancel { job: *job, tasks: Some(tasks.clone()) })));
}
