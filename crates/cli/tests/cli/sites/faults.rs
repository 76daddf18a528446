//! Sites that refuse, workers that do not start, and a head that dies.

use super::rig::{HELD, login, needing, words};
use crate::cluster::harness::Cluster;
use crate::support::wait_until;

#[test]
fn a_permanent_refusal_pauses_the_site_in_the_schedulers_words() {
    let Some(mut cluster) = needing("slurm") else { return };
    cluster.add_site("near", "--via slurm -- --partition absent");
    cluster.serve(&[]);
    let job = cluster.submit(&words("--site near --once true"));
    cluster.await_reason(&job, "invalid partition specified: absent");
    let site = cluster.site("near");
    assert!(site["state"] == "paused" && site["note"].to_string().contains("invalid partition"), "{site}");
    cluster.add_site("near", "--via slurm");
    wait_until("the job succeeds", || cluster.tasks(&job, "state") == ["succeeded"]);
    cluster.ok(&words("site remove near"));
    wait_until("the queue is empty", || cluster.queue("slurm", "near").is_empty());
}

#[test]
fn a_run_ends_when_its_only_site_refuses() {
    let Some(cluster) = needing("slurm") else { return };
    cluster.add_site("near", "--via slurm -- --partition absent");
    cluster.assert_ends(cluster.start_run("--site near --once", "true"), 3);
    assert!(cluster.read("run.err").contains("invalid partition specified: absent"));
}

fn shows_last_words(cluster: &Cluster, via: &str) {
    cluster.write("broken", "#!/bin/sh\necho libfoo.so is missing >&2; exit 1\n");
    cluster.add_site("near", &format!("--via {via} --program {}", cluster.path("broken").display()));
    cluster.output_of("chmod +x broken");
    let run = cluster.start_run("--site near --once", "true");
    wait_until("its stderr is shown", || cluster.read("run.err").contains("libfoo.so is missing"));
    cluster.assert_ends(run, 3);
}

#[test]
fn a_worker_that_dies_at_its_start_has_its_stderr_shown() {
    shows_last_words(&Cluster::without_head(), "shell");
}

#[test]
fn a_batch_job_that_dies_at_its_start_has_its_stderr_shown() {
    let Some(cluster) = needing("slurm") else { return };
    shows_last_words(&cluster, "slurm");
}

#[test]
fn a_restarted_head_adopts_its_allocations() {
    let Some(mut cluster) = needing("slurm,sshd") else { return };
    cluster.add_site("far", &format!("--via slurm --cpus 2 --max-jobs 1 {}", login()));
    cluster.add_site("later", "--via slurm --max-jobs 1 -- --begin now+1hour");
    cluster.serve(&[]);
    let job = cluster.submit(&["--range", "1..6", HELD]);
    cluster.await_starts("far", 2);
    let queues =
        |cluster: &Cluster| [cluster.queue("slurm", "far"), cluster.queue("slurm", "later")].concat();
    wait_until("both sites have a batch job", || queues(&cluster).len() == 2);
    let before = queues(&cluster);
    cluster.kill_head();
    cluster.serve(&[]);
    cluster.await_log("connected");
    wait_until("both are known", || {
        cluster.site("far")["running"] == 1 && cluster.site("later")["pending"] == 1
    });
    assert_eq!(queues(&cluster), before);
    cluster.release(&job);
    assert_eq!(cluster.tasks(&job, "attempts"), [1; 6]);
    wait_until("what is not needed is given up", || queues(&cluster).is_empty());
}

#[test]
fn resuming_a_killed_run_cancels_what_it_left_in_the_queue() {
    let Some(cluster) = needing("slurm") else { return };
    cluster.add_site("near", "--via slurm --max-jobs 1");
    let run = cluster.start_run("--site near --range 1..1", HELD);
    cluster.await_starts("near", 1);
    drop(run);
    let resumed = cluster.start("run", cluster.command(&words("resume --listen 127.0.0.1:0")));
    cluster.await_starts("near", 2);
    cluster.write("go", "");
    cluster.assert_ends(resumed, 0);
    assert_eq!(cluster.queue("slurm", "near"), [""; 0]);
    assert_eq!(cluster.output_of("find near -name join.toml"), "");
}

/// Runs one task with `script` in place of sbatch. The script finds the real one in `$REAL`, and `$CALLS` is its own.
fn run_with_sbatch(cluster: &Cluster, script: &str) {
    cluster.add_site("near", "--via slurm --max-jobs 1");
    cluster.write("stand-in", format!("#!/bin/sh\n{script}\n"));
    cluster.output_of("mkdir bin && install stand-in bin/sbatch");
    let line = "export REAL=$(command -v sbatch) CALLS=$PWD/calls PATH=$PWD/bin:$PATH
        exec $OARSMAN run --listen 127.0.0.1:0 --site near --once true";
    cluster.assert_ends(cluster.start("run", cluster.shell(line)), 0);
    assert_eq!(cluster.queue("slurm", "near"), [""; 0]);
}

#[test]
fn a_submission_without_an_answer_is_found_in_the_queue_and_not_repeated() {
    let Some(cluster) = needing("slurm") else { return };
    run_with_sbatch(&cluster, r#"$REAL "$@" >> $CALLS"#);
    assert_eq!(cluster.lines("calls").len(), 1);
}

#[test]
fn a_temporary_refusal_is_tried_again() {
    let Some(cluster) = needing("slurm") else { return };
    let refuse = "touch $CALLS; echo sbatch: error: AssocMaxSubmitJobLimit >&2; exit 1";
    run_with_sbatch(&cluster, &format!(r#"[ -e $CALLS ] && exec $REAL "$@"; {refuse}"#));
    assert!(cluster.read("run.err").contains("AssocMaxSubmitJobLimit; trying again"));
}
