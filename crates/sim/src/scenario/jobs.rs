//! Makes up a job: what its tasks do, its settings, and what the head is told about its work.

use std::time::Duration;

use oarsman_model::{Amount, CostScale, Estimates, JobSpec, Magnitude, PolicyName, Repeats, Storage};

use super::{BANDWIDTH, GIB, Scenario};
use crate::random::Random;
use crate::{Task, Workload, millis, search, secs, tasks};

pub(super) const POLICIES: [PolicyName; 4] =
    [PolicyName::Auto, PolicyName::Fcfs, PolicyName::Ljf, PolicyName::Cr];

impl Scenario {
    pub(super) fn workload(&mut self) -> Workload {
        let random = &mut self.random;
        if random.percent(12) {
            let longest = secs(random.pick(&[1, 20, 60]));
            return search(random.up_to(longest)).with(|spec| {
                vary_settings(spec, longest, random);
                (spec.repeats, spec.timeout) = (Repeats::OneAtATime, None);
            });
        }
        let is_function = random.percent(30);
        let (longest, most) = if is_function && random.percent(60) {
            (Duration::from_micros(600), 150)
        } else {
            random.pick(&[
                (millis(10), 60),
                (millis(300), 40),
                (secs(4), 12),
                (secs(20), 6),
                (secs(20), 6),
                (secs(70), 2),
            ])
        };
        let mut rate = |chance, percent| if random.percent(chance) { percent } else { 0 };
        let (failing, hungry, talkative, slow) = (rate(40, 30), rate(15, 30), rate(10, 20), rate(20, 5));
        let poisonous = rate(if self.cluster.is_local() { 0 } else { 6 }, (200 / most).min(40));
        let seed = random.bits();
        let mut workload = tasks(random.number(0..=most)).each(move |index, task| {
            let mut random = Random::new(seed ^ u64::from(index) << 32);
            *task = Task {
                duration: random.up_to(longest) + if random.percent(slow) { secs(5) } else { secs(0) },
                memory: if random.percent(hungry) { 3 * GIB } else { 0 },
                failing_attempts: if random.percent(failing) { random.pick(&[1, 2, u32::MAX]) } else { 0 },
                reads: (random.up_to(longest / 4).as_secs_f64() * BANDWIDTH as f64) as u64,
                kills_runner: random.percent(50),
                is_poison: random.percent(poisonous),
                chunks: if random.percent(talkative) { random.pick(&[1, 3, 20]) } else { 0 },
                ignores_stop: random.percent(20),
            };
        });
        if is_function {
            workload = workload.of_a_function();
        }
        if random.percent(30) {
            workload = workload.reading_from(0);
        }
        if random.percent(30) {
            workload = workload.sleeping();
        }
        let estimates = wild_estimates(workload.count, random);
        workload = match random.below(4) {
            0 => workload.with_true_costs(random.pick(&[CostScale::Relative, CostScale::Seconds])),
            1 => workload.with_estimates(estimates),
            _ => workload,
        };
        if random.percent(15) {
            workload = workload.open();
        }
        if random.percent(20) {
            workload = workload.set_up_in(random.up_to(secs(2)));
        }
        workload.with(|spec| vary_settings(spec, longest, random))
    }
}

fn vary_settings(spec: &mut JobSpec, longest_task: Duration, random: &mut Random) {
    let amount = |text: &str| text.parse::<Amount>().expect("these are all amounts");
    spec.request.cpus = amount(random.pick(&["1", "1", "1", "1", "0.5", "2", "4"]));
    spec.request.memory = random.pick(&[0, GIB, GIB, 2 * GIB]);
    if random.percent(20) {
        spec.request.gpus = amount(random.pick(&["0.25", "0.4", "1", "2"]));
    }
    if random.percent(8) {
        spec.request.named.insert("licence".into(), Amount::ONE);
    }
    spec.repeats =
        random.pick(&[Repeats::OneAtATime, Repeats::OneAtATime, Repeats::Idempotent, Repeats::AtMostOnce]);
    spec.retries = random.pick(&[0, 0, 1, 3]);
    spec.priority = random.pick(&[0, 0, 0, -1, 1]);
    spec.timeout = random.percent(20).then(|| random.time(longest_task / 4..=longest_task));
    spec.time_request = random.percent(10).then_some(longest_task);
    spec.max_failures = random.percent(15).then(|| random.number(1..=3));
    spec.max_running = random.percent(25).then(|| random.number(1..=3));
    spec.max_workers = random.percent(15).then(|| random.number(1..=2));
    let scheduling = &mut spec.scheduling;
    scheduling.policy = if random.percent(30) { random.pick(&POLICIES) } else { PolicyName::Auto };
    scheduling.user = random.pick(&["", "ada", "bo"]).into();
    scheduling.start_interval = random.percent(10).then(|| random.up_to(longest_task / 2));
    scheduling.storage = random.percent(25).then(|| Storage {
        name: random.pick(&["san", "san", "nas"]).into(),
        bandwidth: random.pick(&[None, None, Some(BANDWIDTH), Some(0), Some(1), Some(u64::MAX)]),
    });
    spec.on_done = random.percent(20).then(|| b"notify".to_vec());
}

/// Each list may be missing, too short or too long, and each number useless or absurd.
pub(super) fn wild_estimates(count: u32, random: &mut Random) -> Estimates {
    let mut list = |chance, values: &[f64]| {
        let length =
            if random.percent(chance) { random.pick(&[count, count, count / 2, count + 5]) } else { 0 };
        let values = [(); 3].map(|()| random.pick(values));
        (0..length).map(|_| Magnitude::new(random.pick(&values))).collect()
    };
    let costs = list(80, &[0.0, -1.0, f64::NAN, 1e-30, 1e-4, 0.1, 1.0, 5.0, 1e4, 1e30]);
    let (reads, memory) = (list(50, &[0.0, 1.0, 1e5, 1e7, 1e30]), list(30, &[0.0, 1.0, 3e9, 1e10, 1e30]));
    Estimates {
        costs,
        scale: random.pick(&[CostScale::Relative, CostScale::Seconds, CostScale::Sample]),
        reads,
        memory,
    }
}
