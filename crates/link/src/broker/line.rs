//! One connection to a broker, at whichever of its hosts answers first.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_compat::Compat;
use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures_lite::{AsyncRead, AsyncWrite, Stream};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{AsyncTcpStream, Channel, ConnectionProperties, ErrorKind};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::address::host_and_port;
use super::{Broker, BrokerError, random};
use crate::connection::Connection;
use crate::dial::first_to_answer;
use crate::handshake::in_time;
use crate::{LinkError, tls};

const HEAD_START: Duration = Duration::from_millis(500);
/// For each thing that the broker is asked.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Line {
    pub connection: lapin::Connection,
    pub channel: Channel,
    socket: Socket,
}

/// Closes when dropped. The protocol's own farewell would wait for ever on a broker that is blocked or frozen.
struct Socket(Connection);

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.close(None);
    }
}

impl Line {
    /// Must be called on the broker's thread.
    pub async fn open(broker: &Broker) -> Result<Self, BrokerError> {
        let mut nodes = broker.nodes()?;
        let connector = (nodes[0].scheme == AMQPScheme::AMQPS).then(|| connector(broker)).transpose()?;
        // Spreads many workers over the hosts.
        let first = random() as usize % nodes.len();
        nodes.rotate_left(first);
        let attempt =
            |node| (host_and_port(&node), in_time(PATIENCE, Self::open_at(node, connector.clone())));
        let cause = match first_to_answer(nodes.into_iter().map(attempt).collect(), HEAD_START).await {
            Ok(line) => return Ok(line),
            Err(LinkError::Refused(_)) => {
                let message = format!("the broker {broker} does not accept this user and password");
                return Err(BrokerError { message, is_about_login: true });
            }
            Err(LinkError::Unreachable(mut failures)) if failures.len() == 1 => {
                failures.remove(0).1.to_string()
            }
            Err(LinkError::Unreachable(failures)) => {
                let mut causes: Vec<_> =
                    failures.iter().map(|(at, error)| format!("at {at}, {error}")).collect();
                causes.sort();
                causes.join("; ")
            }
            Err(error) => error.to_string(),
        };
        Err(BrokerError::new(format!("cannot connect to the broker {broker}: {cause}")))
    }

    async fn open_at(node: AMQPUri, connector: Option<TlsConnector>) -> Result<Self, LinkError> {
        let tcp = TcpStream::connect(host_and_port(&node)).await?;
        tls::tune(&tcp)?;
        let socket = Socket(Connection::new(match connector {
            Some(connector) => {
                let name = ServerName::try_from(node.authority.host.clone()).map_err(BrokerError::new)?;
                Box::new(connector.connect(name, tcp).await.map_err(tls_failure)?)
            }
            None => Box::new(tcp),
        }));
        let stream = socket.0.clone();
        let connection = lapin::Connection::connector(
            node,
            Runtime::new(RuntimeParts::new(Tokio::current(), OwnSocket(Tokio::current()))),
            move |_, _| std::future::ready(Ok(AsyncTcpStream::Plain(Compat::new(stream.clone())))),
            ConnectionProperties::default()
                .with_connection_name(format!("oarsman {}", std::process::id()).into()),
        );
        let connection = connection.await.map_err(|error| match error.kind() {
            ErrorKind::ProtocolError(it)
                if *it.kind() == AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) =>
            {
                LinkError::Refused(String::new())
            }
            ErrorKind::ProtocolError(_) => BrokerError::new(cause(&error)).into(),
            _ => BrokerError::new(format!(
                "it broke off ({}); is this its port for that scheme?",
                cause(&error)
            ))
            .into(),
        })?;
        let channel = connection.create_channel().await.map_err(|error| BrokerError::new(cause(&error)))?;
        Ok(Self { connection, channel, socket })
    }

    pub fn close(&self) {
        self.socket.0.close(None);
    }
}

/// Waits for something that was asked of the broker.
pub(super) async fn asking<T>(
    broker: &Broker,
    question: impl Future<Output = lapin::Result<T>>,
) -> Result<T, BrokerError> {
    match tokio::time::timeout(PATIENCE, question).await {
        Ok(answer) => answer.map_err(|error| failure(broker, &error)),
        Err(_) => Err(BrokerError::new(format!("the broker {broker} does not answer"))),
    }
}

pub(super) fn failure(broker: &Broker, error: &lapin::Error) -> BrokerError {
    BrokerError::new(match error.is_amqp_soft_error() {
        true => format!("the broker {broker} refuses: {}", cause(error)),
        false => format!("lost the broker {broker}: {}", cause(error)),
    })
}

fn cause(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(error) => error.get_message().to_string(),
        ErrorKind::IOError(error) => error.to_string(),
        _ => error.to_string(),
    }
}

fn connector(broker: &Broker) -> Result<TlsConnector, BrokerError> {
    let versions = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
    let config = versions.map_err(BrokerError::new)?.with_root_certificates(broker.roots()?);
    Ok(Arc::new(config.with_no_client_auth()).into())
}

fn tls_failure(error: io::Error) -> BrokerError {
    let help = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            "; name its CA with ?cacertfile=FILE"
        }
        Some(rustls::Error::InvalidCertificate(_)) => "",
        _ => "; is this its port for amqps?",
    };
    BrokerError::new(format!("TLS failed ({error}){help}"))
}

/// Makes lapin take a stream of ours, which we can close at any time and which has the same TLS library as links.
/// It then asks a reactor for nothing but timers.
#[derive(Clone, Debug)]
struct OwnSocket(Tokio);

impl Reactor for OwnSocket {
    type TcpStream = Compat<Connection>;
    type Sleep = tokio::time::Sleep;

    fn sleep(&self, time: Duration) -> Self::Sleep {
        self.0.sleep(time)
    }

    fn interval(&self, time: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(time)
    }

    fn register<H>(&self, _: H) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Self::TcpStream, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
