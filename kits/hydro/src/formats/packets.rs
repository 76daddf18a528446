//! Walks the chain of packets in a line, and finds it again after a seek or after damage.

use std::io;

use serde::{Deserialize, Serialize};

use super::source::{Source, Window};
use super::{Format, Header};
use crate::{Error, Result};

/// Enough to judge the header of any packet.
const HEADER_BYTES: usize = 64;
const LONGEST_PACKET: u32 = 64 << 20;
const SEARCH_BYTES: usize = 1024;
/// Magic numbers also occur inside payloads, so a packet is believed only if so many more follow it.
const CHAIN: usize = 2;
pub(crate) const SEQUENTIAL_STRIDE: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Packet {
    pub offset: u64,
    pub header: Header,
}

impl Packet {
    fn end(&self) -> u64 {
        self.offset + u64::from(self.header.length)
    }
}

/// The bytes that belong to no whole packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub damaged_bytes: u64,
    pub cut_off_bytes: u64,
    /// Pings that began in those bytes, as far as their headers tell.
    pub pings: u64,
}

impl Loss {
    pub fn described(&self) -> Option<String> {
        let parts = [
            (self.cut_off_bytes, "the file is cut off in mid-packet, and its last"),
            (self.damaged_bytes, "the file is damaged, and"),
        ];
        let parts = parts.iter().filter(|(bytes, _)| *bytes > 0);
        let mut parts: Vec<_> =
            parts.map(|(bytes, cause)| format!("{cause} {bytes} bytes are lost")).collect();
        parts.extend((self.pings > 0).then(|| format!("pings known to be in them: {}", self.pings)));
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

pub(crate) struct Packets<S> {
    pub format: Format,
    /// Where the first packet starts.
    pub first: u64,
    pub length: u64,
    pub loss: Loss,
    pub window: Window<S>,
    next: u64,
}

impl<S: Source> Packets<S> {
    pub fn open(source: S, stride: usize) -> Result<Self> {
        let length = source.length();
        let mut window = Window::new(source, stride);
        let (format, first) = Format::detect(window.get(0, 256).map_err(Error::unreadable)?)?;
        if first > length {
            return Err(Error::input("it is cut off inside its file header"));
        }
        Ok(Self { format, first, length, loss: Loss::default(), window, next: first })
    }

    pub fn bytes(&mut self, packet: Packet) -> io::Result<&[u8]> {
        self.window.get(packet.offset, packet.header.length as usize)
    }

    /// Goes on with the first packet from `offset` on, if one starts before `limit`.
    pub fn seek(&mut self, offset: u64, limit: u64) -> io::Result<()> {
        self.next = if offset <= self.first { self.first } else { self.search(offset, limit)? };
        Ok(())
    }

    /// The next whole packet that starts before `limit`.
    pub fn next_before(&mut self, limit: u64) -> io::Result<Option<Packet>> {
        while self.next < limit.min(self.length) {
            let packet = self.packet_at(self.next)?;
            let whole = packet.filter(|packet| packet.end() <= self.length);
            let resumed = match whole {
                Some(whole) if whole.end() == self.length || self.packet_at(whole.end())?.is_some() => {
                    whole.end()
                }
                _ => self.search(self.next + 1, whole.map_or(limit, |whole| whole.end().max(limit)))?,
            };
            if let Some(whole) = whole.filter(|whole| whole.end() <= resumed) {
                self.next = whole.end();
                return Ok(Some(whole));
            }
            let lost = resumed - self.next;
            if resumed == self.length && (packet.is_some() || lost < HEADER_BYTES as u64) {
                self.loss.cut_off_bytes += lost;
            } else {
                self.loss.damaged_bytes += lost;
            }
            self.loss.pings += u64::from(packet.is_some_and(|packet| packet.header.is_ping));
            self.next = resumed;
        }
        Ok(None)
    }

    /// Where the next ping starts.
    pub fn next_ping_before(&mut self, limit: u64) -> io::Result<Option<u64>> {
        while let Some(packet) = self.next_before(limit)? {
            if packet.header.is_ping {
                return Ok(Some(packet.offset));
            }
        }
        Ok(None)
    }

    /// It may reach past the end of the file.
    fn packet_at(&mut self, offset: u64) -> io::Result<Option<Packet>> {
        let header = self.format.header(self.window.get(offset, HEADER_BYTES)?);
        Ok(header.filter(|header| header.length <= LONGEST_PACKET).map(|header| Packet { offset, header }))
    }

    /// The start of the first believable packet, or else `limit`.
    fn search(&mut self, mut offset: u64, limit: u64) -> io::Result<u64> {
        let (format, limit) = (self.format, limit.min(self.length));
        while offset < limit {
            let span = (limit - offset).min(SEARCH_BYTES as u64) as usize;
            let bytes = self.window.get(offset, span + HEADER_BYTES)?;
            let found = (0..span).find(|&at| format.is_dated_header(&bytes[at..]));
            offset += found.unwrap_or(span) as u64;
            if found.is_some() {
                if self.starts_chain(offset)? {
                    return Ok(offset);
                }
                offset += 1;
            }
        }
        Ok(limit)
    }

    fn starts_chain(&mut self, mut offset: u64) -> io::Result<bool> {
        for link in 0..=CHAIN {
            let Some(packet) = self.packet_at(offset)? else { return Ok(false) };
            offset = packet.end();
            if offset + HEADER_BYTES as u64 > self.length {
                // Only a later packet may be the one that is cut off.
                return Ok(offset <= self.length || link > 0);
            }
        }
        Ok(true)
    }
}
