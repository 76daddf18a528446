//! The beams that follow an XTF ping header, in each sonar's own layout.

use chrono::NaiveDate;
use glam::DVec2;

use super::ping_fix;
use crate::clock;
use crate::formats::fields::Fields;
use crate::ping::{Beam, Ping, Sector};

/// A sonar's clock is finer than the ping header's, but it counts only if it was set.
fn prefer_sonar_time(ping: &mut Ping, time: f64) {
    if (time - ping.time).abs() < 2.0 {
        ping.time = time;
    }
}

/// A big-endian BTH0 datagram of named sections.
pub(super) fn r2sonic(_: &[u8], payload: &[u8], ping: &mut Ping) -> Option<()> {
    let datagram = payload.get(..payload.big::<u32>(4)? as usize).filter(|it| it.starts_with(b"BTH0"))?;
    let section = |name: &[u8]| {
        let mut rest = datagram.get(12..)?;
        loop {
            let (section, later) = rest.split_at_checked(rest.big::<u16>(2).filter(|&n| n >= 4)?.into())?;
            if section.starts_with(name) {
                return Some(section);
            }
            rest = later;
        }
    };
    let real = |section: &[u8], at| section.big::<f32>(at).map(f64::from);
    let (head, ranges) = (section(b"H0")?, section(b"R0")?);
    prefer_sonar_time(ping, f64::from(head.big::<u32>(28)?) + f64::from(head.big::<u32>(32)?) / 1e9);
    ping.surface_speed = real(head, 44)?;
    ping.sectors.push(Sector::tilted(real(head, 68)?));
    let (count, scale) = (head.big::<u16>(114)?.into(), real(ranges, 4)?);
    for range in ranges.entries(8, count, 2)? {
        ping.beams.push(Beam::ranged(f64::from(range.big::<u16>(0)?) * scale, 0.0));
    }
    if let Some(angles) = section(b"A2") {
        let (first, scale, mut steps) = (real(angles, 4)?, real(angles, 8)?, 0u32);
        for (beam, step) in ping.beams.iter_mut().zip(angles.entries(36, count, 2)?) {
            steps += u32::from(step.big::<u16>(0)?);
            beam.angle = first + scale * f64::from(steps);
        }
    } else {
        let angles = section(b"A0")?;
        let (first, last) = (real(angles, 4)?, real(angles, 8)?);
        for (index, beam) in ping.beams.iter_mut().enumerate() {
            beam.angle = first + (last - first) * index as f64 / (count.max(2) - 1) as f64;
        }
    }
    if let Some(qualities) = section(b"Q0") {
        const PHASE_OR_AMPLITUDE: u8 = 0b1100;
        for (index, beam) in ping.beams.iter_mut().enumerate() {
            let pair = qualities.get(4 + index / 2)?;
            beam.is_good &= (if index % 2 == 0 { pair >> 4 } else { *pair }) & PHASE_OR_AMPLITUDE != 0;
        }
    }
    ping.has_ranges = true;
    Some(())
}

/// The 7027 record among a packet's 7k records, or else the type of the last whole one.
pub(super) fn reson_record(mut payload: &[u8]) -> Result<&[u8], Option<u32>> {
    let mut other = None;
    while payload.little::<u32>(4) == Some(0xFFFF)
        && let Some(length) = payload.little::<u32>(8).filter(|&length| length >= 64)
        && let Some((record, rest)) = payload.split_at_checked(length as usize)
    {
        (other, payload) = (record.little(32), rest);
        if other == Some(7027) {
            return Ok(record);
        }
    }
    Err(other)
}

pub(super) fn reson(_: &[u8], payload: &[u8], ping: &mut Ping) -> Option<()> {
    const BRIGHT_AND_COLLINEAR: u32 = 0b11;
    let (frame, record) = reson_record(payload).ok()?.split_at(64);
    if let Some(day) =
        NaiveDate::from_yo_opt(frame.little::<u16>(20)?.into(), frame.little::<u16>(22)?.into())
    {
        let since = frame.real::<u8>(28)? * 3600.0 + frame.real::<u8>(29)? * 60.0 + frame.real::<f32>(24)?;
        prefer_sonar_time(ping, clock::seconds(day.into()) + since);
    }
    let rate = record.real::<f32>(27)?;
    ping.sectors.push(Sector::tilted(record.real::<f32>(31)?));
    let entries =
        record.entries(99, record.little::<u32>(14)? as usize, record.little::<u32>(18)? as usize)?;
    let passed = |entry: &[u8]| entry.little::<u32>(14).unwrap_or(0) & BRIGHT_AND_COLLINEAR;
    // A sonar that does not run these tests leaves all their bits clear.
    let is_tested = entries.clone().any(|entry| passed(entry) != 0);
    for entry in entries {
        let mut beam = Beam::ranged(entry.real::<f32>(2)? / rate, entry.real::<f32>(6)?);
        beam.is_good &= !is_tested || passed(entry) == BRIGHT_AND_COLLINEAR;
        ping.beams.push(beam);
    }
    ping.has_ranges = true;
    Some(())
}

pub(super) fn qps(packet: &[u8], payload: &[u8], ping: &mut Ping) -> Option<()> {
    let mut last = None;
    for entry in payload.entries(0, packet.size(4)?, 64)? {
        let (delay, tilt) = (entry.real::<f64>(24)?, entry.real::<f64>(40)?);
        if last.replace((delay, tilt)) != Some((delay, tilt)) {
            ping.sectors.push(Sector { delay, ..Sector::tilted(tilt.to_radians()) });
        }
        let beam = Beam::ranged(entry.little(16)?, entry.real::<f64>(32)?.to_radians());
        ping.beams.push(Beam { sector: (ping.sectors.len() - 1) as u16, ..beam });
    }
    ping.has_ranges = true;
    Some(())
}

/// Finished depths, with offsets north and east of the ping's own position.
pub(super) fn xyza(packet: &[u8], payload: &[u8], ping: &mut Ping) -> Option<()> {
    ping.fix = Some(ping_fix(packet)?);
    ping.heading = packet.real::<f32>(212)?.to_radians();
    let to_vessel = DVec2::from_angle(-ping.heading);
    let entries = payload.chunks_exact(31);
    // There is no count, and padding looks like beams.
    let count =
        entries.clone().rposition(|entry| entry.iter().any(|&byte| byte != 0)).map_or(0, |last| last + 1);
    for entry in entries.take(count) {
        let offset = to_vessel.rotate(DVec2::new(entry.little(0)?, entry.little(8)?));
        let depth = entry.real::<f32>(16)?;
        ping.beams.push(Beam::solved(offset.extend(depth), depth != 0.0));
    }
    ping.has_depths = true;
    Some(())
}
