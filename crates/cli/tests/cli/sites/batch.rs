//! Jobs on real batch systems.

use rustix::process::Signal;

use super::rig::{HELD, login, needing, words};
use crate::cluster::harness::Cluster;
use crate::support::{is_alive, wait_until};

/// The job allows no retry, so it succeeds only if neither loss counts as one.
fn spreads_and_survives(cluster: &Cluster, far: &str, cancel: &str, brief: &str) {
    cluster.add_site("far", &format!("--via {far} --cpus 2 --max-jobs 1 {}", login()));
    cluster.add_site("brief", &format!("--via {brief} --cpus 2 --max-jobs 1 --max-time 25s"));
    let run = cluster.start_run("--site far --site brief --retries 0 --range 1..8", HELD);
    cluster.await_starts("far", 2);
    cluster.await_starts("brief", 2);
    let [id] = &cluster.queue(far, "far")[..] else { panic!("there should be one batch job") };
    cluster.output_of(&format!("{cancel} {id}"));
    cluster.await_starts("far", 4);
    cluster.await_starts("brief", 4);
    wait_until("the queue shows the next batch job", || cluster.queue(brief, "brief").len() == 1);
    cluster.write("go", "");
    cluster.assert_ends(run, 0);
    assert_eq!(cluster.json(&["status", "--json"])[0]["succeeded"], 8);
    assert_eq!([cluster.queue(far, "far"), cluster.queue(brief, "brief")].concat(), [""; 0]);
}

#[test]
fn a_job_spreads_over_slurm_and_grid_engine_and_survives_their_allocations() {
    let Some(cluster) = needing("slurm,sge,sshd") else { return };
    spreads_and_survives(&cluster, "slurm", "scancel", "sge");
}

#[test]
fn a_job_spreads_over_htcondor_sites_and_survives_their_allocations() {
    let Some(cluster) = needing("htcondor,sshd") else { return };
    spreads_and_survives(&cluster, "htcondor", "condor_rm", "htcondor");
}

#[test]
fn an_interrupted_run_leaves_the_queue_empty_and_resumes() {
    let Some(cluster) = needing("slurm") else { return };
    cluster.add_site("now", "--via slurm --cpus 2 --max-jobs 1");
    cluster.add_site("later", "--via slurm --max-jobs 1 -- --begin now+1hour");
    let run = cluster.start_run("--site now --site later --range 1..6", HELD);
    cluster.await_starts("now", 2);
    wait_until("a batch job is pending", || cluster.queue("slurm", "later").len() == 1);
    run.signal(Signal::INT);
    cluster.assert_ends(run, 130);
    assert_eq!([cluster.queue("slurm", "now"), cluster.queue("slurm", "later")].concat(), [""; 0]);
    cluster.write("go", "");
    cluster.assert_ends(cluster.start("run", cluster.command(&words("resume --listen 127.0.0.1:0"))), 0);
    assert_eq!(cluster.starts_at("now"), 8);
}

#[test]
fn a_shell_site_runs_a_job_and_keeps_no_worker_or_key() {
    let cluster = Cluster::without_head();
    cluster.add_site("here", "--via shell --cpus 2");
    let run = cluster.start_run("--site here -k --range 1..3", "echo $PPID > worker; echo {} $PLACE");
    cluster.assert_ends(run, 0);
    assert_eq!(cluster.read("run.out"), "1 here\n2 here\n3 here\n");
    wait_until("the worker is gone", || !is_alive(&cluster.read("worker")));
    assert_eq!(cluster.output_of("find here -name join.toml"), "");
}

#[test]
fn a_run_leaves_no_copy_of_the_program_in_the_state_folder() {
    let cluster = Cluster::without_head();
    cluster.ok(&words("site add here --via shell"));
    let copies = "find state -name 'oarsman-*'";
    cluster.assert_ends(cluster.start_run("--site here --once", copies), 0);
    assert_eq!(cluster.lines("run.out").len(), 1);
    assert_eq!(cluster.output_of(copies), "");
}

#[test]
fn a_tunnel_carries_the_link_where_the_head_cannot_be_dialled() {
    for via in ["slurm", "shell"] {
        let Some(cluster) = needing("slurm,sshd") else { return };
        cluster.add_site("far", &format!("--via {via} --tunnel {}", login()));
        let run = cluster.start_run("--site far --advertise 127.0.0.1:1 --range 1..1", "echo {} $PLACE");
        cluster.assert_ends(run, 0);
        assert_eq!(cluster.read("run.out"), "1 far\n");
    }
}

#[test]
fn a_task_of_two_nodes_gets_a_host_file_and_can_reach_both() {
    let Some(cluster) = needing("slurm") else { return };
    cluster.add_site("wide", "--via slurm --cpus 2 --max-nodes 2 --max-jobs 1");
    let task = "cp $OARSMAN_HOSTFILE hosts; echo {} $OARSMAN_NODES $OARSMAN_HOSTS
        srun -N2 -n2 --ntasks-per-node 1 printenv SLURMD_NODENAME > reached";
    cluster.assert_ends(cluster.start_run("--site wide --nodes 2 --range 1..1", task), 0);
    let (hosts, reached) = (cluster.lines("hosts"), cluster.lines("reached"));
    assert_eq!((hosts.len(), reached.len()), (2, 2));
    assert_ne!(reached[0], reached[1]);
    assert_eq!(cluster.read("run.out"), format!("1 2 {}\n", hosts.join(",")));
    assert_eq!(cluster.queue("slurm", "wide"), [""; 0]);
}

#[test]
fn many_short_tasks_share_a_few_batch_jobs() {
    let Some(cluster) = needing("slurm") else { return };
    cluster.add_site("near", "--via slurm --cpus 2");
    cluster.assert_ends(cluster.start_run("--site near --range 1..200", ": {}; echo $SLURM_JOB_ID"), 0);
    let mut ids = cluster.lines("run.out");
    assert_eq!(ids.len(), 200);
    ids.sort();
    ids.dedup();
    assert!(ids.len() <= 4 && !ids[0].is_empty(), "{ids:?}");
}
