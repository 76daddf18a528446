//! Water levels above chart datum, from a CARIS `.tid` file or a table.

mod stamps;
mod table;

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, clock, text};

/// In seconds. A straight line across more is no tide, and a table of high and low waters is no curve.
const LONGEST_GAP: f64 = 2.0 * 3600.0;
/// In metres. More is a code for a missing reading, or another unit.
const HIGHEST: f64 = 20.0;
pub const FOOT: f64 = 0.3048;

/// Time and level.
type Reading = (f64, f64);

/// What a file need not say.
#[derive(Clone, Copy, Default)]
pub struct TideOptions {
    /// Metres in a unit. By default the header tells, or else it is 1.
    pub unit: Option<f64>,
    /// Hours by which its clock is ahead of UTC.
    pub utc_offset: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tide {
    /// Never empty.
    readings: Vec<Reading>,
    /// How the file was taken.
    unit: f64,
    utc_offset: f64,
}

impl Tide {
    pub fn read(path: &Path, options: TideOptions) -> Result<Self> {
        text::read(path, |text| Self::parse(text, options))
    }

    pub fn parse(text: &str, options: TideOptions) -> Result<Self> {
        let table = table::Table::parse(text)?;
        if options.utc_offset.is_none() && table.is_in_local_time && !table.rows[0].stamp.has_zone() {
            return Err(Error::input("its times are local").with_help("give --tide-utc-offset, as in -8"));
        }
        let (unit, utc_offset) =
            (options.unit.or(table.unit).unwrap_or(1.0), options.utc_offset.unwrap_or(0.0));
        let times = stamps::resolve(&table.rows, utc_offset * 3600.0)?;
        let mut readings = Vec::with_capacity(times.len());
        for (row, time) in table.rows.iter().zip(times) {
            if (row.level * unit).abs() > HIGHEST {
                return Err(Error::input(format!(
                    "line {}: a level of {} is not plausible",
                    row.line, row.level
                ))
                .with_help("leave missing readings blank, and check --tide-unit"));
            }
            readings.push((time, row.level * unit));
        }
        readings.sort_by(|one, other| one.0.total_cmp(&other.0));
        readings.dedup();
        if let Some(twice) = readings.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::input(format!("it has two levels for {} UTC", clock::shown(twice[0].0)))
                .with_help("give the readings of one gauge, on a clock without summer time"));
        }
        Ok(Self { readings, unit, utc_offset })
    }

    pub fn at(&self, time: f64) -> Option<f64> {
        match self.around(time) {
            (Some((start, level)), _) if start == time => Some(level),
            (Some((start, from)), Some((end, to))) if end - start <= LONGEST_GAP => {
                Some(from + (to - from) * (time - start) / (end - start))
            }
            _ => None,
        }
    }

    pub(crate) fn why_not(&self, time: f64) -> String {
        let (before, after) = self.around(time);
        let whole = (self.readings[0], self.readings[self.readings.len() - 1]);
        let (cause, (from, to)) = before.zip(after).map_or(("it runs", whole), |gap| ("it has a gap", gap));
        format!("{cause} from {} to {}", clock::shown(from.0), clock::shown(to.0))
    }

    fn around(&self, time: f64) -> (Option<Reading>, Option<Reading>) {
        let later = self.readings.partition_point(|reading| reading.0 <= time);
        (self.readings[..later].last().copied(), self.readings.get(later).copied())
    }
}

impl fmt::Display for Tide {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let units = [(FOOT, "feet"), (0.01, "centimetres"), (0.001, "millimetres")];
        let unit = units.iter().find(|(size, _)| *size == self.unit).map_or("metres", |(_, name)| name);
        write!(out, "read as {unit} and UTC{:+}", self.utc_offset)
    }
}
