//! The account of a survey: what became of every ping and beam, and what was applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Loss, Order, Sounding};

/// Of a line or of a whole survey.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// All that were read, one for each head.
    pub pings: u64,
    pub pings_used: u64,
    /// The rest, by cause.
    pub pings_unused: BTreeMap<String, u64>,
    /// The used ones, by how their depths were found.
    pub pings_solved: BTreeMap<String, u64>,
    pub beams: u64,
    /// By the sonar, as having no bottom or a bad one.
    pub beams_flagged: u64,
    pub soundings: u64,
    pub depth_min: Option<f64>,
    pub depth_max: Option<f64>,
    pub depth_mean: Option<f64>,
    /// Soundings by the strictest IHO order that their uncertainty meets.
    pub orders: BTreeMap<String, u64>,
}

impl Tally {
    pub(crate) fn add_ping(&mut self, soundings: &[Sounding]) {
        let (mut orders, mut least, mut most, mut sum) = ([0; Order::ALL.len()], f64::MAX, f64::MIN, 0.0);
        for sounding @ &Sounding { depth, .. } in soundings {
            orders[sounding.order() as usize] += 1;
            (least, most, sum) = (least.min(depth), most.max(depth), sum + depth);
        }
        for (order, soundings) in Order::ALL.into_iter().zip(orders).filter(|(_, soundings)| *soundings > 0) {
            increase(&mut self.orders, order.name(), soundings);
        }
        self.pings_used += 1;
        self.add_depths(soundings.len() as u64, least, most, sum / soundings.len() as f64);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.pings += other.pings;
        self.pings_used += other.pings_used;
        self.beams += other.beams;
        self.beams_flagged += other.beams_flagged;
        for (ours, theirs) in [
            (&mut self.pings_unused, &other.pings_unused),
            (&mut self.pings_solved, &other.pings_solved),
            (&mut self.orders, &other.orders),
        ] {
            theirs.iter().for_each(|(key, &count)| increase(ours, key, count));
        }
        if let (Some(least), Some(most), Some(mean)) = (other.depth_min, other.depth_max, other.depth_mean) {
            self.add_depths(other.soundings, least, most, mean);
        }
    }

    fn add_depths(&mut self, soundings: u64, least: f64, most: f64, mean: f64) {
        self.soundings += soundings;
        self.depth_min = Some(self.depth_min.map_or(least, |depth| depth.min(least)));
        self.depth_max = Some(self.depth_max.map_or(most, |depth| depth.max(most)));
        let so_far = self.depth_mean.unwrap_or(0.0);
        self.depth_mean = Some(so_far + (mean - so_far) * soundings as f64 / self.soundings as f64);
    }

    /// The strictest order that 95% of the soundings meet.
    pub fn order(&self) -> Order {
        let mut within = 0;
        let is_met = |order: &Order| {
            within += self.orders.get(order.name()).unwrap_or(&0);
            within > 0 && 20 * within >= 19 * self.soundings
        };
        Order::ALL.into_iter().find(is_met).unwrap_or(Order::None)
    }
}

pub(crate) fn increase(counts: &mut BTreeMap<String, u64>, key: &str, by: u64) {
    match counts.get_mut(key) {
        Some(count) => *count += by,
        None => drop(counts.insert(key.into(), by)),
    }
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub tally: Tally,
    pub order: &'static str,
    pub corrections: Applied,
    /// None if no line gave a sounding.
    pub grid: Option<GridSummary>,
    pub lines: Vec<LineSummary>,
}

/// The corrections, in words.
#[derive(Clone, Default, Serialize)]
pub struct Applied {
    pub profiles: Vec<String>,
    pub tide: Option<String>,
    pub vessel: Option<String>,
    /// What depths count from.
    pub datum: String,
}

#[derive(Serialize)]
pub struct GridSummary {
    pub method: &'static str,
    pub utm_zone: String,
    pub epsg: u16,
    pub resolution: f64,
    pub west: f64,
    pub north: f64,
    pub columns: u32,
    pub rows: u32,
    /// Those that have a depth.
    pub cells: u64,
}

#[derive(Clone, Serialize)]
pub struct LineSummary {
    pub file: String,
    #[serde(flatten)]
    pub tally: Tally,
    pub lost: Loss,
    pub warnings: Vec<String>,
    pub error: Option<String>,
    /// Its soundings, within the output folder.
    pub csv: Option<String>,
}
