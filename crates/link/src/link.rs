//! A connection that is ready for messages, whatever carries it.

use std::{fmt, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use crate::connection::{Connection, Stream};
use crate::{Receiver, Sender};

pub struct Link(Box<dyn Stream>);

impl Link {
    pub(crate) fn new(stream: impl Stream + 'static) -> Self {
        Self(Box::new(stream))
    }

    /// Wraps one end of a socket pair between our own processes, which need no handshake.
    /// Call it inside the runtime.
    pub fn pair(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        // A dropped write half shuts the socket down, so the peer sees the end even if this process has
        // another descriptor for it, such as the one that it inherited.
        let (reader, writer) = UnixStream::from_std(stream)?.into_split();
        Ok(Self::new(tokio::io::join(reader, writer)))
    }

    /// Spawns the task that writes, on the current runtime.
    pub fn split<Out: Serialize, In: DeserializeOwned>(self) -> (Sender<Out>, Receiver<In>) {
        let connection = Connection::new(self.0);
        (Sender::spawn(connection.clone()), Receiver::new(connection))
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}
