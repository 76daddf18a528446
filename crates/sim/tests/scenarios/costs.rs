//! What estimates decide: order, wall-time fit, the size of leases and the time left.

use oarsman_model::client::{Answer, Command};
use oarsman_model::{CostScale, Estimates, Magnitude, PolicyName};
use oarsman_sim::{Cluster, Machine, Workload, millis, secs, tasks};

use crate::support::*;

/// It cannot take less than 5.5 s on 8 slots.
fn skewed() -> Workload {
    tasks(60).each(|index, task| task.duration = if index < 56 { millis(500) } else { secs(4) })
}

fn rising(count: u32) -> Workload {
    tasks(count)
        .each(|index, task| task.duration = secs(1 + u64::from(index)))
        .with_true_costs(CostScale::Relative)
}

fn time_on_eight_slots(workload: Workload) -> f64 {
    let mut cluster = local(Machine::with_cpus(8));
    let job = cluster.submit(workload);
    cluster.run_until_idle();
    span(&cluster, job)
}

#[test]
fn costs_bring_a_skewed_batch_to_its_bound() {
    assert!(time_on_eight_slots(skewed()) > 7.4);
    for scale in [CostScale::Relative, CostScale::Seconds] {
        assert!(time_on_eight_slots(skewed().with_true_costs(scale)) < 5.5 * 1.02);
    }
}

#[test]
fn a_sample_finds_the_long_tasks() {
    let costs = (0..200).map(|index| Magnitude::new((index % 40 == 39).into())).collect();
    let workload = tasks(200).each(|index, task| task.duration = millis(if index < 180 { 200 } else { 900 }));
    let mut cluster = local(Machine::with_cpus(2));
    let job = cluster.submit(workload.with_estimates(Estimates {
        costs,
        scale: CostScale::Sample,
        ..Estimates::default()
    }));
    cluster.run_until_idle();
    let order = order(&cluster, job);
    assert_eq!(order[..5], [39, 79, 119, 159, 199]);
    assert!(order[50..].iter().all(|&task| task < 180), "{order:?}");
}

#[test]
fn useless_costs_slow_nothing_down() {
    for cost in [0.0, -1.0, f64::NAN, 1e-30, 1e30] {
        for policy in [PolicyName::Ljf, PolicyName::Cr] {
            let estimates = Estimates {
                costs: vec![Magnitude::new(cost); 80],
                scale: CostScale::Seconds,
                ..Estimates::default()
            };
            let workload =
                tasks(80).sleeping().with_estimates(estimates).with(|spec| spec.scheduling.policy = policy);
            let time = time_on_eight_slots(workload);
            assert!(time < 11.6, "{time} s at a cost of {cost} under {policy}");
        }
    }
}

#[test]
fn auto_keeps_input_order_for_one_at_a_time_and_for_ordered_output() {
    let cases = [
        (rising(3), [2, 1, 0]),
        (rising(3).with(|spec| spec.max_running = Some(1)), [0, 1, 2]),
        (rising(3).with(|spec| spec.output.keep_order = true), [0, 1, 2]),
    ];
    for (workload, expected) in cases {
        let mut cluster = workers_with_cpus([1]);
        let job = cluster.submit(workload);
        cluster.run_until_idle();
        assert_eq!(order(&cluster, job), expected);
    }
}

#[test]
fn a_policy_switched_on_a_live_head_applies_at_once_and_survives_a_restart() {
    let mut cluster = workers_with_cpus([1]);
    let job = cluster.submit(rising(5));
    assert_explains(&mut cluster, job, "longest first (ljf)");
    cluster.demand(Command::SetPolicy { job: None, policy: PolicyName::Fcfs });
    cluster.restart_head();
    cluster.run_for(millis(5500));
    assert_explains(&mut cluster, job, "in input order (fcfs)");
    cluster.demand(Command::SetPolicy { job: Some(job), policy: PolicyName::Ljf });
    cluster.run_until_idle();
    assert_eq!(order(&cluster, job), [4, 0, 3, 2, 1]);
}

#[test]
fn a_worker_near_its_time_limit_gets_the_tasks_that_fit() {
    let brief = Machine { time_limit: Some(secs(60)), ..Machine::with_cpus(1) };
    let mut cluster = Cluster::with_machines([brief, Machine::with_cpus(1)]);
    let workload = tasks(6).each(|index, task| task.duration = secs(if index < 3 { 100 } else { 10 }));
    let job = cluster.submit(workload.with_true_costs(CostScale::Seconds));
    cluster.run_for(secs(35));
    assert_explains(&mut cluster, job, "w0: has too little wall time");
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1; 6]);
    assert!(cluster.runs(job).all(|run| (run.host == 0) == (run.attempt.task >= 3)));
}

#[test]
fn a_task_that_seems_too_long_goes_to_the_only_worker_with_its_memory() {
    let brief = Machine { time_limit: Some(secs(60)), ..Machine::offering(memory(8, 1)) };
    let mut cluster = Cluster::with_machines([brief, Machine::offering(memory(1, 1))]);
    let [costs, memory] = [1e6, 4e9].map(|value| vec![Magnitude::new(value)]);
    let job = cluster.submit(tasks(1).with_estimates(Estimates {
        costs,
        memory,
        scale: CostScale::Seconds,
        reads: Vec::new(),
    }));
    cluster.run_for(secs(2));
    assert_eq!(hosts(&cluster, job), [0]);
}

#[test]
fn cheap_tasks_are_lent_in_advance_and_costly_ones_singly() {
    let mut cluster = workers_with_cpus([1]);
    let workload =
        tasks(1003).each(|index, task| task.duration = if index < 3 { secs(1) } else { millis(1) });
    let job = cluster.submit(workload.with_true_costs(CostScale::Relative));
    let held = |cluster: &Cluster| cluster.progress(job).held.values().map(|held| held.len()).sum::<u32>();
    cluster.run_for(millis(1500));
    assert_eq!(held(&cluster), 1);
    cluster.run_for(secs(2));
    assert!(held(&cluster) > 30, "{}", held(&cluster));
}

#[test]
fn the_time_left_follows_the_costs() {
    let mut cluster = workers_with_cpus([2]);
    let job = cluster.submit(rising(20));
    cluster.run_for(secs(30));
    let Answer::Running { time_left: Some(left), .. } = cluster.demand(Command::Running(job)) else {
        panic!("no time left")
    };
    let foreseen = cluster.now() + left;
    cluster.run_until_idle();
    assert!(last_end(&cluster, job).abs_diff(foreseen) < secs(2), "{foreseen:?}");
}
