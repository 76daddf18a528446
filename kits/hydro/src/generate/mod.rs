//! Makes a survey of a known seabed: overlapping lines from a rolling vessel, with refraction, a tide and noise.

mod bytes;
mod kongsberg;
mod world;
mod xtf;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::world::{ORIGIN, seabed};
use self::world::{PING_PERIOD, Passage, START, Shot, WATERLINE, sound_speed, tide};
use crate::navigation::Motion;
use crate::output::write_whole;
use crate::{Format, Result, Zone, clock};

pub const CAST: &str = "cast.svp";
pub const TIDE: &str = "tide.tid";
pub const VESSEL: &str = "vessel.toml";
pub const TRUTH: &str = "seabed.csv";
const MOTIONS_PER_PING: i64 = 5;
/// Navigation is logged from so many pings before a line until so many after it.
const LEAD: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sonar {
    R2Sonic,
    Reson,
    Qps,
    Xyza,
    All,
    Kmall,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    pub sonar: Sonar,
    pub lines: u32,
    /// In each line.
    pub pings: u32,
    /// From 8 to 1024.
    pub beams: u16,
    /// The deviation of ranges, in metres. With any, there are also fish.
    pub noise: f64,
    pub seed: u64,
}

impl Default for Plan {
    fn default() -> Self {
        Self { sonar: Sonar::R2Sonic, lines: 6, pings: 1800, beams: 256, noise: 0.02, seed: 1 }
    }
}

/// Positions are longitude and latitude.
enum Record<'a> {
    Start(f64),
    Position(f64, (f64, f64)),
    Motion(Motion),
    Ping(&'a Shot, (f64, f64)),
}

pub fn zone() -> Zone {
    Zone::containing(-69.0, 43.0)
}

/// As closely spaced as a real one.
fn cast() -> impl Iterator<Item = (f64, f64)> {
    (0..=160).map(|step| f64::from(step) / 4.0).map(|depth| (depth, sound_speed(depth)))
}

impl Plan {
    fn seconds(&self) -> f64 {
        f64::from(self.pings) * PING_PERIOD
    }

    pub fn line_path(&self, folder: &Path, line: u32) -> PathBuf {
        let format = match self.sonar {
            Sonar::All => Format::All,
            Sonar::Kmall => Format::Kmall,
            _ => Format::Xtf,
        };
        folder.join(format!("line_{:04}.{}", line + 1, format.extension()))
    }

    pub fn write_line(&self, folder: &Path, line: u32) -> Result<()> {
        write_whole(&self.line_path(folder, line), folder, |out| self.line(line, out))
    }

    pub fn line(&self, line: u32, out: &mut impl Write) -> io::Result<()> {
        let mut passage = Passage::new(self, line);
        let mut log = |record: Record| {
            out.write_all(&match self.sonar {
                Sonar::All => kongsberg::all(record),
                Sonar::Kmall => kongsberg::kmall(record),
                sonar => xtf::write(sonar, record),
            })
        };
        log(Record::Start(passage.start - 1.0))?;
        for ping in -LEAD..i64::from(self.pings) + LEAD {
            let time = passage.start + ping as f64 * PING_PERIOD;
            log(Record::Position(time, passage.degrees(time)))?;
            for step in 0..MOTIONS_PER_PING {
                log(Record::Motion(
                    passage.motion(time + step as f64 * PING_PERIOD / MOTIONS_PER_PING as f64),
                ))?;
            }
            if (0..i64::from(self.pings)).contains(&ping) {
                log(Record::Ping(&passage.shoot(ping as u32), passage.degrees(time)))?;
            }
        }
        Ok(())
    }

    /// The names and texts of the files that go with the lines.
    pub fn companions(&self) -> [(&'static str, String); 4] {
        let day = clock::calendar(START).format("%Y-%j %H:%M:%S");
        let points: String = cast().map(|(depth, speed)| format!("{depth:.2} {speed:.3}\n")).collect();
        let (end, times) =
            (Passage::new(self, self.lines).start, (-1..).map(|step| START + 360.0 * f64::from(step)));
        let reading =
            |time| format!("{} {:.3}\n", clock::calendar(time).format("%Y/%m/%d %H:%M"), tide(time));
        let readings: String = times.take_while(|&time| time < end).map(reading).collect();
        [
            (CAST, format!("[SVP_VERSION_2]\n{CAST}\nSection {day} 43:04:00 -67:17:00\n{points}")),
            (TIDE, format!("--------\n{readings}")),
            (VESSEL, format!("waterline = {WATERLINE}\n\n[uncertainty]\nposition = 0.1\nheading = 0.1\n")),
            (TRUTH, self.truth()),
        ]
    }

    /// The seabed at 100 by 100 places between the outermost lines.
    fn truth(&self) -> String {
        let far = Passage::new(self, self.lines - 1).extent();
        let along =
            |step: u32, axis: usize| ORIGIN[axis] + (far[axis] * f64::from(step) / 100.0).floor() + 0.5;
        let mut places: Vec<_> =
            (0..10_000).map(|index| (along(index / 100, 1), along(index % 100, 0))).collect();
        places.sort_by(|one, other| one.0.total_cmp(&other.0).then(one.1.total_cmp(&other.1)));
        places.dedup();
        let rows =
            places.into_iter().map(|(north, east)| format!("{east},{north},{:.4}\n", seabed(east, north)));
        std::iter::once("easting,northing,depth\n".into()).chain(rows).collect()
    }

    pub fn write_companions(&self, folder: &Path) -> Result<()> {
        let write = |(name, text): (_, String)| {
            write_whole(&folder.join(name), folder, |out| out.write_all(text.as_bytes()))
        };
        self.companions().into_iter().try_for_each(write)
    }
}
