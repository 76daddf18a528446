//! Names for jobs, tasks, attempts, workers and requests.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Unambiguous across a state folder: runs and the served head count separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum JobId {
    /// Started by `oarsman run`, with a ledger of its own. Written `r7`.
    Run(u32),
    /// Submitted to the served head. Written `7`.
    Served(u32),
}

impl JobId {
    /// The id that the same ledger gives next.
    pub fn next(self) -> Self {
        match self {
            Self::Run(number) => Self::Run(number + 1),
            Self::Served(number) => Self::Served(number + 1),
        }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(number) => write!(f, "r{number}"),
            Self::Served(number) => write!(f, "{number}"),
        }
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix('r') {
            Some(number) => number.parse().map(Self::Run),
            None => text.parse().map(Self::Served),
        }
        .map_err(|_| {
            format!("`{text}` is not a job id; ids look like r7 or 7, and `oarsman jobs` lists them")
        })
    }
}

/// A task's place in its job, from 0. Users see [`task_number`].
pub type TaskIndex = u32;

/// Consecutive tasks.
pub type Span = Range<TaskIndex>;

/// What users call a task: its place counted from 1.
pub fn task_number(task: TaskIndex) -> u64 {
    u64::from(task) + 1
}

/// The span of one task.
pub fn only(task: TaskIndex) -> Span {
    task..task.saturating_add(1)
}

/// One try at a task. A number, counted from 1, is never given to two tries that may both have started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub job: JobId,
    pub task: TaskIndex,
    pub number: u32,
}

/// Drawn at random by each worker process and relay, so that a restarted worker is a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(pub u64);

impl WorkerId {
    /// Lets a new head tell which holders of leases are relays.
    const RELAY: u64 = 1 << 63;

    pub fn of_worker(random: u64) -> Self {
        Self(random & !Self::RELAY)
    }

    pub fn of_relay(random: u64) -> Self {
        Self(random | Self::RELAY)
    }

    pub fn is_relay(self) -> bool {
        self.0 & Self::RELAY != 0
    }
}

/// Drawn at random by a client for each request that changes something, which makes a retry harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId(pub u128);

/// The BLAKE3 digest of a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobId(pub [u8; 32]);
