//! Sums attempts up. Its memory grows with workers and slots, not with tasks.

use std::collections::BTreeMap;
use std::rc::Rc;

use oarsman::Status;
use serde::Serialize;
use utoipa::ToSchema;

use super::attempts::{Attempt, Fate};
use super::histogram::{Bin, Histogram};
use super::lanes::Lanes;

#[derive(Serialize, ToSchema)]
pub struct Figures {
    pub id: String,
    pub state: &'static str,
    pub total: u32,
    pub succeeded: u64,
    pub seconds: f64,
    pub work_seconds: f64,
    pub longest_seconds: f64,
    pub slots: usize,
    pub speedup: Option<f64>,
    pub efficiency: Option<f64>,
    pub imbalance: Option<f64>,
    pub idle_seconds: f64,
    pub faults: Faults,
    pub workers: Vec<WorkerFigures>,
    pub histogram: Vec<Bin>,
    /// The results of some tasks that succeeded are no longer kept.
    pub is_partial: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Faults {
    pub seconds: f64,
    pub failed_attempts: u64,
    pub failed_seconds: f64,
    pub interrupted_attempts: u64,
    pub interrupted_seconds: f64,
    pub lost_seconds: f64,
}

#[derive(Serialize, ToSchema)]
pub struct WorkerFigures {
    pub name: String,
    pub slots: usize,
    pub succeeded: u64,
    pub busy_seconds: f64,
}

/// Where an attempt is drawn. Both count from 0.
pub struct Place {
    pub worker: usize,
    pub lane: usize,
    /// Nothing was drawn on this lane before.
    pub is_new: bool,
}

#[derive(Default)]
pub struct Sums {
    by_fate: BTreeMap<Fate, Sum>,
    sittings: BTreeMap<usize, Sitting>,
    workers: BTreeMap<Rc<str>, Worker>,
    histogram: Histogram,
    longest_micros: u64,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    attempts: u64,
    micros: u64,
}

/// From the start or a resume, until the job stood still.
#[derive(Default)]
struct Sitting {
    start: u64,
    end: u64,
    lanes: Lanes,
}

#[derive(Default)]
struct Worker {
    number: usize,
    lanes: Lanes,
    succeeded: u64,
    busy_micros: u64,
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

fn ratio(above: f64, below: f64) -> Option<f64> {
    (below > 0.0).then(|| above / below)
}

impl Sums {
    pub fn add(&mut self, attempt: &Attempt) -> Place {
        let &Attempt { start, end, count, .. } = attempt;
        let sum = self.by_fate.entry(attempt.fate).or_default();
        sum.attempts += u64::from(count);
        sum.micros += attempt.micros();

        let sitting = self.sittings.entry(attempt.sitting).or_insert(Sitting { start, ..Sitting::default() });
        (sitting.start, sitting.end) = (sitting.start.min(start), sitting.end.max(end));
        sitting.lanes.place(start, end);

        let number = self.workers.len();
        let worker =
            self.workers.entry(attempt.worker.clone()).or_insert(Worker { number, ..Worker::default() });
        worker.busy_micros += attempt.micros();
        if attempt.fate == Fate::Succeeded {
            worker.succeeded += u64::from(count);
            self.histogram.add(attempt.micros(), count);
            self.longest_micros = self.longest_micros.max(attempt.micros() / u64::from(count.max(1)));
        }
        let known = worker.lanes.count();
        let lane = worker.lanes.place(start, end);
        Place { worker: worker.number, lane, is_new: lane == known }
    }

    pub fn into_figures(self, status: &Status) -> Figures {
        let progress = &status.record.progress;
        let [succeeded, running, failed, interrupted] =
            [Fate::Succeeded, Fate::Running, Fate::Failed, Fate::Interrupted]
                .map(|fate| self.by_fate.get(&fate).copied().unwrap_or_default());
        let sittings = || self.sittings.values().map(|it| (it.end - it.start, it.lanes.count()));
        let elapsed = seconds(sittings().map(|(micros, _)| micros).sum());
        let offered = seconds(sittings().map(|(micros, slots)| micros * slots as u64).sum());
        let work = seconds(succeeded.micros + running.micros);
        let faults = Faults {
            seconds: seconds(failed.micros + interrupted.micros + progress.spent.lost_micros),
            failed_attempts: failed.attempts,
            failed_seconds: seconds(failed.micros),
            interrupted_attempts: interrupted.attempts,
            interrupted_seconds: seconds(interrupted.micros),
            lost_seconds: seconds(progress.spent.lost_micros),
        };
        let describe = |(name, worker): (&Rc<str>, &Worker)| WorkerFigures {
            name: name.to_string(),
            slots: worker.lanes.count(),
            succeeded: worker.succeeded,
            busy_seconds: seconds(worker.busy_micros),
        };
        let workers: Vec<_> = self.workers.iter().map(describe).collect();
        Figures {
            id: status.record.id.to_string(),
            state: status.state_name(),
            total: progress.total,
            succeeded: succeeded.attempts,
            seconds: elapsed,
            work_seconds: work,
            longest_seconds: seconds(self.longest_micros),
            slots: sittings().map(|(_, slots)| slots).max().unwrap_or(0),
            speedup: ratio(work, elapsed),
            efficiency: ratio(work, offered),
            imbalance: imbalance(&workers),
            idle_seconds: (offered - work - faults.seconds).max(0.0),
            faults,
            workers,
            histogram: self.histogram.bins(),
            is_partial: succeeded.attempts < progress.succeeded().into(),
        }
    }
}

/// By how much a slot of the busiest worker was busier than the mean slot.
fn imbalance(workers: &[WorkerFigures]) -> Option<f64> {
    let most = workers.iter().map(|it| it.busy_seconds / it.slots as f64).fold(0.0, f64::max);
    let slots: usize = workers.iter().map(|it| it.slots).sum();
    let busy = workers.iter().map(|it| it.busy_seconds).sum();
    ratio(most * slots as f64, busy).filter(|_| workers.len() > 1).map(|it| (it - 1.0).max(0.0))
}
