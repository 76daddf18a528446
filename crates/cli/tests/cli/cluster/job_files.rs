//! Graphs of jobs in TOML.

use std::fmt::Write;

use super::harness::Cluster;

#[test]
fn the_example_pipeline_counts_the_primes_below_4000() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "2"]);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/pipeline.toml");
    assert_eq!(cluster.submit(&["--wait", "--file", example]), "1\n2\n3");
    assert_eq!(cluster.read("primes/total"), "550\n");
}

#[test]
fn a_chain_written_backwards_runs_in_order_across_several_requests() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "2"]);
    let mut file = String::new();
    for link in (1..=1100).rev() {
        writeln!(file, "[[job]]\nname = 'link {link}'\ncommand = 'echo {link} >> order'").unwrap();
        if link > 1 {
            writeln!(file, "after = 'link {}'", link - 1).unwrap();
        }
    }
    cluster.write("chain.toml", file);
    let ids = cluster.submit(&["--file", "chain.toml"]);
    cluster.ok(&["wait", ids.lines().next().unwrap()]);
    assert_eq!(cluster.lines("order"), (1..=1100).map(|link| link.to_string()).collect::<Vec<_>>());
}

#[test]
fn lists_tables_and_defaults_become_options() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    let file = "[defaults]\nenv = { UNIT = 'kg' }\nidempotent = true\n\
                [[job]]\ncommand = 'echo {1}{2}$UNIT'\ninputs = [[1, 2], ['.10', '.20']]\n\
                idempotent = false\nat_most_once = true";
    cluster.write("jobs.toml", file);
    let job = cluster.submit(&["--wait", "--file", "jobs.toml"]);
    assert_eq!(cluster.ok(&["logs", &job]), "1.10kg\n1.20kg\n2.10kg\n2.20kg\n");
}

#[test]
fn a_mistake_is_named_and_nothing_is_submitted() {
    let cluster = Cluster::serving(&[]);
    for (mistake, message) in [
        ("retrys = 2", "job 2: there is no key `retrys`\n  help: did you mean `retries`?"),
        ("idempotnt = false", "did you mean `idempotent`?"),
        ("retries = false", "`retries` takes a value"),
        ("retries = 'many'", "invalid value 'many' for 'retries"),
        ("after = 'nobody'", "no job in the file has that name"),
        ("after = 99", "there is no job 99"),
        ("name = 'first'", "two jobs are named `first`"),
        ("name = 5", "the name 5 needs quotes"),
        ("name = 'loop'\nafter = 'loop'", "job `loop` waits for itself"),
        ("inputs = ['a', '::::', 'jobs.toml']", "`inputs` cannot hold `::::`"),
        ("send = 'missing'", "job 2: cannot send missing"),
        ("[defaults]\nname = 'all'", "`name` belongs in a [[job]]"),
        ("[[job]", "line 6"),
    ] {
        let file = format!("[[job]]\nname = 'first'\ncommand = 'true'\n[[job]]\ncommand = 'true'\n{mistake}");
        cluster.write("jobs.toml", file);
        cluster.assert_fails(&["submit", "--file", "jobs.toml"], 2, message);
    }
    cluster.assert_fails(&["submit", "--file", "jobs.toml", "--retries", "3"], 2, "cannot be used with");
    assert_eq!(cluster.ok(&["jobs", "--json"]), "");
}

#[test]
fn a_graph_whose_files_cannot_be_sent_leaves_no_job_waiting() {
    let cluster = Cluster::serving(&[]);
    let file = "[[job]]\ncommand = 'cat'\nsend = '{}'\ninputs = ['missing']\n\
                [[job]]\ncommand = 'true'\nsend = 'jobs.toml'";
    cluster.write("jobs.toml", file);
    cluster.assert_fails(&["submit", "--file", "jobs.toml"], 2, "were cancelled: cannot send missing");
    assert_eq!(cluster.json(&["status", "--json", "2"])[0]["state"], "cancelled");
}
