//! A worker is two processes. The spawner drives the core's worker and runs tasks; its parent, the guardian,
//! does nothing but outlive it. Whichever is left ends the tasks.

mod downloads;
mod guardian;
mod relay;
mod served;
mod slots;
mod spawner;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use oarsman_exec::linux::{Machine, attempts_within_open_files, host_name};
use oarsman_link::{Link, LinkError};
use oarsman_model::relay::RelayKey;
use oarsman_model::{Amount, Moment, Resources, WorkerId};
use serde::{Deserialize, Serialize};

use crate::NodeError;
pub(crate) use guardian::Guardian;
pub use guardian::WorkerRemote;
pub use served::run_served;
pub use spawner::become_helper_if_asked;

/// Each slot is a thread.
const MOST_SLOTS: u32 = 10_000;
const REDIAL: Duration = Duration::from_millis(250);
/// A worker may have to try several ancestors within its term.
const RELAY_PATIENCE: Duration = Duration::from_millis(1200);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerOptions {
    pub name: String,
    /// The batch job that it is part of.
    pub allocation: Option<String>,
    pub capacity: Resources,
    pub gpu_variable: String,
    pub gpus: Vec<String>,
    /// The threads that a task should use when its job does not say.
    pub default_threads: u32,
    /// The part of its capacity that gives way when other programs use the machine.
    pub yielding: Resources,
    pub idle_timeout: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub rank: i32,
    pub group: Option<String>,
}

impl WorkerOptions {
    /// What this machine offers. `slots` stands in for the number of its CPUs, as far as the limit on open files allows.
    pub fn detect(slots: Option<u32>) -> Result<Self, NodeError> {
        if slots.is_some_and(|slots| !(1..=MOST_SLOTS).contains(&slots)) {
            return Err(NodeError::Invalid(format!("a worker runs from 1 to {MOST_SLOTS} tasks at once")));
        }
        let Machine { cpus, memory, gpu_variable, gpus } = Machine::detect();
        let room = attempts_within_open_files().min(MOST_SLOTS.into()) as u32;
        let slots = slots.unwrap_or(cpus).min(room);
        Ok(Self {
            name: host_name(),
            allocation: None,
            capacity: Resources { memory, gpus: Amount::whole(gpus.len() as u32), ..Resources::cpus(slots) },
            gpu_variable,
            gpus,
            default_threads: (cpus / slots).max(1),
            yielding: Resources::default(),
            idle_timeout: None,
            time_limit: None,
            rank: 0,
            group: None,
        })
    }
}

/// Where a worker's head is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Parent {
    /// On this host, with its ledger in this folder.
    Local(#[serde(with = "path_bytes")] PathBuf),
    Served(Cluster),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    #[serde(with = "path_bytes")]
    pub join_file: PathBuf,
    /// Used in place of the broker or the addresses in that file.
    pub broker: Option<oarsman_link::Broker>,
    /// Where the worker makes its folder for staged files.
    #[serde(with = "path_bytes")]
    pub scratch: PathBuf,
    /// The addresses of a relay to call before the head, if any.
    pub via: Vec<String>,
    /// With it, the worker runs a relay from the start.
    pub relay_key: Option<RelayKey>,
    /// For a relay of this worker's.
    pub listen: Option<String>,
    pub advertise: Vec<String>,
}

/// From the guardian to the spawner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Drain,
    Stop,
    Kill,
    Suspend,
    Continue,
}

#[derive(Debug, Serialize, Deserialize)]
enum ToSpawner {
    Start {
        worker: WorkerId,
        mark: String,
        options: Box<WorkerOptions>,
        parent: Box<Parent>,
    },
    Order(Order),
    /// The guardian has paused every task.
    Paused,
}

#[derive(Debug, Serialize, Deserialize)]
enum ToGuardian {
    Deadline(Moment),
    /// The suspension that was ordered has taken hold.
    Suspended,
}

/// The argument that makes this program a spawner.
const SPAWNER_ARGUMENT: &str = "--spawner";
/// The argument that makes it the guardian for a program that embeds a head.
const GUARDIAN_ARGUMENT: &str = "--guardian";
/// The spawner's exit status when the head refused it.
const REFUSED: i32 = 3;
/// Likewise when the relay that its user asked for could not start.
const NO_RELAY: i32 = 4;

pub(crate) fn new_mark() -> String {
    format!("{:016x}", crate::random())
}

fn say(message: &str) {
    drop(writeln!(std::io::stderr(), "oarsman: {message}"));
}

/// Spread out, so that a restarted head does not get all its workers in one instant.
fn redial_pause() -> Duration {
    REDIAL / 2 + REDIAL.mul_f32(f32::from(crate::random() as u8) / 256.0)
}

impl Cluster {
    /// Calls the relay at these addresses, or else the head.
    async fn dial(&self, relay: Option<Vec<String>>) -> Result<Link, LinkError> {
        let credentials = crate::following::load_credentials(&self.join_file)?.through(self.broker.clone());
        let Some(addresses) = relay else { return oarsman_link::connect(&credentials).await };
        tokio::time::timeout(RELAY_PATIENCE, oarsman_link::connect_relay(&credentials, &addresses))
            .await
            .unwrap_or(Err(LinkError::TimedOut))
    }
}

impl Parent {
    /// For a link beside the worker's own, which leads to the head by any way that is open.
    async fn dial(&self) -> Result<Link, LinkError> {
        match self {
            Self::Local(folder) => oarsman_link::connect_local(folder).await,
            Self::Served(cluster) => {
                if !cluster.via.is_empty()
                    && let Ok(link) = cluster.dial(Some(cluster.via.clone())).await
                {
                    return Ok(link);
                }
                cluster.dial(None).await
            }
        }
    }

    fn cluster(&self) -> Option<&Cluster> {
        if let Self::Served(cluster) = self { Some(cluster) } else { None }
    }

    fn scratch_folder(&self, mark: &str) -> PathBuf {
        let (Self::Local(root) | Self::Served(Cluster { scratch: root, .. })) = self;
        root.join(format!("oarsman-{mark}"))
    }
}

/// Serde's own form of a path must be UTF-8.
mod path_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(Into::into)
    }
}
