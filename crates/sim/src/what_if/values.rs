//! The values of a scenario file. Each checks its own range, so that an error points at its line.

use std::time::Duration;

use oarsman_model::PolicyName;
use serde::Deserialize;
use toml::Value;

const LONGEST_TIME: Duration = Duration::from_secs(1000 * 366 * 86_400);
const MOST_BYTES: u64 = 1 << 54;
pub(super) const MOST_WORKERS: usize = 10_000;

/// `"90s"`, `"1h30m"`, or a number of seconds.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Time(pub Duration);

/// Units count in 1024s, as on the command line.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Size(pub u64);

/// In bytes a second.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Bandwidth(pub u64);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Policy(pub PolicyName);

/// A number of workers, or several to try in turn.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Counts(pub Vec<usize>);

impl TryFrom<Value> for Time {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let time = match value {
            Value::Integer(seconds) => seconds.try_into().ok().map(Duration::from_secs),
            Value::Float(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // `2M` would be two months.
            Value::String(text) => humantime::parse_duration(&text.to_lowercase()).ok(),
            _ => None,
        };
        let time = time.filter(|&time| time <= LONGEST_TIME);
        time.map(Self).ok_or("write a time of at most 1000 years, such as \"90s\", \"1h30m\" or 2.5")
    }
}

fn bytes(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text).ok().filter(|&bytes| bytes <= MOST_BYTES)
}

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let size = value.as_str().map_or_else(|| bytes(&value.as_integer()?.to_string()), bytes);
        size.map(Self).ok_or("write a size of at most 16P, such as \"500M\" or \"4G\", or a number of bytes")
    }
}

impl TryFrom<String> for Bandwidth {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let rate = bytes(text.trim_end_matches("/s")).filter(|&rate| rate > 0);
        rate.map(Self).ok_or("write a bandwidth above zero, such as \"67M/s\"")
    }
}

impl TryFrom<String> for Policy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl TryFrom<Value> for Counts {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count =
            |value: &Value| usize::try_from(value.as_integer()?).ok().filter(|&it| it <= MOST_WORKERS);
        let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let counts = values.iter().map(count).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
        counts
            .map(Self)
            .ok_or_else(|| format!("write a number of workers up to {MOST_WORKERS}, or a list of them"))
    }
}
