//! A client's end of a link: one request, then its reply.

use std::io;
use std::time::Duration;

use oarsman_link::{Link, LinkError, Receiver, Sender};
use oarsman_model::client::Reply;
use oarsman_model::{Down, Up};

/// A head that is working on a request answers well within this, even from a slow disk.
const LONGEST_ANSWER: Duration = Duration::from_secs(120);

pub struct Connection {
    sender: Sender<Up>,
    receiver: Receiver<Down>,
}

impl Connection {
    /// Must be called inside the runtime.
    pub fn new(link: Link) -> Self {
        let (sender, receiver) = link.split();
        Self { sender, receiver }
    }

    /// After an error, or if the future is dropped, the connection is of no more use.
    pub async fn ask(&mut self, request: &Up) -> io::Result<Reply> {
        self.sender.send(request);
        match tokio::time::timeout(LONGEST_ANSWER, self.receiver.recv()).await? {
            Ok(Some(Down::Client(reply))) => Ok(reply),
            Ok(_) => Err(io::Error::other(LinkError::Closed)),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.sender.close();
    }
}
