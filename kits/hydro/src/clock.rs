//! Times are seconds since 1970 in UTC.

use chrono::{DateTime, NaiveDate, NaiveDateTime};

/// None for a date that no survey has.
pub(crate) fn midnight(year: u32, month: u32, day: u32) -> Option<f64> {
    let date = NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| (1970..2200).contains(&year))?;
    Some(seconds(date.into()))
}

pub(crate) fn seconds(time: NaiveDateTime) -> f64 {
    time.and_utc().timestamp_micros() as f64 / 1e6
}

pub(crate) fn calendar(time: f64) -> NaiveDateTime {
    DateTime::from_timestamp_micros((time * 1e6).round() as i64).unwrap_or_default().naive_utc()
}

pub(crate) fn shown(time: f64) -> String {
    calendar(time).format("%Y-%m-%d %H:%M:%S").to_string()
}
