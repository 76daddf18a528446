//! Reads a file in disk sectors, none of them twice, and counts what that costs.

use std::collections::{HashMap, HashSet};
use std::io;

use crate::Source;

const SECTOR: u64 = 512;
const PAGE: u64 = 4096;
/// 32 MiB of them.
const MOST_KEPT: usize = 1 << 16;

pub(super) struct Sectors<S> {
    source: S,
    kept: HashMap<u64, Vec<u8>>,
    pages: HashSet<u64>,
    pub bytes_read: u64,
}

impl<S> Sectors<S> {
    pub fn new(source: S) -> Self {
        Self { source, kept: HashMap::new(), pages: HashSet::new(), bytes_read: 0 }
    }

    /// A cold page cache fetches whole pages.
    pub fn bytes_paged(&self) -> u64 {
        self.pages.len() as u64 * PAGE
    }
}

impl<S: Source> Source for Sectors<S> {
    fn length(&self) -> u64 {
        self.source.length()
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.kept.len() > MOST_KEPT {
            self.kept.clear();
        }
        let mut filled = 0;
        while filled < buffer.len() {
            let at = offset + filled as u64;
            let start = at / SECTOR * SECTOR;
            if !self.kept.contains_key(&start) {
                let mut sector = vec![0; SECTOR.min(self.length() - start) as usize];
                self.source.read_at(&mut sector, start)?;
                self.bytes_read += sector.len() as u64;
                self.pages.insert(start / PAGE);
                self.kept.insert(start, sector);
            }
            filled +=
                io::Read::read(&mut &self.kept[&start][(at - start) as usize..], &mut buffer[filled..])?;
        }
        Ok(())
    }
}
