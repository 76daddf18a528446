//! How much is asked for, where, for how long, and when it is given up.

use oarsman_model::Resources;
use oarsman_sim::{Cluster, Machine, Queue, Settings, Trial, millis, secs, tasks};

use crate::support::*;

fn brief(name: &str, seconds: u64) -> Queue {
    Queue::named(name).with(|site| site.max_time = secs(seconds))
}

#[test]
fn many_short_tasks_take_a_handful_of_batch_jobs_and_few_listings() {
    let queue = Queue::named("hpc").with(|site| (site.cpus, site.max_jobs) = (8, 100));
    let mut cluster = Cluster::with_queues(Settings { is_audited: false, ..Settings::default() }, [queue]);
    let job = cluster.submit(tasks(100_000).lasting(millis(10)));
    let first_start = start(&mut cluster, job);
    assert!(first_start - cluster.batch_jobs()[0].started.unwrap() < secs(1));
    cluster.run_until_released();
    assert!((2..=6).contains(&jobs_at(&cluster, "hpc")), "{:?}", sizes(&cluster));
    let listings = cluster.listings("hpc");
    assert!(listings.windows(2).all(|pair| pair[1] - pair[0] >= millis(990)), "{listings:?}");
    let count = listings.len();
    cluster.run_for(secs(100));
    assert_eq!(cluster.listings("hpc").len(), count);
}

#[test]
fn a_task_that_states_more_than_the_wall_time_gets_no_allocation() {
    let mut cluster = with_queues([brief("hpc", 1800)]);
    let job = cluster.submit(known(1, 3600));
    cluster.run_for(secs(60));
    assert_eq!(sizes(&cluster), []);
    assert_notice(&cluster, "a task needs 3600 s, and an allocation leaves it 1788 s");
    assert_explains(&mut cluster, job, "site hpc cannot run it");
}

#[test]
fn an_hour_long_task_causes_no_endless_half_hour_allocations() {
    let mut cluster = with_queues([brief("hpc", 1800)]);
    let job = cluster.submit(tasks(1).lasting(secs(3600)));
    cluster.run_for(secs(4000));
    assert!(cluster.queues_are_empty() && jobs_at(&cluster, "hpc") <= 2, "{:?}", cluster.batch_jobs());
    assert_notice(&cluster, "site hpc cannot run it: a task needs");
    assert!(cluster.progress(job).failed.is_empty());
}

#[test]
fn a_task_that_outlasts_one_site_moves_to_another() {
    let mut cluster = with_queues([brief("brief", 100), brief("long", 3600).with(|site| site.weight = 9.0)]);
    let job = cluster.submit(tasks(1).lasting(secs(200)));
    assert_succeeds(&mut cluster, job);
    assert!(jobs_at(&cluster, "brief") <= 2 && jobs_at(&cluster, "long") == 1, "{:?}", cluster.batch_jobs());
}

#[test]
fn a_task_that_only_just_fits_is_not_given_up_after_a_late_start() {
    let mut cluster = with_queues([brief("hpc", 300).with(|site| (site.cpus, site.max_jobs) = (1, 1))]);
    let job = cluster.submit(tasks(2).each(|index, task| task.duration = secs([15, 280][index as usize])));
    assert_succeeds(&mut cluster, job);
    assert_eq!(cluster.attempts(job), [1, 2]);
}

#[test]
fn workers_that_start_too_late_for_the_task_are_not_renewed_for_ever() {
    let mut cluster = with_queues([Queue { start_up: secs(30)..=secs(30), ..brief("hpc", 120) }]);
    cluster.submit(known(1, 100));
    cluster.run_for(secs(600));
    assert!(cluster.queues_are_empty() && sizes(&cluster).len() <= 4, "{:?}", cluster.batch_jobs());
    assert_notice(&cluster, "is paused: its workers could take none of the ready tasks");
}

#[test]
fn an_allocation_covers_the_time_request_of_tasks_that_proved_short() {
    let mut cluster = with_queues([brief("hpc", 7200)]);
    let job = cluster.submit(tasks(200).with(|spec| spec.time_request = Some(secs(3000))));
    start(&mut cluster, job);
    cluster.run_for(secs(2));
    let first_round = jobs_at(&cluster, "hpc");
    (0..first_round).for_each(|id| cluster.cancel_batch_job(id));
    assert_succeeds(&mut cluster, job);
    assert!(jobs_at(&cluster, "hpc") > first_round);
    assert!(cluster.batch_jobs().iter().all(|it| it.allocation.time > secs(3000)));
}

#[test]
fn a_serial_chain_keeps_one_worker() {
    let mut cluster = with_limits(10, 1);
    let mut chain: Vec<_> = (0..10).map(|_| cluster.prepare(tasks(1).lasting(secs(20)))).collect();
    (1..10).for_each(|place| chain[place].after.push(place as u32 - 1));
    cluster.submit_all(chain);
    cluster.run_until_released();
    assert_eq!(sizes(&cluster), [1]);
}

#[test]
fn a_jobs_caps_limit_its_allocations() {
    for workload in
        [known(40, 10).with(|it| it.max_running = Some(2)), known(40, 10).with(|it| it.max_workers = Some(1))]
    {
        let mut cluster = with_limits(10, 1);
        cluster.submit(workload);
        cluster.run_until_released();
        assert_eq!(sizes(&cluster), [1]);
    }
}

#[test]
fn free_workers_count() {
    let mut cluster = with_limits(10, 1);
    cluster.add_worker(Machine::with_cpus(4));
    cluster.run_for(secs(1));
    cluster.submit(known(6, 100));
    cluster.run_until_released();
    assert_eq!(sizes(&cluster), [1]);
}

