//! What this process was really granted: by affinity, control groups and batch systems.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use oarsman_model::worker::Vitals;
use parking_lot::Mutex;
use procfs::Current;

/// Where Slurm, PBS, Grid Engine and LSF state an allocation's CPUs on this host.
const BATCH_CPUS: [&str; 6] =
    ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC"];
const GPU_LISTS: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

#[derive(Clone, Debug)]
pub struct Machine {
    pub cpus: u32,
    pub memory: u64,
    /// The variable that selects GPUs, and the names that it knows them by.
    pub gpu_variable: String,
    pub gpus: Vec<String>,
}

impl Machine {
    pub fn detect() -> Self {
        let number = |name| std::env::var(name).ok()?.trim().parse::<u64>().ok().filter(|&number| number > 0);
        // The standard library heeds affinity and the control group's quota.
        let visible = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
        let cpus = BATCH_CPUS.into_iter().filter_map(number).fold(visible, u64::min);
        let batch_mebibytes =
            number("SLURM_MEM_PER_NODE").or_else(|| Some(number("SLURM_MEM_PER_CPU")? * cpus));
        let system = rustix::system::sysinfo();
        let installed = system.totalram as u64 * u64::from(system.mem_unit);
        let limits = control_group_limits().chain(batch_mebibytes.map(|it| it.saturating_mul(1 << 20)));
        let stated = GPU_LISTS.into_iter().find_map(|name| Some((name, std::env::var(name).ok()?)));
        let (gpu_variable, gpus) = stated.map_or_else(
            || {
                (
                    GPU_LISTS[0],
                    (0..fs::read_dir("/proc/driver/nvidia/gpus").map_or(0, Iterator::count))
                        .map(|n| n.to_string())
                        .collect(),
                )
            },
            |(name, list)| (name, devices_in(&list)),
        );
        Self {
            cpus: cpus as u32,
            memory: limits.fold(installed, u64::min),
            gpu_variable: gpu_variable.into(),
            gpus,
        }
    }
}

/// CUDA ignores a negative number and all after it. Slurm writes `NoDevFiles` when it granted none.
fn devices_in(list: &str) -> Vec<String> {
    let is_device = |name: &&str| !(name.is_empty() || name.starts_with('-') || *name == "NoDevFiles");
    list.split(',').map(str::trim).take_while(is_device).map(String::from).collect()
}

/// The memory limits of this process's control group and of those above it, under either version.
fn control_group_limits() -> impl Iterator<Item = u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut files: Vec<PathBuf> = Vec::new();
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        files.extend(
            Path::new(group.trim_start_matches('/'))
                .ancestors()
                .map(|it| Path::new(root).join(it).join(file)),
        );
    }
    files.into_iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn vitals() -> Vitals {
    Vitals {
        load: procfs::LoadAverage::current().map_or(0.0, |load| load.one),
        free_memory: procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available).unwrap_or(0),
        ..Vitals::default()
    }
}

/// Watches the kernel's count of out-of-memory kills: a task sees only SIGKILL.
pub struct MemoryKills(Mutex<(Option<i64>, Option<Instant>)>);

impl MemoryKills {
    /// Must be longer than the time between two calls of [`Self::are_recent`].
    const RECENT: Duration = Duration::from_secs(2);

    pub fn watch() -> Self {
        Self(Mutex::new((Self::count(), None)))
    }

    /// Call it every second as well, so that an old kill is not taken for a new one.
    pub fn are_recent(&self) -> bool {
        let (seen, noticed) = &mut *self.0.lock();
        if let Some(count) = Self::count()
            && seen.replace(count).is_some_and(|before| before != count)
        {
            *noticed = Some(Instant::now());
        }
        noticed.is_some_and(|noticed| noticed.elapsed() < Self::RECENT)
    }

    /// That of this process's control group if it has one, since the host's includes the kills of other users.
    fn count() -> Option<i64> {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let of_group = |line: &str| {
            let file = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => format!("/sys/fs/cgroup{group}/memory.events"),
                [_, "memory", group] => format!("/sys/fs/cgroup/memory{group}/memory.oom_control"),
                _ => return None,
            };
            fs::read_to_string(file).ok()?.lines().find_map(|it| it.strip_prefix("oom_kill ")?.parse().ok())
        };
        groups.lines().find_map(of_group).or_else(|| procfs::vmstat().ok()?.get("oom_kill").copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_that_hide_all_gpus_name_none() {
        assert_eq!(devices_in("2, GPU-ab,-1,3"), ["2", "GPU-ab"]);
        assert_eq!(["", "-1", "NoDevFiles"].map(|list| devices_in(list).len()), [0, 0, 0]);
    }
}
