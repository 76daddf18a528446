//! Kongsberg's EM datagram formats (850-160692), in little-endian `.all` files.

use std::collections::HashMap;

use glam::{DVec2, DVec3};

use super::fields::Fields;
use super::packets::Packet;
use super::{Header, Log};
use crate::navigation::{Fix, Motion};
use crate::ping::{Beam, Ping, Sector, Unused};
use crate::vessel::{Head, Installation, Mount};
use crate::{Cast, clock};

const START: u8 = 2;
const END: u8 = 3;
const INVALID_DETECTION: u8 = 0x80;

#[inline]
pub(super) fn header(bytes: &[u8]) -> Option<Header> {
    if *bytes.get(4)? != START {
        return None;
    }
    let length = bytes.little::<u32>(0).filter(|&length| length >= 19)?.checked_add(4)?;
    Some(Header { length, is_ping: matches!(bytes.get(5)?, b'X' | b'D') })
}

pub(super) fn time(datagram: &[u8]) -> Option<f64> {
    let (date, milliseconds) = (datagram.little::<u32>(8)?, datagram.real::<u32>(12)?);
    let midnight = clock::midnight(date / 10_000, date / 100 % 100, date % 100)?;
    (milliseconds <= 86_401_000.0).then(|| midnight + milliseconds / 1e3)
}

pub(super) fn is_big_endian(start: &[u8]) -> bool {
    start.get(4) == Some(&START)
        && start.big::<u32>(8).is_some_and(|date| (19_700_101..22_000_101).contains(&date))
}

pub(crate) fn checksum(bytes: &[u8]) -> u16 {
    bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(byte.into()))
}

fn is_intact(datagram: &[u8]) -> bool {
    let (body, trailer) = datagram.split_at(datagram.len() - 3);
    trailer[0] == END && trailer.little(1) == Some(checksum(&body[5..]))
}

#[derive(Default)]
pub(super) struct Decoder {
    /// The raw-range datagrams, by their counter and serial number. Counters wrap round.
    ranges: HashMap<u32, Vec<Packet>>,
    second_serial: Option<u16>,
}

impl Decoder {
    pub fn note(&mut self, packet: Packet, datagram: &[u8], log: &mut Log) -> Option<()> {
        let time = || time(datagram).filter(|_| is_intact(datagram));
        match datagram[5] {
            b'N' => {
                self.ranges.entry(datagram.little(16)?).or_default().push(packet);
                log.has_ranges = true;
            }
            b'P' => note_position(time()?, datagram, log)?,
            b'A' => note_attitude(time()?, datagram, log)?,
            b'U' => {
                let step = datagram.real::<u16>(30)? / 100.0;
                let point = |it: &[u8]| Some((it.real::<u32>(0)? * step, it.real::<u32>(4)? / 10.0));
                let points = datagram.entries(32, datagram.size(28)?, 8)?.filter_map(point);
                log.casts.push(Cast::new(Some(time()?), points.collect()).ok()?);
            }
            b'I' if log.installation.heads.is_empty() => {
                time()?;
                let text = String::from_utf8_lossy(datagram.get(22..)?);
                let settings = text.split(',').filter_map(|it| it.split_once('='));
                let settings =
                    settings.filter_map(|(key, value)| Some((key.trim(), value.trim().parse().ok()?)));
                let settings: HashMap<&str, f64> = settings.collect();
                let second = settings.get("R2S").map(|&serial| serial as u16);
                self.second_serial =
                    second.or(datagram.little(20)).filter(|&it| it != 0 && Some(it) != datagram.little(18));
                log.installation = installation(datagram.little(6)?, &settings);
            }
            _ => {}
        }
        Some(())
    }

    pub fn ranges_of(&self, packet: Packet, depths: &[u8]) -> Option<Packet> {
        let candidates = self.ranges.get(&depths.little(16)?)?;
        let later = candidates.partition_point(|ranges| ranges.offset < packet.offset);
        let beside = candidates[later.saturating_sub(1)..].iter().take(2);
        beside.min_by_key(|ranges| ranges.offset.abs_diff(packet.offset)).copied()
    }

    pub fn decode_depths(&self, datagram: &[u8], ping: &mut Ping) -> Result<(), Unused> {
        if datagram[5] == b'D' {
            let model = datagram.little::<u16>(6).unwrap_or(0);
            return Err(Unused::Unsupported(format!("the older D datagram of an EM {model}")));
        }
        ping.head = usize::from(datagram.little(18) == self.second_serial);
        depths(datagram, ping).ok_or(Unused::Damaged)
    }
}

