//! What a client asks of a head, and the answers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::heads::Heads;
use crate::site::{Site, SiteView};
use crate::worker::Vitals;
use crate::{
    BlobId, Chunk, Estimates, Intake, JobId, JobRecord, JobSpec, Judged, OutputPlace, Page, PolicyName,
    RequestId, Resources, Rows, Span, TaskIndex,
};

/// How many requests a head recognises when they come again: far more than arrive while a client retries.
pub const REMEMBERED_REQUESTS: usize = 16_384;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Decided by the head's core.
    Command(Command),
    /// Answered from the ledger alone, so it shows nothing that could still be lost.
    Query(Query),
    /// Stored as it is.
    Store(Store),
    /// The heads that share the ledger.
    Heads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Submit {
        request: RequestId,
        jobs: Vec<NewJob>,
    },
    /// Tasks appear once `intake` is past [`Intake::Loading`].
    Add {
        request: RequestId,
        job: JobId,
        pages: Vec<Page>,
        intake: Intake,
    },
    /// Without `tasks`, the whole job.
    Cancel {
        job: JobId,
        tasks: Option<Span>,
    },
    Resume {
        request: RequestId,
        job: JobId,
        failed: bool,
    },
    Remove(JobId),
    Steer {
        worker: String,
        action: Steering,
    },
    Running(JobId),
    Explain(JobId),
    Workers,
    /// Cancels those of `tasks` that never were lent, or came back unstarted, and answers which they are.
    /// With `recall`, those that workers hold are asked back, and cancelled if they come.
    Withdraw {
        job: JobId,
        tasks: Vec<Span>,
        recall: bool,
    },
    /// Removes a transient job that has ended.
    Discard(JobId),
    Estimate {
        job: JobId,
        estimates: Arc<Estimates>,
    },
    /// Without a job, for all that name none.
    SetPolicy {
        job: Option<JobId>,
        policy: PolicyName,
    },
    Policy,
    /// Replaces all sites. The one that is `resumed` is forgiven its faults.
    SetSites {
        sites: Vec<Site>,
        resumed: Option<String>,
    },
    Sites,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewJob {
    pub spec: JobSpec,
    pub pages: Vec<Page>,
    pub intake: Intake,
    /// Further parents, by their place earlier in the same submission.
    pub after: Vec<u32>,
    pub after_each: Vec<u32>,
    pub estimates: Option<Arc<Estimates>>,
}

