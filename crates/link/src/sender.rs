//! The sending half of a link: it encodes messages and hands them to the outbox.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::watch;

use crate::connection::Connection;
use crate::outbox::{Outbox, Totals};
use crate::wire::{self, Lane};
use crate::{LinkError, MAX_FRAME};

/// Sends messages from any thread, without blocking. The queue has no bound: a fast producer needs
/// credits, or waits for [`flushed`](Self::flushed).
///
/// Dropping the last clone writes what is queued and then ends the peer's [`Receiver`](crate::Receiver)
/// cleanly. To know that all arrived, read on until the peer ends its side too.
pub struct Sender<T> {
    shared: Arc<Shared>,
    message: PhantomData<fn(&T)>,
}

struct Shared {
    outbox: Arc<Outbox>,
    connection: Connection,
    written: watch::Receiver<Totals>,
}

impl<T> Sender<T> {
    pub(crate) fn spawn(connection: Connection) -> Self {
        let outbox = Arc::new(Outbox::default());
        let (progress, written) = watch::channel(Totals::default());
        let shared = Shared { outbox: outbox.clone(), connection: connection.clone(), written };
        tokio::spawn(async move { outbox.write_to(connection, progress).await });
        Self { shared: Arc::new(shared), message: PhantomData }
    }

    /// Waits until all that was queued so far is written, or the link is closed.
    pub async fn flushed(&self) {
        let queued = self.shared.outbox.queued();
        let caught_up = |written: &Totals| written.iter().zip(queued).all(|(&done, due)| done >= due);
        // An error means that the writer has ended, which is the other way to be done.
        let _ = self.shared.written.clone().wait_for(caught_up).await;
    }

    /// Drops the connection and all that is queued at once, even when the peer is frozen.
    /// The local receiver then ends cleanly.
    pub fn close(&self) {
        self.close_with(None);
    }

    fn close_with(&self, cause: Option<LinkError>) {
        self.shared.connection.close(cause);
        self.shared.outbox.seal();
    }
}

impl<T: Serialize> Sender<T> {
    /// Queues a message behind those sent before. On a closed link it is dropped; one over [`MAX_FRAME`]
    /// closes the link. The receiver reports both.
    pub fn send(&self, message: &T) {
        self.send_in(Lane::Ordinary, message);
    }

    /// Like [`send`](Self::send), but overtakes ordinary messages, even one that is partly written.
    pub fn send_urgent(&self, message: &T) {
        self.send_in(Lane::Urgent, message);
    }

    fn send_in(&self, lane: Lane, message: &T) {
        match wire::encode_frame(message, MAX_FRAME) {
            Ok(frame) => self.shared.outbox.push(lane, frame),
            Err(error) => self.close_with(Some(error)),
        }
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), message: PhantomData }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.outbox.seal();
    }
}
