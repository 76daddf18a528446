//! What a worker and its parent say to each other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::relay::{Ancestors, Group, Past, Path, Profile, RelayKey, Relayed, Seat};
use crate::search::{Incumbent, Step};
use crate::{Chunk, JobId, JobSpec, Moment, Resources, Rows, Span, TaskIndex, TaskResult, WorkerId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromWorker {
    /// Opens every link. Nothing else is sent until the welcome.
    Hello(Box<Hello>),
    Heartbeat {
        sent: Moment,
        vitals: Vitals,
    },
    /// Shared, because the worker keeps it until it is committed.
    Report(Arc<Report>),
    SetupFailed {
        job: JobId,
        cause: String,
    },
    /// It takes no more tasks.
    Leaving,
    /// It has reported every attempt that it started.
    Goodbye {
        crashed: bool,
    },
    /// From the guardian of a worker that died: none of its tasks is left running.
    Gone(WorkerId),
    /// From a relay: a hello from below, for the head to answer.
    Joining {
        path: Path,
        hello: Box<Hello>,
    },
    Group(Box<Group>),
    /// From a relay: the worker below it that last said hello at this time has left or is lost.
    Departed {
        worker: WorkerId,
        greeted: Moment,
        is_lost: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub worker: WorkerId,
    pub name: String,
    pub capacity: Resources,
    pub time_left: Option<Duration>,
    pub leaving: bool,
    pub sent: Moment,
    /// The jobs that it knows, each with the number of tasks that it is running.
    pub jobs: Vec<(JobId, u32)>,
    /// Every attempt that it has started and that is not yet committed. It has let go of all else.
    pub claims: Vec<Claim>,
    pub place: Place,
    /// Of the task of several nodes that it runs.
    pub companions: Vec<WorkerId>,
    pub profile: Profile,
}

/// Where a worker is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub host: String,
    /// The batch job that it is part of.
    pub allocation: Option<String>,
    /// With whom it may share a relay, if not with the workers of its site.
    pub group: Option<String>,
}

/// A worker that stands by while another runs a task of several nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Companion {
    pub worker: WorkerId,
    pub host: String,
}

/// An attempt at one task, or at a bundle of function tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub job: JobId,
    pub tasks: Span,
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    pub load: f32,
    pub free_memory: u64,
    /// How much of what the worker offers is in use by other programs.
    pub cpus_elsewhere: f32,
    pub memory_elsewhere: u64,
}

/// News of one job since the last report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub serial: u64,
    pub job: JobId,
    pub chunks: Vec<Chunk>,
    pub results: Vec<TaskResult>,
    /// Tasks that it will not start.
    pub returned: Vec<Span>,
    /// All that run now, each with the time since it started. A long list goes only with some reports.
    pub running: Option<Vec<(TaskIndex, Duration)>>,
    pub relayed: Option<Box<Relayed>>,
    /// Of a search. They precede the results, and none was pruned with a lower cost than `best`.
    pub steps: Vec<Step>,
    pub best: Option<Incumbent>,
}

impl Report {
    /// A worker with no more running tasks lists them each time.
    pub const SHORT_LIST: usize = 32;

    /// With no news, and no serial yet.
    pub fn new(job: JobId) -> Self {
        let (serial, chunks, results, returned, running, relayed, steps, best) = Default::default();
        Self { serial, job, chunks, results, returned, running, relayed, steps, best }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToWorker {
    Welcome {
        hello_sent: Moment,
        /// From `hello_sent` on. A relay grants no more than it has left itself.
        term: Duration,
        revoked: Vec<Claim>,
        ancestors: Ancestors,
    },
    Echo {
        heartbeat_sent: Moment,
        term: Duration,
    },
    /// Precedes the job's first lease.
    Job {
        job: JobId,
        spec: Arc<JobSpec>,
    },
    /// With a row for each task from `first` on. A pack comes whole, so it may hold more tasks than are lent.
    Lease {
        lease: Lease,
        inputs: Arc<Rows>,
        first: TaskIndex,
    },
    /// All reports up to this one are durable.
    Committed {
        serial: u64,
    },
    /// Return the tasks that have not started.
    Recall(JobId),
    /// Return or stop these tasks.
    Cancel {
        job: JobId,
        tasks: Span,
    },
    Forget(JobId),
    /// Finish what is running, then leave.
    Drain,
    /// Whether it is a companion, which does not count as idle.
    StandBy(bool),
    /// Call the last of these, or else the head, in place of the present parent.
    Move(Ancestors),
    /// Start a relay beside the worker.
    Promote(RelayKey),
    /// The rest is for relays.
    Seat(Box<Seat>),
    /// Close the link on which this hello came.
    Refuse {
        worker: WorkerId,
        hello_sent: Moment,
    },
    /// Drop these tasks without a word.
    Revoke {
        job: JobId,
        tasks: Span,
    },
    For {
        worker: WorkerId,
        message: Box<ToWorker>,
    },
    Gone(WorkerId),
    /// The names of all workers that get no tasks.
    Disabled(BTreeSet<String>),
    /// It is no longer set aside.
    Pardon(WorkerId),
    /// For workers too, as is the next.
    Best {
        job: JobId,
        best: Incumbent,
    },
    /// Give away so many parts of a search's subproblems, counting those asked for before and not yet reported.
    Split {
        job: JobId,
        parts: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub job: JobId,
    pub tasks: Span,
    pub attempt: u32,
    /// How many of the job's tasks the worker may run at once from now on. The rest wait there.
    pub lanes: u32,
    /// The memory for each of these tasks: the job's request, or more after an out-of-memory kill.
    pub memory: u64,
    pub companions: Vec<Companion>,
    pub past: Past,
}
