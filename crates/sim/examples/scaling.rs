//! Times large workloads at two sizes, to show whether the cost of each job or task stays level.
//!
//! `cargo run --release -p oarsman-sim --example scaling`. The first lines time the head's core alone, and
//! `-- core` stops after them. The other times include the simulator's own work.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use oarsman_model::CostScale;
use oarsman_model::client::NewJob;
use oarsman_sim::{Cluster, Machine, Settings, Workload, millis, tasks};

/// What is counted, how to run so many of it, and the full size.
type Case = (&'static str, fn(u32), u32);

fn main() {
    println!(
        "{:6.2} s  for the head to order a million costed tasks",
        time_to_order(1_000_000).as_secs_f64()
    );
    let [few, many] = [10, 10_000].map(|workers| {
        let micros = time_per_lease(workers).as_secs_f64() * 1e6;
        println!("{micros:6.2} µs of the head's time for each lease, with {workers} workers");
        micros
    });
    println!("{:6.2} times as much", many / few);
    if std::env::args().any(|argument| argument == "core") {
        return;
    }

    let cases: [Case; 9] = [
        ("independent one-task jobs", |count| graph(count, |_, _| {}), 100_000),
        (
            "one-task jobs in a chain",
            |count| graph(count, |place, job| job.after.extend(place.checked_sub(1))),
            100_000,
        ),
        ("one-task jobs in a fan-in", fan_in, 100_000),
        (
            "one-task jobs in a fan-out",
            |count| graph(count, |place, job| job.after.extend((place > 0).then_some(0))),
            100_000,
        ),
        ("tasks in a range, of which a million run", first_million, 100_000_000),
        ("workers that share a million tasks", |count| finish(pool(count), short(1_000_000)), 200),
        ("workers that share 100,000 tasks, each retried", retried, 200),
        ("tasks that all fail, twice", |count| fail_and_reopen(count, 1), 1_000_000),
        ("tasks of which every other fails, twice", |count| fail_and_reopen(count, 2), 1_000_000),
    ];
    for (name, case, size) in cases {
        for size in [size / 10, size] {
            let start = Instant::now();
            case(size);
            println!("{:6.2} s  {size} {name}", start.elapsed().as_secs_f64());
        }
    }
}

fn timed() -> Cluster {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Cluster::new(Settings { is_audited: false, stopwatch: Some(|| START.elapsed()), ..Settings::default() })
}

/// From 1 s to 3 s, in no order.
fn scattered(count: u32) -> Workload {
    let workload = tasks(count).each(|index, task| {
        task.duration = millis(1000 + u64::from(index.wrapping_mul(2_654_435_761) % 2000))
    });
    workload.with_true_costs(CostScale::Relative)
}

fn time_to_order(count: u32) -> Duration {
    let mut cluster = timed();
    cluster.submit(scattered(count));
    cluster.effort().time
}

/// All that the head does for a whole job, heartbeats and results included.
fn time_per_lease(workers: u32) -> Duration {
    let mut cluster = timed();
    for _ in 0..workers {
        cluster.add_worker(Machine::with_cpus(4));
    }
    cluster.run_for(millis(100));
    let job = cluster.submit(scattered(400_000));
    while !cluster.progress(job).has_succeeded() {
        cluster.run_for(millis(100));
    }
    cluster.effort().time / cluster.effort().leases as u32
}

fn pool(workers: u32) -> Cluster {
    let mut cluster = Cluster::new(Settings { is_audited: false, ..Settings::default() });
    for _ in 0..workers {
        cluster.add_worker(Machine::with_cpus(8));
    }
    cluster
}

fn short(count: u32) -> Workload {
    tasks(count).lasting(millis(2))
}

fn finish(mut cluster: Cluster, workload: Workload) {
    let job = cluster.submit(workload);
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded() && cluster.lost_workers().is_empty());
}

fn graph(count: u32, connect: impl Fn(u32, &mut NewJob)) {
    let mut cluster = pool(4);
    let mut jobs = vec![cluster.prepare(short(1)); count as usize];
    (0..).zip(&mut jobs).for_each(|(place, job)| connect(place, job));
    let jobs = cluster.submit_all(jobs);
    cluster.run_until_idle();
    assert!(jobs.into_iter().all(|job| cluster.progress(job).has_succeeded()));
}

fn fan_in(count: u32) {
    graph(count, |place, job| job.after.extend(0..if place + 1 == count { place } else { 0 }));
}

fn first_million(count: u32) {
    let mut cluster = pool(4);
    let job = cluster.submit(short(count));
    cluster.run_until(|cluster| cluster.all_runs().len() >= 1_000_000);
    cluster.cancel(job, None);
    cluster.run_until_idle();
}

fn retried(workers: u32) {
    finish(
        pool(workers),
        short(100_000).each(|_, task| task.failing_attempts = 1).with(|spec| spec.retries = 1),
    );
}

fn fail_and_reopen(count: u32, every: u32) {
    let mut cluster = pool(4);
    let job = cluster.submit(
        short(count).each(move |index, task| task.failing_attempts = if index % every == 0 { 2 } else { 0 }),
    );
    cluster.run_until_idle();
    cluster.resume(job, true);
    cluster.run_until_idle();
    assert_eq!(cluster.progress(job).failed.len(), count / every);
}
