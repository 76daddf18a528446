//! The three sonar formats, behind one interface. A line is read twice: first for its navigation and settings,
//! which often come later than the pings that need them, and then ping by ping.

pub(crate) mod all;
pub(crate) mod fields;
mod kmall;
pub(crate) mod packets;
pub(crate) mod source;
mod xtf;

use std::io;
use std::path::Path;

use glam::DVec2;

use self::packets::{Loss, Packet, Packets, SEQUENTIAL_STRIDE};
use self::source::Source;
use crate::navigation::{Fix, Motion};
use crate::ping::{Ping, Unused};
use crate::vessel::Installation;
use crate::{Cast, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Xtf,
    All,
    Kmall,
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// Of the whole packet.
    pub length: u32,
    pub is_ping: bool,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Xtf => "xtf",
            Self::All => "all",
            Self::Kmall => "kmall",
        }
    }

    pub fn is_named_like_a_line(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        [Self::Xtf, Self::All, Self::Kmall]
            .iter()
            .any(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    /// By content, with the place of the first packet.
    fn detect(start: &[u8]) -> Result<(Self, u64)> {
        if let Some(format) =
            [Self::Kmall, Self::All].into_iter().find(|format| format.is_dated_header(start))
        {
            return Ok((format, 0));
        }
        let cause = match (xtf::header_length(start), start) {
            (Some(length), _) => return Ok((Self::Xtf, length)),
            (_, []) => "it is empty",
            (_, [0x1f, 0x8b, ..]) => "it is compressed with gzip",
            _ if all::is_big_endian(start) => "it is a big-endian .all file, which is not supported",
            _ => "it is in none of the known formats",
        };
        Err(Error::input(cause).with_help("give uncompressed XTF, Kongsberg .all or .kmall files"))
    }

    #[inline]
    fn header(self, bytes: &[u8]) -> Option<Header> {
        match self {
            Self::Xtf => xtf::header(bytes),
            Self::All => all::header(bytes),
            Self::Kmall => kmall::header(bytes),
        }
    }

    /// A stricter test, for bytes that no packet has pointed to.
    #[inline]
    fn is_dated_header(self, bytes: &[u8]) -> bool {
        self.header(bytes).is_some()
            && match self {
                Self::Xtf => xtf::packet_time(bytes),
                Self::All => all::time(bytes),
                Self::Kmall => kmall::time(bytes, 12),
            }
            .is_some()
    }
}

/// All that a line holds beside its pings.
#[derive(Default)]
pub(crate) struct Log {
    pub fixes: Vec<Fix>,
    /// North and east, for a line with a single fix.
    pub lone_velocity: Option<DVec2>,
    pub motions: Vec<Motion>,
    /// What the pings' own headers say, for a line with no records of its sensors.
    pub ping_fixes: Vec<Fix>,
    pub ping_motions: Vec<Motion>,
    /// Time and degrees, from a gyro compass with records of its own.
    pub headings: Vec<(f64, f64)>,
    /// Raw ranges were logged, whether or not they make pings.
    pub has_ranges: bool,
    /// Positions are metres in some projection, not degrees.
    pub is_projected: bool,
    pub casts: Vec<Cast>,
    pub installation: Installation,
    pub damaged_records: u64,
}

/// A format's state during both passes.
enum Decoder {
    Xtf(xtf::Decoder),
    All(all::Decoder),
    Kmall(kmall::Decoder),
}

pub(crate) struct Recording<S> {
    packets: Packets<S>,
    decoder: Decoder,
    pings: Vec<Packet>,
}

impl<S: Source> Recording<S> {
    /// Makes the first pass, over the packets that start before `limit`.
    pub fn open(source: S, limit: u64) -> Result<(Self, Log)> {
        let packets = Packets::open(source, SEQUENTIAL_STRIDE)?;
        Self::first_pass(packets, limit).map_err(Error::unreadable)
    }

    fn first_pass(mut packets: Packets<S>, limit: u64) -> io::Result<(Self, Log)> {
        let (mut log, mut pings) = (Log::default(), Vec::new());
        let mut decoder = match packets.format {
            Format::Xtf => {
                Decoder::Xtf(xtf::Decoder::new(packets.window.get(0, packets.first as usize)?, &mut log))
            }
            Format::All => Decoder::All(all::Decoder::default()),
            Format::Kmall => Decoder::Kmall(kmall::Decoder::default()),
        };
        while let Some(packet) = packets.next_before(limit)? {
            let bytes = packets.bytes(packet)?;
            let read = match &mut decoder {
                Decoder::Xtf(xtf) => xtf.note(bytes, &mut log),
                Decoder::All(all) => all.note(packet, bytes, &mut log),
                Decoder::Kmall(kmall) => kmall.note(bytes, &mut log),
            };
            if packet.header.is_ping {
                pings.push(packet);
            } else {
                log.damaged_records += u64::from(read.is_none());
            }
        }
        Ok((Self { packets, decoder, pings }, log))
    }

    pub fn format(&self) -> Format {
        self.packets.format
    }

    pub fn loss(&self) -> Loss {
        self.packets.loss
    }

    /// One for each head.
    pub fn ping_count(&self) -> usize {
        self.pings.len()
    }

    /// Fills `ping`, whose buffers are used again.
    pub fn decode(&mut self, index: usize, ping: &mut Ping) -> io::Result<Result<(), Unused>> {
        ping.clear();
        let packet = self.pings[index];
        let bytes = self.packets.bytes(packet)?;
        let decoded = match &self.decoder {
            Decoder::Xtf(xtf) => xtf.decode(bytes, ping),
            Decoder::Kmall(kmall) => kmall.decode(bytes, ping),
            Decoder::All(all) => {
                let decoded = all.decode_depths(bytes, ping);
                if let Some(ranges) = all.ranges_of(packet, bytes).filter(|_| decoded.is_ok()) {
                    ping.has_ranges = all::decode_ranges(self.packets.bytes(ranges)?, ping).is_some();
                }
                decoded
            }
        };
        Ok(decoded)
    }
}
