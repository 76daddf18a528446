//! Where costs come from, and the order that each policy makes of them.

use super::{AWAIT_GO, NOTE, ljf_order, take_order, words};
use crate::cluster::harness::Cluster;
use crate::support::{Sandbox, wait_until};

const TABLE: &str = "name,cost\na,2\nb,30\nc,1\nd,7\n";

#[test]
fn files_cost_their_size_or_their_lines() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("folder")).unwrap();
    for (name, line, count) in
        [("small", "\n", 50), ("wide", "0123456789\n", 10), ("folder/a", "x", 80), ("folder/b", "x", 80)]
    {
        sandbox.write(name, line.repeat(count));
    }
    assert_eq!(ljf_order(&sandbox, "--cost size", "::: small wide folder"), "folder wide small");
    assert_eq!(ljf_order(&sandbox, "--cost lines", "::: wide small"), "small wide");
}

#[test]
fn a_value_may_be_the_cost() {
    let sandbox = Sandbox::new();
    assert_eq!(ljf_order(&sandbox, "--cost col:1 --range 1..4", ""), "4 3 2 1");
    assert_eq!(ljf_order(&sandbox, "--cost col:2", "::: a b c :::+ 90s 1h 2m"), "b c a");
}

#[test]
fn a_cost_column_is_read_as_spreadsheets_save_it() {
    let sandbox = Sandbox::new();
    for table in [
        "name,cost\na,2.125\nb,1500\nc,0.5\nd,30\n",
        "name,cost\na,2.125\nb,\"1,500\"\nc,0.5\nd,30\n",
        "\u{feff}name;cost\r\na;2,125\r\nb;1.500\r\nc;0,5\r\nd;30\r\n",
        "name\tcost\na\t2,125\nb\t1\u{a0}500\nc\t0,5\nd\t 30 \n",
    ] {
        sandbox.write("t.csv", table);
        assert_eq!(ljf_order(&sandbox, "--cost col:cost --table t.csv", ""), "b d a c", "{table}");
    }
}

#[test]
fn a_pipe_is_read_to_its_end_before_the_longest_starts() {
    let sandbox = Sandbox::new();
    let line = format!("(echo 1; echo 3; echo 2) | \"$OARSMAN\" run -j1 --policy ljf --cost col:1 '{NOTE}'");
    sandbox.program("sh").args(["-c", &line]).output().unwrap();
    assert_eq!(take_order(&sandbox), "3 2 1");
}

#[test]
fn a_sample_spread_over_the_inputs_runs_first() {
    assert_eq!(ljf_order(&Sandbox::new(), "--cost sample --range 1..9", ""), "1 5 9 2 3 4 6 7 8");
}

#[test]
fn a_resumed_run_keeps_its_costs() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", TABLE);
    assert_eq!(ljf_order(&sandbox, "--cost col:cost --table t.csv", ""), "b d a c");
    sandbox.call(&["resume", "--failed"]);
    assert_eq!(take_order(&sandbox), "b d a c");
}

#[test]
fn auto_puts_the_longest_first_unless_order_is_counted_on() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &[]);
    cluster.write("t.csv", TABLE);
    for (options, order) in [("", "b d a c"), ("-j1", "a b c d"), ("--policy fcfs", "a b c d")] {
        cluster.call(
            &[words("submit --wait --table t.csv --cost col:cost"), words(options), vec![NOTE]].concat(),
        );
        assert_eq!(take_order(&cluster), order, "{options}");
    }
}

#[test]
fn a_job_file_takes_the_scheduling_options() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &[]);
    cluster.write("t.csv", TABLE);
    let keys = "table = 't.csv'\ncost = 'col:cost'\ncost-unit = '1s'\npolicy = 'ljf'\nrate = 1000";
    cluster.write("jobs.toml", format!("[[job]]\ncommand = '{NOTE}'\n{keys}"));
    cluster.call(&words("submit --wait --file jobs.toml"));
    assert_eq!(take_order(&cluster), "b d a c");
}

#[test]
fn a_heads_policy_and_a_jobs_costs_outlast_a_restart() {
    let mut cluster = Cluster::serving(&[]);
    cluster.write("t.csv", TABLE);
    let job = cluster.submit(&["--table", "t.csv", "--cost", "col:cost", NOTE]);
    cluster.ok(&["policy", "fcfs"]);
    cluster.await_reason(&job, "in input order (fcfs)");
    cluster.kill_head();
    cluster.serve(&[]);
    assert_eq!(cluster.ok(&["policy"]), "fcfs\n");
    cluster.ok(&["policy", "ljf", "--job", &job]);
    let _worker = cluster.worker("w", &[]);
    cluster.call(&["wait", &job]);
    assert_eq!(take_order(&cluster), "b d a c");
}

#[test]
fn a_run_switches_its_policy_while_it_runs() {
    let sandbox = Sandbox::new();
    let task = format!("echo {{}} >> order; {AWAIT_GO}; false");
    let arguments = [words("run -j1 --cost col:1 --range 1..4"), vec![&task]].concat();
    let mut run = sandbox.start("run", sandbox.command(&arguments));
    wait_until("the first task runs", || sandbox.read("order") == "1\n");
    sandbox.ok(&words("policy ljf --job r1"));
    sandbox.write("go", "");
    run.exit_code();
    assert_eq!(take_order(&sandbox), "1 4 3 2");
}
