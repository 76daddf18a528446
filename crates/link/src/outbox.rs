//! The frames that wait between a link's senders and its connection, and the task that writes them.

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Buf;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, watch};

use crate::connection::Connection;
use crate::wire::{self, Lane, MAX_PIECE};

/// The bytes of each lane since the link began.
pub(crate) type Totals = [u64; 2];

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    /// Small frames are joined into batches of up to a piece; a large one is a batch and is never copied.
    lanes: [VecDeque<Vec<u8>>; 2],
    queued: Totals,
    sealed: bool,
}

impl Outbox {
    pub fn push(&self, lane: Lane, frame: Vec<u8>) {
        let mut queue = self.queue();
        if queue.sealed {
            return;
        }
        queue.queued[lane as usize] += frame.len() as u64;
        let batches = &mut queue.lanes[lane as usize];
        match batches.back_mut() {
            Some(batch) if batch.len() + frame.len() <= MAX_PIECE => batch.extend_from_slice(&frame),
            _ => {
                batches.push_back(frame);
                drop(queue);
                self.changed.notify_one();
            }
        }
    }

    pub fn queued(&self) -> Totals {
        self.queue().queued
    }

    /// Takes no more frames; the writer ends after those that wait.
    pub fn seal(&self) {
        self.queue().sealed = true;
        self.changed.notify_one();
    }

    /// Writes until the outbox is sealed and empty, or the connection fails.
    pub async fn write_to(&self, connection: Connection, written: watch::Sender<Totals>) {
        // A failed write leaves the connection open: the receiver still has the peer's last words to
        // read, and then meets the same failure and reports it.
        if (Writer { outbox: self, connection, written }).run().await.is_err() {
            self.seal();
            self.queue().lanes = Default::default();
        }
    }

    fn pop(&self, lane: Lane) -> Option<Vec<u8>> {
        self.queue().lanes[lane as usize].pop_front()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Writer<'a> {
    outbox: &'a Outbox,
    connection: Connection,
    written: watch::Sender<Totals>,
}

impl Writer<'_> {
    async fn run(&mut self) -> io::Result<()> {
        let mut sealed = false;
        while !sealed {
            self.outbox.changed.notified().await;
            // Read before draining, so that no frame can slip in between the last batch and the end.
            sealed = self.outbox.queue().sealed;
            self.write_urgent().await?;
            while let Some(batch) = self.outbox.pop(Lane::Ordinary) {
                for piece in batch.chunks(MAX_PIECE) {
                    self.write_piece(Lane::Ordinary, piece).await?;
                    self.write_urgent().await?;
                }
            }
        }
        self.connection.shutdown().await
    }

    async fn write_urgent(&mut self) -> io::Result<()> {
        while let Some(batch) = self.outbox.pop(Lane::Urgent) {
            for piece in batch.chunks(MAX_PIECE) {
                self.write_piece(Lane::Urgent, piece).await?;
            }
        }
        Ok(())
    }

    async fn write_piece(&mut self, lane: Lane, piece: &[u8]) -> io::Result<()> {
        let header = wire::piece_header(lane, piece.len());
        self.connection.write_all_buf(&mut Buf::chain(header.as_slice(), piece)).await?;
        self.connection.flush().await?;
        self.written.send_modify(|written| written[lane as usize] += piece.len() as u64);
        Ok(())
    }
}
