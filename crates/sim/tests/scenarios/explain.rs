//! The reasons that `explain` gives for a wait.

use oarsman_model::client::{NewJob, Steering};
use oarsman_model::{Intake, Resources};
use oarsman_sim::{Cluster, Fault, Machine, Workload, secs, tasks};

use crate::support::*;

#[track_caller]
fn assert_reason(cluster: &mut Cluster, workload: Workload, reason: &str) {
    let job = cluster.submit(workload.lasting(secs(100)));
    cluster.run_for(secs(1));
    let explanation = cluster.explain(job);
    assert!(explanation.contains(reason), "{explanation}");
}

#[test]
fn workers_are_missing_or_unfit() {
    assert_reason(&mut Cluster::with_workers(0), tasks(1), "no worker is connected");
    let big = tasks(1).with(|spec| spec.request = Resources::cpus(8));
    assert_reason(
        &mut Cluster::with_workers(2),
        big,
        "w0, w1: can never fit a task, which needs 8 CPUs; it has 2",
    );
    let brief = Machine { time_limit: Some(secs(60)), ..Machine::with_cpus(1) };
    let long = tasks(1).with(|spec| spec.time_request = Some(secs(100)));
    assert_reason(&mut Cluster::with_machines([brief]), long, "w0: has too little wall time left");
    let mut cluster = Cluster::with_workers(1);
    cluster.steer(0, Steering::Disable);
    assert_reason(&mut cluster, tasks(1), "w0: is disabled");
    let broken = Machine { fails_setups: true, ..Machine::with_cpus(1) };
    let mut cluster = Cluster::with_machines([broken, Machine::with_cpus(1)]);
    assert_reason(&mut cluster, tasks(9).set_up_in(secs(0)), "w0: failed the job's set-up: exit status 1");
}

#[test]
fn the_job_holds_itself_back() {
    let mut cluster = Cluster::with_workers(2);
    assert_reason(&mut cluster, tasks(9).with(|spec| spec.max_workers = Some(1)), "has its --max-workers");
    assert_reason(&mut cluster, tasks(9).with(|spec| spec.max_running = Some(1)), "as its -j allows");
    assert_reason(&mut cluster, tasks(0).open(), "the job is open");
}

#[test]
fn a_job_without_its_first_inputs_is_not_called_open() {
    let mut cluster = Cluster::with_workers(1);
    let job = NewJob { intake: Intake::Loading, ..cluster.prepare(tasks(0).open()) };
    let job = cluster.submit_all(vec![job])[0];
    let explanation = cluster.explain(job);
    assert!(explanation.contains("still arriving") && !explanation.contains("sealed"), "{explanation}");
}

#[test]
fn other_jobs_are_ahead() {
    let mut cluster = workers_with_cpus([2]);
    let first = cluster.submit(tasks(1).lasting(secs(100)));
    assert_reason(
        &mut cluster,
        tasks(2).with(|spec| spec.after = vec![first]),
        "2 tasks are blocked by job 1",
    );
    assert_reason(
        &mut cluster,
        tasks(1).with(|spec| spec.request = Resources::cpus(2)),
        "w0: is busy with job 1",
    );
    assert_reason(&mut cluster, tasks(1), "w0: keeps its room free for a bigger task");
}

#[test]
fn many_busy_workers_share_a_line() {
    let mut cluster = workers_with_cpus([1; 6]);
    for _ in 0..6 {
        cluster.submit(tasks(1).lasting(secs(100)));
    }
    assert_reason(&mut cluster, tasks(1), "w0, w1, w2, w3 and 2 more: is busy with various jobs");
}

#[test]
fn a_fault_is_in_the_way() {
    let mut cluster = workers_with_cpus([1]);
    let job = cluster.submit(tasks(9).lasting(secs(2)));
    cluster.inject(Fault::FillDisk(secs(20)));
    cluster.run_for(secs(5));
    assert!(cluster.explain(job).contains("the ledger cannot be written"));
    cluster.inject(Fault::Partition(0, secs(60)));
    cluster.run_for(secs(6));
    let explanation = cluster.explain(job);
    assert!(explanation.contains("lent to w0, which has been silent for 6 s"), "{explanation}");
}
