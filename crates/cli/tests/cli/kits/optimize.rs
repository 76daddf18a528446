//! `oarsman optimize`, on one machine and on a cluster that loses its parts.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::support::{Sandbox, wait_until};

/// With its optimum as the upper bound, so that the plain loop's count of nodes is the only right one.
const LONG_SEARCH: [&str; 6] = ["optimize", "flowshop", "ta028.txt", "--json", "--upper-bound", "2200"];
const NODES: u64 = 12_869_908;

fn example(name: &str) -> String {
    format!("{}/../../examples/optimize/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// By Taillard's generator.
fn write_ta028(sandbox: &Sandbox) {
    let mut seed = 1748670931u64;
    let mut time = || {
        seed = seed * 16_807 % 0x7fff_ffff;
        format!(" {}", 1 + 99 * seed / 0x7fff_ffff)
    };
    let rows: String = (0..20).map(|_| (0..20).map(|_| time()).collect::<String>() + "\n").collect();
    sandbox.write("ta028.txt", format!("20 20\n{rows}"));
}

#[track_caller]
fn assert_exact(answer: &Value) {
    assert_eq!(
        [&answer["cost"], &answer["proved"], &answer["nodes"]],
        [&json!(2200), &json!(true), &json!(NODES)]
    );
}

fn has_been_split(sandbox: &Sandbox) -> bool {
    let jobs = sandbox.call(&["jobs", "--json"]).stdout;
    serde_json::from_str::<Value>(&jobs).is_ok_and(|job| job["total"].as_u64() > Some(1))
}

#[test]
fn a_matrix_gets_its_tour_and_its_files() {
    let sandbox = Sandbox::new();
    sandbox.write("trip.csv", "km,<a>,b,c\n<a>,,1.5,9\nb,9,,2\nc,3,9,\n");
    let answer =
        &sandbox.json(&["optimize", "tsp", "trip.csv", "--json", "--out", "trip.tour", "--svg", "trip.svg"])
            [0];
    assert_eq!(
        [&answer["cost"], &answer["proved"], &answer["solution"]],
        [&json!(6.5), &json!(true), &json!([1, 2, 3])]
    );
    assert_eq!(answer["names"], json!(["<a>", "b", "c"]));
    assert!(sandbox.read("trip.tour").ends_with("TOUR_SECTION\n1\n2\n3\n-1\nEOF\n"));
    assert!(sandbox.read("trip.svg").contains("&lt;a&gt;"));
    assert!(
        sandbox.ok(&["optimize", "tsp", "trip.csv", "--upper-bound", "6.4"]).contains("above 6.4, proved")
    );
    assert!(
        sandbox.ok(&["optimize", "tsp", "trip.csv", "--upper-bound", "6.5"]).contains("6.5, proved optimal")
    );
}

#[test]
fn one_city_and_one_job_are_solved_and_drawn() {
    let sandbox = Sandbox::new();
    for (kind, text, cost) in [("tsp", "0", 0), ("tsp", "0 2\n3 0", 5), ("flowshop", "1 2\n4\n5", 9)] {
        sandbox.write("tiny", text);
        assert_eq!(
            sandbox.json(&["optimize", kind, "tiny", "--json", "-o", "out", "--svg", "svg"])[0]["cost"],
            cost
        );
    }
    assert_eq!(sandbox.read("out"), "job,machine,start,end\n1,1,0,4\n1,2,4,9\n");
}

#[test]
fn a_wrong_call_changes_nothing() {
    let sandbox = Cluster::without_head();
    sandbox.write("cut.txt", "0 1 2\n3 0 4\n");
    sandbox.assert_fails(&["optimize", "tsp", "cut.txt"], 2, "cut.txt: line 2: the matrix ends");
    sandbox.assert_fails(&["optimize", "tsp", "absent"], 2, "absent: No such file");
    sandbox.assert_fails(&["optimize", "tsp", "cut.txt", "--svg", "./cut.txt"], 2, "it is the input");
    assert_eq!(sandbox.read("cut.txt"), "0 1 2\n3 0 4\n");
}

#[test]
fn an_interrupted_search_goes_on_and_counts_each_node_once() {
    let sandbox = Sandbox::new();
    write_ta028(&sandbox);
    let call = [&LONG_SEARCH[..], &["-j2"]].concat();
    let mut first = sandbox.start("first", sandbox.command(&call));
    wait_until("both slots work", || has_been_split(&sandbox));
    first.signal(Signal::INT);
    assert_eq!(first.exit_code(), Some(130));
    let so_far: Value = serde_json::from_str(&sandbox.read("first.out")).unwrap();
    assert!(so_far["proved"] == false && so_far["bound"].as_i64() < Some(2200), "{so_far}");

    let second = sandbox.call(&call);
    assert!(second.stderr.contains("going on with job"), "{second:?}");
    assert_exact(&serde_json::from_str(&second.stdout).unwrap());
    assert_eq!(sandbox.ok(&["jobs", "--json"]), "");
}

#[test]
fn a_cluster_loses_no_node_with_a_worker_a_relay_and_its_head() {
    let mut cluster = Cluster::serving(&[]);
    let (relay, doomed, _last) =
        (cluster.worker("relay", &["--relay"]), cluster.worker("a", &[]), cluster.worker("b", &[]));
    wait_until("the relay has its group", || {
        cluster.json(&["workers", "--json"]).iter().filter(|it| it["parent"] == "relay").count() == 2
    });
    for (kind, file) in [("tsp", "stations.tsp"), ("flowshop", "samples.txt")] {
        let [here, there] = [&[][..], &["--cluster"]].map(|place| {
            cluster.json(&[&["optimize", kind, &example(file), "--json"], place].concat()).remove(0)
        });
        assert!(
            here["cost"] == there["cost"] && there["proved"] == true && there["job"].is_string(),
            "{here} {there}"
        );
    }
    cluster.ok(&["clean", "--all"]);

    write_ta028(&cluster);
    let mut caller = cluster.start("caller", cluster.command(&[&LONG_SEARCH[..], &["--cluster"]].concat()));
    wait_until("the group shares the search", || has_been_split(&cluster));
    drop((doomed, relay));
    cluster.kill_head();
    cluster.serve(&[]);
    assert_eq!(caller.exit_code(), Some(0), "{}", cluster.read("caller.err"));
    assert_exact(&serde_json::from_str(&cluster.read("caller.out")).unwrap());
}
