//! Writes a generated line as `.all` or `.kmall`, with both the raw ranges and the true depths.

use chrono::{Datelike, Timelike};
use glam::{DVec2, Vec3Swizzles};

use super::bytes::Bytes;
use super::world::{Echo, HEAD, Shot, WATERLINE, sound_speed};
use super::{Record, cast};
use crate::clock;
use crate::formats::all::checksum;
use crate::navigation::{Motion, rotation};
use crate::vessel::Mount;

/// Forward and to starboard.
fn offsets(shot: &Shot, echo: &Echo) -> DVec2 {
    DVec2::from_angle(-shot.motion.heading.to_radians()).rotate(echo.place.xy())
}

pub(super) fn all(record: Record) -> Vec<u8> {
    let hundredths = |value: f64| (value * 100.0).round() as i32;
    let [mut first, mut second] = [(); 2].map(|()| Bytes::default());
    let seal = |bytes: &mut Bytes, kind: u8, time: f64| {
        let time = clock::calendar(time);
        bytes.little(4, 2u8).little(5, kind).little(6, 2045u16).little(18, 100u16);
        bytes.little(8, time.year() as u32 * 10_000 + time.month() * 100 + time.day());
        bytes.little(12, time.num_seconds_from_midnight() * 1000 + time.nanosecond() / 1_000_000);
        let (end, sum) = (bytes.0.len() | 1, checksum(&bytes.0[5..]));
        bytes.little(end, 3u8).little(end + 1, sum).little(0, end as u32 - 1);
    };
    match record {
        Record::Start(time) => {
            let Mount { position: [x, y, z], roll, pitch, yaw } = HEAD;
            let text =
                format!("WLZ={WATERLINE},S1X={x},S1Y={y},S1Z={z},S1R={roll},S1P={pitch},S1H={yaw},APS=0,");
            seal(first.raw(22, text.as_bytes()), b'I', time);
            second.little(28, cast().count() as u16).little(30, 1u16);
            for (at, (depth, speed)) in (32..).step_by(8).zip(cast()) {
                second.little(at, hundredths(depth)).little(at + 4, (speed * 10.0).round() as u32);
            }
            seal(&mut second, b'U', time);
        }
        Record::Position(time, (longitude, latitude)) => {
            first
                .little(20, (latitude * 2e7).round() as i32)
                .little(24, (longitude * 1e7).round() as i32)
                .little(36, 0x81u8);
            seal(&mut first, b'P', time);
        }
        Record::Motion(Motion { time, roll, pitch, heading, heave }) => {
            let heave = heave + (rotation(roll, pitch, heading) * HEAD.place()).z - HEAD.position[2];
            for (at, value) in [(26, roll), (28, pitch), (30, heave), (32, heading)] {
                first.little(at, hundredths(value) as i16);
            }
            seal(first.little(20, 1u16).little(34, 1u8), b'A', time);
        }
        Record::Ping(shot, _) => {
            let (beams, speed) =
                (shot.echoes.len() as u16, (sound_speed(shot.transducer_depth) * 10.0).round() as u16);
            first.little(16, shot.number as u16).little(20, speed).little(22, 1u16).little(24, beams);
            second
                .little(16, shot.number as u16)
                .little(20, hundredths(shot.motion.heading) as u16)
                .little(22, speed);
            second.floats(24, &[shot.transducer_depth]).little(28, beams);
            for (beam, echo) in shot.echoes.iter().enumerate() {
                let (raw, solved, DVec2 { x, y }) = (60 + 16 * beam, 40 + 20 * beam, offsets(shot, echo));
                first
                    .little(raw, -hundredths(echo.angle.to_degrees()) as i16)
                    .floats(raw + 8, &[echo.travel_time, 0.0]);
                second.floats(solved, &[echo.place.z - shot.transducer_depth, y, x, 0.0, 0.0]);
            }
            seal(&mut first, b'N', shot.time);
            seal(&mut second, b'X', shot.time);
        }
    }
    [first.0, second.0].concat()
}

pub(super) fn kmall(record: Record) -> Vec<u8> {
    let [mut first, mut second] = [(); 2].map(|()| Bytes::default());
    let stamp = |bytes: &mut Bytes, at, time: f64| {
        bytes.little(at, time as u32).little(at + 4, (time.fract() * 1e9) as u32);
    };
    let seal = |bytes: &mut Bytes, kind: &[u8], time| {
        let length = bytes.0.len() + 4;
        stamp(
            bytes.little(0, length as u32).raw(4, kind).little(10, 2040u16).little(length - 4, length as u32),
            12,
            time,
        );
    };
    match record {
        Record::Start(time) => {
            let Mount { position: [x, y, z], roll, pitch, yaw } = HEAD;
            let text =
                format!("TRAI_HD1:X={x};Y={y};Z={z};R={roll};P={pitch};H={yaw},EMXI:SWLZ={WATERLINE},");
            seal(first.raw(26, text.as_bytes()), b"#IIP", time);
            for (at, (depth, speed)) in (48..).step_by(20).zip(cast()) {
                second.floats(at, &[depth, speed]).grow(at + 20);
            }
            seal(second.little(20, 28u16).little(22, cast().count() as u16), b"#SVP", time);
        }
        // Each ping holds its own.
        Record::Position(..) => {}
        Record::Motion(Motion { time, roll, pitch, heading, heave }) => {
            stamp(
                first.little(20, 12u16).little(23, 1u8).little(26, 1u16).little(28, 132u16).raw(32, b"#KMB"),
                40,
                time,
            );
            seal(first.floats(72, &[roll, pitch, heading, heave]).grow(32 + 132), b"#SKM", time);
        }
        Record::Ping(shot, (longitude, latitude)) => {
            let (info, receive, depth) = (36, 36 + 152 + 48, shot.transducer_depth);
            first.little(20, 1u16).little(22, 1u16).little(24, 12u16).little(26, shot.number as u16);
            first
                .little(info, 152u16)
                .little(info + 92, 1u16)
                .little(info + 94, 48u16)
                .little(info + 124, latitude)
                .little(info + 132, longitude);
            first.floats(info + 96, &[shot.motion.heading, sound_speed(depth), depth, WATERLINE]);
            first
                .little(receive, 32u16)
                .little(receive + 2, shot.echoes.len() as u16)
                .little(receive + 6, 120u16);
            for (at, echo) in (receive + 32..).step_by(120).zip(&shot.echoes) {
                let DVec2 { x, y } = offsets(shot, echo);
                first.little(at + 4, 1u8).floats(at + 72, &[-echo.angle.to_degrees(), 0.0, echo.travel_time]);
                first.floats(at + 96, &[echo.place.z + WATERLINE, y, x]).grow(at + 120);
            }
            seal(&mut first, b"#MRZ", shot.time);
        }
    }
    [first.0, second.0].concat()
}
