//! The receiving half of a link: it sorts pieces into their lanes and decodes the frames.

use std::marker::PhantomData;

use bytes::BufMut;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, BufReader};

use crate::connection::Connection;
use crate::wire::{self, HEADER, Lane};
use crate::{LinkError, MAX_FRAME};

/// What each buffer of an idle link may keep.
const IDLE_CAPACITY: usize = 4 << 10;

pub struct Receiver<T> {
    /// The buffer lets one system call fetch a small piece with its header; large reads bypass it.
    reader: BufReader<Connection>,
    position: Position,
    lanes: [Frames; 2],
    message: PhantomData<fn() -> T>,
}

/// Where the connection stands. It is kept between calls, which makes `recv` safe to cancel.
enum Position {
    InHeader { header: [u8; HEADER], filled: usize },
    InPiece { lane: Lane, missing: usize },
}

const BETWEEN_PIECES: Position = Position::InHeader { header: [0; HEADER], filled: 0 };

impl<T: DeserializeOwned> Receiver<T> {
    pub(crate) fn new(connection: Connection) -> Self {
        Self {
            reader: BufReader::with_capacity(IDLE_CAPACITY, connection),
            position: BETWEEN_PIECES,
            lanes: Default::default(),
            message: PhantomData,
        }
    }

    /// The next message, or `None` once the peer has finished or this side has closed the link. An error
    /// closes the link and is reported once. Cancelling the call loses nothing.
    pub async fn recv(&mut self) -> Result<Option<T>, LinkError> {
        // One read can bring thousands of messages, which must not starve the thread's other tasks.
        tokio::task::coop::consume_budget().await;
        if !self.reader.get_ref().is_closed() {
            match self.next_message().await {
                Ok(message) => return Ok(message),
                Err(error) => self.reader.get_ref().close(Some(error)),
            }
        }
        self.lanes = Default::default();
        self.reader.get_ref().take_cause().map_or(Ok(None), Err)
    }

    async fn next_message(&mut self) -> Result<Option<T>, LinkError> {
        loop {
            for lane in &mut self.lanes {
                if let Some(message) = lane.pop()? {
                    return Ok(Some(message));
                }
            }
            if self.read().await? == 0 {
                let between_frames = matches!(self.position, Position::InHeader { filled: 0, .. })
                    && self.lanes.iter().all(|lane| lane.unread().is_empty());
                return if between_frames { Ok(None) } else { Err(LinkError::Closed) };
            }
        }
    }

    async fn read(&mut self) -> Result<usize, LinkError> {
        match &mut self.position {
            Position::InHeader { header, filled } => {
                let count = self.reader.read(&mut header[*filled..]).await?;
                *filled += count;
                if *filled == HEADER {
                    let (lane, missing) = wire::parse_piece_header(*header)?;
                    self.position = Position::InPiece { lane, missing };
                }
                Ok(count)
            }
            Position::InPiece { lane, missing } => {
                let bytes = &mut self.lanes[*lane as usize].bytes;
                bytes.reserve(*missing);
                let count = self.reader.read_buf(&mut bytes.limit(*missing)).await?;
                *missing -= count;
                if *missing == 0 {
                    self.position = BETWEEN_PIECES;
                }
                Ok(count)
            }
        }
    }
}

/// What has arrived of one lane. It grows a piece at a time, whatever length a frame states.
#[derive(Default)]
struct Frames {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Frames {
    fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    fn pop<T: DeserializeOwned>(&mut self) -> Result<Option<T>, LinkError> {
        let Some((header, rest)) = self.unread().split_first_chunk() else { return Ok(None) };
        let size = wire::parse_frame_header(*header, MAX_FRAME)?;
        let Some(body) = rest.get(..size) else { return Ok(None) };
        let message = wire::decode(body)?;
        self.consumed += HEADER + size;
        // Waiting until half is consumed keeps the cost of moving the rest linear.
        if self.consumed >= self.unread().len() {
            self.bytes.drain(..self.consumed);
            self.bytes.shrink_to(IDLE_CAPACITY);
            self.consumed = 0;
        }
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::poll_once;
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::Link;

    fn capacity<T>(receiver: &Receiver<T>) -> usize {
        receiver.lanes.iter().map(|lane| lane.bytes.capacity()).sum()
    }

    #[tokio::test]
    async fn a_stated_length_reserves_nothing() {
        let (mut peer, stream) = tokio::io::duplex(64);
        let (_, mut receiver) = Link::new(stream).split::<(), String>();
        peer.write_all(&wire::piece_header(Lane::Ordinary, HEADER)).await.unwrap();
        peer.write_u32_le(MAX_FRAME as u32).await.unwrap();

        assert!(poll_once(receiver.recv()).await.is_none());
        assert_eq!(receiver.lanes[Lane::Ordinary as usize].unread().len(), HEADER);
        assert!(capacity(&receiver) <= IDLE_CAPACITY);
    }

    #[tokio::test]
    async fn the_buffer_shrinks_after_a_large_frame() {
        let (here, there) = tokio::io::duplex(1 << 20);
        let (sender, _) = Link::new(here).split::<String, ()>();
        let (_, mut receiver) = Link::new(there).split::<(), String>();
        sender.send(&"x".repeat(4 << 20));

        assert_eq!(receiver.recv().await.unwrap().unwrap().len(), 4 << 20);
        assert!(capacity(&receiver) <= IDLE_CAPACITY);
    }

    #[tokio::test]
    async fn cancelling_after_every_byte_loses_nothing() {
        let (mut peer, stream) = tokio::io::duplex(64);
        let (_, mut receiver) = Link::new(stream).split::<(), String>();
        let frame = wire::encode_frame(&"stroke", MAX_FRAME).unwrap();

        for byte in wire::piece_header(Lane::Ordinary, frame.len()).into_iter().chain(frame) {
            assert!(poll_once(receiver.recv()).await.is_none());
            peer.write_u8(byte).await.unwrap();
        }
        assert_eq!(receiver.recv().await.unwrap().unwrap(), "stroke");
    }
}
