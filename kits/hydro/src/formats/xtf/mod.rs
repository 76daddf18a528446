//! Triton's eXtended Triton Format, revision 41: the file header and the navigation packets.

mod payloads;

use std::collections::BTreeSet;

use glam::DVec3;

use super::fields::Fields;
use super::{Header, Log};
use crate::clock;
use crate::navigation::{Fix, Motion};
use crate::ping::{Ping, Unused};
use crate::vessel::{Head, Installation, Mount};

const MAGIC: u16 = 0xFACE;
const PREFIX_BYTES: u32 = 14;
const PING_HEADER_BYTES: usize = 256;
const CHANNEL_BYTES: usize = 128;
const BATHYMETRY_CHANNEL: u8 = 3;

const VENDOR: u8 = 2;
const ATTITUDE: u8 = 3;
const XYZA: u8 = 17;
const QPS: u8 = 28;
const NAVIGATION: u8 = 42;
const RESON: u8 = 61;
const R2SONIC_BY_QINSY: u8 = 65;
const R2SONIC_BY_TRITON: u8 = 68;
const GYRO: u8 = 84;
const POSITION: u8 = 107;

/// What a type of packet holds, if that is bathymetry.
fn payload_name(kind: u8) -> Option<&'static str> {
    Some(match kind {
        VENDOR => "vendor bathymetry",
        XYZA => "XYZA",
        QPS => "QPS multibeam",
        RESON => "Reson 7k",
        R2SONIC_BY_QINSY | R2SONIC_BY_TRITON => "R2Sonic",
        5 | 16 => "Elac",
        9 | 10 => "SeaView",
        14 | 18 => "Klein 5000 bathymetry",
        22 | 26 => "single beam",
        25 | 74 => "generic multibeam",
        27 => "QPS multi-transducer",
        60 => "Benthos CAATI",
        70 => "Coda Echoscope",
        73 => "EdgeTech 4600",
        _ => return None,
    })
}

/// None unless this is the start of an XTF file.
pub(super) fn header_length(start: &[u8]) -> Option<u64> {
    let wide = start.size(166)? + start.size(168)? + start.size(172)?;
    let channels =
        wide + [170, 171, 174].iter().filter_map(|&at| start.get(at)).map(|&n| n as usize).sum::<usize>();
    // The first byte is also the `{` that opens a JSON file, whose text would make thousands of channels.
    (start[0] == 123 && channels <= 255)
        .then(|| (256 + channels * CHANNEL_BYTES).next_multiple_of(1024) as u64)
}

#[inline]
pub(super) fn header(bytes: &[u8]) -> Option<Header> {
    if bytes.little::<u16>(0)? != MAGIC {
        return None;
    }
    let length = bytes.little(10).filter(|&length| length >= PREFIX_BYTES)?;
    Some(Header { length, is_ping: payload_name(bytes[2]).is_some() })
}

/// To the second, which is as far as the types agree.
pub(super) fn packet_time(packet: &[u8]) -> Option<f64> {
    let at = if packet[2] == ATTITUDE { 54 } else { 14 };
    let [month, day, hour, minute, second] = packet.get(at + 2..)?.first_chunk()?.map(u32::from);
    let midnight = clock::midnight(packet.little::<u16>(at)?.into(), month, day)?;
    (hour < 24 && minute < 60 && second <= 60)
        .then(|| midnight + f64::from(hour * 3600 + minute * 60 + second))
}

fn ping_time(packet: &[u8]) -> Option<f64> {
    Some(packet_time(packet)? + packet.real::<u8>(21)? / 100.0)
}

fn ping_fix(packet: &[u8]) -> Option<Fix> {
    // The sensor's position, or else the ship's.
    let at = if packet.real::<f64>(160)? == 0.0 && packet.real::<f64>(168)? == 0.0 { 128 } else { 160 };
    Some(Fix {
        time: ping_time(packet)?,
        y: packet.little(at)?,
        x: packet.little(at + 8)?,
        altitude: f64::NAN,
    })
}

/// From the places of roll, pitch, heading and heave.
fn motion(packet: &[u8], time: f64, places: [usize; 4]) -> Option<Motion> {
    let [roll, pitch, heading, heave_up] = places.map(|at| packet.real::<f32>(at));
    Some(Motion { time, roll: roll?, pitch: pitch?, heading: heading?, heave: -heave_up? })
}

pub(super) struct Decoder {
    sonar_type: u16,
    heads: usize,
    /// The sub-channels that pings have come on.
    channels: BTreeSet<u8>,
}

