//! Connections and tunnels.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use oarsman_model::site::{Errand, News, Trouble, Via};
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Rig, list, until, variable};

fn tunnelled(via: Via, services: &[&str]) -> Option<(Rig, TcpListener)> {
    let mut rig = Rig::new(via, services)?.noting_its_connection();
    let head = TcpListener::bind("127.0.0.1:0").unwrap();
    (rig.site.access.tunnel, rig.head.port) = (true, head.local_addr().unwrap().port());
    Some((rig, head))
}

/// Talks to the head as a worker would, and returns the address that it dialled.
fn call(rig: &Rig, head: &TcpListener) -> String {
    let address = fs::read_to_string(rig.join_file()).unwrap().split(' ').nth(1).unwrap().to_owned();
    let mut worker = TcpStream::connect(&address).unwrap();
    head.set_nonblocking(true).unwrap();
    let (mut link, _) = until("the call arrives", || head.accept().ok());
    let mut heard = [0; 4];
    for end in [&worker, &link] {
        end.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    }
    worker.write_all(b"ping").unwrap();
    link.read_exact(&mut heard).unwrap();
    link.write_all(&heard).unwrap();
    drop(link);
    assert_eq!(std::io::read_to_string(worker).unwrap(), "ping");
    address
}

fn await_end(pid: i32) {
    let is_alive = || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    until("the connection ends", || (!is_alive()).then_some(()));
}

#[test]
fn a_tunnel_is_restored_after_a_lost_connection_and_ends_with_its_gateway() {
    for (via, services) in [(Via::Slurm, &["slurm", "sshd"][..]), (Via::Shell, &["sshd"])] {
        let Some((rig, head)) = tunnelled(via, services) else { continue };
        let mut gateway = rig.gateway();
        list(&mut gateway);
        call(&rig, &head);
        kill_process(Pid::from_raw(rig.master()).unwrap(), Signal::KILL).unwrap();
        await_end(rig.master());
        list(&mut gateway);
        let address = call(&rig, &head);
        drop(gateway);
        await_end(rig.master());
        until("the tunnel closes", || TcpStream::connect(&address).err());
    }
}

#[test]
fn a_killed_head_leaves_no_connection_or_tunnel() {
    let Some((rig, head)) = tunnelled(Via::Slurm, &["slurm", "sshd"]) else { return };
    if let Some(report) = std::env::var_os("DOOMED_HEAD_REPORT") {
        let mut gateway = rig.gateway();
        list(&mut gateway);
        fs::write(report, format!("{} {}", rig.master(), call(&rig, &head))).unwrap();
        kill_process(rustix::process::getpid(), Signal::KILL).unwrap();
    }
    let report = rig.folder.path().join("report");
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "ssh::a_killed_head_leaves_no_connection_or_tunnel"])
        .env("DOOMED_HEAD_REPORT", &report)
        .output()
        .unwrap();
    let report = fs::read_to_string(report).unwrap();
    let (master, address) = report.split_once(' ').unwrap();
    await_end(master.parse().unwrap());
    until("the tunnel closes", || TcpStream::connect(address).err());
}

#[test]
fn sites_on_one_host_share_a_connection() {
    let Some(rig) = Rig::new(Via::Shell, &["sshd"]).map(Rig::noting_its_connection) else { return };
    let (mut first, mut second) = (rig.gateway(), rig.gateway());
    list(&mut first);
    let master = rig.master();
    drop(first);
    list(&mut second);
    assert_eq!(rig.master(), master);
}

#[test]
fn the_users_own_connection_is_used_and_left_open() {
    let Some((mut rig, head)) = tunnelled(Via::Shell, &["sshd"]) else { return };
    let path = format!("-oControlPath={}/users", rig.folder.path().display());
    let ssh = |options: &[&str]| {
        Command::new(variable("SSH_CLIENT"))
            .arg(&path)
            .args(options)
            .arg(variable("SSH_HOST"))
            .status()
            .unwrap()
    };
    assert!(ssh(&["-MNf", "-oControlPersist=60"]).success());
    rig.site.access.ssh_client.push(path.clone());
    let mut gateway = rig.gateway();
    list(&mut gateway);
    let address = call(&rig, &head);
    drop(gateway);
    assert!(!rig.folder.path().join("master").exists());
    until("the tunnel closes", || TcpStream::connect(&address).err());
    assert!(ssh(&["-O", "exit"]).success());
}

#[test]
fn the_login_shell_may_be_csh() {
    let Some(mut rig) = Rig::new(Via::Shell, &["sshd"]) else { return };
    rig.site.access.ssh = Some(variable("SSH_CSH_HOST"));
    assert_eq!(rig.live_a_life().len(), 1);
}

#[test]
fn a_refused_login_is_permanent_and_a_closed_port_is_not() {
    for (option, is_permanent) in [("-oPubkeyAuthentication=no", true), ("-oPort=1", false)] {
        let Some(mut rig) = Rig::new(Via::Shell, &["sshd"]) else { return };
        rig.site.access.ssh_client.push(option.into());
        let Some(News::Listed(Err(trouble))) = rig.gateway().perform(Errand::List) else {
            panic!("{option}")
        };
        assert_eq!(matches!(trouble, Trouble::Permanent(_)), is_permanent, "{trouble:?}");
    }
}
