//! `--send` and `--fetch`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::harness::Cluster;
use crate::support::wait_until;

#[test]
fn a_program_and_its_inputs_travel_and_results_come_back() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &["-j", "2"]);
    let large: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    let inputs = [("large", &large[..]), ("with space", b"text"), ("empty", b"")];
    inputs.iter().for_each(|(name, content)| cluster.write(name, content));
    cluster.write("copy", "#!/bin/sh\nuntil [ -e \"$2\" ]; do sleep 0.05; done; mkdir -p out; cp \"$1\" out");
    fs::set_permissions(cluster.path("copy"), fs::Permissions::from_mode(0o755)).unwrap();
    let task = format!("./copy {{}} {}", cluster.path("go").display());
    let options = ["--send", "copy", "--send", "{}", "--fetch", "out/{}", &task, ":::"];
    let job = cluster.submit(&[&options[..], &inputs.map(|(name, _)| name)].concat());
    for name in ["copy", "large", "with space", "empty"] {
        fs::remove_file(cluster.path(name)).unwrap();
    }
    cluster.write("go", "");
    // The head has delivered them by the time the tasks show as done, with nobody waiting.
    wait_until("the tasks are done", || cluster.tasks(&job, "state") == ["succeeded"; 3]);
    for (name, content) in inputs {
        assert!(fs::read(cluster.path("out").join(name)).unwrap() == content, "{name}");
    }
}

#[test]
fn a_failed_task_brings_nothing_back_and_a_missing_result_fails() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    cluster.write("result", "old");
    let call = |task| ["submit", "--wait", "--once", "--fetch", "result", task];
    cluster.assert_fails(&call("echo half > result; exit 1"), 1, "exit status 1");
    cluster.assert_fails(&call("true"), 1, "cannot fetch result");
    assert_eq!(cluster.read("result"), "old");
}

#[test]
fn a_remote_client_gets_its_files_from_wait_and_only_once() {
    let cluster = Cluster::serving(&[]);
    let _worker = cluster.worker("a", &[]);
    for role in ["submitter", "admin"] {
        let connect = format!("--connect={role}.toml");
        cluster.ok(&["token", "create", role, "--role", role, "--out", &format!("{role}.toml")]);
        let job = cluster.submit(&[&connect, "--fetch", "{}", "echo new > {}", ":::", role]);
        wait_until("the task is done", || cluster.tasks(&job, "state") == ["succeeded"]);
        assert!(!cluster.path(role).exists());
        cluster.ok(&["fetch", &connect, &job, "--into", "copy"]);
        cluster.ok(&["wait", &connect, &job]);
        assert_eq!([cluster.read(role), cluster.read(&format!("copy/{role}"))], ["new\n"; 2]);
        cluster.write(role, "edited");
        cluster.ok(&["wait", &connect, &job]);
        assert_eq!(cluster.read(role), "edited");
    }
}

#[test]
fn paths_that_are_missing_or_outside_the_folder_are_refused() {
    let cluster = Cluster::serving(&[]);
    for option in ["--send", "--fetch"] {
        cluster.assert_fails(&["submit", "--once", option, "../up", "true"], 2, "inside the job's folder");
    }
    cluster.assert_fails(&["submit", "--send", "{}", "cat", ":::", "missing"], 2, "cannot send missing");
    assert_eq!(cluster.ok(&["jobs", "--json"]), "");
}
