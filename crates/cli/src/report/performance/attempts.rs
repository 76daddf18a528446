//! Reads a job's attempts in the order of their ends, a page at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use oarsman::{Client, Result, Status};
use oarsman_model::{Judged, Outcome, TaskIndex, Verdict, calendar_micros};

/// Results are committed in nearly the order of their ends; holding so many back mends the rest.
const HELD_BACK: usize = 65_536;

/// At one task, or at a bundle of function tasks. Times are microseconds since 1970.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    /// How often the job had been resumed.
    pub sitting: usize,
    pub end: u64,
    pub start: u64,
    pub task: TaskIndex,
    pub count: u32,
    pub number: u32,
    pub fate: Fate,
    pub worker: Rc<str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Succeeded,
    Failed,
    Interrupted,
    Running,
}

impl Attempt {
    pub fn micros(&self) -> u64 {
        self.end - self.start
    }
}

impl Fate {
    fn of(Judged { result, verdict }: &Judged) -> Self {
        match verdict {
            Verdict::Succeeded => Self::Succeeded,
            Verdict::Cancelled => Self::Interrupted,
            _ if result.outcome == Outcome::Interrupted => Self::Interrupted,
            _ => Self::Failed,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Running => "running",
        }
    }
}

/// Visits those that `status` knows of, though the job may go on meanwhile.
pub fn visit(
    client: &mut Client,
    status: &Status,
    mut visit: impl FnMut(Attempt) -> Result<()>,
) -> Result<()> {
    let (record, now) = (&status.record, calendar_micros());
    let resumptions = &record.progress.resumptions;
    let running = status.running.iter().map(|it| Attempt {
        sitting: resumptions.len(),
        end: now,
        start: now.saturating_sub(it.time.as_micros() as u64),
        task: it.task,
        count: 1,
        number: it.attempt,
        fate: Fate::Running,
        worker: it.worker.as_str().into(),
    });
    let mut held: BinaryHeap<_> = running.map(Reverse).collect();
    let (mut position, mut seen) = (0, 0);
    'pages: while seen < record.progress.spent.attempts {
        let page = client.follow(record.id, position)?;
        let is_last = page.is_last || page.next == position;
        position = page.next;
        for (worker, results) in page.batches {
            let worker: Rc<str> = worker.into();
            for judged in results {
                let (result, usage) = (&judged.result, judged.result.usage);
                // A transient job drops old results, so the count alone would never be reached.
                if seen >= record.progress.spent.attempts
                    || (record.spec.is_transient() && usage.started_at > now)
                {
                    break 'pages;
                }
                // A result that the head made up, such as for a lost worker, has no time.
                held.extend((usage.started_at > 0).then(|| {
                    Reverse(Attempt {
                        sitting: resumptions.partition_point(|&before| before <= seen),
                        end: usage.started_at.saturating_add(usage.wall_micros),
                        start: usage.started_at,
                        task: result.task,
                        count: result.count,
                        number: result.attempt,
                        fate: Fate::of(&judged),
                        worker: worker.clone(),
                    })
                }));
                seen += u64::from(result.count);
            }
        }
        (HELD_BACK..held.len()).filter_map(|_| held.pop()).try_for_each(|it| visit(it.0))?;
        if is_last {
            break;
        }
    }
    std::iter::from_fn(|| held.pop()).try_for_each(|it| visit(it.0))
}
