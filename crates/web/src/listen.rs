//! The port: TLS where it is needed, and limits that keep one client from holding up the others.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use oarsman::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use crate::Options;

/// Workers need descriptors too.
const MOST_CONNECTIONS: usize = 4096;
const MOST_THREADS: usize = 8;
/// For a handshake, for a request's headers, and between requests.
const PATIENCE: Duration = Duration::from_secs(20);

/// Files in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

pub(crate) struct Listener {
    socket: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    pub url: String,
    pub own_certificate: Option<PathBuf>,
}

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    }
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write a port such as 8080, or 0 for any, or HOST:PORT".into())
}

impl Listener {
    pub fn bind(options: &Options) -> Result<Self> {
        let socket = std::net::TcpListener::bind(options.address).map_err(|error| {
            Error::engine(format!("cannot serve HTTP on {}: {error}", options.address))
                .with_help("choose another port, or 0 for any")
        })?;
        socket.set_nonblocking(true)?;
        let bound = socket.local_addr()?;
        let needs_own = options.certificate.is_none() && !bound.ip().is_loopback();
        let own = needs_own.then(|| Certificate::own(options)).transpose()?;
        let tls = options.certificate.as_ref().or(own.as_ref()).map(Certificate::acceptor).transpose()?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = match bound.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}", options.host, bound.port()),
            false => format!("{scheme}://{bound}"),
        };
        Ok(Self { socket, tls, url, own_certificate: own.map(|own| own.chain) })
    }

    /// On threads of its own, so that a busy head delays no call that does not need it.
    pub fn serve(self, router: Router, cpus: usize) -> std::io::Result<()> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            runtime.worker_threads(cpus.min(MOST_THREADS)).thread_name("http").enable_all().build()?;
        let listener = runtime.block_on(async { TcpListener::from_std(self.socket) })?;
        let accept = move || runtime.block_on(accept(listener, self.tls, router));
        std::thread::Builder::new().name("http".into()).spawn(accept).map(drop)
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely; the caller waits in the backlog until one is free.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        drop(stream.set_nodelay(true));
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return attend(stream, router).await };
            if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                attend(stream, router).await;
            }
        });
    }
}

async fn attend(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(128 << 10);
    drop(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await);
}

impl Certificate {
    /// It is kept, so that clients need to trust it only once.
    fn own(Options { directory, host, address, .. }: &Options) -> Result<Self> {
        let path = |part| directory.state.root().join(format!("http-{host}-{part}.pem"));
        let own = Self { chain: path("certificate"), key: path("key") };
        if !own.chain.exists() {
            let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
            let made = rcgen::generate_simple_self_signed([host.clone(), "localhost".into(), ip.to_string()]);
            let made = made.map_err(|error| Error::engine(error).about("cannot make a certificate"))?;
            oarsman_link::save_secret(&own.key, &made.signing_key.serialize_pem())?;
            oarsman_link::save_secret(&own.chain, &made.cert.pem())?;
        }
        Ok(own)
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let chain = CertificateDer::pem_file_iter(&self.chain).and_then(Iterator::collect);
        let chain = chain.map_err(|error| Error::invalid(error).about(self.chain.display()))?;
        let key = PrivateKeyDer::from_pem_file(&self.key);
        let key = key.map_err(|error| Error::invalid(error).about(self.key.display()))?;
        let config = rustls::ServerConfig::builder_with_provider(oarsman_link::tls_provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| Error::invalid(error).about(self.chain.display()))?;
        Ok(Arc::new(config).into())
    }
}
