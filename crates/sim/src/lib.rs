//! The real head and workers, run in virtual time among simulated disks, links, processes and faults.
//!
//! A [`Cluster`] panics in the step that breaks a promise. The same seed gives the same run.
//!
//! ```
//! use oarsman_sim::{Cluster, secs, tasks};
//!
//! let mut cluster = Cluster::with_workers(2);
//! let job = cluster.submit(tasks(4).lasting(secs(60)));
//! cluster.run_for(secs(10));
//! cluster.restart_head();
//! cluster.run_until_idle();
//! assert_eq!(cluster.attempts(job), [1, 1, 1, 1]);
//! ```

mod audit;
mod batch;
mod bundles;
mod clients;
mod cluster;
mod faults;
mod head;
mod host;
mod ledger;
mod network;
mod random;
mod relay;
mod scenario;
mod search;
mod storage;
mod time;
mod trees;
pub mod what_if;
mod workload;

pub use batch::{BatchJob, Mishap, Queue, Trial, run_random_batch_scenario};
pub use cluster::{Cluster, Settings};
pub use faults::Fault;
pub use head::Effort;
pub use host::{HostId, Machine};
pub use network::Direction;
pub use scenario::run_random_scenario;
pub use storage::{Access, StorageId};
pub use time::{millis, secs};
pub use trees::Run;
pub use workload::{Task, Workload, search, tasks};
