//! Where a line's bytes come from.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::{Error, Result};

/// Bytes that can be read at any place.
pub trait Source {
    fn length(&self) -> u64;
    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

/// A file as long as it was when opened, although a sonar may still be adding to it.
pub struct SonarFile {
    file: File,
    length: u64,
}

impl SonarFile {
    pub fn open(path: &Path) -> Result<Self> {
        // Before opening, which for a pipe would wait.
        let metadata = path.metadata().map_err(Error::unreadable)?;
        if !metadata.is_file() {
            return Err(Error::input("it is not a regular file").with_help("name the sonar files themselves"));
        }
        Ok(Self { file: File::open(path).map_err(Error::unreadable)?, length: metadata.len() })
    }

    /// Keeps the kernel from reading ahead.
    pub(crate) fn for_sampling(self) -> Self {
        rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::Random).ok();
        self
    }
}

impl Source for SonarFile {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }
}

impl Source for &[u8] {
    fn length(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

/// The part of a source that was last read.
pub(crate) struct Window<S> {
    pub source: S,
    /// The least that one read takes.
    stride: usize,
    start: u64,
    filled: usize,
    buffer: Vec<u8>,
}

impl<S: Source> Window<S> {
    pub fn new(source: S, stride: usize) -> Self {
        Self { source, stride, start: 0, filled: 0, buffer: Vec::new() }
    }

    /// Gives fewer bytes only at the end of the source.
    pub fn get(&mut self, offset: u64, wanted: usize) -> io::Result<&[u8]> {
        let left = self.source.length().saturating_sub(offset) as usize;
        let wanted = wanted.min(left);
        if wanted == 0 {
            return Ok(&[]);
        }
        if offset < self.start || offset + wanted as u64 > self.start + self.filled as u64 {
            let length = wanted.max(self.stride).min(left);
            self.buffer.resize(self.buffer.len().max(length), 0);
            self.filled = 0;
            self.source.read_at(&mut self.buffer[..length], offset)?;
            (self.start, self.filled) = (offset, length);
        }
        Ok(&self.buffer[(offset - self.start) as usize..][..wanted])
    }
}
