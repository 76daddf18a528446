//! Looks at the head once a second, however many are watching: for the charts, the metrics and the events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use oarsman::lines::Event;
use oarsman::model::calendar_millis;
use oarsman::model::client::{WorkerState, WorkerView};
use oarsman::{Activity, Client, HeadHandle, Result};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::broadcast;
use utoipa::ToSchema;

const ROUND: Duration = Duration::from_secs(1);
const KEPT_SAMPLES: usize = 600;
const CHARTED_WORKERS: usize = 48;
/// In rounds. A listener that falls further behind is cut off.
const EVENT_BACKLOG: usize = 64;

#[derive(Serialize, ToSchema)]
pub(crate) struct Sample {
    /// Milliseconds since 1970.
    pub at: u64,
    /// Tasks a second since the sample before.
    succeeded: f64,
    failed: f64,
    running: u32,
    cpus: f64,
    workers: usize,
    /// Running tasks for each CPU of the first workers by name.
    busy: BTreeMap<String, f32>,
}

#[derive(Default)]
pub(crate) struct Record {
    pub samples: VecDeque<Arc<Sample>>,
    /// Since this process began.
    pub succeeded: u64,
    pub failed: u64,
}

pub(crate) struct Monitor {
    pub record: Mutex<Record>,
    /// Server-sent events, a round at a time.
    pub events: broadcast::Sender<Bytes>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self { record: Mutex::default(), events: broadcast::Sender::new(EVENT_BACKLOG) }
    }
}

impl Monitor {
    pub fn watch(&self, head: &HeadHandle) {
        let (mut client, mut last) = (Client::from(head.clone()), Instant::now() - ROUND);
        while !head.is_closed() {
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            // A head that cannot answer says so to those who call it.
            drop(self.look(head, &mut client, elapsed));
            std::thread::sleep(ROUND.saturating_sub(last.elapsed()));
        }
    }

    fn look(&self, head: &HeadHandle, client: &mut Client, elapsed: Duration) -> Result<()> {
        let activity = head.activity()?;
        let sample = Sample::new(&activity, elapsed, client.workers()?);
        let mut record = self.record.lock();
        record.succeeded += activity.succeeded;
        record.failed += activity.failed;
        if record.samples.len() == KEPT_SAMPLES {
            record.samples.pop_front();
        }
        record.samples.push_back(sample.into());
        drop(record);
        if self.events.receiver_count() > 0 {
            // A comment, so that a quiet stream still shows that it lives.
            let mut events = b":\n\n".to_vec();
            for status in activity.jobs.iter().filter_map(|&job| client.status(job).ok()) {
                events.extend(b"event: job\ndata: ");
                serde_json::to_writer(&mut events, &Event::from(&status)).map_err(std::io::Error::from)?;
                events.extend(b"\n\n");
            }
            drop(self.events.send(events.into()));
        }
        Ok(())
    }
}

impl Sample {
    fn new(activity: &Activity, elapsed: Duration, mut workers: Vec<WorkerView>) -> Self {
        workers.retain(|it| !it.is_relay && !matches!(it.state, WorkerState::Left | WorkerState::Lost));
        workers.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let cpus = |worker: &WorkerView| worker.capacity.cpus.as_f64();
        let busy =
            |worker: &WorkerView| (worker.name.clone(), worker.running as f32 / cpus(worker).max(1.0) as f32);
        Self {
            at: calendar_millis(),
            succeeded: activity.succeeded as f64 / elapsed.as_secs_f64(),
            failed: activity.failed as f64 / elapsed.as_secs_f64(),
            running: workers.iter().map(|worker| worker.running).sum(),
            cpus: workers.iter().map(cpus).fold(0.0, |sum, cpus| sum + cpus),
            workers: workers.len(),
            busy: workers.iter().take(CHARTED_WORKERS).map(busy).collect(),
        }
    }
}
