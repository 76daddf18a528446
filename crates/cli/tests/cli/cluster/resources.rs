//! Tasks that need more than a CPU, on unlike workers.

use super::harness::Cluster;
use crate::support::{BINARY, wait_until};

#[test]
fn a_task_waits_for_a_worker_that_fits_and_explain_says_why() {
    let cluster = Cluster::serving(&[]);
    let _small = cluster.worker("small", &["--mem", "1G", "--gpus", "0"]);
    let requests = [
        ("--cpus", "4", "4 CPUs"),
        ("--mem", "2G", "memory"),
        ("--gpus", "1", "GPU"),
        ("--resource", "licence=1", "1 licence"),
    ];
    let jobs = requests.map(|(option, amount, lack)| {
        let job = cluster.submit(&[option, amount, "--once", "true"]);
        let reasons = cluster.ok(&["explain", &job]);
        assert!(reasons.contains("small: can never fit") && reasons.contains(lack), "{reasons}");
        job
    });
    let _big = cluster.worker("big", &["-j", "4", "--mem", "2G", "--gpus", "1", "--resource", "licence=1"]);
    for job in jobs {
        cluster.ok(&["wait", &job]);
        assert_eq!(cluster.tasks(&job, "worker"), ["big"]);
    }
}

#[test]
fn halves_of_a_gpu_share_a_device() {
    let cluster = Cluster::serving(&[]);
    let mut oarsman = cluster.command(&[]);
    oarsman.env("CUDA_VISIBLE_DEVICES", "3,5");
    let _worker = cluster.worker_by(oarsman, "a", &["-j", "8"]);
    let task = ": {}; echo $CUDA_VISIBLE_DEVICES >> devices; until [ -e go ]; do sleep 0.05; done";
    let job = cluster.submit(&["--gpus", "0.5", "--range", "1..6", task]);
    wait_until("both GPUs are in use", || cluster.lines("devices").len() >= 4);
    cluster.await_reason(&job, "2 tasks are ready");
    let mut devices = cluster.lines("devices");
    devices.sort();
    assert_eq!(devices, ["3", "3", "5", "5"]);
    cluster.release(&job);
    assert_eq!(cluster.submit(&["--follow", "--once", "--gpus", "2", "echo $CUDA_VISIBLE_DEVICES"]), "3,5");
}

#[test]
fn a_named_resource_is_not_shared_between_jobs() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "4", "--resource", "licence=1"]);
    let task = ": {}; mkdir taken && sleep 0.02 && rmdir taken";
    let jobs = [(); 2].map(|()| cluster.submit(&["--resource", "licence=1", "--range", "1..10", task]));
    assert_eq!(cluster.call(&["wait", &jobs[0], &jobs[1]]).code, Some(0));
}

#[test]
fn small_tasks_do_not_starve_a_big_one() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "3"]);
    let endless = cluster.submit(&["--range", "1..100000000", ": {}; sleep 0.02"]);
    wait_until("it is under way", || cluster.json(&["status", "--json", &endless])[0]["succeeded"] != 0);
    assert_eq!(cluster.submit(&["--follow", "--once", "--cpus", "3", "echo $OMP_NUM_THREADS"]), "3");
}

/// A control group of version 1 below this process's own.
struct MemoryLimit(String);

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        wait_until("the group is empty", || {
            std::fs::read(format!("{}/cgroup.procs", self.0)).unwrap_or_default().is_empty()
        });
        drop(std::fs::remove_dir(&self.0));
    }
}

#[test]
fn an_out_of_memory_kill_is_named_and_the_retry_asks_for_more() {
    let cluster = Cluster::serving(&[]);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = groups.lines().find_map(|line| line.split_once(":memory:")).unwrap_or_default().1;
    let limit = MemoryLimit(format!("/sys/fs/cgroup/memory{own}/oarsman-test-{}", std::process::id()));
    let make = format!(
        "mkdir {0} && cd {0} && echo 100M > memory.limit_in_bytes && echo 0 > memory.swappiness",
        limit.0
    );
    if cluster.lacks("a memory control group of version 1", &make) {
        return;
    }
    let mut confined = cluster.shell(&format!(r#"echo $$ > {}/cgroup.procs; exec "$0" "$@""#, limit.0));
    confined.arg(BINARY);
    let _small = cluster.worker_by(confined, "small", &[]);
    let _big = cluster.worker("big", &["--mem", "1G"]);
    cluster.ok(&["worker", "disable", "big"]);
    let hog = "echo $OARSMAN_MEM >> asked; exec dd if=/dev/zero of=/dev/null bs=150M count=1";
    cluster.assert_fails(&["submit", "--wait", "--once", "--mem", "20M", hog], 1, "out of memory");

    let held = format!("until [ -e go ]; do echo 1 >> beats; sleep 0.05; done; {hog}");
    let job = cluster.submit(&["--once", "--mem", "20M", "--retries", "1", &held]);
    cluster.await_beat(1);
    cluster.ok(&["worker", "enable", "big"]);
    cluster.release(&job);
    assert_eq!(cluster.tasks(&job, "worker"), ["big"]);
    assert!(cluster.lines("asked")[2].parse::<u64>().unwrap() > 150 << 20);

    // The kills in the small worker's group say nothing about a task outside it.
    let killed = cluster.call(&["submit", "--wait", "--once", "--mem", "1G", "kill -9 $$"]);
    assert!(killed.code == Some(1) && !killed.stderr.contains("memory"), "{killed:?}");
}
