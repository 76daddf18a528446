//! What one run teaches the next.

use super::{take_order, words};
use crate::cluster::harness::Cluster;
use crate::support::{Sandbox, wait_until};

const TASK: &str = "echo {} >> order; [ {} != long ] || sleep 1";

fn first_started(sandbox: &Sandbox, call: &str, inputs: &str) -> String {
    sandbox.ok(&[words(call), vec![TASK, ":::"], words(inputs)].concat());
    words(&take_order(sandbox))[0].into()
}

fn files(sandbox: &Sandbox) -> Vec<std::path::PathBuf> {
    std::fs::read_dir(sandbox.path("state/history"))
        .into_iter()
        .flatten()
        .map(|it| it.unwrap().path())
        .collect()
}

#[test]
fn the_second_run_starts_with_the_input_that_took_longest() {
    let sandbox = Sandbox::new();
    let run = "run -j1 --policy ljf";
    assert_eq!(first_started(&sandbox, run, "a b long"), "a");
    assert_eq!(first_started(&sandbox, run, "new b a long c"), "long");
    assert_eq!(first_started(&sandbox, "run -j1 --policy ljf --cost none", "a b long"), "a");
}

#[test]
fn a_damaged_history_is_ignored_and_replaced() {
    let sandbox = Sandbox::new();
    let run = "run -j1 --policy ljf";
    first_started(&sandbox, run, "a b long");
    std::fs::write(&files(&sandbox)[0], [0xff; 40]).unwrap();
    assert_eq!(first_started(&sandbox, run, "a b long"), "a");
    assert_eq!(first_started(&sandbox, run, "a b long"), "long");
}

#[test]
fn a_served_job_teaches_the_next() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &[]);
    assert_eq!(first_started(&cluster, "submit --wait", "a b long"), "a");
    let is_whole = |path: &std::path::PathBuf| !path.file_name().unwrap().to_string_lossy().starts_with('.');
    wait_until("the head has written its history", || files(&cluster).iter().any(is_whole));
    assert_eq!(first_started(&cluster, "submit --wait", "a b long"), "long");
}
