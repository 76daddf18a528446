//! One byte stream, shared by a link's reader and writer, which any thread can drop at once.
//!
//! `tokio::io::split` keeps its stream open until both halves are gone, and a duplicate descriptor to shut
//! it down with would halve the number of links under an open-file limit.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::LinkError;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

#[derive(Clone)]
pub(crate) struct Connection(Arc<Mutex<State>>);

enum State {
    Open { stream: Box<dyn Stream>, waiting: [Option<Waker>; 2] },
    Closed { cause: Option<LinkError> },
}

enum Side {
    Reader,
    Writer,
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(Arc::new(Mutex::new(State::Open { stream, waiting: [None, None] })))
    }

    /// Drops the stream and fails every read and write. Only the first cause is kept.
    pub fn close(&self, cause: Option<LinkError>) {
        let mut state = self.state();
        if let State::Open { waiting, .. } = &mut *state {
            let waiting = std::mem::take(waiting);
            *state = State::Closed { cause };
            drop(state);
            waiting.into_iter().flatten().for_each(Waker::wake);
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(*self.state(), State::Closed { .. })
    }

    pub fn take_cause(&self) -> Option<LinkError> {
        match &mut *self.state() {
            State::Open { .. } => None,
            State::Closed { cause } => cause.take(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn poll<T>(
        &self,
        side: Side,
        cx: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut dyn Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let State::Open { stream, waiting } = &mut *self.state() else {
            return Poll::Ready(Err(io::ErrorKind::NotConnected.into()));
        };
        let outcome = operation(Pin::new(&mut **stream), cx);
        // A dropped socket forgets its wakers without waking them.
        waiting[side as usize] = outcome.is_pending().then(|| cx.waker().clone());
        outcome
    }
}

impl AsyncRead for Connection {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.poll(Side::Reader, cx, |stream, cx| stream.poll_read(cx, into))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll(Side::Writer, cx, |stream, cx| stream.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(Side::Writer, cx, |stream, cx| stream.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(Side::Writer, cx, |stream, cx| stream.poll_shutdown(cx))
    }
}
