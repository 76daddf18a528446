//! The runner protocol, which docs/runner-protocol.md defines: its frames, and the job that asks for runners.

use std::io::{self, IoSlice, Read, Write};

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
/// The descriptors that a runner inherits.
pub const SOCKET: i32 = 3;
pub const BOARD: i32 = 4;
/// The board holds native numbers: the place in the bundle of the task under way and the place to stop at, and for a
/// search a request and the cutoff.
pub const BOARD_BYTES: usize = 24;
/// The most tasks and bytes in one pack.
pub const MAX_PACK_TASKS: u32 = 16_384;
pub const MAX_PACK_BYTES: usize = 32 << 20;
/// The longest text of a failure, or name of a blob.
pub const MAX_TEXT_BYTES: usize = 16 * 1024;

/// The kinds of frame from a worker.
pub mod to_runner {
    pub const SETUP: u32 = 1;
    pub const PACK: u32 = 2;
    pub const RUN: u32 = 3;
    pub const BLOB: u32 = 4;
}

/// The kinds of frame from a runner.
pub mod from_runner {
    pub const READY: u32 = 11;
    pub const VALUES: u32 = 12;
    pub const FAILURE: u32 = 13;
    pub const YIELD: u32 = 14;
    pub const NEED: u32 = 15;
    pub const SOLUTION: u32 = 16;
    pub const PART: u32 = 17;
    pub const STEP: u32 = 18;
}

/// Tasks that are calls in a long-lived process. Their inputs and values are bytes that only it and the client read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// What `status` shows in place of a command.
    pub label: String,
    pub program: Program,
    pub arguments: Vec<Vec<u8>>,
    pub setup: Setup,
    /// Only its client wants the results, so that client may discard them, and the job, as it goes.
    pub is_transient: bool,
    /// Its tasks are the subproblems of a search.
    pub search: Option<Box<crate::search::Outset>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// Looked up on the worker as a command is.
    Named(Vec<u8>),
    /// The job's blob of this name.
    Sent(Vec<u8>),
    /// The worker's own executable.
    Own,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setup {
    Inline(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The job's blob of this name.
    Sent(Vec<u8>),
}

/// What precedes each payload: four 32-bit numbers and a 64-bit length, all little-endian.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub kind: u32,
    pub first: u32,
    pub count: u32,
    pub extra: u32,
    pub len: u64,
}

impl Frame {
    const BYTES: usize = 24;

    pub fn new(kind: u32) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn about(kind: u32, tasks: crate::Span) -> Self {
        Self { first: tasks.start, count: tasks.len() as u32, ..Self::new(kind) }
    }

    pub fn tasks(&self) -> crate::Span {
        self.first..self.first.saturating_add(self.count)
    }

    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; Self::BYTES];
        from.read_exact(&mut bytes)?;
        let [kind, first, count, extra, low, high] =
            std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        Ok(Self { kind, first, count, extra, len: u64::from(high) << 32 | u64::from(low) })
    }

    /// Memory grows with what arrives, not with what the frame claims.
    pub fn read_payload(&self, from: &mut impl Read) -> io::Result<Vec<u8>> {
        let mut payload = Vec::with_capacity(self.len.min(MAX_PACK_BYTES as u64) as usize);
        if from.take(self.len).read_to_end(&mut payload)? as u64 == self.len {
            Ok(payload)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// The payload is the `parts`, joined.
    pub fn write(self, to: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
        let len = parts.iter().map(|part| part.len() as u64).sum::<u64>();
        let header = [self.kind, self.first, self.count, self.extra, len as u32, (len >> 32) as u32]
            .map(u32::to_le_bytes);
        let mut slices: Vec<IoSlice> =
            [header.as_flattened()].iter().chain(parts).map(|part| IoSlice::new(part)).collect();
        let mut slices = &mut slices[..];
        while !slices.is_empty() {
            match to.write_vectored(slices) {
                Ok(written) => IoSlice::advance_slices(&mut slices, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
