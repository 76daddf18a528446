//! Who does a run's tasks: its own worker, or workers from sites.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use oarsman_model::client::{Answer, Command};

use crate::worker::{Order, WorkerRemote};
use crate::{HeadHandle, Notice};

/// So long the sites may take to show that their queues are clear.
const LONGEST_WITHDRAWAL: Duration = Duration::from_secs(60);

pub enum Crew {
    Worker(WorkerRemote),
    Sites { head: HeadHandle, is_leaving: AtomicBool, is_hurried: Arc<AtomicBool> },
}

impl Crew {
    /// An order to leave ends in [`Notice::WorkerEnded`].
    pub fn order(&self, order: Order) {
        match self {
            Self::Worker(worker) => worker.order(order),
            Self::Sites { .. } if matches!(order, Order::Suspend | Order::Continue) => {}
            Self::Sites { head, is_leaving, is_hurried } => {
                is_hurried.fetch_or(matches!(order, Order::Kill), Ordering::Relaxed);
                if !is_leaving.swap(true, Ordering::Relaxed) {
                    let (head, is_hurried) = (head.clone(), is_hurried.clone());
                    std::thread::spawn(move || withdraw(&head, &is_hurried));
                }
            }
        }
    }

    /// Workers elsewhere pause their tasks by themselves when the head falls silent.
    pub fn suspend(&self) {
        if let Self::Worker(worker) = self {
            worker.suspend();
        }
    }
}

fn withdraw(head: &HeadHandle, is_hurried: &AtomicBool) {
    let started = Instant::now();
    let mut is_clear = false;
    drop(head.ask(Command::SetSites { sites: Vec::new(), resumed: None }.into()));
    while !is_clear && !is_hurried.load(Ordering::Relaxed) && started.elapsed() < LONGEST_WITHDRAWAL {
        std::thread::sleep(Duration::from_millis(20));
        is_clear = matches!(head.ask(Command::Sites.into()), Ok(Answer::Sites(sites)) if sites.is_empty())
            && head.agents.lock().as_ref().is_none_or(|agents| agents.are_done());
    }
    if is_clear {
        head.agents.lock().iter().for_each(|agents| agents.remove_folder());
    } else {
        head.notify(Notice::Warning(
            "some batch jobs may still be queued; each ends by itself within minutes of its start".into(),
        ));
    }
    head.notify(Notice::WorkerEnded { crashed: false });
}
