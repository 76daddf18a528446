//! A worker is two processes. The spawner drives the core's worker and runs tasks; its parent, the guardian,
//! does nothing but outlive it. Whichever is left ends the tasks.

mod downloads;
mod guardian;
mod served;
mod slots;
mod spawner;

use std::path::PathBuf;
use std::time::Duration;

use oarsman_link::{Credentials, LinkError};
use oarsman_model::{Moment, Resources, WorkerId};
use serde::{Deserialize, Serialize};

pub(crate) use guardian::Guardian;
pub use guardian::WorkerRemote;
pub use served::run_served;
pub use spawner::become_spawner_if_asked;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerOptions {
    pub name: String,
    pub capacity: Resources,
    pub gpu_variable: String,
    pub gpus: Vec<String>,
    /// The threads that a task should use when its job does not say.
    pub default_threads: u32,
    pub idle_timeout: Option<Duration>,
    pub time_limit: Option<Duration>,
    /// None under `oarsman run`.
    pub cluster: Option<Cluster>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    #[serde(with = "path_bytes")]
    pub join_file: PathBuf,
    /// Where the worker makes its folder for staged files.
    #[serde(with = "path_bytes")]
    pub scratch: PathBuf,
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
/// The spawner's exit status when the head refused it.
const REFUSED: i32 = 3;

pub(crate) fn new_mark() -> String {
    format!("{:016x}", crate::random())
}

impl Cluster {
    /// Reads the file each time, because a head that restarts elsewhere writes it anew.
    async fn dial(&self) -> Result<oarsman_link::Link, LinkError> {
        oarsman_link::connect(&Credentials::load(&self.join_file)?).await
    }

    fn scratch_folder(&self, mark: &str) -> PathBuf {
        self.scratch.join(format!("oarsman-{mark}"))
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
