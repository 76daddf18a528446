//! Kongsberg's `.kmall` datagrams, after revision I of its format header.

use std::collections::HashMap;

use glam::DVec3;

use super::fields::Fields;
use super::{Header, Log};
use crate::Cast;
use crate::navigation::{Fix, Motion};
use crate::ping::{Beam, Ping, Sector, Unused};
use crate::vessel::{Head, Installation, Mount};

const NORMAL_DETECTION: u8 = 0;

#[inline]
pub(super) fn header(bytes: &[u8]) -> Option<Header> {
    let kind =
        bytes.get(4..8).filter(|kind| kind[0] == b'#' && kind[1..].iter().all(u8::is_ascii_uppercase))?;
    let length = bytes.little(0).filter(|&length| length >= 24)?;
    // Of a ping in several parts, only the first counts.
    Some(Header { length, is_ping: kind == b"#MRZ" && bytes.size(22).is_none_or(|part| part <= 1) })
}

pub(super) fn time(bytes: &[u8], at: usize) -> Option<f64> {
    Some(bytes.real::<u32>(at)? + bytes.real::<u32>(at + 4).filter(|&nanoseconds| nanoseconds < 1e9)? / 1e9)
}

/// Splits off a part that starts with its own length.
fn part(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.split_at_checked(bytes.size(0)?)
}

#[derive(Default)]
pub(super) struct Decoder {
    /// For each head, where the port, centre and starboard parts of its transmitter lie on it.
    subarrays: Vec<[DVec3; 3]>,
}

impl Decoder {
    pub fn note(&mut self, datagram: &[u8], log: &mut Log) -> Option<()> {
        match &datagram[4..8] {
            b"#MRZ" if datagram.size(20)? <= 1 => {
                let info = part(&datagram[24..])?.1;
                let (y, x, altitude) = (info.little(124)?, info.little(132)?, f64::NAN);
                log.ping_fixes.push(Fix { time: time(datagram, 12)?, x, y, altitude });
            }
            b"#SKM" => note_motion(datagram, log)?,
            b"#SVP" => {
                let point = |it: &[u8]| Some((it.real::<f32>(0)?, it.real::<f32>(4)?));
                let points =
                    datagram.entries(20 + datagram.size(20)?, datagram.size(22)?, 20)?.filter_map(point);
                log.casts.push(Cast::new(Some(time(datagram, 12)?), points.collect()).ok()?);
            }
            b"#IIP" if log.installation.heads.is_empty() => {
                log.installation = self.installation(&String::from_utf8_lossy(datagram.get(26..)?));
            }
            _ => {}
        }
        Some(())
    }

    /// The text has the form `DEVICE:KEY=value;KEY=value,DEVICE:…`.
    fn installation(&mut self, text: &str) -> Installation {
        type Device<'a> = HashMap<&'a str, &'a str>;
        let devices: HashMap<&str, Device> = (text
            .split(',')
            .filter_map(|device| device.trim().split_once(':')))
        .map(|(name, settings)| (name, settings.split(';').filter_map(|it| it.split_once('=')).collect()))
        .collect();
        let number = |device: &Device, key: &str| device.get(key)?.trim().parse::<f64>().ok();
        let three = |device: &Device, prefix: &str, keys: [&str; 3]| {
            let [x, y, z] = keys.map(|key| number(device, &format!("{prefix}{key}")));
            Some(DVec3::new(x?, y?, z?))
        };
        let offset = |device: &Device, prefixes: &[&str]| {
            prefixes.iter().find_map(|prefix| three(device, prefix, ["X", "Y", "Z"])).unwrap_or_default()
        };
        let mount = |device: &Device| {
            let [roll, pitch, yaw] = three(device, "", ["R", "P", "H"]).unwrap_or_default().to_array();
            Mount { position: offset(device, &[""]).into(), roll, pitch, yaw }
        };
        let first_of = |names: &[String]| names.iter().find_map(|name| devices.get(name.as_str()));
        let mut heads = Vec::new();
        for head in 1..=2 {
            let whole = format!("TRAI_HD{head}");
            let transmitter = first_of(&[whole.clone(), format!("TRAI_TX{head}"), "TRAI_TX1".into()]);
            let Some((tx, rx)) = transmitter.zip(first_of(&[whole, format!("TRAI_RX{head}")])) else { break };
            self.subarrays.push(["IP", "IC", "IS"].map(|subarray| offset(tx, &[subarray, "IT"])));
            let mut receiver = mount(rx);
            receiver.position = (receiver.place() + receiver.rotation() * offset(rx, &["IR", "I"])).into();
            heads.push(Head { transmitter: mount(tx), receiver });
        }
        let mut sensors = ["ATTI_1", "ATTI_2"].iter().filter_map(|name| devices.get(name));
        Installation {
            heads,
            motion_sensor: sensors.find(|it| it.get("U") == Some(&"ACTIVE")).map(mount).unwrap_or_default(),
            waterline: devices.get("EMXI").and_then(|device| number(device, "SWLZ")),
            // Pings hold the position of the reference point itself.
            ..Installation::default()
        }
    }

