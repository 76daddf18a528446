//! Gets sent files from the head over links of their own, so that no transfer holds up a heartbeat.

use std::io;
use std::time::Duration;

use oarsman_exec::{Control, FileSource};
use oarsman_model::client::{Answer, Query, Reply, Request, SentFile};
use oarsman_model::{BlobId, JobId, Up};
use parking_lot::Mutex;

use super::Parent;
use crate::Connection;

const PAUSE: Duration = Duration::from_millis(250);
/// A head that is frozen keeps its links open. The wait doubles each time, for one that is only slow.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const IDLE_LINKS: usize = 4;

pub(super) struct Upstream {
    parent: Parent,
    idle: Mutex<Vec<Connection>>,
}

impl Upstream {
    pub fn new(parent: Parent) -> Self {
        Self { parent, idle: Mutex::default() }
    }

    /// Tries until there is a reply.
    pub async fn ask(&self, request: Request) -> Reply {
        let (request, mut patience) = (Up::Client(request), FIRST_PATIENCE);
        loop {
            let idle = self.idle.lock().pop();
            let connection = match idle {
                Some(connection) => Some(connection),
                None => self.parent.dial().await.ok().map(Connection::new),
            };
            if let Some(mut connection) = connection {
                match tokio::time::timeout(patience, connection.ask(&request)).await {
                    Ok(Ok(reply)) => {
                        let mut idle = self.idle.lock();
                        idle.push(connection);
                        idle.truncate(IDLE_LINKS);
                        return reply;
                    }
                    Ok(Err(_)) => {}
                    Err(_) => patience *= 2,
                }
                self.idle.lock().clear();
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

pub(super) struct Downloads {
    upstream: Upstream,
    runtime: tokio::runtime::Handle,
}

impl Downloads {
    pub fn new(parent: Parent) -> Self {
        Self { upstream: Upstream::new(parent), runtime: tokio::runtime::Handle::current() }
    }

    fn ask(&self, query: Query, control: &Control) -> io::Result<Answer> {
        let answered = async { self.upstream.ask(Request::Query(query)).await.map_err(io::Error::other) };
        let stopped = async {
            while !control.is_stopped() {
                tokio::time::sleep(PAUSE).await;
            }
            Err(io::ErrorKind::Interrupted.into())
        };
        self.runtime.block_on(async {
            tokio::select! { biased; error = stopped => error, answer = answered => answer }
        })
    }
}

impl FileSource for Downloads {
    fn files(&self, job: JobId, path: &[u8], control: &Control) -> io::Result<Vec<SentFile>> {
        match self.ask(Query::SentFiles { job, path: path.into() }, control)? {
            Answer::SentFiles(files) => Ok(files),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn part(&self, blob: BlobId, offset: u64, control: &Control) -> io::Result<Vec<u8>> {
        match self.ask(Query::BlobPart { blob, offset }, control)? {
            Answer::Bytes(bytes) => Ok(bytes),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}
