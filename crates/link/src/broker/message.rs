//! What processes publish to each other, in postcard. It must never change, so that any two releases get as far as
//! telling each other their versions.

use serde::{Deserialize, Serialize};

/// A process's exclusive queue, which goes with its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Inbox(pub u64);

impl Inbox {
    pub fn name(self) -> String {
        format!("oarsman.inbox.{:016x}", self.0)
    }
}

/// One end of a stream. The head draws it and tells only the caller's queue, which nobody else can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct End(pub u64);

impl End {
    pub fn other(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Envelope {
    pub from: Inbox,
    pub message: Message,
}

/// Each `End` is the recipient's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// To whoever listens under a head's name.
    Call(u64),
    Answer {
        call: u64,
        end: End,
    },
    Segment(End, Segment),
    /// The sender has no such stream, or no longer.
    Reset(End),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Segment {
    /// Counts from 0 in each direction.
    pub number: u64,
    /// How many of the recipient's bytes the sender has passed on, which makes room for as many more.
    pub credit: u64,
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Body {
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    Empty,
    /// Asks for a sign of life.
    Probe,
    /// No more data follows.
    Finish,
}

pub(super) enum Recipient {
    Inbox(Inbox),
    Head(String),
}
