//! What all requests share: the head that answers them, if one leads here.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::StatusCode;
use oarsman::model::heads::Heads;
use oarsman::{BuildJob, Directory, HeadHandle, Result};
use parking_lot::RwLock;
use tokio::sync::Semaphore;

use crate::kits::{Quota, Spaces};
use crate::listen::Listener;
use crate::monitor::Monitor;
use crate::{Certificate, Outcome, Problem, Routes, api, routes};

/// Each may hold a thread for a second, and the pool must have some left for plain calls.
const STREAM_STEPS_AT_ONCE: usize = 128;

pub struct Options {
    pub address: SocketAddr,
    /// Beyond loopback, one is made if none is given.
    pub certificate: Option<Certificate>,
    /// This machine's name, for the link and such a certificate.
    pub host: String,
    pub directory: Directory,
    pub scope: Scope,
    pub quota: Quota,
    pub build_job: BuildJob,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    /// The job of `oarsman run`, which can be watched and cancelled.
    Run,
}

pub struct Service {
    pub options: Options,
    url: String,
    /// The certificate that was made for want of one.
    own_certificate: Option<PathBuf>,
    /// Signs the owner in for as long as this process lives, so that a log never holds a lasting secret.
    key: String,
    pub(crate) key_digest: blake3::Hash,
    head: RwLock<Option<HeadHandle>>,
    leader: RwLock<Option<String>>,
    pub(crate) monitor: Monitor,
    pub(crate) spaces: Spaces,
    pub(crate) stream_steps: Semaphore,
    pub(crate) heavy_work: Arc<Semaphore>,
}

impl Service {
    /// It answers 503 until a head is attached.
    pub fn start(options: Options, more: Routes) -> Result<Arc<Self>> {
        let (listener, key) = (Listener::bind(&options)?, oarsman_link::new_token());
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let service = Arc::new(Self {
            url: listener.url.clone(),
            own_certificate: listener.own_certificate.clone(),
            key_digest: blake3::hash(key.as_bytes()),
            key,
            head: RwLock::default(),
            leader: RwLock::default(),
            monitor: Monitor::default(),
            spaces: Spaces::default(),
            stream_steps: Semaphore::new(STREAM_STEPS_AT_ONCE),
            heavy_work: Arc::new(Semaphore::new(cpus.div_ceil(2))),
            options,
        });
        listener.serve(api::router(&service, routes::all(service.options.scope).and(more)), cpus)?;
        Ok(service)
    }

    /// Lines for whoever started it.
    pub fn greeting(&self) -> Vec<String> {
        let trust =
            |path: &PathBuf| format!("its certificate is self-signed; clients trust {}", path.display());
        let link = format!("dashboard: {}/#token={}", self.url, self.key);
        [link].into_iter().chain(self.own_certificate.iter().map(trust)).collect()
    }

    pub fn attach(self: &Arc<Self>, head: HeadHandle) -> std::io::Result<()> {
        let service = self.clone();
        *self.head.write() = Some(head.clone());
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || service.monitor.watch(&head))
            .map(drop)
    }

    pub fn note_heads(&self, heads: &Heads) {
        *self.leader.write() = heads.leader().map(|leader| leader.name());
    }

    pub(crate) fn head(&self) -> Outcome<HeadHandle> {
        self.head.read().clone().filter(|head| !head.is_closed()).ok_or_else(|| {
            let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this head does not lead");
            match &*self.leader.read() {
                Some(leader) => problem.with_help(format!("the head {leader} leads; call its web service")),
                None => problem.with_help("it is starting, or no head leads; try again in a moment"),
            }
        })
    }
}
