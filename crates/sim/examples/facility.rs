//! How busy a large cluster stays when the head and the relays are charged the time that their cores really take.
//!
//! `cargo run --release -p oarsman-sim --example facility -- [WORKERS [SECONDS [GROUP_SIZE]]]`. Each worker has 128
//! slots, and tasks take 1 s, give or take a tenth. With 10,000 workers, a simulated second takes about 30 s and
//! 300 MB. A group size of 0 leaves all to the head.

use std::time::Duration;

use oarsman_model::Outcome;
use oarsman_sim::{Cluster, Fault, Machine, Settings, millis, secs, tasks};
use rustix::time::{ClockId, clock_gettime};

const SLOTS: u32 = 128;
const WARMING_UP: Duration = secs(2);
/// Of the nodes, each minute.
const FAILING: f64 = 0.01;

/// Unlike the wall clock, it stands still while other programs run.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is never negative")
}

fn main() {
    let number =
        |place, default| std::env::args().nth(place).map_or(default, |it| it.parse().expect("a number"));
    let (workers, seconds, group_size) = (number(1, 10_000), number(2, 6), number(3, 100));
    let settings =
        Settings { is_audited: false, stopwatch: Some(cpu_time), charge: 1.0, ..Settings::default() };
    let mut cluster = Cluster::new(settings);
    for _ in 0..workers {
        cluster.add_worker(Machine::with_cpus(SLOTS));
    }
    if group_size > 0 {
        cluster.set_group_size(group_size);
    }
    cluster.run_for(secs(6));
    let relays: Vec<usize> = (0..workers).filter(|&host| cluster.has_relay(host)).collect();
    println!("{workers} workers of {SLOTS} slots, {} of them relays", relays.len());

    cluster.submit(
        tasks(workers as u32 * SLOTS * (2 * seconds as u32 + 20))
            .each(|index, task| task.duration = Duration::from_micros(900_000 + scatter(index) % 200_000)),
    );
    cluster.run_for(WARMING_UP);
    let span = secs(seconds as u64);
    let calm = measure(&mut cluster, |cluster| cluster.run_for(span / 2));
    // They vanish without a word, and none comes back. The first is a relay, which is more than its share.
    let victims = (FAILING * workers as f64 * span.as_secs_f64() / 60.0).ceil() as u32;
    let failing = measure(&mut cluster, |cluster| {
        for place in 0..victims {
            let host = relays.first().copied().filter(|_| place == 0);
            cluster.inject(Fault::KillMachine(host.unwrap_or(scatter(place) as usize % workers)));
            cluster.run_for(span / victims);
        }
    });
    // The tasks under way must end before it is known which of them counted.
    cluster.run_for(millis(1100));
    for (name, (from, to, head, relay)) in [("without faults", calm), ("with failing nodes", failing)] {
        let useful = cluster.all_runs().iter().filter(|run| run.outcome == Some(Outcome::SUCCESS));
        let worked: Duration =
            useful.map(|run| run.ended.unwrap_or(to).min(to).saturating_sub(run.started.max(from))).sum();
        let share = |time: Duration, of: usize| 100.0 * time.div_duration_f64(to - from) / of.max(1) as f64;
        println!(
            "{name}: slots {:.1}% busy, the head's core {:.0}%, a relay's {:.0}%",
            share(worked, workers * SLOTS as usize),
            share(head, 1),
            share(relay, relays.len())
        );
    }
}

fn scatter(index: u32) -> u64 {
    u64::from(index.wrapping_mul(2_654_435_761))
}

/// When it began and ended, and the time that the head and all relays took.
fn measure(
    cluster: &mut Cluster,
    run: impl FnOnce(&mut Cluster),
) -> (Duration, Duration, Duration, Duration) {
    let (from, head, relays) = (cluster.now(), cluster.effort().time, cluster.relay_effort().time);
    run(cluster);
    (from, cluster.now(), cluster.effort().time - head, cluster.relay_effort().time - relays)
}
