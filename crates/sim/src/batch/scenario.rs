//! Makes up sites, jobs and the faults of batch systems from a seed, and plays them out.

use std::time::Duration;

use super::{Mishap, Queue};
use crate::random::Random;
use crate::{Cluster, Fault, Settings, millis, secs, tasks};

const MISHAPS: [Mishap; 8] = [
    Mishap::LateSubmission,
    Mishap::LostSubmission,
    Mishap::TemporaryRefusal,
    Mishap::PermanentRefusal,
    Mishap::FailedListing,
    Mishap::LostCancellation,
    Mishap::Stuck,
    Mishap::DeathAtStart,
];
const SITES: [&str; 3] = ["a", "b", "c"];
/// By then, what faults have left in the queues has come to light.
const SETTLING: Duration = secs(90);

/// Panics if a promise is broken. Returns the cluster at rest, with its jobs ended and its queues empty.
pub fn run_random_batch_scenario(seed: u64, is_traced: bool) -> Cluster {
    let mut random = Random::new(seed);
    let commit_time = millis(1)..=millis(random.pick(&[2, 300]));
    let settings = Settings { seed: random.bits(), commit_time, is_traced, ..Settings::default() };
    let sites = &SITES[..=random.below(SITES.len())];
    let queues: Vec<Queue> = sites.iter().map(|name| queue(name, &mut random)).collect();
    let most_nodes = queues[0].site.max_nodes;
    let mut cluster = Cluster::with_queues(settings, queues);
    submit(&mut cluster, most_nodes, &mut random);
    for _ in 0..random.number(3..=25) {
        if cluster.ledger.unended.is_empty() || random.percent(15) {
            submit(&mut cluster, most_nodes, &mut random);
        }
        strike(&mut cluster, random.pick(sites), &mut random);
        let longest_pause = millis(random.pick(&[50, 3000, 20_000]));
        cluster.run_for(random.up_to(longest_pause));
    }
    for _ in 0..2 {
        sites.iter().for_each(|site| cluster.mend(site));
        cluster.run_for(SETTLING);
    }
    cluster.run_until_released();
    // No task fails by itself, and none has a retry.
    for (job, stored) in &cluster.ledger.jobs {
        assert!(stored.progress.failed.is_empty(), "retries: job {job} paid for a fault of a site");
    }
    cluster.audit_aftermath();
    cluster
}

fn queue(name: &str, random: &mut Random) -> Queue {
    let mut queue = Queue::named(name).with(|site| {
        (site.cpus, site.max_jobs, site.max_nodes) =
            (random.number(1..=4), random.number(1..=4), random.number(1..=3));
        (site.max_time, site.weight) =
            (secs(random.pick(&[90, 200, 3600])), random.pick(&[0.5, 1.0, 1.0, 3.0]));
    });
    queue.nodes = queue.site.max_nodes * random.number(1..=4);
    queue.speed = random.pick(&[0.5, 1.0, 2.0]);
    queue.wait = secs(0)..=secs(random.pick(&[0, 10, 60]));
    queue.start_up = millis(10)..=secs(random.pick(&[1, 15]));
    queue.latency = millis(1)..=millis(random.pick(&[20, 3000]));
    queue
}

fn submit(cluster: &mut Cluster, most_nodes: u32, random: &mut Random) {
    let (longest, most) = random.pick(&[(millis(50), 60), (secs(5), 40), (secs(25), 12)]);
    let nodes = if random.percent(30) { random.number(1..=most_nodes) } else { 1 };
    let (seed, parent) = (random.bits(), cluster.ledger.jobs.keys().next_back().copied());
    let workload = tasks(random.number(1..=most / nodes))
        .each(move |index, task| task.duration = Random::new(seed ^ u64::from(index)).up_to(longest))
        .with(|spec| {
            spec.scheduling.nodes = nodes;
            spec.time_request = random.percent(30).then_some(longest);
            spec.max_running = random.percent(15).then(|| random.number(1..=3));
            spec.max_workers = random.percent(10).then(|| random.number(1..=2));
            spec.after.extend(parent.filter(|_| random.percent(20)));
        });
    cluster.submit(workload);
}

fn strike(cluster: &mut Cluster, site: &str, random: &mut Random) {
    let queued: Vec<usize> = cluster.queued_at(site).map(|(id, _)| id).collect();
    // Among the latest, which are likely to have workers still.
    let host = cluster.hosts.len().checked_sub(1 + random.below(4));
    let time = random.up_to(secs(15));
    match (random.below(10), host) {
        (0, _) => cluster.inject(Fault::KillHead { down: time, is_power_loss: random.percent(40) }),
        (1, _) => cluster.inject(random.pick(&[Fault::FillDisk(time), Fault::FreezeHead(time)])),
        (2 | 3, _) if !queued.is_empty() => cluster.cancel_batch_job(random.pick(&queued)),
        (4, Some(host)) => cluster.inject(random.pick(&[Fault::KillMachine(host), Fault::KillWorker(host)])),
        (5, Some(host)) => {
            cluster.inject(random.pick(&[Fault::Partition(host, time), Fault::ResetLink(host)]))
        }
        _ => cluster.foredoom(site, random.pick(&MISHAPS), 1 + random.below(3)),
    }
}
