//! Reads the values of options.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use oarsman::{Directory, Error, Result};
use oarsman_model::{Amount, JobId, Span, Storage, TaskSet};

const LONGEST_TIME: Duration = Duration::from_secs(10 * 366 * 86_400);

/// `90s`, `1h30m`, `1:30:00`, or a number of seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let fields: Option<Vec<f64>> = text.split(':').map(|field| field.parse().ok()).collect();
    let time = match fields.as_deref() {
        Some(&[seconds]) => Duration::try_from_secs_f64(seconds).ok(),
        Some(&[hours, minutes, seconds]) => {
            Duration::try_from_secs_f64(hours * 3600.0 + minutes * 60.0 + seconds).ok()
        }
        // `2M` would be two months.
        _ => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    time.filter(|time| !time.is_zero() && *time <= LONGEST_TIME)
        .ok_or_else(|| "write a time above zero, such as 90s, 5m, 1h30m or 1:30:00".into())
}

/// Units count in 1024s, as they do for batch systems.
pub fn memory(text: &str) -> Result<u64, String> {
    if text.trim().parse::<f64>().is_ok() {
        return Err(format!("it needs a unit, as in {text}M or {text}G"));
    }
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(|_| "write a size such as 500M or 4G".into())
}

/// `san`, or `san=67M/s`.
pub fn storage(text: &str) -> Result<Storage, String> {
    let (name, bandwidth) = text.split_once('=').map_or((text, None), |(name, rate)| (name, Some(rate)));
    let bandwidth = bandwidth.map(self::bandwidth).transpose()?;
    if name.is_empty() || name.ends_with("/s") || self::bandwidth(name).is_ok() {
        return Err("write a name before the bandwidth, as in san=67M/s".into());
    }
    Ok(Storage { name: name.into(), bandwidth })
}

/// In bytes a second.
fn bandwidth(text: &str) -> Result<u64, String> {
    let size = text.trim_end_matches("/s");
    // Networks are rated in `Gb`, which is eight times less than it would be taken for.
    if ["Kb", "Mb", "Gb", "Tb", "bit", "bps"].iter().any(|bits| size.ends_with(bits)) {
        return Err("write the bandwidth in bytes, as in 119M/s for a gigabit".into());
    }
    memory(size)
        .ok()
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "write a bandwidth above zero, such as 67M/s".into())
}

/// The time between two starts, from `10`, `10/s`, `30/m` or `2/5s`.
pub fn interval(text: &str) -> Result<Duration, String> {
    let (count, per) = text.split_once('/').unwrap_or((text, "s"));
    let one = if per.starts_with(char::is_alphabetic) { "1" } else { "" };
    let per =
        time(&format!("{one}{per}")).ok().zip(count.parse::<f64>().ok().filter(|count| count.is_finite()));
    let interval = per.and_then(|(per, count)| Duration::try_from_secs_f64(per.as_secs_f64() / count).ok());
    interval
        .filter(|&it| it <= LONGEST_TIME)
        .ok_or_else(|| "write a rate above zero, such as 10/s, 30/m or 5/h".into())
}

pub fn positive_amount(text: &str) -> Result<Amount, String> {
    Some(text.parse()?).filter(|&amount| amount > Amount::ZERO).ok_or_else(|| "it must be more than 0".into())
}

pub fn positive_count(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| "write a whole number above 0".into())
}

pub fn named_amount(text: &str) -> Result<(String, Amount), String> {
    match text.split_once('=') {
        Some((name @ ("cpus" | "mem" | "gpus"), _)) => Err(format!("{name} has an option of its own")),
        Some((name, amount)) if !name.is_empty() => Ok((name.into(), amount.parse()?)),
        _ => Err("write NAME=AMOUNT, as in licence=1".into()),
    }
}

pub fn variable() -> impl TypedValueParser<Value = (Vec<u8>, Vec<u8>)> {
    OsStringValueParser::new().try_map(|text: OsString| {
        let text = text.into_vec();
        let equals = text.iter().position(|&byte| byte == b'=').filter(|&place| place > 0);
        equals.map(|place| (text[..place].to_vec(), text[place + 1..].to_vec())).ok_or("write NAME=VALUE")
    })
}

pub fn separator(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("write one character, or `tab`".into()),
    }
}

/// `JOB`, `JOB:TASK` or `JOB:FIRST..LAST`. Without `JOB`, it is the latest job.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    job: Option<JobId>,
    pub tasks: Option<Span>,
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((job, tasks)) = text.split_once(':') else {
            return Ok(Self { job: Some(text.parse()?), tasks: None });
        };
        let (first, last) = tasks.split_once("..").unwrap_or((tasks, tasks));
        match (positive_count(first), positive_count(last)) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self {
                job: (!job.is_empty()).then(|| job.parse()).transpose()?,
                tasks: Some(first - 1..last),
            }),
            _ => Err("tasks count from 1: write JOB:7 or JOB:7..9".into()),
        }
    }
}

impl Selection {
    pub fn job(&self, directory: &Directory) -> Result<JobId> {
        job_or_latest(self.job, directory)
    }

    pub fn among(&self, job: JobId, total: u32) -> Result<TaskSet> {
        match &self.tasks {
            Some(tasks) if tasks.start >= total => {
                Err(Error::invalid(format!("job {job} has only {}", crate::text::count(total, "task"))))
            }
            Some(tasks) => Ok((tasks.start..tasks.end.min(total)).into()),
            None => Ok((0..total).into()),
        }
    }
}

/// Not a parser for clap, which would quote the password in its complaint.
pub fn broker(option: &str, url: Option<String>) -> oarsman::Result<Option<oarsman::Broker>> {
    let broker = url.map(|url| oarsman::Broker::parse(&url)).transpose();
    broker.map_err(|error| oarsman::Error::invalid(error).about(option))
}

pub fn job_or_latest(job: Option<JobId>, directory: &Directory) -> Result<JobId> {
    job.map_or_else(|| directory.latest(), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_several_spellings() {
        for text in ["5400", "90m", "90M", "1h30m", "1.5h", "1:30:00"] {
            assert_eq!(time(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        for text in ["0", "-1", "nan", "1e99", "1:30", "soon"] {
            assert!(time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_count_in_1024s_and_need_a_unit() {
        for text in ["4G", "4g", "4GB", "4 GiB", "4096M"] {
            assert_eq!(memory(text), Ok(4 << 30), "{text}");
        }
        assert_eq!(memory("4"), Err("it needs a unit, as in 4M or 4G".into()));
    }
}
