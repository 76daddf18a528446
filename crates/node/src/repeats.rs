//! Keeps a resumed run from repeating itself in a file.
//!
//! Output is written before its results commit, so a killed run may leave some past the length that the ledger has.
//! If the resumed run begins with just those bytes, as one in order does, they are not written again. Nothing is ever
//! removed from the file, and if they differ, all is written.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use serde::{Deserialize, Serialize};

use crate::printer::Outlet;

/// Far more than a worker may have uncommitted.
const LONGEST_SURPLUS: u64 = 16 << 20;

/// How much of which file is the output of recorded results.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    file: (u64, u64),
    len: u64,
}

pub(crate) struct WithoutRepeats {
    outlet: Box<dyn Outlet>,
    surplus: Vec<u8>,
    matched: usize,
}

impl WithoutRepeats {
    pub fn new(outlet: Box<dyn Outlet>) -> Self {
        Self { outlet, surplus: Vec::new(), matched: 0 }
    }

    fn metadata(&self) -> Option<Metadata> {
        self.outlet.regular_file()?.metadata().ok()
    }

    pub fn bookmark(&self) -> Option<Bookmark> {
        let unmatched = (self.surplus.len() - self.matched) as u64;
        self.metadata()
            .map(|it| Bookmark { file: (it.dev(), it.ino()), len: it.len().saturating_sub(unmatched) })
    }

    pub fn resume_at(&mut self, bookmark: Bookmark) -> Option<()> {
        let len = self.bookmark().filter(|now| now.file == bookmark.file)?.len.checked_sub(bookmark.len);
        let mut surplus = vec![0; len.filter(|&len| len <= LONGEST_SURPLUS)? as usize];
        // The descriptor itself is only for writing.
        let readable = File::open(format!("/dev/fd/{}", self.outlet.regular_file()?.as_raw_fd())).ok()?;
        readable.read_exact_at(&mut surplus, bookmark.len).ok().map(|()| self.surplus = surplus)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.outlet.sync()
    }
}

impl Write for WithoutRepeats {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let expected = &self.surplus[self.matched..];
        let common = expected.len().min(bytes.len());
        if common > 0 && expected[..common] == bytes[..common] {
            self.matched += common;
            return Ok(common);
        }
        let (surplus, matched) = (std::mem::take(&mut self.surplus), std::mem::take(&mut self.matched));
        if common > 0 {
            self.outlet.write_all(&surplus[..matched])?;
        }
        self.outlet.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.outlet.flush()
    }
}
