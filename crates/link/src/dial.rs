//! Finding the head among the addresses in some credentials.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use crate::handshake::{self, in_time};
use crate::keys::{HEAD_NAME, RELAY_NAME};
use crate::tls::Metered;
use crate::{Credentials, Link, LinkError, broker, tls};

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(100);
/// While one address is silent, as that of a frozen head is, those that failed are tried again so often.
const REDIAL: Duration = Duration::from_millis(250);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

/// Tries every address, each for three seconds, and keeps the first that completes a handshake. Credentials
/// that name a broker call through that instead.
///
/// A slow head may admit the caller at two addresses; the spare link then ends before its first message.
pub async fn connect(credentials: &Credentials) -> Result<Link, LinkError> {
    match &credentials.broker {
        Some(broker) => broker::call(broker, credentials).await,
        None => connect_to(HEAD_NAME, &credentials.addresses, credentials).await,
    }
}

/// As [`connect`], for one of that head's relays, which are always dialled directly.
pub async fn connect_relay(credentials: &Credentials, addresses: &[String]) -> Result<Link, LinkError> {
    connect_to(RELAY_NAME, addresses, credentials).await
}

async fn connect_to(
    name: &'static str,
    addresses: &[String],
    credentials: &Credentials,
) -> Result<Link, LinkError> {
    let connector = credentials.connector()?;
    let failed: Arc<Mutex<Vec<String>>> = Arc::default();
    let attempt = |address: String| {
        let (connector, token) = (connector.clone(), credentials.token().map(str::to_owned));
        let dial = async move |address: String| {
            introduce(name, tls::prepare(TcpStream::connect(address).await?)?, connector, token).await
        };
        let (failed, label) = (failed.clone(), address.clone());
        (address.clone(), async move {
            let outcome = in_time(ATTEMPT_TIMEOUT, dial(address)).await;
            outcome.inspect_err(|_| failed.lock().into_iter().for_each(|mut it| it.push(label.clone())))
        })
    };
    let try_again = async {
        loop {
            tokio::time::sleep(REDIAL).await;
            let again = failed.lock().map(|mut failed| std::mem::take(&mut *failed)).unwrap_or_default();
            if let Ok(link) = first_to_answer(again.into_iter().map(attempt).collect(), STAGGER).await {
                return link;
            }
        }
    };
    tokio::select! {
        outcome = first_to_answer(addresses.iter().cloned().map(attempt).collect(), STAGGER) => outcome,
        link = try_again => Ok(link),
    }
}

/// Starts each attempt, which is named by its address, when the one before has failed or had its head start.
pub(crate) async fn first_to_answer<T: Send + 'static>(
    attempts: Vec<(String, impl Future<Output = Result<T, LinkError>> + Send + 'static)>,
    head_start: Duration,
) -> Result<T, LinkError> {
    let mut untried = attempts.into_iter();
    let mut attempts = JoinSet::new();
    let mut failures = Vec::new();
    loop {
        if let Some((address, attempt)) = untried.next() {
            attempts.spawn(async move { (attempt.await, address) });
        }
        let finished = tokio::select! {
            finished = attempts.join_next() => finished,
            () = tokio::time::sleep(head_start), if untried.len() > 0 => continue,
        };
        let Some(finished) = finished else { return Err(LinkError::Unreachable(failures)) };
        match finished.map_err(std::io::Error::from)? {
            (Ok(answer), _) => return Ok(answer),
            // Only our own head gets far enough to say this, and it would say the same at any address.
            (Err(error @ (LinkError::Refused(_) | LinkError::Version { .. })), _) => return Err(error),
            (Err(error), address) => failures.push((address, error)),
        }
    }
}

/// The caller's side of TLS and of the greetings.
pub(crate) async fn introduce(
    name: &'static str,
    stream: Metered,
    connector: TlsConnector,
    token: Option<String>,
) -> Result<Link, LinkError> {
    let name = ServerName::try_from(name).expect("the constant is a valid name");
    let mut stream = connector.connect(name, stream).await?;
    handshake::introduce(&mut stream, token.as_deref()).await?;
    Ok(tls::into_link(stream.into()))
}
