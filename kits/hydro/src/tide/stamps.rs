//! Dates and times as tide tables spell them.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime};

use super::table::Row;
use crate::{Error, Result, clock};

const DATES: [&str; 20] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%d%b%Y",
    "%Y-%j",
    "%Y %m %d",
];
const TIMES: [&str; 4] = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];

/// Its date stays text until all rows have shown whether day or month comes first.
pub(super) struct Stamp {
    date: String,
    time: NaiveTime,
    /// Seconds ahead of UTC.
    zone: Option<i32>,
}

impl Stamp {
    pub fn parse(text: &str) -> Option<Self> {
        let (date, clock) = text.split_at(text[..text.find(':')?].rfind([' ', 'T', 't'])?);
        let (time, zone) = TIMES.iter().find_map(|layout| {
            let (time, rest) = NaiveTime::parse_and_remainder(&clock[1..], layout).ok()?;
            let rest = rest.trim().to_uppercase();
            let zone = match rest.as_str() {
                "" => None,
                "Z" | "UTC" | "GMT" => Some(0),
                // A level such as -0.25 also follows a time.
                offset if offset.contains(['.', ',', ' ']) => return None,
                offset => Some(offset.parse::<FixedOffset>().ok()?.local_minus_utc()),
            };
            Some((time, zone))
        })?;
        let date = date.trim_end_matches([' ', ',']);
        DATES.iter().any(|layout| day(date, layout).is_some()).then(|| Self { date: date.into(), time, zone })
    }

    pub fn has_zone(&self) -> bool {
        self.zone.is_some()
    }
}

fn day(text: &str, layout: &str) -> Option<NaiveDate> {
    NaiveDate::parse_from_str(text, layout).ok().filter(|day| (1900..2200).contains(&day.year()))
}

/// The rows' times in UTC. `offset` is for those that name no zone.
pub(super) fn resolve(rows: &[Row], offset: f64) -> Result<Vec<f64>> {
    let times_by = |layout: &&str| {
        let time = |Row { stamp, line, .. }: &Row| {
            let day = day(&stamp.date, layout).ok_or(*line)?;
            Ok(clock::seconds(day.and_time(stamp.time)) - stamp.zone.map_or(offset, f64::from))
        };
        rows.iter().map(time).collect::<Result<Vec<f64>, usize>>()
    };
    let readings: Vec<_> = DATES.iter().map(times_by).collect();
    let mut whole = readings.iter().flatten();
    let message = match whole.next() {
        Some(times) if whole.all(|other| other == times) => return Ok(times.clone()),
        Some(_) => {
            format!("line {}: `{}` could have the day or the month first", rows[0].line, rows[0].stamp.date)
        }
        None => {
            let line = readings.into_iter().filter_map(Result::err).max().unwrap_or(0);
            format!("line {line}: the date is spelt unlike the earlier ones")
        }
    };
    Err(Error::input(message).with_help("write dates as 2024-03-31"))
}
