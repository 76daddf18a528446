//! `--range FIRST..LAST:STEP`. Its numbers are spelled out here only when it is paired with a list.

use oarsman_model::{Inputs, Source};

use crate::error::{InputError, Result};
use crate::part::{Part, Poll, Values};

pub(crate) struct Range {
    name: String,
    first: i64,
    step: i64,
    count: u32,
    digits: u8,
    next: u32,
}

impl Range {
    pub fn parse(text: &str) -> Result<Self> {
        let name = format!("--range {text}");
        let malformed = || {
            InputError::new(format!("{name} is not a range of 64-bit whole numbers"))
                .with_help("write FIRST..LAST or FIRST..LAST:STEP, such as 1..100 or 0..100:5")
        };
        let (ends, step) = text.split_once(':').unwrap_or((text, "1"));
        let (first_text, last_text) = ends.split_once("..").ok_or_else(malformed)?;
        let [Ok(first), Ok(last), Ok(step)] = [first_text, last_text, step].map(|n| n.trim().parse::<i64>())
        else {
            return Err(malformed());
        };
        if step == 0 {
            return Err(InputError::new(format!("{name} has a step of 0, so it would never end")));
        }
        let (span, stride) = (i128::from(last) - i128::from(first), i128::from(step));
        if span.signum() == -stride.signum() {
            let direction = if span < 0 { "down" } else { "up" };
            return Err(InputError::new(format!("{name} is reversed: its step leads away from {last}"))
                .with_help(format!("to count {direction}, write {ends}:{}", -stride)));
        }
        let (count, limit) = (span / stride + 1, Inputs::MAX_TASKS);
        let count = u32::try_from(count).ok().filter(|&count| count <= limit).ok_or_else(|| {
            InputError::new(format!("{name} has {count} values, and a job has at most {limit} tasks"))
                .with_help("split it into several jobs")
        })?;
        let digits = u8::try_from(padded_digits([first_text, last_text])).map_err(|_| malformed())?;
        Ok(Self { name, first, step, count, digits, next: 0 })
    }
}

/// A leading zero on either end asks for as many digits as the longer end has.
fn padded_digits(ends: [&str; 2]) -> usize {
    let [first, last] = ends.map(|end| end.trim().trim_start_matches(['-', '+']));
    let is_padded = |end: &str| end.len() > 1 && end.starts_with('0');
    if is_padded(first) || is_padded(last) { first.len().max(last.len()) } else { 0 }
}

impl Part for Range {
    fn name(&self) -> &str {
        &self.name
    }

    fn poll_row(&mut self, row: &mut Values) -> Result<Poll> {
        if self.next == self.count {
            return Ok(Poll::End);
        }
        row.push(Source::range_value(self.first, self.step, self.digits, self.next).as_bytes());
        self.next += 1;
        Ok(Poll::Row)
    }

    fn known_length(&self) -> Option<usize> {
        Some(self.count as usize)
    }

    fn as_range(&self) -> Option<Source> {
        Some(Source::Range { first: self.first, step: self.step, count: self.count, digits: self.digits })
    }
}
