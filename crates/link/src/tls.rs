//! How both sides set up TCP and TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Join, Take};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::keys::CertifiedKey;
use crate::{Link, LinkError};

/// What a stranger may send us. A handshake needs under 4 KiB, but rustls alone would buffer 64 KiB.
const HANDSHAKE_ALLOWANCE: u64 = 8 << 10;
/// The unsent bytes that the kernel may hold ahead of an urgent frame.
#[cfg(target_os = "linux")]
const UNSENT_BACKLOG: u32 = 128 << 10;
/// Notices a dead, idle peer within a minute and a half.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(6);

/// A stream that ends after the handshake's allowance, until `into_link` lifts it.
pub(crate) type Metered = Join<Take<Box<dyn AsyncRead + Send + Unpin>>, Box<dyn AsyncWrite + Send + Unpin>>;

pub(crate) fn prepare(stream: TcpStream) -> io::Result<Metered> {
    tune(&stream)?;
    let (reader, writer) = stream.into_split();
    Ok(meter(Box::new(reader), Box::new(writer)))
}

pub(crate) fn meter(
    reader: Box<dyn AsyncRead + Send + Unpin>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
) -> Metered {
    tokio::io::join(reader.take(HANDSHAKE_ALLOWANCE), writer)
}

pub(crate) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    // Some sandboxed kernels lack this option, and a link works without it.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_notsent_lowat(UNSENT_BACKLOG);
    Ok(())
}

pub(crate) fn into_link(mut stream: TlsStream<Metered>) -> Link {
    stream.get_mut().0.reader_mut().set_limit(u64::MAX);
    Link::new(stream)
}

pub(crate) fn acceptor(ca: &str, head: &CertifiedKey) -> Result<TlsAcceptor, LinkError> {
    // Clients have no certificate; they show a token inside the channel.
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(ca)?, provider())
        .allow_unauthenticated()
        .build()
        .map_err(LinkError::damaged_key)?;
    let (chain, key) = parse(head)?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
        .map_err(LinkError::damaged_key)?;
    // Links live long, so resuming sessions would save nothing.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

pub(crate) fn connector(ca: &str, worker: Option<&CertifiedKey>) -> Result<TlsConnector, LinkError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(LinkError::damaged_key)?
        .with_root_certificates(roots(ca)?);
    let mut config = match worker.map(parse).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(LinkError::damaged_key)?,
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

// Newer releases of rustls deprecate ring for lacking post-quantum key exchange; it is the far lighter build.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn roots(ca: &str) -> Result<Arc<RootCertStore>, LinkError> {
    let mut roots = RootCertStore::empty();
    roots.add(from_pem(ca, "the CA")?).map_err(LinkError::damaged_key)?;
    Ok(Arc::new(roots))
}

fn parse(pair: &CertifiedKey) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), LinkError> {
    Ok((vec![from_pem(&pair.certificate, "the certificate")?], from_pem(&pair.key, "the key")?))
}

fn from_pem<T: PemObject>(pem: &str, what: &str) -> Result<T, LinkError> {
    // The parser's own error may quote the secret.
    T::from_pem_slice(pem.as_bytes()).map_err(|_| LinkError::damaged_key(format!("{what} is not valid PEM")))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn sockets_are_tuned_for_heartbeats() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tune(&stream).unwrap();
        let socket = SockRef::from(&stream);
        assert!(socket.tcp_nodelay().unwrap());
        assert!(socket.keepalive().unwrap());
        #[cfg(target_os = "linux")]
        if let Ok(backlog) = socket.tcp_notsent_lowat() {
            assert_eq!(backlog, UNSENT_BACKLOG);
        }
    }
}