#[test]
fn only_sites_that_fit_and_are_named_are_asked() {
    let large = |name| Queue::named(name).with(|site| site.cpus = 8);
    let mut cluster = with_queues([Queue::named("small"), large("named"), large("other")]);
    let sites = vec!["small".into(), "named".into()];
    cluster.submit(
        known(3, 60).with(|spec| (spec.request, spec.scheduling.sites) = (Resources::cpus(8), sites)),
    );
    cluster.run_until_released();
    assert_eq!(["small", "named", "other"].map(|site| jobs_at(&cluster, site)), [0, 3, 0]);
}

#[test]
fn the_smaller_weight_is_preferred() {
    for (weight, expected) in [(2.0, [0, 4]), (0.5, [4, 0])] {
        let mut cluster =
            with_queues([Queue::named("a").with(|site| site.weight = weight), Queue::named("b")]);
        cluster.submit(known(8, 60));
        cluster.run_until_released();
        assert_eq!(["a", "b"].map(|site| jobs_at(&cluster, site)), expected);
    }
}

#[test]
fn a_long_queue_is_left_and_then_avoided() {
    let mut cluster = with_queues([Queue::named("a").waiting(secs(5000)), Queue::named("b")]);
    cluster.submit(known(4, 60));
    cluster.run_until_released();
    assert!(cluster.now() < secs(120), "{:?}", cluster.now());
    assert_eq!(["a", "b"].map(|site| jobs_at(&cluster, site)), [2, 2]);
    cluster.submit(known(4, 60));
    cluster.run_until_released();
    assert_eq!(["a", "b"].map(|site| jobs_at(&cluster, site)), [2, 4]);
}

#[test]
fn allocations_have_several_nodes_only_where_jobs_are_capped() {
    for (max_jobs, expected) in [(2, vec![3, 3]), (10, vec![1; 6])] {
        let mut cluster = with_limits(max_jobs, 8);
        cluster.submit(known(12, 60));
        cluster.run_until_released();
        assert_eq!(sizes(&cluster), expected);
    }
}

#[test]
fn pending_allocations_are_cancelled_as_the_work_shrinks() {
    let mut cluster = with_queues([Queue::named("hpc").waiting(secs(1000))]);
    let job = cluster.submit(known(10, 600));
    cluster.run_for(secs(20));
    cluster.cancel(job, Some(0..8));
    cluster.run_for(secs(15));
    let are_pending: Vec<bool> = cluster.batch_jobs().iter().map(|it| it.ended.is_none()).collect();
    assert_eq!(are_pending, [true, false, false, false, false]);
    cluster.cancel(job, None);
    cluster.run_for(secs(15));
    assert!(cluster.queues_are_empty());
}

#[test]
fn idle_allocations_are_released_while_a_long_task_goes_on() {
    let mut cluster = with_limits(10, 1);
    let job =
        cluster.submit(known(8, 40).each(|index, task| task.duration *= if index == 0 { 5 } else { 1 }));
    cluster.run_for(secs(65));
    assert_eq!(cluster.batch_jobs().iter().filter(|it| it.ended.is_some()).count(), 3);
    assert_succeeds(&mut cluster, job);
    assert_eq!(cluster.attempts(job), [1; 8]);
}

#[test]
fn a_slow_site_leaves_the_last_tasks_to_others() {
    let queue = |name, speed| Queue { speed, ..Queue::named(name).with(|site| site.max_jobs = 1) };
    let mut cluster = with_queues([queue("fast", 1.0), queue("slow", 0.1)]);
    cluster.submit(known(26, 10));
    cluster.run_until_idle();
    assert!(cluster.now() < secs(135), "{:?}", cluster.now());
}

#[test]
fn explain_gives_the_allocators_reasoning() {
    let mut cluster = with_queues([Queue::named("hpc").waiting(secs(100)), brief("debug", 60)]);
    let job = cluster.submit(known(4, 300));
    cluster.run_for(secs(20));
    assert_explains(&mut cluster, job, "site debug cannot run it: a task needs 300 s");
    assert_explains(&mut cluster, job, "site hpc: 0 running and 2 pending (Priority) of at most 10");
    assert_explains(&mut cluster, job, "at 300.000 s a task, the ready ones should be done in 310 s");
    let unknown = cluster.submit(tasks(1));
    assert_explains(&mut cluster, unknown, "--time-request or --cost would tell");
}

#[test]
fn the_end_is_within_a_tenth_of_the_best_split_on_the_jodis_clusters() {
    let long = Trial { sites: 4, tasks: 600, scale: 100.0, is_known: true, is_weighted: true, waits: [0; 5] };
    let unknown = Trial { is_known: false, waits: [10, 30, 5, 120, 60], ..long };
    let short = Trial { tasks: 15_000, scale: 1.0, ..long };
    for trial in [long, unknown, short] {
        let ((end, _), best) = (trial.run(), trial.best_end());
        assert!(best <= end && end <= best.mul_f64(1.1), "{trial}: {end:?}, where {best:?} is possible");
    }
}

#[test]
fn all_allocations_together_keep_within_the_total_of_nodes() {
    let limits = |site: &mut oarsman_model::site::Site| {
        (site.max_jobs, site.max_nodes, site.total_nodes) = (2, 4, Some(5))
    };
    let mut cluster = with_queues([Queue::named("hpc").with(limits)]);
    let job = cluster.submit(known(200, 60));
    start(&mut cluster, job);
    cluster.run_for(secs(60));
    assert_eq!(sizes(&cluster), [3, 2]);
}
