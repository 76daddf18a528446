//! The head's one TCP port, for workers and clients alike.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::incoming::Accepted;
use crate::keys::CertifiedKey;
use crate::{Credentials, HeadKeys, Incoming, tls};

/// Every worker calls at once after a restart. The kernel lowers this to its own limit.
const BACKLOG: i32 = 1 << 15;

pub struct TlsListener {
    listener: TcpListener,
    bound: SocketAddr,
    acceptor: TlsAcceptor,
}

impl TlsListener {
    /// Listens on the first address that `host:port` resolves to and that can be bound.
    pub async fn bind(address: &str, keys: &HeadKeys) -> io::Result<Self> {
        Self::bind_as(address, &keys.ca, &keys.head).await
    }

    /// For a worker that has been given [`HeadKeys::relay_key`].
    pub async fn bind_relay(address: &str, worker: &Credentials, key: &str) -> io::Result<Self> {
        Self::bind_as(address, &worker.ca, &CertifiedKey { certificate: key.into(), key: key.into() }).await
    }

    async fn bind_as(address: &str, ca: &str, key: &CertifiedKey) -> io::Result<Self> {
        let acceptor = tls::acceptor(ca, key).map_err(io::Error::other)?;
        let mut listener = Err(io::ErrorKind::AddrNotAvailable.into());
        for candidate in tokio::net::lookup_host(address).await? {
            listener = listener.or_else(|_| listen(candidate));
        }
        let listener = listener?;
        Ok(Self { bound: listener.local_addr()?, listener, acceptor })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.bound
    }

    /// What others should dial, the likeliest first.
    pub fn addresses(&self) -> Vec<String> {
        if !self.bound.ip().is_unspecified() {
            return vec![self.bound.to_string()];
        }
        let system = rustix::system::uname();
        // Without the interfaces, the host's name may still do.
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let interfaces = interfaces.iter().map(|interface| interface.ip());
        wildcard_addresses(self.bound, &system.nodename().to_string_lossy(), interfaces)
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> io::Result<Incoming> {
        let (stream, from) = self.listener.accept().await?;
        let (stream, from) = (tls::prepare(stream), from.to_string());
        Ok(Incoming(Accepted::Tls { stream, from, acceptor: self.acceptor.clone() }))
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // A restarted head takes its port back while the old connections linger.
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

fn wildcard_addresses(
    bound: SocketAddr,
    host: &str,
    interfaces: impl Iterator<Item = IpAddr>,
) -> Vec<String> {
    let reachable_from_outside = |ip: &IpAddr| match ip {
        _ if ip.is_loopback() => false,
        IpAddr::V4(_) => true,
        // A link-local address means nothing without the caller's own interface.
        IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_unicast_link_local(),
    };
    let ips = interfaces.filter(reachable_from_outside).chain([Ipv4Addr::LOCALHOST.into()]);
    let mut addresses = vec![format!("{host}:{}", bound.port())];
    addresses.extend(ips.map(|ip| SocketAddr::new(ip, bound.port()).to_string()));
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_offers_the_name_then_the_interfaces_then_loopback() {
        let interfaces =
            ["127.0.0.1", "192.0.2.7", "::1", "fe80::1", "2001:db8::7"].map(|ip| ip.parse().unwrap());
        let offered =
            |bound: &str| wildcard_addresses(bound.parse().unwrap(), "ship", interfaces.into_iter());
        assert_eq!(offered("0.0.0.0:9"), ["ship:9", "192.0.2.7:9", "127.0.0.1:9"]);
        assert_eq!(offered("[::]:9"), ["ship:9", "192.0.2.7:9", "[2001:db8::7]:9", "127.0.0.1:9"]);
    }
}
