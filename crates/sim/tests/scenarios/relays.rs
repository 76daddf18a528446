//! The tree of relays: how it builds and mends itself, and what passes through it.

use std::collections::BTreeMap;

use oarsman_core::worker::Leave;
use oarsman_model::client::{Steering, WorkerState};
use oarsman_model::{Outcome, Resources};
use oarsman_sim::{Cluster, Fault, HostId, Machine, Settings, millis, secs, tasks};

fn host_named(name: &str) -> HostId {
    name[1..].parse().unwrap()
}

/// The children of each relay that has any, and those of the head under None.
fn tree(cluster: &mut Cluster) -> BTreeMap<Option<HostId>, Vec<HostId>> {
    let mut tree: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for worker in cluster.workers().into_iter().filter(|it| it.state.takes_work()) {
        tree.entry(worker.parent.as_deref().map(host_named)).or_default().push(host_named(&worker.name));
    }
    tree.values_mut().for_each(|children| children.sort());
    tree
}

/// Host 0 is a relay, and the others are below it. Their ranks rise with their numbers.
fn group_of(workers: i32) -> Cluster {
    let machine = |rank| Machine { rank, is_relay: rank == 0, ..Machine::with_cpus(2) };
    let mut cluster = Cluster::with_machines((0..=workers).map(machine));
    cluster.run_for(secs(2));
    assert_eq!(tree(&mut cluster)[&Some(0)].len(), workers as usize);
    cluster
}

fn grown(workers: usize, size: usize) -> Cluster {
    let mut cluster = Cluster::with_workers(workers);
    cluster.set_group_size(size);
    cluster.run_for(secs(15));
    cluster
}

/// A relay's own worker is one of its children too.
fn assert_within_size(cluster: &mut Cluster, size: usize, workers: usize) {
    let tree = tree(cluster);
    assert_eq!(tree.values().map(Vec::len).sum::<usize>(), workers, "{tree:?}");
    assert!(tree.iter().all(|(parent, it)| it.len() + usize::from(parent.is_some()) <= size), "{tree:?}");
}

#[test]
fn the_tree_grows_to_any_depth_and_then_rests() {
    let mut cluster = grown(60, 3);
    assert_within_size(&mut cluster, 3, 60);
    let before = tree(&mut cluster);
    cluster.run_for(secs(60));
    assert_eq!(tree(&mut cluster), before);

    let (job, start) = (cluster.submit(tasks(1200).lasting(secs(1))), cluster.now());
    cluster.run_until_idle();
    assert!(cluster.now() - start < millis(11_300), "{:?}", cluster.now() - start);
    assert_eq!(cluster.attempts(job), [1; 1200]);
}

#[test]
fn workers_move_into_the_tree_with_their_running_tasks() {
    let mut cluster = Cluster::with_workers(12);
    let job = cluster.submit(tasks(24).lasting(secs(60)));
    cluster.run_for(secs(1));
    cluster.set_group_size(3);
    cluster.run_for(secs(15));
    assert_within_size(&mut cluster, 3, 12);
    assert!(cluster.workers().iter().all(|worker| worker.running == 2));
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job), [1; 24]);
}

#[test]
fn the_tree_shrinks_as_workers_leave() {
    let mut cluster = grown(12, 4);
    (0..9).for_each(|host| cluster.inject(Fault::Dismiss(host, Leave::Drain)));
    cluster.run_for(secs(30));
    assert_eq!(tree(&mut cluster), [(None, vec![9, 10, 11])].into());
    assert!((0..12).all(|host| !cluster.has_relay(host)));
}

#[test]
fn each_site_has_relays_of_its_own() {
    let machine = |host: usize| Machine { group: Some(format!("site{}", host % 2)), ..Machine::with_cpus(1) };
    let mut cluster = Cluster::with_machines((0..20).map(machine));
    cluster.set_group_size(4);
    cluster.run_for(secs(10));
    let tree = tree(&mut cluster);
    assert_eq!(tree[&None].len(), 8);
    assert!(tree.iter().all(|(relay, it)| relay.is_none_or(|relay| it.iter().all(|it| it % 2 == relay % 2))));
}

