//! A head and a worker in network namespaces of their own, joined by a link that can be cut.

use std::fs::read_link;
use std::process::Command;

use super::harness::Cluster;
use crate::support::{BINARY, Background, wait_until};

/// Lasts as long as a process is in it.
struct Namespace(Background);

impl Namespace {
    fn new(cluster: &Cluster) -> Self {
        let holder = cluster.start("holder", cluster.shell("exec unshare --net sleep 300"));
        let network = |process: &str| read_link(format!("/proc/{process}/ns/net")).unwrap();
        wait_until("the namespace is made", || network(&holder.0.id().to_string()) != network("self"));
        Self(holder)
    }

    fn command(&self, cluster: &Cluster, words: &[&str]) -> Command {
        let mut command = cluster.program("nsenter");
        command.args(["--net", "--target", &self.0.0.id().to_string()]).args(words);
        command
    }

    fn ip(&self, cluster: &Cluster, line: &str) {
        assert!(self.command(cluster, &["ip"]).args(line.split(' ')).status().unwrap().success(), "{line}");
    }
}

#[test]
fn a_cut_off_worker_pauses_its_task_before_it_starts_elsewhere() {
    let mut cluster = Cluster::without_head();
    if cluster.lacks("network namespaces", "command -v nsenter && unshare --net ip link add wire type veth") {
        return;
    }
    let (here, there) = (Namespace::new(&cluster), Namespace::new(&cluster));
    here.ip(&cluster, &format!("link add wire type veth peer name wire netns {}", there.0.0.id()));
    for (namespace, address) in [(&here, "192.0.2.1/24"), (&there, "192.0.2.2/24")] {
        for line in [&format!("address add {address} dev wire"), "link set wire up", "link set lo up"] {
            namespace.ip(&cluster, line);
        }
    }
    // With no address given, the worker has to find the one that works among all that the head has.
    cluster.serve_by(here.command(&cluster, &[BINARY, "serve"]));
    let _far = cluster.worker_by(there.command(&cluster, &[BINARY]), "far", &[]);
    let job = cluster.hold(&[]);
    let _near = cluster.worker_by(here.command(&cluster, &[BINARY]), "near", &[]);
    here.ip(&cluster, "link set wire down");
    cluster.await_beat(2);
    here.ip(&cluster, "link set wire up");
    cluster.await_end_of_processes(1);
    cluster.assert_taken_over(&job);
    cluster.await_worker("far", "idle");
}