impl Decoder {
    pub fn new(header: &[u8], log: &mut Log) -> Self {
        log.is_projected = header.little::<u16>(164) == Some(0);
        log.installation = installation(header).unwrap_or_default();
        Self {
            sonar_type: header.little(34).unwrap_or(0),
            heads: log.installation.heads.len(),
            channels: BTreeSet::new(),
        }
    }

    pub fn note(&mut self, packet: &[u8], log: &mut Log) -> Option<()> {
        let mut note_fix = |fraction: f64, at: usize| {
            let (y, x, altitude) = (packet.little(at)?, packet.little(at + 8)?, packet.little(at + 16)?);
            log.fixes.push(Fix { time: packet_time(packet)? + fraction, y, x, altitude });
            Some(())
        };
        match packet[2] {
            // The field is named microseconds, but counts tenths of milliseconds.
            POSITION => note_fix(packet.real::<u16>(21)? / 1e4, 23)?,
            NAVIGATION => note_fix(packet.real::<u32>(21)? / 1e6, 33)?,
            ATTITUDE => {
                let time = packet_time(packet)? + packet.real::<u16>(61)? / 1e3;
                log.motions.push(motion(packet, time, [34, 30, 50, 38])?);
            }
            GYRO => log
                .headings
                .push((packet_time(packet)? + packet.real::<u32>(21)? / 1e6, packet.real::<f32>(33)?)),
            kind if payload_name(kind).is_some() => {
                self.channels.insert(packet[3]);
                let fix = ping_fix(packet)?;
                log.ping_motions.push(motion(packet, fix.time, [208, 204, 212, 216])?);
                // Pings repeat the last fix until the next one comes.
                let is_stale = |last: &Fix| (last.x, last.y) == (fix.x, fix.y) && fix.time - last.time < 1.5;
                if !log.ping_fixes.last().is_some_and(is_stale) {
                    log.ping_fixes.push(fix);
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn decode(&self, packet: &[u8], ping: &mut Ping) -> Result<(), Unused> {
        let kind = packet[2];
        let unsupported = || {
            let name = payload_name(kind).unwrap_or_default();
            Unused::Unsupported(format!("XTF type {kind}, {name}, from sonar type {}", self.sonar_type))
        };
        let payload = packet.get(PING_HEADER_BYTES..).unwrap_or_default();
        let decode = match kind {
            R2SONIC_BY_QINSY | R2SONIC_BY_TRITON => payloads::r2sonic,
            VENDOR if payload.starts_with(b"BTH0") => payloads::r2sonic,
            RESON => match payloads::reson_record(payload) {
                Err(Some(other)) => {
                    return Err(Unused::Unsupported(format!("Reson record {other} without 7027")));
                }
                _ => payloads::reson,
            },
            QPS => payloads::qps,
            XYZA => payloads::xyza,
            _ => return Err(unsupported()),
        };
        ping.time = ping_time(packet).ok_or(Unused::Damaged)?;
        // Not every program numbers its heads from 0.
        let is_numbered = self.channels.last().is_some_and(|&last| usize::from(last) < self.heads);
        ping.head = if is_numbered { packet[3].into() } else { self.channels.range(..packet[3]).count() };
        // Many programs log half the speed.
        let speed = packet.real::<f32>(32).ok_or(Unused::Damaged)?;
        ping.surface_speed = if speed < 1000.0 { 2.0 * speed } else { speed };
        decode(packet, payload, ping).ok_or(Unused::Damaged)
    }
}

/// XTF's X is starboard and its Y is forward.
fn installation(header: &[u8]) -> Option<Installation> {
    let three = |bytes: &[u8], places: [usize; 3]| {
        let [x, y, z] = places.map(|at| bytes.real::<f32>(at));
        Some(DVec3::new(x?, y?, z?))
    };
    let mount = |bytes: &[u8], position, angles| {
        let [roll, pitch, yaw] = three(bytes, angles)?.to_array();
        Some(Mount { position: three(bytes, position)?.to_array(), roll, pitch, yaw })
    };
    let channels = header.get(256..)?.chunks_exact(CHANNEL_BYTES).filter(|it| it[0] == BATHYMETRY_CHANNEL);
    let heads = channels.filter_map(|channel| mount(channel, [52, 48, 56], [68, 64, 60]));
    Some(Installation {
        heads: heads.map(Head::single).collect(),
        antenna: three(header, [216, 220, 224])?,
        motion_sensor: mount(header, [232, 236, 240], [252, 248, 244])?,
        latency: header.real::<i32>(204)? / 1e3,
        ..Installation::default()
    })
}
