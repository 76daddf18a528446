//! Caps from storage and from the start rate.

use super::{AWAIT_GO, report, words};
use crate::cluster::harness::Cluster;
use crate::support::wait_until;

/// A task reads for 10 s of its 20, so two keep the storage busy, and a third is spare.
const HEAVY: &str = "--range 1..8 --storage san=100M/s --reads 1000M --cost 10s";

fn running(cluster: &Cluster, job: &str) -> u64 {
    cluster.json(&["status", "--json", job])[0]["running"].as_u64().unwrap()
}

#[test]
fn a_job_gets_what_its_storage_can_feed_and_another_gets_the_rest() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &["-j", "8"]);
    let task = format!(": {{}}; {AWAIT_GO}");
    let heavy = cluster.submit(&[words(HEAVY), vec![&task]].concat());
    cluster.await_reason(&heavy, "its storage can feed only 3 at once at the stated");
    let light = cluster.submit(&["--range", "1..8", &task]);
    wait_until("all slots are taken", || (running(&cluster, &heavy), running(&cluster, &light)) == (3, 5));
    cluster.ok(&["cancel", &light]);
    cluster.ok(&["policy", "ljf"]);
    wait_until("the cap is lifted", || running(&cluster, &heavy) == 8);
    cluster.release(&heavy);
}

#[test]
fn a_job_of_unknown_times_probes_its_storage_with_one_task() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("w", &["-j", "4"]);
    let job = cluster.submit(&["--range", "1..4", "--storage", "san", &format!(": {{}}; {AWAIT_GO}")]);
    cluster.await_reason(&job, "its first task runs alone");
    cluster.release(&job);
}

#[test]
fn the_start_rate_holds_across_workers() {
    let cluster = Cluster::serving(&[]);
    let _workers = ["a", "b"].map(|name| cluster.worker(name, &["-j", "2"]));
    let job = cluster.submit(&words("--rate 1/h --range 1..4 true"));
    wait_until("the first task has run", || report(&cluster)["succeeded"] == 1);
    cluster.await_reason(&job, "as often as its --rate allows");
    assert_eq!(cluster.tasks(&job, "state"), ["succeeded", "waiting", "waiting", "waiting"]);
}
