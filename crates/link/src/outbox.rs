//! The frames that wait between a link's senders and its connection, and the task that writes them.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Buf;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::connection::Connection;
use crate::wire::{self, Lane, MAX_PIECE};

/// The bytes of each lane since the link began.
pub(crate) type Totals = [u64; 2];
type Writing = Option<Pin<Box<dyn Future<Output = ()> + Send>>>;

const SHORT_FRAME: usize = 4096;

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    /// Its task polls it, and so does a thread outside the runtime that has something short to say, which spares
    /// waking another thread.
    writer: Mutex<Writing>,
}

#[derive(Default)]
struct Queue {
    /// Small frames are joined into batches of up to a piece; a large one is a batch and is never copied.
    lanes: [VecDeque<Vec<u8>>; 2],
    queued: Totals,
    sealed: bool,
    has_news: bool,
    /// Wakes the writer's task.
    waker: Option<Waker>,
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
                let is_short = frame.len() <= SHORT_FRAME;
                batches.push_back(frame);
                queue.has_news = true;
                let Some(waker) = queue.waker.clone() else { return };
                drop(queue);
                let writer = (is_short && Handle::try_current().is_err())
                    .then(|| self.writer.try_lock().ok())
                    .flatten();
                if writer.is_none_or(|mut writer| advance(&mut writer, &waker).is_ready()) {
                    waker.wake();
                }
            }
        }
    }

    pub fn queued(&self) -> Totals {
        self.queue().queued
    }

    /// Takes no more frames; the writer ends after those that wait.
    pub fn seal(&self) {
        let mut queue = self.queue();
        (queue.sealed, queue.has_news) = (true, true);
        queue.waker.iter().for_each(Waker::wake_by_ref);
    }

    /// Writes until the outbox is sealed and empty, or the connection fails.
    pub async fn write_to(self: Arc<Self>, connection: Connection, written: watch::Sender<Totals>) {
        let outbox = self.clone();
        *self.writer() = Some(Box::pin(async move {
            // A failed write leaves the connection open: the receiver still has the peer's last words to
            // read, and then meets the same failure and reports it.
            if (Writer { outbox: &outbox, connection, written }).run().await.is_err() {
                outbox.seal();
                outbox.queue().lanes = Default::default();
            }
        }));
        let task = WritingTask(self);
        poll_fn(|context| {
            task.0.queue().waker = Some(context.waker().clone());
            advance(&mut task.0.writer(), context.waker())
        })
        .await;
    }

    fn writer(&self) -> MutexGuard<'_, Writing> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pop(&self, lane: Lane) -> Option<Vec<u8>> {
        self.queue().lanes[lane as usize].pop_front()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn advance(writer: &mut Writing, waker: &Waker) -> Poll<()> {
    writer.take_if(|writer| writer.as_mut().poll(&mut Context::from_waker(waker)).is_ready());
    if writer.is_none() { Poll::Ready(()) } else { Poll::Pending }
}

/// Drops the writer, and so its connection, when the runtime drops the task.
struct WritingTask(Arc<Outbox>);

impl Drop for WritingTask {
    fn drop(&mut self) {
        self.0.writer().take();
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
            poll_fn(|_| {
                if std::mem::take(&mut self.outbox.queue().has_news) {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            })
            .await;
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
