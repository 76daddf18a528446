//! Writes a generated line as XTF.

use chrono::{Datelike, Timelike};

use super::bytes::Bytes;
use super::world::{HEAD, Shot, sound_speed};
use super::{Record, Sonar};
use crate::clock;
use crate::navigation::Motion;

pub(super) fn write(sonar: Sonar, record: Record) -> Vec<u8> {
    let mut bytes = Bytes::default();
    let kind: u8 = match record {
        Record::Start(_) => {
            let [forward, starboard, down] = HEAD.position;
            bytes.raw(0, b"\x7b\x01oarsman").little(164, 3u16).little(168, 1u16).little(256, 3u8).grow(1024);
            bytes.floats(256 + 48, &[starboard, forward, down, HEAD.yaw, HEAD.pitch, HEAD.roll]);
            return bytes.0;
        }
        Record::Position(time, (longitude, latitude)) => {
            let microseconds = date(&mut bytes, 14, time);
            bytes.little(21, (microseconds / 100) as u16).little(23, latitude).little(31, longitude).grow(64);
            107
        }
        Record::Motion(Motion { time, roll, pitch, heading, heave }) => {
            let microseconds = date(&mut bytes, 54, time);
            bytes
                .little(61, (microseconds / 1000) as u16)
                .floats(30, &[pitch, roll, -heave])
                .floats(50, &[heading]);
            3
        }
        Record::Ping(shot, (longitude, latitude)) => {
            let (microseconds, Motion { roll, pitch, heading, heave, .. }) =
                (date(&mut bytes, 14, shot.time), shot.motion);
            bytes
                .little(21, (microseconds / 10_000) as u8)
                .little(28, shot.number)
                .little(160, latitude)
                .little(168, longitude);
            bytes
                .floats(32, &[sound_speed(shot.transducer_depth) / 2.0])
                .floats(204, &[pitch, roll, heading, -heave]);
            let (kind, payload) = match sonar {
                Sonar::Reson => (61, reson(shot)),
                Sonar::Qps => (28, qps(shot)),
                Sonar::Xyza => (17, xyza(shot)),
                _ => (65, r2sonic(shot)),
            };
            bytes.little(4, shot.echoes.len() as u16).raw(256, &payload.0);
            kind
        }
    };
    let length = bytes.0.len().next_multiple_of(64);
    bytes.little(0, 0xFACEu16).little(2, kind).little(10, length as u32).grow(length);
    bytes.0
}

/// Gives the microseconds that are left.
fn date(bytes: &mut Bytes, at: usize, time: f64) -> u32 {
    let time = clock::calendar(time);
    let parts = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    bytes.little(at, time.year() as u16).raw(at + 2, &parts.map(|part| part as u8));
    time.nanosecond() / 1000
}

fn r2sonic(shot: &Shot) -> Bytes {
    const SECONDS: f32 = 2e-6;
    const RADIANS: f32 = 2e-5;
    let [mut head, mut ranges, mut angles, mut qualities] = [(); 4].map(|()| Bytes::default());
    head.big(28, shot.time as u32).big(32, (shot.time.fract() * 1e9) as u32).big(36, shot.number);
    head.big(44, sound_speed(shot.transducer_depth) as f32).big(114, shot.echoes.len() as u16);
    let (first, mut steps) = (shot.echoes[0].angle as f32, 0);
    ranges.big(4, SECONDS);
    angles.big(4, first).big(8, RADIANS);
    for (beam, echo) in shot.echoes.iter().enumerate() {
        let step =
            (((echo.angle - f64::from(first)) / f64::from(RADIANS)).round() as u32).saturating_sub(steps);
        steps += step;
        ranges.big(8 + 2 * beam, (echo.travel_time / f64::from(SECONDS)).round() as u16);
        angles.big(36 + 2 * beam, step as u16);
        qualities.little(4 + beam / 2, 0xBBu8);
    }
    let mut datagram = Bytes::default();
    datagram.raw(0, b"BTH0").grow(12);
    for (name, mut section) in [(b"H0", head), (b"R0", ranges), (b"A2", angles), (b"Q0", qualities)] {
        let length = section.0.len().next_multiple_of(4);
        datagram.0.extend(&section.raw(0, name).big(2, length as u16).grow(length).0);
    }
    datagram.big(4, datagram.0.len() as u32);
    datagram
}

fn reson(shot: &Shot) -> Bytes {
    const RATE: f64 = 34_482.0;
    let (mut record, time) = (Bytes::default(), clock::calendar(shot.time));
    record
        .little(0, 5u16)
        .little(2, 60u16)
        .little(4, 0xFFFFu32)
        .little(20, time.year() as u16)
        .little(22, time.ordinal() as u16);
    record
        .floats(24, &[shot.time % 60.0])
        .little(28, time.hour() as u8)
        .little(29, time.minute() as u8)
        .little(32, 7027u32);
    record.little(64 + 14, shot.echoes.len() as u32).little(64 + 18, 26u32).floats(64 + 27, &[RATE]);
    for (beam, echo) in shot.echoes.iter().enumerate() {
        let at = 64 + 99 + 26 * beam;
        record
            .little(at, beam as u16)
            .floats(at + 2, &[echo.travel_time * RATE, echo.angle])
            .little(at + 14, 3u32)
            .grow(at + 30);
    }
    record.little(8, record.0.len() as u32);
    record
}

fn qps(shot: &Shot) -> Bytes {
    let mut beams = Bytes::default();
    for (beam, echo) in shot.echoes.iter().enumerate() {
        let at = 64 * beam;
        beams
            .little(at, beam as u32)
            .little(at + 16, echo.travel_time)
            .little(at + 32, echo.angle.to_degrees())
            .grow(at + 64);
    }
    beams
}

fn xyza(shot: &Shot) -> Bytes {
    let mut beams = Bytes::default();
    for (at, echo) in (0..).step_by(31).zip(&shot.echoes) {
        beams.little(at, echo.place.x).little(at + 8, echo.place.y).floats(at + 16, &[echo.place.z]);
        beams.little(at + 20, echo.travel_time).grow(at + 31);
    }
    beams
}
