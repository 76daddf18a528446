//! A byte stream made of numbered segments. A repeated one is dropped; a gap or a silent peer ends the stream.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::message::{Body, End, Inbox, Message, Recipient, Segment};

/// Far below any broker's limit on a message, and short enough that streams take turns often.
const MOST_IN_SEGMENT: usize = 32 << 10;
/// The most of one direction that the broker and the receiver hold between them, and so the most ahead of a heartbeat.
const WINDOW: u64 = 256 << 10;
/// A stream is probed after this much silence. Workers' heartbeats come sooner.
const SHORTEST_SILENCE: Duration = Duration::from_millis(1500);
/// One that has long carried no data is probed only this often.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const PROBE_PATIENCE: Duration = Duration::from_secs(4);
const POST_PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Post = mpsc::Sender<(Recipient, Message)>;

/// The user's side. The reader ends, and the writer fails, when the stream does.
pub(super) struct Pipes {
    pub reader: DuplexStream,
    pub writer: DuplexStream,
}

/// Moves bytes between the pipes and the broker.
pub(super) struct Pump {
    peer: (Inbox, End),
    post: Post,
    segments: mpsc::UnboundedReceiver<Segment>,
    from_user: DuplexStream,
    to_user: DuplexStream,
    outgoing: Flow,
    incoming: Flow,
    /// What the user has yet to read.
    arrived: VecDeque<Bytes>,
    passed_on: u64,
    heard_at: Instant,
    used_at: Instant,
    probed_at: Option<Instant>,
}

/// One direction.
#[derive(Default)]
struct Flow {
    segments: u64,
    bytes: u64,
    /// As its sender was last told.
    credit: u64,
    is_finished: bool,
}

impl Pump {
    /// Dropping the returned sender ends the stream.
    pub fn new(peer: (Inbox, End), post: Post) -> (Self, mpsc::UnboundedSender<Segment>, Pipes) {
        let ((writer, from_user), (reader, to_user)) = (duplex(MOST_IN_SEGMENT), duplex(MOST_IN_SEGMENT));
        let (feed, segments) = mpsc::unbounded_channel();
        let pump = Self {
            peer,
            post,
            segments,
            from_user,
            to_user,
            outgoing: Flow::default(),
            incoming: Flow::default(),
            arrived: VecDeque::new(),
            passed_on: 0,
            heard_at: Instant::now(),
            used_at: Instant::now(),
            probed_at: None,
        };
        (pump, feed, Pipes { reader, writer })
    }

    pub async fn run(mut self) {
        if self.exchange().await.is_none() {
            _ = self.post.try_send((Recipient::Inbox(self.peer.0), Message::Reset(self.peer.1)));
        }
        drop((self.from_user, self.segments));
        // The peer's last words may say why it left.
        for bytes in self.arrived {
            _ = self.to_user.write_all(&bytes).await;
        }
    }

    /// None if the stream broke.
    async fn exchange(&mut self) -> Option<()> {
        let (mut buffer, mut is_read) = (Vec::with_capacity(MOST_IN_SEGMENT), true);
        while !(self.outgoing.is_finished && (self.incoming.is_finished || !is_read)) {
            let room = (self.outgoing.credit + WINDOW - self.outgoing.bytes) as usize;
            let (mut space, deadline) = ((&mut buffer).limit(room), self.deadline());
            let next = self.arrived.front().cloned().unwrap_or_default();
            tokio::select! {
                segment = self.segments.recv() => self.receive(segment?).await?,
                read = self.from_user.read_buf(&mut space), if room > 0 && !self.outgoing.is_finished => {
                    let count = read.ok()?;
                    self.outgoing.bytes += count as u64;
                    self.outgoing.is_finished = count == 0;
                    self.used_at = Instant::now();
                    self.send(if count == 0 { Body::Finish } else { Body::Data(buffer.clone()) }).await?;
                    buffer.clear();
                }
                written = self.to_user.write(&next), if !next.is_empty() => {
                    // A user who has gone may still have left words to send.
                    is_read = written.is_ok();
                    self.pass_on(written.unwrap_or(next.len())).await?;
                }
                () = sleep_until(deadline) => {
                    self.probed_at.is_none().then_some(())?;
                    self.send(Body::Probe).await?;
                    self.probed_at = Some(Instant::now());
                }
            }
            if self.incoming.is_finished && self.arrived.is_empty() {
                _ = self.to_user.shutdown().await;
            }
        }
        Some(())
    }

    fn deadline(&self) -> Instant {
        let idle = self.heard_at.saturating_duration_since(self.used_at);
        match self.probed_at {
            Some(probed_at) => probed_at + PROBE_PATIENCE,
            None => self.heard_at + (idle / 2).clamp(SHORTEST_SILENCE, LONGEST_SILENCE),
        }
    }

    async fn receive(&mut self, Segment { number, credit, body }: Segment) -> Option<()> {
        if number < self.incoming.segments {
            return Some(());
        }
        let is_sound = (self.outgoing.credit..=self.outgoing.bytes).contains(&credit);
        (number == self.incoming.segments && is_sound).then_some(())?;
        self.incoming.segments += 1;
        (self.outgoing.credit, self.heard_at, self.probed_at) = (credit, Instant::now(), None);
        match body {
            Body::Data(bytes) => {
                self.incoming.bytes += bytes.len() as u64;
                (!bytes.is_empty() && self.incoming.bytes <= self.incoming.credit + WINDOW).then_some(())?;
                self.used_at = self.heard_at;
                self.arrived.push_back(bytes.into());
            }
            Body::Empty => {}
            Body::Probe => self.send(Body::Empty).await?,
            Body::Finish => self.incoming.is_finished = true,
        }
        Some(())
    }

    async fn pass_on(&mut self, count: usize) -> Option<()> {
        let rest = self.arrived.pop_front()?.slice(count..);
        if !rest.is_empty() {
            self.arrived.push_front(rest);
        }
        self.passed_on += count as u64;
        if self.passed_on - self.incoming.credit >= WINDOW / 4 {
            self.send(Body::Empty).await
        } else {
            Some(())
        }
    }

    async fn send(&mut self, body: Body) -> Option<()> {
        let segment = Segment { number: self.outgoing.segments, credit: self.passed_on, body };
        self.outgoing.segments += 1;
        self.incoming.credit = self.passed_on;
        let letter = (Recipient::Inbox(self.peer.0), Message::Segment(self.peer.1, segment));
        self.post.send_timeout(letter, POST_PATIENCE).await.ok()
    }
}

#[cfg(test)]
mod tests;
