//! Sound-speed profiles, from CARIS `.svp`, Kongsberg `.asvp` or two plain columns.

use std::ops::RangeInclusive;
use std::path::Path;

use chrono::NaiveDateTime;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, clock, text};

/// From cold fresh water to brine and the deepest trench, in m/s.
pub(crate) const SOUND_SPEEDS: RangeInclusive<f64> = 1300.0..=1900.0;
const MOST_POINTS: usize = 100_000;
const COLUMNS_HELP: &str = "each row needs a depth in metres, positive down, and then a speed in m/s";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cast {
    pub time: Option<f64>,
    points: Vec<(f64, f64)>,
}

impl Cast {
    /// From depths and speeds in any order. Speeds at the same depth are averaged.
    pub fn new(time: Option<f64>, mut points: Vec<(f64, f64)>) -> Result<Self> {
        if !(1..=MOST_POINTS).contains(&points.len()) {
            let message = format!("a cast has {} points, and needs from 1 to {MOST_POINTS}", points.len());
            return Err(Error::input(message).with_help(COLUMNS_HELP));
        }
        points.iter().try_for_each(|&point| check(point))?;
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mean =
            |same: &[(f64, f64)]| (same[0].0, same.iter().map(|it| it.1).sum::<f64>() / same.len() as f64);
        Ok(Self { time, points: points.chunk_by(|one, other| other.0 - one.0 < 1e-6).map(mean).collect() })
    }

    /// Depths and speeds, from the top down.
    pub fn points(&self) -> &[(f64, f64)] {
        &self.points
    }

    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        text::read(path, Self::parse_all)
    }

    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let (mut casts, mut section) = (Vec::new(), Section::default());
        for (number, line) in text::lines(text) {
            let on_line = |error: Error| error.about(format!("line {number}"));
            let words: Vec<_> =
                line.split([' ', '\t', ';', '|', '"', '(', ')']).filter(|it| !it.is_empty()).collect();
            let words: Vec<_> = match words[..] {
                [only] => only.split(',').filter(|it| !it.is_empty()).collect(),
                _ => words.iter().map(|word| word.trim_matches(',')).filter(|it| !it.is_empty()).collect(),
            };
            let numbers: Vec<_> = words.iter().map_while(|word| text::number(word)).collect();
            if let Some(next) = Section::begun_by(&words).map_err(on_line)? {
                casts.extend(std::mem::replace(&mut section, next).finish()?);
            } else if let [first, second, ..] = numbers[..] {
                let (depth, speed) = if section.has_speed_first { (second, first) } else { (first, second) };
                check((depth, speed)).map_err(on_line)?;
                section.points.push((depth, speed));
            } else if section.points.is_empty() {
                let header = line.to_lowercase();
                let Some((before_depth, after)) = header.split_once("depth") else { continue };
                let names_speed = |part| text::has_word(part, &["speed", "velocity"]);
                section.has_speed_first = names_speed(before_depth) && !names_speed(after);
                if text::names_feet(line) {
                    return Err(on_line(Error::input("the depths are in feet").with_help(COLUMNS_HELP)));
                }
            } else if line.starts_with("[SVP") {
                casts.extend(std::mem::take(&mut section).finish()?);
            } else if !words.is_empty() {
                return Err(on_line(Error::input("this is not a depth and a speed").with_help(COLUMNS_HELP)));
            }
        }
        casts.extend(section.finish()?);
        if casts.is_empty() {
            return Err(Error::input("it holds no sound-speed profile").with_help(COLUMNS_HELP));
        }
        Ok(casts)
    }
}

fn check((depth, speed): (f64, f64)) -> Result<()> {
    if (-2.0..=15_000.0).contains(&depth) && SOUND_SPEEDS.contains(&speed) {
        return Ok(());
    }
    Err(Error::input(format!("a speed of {speed} at a depth of {depth} is not plausible"))
        .with_help(COLUMNS_HELP))
}

/// A cast that is being read.
#[derive(Default)]
struct Section {
    time: Option<f64>,
    announced_points: usize,
    has_speed_first: bool,
    points: Vec<(f64, f64)>,
}

impl Section {
    fn begun_by(words: &[&str]) -> Result<Option<Self>> {
        let time = |text: &str, layouts: [&str; 2]| {
            let time = layouts.iter().find_map(|layout| NaiveDateTime::parse_from_str(text, layout).ok());
            time.map(clock::seconds)
                .ok_or_else(|| Error::input(format!("`{text}` is not the time of a cast")))
        };
        let (time, announced_points) = match words {
            [name, day, hour, ..] if name.eq_ignore_ascii_case("section") => {
                (time(&format!("{day} {hour}"), ["%Y-%j %H:%M:%S", "%Y-%j %H:%M"])?, 0)
            }
            [name, _, _, stamp, .., count] if name.eq_ignore_ascii_case("soundvelocity") => {
                (time(stamp, ["%Y%m%d%H%M%S", "%Y%m%d%H%M"])?, count.parse().unwrap_or(0))
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { time: Some(time), announced_points, ..Self::default() }))
    }

    fn finish(self) -> Result<Option<Cast>> {
        let (announced, found) = (self.announced_points, self.points.len());
        if found < announced {
            return Err(Error::input(format!("its header announces {announced} points, but it has {found}"))
                .with_help("copy the file again, or correct the count"));
        }
        (found > 0 || self.time.is_some()).then(|| Cast::new(self.time, self.points)).transpose()
    }
}