fn note_position(time: f64, datagram: &[u8], log: &mut Log) -> Option<()> {
    const ACTIVE: u8 = 0x80;
    if datagram.get(36)? & ACTIVE != 0 {
        let (y, x) = (datagram.real::<i32>(20)? / 2e7, datagram.real::<i32>(24)? / 1e7);
        log.fixes.push(Fix { time, x, y, altitude: f64::NAN });
        let (speed, course) = (datagram.little::<u16>(30)?, datagram.real::<u16>(32)? / 100.0);
        log.lone_velocity = (speed < 65_534 && course <= 360.0)
            .then(|| DVec2::from_angle(course.to_radians()) * f64::from(speed) / 100.0);
    }
    Some(())
}

fn note_attitude(time: f64, datagram: &[u8], log: &mut Log) -> Option<()> {
    const INACTIVE: u8 = 0b110;
    let count = datagram.size(20)?;
    if datagram.get(22 + 12 * count)? & INACTIVE == 0 {
        for entry in datagram.entries(22, count, 12)? {
            log.motions.push(Motion {
                time: time + entry.real::<u16>(0)? / 1e3,
                roll: entry.real::<i16>(4)? / 100.0,
                pitch: entry.real::<i16>(6)? / 100.0,
                heave: entry.real::<i16>(8)? / 100.0,
                heading: entry.real::<u16>(10)? / 100.0,
            });
        }
    }
    Some(())
}

fn installation(model: u16, settings: &HashMap<&str, f64>) -> Installation {
    let mount = |name: &str| {
        let [x, y, z, roll, pitch, yaw] = ["X", "Y", "Z", "R", "P", "H"]
            .map(|part| settings.get(format!("{name}{part}").as_str()).copied().unwrap_or(0.0));
        Mount { position: [x, y, z], roll, pitch, yaw }
    };
    let head = |transmitter, receiver| Head { transmitter: mount(transmitter), receiver: mount(receiver) };
    let has_whole_heads = matches!(model, 2045 | 3000..=3020);
    let heads = match settings.get("STC").map_or(u8::from(has_whole_heads), |&layout| layout as u8) {
        1 | 2 | 5 => [head("S1", "S1"), head("S2", "S2")],
        4 => [head("S0", "S2"), head("S1", "S3")],
        _ => [head("S1", "S2"), head("S1", "S3")],
    };
    let antenna = format!("P{}", settings.get("APS").unwrap_or(&0.0) + 1.0);
    Installation {
        heads: heads.into(),
        antenna: mount(&antenna).position.into(),
        antenna_stays_level: settings.get(format!("{antenna}M").as_str()) == Some(&1.0),
        // The sonar has already aligned the attitude, and moved the heave to the transmitter.
        motion_sensor: Mount { position: mount("S1").position, ..Mount::default() },
        waterline: settings.get("WLZ").copied(),
        latency: 0.0,
    }
}

fn depths(datagram: &[u8], ping: &mut Ping) -> Option<()> {
    ping.time = time(datagram).filter(|_| is_intact(datagram))?;
    ping.heading = (datagram.real::<u16>(20)? / 100.0).to_radians();
    ping.surface_speed = datagram.real::<u16>(22)? / 10.0;
    let draft = datagram.real::<f32>(24)?;
    ping.transmitter_depth = Some(draft);
    for entry in datagram.entries(40, datagram.size(28)?, 20)? {
        let place = DVec3::new(entry.real::<f32>(8)?, entry.real::<f32>(4)?, entry.real::<f32>(0)? + draft);
        let is_kept = entry.little::<i8>(17)? >= 0;
        ping.beams.push(Beam::solved(place, entry[16] & INVALID_DETECTION == 0 && is_kept));
    }
    ping.has_depths = true;
    Some(())
}

/// Adds the raw ranges to the beams that the depths have made.
pub(super) fn decode_ranges(datagram: &[u8], ping: &mut Ping) -> Option<()> {
    let (sectors, beams) = (datagram.size(22)?, datagram.size(24)?);
    if (time(datagram)? - ping.time).abs() > 1.0 || beams != ping.beams.len() || !is_intact(datagram) {
        return None;
    }
    // The depths repeat it, but may be 0.1 m/s off.
    ping.surface_speed = datagram.real::<u16>(20)? / 10.0;
    let radians = |entry: &[u8]| Some((entry.real::<i16>(0)? / 100.0).to_radians());
    for entry in datagram.entries(36, sectors, 24)? {
        ping.sectors.push(Sector { delay: entry.real::<f32>(8)?, ..Sector::tilted(radians(entry)?) });
    }
    for (beam, entry) in ping.beams.iter_mut().zip(datagram.entries(36 + 24 * sectors, beams, 16)?) {
        (beam.angle, beam.sector, beam.travel_time) =
            (-radians(entry)?, entry[2].into(), entry.real::<f32>(8)?);
    }
    Some(())
}
