//! Sets the allocator against the best possible split, on the five clusters in table 1 of the JODIS paper.

use std::fmt;
use std::time::Duration;

use super::Queue;
use crate::{Cluster, Settings, secs, tasks};

/// Name, CPUs, CPUs of a node, seconds for a task, hours of wall time, jobs at once.
///
/// Where the table names no limit, a job may last a week and each node may be a job.
const TABLE: [(&str, u32, u32, f64, u64, u32); 5] = [
    ("dolphin", 88, 4, 0.664, 168, 22),
    ("anthill", 60, 4, 0.729, 168, 15),
    ("blackbox", 60, 4, 0.529, 168, 15),
    ("mercury", 128, 1, 2.78, 24, 128),
    ("lonestar", 5840, 4, 0.64, 48, 40),
];
/// Lonestar's limit. The other sites are smaller than that.
const MOST_NODES_OF_A_JOB: u32 = 512;
/// The task time that counts as speed 1.
const USUAL: f64 = 0.664;

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// So many of the table's rows. The fifth has 95% of the CPUs, and takes long to simulate.
    pub sites: usize,
    pub tasks: u32,
    /// Multiplies the table's task times.
    pub scale: f64,
    /// The job states its tasks' length.
    pub is_known: bool,
    /// Each site's weight is its task time, as a share of the usual one. Otherwise all are 1.
    pub is_weighted: bool,
    /// In seconds, by row. The allocator is not told.
    pub waits: [u64; 5],
}

impl Trial {
    /// When the last task ends if every CPU works from the end of its queue's wait, and each task goes where it ends first.
    pub fn best_end(&self) -> Duration {
        let rows = TABLE[..self.sites].iter().zip(self.waits);
        let mut turns: Vec<(f64, f64, u32)> = rows
            .map(|(&(_, cpus, _, seconds, ..), wait)| {
                (wait as f64 + seconds * self.scale, seconds * self.scale, cpus)
            })
            .collect();
        let mut left = self.tasks;
        loop {
            turns.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (end, seconds, cpus) = &mut turns[0];
            if left <= *cpus {
                return Duration::from_secs_f64(*end);
            }
            (left, *end) = (left - *cpus, *end + *seconds);
        }
    }

    /// When the job ends in the simulator, and how many batch jobs it took.
    pub fn run(&self) -> (Duration, usize) {
        let rows = TABLE[..self.sites].iter().zip(self.waits);
        let queues = rows.map(|(&(name, cpus, per_node, seconds, hours, jobs), wait)| {
            let nodes = cpus / per_node;
            let queue = Queue::named(name).waiting(secs(wait)).with(|site| {
                (site.cpus, site.max_time) = (per_node, secs(hours * 3600));
                (site.max_jobs, site.max_nodes, site.total_nodes) =
                    (jobs, nodes.min(MOST_NODES_OF_A_JOB), Some(nodes));
                site.weight = if self.is_weighted { seconds / USUAL } else { 1.0 };
            });
            Queue { nodes, speed: USUAL / seconds, ..queue }
        });
        let settings = Settings { is_audited: false, patience: 10 * self.best_end(), ..Settings::default() };
        let mut cluster = Cluster::with_queues(settings, queues);
        let length = Duration::from_secs_f64(USUAL * self.scale);
        cluster.submit(
            tasks(self.tasks)
                .lasting(length)
                .with(|spec| spec.time_request = self.is_known.then_some(length)),
        );
        cluster.run_until_idle();
        (cluster.now(), cluster.batch_jobs().len())
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let known = if self.is_known { "known" } else { "unknown" };
        let weights = if self.is_weighted { "weights" } else { "no weights" };
        let (tasks, seconds, waits) = (self.tasks, USUAL * self.scale, &self.waits[..self.sites]);
        write!(f, "{tasks} tasks of {seconds:.1} s, {known}, {weights}, waits {waits:?}")
    }
}