#[test]
fn the_highest_ranked_orphan_succeeds_its_relay_and_no_other_task_reruns() {
    for kill in [Fault::KillWorker, Fault::KillMachine, |host| Fault::FreezeWorker(host, secs(600))] {
        let mut cluster = group_of(5);
        let job = cluster.submit(tasks(12).lasting(secs(100)));
        for (victim, successor) in [(0, 5), (5, 4)] {
            cluster.run_for(secs(5));
            cluster.inject(kill(victim));
            cluster.run_for(secs(8));
            let expected = [(None, vec![successor]), (Some(successor), (1..successor).collect())];
            assert_eq!(tree(&mut cluster), expected.into());
        }
        cluster.run_until(|cluster| cluster.progress(job).has_succeeded());
        assert_eq!(cluster.attempts(job).iter().sum::<u32>(), 12 + 4);
    }
}

#[test]
fn orphans_go_to_the_closest_living_ancestor() {
    let machine = |via, is_relay| Machine { via, is_relay, ..Machine::with_cpus(1) };
    let mut cluster = Cluster::with_machines([machine(None, true), machine(Some(0), true)]);
    cluster.run_for(secs(2));

    let leaf = cluster.add_worker(machine(Some(1), false));
    cluster.run_for(secs(2));
    assert_eq!(tree(&mut cluster), [(None, vec![0]), (Some(0), vec![1]), (Some(1), vec![leaf])].into());
    let job = cluster.submit(tasks(3).lasting(secs(30)));
    cluster.run_for(secs(1));
    cluster.inject(Fault::KillWorker(1));
    cluster.run_for(millis(350));
    assert_eq!(tree(&mut cluster), [(None, vec![0]), (Some(0), vec![leaf])].into());
    cluster.run_until_idle();
    assert_eq!(cluster.attempts(job).iter().sum::<u32>(), 4);
}

#[test]
fn a_relay_that_is_cut_off_makes_no_second_one() {
    let mut cluster = group_of(4);
    let job = cluster.submit(tasks(400).lasting(secs(1)));
    cluster.run_for(secs(2));
    cluster.inject(Fault::Partition(0, secs(20)));
    cluster.run_for(secs(10));
    assert_eq!(tree(&mut cluster), [(None, vec![4]), (Some(4), vec![1, 2, 3])].into());
    cluster.run_for(secs(25));
    assert_eq!(tree(&mut cluster), [(None, vec![0]), (Some(0), vec![1, 2, 3, 4])].into());
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded());
}

#[test]
fn the_tasks_of_a_killed_relay_wait_only_until_its_workers_have_turned_up() {
    let mut cluster = group_of(3);
    let job = cluster.submit(tasks(2000).lasting(millis(10)));
    cluster.run_for(secs(1));
    cluster.inject(Fault::KillWorker(0));
    let killed = cluster.now();
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded() && cluster.now() - killed < secs(4));
}

#[test]
fn a_new_head_adopts_what_runs_below_relays() {
    let faults = [
        Fault::KillHead { down: millis(100), is_power_loss: false },
        Fault::KillHead { down: secs(20), is_power_loss: true },
        Fault::Depose,
        Fault::RestartBroker(secs(3)),
    ];
    for fault in faults {
        let mut cluster = grown(12, 3);
        let job = cluster.submit(tasks(600).lasting(secs(2)));
        cluster.run_for(secs(5));
        cluster.inject(fault);
        cluster.run_until_idle();
        assert_eq!(cluster.attempts(job), [1; 600], "{fault:?}");
        assert_within_size(&mut cluster, 3, 12);
        assert_eq!(cluster.lost_workers(), [""; 0]);
    }
}

#[test]
fn a_worker_lost_below_a_relay_is_named_and_uses_no_retry() {
    let mut cluster = group_of(2);
    let job = cluster.submit(tasks(6).lasting(secs(20)));
    cluster.run_for(secs(1));
    cluster.inject(Fault::KillMachine(2));
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded());
    assert_eq!(cluster.lost_workers(), ["w2"]);
}

#[test]
fn a_task_that_kills_workers_is_found_below_a_relay() {
    let relay = Machine { is_relay: true, ..Machine::with_cpus(0) };
    let worker = Machine { restarts_after: Some(secs(1)), via: Some(0), ..Machine::with_cpus(4) };
    let mut cluster = Cluster::with_machines([relay, worker.clone(), worker]);
    let job = cluster.submit(tasks(16).lasting(secs(3)).each(|index, task| task.is_poison = index == 5));
    cluster.run_until_idle();
    assert_eq!(cluster.progress(job).failed.iter().collect::<Vec<_>>(), [5]);
}

