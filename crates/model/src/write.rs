//! Everything that can be written to a ledger. A commit is a list of these, stored whole or not at all.

use std::sync::Arc;

use crate::client::{Role, SentFile};
use crate::{BlobId, Change, Chunk, JobId, JobSpec, Page, Progress, RequestId, Span, WorkerId};

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// For a job that is stored already, this replaces its spec.
    Job {
        job: JobId,
        spec: Arc<JobSpec>,
    },
    Estimates {
        job: JobId,
        estimates: Arc<crate::Estimates>,
    },
    /// For jobs that name none.
    Policy(crate::PolicyName),
    /// None once it has left its queue.
    Allocation {
        tag: String,
        allocation: Option<Box<crate::site::Allocation>>,
    },
    Page {
        job: JobId,
        first_row: u32,
        page: Page,
    },
    Change {
        job: JobId,
        change: Change,
    },
    /// The effect of all changes so far, which spares replaying them. A head loads no `retired` job at its start.
    Checkpoint {
        job: JobId,
        progress: Box<Progress>,
        retired: bool,
    },
    /// The job's closing hook has run.
    Retire(JobId),
    Remove(JobId),
    /// A `provisional` chunk is stored only until it has been printed or delivered.
    Chunk {
        job: JobId,
        chunk: Chunk,
        provisional: bool,
    },
    DiscardProvisional {
        job: JobId,
        tasks: Span,
    },
    Request {
        request: RequestId,
        jobs: Vec<JobId>,
    },
    Worker {
        worker: WorkerId,
        name: String,
    },
    Disabled {
        name: String,
        disabled: bool,
    },
    Token {
        name: String,
        role: Role,
        digest: [u8; 32],
    },
    RevokeToken(String),
    BlobPart {
        blob: BlobId,
        offset: u64,
        bytes: Vec<u8>,
    },
    SentFiles {
        job: JobId,
        files: Vec<SentFile>,
    },
    Setting {
        key: &'static str,
        value: Vec<u8>,
    },
    /// See [`crate::client::Store::Trim`].
    Trim {
        job: JobId,
        before: crate::TaskIndex,
    },
}
