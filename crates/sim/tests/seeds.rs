//! Random scenarios. `OARSMAN_SEED=N` runs one of them with a trace.

use std::ops::Range;

use oarsman_sim::{Cluster, run_random_scenario};

const MOST_FAILURES_SHOWN: usize = 10;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

fn check(seeds: Range<u64>) {
    let fails = |&seed: &u64| {
        let has_failed = std::panic::catch_unwind(|| drop(run_random_scenario(seed, false))).is_err();
        if has_failed {
            eprintln!("seed {seed} failed; trace it with OARSMAN_SEED={seed}");
        }
        has_failed
    };
    let failed: Vec<u64> = seeds.filter(fails).take(MOST_FAILURES_SHOWN).collect();
    assert_eq!(failed, [], "these seeds broke a promise");
}

#[test]
fn random_scenarios_keep_the_promises() {
    match number_from("OARSMAN_SEED") {
        Some(seed) => drop(run_random_scenario(seed, true)),
        None => check(0..200),
    }
}

#[test]
#[ignore = "takes minutes; use a release build"]
fn many_random_scenarios_keep_the_promises() {
    check(0..number_from("OARSMAN_SEEDS").unwrap_or(100_000));
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let history = |cluster: Cluster| format!("{:?} {:?}", cluster.now(), cluster.all_runs());
    assert_eq!(history(run_random_scenario(7, false)), history(run_random_scenario(7, false)));
    assert_ne!(history(run_random_scenario(7, false)), history(run_random_scenario(8, false)));
}