#[test]
fn a_task_goes_only_where_one_worker_fits_it() {
    let mut cluster = group_of(3);
    let job = cluster.submit(tasks(2).with(|spec| spec.request = Resources::cpus(4)));
    cluster.run_for(secs(5));
    assert!(cluster.explain(job).contains("the relay on w0: can never fit a task"));
    cluster.add_worker(Machine::with_cpus(4));
    cluster.run_until_idle();
    assert!(cluster.runs(job).all(|run| run.host == 4 && run.outcome == Some(Outcome::SUCCESS)));
}

#[test]
fn a_task_stuck_in_a_crowded_group_moves_to_free_room() {
    let mut cluster = group_of(1);
    // One CPU stays free on each of the two workers.
    cluster.submit(tasks(4).each(|index, task| task.duration = secs(if index % 2 == 0 { 900 } else { 1 })));
    cluster.run_for(secs(3));
    let job = cluster.submit(tasks(1).with(|spec| spec.request = Resources::cpus(2)));
    cluster.run_for(secs(3));
    assert_eq!(cluster.attempts(job), [0]);
    cluster.add_worker(Machine { group: Some("apart".into()), ..Machine::with_cpus(2) });
    cluster.run_for(secs(3));
    assert_eq!(cluster.attempts(job), [1]);
}

#[test]
fn a_job_that_counts_its_workers_calls_them_to_the_head() {
    let mut cluster = group_of(4);
    let job = cluster.submit(tasks(40).lasting(secs(1)).with(|spec| spec.max_workers = Some(2)));
    let start = cluster.now();
    cluster.run_until_idle();
    assert!(cluster.progress(job).has_succeeded() && cluster.now() - start < secs(12));
    cluster.run_for(secs(3));
    assert_eq!(tree(&mut cluster)[&None], [0]);
}

#[test]
fn a_worker_below_a_relay_can_be_steered() {
    let mut cluster = group_of(2);
    cluster.steer(1, Steering::Disable);
    cluster.steer(2, Steering::Drain);
    let job = cluster.submit(tasks(8));
    cluster.run_until_idle();
    assert!(cluster.runs(job).all(|run| run.host == 0));
    assert_eq!(
        [1, 2].map(|host| cluster.worker_state(host)),
        [Some(WorkerState::Disabled), Some(WorkerState::Left)]
    );
}

#[test]
fn a_relay_grants_no_lease_past_its_own() {
    let mut cluster = group_of(1);
    let job = cluster.submit(tasks(3).lasting(secs(25)));
    cluster.run_for(secs(1));
    // Its own worker still hears it, and would be the twin of the second attempt.
    cluster.add_worker(Machine::with_cpus(2));
    cluster.inject(Fault::Partition(0, secs(20)));
    cluster.run_until_idle();
    assert!(cluster.attempts(job).contains(&2));
}

#[test]
fn a_worker_leaves_a_relay_whose_echoes_come_too_late() {
    for seed in 0..10 {
        let mut cluster = Cluster::new(Settings { seed, ..Settings::default() });
        cluster.add_worker(Machine { is_relay: true, ..Machine::with_cpus(0) });
        cluster.add_worker(Machine::with_cpus(1));
        cluster.run_for(secs(2));
        let job = cluster.submit(tasks(1).lasting(secs(40)));
        cluster.add_worker(Machine { group: Some("apart".into()), ..Machine::with_cpus(1) });
        cluster.run_for(secs(1));
        cluster.inject(Fault::Delay { host: 0, by_up_to: secs(8), lasting: secs(6) });
        cluster.run_until_idle();
        assert_eq!(cluster.attempts(job), [1], "seed {seed}");
    }
}

#[test]
fn a_relay_without_the_key_gets_no_children() {
    let impostor = Machine { is_relay: true, lacks_relay_key: true, ..Machine::with_cpus(1) };
    let mut cluster = Cluster::with_machines([impostor, Machine { via: Some(0), ..Machine::with_cpus(1) }]);
    cluster.run_for(secs(10));
    assert_eq!(tree(&mut cluster), [(None, vec![0, 1])].into());
}
