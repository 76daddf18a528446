//! Wrong options are named, and wrong costs fail nothing.

use super::{ljf_order, report, words};
use crate::cluster::harness::Cluster;
use crate::support::Sandbox;

const ODD_COSTS: &str = "name,cost\na,1\nb,\nc,9\nd,-3\ne,0\nf,1e300\ng,abc\nh,5\ni,nan\nj,1e-300\n";

#[test]
fn a_wrong_option_is_named_and_nothing_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "name,hours\na,1\n");
    for (options, message) in [
        ("--policy sjf", "there is no policy `sjf`"),
        ("--cost col:hour", "there is no column `hour`\n  help: the columns are name, hours"),
        ("--cost col:hour --dry-run", "there is no column `hour`"),
        ("--reads col:0", "--reads: there is no column `0`"),
        ("--cost hours", "write col:hours"),
        ("--cost sizes", "there is no estimator `sizes`"),
        ("--cost -5", "--cost -5: write a time above zero"),
        ("--cost 2h --cost-unit 1s", "--cost-unit is for"),
        ("--cost sample --cost-unit 1s", "--cost-unit is for"),
        ("--reads 2", "it needs a unit"),
        ("--storage 67M", "write a name"),
        ("--storage san=0M/s", "above zero"),
        ("--storage san=1Gb/s", "in bytes"),
        ("--rate 0", "write a rate above zero"),
        ("--rate -1", "write a rate above zero"),
        ("--rate 1/0s", "write a rate above zero"),
    ] {
        let finished =
            sandbox.call(&[words("run --table t.csv"), words(options), vec!["touch ran {name}"]].concat());
        assert!(finished.code == Some(2) && finished.stderr.contains(message), "{options}: {finished:?}");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn tasks_without_a_usable_cost_go_among_the_usual_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", ODD_COSTS);
    assert_eq!(ljf_order(&sandbox, "--table t.csv --cost col:cost", ""), "f c b d e g h i a j");
    let warning = sandbox.call(&words("run --table t.csv --cost col:cost true {name}")).stderr;
    assert!(warning.contains("for 5 of 10 tasks, first for task 2"), "{warning}");
}

#[test]
fn wild_estimates_stall_no_job_on_a_worker_with_a_time_limit() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &["-j", "2", "--time-limit", "10m"]);
    cluster.write("t.csv", ODD_COSTS);
    for options in [
        "--cost col:cost",
        "--cost col:cost --cost-unit 1000d",
        "--cost col:cost --cost-unit 1ns",
        "--cost 1000d",
        "--cost size --policy cr",
        "--storage san=1B/s --reads col:cost",
        "--storage san=1000T/s --reads 1B --cost 1ns",
    ] {
        cluster.submit(&[words("--table t.csv"), words(options), vec!["true {name}"]].concat());
        crate::support::wait_until(options, || report(&cluster)["succeeded"] == 10);
    }
}

#[test]
fn only_a_stated_bandwidth_needs_to_know_what_tasks_read() {
    let sandbox = Sandbox::new();
    let stderr = |storage| sandbox.call(&["run", "-q", "--storage", storage, "true", ":::", "a", "b"]).stderr;
    assert_eq!(stderr("san"), "");
    assert!(stderr("san=1M/s").contains("say it with --reads"));
}
