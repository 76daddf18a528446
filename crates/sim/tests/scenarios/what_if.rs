//! Scenario files: those that ship, and bad ones.

use oarsman_sim::what_if::{Scenario, Trial};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/scenarios");
const SMALL: &str = "[[workers]]\ncount = 2\n[[job]]\nname = 'fit'\ntasks = 10\ntime = '10s'\n";

fn run(text: &str) -> Result<Vec<Trial>, String> {
    text.parse::<Scenario>()?.run()
}

/// On twelve workers alone, with a trial for each of its two policies.
fn thesis(name: &str) -> [Trial; 2] {
    let text = std::fs::read_to_string(format!("{EXAMPLES}/thesis-{name}.toml")).unwrap();
    run(&text.replace("[1, 2, 3, 4, 6, 8, 10, 12]", "12")).unwrap().try_into().unwrap()
}

#[test]
fn the_first_data_set_levels_off_at_three() {
    assert!(thesis("ds1").iter().all(|trial| (2.9..3.0).contains(&trial.speed_up)));
}

#[test]
fn ljf_keeps_all_workers_busy_for_equally_long_on_the_second() {
    let [fcfs, ljf] = thesis("ds2");
    assert!(ljf.imbalance < 0.01 && fcfs.imbalance > 0.05, "{} {}", ljf.imbalance, fcfs.imbalance);
}

#[test]
fn cr_comes_close_to_the_storage_bound_on_both() {
    for [ljf, cr] in ["both", "in-order"].map(thesis) {
        assert!(cr.bound > 7.8 && cr.speed_up > 0.98 * cr.bound && ljf.speed_up < 7.2, "{}", cr.speed_up);
    }
}

#[test]
fn the_other_examples_run_within_their_bounds() {
    let paths = std::fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| !path.file_name().unwrap().as_encoded_bytes().starts_with(b"thesis")) {
        for trial in run(&std::fs::read_to_string(&path).unwrap()).unwrap() {
            assert!((1.0..trial.bound).contains(&trial.speed_up), "{path:?}");
        }
    }
}

#[test]
fn a_lost_worker_wastes_what_it_was_running() {
    let trial = &run(&format!("{SMALL}[[failure]]\nat = 15\nof = 'worker'\nworker = 2")).unwrap()[0];
    assert_eq!((trial.wasted_attempts, trial.wasted_seconds.round(), trial.seconds.round()), (1, 5.0, 90.0));
}

#[test]
fn a_bad_scenario_is_refused_with_its_cause() {
    let loss = |worker| format!("[[failure]]\nat = 1\nof = 'machine'\nworker = {worker}\n");
    let cases = [
        (String::new(), "[[workers]] tables must be from 1"),
        (format!("policies = ['sjf']\n{SMALL}"), "no policy `sjf`"),
        (format!("policies = []\n{SMALL}"), "number of trials"),
        (format!("{SMALL}colour = 1"), "unknown field `colour`"),
        (format!("{SMALL}spread = nan"), "`spread` must be from 0 to 3"),
        (format!("{SMALL}cpus = 2"), "no worker has the CPUs"),
        (format!("{SMALL}reads = '1G'\nstorage = 'san'"), "no [[storage]] named `san`"),
        (format!("{SMALL}[[storage]]\nname = 'san'\nbandwidth = '0M/s'"), "bandwidth above zero"),
        (format!("{SMALL}{}", loss(3)), "`worker` must be from 1 to 2"),
        (format!("{SMALL}{}{}", loss(1), loss(2)), "no worker is left"),
        (SMALL.replace("count = 2", "count = 0"), "number of workers must be from 1"),
        (SMALL.replace("count = 2", "count = 99999"), "up to 10000"),
        (SMALL.replace("tasks = 10", "tasks = 4000000000"), "from 1 to 1000000"),
        (SMALL.replace("'10s'", "-1"), "write a time"),
        (SMALL.replace("'10s'", "'100years'"), "too large to simulate"),
    ];
    for (text, cause) in cases {
        let error = run(&text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
