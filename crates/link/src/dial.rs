//! Finding the head among the addresses in some credentials.

use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use crate::handshake::{self, in_time};
use crate::keys::{HEAD_NAME, RELAY_NAME};
use crate::{Credentials, Link, LinkError, tls};

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(100);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

/// Tries every address, each for three seconds, and keeps the first that completes a handshake.
///
/// A slow head may admit the caller at two addresses; the spare link then ends before its first message.
pub async fn connect(credentials: &Credentials) -> Result<Link, LinkError> {
    connect_to(HEAD_NAME, &credentials.addresses, credentials).await
}

/// As [`connect`], for one of that head's relays.
pub async fn connect_relay(credentials: &Credentials, addresses: &[String]) -> Result<Link, LinkError> {
    connect_to(RELAY_NAME, addresses, credentials).await
}

async fn connect_to(
    name: &'static str,
    addresses: &[String],
    credentials: &Credentials,
) -> Result<Link, LinkError> {
    let connector = credentials.connector()?;
    let mut untried = addresses.iter().cloned();
    let mut attempts = JoinSet::new();
    let mut failures = Vec::new();
    loop {
        if let Some(address) = untried.next() {
            let (connector, token) = (connector.clone(), credentials.token().map(str::to_owned));
            attempts.spawn(async move {
                (in_time(ATTEMPT_TIMEOUT, dial(name, &address, connector, token.as_deref())).await, address)
            });
        }
        let finished = tokio::select! {
            finished = attempts.join_next() => finished,
            () = tokio::time::sleep(STAGGER), if untried.len() > 0 => continue,
        };
        let Some(finished) = finished else { return Err(LinkError::Unreachable(failures)) };
        match finished.map_err(std::io::Error::from)? {
            (Ok(link), _) => return Ok(link),
            // Only our own head gets far enough to say this, and it would say the same at any address.
            (Err(error @ (LinkError::Refused(_) | LinkError::Version { .. })), _) => return Err(error),
            (Err(error), address) => failures.push((address, error)),
        }
    }
}

async fn dial(
    name: &'static str,
    address: &str,
    connector: TlsConnector,
    token: Option<&str>,
) -> Result<Link, LinkError> {
    let name = ServerName::try_from(name).expect("the constant is a valid name");
    let stream = tls::prepare(TcpStream::connect(address).await?)?;
    let mut stream = connector.connect(name, stream).await?;
    handshake::introduce(&mut stream, token).await?;
    Ok(tls::into_link(stream.into()))
}
