//! Compares the allocator with the best possible split on the clusters of the JODIS paper.
//!
//! Arguments, if any, are the numbers of the trials to run.

use oarsman_sim::Trial;

const NO_WAITS: [u64; 5] = [0; 5];
const WAITS: [u64; 5] = [10, 30, 5, 120, 60];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let workloads =
        [(4, 100_000, 1.0), (4, 3_000, 100.0), (4, 600, 100.0), (5, 30_000, 100.0), (5, 1_000_000, 1.0)];
    let mut trials = Vec::new();
    for (sites, tasks, scale) in workloads {
        for waits in [NO_WAITS, WAITS] {
            for (is_known, is_weighted) in [(true, true), (false, true), (false, false)] {
                trials.push(Trial { sites, tasks, scale, is_known, is_weighted, waits });
            }
        }
    }
    for (number, trial) in (1..).zip(trials) {
        if chosen.is_empty() || chosen.contains(&u32::to_string(&number)) {
            let (best, (end, jobs)) = (trial.best_end().as_secs_f64(), trial.run());
            let (end, trial) = (end.as_secs_f64(), trial.to_string());
            let excess = 100.0 * (end / best - 1.0);
            println!(
                "{number:2} {trial:74} best {best:4.0} s, took {end:4.0} s ({excess:+5.1}%), {jobs} batch jobs"
            );
        }
    }
}
