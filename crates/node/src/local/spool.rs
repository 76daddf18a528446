//! Holds the output of running tasks until their turn to print: a little in memory, the rest in a temporary file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use oarsman_exec::files::about;
use oarsman_model::Chunk;

const IN_MEMORY: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Spool {
    in_memory: usize,
    /// Has no name, so nothing is left of it after a crash. It is cut into blocks of one chunk each.
    file: Option<File>,
    blocks: u64,
    free_blocks: Vec<u64>,
}

pub(super) enum Piece {
    Memory(Vec<u8>),
    Block { block: u64, len: usize },
}

impl Spool {
    pub fn put(&mut self, bytes: &[u8]) -> io::Result<Piece> {
        if self.in_memory + bytes.len() <= IN_MEMORY || bytes.len() > Chunk::MAX_BYTES {
            self.in_memory += bytes.len();
            return Ok(Piece::Memory(bytes.into()));
        }
        let block = self.free_blocks.last().copied().unwrap_or(self.blocks);
        let mut write = || {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            self.file.insert(file).write_all_at(bytes, offset_of(block))
        };
        write().map_err(|error| {
            io::Error::other(format!("cannot hold output in {}", about(&std::env::temp_dir())(error)))
        })?;
        self.blocks += u64::from(self.free_blocks.pop().is_none());
        Ok(Piece::Block { block, len: bytes.len() })
    }

    pub fn take(&mut self, piece: Piece) -> io::Result<Vec<u8>> {
        self.release(&piece);
        match (piece, &self.file) {
            (Piece::Memory(bytes), _) => Ok(bytes),
            (Piece::Block { block, len }, Some(file)) => {
                let mut bytes = vec![0; len];
                file.read_exact_at(&mut bytes, offset_of(block)).map(|()| bytes)
            }
            (Piece::Block { .. }, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn release(&mut self, piece: &Piece) {
        match piece {
            Piece::Memory(bytes) => self.in_memory -= bytes.len(),
            Piece::Block { block, .. } => self.free_blocks.push(*block),
        }
    }
}

fn offset_of(block: u64) -> u64 {
    block * Chunk::MAX_BYTES as u64
}
