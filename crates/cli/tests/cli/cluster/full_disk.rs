//! A head whose ledger or backup is on a small disk that only it has mounted.

use super::harness::{Cluster, HELD};

/// Returns the file that fills the disk, or None if the test has to be skipped.
fn serve_with_small_disk(cluster: &mut Cluster, folder: &str, options: &str) -> Option<String> {
    if cluster.lacks("mount namespaces", "unshare --mount mount -t tmpfs disk .") {
        return None;
    }
    let serve = format!(
        r#"mount -t tmpfs -o size=4M disk {folder} && exec "$OARSMAN" serve --listen 127.0.0.1:0 {options}"#
    );
    cluster.serve_by(cluster.shell(&format!("mkdir -p {folder}; exec unshare --mount sh -c '{serve}'")));
    let head = cluster.head.as_ref().unwrap().0.id();
    Some(format!("/proc/{head}/root{}/ballast", cluster.path(folder).display()))
}

#[test]
fn a_full_backup_disk_holds_nothing_back_and_is_caught_up_with() {
    let mut cluster = Cluster::without_head();
    let Some(ballast) = serve_with_small_disk(&mut cluster, "backup", "--backup backup") else { return };
    let _worker = cluster.worker("a", &[]);
    std::fs::write(&ballast, vec![0; 8 << 20]).unwrap_err();
    cluster.submit(&["--wait", "--once", "seq 100000"]);
    cluster.await_log("the backup is behind from now on: its disk is full");
    std::fs::remove_file(ballast).unwrap();
    cluster.await_log("the backup is up to date again");
}

#[test]
fn a_full_disk_holds_results_back_until_there_is_room() {
    let mut cluster = Cluster::without_head();
    let Some(ballast) = serve_with_small_disk(&mut cluster, "state/head", "") else { return };
    let _worker = cluster.worker("a", &[]);
    let remote = |arguments: &[&'static str]| [&["--connect", "state/client.toml"], arguments].concat();
    cluster.ok(&remote(&["submit", "--once", HELD]));
    cluster.await_beat(1);

    std::fs::write(&ballast, vec![0; 8 << 20]).unwrap_err();
    cluster.write("go", "");
    cluster.await_log("disk is full");
    cluster.assert_fails(&remote(&["submit", "--once", "true"]), 3, "disk is full");
    assert_eq!(cluster.json(&remote(&["status", "--json", "1"]))[0]["succeeded"], 0);

    std::fs::remove_file(ballast).unwrap();
    cluster.ok(&remote(&["wait", "1"]));
    assert_eq!(cluster.ok(&remote(&["logs", "1"])), "attempt 1\n");
}
