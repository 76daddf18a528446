//! Adding, checking and previewing sites.

use super::rig::{login, needing, words};
use crate::cluster::harness::Cluster;
use crate::support::wait_until;

#[test]
fn sites_come_from_options_or_a_file() {
    let cluster = Cluster::without_head();
    cluster.ok(&words("site add one --via pbs --cpus 8 --max-time 2h -- -q long"));
    cluster.write(
        "more.toml",
        "[site.two]\nvia = 'lsf'\nssh = 'login'\nmax-jobs = 7\nnative = ['-q', 'long']\n",
    );
    cluster.ok(&words("site add --file more.toml"));
    let (one, two) = (cluster.site("one"), cluster.site("two"));
    assert!(one["via"] == "pbs" && one["cpus"] == 8 && one["max_seconds"] == 7200, "{one}");
    assert!(two["ssh"] == "login" && two["max_jobs"] == 7, "{two}");
    cluster.ok(&words("site pause one"));
    assert_eq!(cluster.site("one")["state"], "paused");
    cluster.assert_fails(&words("run --site one --once true"), 2, "it is paused");
    cluster.ok(&words("site resume one"));
    assert_eq!(cluster.site("one")["state"], "active");
    cluster.ok(&words("site remove one"));
    assert_eq!(cluster.ok(&words("site list")).lines().count(), 2);
}

#[test]
fn what_cannot_work_is_refused() {
    let cluster = Cluster::without_head();
    cluster.add_site("here", "--via shell --cpus 2");
    cluster.write("typo.toml", "[site.x]\nvia = 'slurm'\nmax_jobs = 2\n");
    for (line, message) in [
        ("site add x", "--via"),
        ("site add a/b --via slurm", "a name has"),
        ("site add x --via slurm --cpus 0", "cpus must be"),
        ("site add x --via slurm --max-time soon", "max-time"),
        ("site add x --via slurm --tunnel", "--ssh"),
        ("site add x --via sge --max-nodes 2", "several nodes"),
        ("site add x --via slurm -- --job-name=y", "lose track"),
        ("site add --file typo.toml", "max_jobs"),
        ("site add --file typo.toml --cpus 2", "cannot be used with"),
        ("site remove x", "the sites are here"),
        ("run --site x --once true", "there is no site `x`"),
        ("run --site here --cpus 3 --once true", "no site can run"),
        ("run --site here --nodes 2 --once true", "needs 2 nodes"),
        ("run --nodes 2 --once true", "--nodes needs"),
    ] {
        cluster.assert_fails(&words(line), 2, message);
    }
    assert_eq!(cluster.json(&words("site list --json")).len(), 1);
}

#[test]
fn a_dry_run_shows_the_plan_and_the_script() {
    let cluster = Cluster::without_head();
    cluster.add_site("big", "--via slurm --cpus 4 --max-jobs 3 -- --account=a;b");
    for verb in ["run", "submit"] {
        let line = format!("{verb} --dry-run --site big --time-request 10m --range 1..24 echo");
        let shown = cluster.call(&words(&line));
        assert_eq!(shown.stdout.lines().count(), 24, "{shown:?}");
        for part in
            ["24 tasks", "big: 3 allocations", "sbatch --nodes 1", "'--account=a;b'", " worker --join "]
        {
            assert!(shown.stderr.contains(part), "{part}: {shown:?}");
        }
    }
    assert!(!cluster.path("big").exists());
}

#[test]
fn a_check_names_the_step_that_fails() {
    let cluster = Cluster::without_head();
    cluster.add_site("good", "--via shell");
    cluster.add_site("bad", "--via shell --program /absent/oarsman");
    assert!(cluster.ok(&words("site check good")).contains("good: program: oarsman "));
    let checked = cluster.call(&words("site check"));
    assert!(checked.code == Some(3) && checked.stdout.contains("FAILED bad: program"), "{checked:?}");
}

#[test]
fn a_check_goes_through_the_login_host() {
    let Some(cluster) = needing("slurm,sshd") else { return };
    cluster.add_site("far", &format!("--via slurm --tunnel {}", login()));
    let steps: Vec<_> =
        cluster.json(&words("site check --json")).iter().map(|it| it["check"].clone()).collect();
    assert_eq!(steps, ["login", "batch commands", "folder", "program", "tunnel"]);
}

#[test]
fn a_served_head_follows_changes_to_its_sites() {
    let cluster = Cluster::serving(&[]);
    cluster.add_site("here", "--via shell");
    cluster.ok(&words("site pause here"));
    let job = cluster.submit(&["--site", "here", "--once", "echo $PLACE"]);
    cluster.await_reason(&job, "site here is paused");
    cluster.ok(&words("site resume here"));
    wait_until("the job succeeds", || cluster.tasks(&job, "state") == ["succeeded"]);
    assert_eq!(cluster.ok(&["logs", &job]), "here\n");
    cluster.ok(&words("site remove here"));
    wait_until("the site is gone", || cluster.site("here").is_null());
}
