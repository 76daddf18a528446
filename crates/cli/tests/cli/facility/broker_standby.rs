//! Takeovers that workers and clients follow through the broker.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::broker_rig::Rabbit;
use super::postgres_rig::{COMMON, Facility, lacks_postgres};

#[test]
fn all_follow_a_killed_and_then_a_frozen_leader_and_nothing_reruns() {
    let Some(rabbit) = Rabbit::shared().filter(|_| !lacks_postgres()) else { return };
    // With heartbeats so rare, the broker keeps the frozen head's connection and goes on giving it calls.
    let (facility, url) = (Facility::on(COMMON), rabbit.url("engine") + "?heartbeat=600");
    let leader = facility.leader(&["--broker", &url]);
    let [high, _low] = [("high", "2"), ("low", "1")].map(|(name, rank)| {
        let head = facility.start_head(name, "state", &["--broker", &url, "--rank", rank]);
        facility.await_line(name, "standing by");
        head
    });
    facility.copy_credentials("state");
    let _workers = ["a", "b"].map(|name| facility.far_worker(name, &[]));
    let load = facility.load();
    // Returns how long workers and a client took to come, once it led.
    let await_takeover = |successor: &str| {
        facility.await_line(successor, "taking calls through the broker");
        let leading = Instant::now();
        facility.far(&["workers"]);
        facility.await_text(&format!("{successor}.err"), " connected with ", 2);
        let following = leading.elapsed();
        facility.await_results();
        following
    };

    drop(leader);
    assert!(await_takeover("high") < Duration::from_secs(3));
    assert!(!facility.read("low.err").contains("taking calls"));
    high.signal(Signal::STOP);
    assert!(await_takeover("low") < Duration::from_secs(3));
    high.signal(Signal::CONT);
    facility.await_line("high", "no longer leading");
    facility.far(&["submit", "--wait", "--priority", "1", "--once", "true"]);
    load.finish(&facility);
}
