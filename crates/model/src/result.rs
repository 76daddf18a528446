//! What an attempt leaves behind: its outcome, what it used, and its output.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Span, TaskIndex, WorkerId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskResult {
    pub task: TaskIndex,
    /// How many tasks from `task` on this is about. Only function tasks that succeeded or were interrupted share a result.
    pub count: u32,
    pub attempt: u32,
    pub outcome: Outcome,
    pub usage: Usage,
    pub stdout: Captured,
    pub stderr: Captured,
    /// The content of file `n` travels as [`Stream::file`]`(n)`.
    pub files: Vec<FetchedFile>,
    /// What a function returned for these tasks, or the details of what it raised. It travels as [`Stream::VALUE`].
    pub value: Captured,
    /// The worker, if that is not the child which held the lease.
    pub ran_on: Option<WorkerId>,
}

impl TaskResult {
    /// A result with no usage and no output.
    pub fn bare(task: TaskIndex, attempt: u32, outcome: Outcome) -> Self {
        let (usage, stdout, stderr, files, value) = Default::default();
        Self { task, count: 1, attempt, outcome, usage, stdout, stderr, files, value, ran_on: None }
    }

    pub fn tasks(&self) -> Span {
        self.task..self.task.saturating_add(self.count)
    }

    /// The mean wall time of one of its tasks.
    pub fn task_time(&self) -> Duration {
        if self.count > 1 { self.usage.wall() / self.count } else { self.usage.wall() }
    }

    pub fn printed(&self) -> [(Stream, &Captured); 2] {
        [(Stream::STDOUT, &self.stdout), (Stream::STDERR, &self.stderr)]
    }

    pub fn start_of(&self, stream: Stream) -> OutputPlace {
        OutputPlace { task: self.task, attempt: self.attempt, stream, offset: 0 }
    }

    /// Roughly the memory that this takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.stdout.tail.len() + self.stderr.tail.len() + self.value.tail.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    OutOfMemory,
    /// The command could not start, or one of its files could not be written or moved.
    Broken(String),
    /// Stopped by a cancellation or because its worker left; no fault of the task's.
    Interrupted,
    /// Its worker was lost, and the job forbids running it again.
    FateUnknown,
    /// It was the one suspect on several workers that were lost.
    KillsWorkers,
    /// A function raised an error or panicked.
    Raised(String),
    /// The runner did not start. A worker tells its head so, and gives the tasks back.
    NotSetUp(String),
    /// The runner exited with this status in the middle of the task.
    RunnerExited(i32),
}

impl Outcome {
    pub const SUCCESS: Self = Self::Exited(0);

    /// As a shell would give it.
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) | Self::RunnerExited(code) => Some(*code),
            Self::Signalled(signal) => Some(128 + signal),
            Self::OutOfMemory => Some(128 + 9),
            _ => None,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit status {code}"),
            Self::Signalled(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "killed by signal {signal} ({name})"),
                None => write!(f, "killed by signal {signal}"),
            },
            Self::TimedOut => f.write_str("timed out"),
            Self::OutOfMemory => f.write_str("killed for running out of memory"),
            Self::Broken(cause) | Self::Raised(cause) | Self::NotSetUp(cause) => f.write_str(cause),
            Self::RunnerExited(code) => write!(f, "its process exited with status {code}"),
            Self::Interrupted => f.write_str("interrupted"),
            Self::FateUnknown => f.write_str("fate unknown: its worker was lost, and it runs at most once"),
            Self::KillsWorkers => f.write_str("keeps killing workers: each that ran it was lost"),
        }
    }
}

/// What the head made of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    Failed,
    Cancelled,
    /// The task gets another attempt.
    Again,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judged {
    pub result: TaskResult,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Microseconds since 1970, on the worker's clock.
    pub started_at: u64,
    pub wall_micros: u64,
    pub cpu_micros: u64,
    pub peak_kib: u64,
}

impl Usage {
    pub fn wall(&self) -> Duration {
        Duration::from_micros(self.wall_micros)
    }
}

/// One output stream of an attempt. All that precedes `tail` went ahead in [`Chunk`]s.
///
/// A stream that went to a file has no length; after a failure, `tail` holds the end of that file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Captured {
    pub len: u64,
    #[serde(with = "serde_bytes")]
    pub tail: Vec<u8>,
}

impl Captured {
    /// A stream up to this long needs no chunk.
    pub const MAX_TAIL: usize = 16 * 1024;
    /// So much of a stream's end stays with the result even when it went ahead too, to explain a failure.
    pub const LAST_LINES: usize = 2 * 1024;

    pub fn tail_offset(&self) -> u64 {
        self.len.saturating_sub(self.tail.len() as u64)
    }

    /// Gives `write` the stream from `place` on, in order, and returns how many bytes of it are no longer kept.
    /// `chunk_at` finds the first chunk at or after a place.
    pub fn replay<E>(
        &self,
        mut place: OutputPlace,
        mut chunk_at: impl FnMut(OutputPlace) -> Result<Option<Chunk>, E>,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<u64, E> {
        let mut missing = 0;
        while place.offset < self.tail_offset()
            && let Some(chunk) = chunk_at(place)?
        {
            missing += chunk.place.offset - place.offset;
            place.offset = chunk.place.offset + (chunk.bytes.len() as u64).max(1);
            write(&chunk.bytes)?;
        }
        if place.offset < self.len {
            missing += self.tail_offset().saturating_sub(place.offset);
            write(
                self.tail.get(place.offset.saturating_sub(self.tail_offset()) as usize..).unwrap_or_default(),
            )?;
        }
        Ok(missing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stream(pub u32);

impl Stream {
    pub const STDOUT: Self = Self(0);
    pub const STDERR: Self = Self(1);
    pub const VALUE: Self = Self(u32::MAX);

    pub fn file(index: usize) -> Self {
        Self(2 + index as u32)
    }

    pub fn is_file(self) -> bool {
        self > Self::STDERR && self < Self::VALUE
    }
}

/// A place in the output of one of a job's attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OutputPlace {
    pub task: TaskIndex,
    pub attempt: u32,
    pub stream: Stream,
    pub offset: u64,
}

/// Output that travels ahead of its attempt's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub place: OutputPlace,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Chunk {
    pub const MAX_BYTES: usize = 256 * 1024;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FetchedFile {
    /// Relative to the job's folder.
    pub path: Vec<u8>,
    pub executable: bool,
    pub len: u64,
}
