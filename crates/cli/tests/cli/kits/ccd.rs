//! `oarsman ccd`, on generated nights. The kit's own tests and the Python ones check the science.

use rustix::process::Signal;

use crate::cluster::harness::Cluster;
use crate::support::{Sandbox, wait_until};

const KNOWN: &str = "--instrument night/camera.toml --catalog night/stars.csv";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Also the hidden ones.
fn files_in(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = sandbox.path(folder).read_dir().into_iter().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Gives the call that reduces so many copies of a generated frame.
fn many_frames(sandbox: &Sandbox, count: usize) -> String {
    sandbox.ok(&words("ccd generate --out night --size 256 --frames 1 --calibrations 0"));
    let names: Vec<_> = (0..count).map(|number| format!("{number}.fits")).collect();
    names
        .iter()
        .for_each(|name| std::fs::hard_link(sandbox.path("night/sky-1.fits"), sandbox.path(name)).unwrap());
    format!("ccd reduce {} {KNOWN} --json", names.join(" "))
}

#[test]
fn a_night_is_reduced_from_its_raw_frames() {
    let sandbox = Sandbox::new();
    sandbox.ok(&words("ccd generate --out night --size 256 --calibrations 3"));
    let mut masters = String::new();
    for kind in ["bias", "dark", "flat"] {
        let frames = [1, 2, 3].map(|number| format!("night/{kind}-{number}.fits")).join(" ");
        let call =
            format!("ccd combine {frames} --kind {kind} --out {kind}.fits --instrument night/camera.toml");
        assert_eq!(sandbox.json(&words(&format!("{call} {masters} --json")))[0]["frames"], 3);
        masters += &format!(" --{kind} {kind}.fits");
    }
    sandbox.write("cut.fits", &std::fs::read(sandbox.path("night/sky-2.fits")).unwrap()[..50_000]);
    let finished = sandbox
        .call(&words(&format!("ccd reduce cut.fits night/sky-1.fits --out out {masters} {KNOWN} --json")));
    assert!(
        finished.code == Some(1) && finished.stderr.contains("cut.fits: the file is truncated"),
        "{finished:?}"
    );
    let summary: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(summary["output"], "out/sky-1.fits");
    for (field, range) in [("sky", 770.0..830.0), ("sources", 100.0..180.0), ("zero_point", 24.9..25.05)] {
        assert!(range.contains(&summary[field].as_f64().unwrap()), "{summary}");
    }
    assert_eq!(files_in(&sandbox, "out"), ["sky-1.fits", "sky-1.png"]);
}

#[test]
fn a_wrong_call_harms_no_file() {
    let cluster = Cluster::without_head();
    cluster.ok(&words("ccd generate --out night --size 128 --calibrations 1 --masters"));
    std::os::unix::fs::symlink("night", cluster.path("link")).unwrap();
    std::fs::copy(cluster.path("night/sky-1.fits"), cluster.path("sky-1.fit")).unwrap();
    let before = files_in(&cluster, "night");
    for (call, message) in [
        ("reduce night/sky-1.fits --out link", "is an input"),
        ("reduce night/sky-1.fits --out new/../night", "is an input"),
        ("combine night/bias-1.fits --kind bias --out link/bias-1.fits", "is an input"),
        ("reduce night/sky-1.fits sky-1.fit --out out", "would both be written"),
        ("reduce night/sky-1.fits --out out --bias night/true-flat.fits", "was given as --bias"),
        ("reduce night/sky-1.fits --out out --flat night/stars.csv", "not a FITS file"),
        ("reduce night/sky-1.fits --out out --catalog night/stars.csv --band V", "no magnitudes `V`"),
        ("reduce sky-1.fit --out night", "a FITS file from elsewhere"),
        ("generate --out night", "is not empty"),
    ] {
        cluster.assert_fails(&words(&format!("ccd {call}")), 2, message);
    }
    assert_eq!(files_in(&cluster, "night"), before);
}

#[test]
fn an_interruption_leaves_no_partial_output() {
    let cluster = Cluster::serving(&[]);
    let call = many_frames(&cluster, 2) + " --out out --cluster";
    let mut client = cluster.start("client", cluster.command(&words(&call)));
    wait_until("the job is there", || !cluster.json(&["jobs", "--json"]).is_empty());
    assert_eq!(files_in(&cluster, "out").len(), 1);
    client.signal(Signal::INT);
    assert_eq!(client.exit_code(), Some(130));
    assert!(files_in(&cluster, "out").is_empty());
}

#[test]
fn a_cluster_that_loses_a_worker_and_gains_one_writes_the_same_files() {
    const FRAMES: usize = 40;
    let cluster = Cluster::serving(&[]);
    let call = many_frames(&cluster, FRAMES);
    let first = cluster.worker("first", &[]);
    let mut client = cluster.start("client", cluster.command(&words(&format!("{call} --out out --cluster"))));
    wait_until("a frame is done", || !cluster.lines("client.out").is_empty());
    drop(first);
    assert!(cluster.lines("client.out").len() < FRAMES);
    let _second = cluster.worker("second", &["-j", "2"]);
    assert_eq!(client.exit_code(), Some(0), "{}", cluster.read("client.err"));
    assert_eq!((cluster.lines("client.out").len(), files_in(&cluster, "out").len()), (FRAMES, 2 * FRAMES));

    cluster.ok(&words(&format!("{call} --out local")));
    for name in files_in(&cluster, "out") {
        let [served, local] =
            ["out", "local"].map(|folder| std::fs::read(cluster.path(folder).join(&name)).unwrap());
        assert!(served == local, "{name} differs");
    }
}
