//! Random scenarios. `OARSMAN_SEED=N` runs one of them with a trace, and `OARSMAN_SEEDS=N` so many.

use oarsman_sim::run_random_batch_scenario;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("seeds are numbers"))
}

#[test]
fn random_faults_of_batch_systems_break_no_promise() {
    if let Some(seed) = number_from("OARSMAN_SEED") {
        return drop(run_random_batch_scenario(seed, true));
    }
    let fails =
        |&seed: &u64| std::panic::catch_unwind(|| drop(run_random_batch_scenario(seed, false))).is_err();
    let failed: Vec<u64> = (0..number_from("OARSMAN_SEEDS").unwrap_or(20)).filter(fails).take(10).collect();
    assert_eq!(failed, [], "these seeds broke a promise");
}