impl NewJob {
    pub fn new(spec: JobSpec, pages: Vec<Page>, intake: Intake) -> Self {
        Self { spec, pages, intake, after: Vec::new(), after_each: Vec::new(), estimates: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steering {
    Drain,
    Disable,
    Enable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Query {
    Job(JobId),
    /// The next jobs in the order of their ids.
    Jobs {
        after: Option<JobId>,
    },
    Latest {
        origin: Vec<u8>,
    },
    Inputs {
        job: JobId,
        tasks: Span,
    },
    /// The last result of each task, for as many of `tasks` as fit in an answer.
    Results {
        job: JobId,
        tasks: Span,
        with_output: bool,
    },
    /// Results in the order of their commits. A head holds back an empty answer for up to a second.
    Follow {
        job: JobId,
        after: u64,
    },
    /// The first stored chunk of that stream at or after the place.
    Output {
        job: JobId,
        place: OutputPlace,
    },
    /// The files that were sent for this path: one, or all in a folder.
    SentFiles {
        job: JobId,
        path: Vec<u8>,
    },
    /// How many bytes of each are stored.
    BlobLengths(Vec<BlobId>),
    BlobPart {
        blob: BlobId,
        offset: u64,
    },
    Tokens,
    /// The text of [`Store::Sites`].
    SiteDefinitions,
    /// The newest jobs below an id, newest first.
    Recent {
        before: Option<JobId>,
        only_unretired: bool,
        most: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Store {
    Files {
        job: JobId,
        parts: Vec<BlobPart>,
        files: Vec<SentFile>,
    },
    Token {
        name: String,
        role: Role,
        digest: [u8; 32],
    },
    RevokeToken(String),
    /// The files that these tasks brought back are durable in the job's folder, so the head's copies can go.
    Delivered {
        job: JobId,
        tasks: Vec<Span>,
    },
    /// Deletes what a transient job has stored for the tasks before this one, which have all ended and been collected.
    Trim {
        job: JobId,
        before: TaskIndex,
    },
    /// For the next head that leads: all sites, and the text that defines them.
    Sites {
        sites: Vec<Site>,
        definitions: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlobPart {
    pub blob: BlobId,
    pub offset: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SentFile {
    /// Relative to the job's folder.
    pub path: Vec<u8>,
    pub blob: BlobId,
    pub len: u64,
    pub executable: bool,
}

pub type Reply = Result<Answer, Refusal>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Done,
    JobIds(Vec<JobId>),
    Jobs(Vec<JobRecord>),
    Inputs(Rows),
    Results(ResultPage),
    Running { tasks: Vec<RunningTask>, time_left: Option<Duration> },
    Explanation(Vec<String>),
    Workers(Vec<WorkerView>),
    Chunk(Option<Chunk>),
    SentFiles(Vec<SentFile>),
    Lengths(Vec<u64>),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    Tokens(Vec<(String, Role)>),
    Tasks(Vec<Span>),
    Policy(PolicyName),
    Sites(Vec<SiteView>),
    Heads(Heads),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("there is no job {0}")]
    NoSuchJob(JobId),
    /// The request itself is wrong, or not allowed.
    #[error("{0}")]
    Invalid(String),
    /// The engine cannot do it now.
    #[error("{0}")]
    Unable(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResultPage {
    /// Batches of results, each with the name of its worker.
    pub batches: Vec<(String, Vec<Judged>)>,
    /// Where to go on: a task for [`Query::Results`], a position for [`Query::Follow`].
    pub next: u64,
    /// The job has ended, and nothing follows this page.
    pub is_last: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningTask {
    pub task: TaskIndex,
    pub attempt: u32,
    pub worker: String,
    pub time: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerView {
    pub name: String,
    pub state: WorkerState,
    pub capacity: Resources,
    pub running: u32,
    pub time_left: Option<Duration>,
    pub vitals: Vitals,
    /// As measured on its tasks; a usual worker has 1.
    pub speed: f32,
    pub allocation: Option<String>,
    /// The name of its relay, or of its own relay's; None for the head.
    pub parent: Option<String>,
    pub is_relay: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkerState {
    Idle,
    Busy,
    Draining,
    Disabled,
    SetAside,
    /// Its link is down, and its leases have not run out.
    Unreachable,
    Lost,
    Left,
}

impl WorkerState {
    pub fn takes_work(self) -> bool {
        matches!(self, Self::Idle | Self::Busy)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Busy => "busy",
            Self::Draining => "draining",
            Self::Disabled => "disabled",
            Self::SetAside => "set-aside",
            Self::Unreachable => "unreachable",
            Self::Lost => "lost",
            Self::Left => "left",
        }
    }
}

/// What a token allows. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Viewer,
    Kits,
    Submitter,
    Admin,
}

const ROLE_NAMES: [(Role, &str); 4] =
    [(Role::Viewer, "viewer"), (Role::Kits, "kits"), (Role::Submitter, "submitter"), (Role::Admin, "admin")];

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(ROLE_NAMES[*self as usize].1)
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = ROLE_NAMES.into_iter().find(|(_, name)| *name == text);
        found.map(|(role, _)| role).ok_or_else(|| "the roles are viewer, kits, submitter and admin".into())
    }
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

impl From<Query> for Request {
    fn from(query: Query) -> Self {
        Self::Query(query)
    }
}

impl From<Store> for Request {
    fn from(store: Store) -> Self {
        Self::Store(store)
    }
}

impl Request {
    /// The least role that may ask this.
    pub fn needs(&self) -> Role {
        match self {
            // A hook runs as the head's user, which is more than a submitter may do.
            Self::Command(Command::Submit { jobs, .. })
                if jobs.iter().any(|job| job.spec.on_done.is_some() && !job.spec.on_done_is_url) =>
            {
                Role::Admin
            }
            Self::Command(
                Command::Steer { .. }
                | Command::Remove(_)
                | Command::SetPolicy { job: None, .. }
                | Command::SetSites { .. },
            )
            | Self::Query(Query::Tokens | Query::SiteDefinitions)
            | Self::Store(Store::Token { .. } | Store::RevokeToken(_) | Store::Sites { .. }) => Role::Admin,
            Self::Command(
                Command::Running(_)
                | Command::Explain(_)
                | Command::Workers
                | Command::Policy
                | Command::Sites,
            )
            | Self::Heads
            | Self::Query(_) => Role::Viewer,
            Self::Command(_) | Self::Store(_) => Role::Submitter,
        }
    }

    /// Whether the workers' key is enough.
    pub fn is_for_workers(&self) -> bool {
        matches!(self, Self::Heads | Self::Query(Query::SentFiles { .. } | Query::BlobPart { .. }))
    }
}
