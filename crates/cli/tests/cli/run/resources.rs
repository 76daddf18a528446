//! Requests decide how many tasks run together, and set their variables.

use super::{sh, sorted_lines};
use crate::support::Sandbox;

/// Fails if another task is in it at the same time.
const ALONE: &str = "'mkdir busy && sleep 0.05 && rmdir busy && echo {%}'";

#[test]
fn a_scarce_resource_keeps_tasks_apart() {
    for call in [
        "oarsman run -j1",
        "SLURM_CPUS_PER_TASK=1 oarsman run",
        "SLURM_MEM_PER_NODE=100 oarsman run -j4 --mem 60M",
        "CUDA_VISIBLE_DEVICES=0 oarsman run -j4 --gpus 1",
        "oarsman run -j4 --resource licence=2 --offer licence=3",
    ] {
        assert_eq!(
            sh(&Sandbox::new(), &format!("{call} {ALONE} ::: 1 2 3")).expect(0, ""),
            "1\n1\n1\n",
            "{call}"
        );
    }
}

#[test]
fn fractions_share_out_the_granted_gpus() {
    let task = "touch in/{}; until [ $(ls in | wc -l) = 4 ]; do sleep 0.02; done; echo $CUDA_VISIBLE_DEVICES";
    let call = format!(
        "mkdir in; CUDA_VISIBLE_DEVICES=3,5 oarsman run -j8 --timeout 1m --gpus 0.5 '{task}' ::: a b c d"
    );
    assert_eq!(sorted_lines(sh(&Sandbox::new(), &call).expect(0, "")), ["3", "3", "5", "5"]);
}

#[test]
fn only_stated_cpus_override_the_callers_thread_counts() {
    let call = |options| {
        let task = "'echo $OMP_NUM_THREADS $MKL_NUM_THREADS $OARSMAN_CPUS $OARSMAN_MEM {}' ::: .";
        let line = format!("unset MKL_NUM_THREADS; NSLOTS=1 OMP_NUM_THREADS=7 oarsman run {options} {task}");
        sh(&Sandbox::new(), &line).stdout
    };
    assert_eq!([call(""), call("--cpus 0.5 --mem 1M")], ["7 1 1 .\n", "1 1 0.5 1048576 .\n"]);
}

#[test]
fn resume_remembers_the_offer() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run --resource licence=1 --offer licence=1 cat ::: a").expect(1, "1 failed");
    sandbox.write("a", "A");
    sandbox.call(&["resume", "--failed", "--offer", "licence=0"]).expect(2, "can never run");
    assert_eq!(sandbox.ok(&["resume", "--failed"]), "A");
}

#[test]
fn time_and_peak_memory_are_recorded() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["run", "dd if=/dev/zero of=/dev/null count=1 bs={}", ":::", "64M"]);
    let task = &sandbox.json(&["tasks", "--json"])[0];
    assert!(task["peak_memory"].as_u64() > Some(64 << 20), "{task}");
    assert!(task["seconds"].as_f64() > Some(0.0) && task["cpu_seconds"].as_f64() > Some(0.0), "{task}");
}
