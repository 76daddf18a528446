//! Sites, where workers can be started, and what a head and its driver say about them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Amount, Resources};

/// The name of every batch job of ours starts with this.
pub const TAG_PREFIX: &str = "oars-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    Slurm,
    Pbs,
    Sge,
    Lsf,
    Htcondor,
    /// A plain host, on which an allocation is a detached process.
    Shell,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub name: String,
    pub via: Via,
    /// What one node of an allocation has. With no memory stated, none is asked for, and any task may try.
    pub cpus: u32,
    pub memory: Option<u64>,
    pub gpus: u32,
    pub resources: BTreeMap<String, Amount>,
    pub max_time: Duration,
    /// Allocations at once, pending or running.
    pub max_jobs: u32,
    /// In one allocation, and in all together.
    pub max_nodes: u32,
    pub total_nodes: Option<u32>,
    /// Multiplies the time that work is expected to take here, so a smaller one is preferred.
    pub weight: f64,
    pub is_paused: bool,
    pub access: Access,
}

/// How a site is reached, and how a worker is started there. The allocator needs none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// The login host. Without one, the batch system's commands run on the head's.
    pub ssh: Option<String>,
    /// The program and first arguments to use in place of `ssh`.
    pub ssh_client: Vec<String>,
    /// Workers reach the head through the login host.
    pub tunnel: bool,
    /// Shell lines that run before the worker, such as `module load`.
    pub prologue: Option<String>,
    /// The program and arguments that the worker runs under, such as a container's.
    pub wrapper: Vec<String>,
    /// A folder that the login host and the nodes share, for the program, the workers' key and logs.
    pub folder: Option<String>,
    /// An oarsman that is installed there, in place of a copy of the head's.
    pub program: Option<String>,
    /// Grid Engine's parallel environment, for more than one CPU.
    pub parallel_environment: Option<String>,
    /// Further options for the batch system's submit command.
    pub native: Vec<String>,
}

impl Site {
    /// What a worker on one of its nodes can be expected to offer.
    pub fn node(&self) -> Resources {
        Resources {
            cpus: Amount::whole(self.cpus),
            memory: self.memory.unwrap_or(u64::MAX),
            gpus: Amount::whole(self.gpus),
            named: self.resources.clone(),
        }
    }
}

/// One batch job, with a worker on each of its nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// Its name in the queue: [`TAG_PREFIX`], then lower-case letters, digits and dashes. It is never used twice.
    pub tag: String,
    pub site: Site,
    pub nodes: u32,
    pub time: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    Submit(Box<Allocation>),
    /// Asks once for all batch jobs of ours that have not ended.
    List,
    /// By the batch system's ids.
    Cancel(Vec<String>),
    /// Reads the end of what an allocation printed, if `is_wanted`, and removes its files.
    Close {
        tag: String,
        is_wanted: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum News {
    /// With the batch system's id.
    Submitted {
        tag: String,
        outcome: Result<String, Trouble>,
    },
    Listed(Result<Vec<Listed>, Trouble>),
    LastWords {
        tag: String,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub tag: String,
    pub id: String,
    pub state: BatchState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BatchState {
    /// With the scheduler's reason, if it gives one.
    Pending(String),
    Running,
    /// It will never start by itself, for this reason.
    Stuck(String),
}

/// Each holds the scheduler's own words, where there are any.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    /// The command timed out, was cut off or said nothing, so it may have had its effect.
    #[error("{0}")]
    Unknown(String),
    /// It had no effect, and may work later.
    #[error("{0}")]
    Temporary(String),
    #[error("{0}")]
    Permanent(String),
}

/// A site as its head sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteView {
    pub name: String,
    /// Why it is asked for nothing at present.
    pub hindrance: Option<String>,
    pub is_paused: bool,
    pub pending: u32,
    pub running: u32,
    /// As observed.
    pub queue_wait: Option<Duration>,
}
