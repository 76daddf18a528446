//! Carries workers' links through the login host: node, forwarder, sshd, SSH connection, head.

use std::net::Ipv4Addr;

use oarsman_model::site::{Access, Trouble};

use crate::forward::ANNOUNCEMENT;
use crate::host::{Host, LIMIT, last_lines};
use crate::process::Process;
use crate::script::on_login_host;

const NAMES: &str = "oarsman host names ";

/// A running `oarsman forward`, which ends when this is dropped.
pub struct Forwarder {
    process: Process,
    target: u16,
    pub addresses: Vec<String>,
}

impl Forwarder {
    /// The same `key` gives the same port if it is free, so workers with an old join file get through.
    pub fn start(
        host: &Host,
        access: &Access,
        program: &str,
        target: u16,
        key: &str,
    ) -> Result<Self, Trouble> {
        let [low, high, ..] = *blake3::hash(key.as_bytes()).as_bytes();
        let preferred = 20_000 + u16::from_le_bytes([low, high]) % 10_000;
        let launch = on_login_host(access, program, &format!("forward {target} {preferred}"));
        let process =
            host.start(&format!("echo {NAMES} $(uname -n) $(hostname -I 2>/dev/null)\n{launch}"))?;
        let addresses = process.wait_for(LIMIT, || addresses(&process.stdout())).ok_or_else(|| {
            Trouble::Temporary(format!(
                "the tunnel's forwarder did not start: {}",
                last_lines(&process.stderr())
            ))
        })?;
        Ok(Self { process, target, addresses })
    }

    pub fn leads_to(&self, target: u16) -> bool {
        self.target == target && !self.process.has_ended()
    }
}

/// The nodes may know the login host by its name, or only on one of its networks.
fn addresses(output: &str) -> Option<Vec<String>> {
    let line_after = |mark| Some(output.split_once(mark)?.1.split_once('\n')?.0);
    let port: u16 = line_after(ANNOUNCEMENT)?.parse().ok()?;
    let mut names = line_after(NAMES)?.split_whitespace();
    let hosts = names.next().into_iter().chain(names.filter(|name| name.parse::<Ipv4Addr>().is_ok()));
    Some(hosts.map(|host| format!("{host}:{port}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_known_once_the_whole_port_is() {
        let output = format!("Welcome{NAMES}login1 192.0.2.1 2001:db8::1\n{ANNOUNCEMENT}2001");
        assert_eq!(addresses(&output), None);
        assert_eq!(addresses(&(output + "2\n")).unwrap(), ["login1:20012", "192.0.2.1:20012"]);
    }
}
