//! What is known about a job's work, and how it is to be scheduled. All of it is a hint: none can fail a job.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scheduling {
    pub policy: PolicyName,
    pub storage: Option<Storage>,
    /// The least time between two starts, on average and across all workers.
    pub start_interval: Option<Duration>,
    /// Whose share of the cluster the job takes. The head fills it in from the token.
    pub user: String,
    /// The sites that may be asked for workers; any, if empty.
    pub sites: Vec<String>,
    /// Above 1, a task takes so many whole workers of one allocation.
    pub nodes: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyName {
    /// A job follows its head's policy, and a head picks from what is known.
    #[default]
    Auto,
    Fcfs,
    Ljf,
    Cr,
}

/// What a job's tasks read from. Jobs that give the same name share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Storage {
    pub name: String,
    /// In bytes a second; measured if not stated.
    pub bandwidth: Option<u64>,
}

/// Each list is empty, or has an entry for each task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimates {
    pub costs: Vec<Magnitude>,
    pub scale: CostScale,
    /// The bytes that each task reads from the job's storage.
    pub reads: Vec<Magnitude>,
    /// The bytes of memory that each needs, where that is more than the job asks for.
    pub memory: Vec<Magnitude>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CostScale {
    /// Only proportional to time, until tasks have been measured.
    #[default]
    Relative,
    Seconds,
    /// The tasks that have a cost run first, and the others then take that of the nearest.
    Sample,
}

impl Estimates {
    /// A head keeps some ten bytes for each task that has estimates.
    pub const MAX_TASKS: u32 = 5_000_000;
}

/// A positive number to within 0.3%, in two bytes, or nothing. It sorts as the number does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Magnitude(u16);

impl Magnitude {
    pub const UNKNOWN: Self = Self(0);
    const DROPPED_BITS: u32 = 15;

    /// Unknown for zero, a negative number and one that is not finite.
    pub fn new(value: f64) -> Self {
        if value > 0.0 && value.is_finite() {
            let bits = (value.clamp(1e-30, 1e30) as f32).to_bits();
            Self(((bits + (1 << (Self::DROPPED_BITS - 1))) >> Self::DROPPED_BITS) as u16)
        } else {
            Self::UNKNOWN
        }
    }

    /// Zero if unknown.
    pub fn get(self) -> f64 {
        Some(f64::from(f32::from_bits(u32::from(self.0) << Self::DROPPED_BITS)))
            .filter(|it| it.is_finite())
            .unwrap_or(0.0)
    }

    /// Of those that are known.
    pub fn median(values: &[Self]) -> Option<Self> {
        let mut known: Vec<Self> = values.iter().copied().filter(|it| it.get() > 0.0).collect();
        let middle = known.len().checked_sub(1)? / 2;
        Some(*known.select_nth_unstable(middle).1)
    }
}

const POLICY_NAMES: [(PolicyName, &str); 4] = [
    (PolicyName::Auto, "auto"),
    (PolicyName::Fcfs, "fcfs"),
    (PolicyName::Ljf, "ljf"),
    (PolicyName::Cr, "cr"),
];

impl fmt::Display for PolicyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(POLICY_NAMES[*self as usize].1)
    }
}

impl FromStr for PolicyName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = POLICY_NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        found
            .map(|(policy, _)| policy)
            .ok_or_else(|| format!("there is no policy `{text}`; the policies are auto, fcfs, ljf and cr"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_magnitude_keeps_order_and_nearly_the_value() {
        let values = [1e-9, 0.5, 0.51, 4.0, 93.01e9];
        assert!(values.map(Magnitude::new).is_sorted_by(|a, b| a < b));
        assert!(values.iter().all(|&value| (Magnitude::new(value).get() / value - 1.0).abs() < 0.003));
        assert_eq!([0.0, -1.0, f64::NAN, f64::INFINITY].map(Magnitude::new), [Magnitude::UNKNOWN; 4]);
    }
}