    pub fn decode(&self, datagram: &[u8], ping: &mut Ping) -> Result<(), Unused> {
        if datagram.size(20) > Some(1) {
            return Err(Unused::Unsupported("#MRZ datagrams split into parts".into()));
        }
        self.soundings(datagram, ping).ok_or(Unused::Damaged)
    }

    fn soundings(&self, datagram: &[u8], ping: &mut Ping) -> Option<()> {
        let (common, rest) = part(&datagram[24..])?;
        let (info, rest) = part(rest)?;
        ping.time = time(datagram, 12)?;
        ping.head = common.little::<u8>(9)?.into();
        ping.heading = info.real::<f32>(96)?.to_radians();
        ping.surface_speed = info.real::<f32>(100)?;
        ping.transmitter_depth = Some(info.real::<f32>(104)?);
        let (waterline, sectors, sector_bytes) = (info.real::<f32>(108)?, info.size(92)?, info.size(94)?);
        let subarrays = self.subarrays.get(ping.head).copied().unwrap_or_default();
        for entry in rest.entries(0, sectors, sector_bytes)? {
            ping.sectors.push(Sector {
                delay: entry.real::<f32>(4)?,
                offset: subarrays.get(usize::from(entry[2])).copied().unwrap_or_default(),
                ..Sector::tilted(entry.real::<f32>(8)?.to_radians())
            });
        }
        let (receive, rest) = part(&rest[sectors * sector_bytes..])?;
        let (main, extra, classes) =
            (receive.size(2)?, receive.size(26)?, receive.size(28)? * receive.size(30)?);
        for entry in rest.entries(classes, main + extra, receive.size(6)?)? {
            let real = |at| entry.real::<f32>(at);
            let place = DVec3::new(real(104)?, real(100)?, real(96)? - waterline);
            ping.beams.push(Beam {
                sector: entry[2].into(),
                angle: -real(72)?.to_radians(),
                travel_time: real(80)?,
                // Extra detections lie in the water column.
                ..Beam::solved(place, entry[3] == NORMAL_DETECTION && entry[4] != 0)
            });
        }
        (ping.has_ranges, ping.has_depths) = (true, true);
        Some(())
    }
}

fn note_motion(datagram: &[u8], log: &mut Log) -> Option<()> {
    const ACTIVE: u8 = 1;
    const INVALID_ROLL_OR_HEADING: u32 = 0b110;
    let (info, samples) = part(&datagram[20..])?;
    if info.get(3)? & ACTIVE != 0 {
        for sample in samples.entries(0, info.size(6)?, info.size(8)?)? {
            let [roll, pitch, heading, heave] = [40, 44, 48, 52].map(|at| sample.real::<f32>(at));
            if sample.little::<u32>(16)? & INVALID_ROLL_OR_HEADING == 0 {
                let time = time(sample, 8)?;
                log.motions.push(Motion {
                    time,
                    roll: roll?,
                    pitch: pitch?,
                    heading: heading?,
                    heave: heave?,
                });
            }
        }
    }
    Some(())
}
