//! What a task asks for and what a worker offers.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// A fixed-point quantity, so that shares add up exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amount(u64);

impl Amount {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(10_000);

    pub fn whole(count: u32) -> Self {
        Self::ONE.times(count)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / Self::ONE.0 as f64
    }

    pub fn rounded_up(self) -> u32 {
        self.0.div_ceil(Self::ONE.0) as u32
    }

    pub fn is_whole(self) -> bool {
        self.0.is_multiple_of(Self::ONE.0)
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// How many times `part` fits; without limit when it is zero.
    pub fn holds(self, part: Self) -> u32 {
        self.0.checked_div(part.0).and_then(|count| count.try_into().ok()).unwrap_or(u32::MAX)
    }

    /// What this takes of indivisible devices: 0.4 takes a half, since only two fit on one.
    pub fn as_device_share(self) -> Self {
        if self == Self::ZERO || self >= Self::ONE {
            Self::whole(self.rounded_up())
        } else {
            Self(Self::ONE.0 / (Self::ONE.0 / self.0))
        }
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<f64>() {
            Ok(value) if value == 0.0 || (0.0001..=1e9).contains(&value) => {
                Ok(Self((value * Self::ONE.0 as f64).round() as u64))
            }
            _ => Err(format!("`{text}` is not an amount such as 2 or 0.5")),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_f64().fmt(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resources {
    pub cpus: Amount,
    /// In bytes.
    pub memory: u64,
    pub gpus: Amount,
    pub named: BTreeMap<String, Amount>,
}

impl Resources {
    pub fn cpus(count: u32) -> Self {
        Self { cpus: Amount::whole(count), ..Self::default() }
    }

    /// How many tasks that each ask for `request` fit at once.
    pub fn holds(&self, request: &Self) -> u32 {
        let named = request.named.iter().map(|(name, &amount)| self.amount_of(name).holds(amount));
        let memory = Amount(self.memory).holds(Amount(request.memory));
        named.fold(self.cpus.holds(request.cpus).min(memory).min(self.gpus.holds(request.gpus)), u32::min)
    }

    pub fn fits(&self, request: &Self) -> bool {
        self.holds(request) > 0
    }

    /// Takes `count` requests away, leaving zero of whatever runs out.
    pub fn take(&mut self, request: &Self, count: u32) {
        self.cpus = self.cpus.minus(request.cpus.times(count));
        self.memory = self.memory.saturating_sub(request.memory.saturating_mul(count.into()));
        self.gpus = self.gpus.minus(request.gpus.times(count));
        for (name, amount) in &mut self.named {
            *amount = amount.minus(request.amount_of(name).times(count));
        }
    }

    /// Unlike [`Self::give_back`], it adds names that are new.
    pub fn add(&mut self, other: &Self) {
        other.named.keys().for_each(|name| _ = self.named.entry(name.clone()).or_default());
        self.give_back(other);
    }

    pub fn give_back(&mut self, request: &Self) {
        self.cpus = self.cpus.plus(request.cpus);
        self.memory = self.memory.saturating_add(request.memory);
        self.gpus = self.gpus.plus(request.gpus);
        for (name, amount) in &mut self.named {
            *amount = amount.plus(request.amount_of(name));
        }
    }

    /// The first thing that `request` needs more of, in words: "needs 8 CPUs, has 2".
    pub fn shortfall(&self, request: &Self) -> Option<String> {
        if request.memory > self.memory {
            return Some(format!(
                "needs {} of memory, has {}",
                ByteSize(request.memory),
                ByteSize(self.memory)
            ));
        }
        let named = request.named.iter().map(|(name, &need)| (name.as_str(), need, self.amount_of(name)));
        [("CPUs", request.cpus, self.cpus), ("GPUs", request.gpus, self.gpus)]
            .into_iter()
            .chain(named)
            .find(|(_, need, have)| need > have)
            .map(|(name, need, have)| format!("needs {need} {name}, has {have}"))
    }

    fn amount_of(&self, name: &str) -> Amount {
        self.named.get(name).copied().unwrap_or_default()
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cpus={}", self.cpus)?;
        if self.memory > 0 {
            write!(f, " mem={}", ByteSize(self.memory).display().iec_short())?;
        }
        if self.gpus > Amount::ZERO {
            write!(f, " gpus={}", self.gpus)?;
        }
        self.named.iter().try_for_each(|(name, amount)| write!(f, " {name}={amount}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str) -> Amount {
        text.parse().unwrap()
    }

    #[test]
    fn tenths_add_up_exactly() {
        assert_eq!(Amount::ONE.holds(amount("0.1")), 10);
    }

    #[test]
    fn a_fraction_takes_the_share_that_packs_on_a_device() {
        let shares = ["0.4", "0.6", "0.25", "2"].map(|text| amount(text).as_device_share());
        assert_eq!(shares, ["0.5", "1", "0.25", "2"].map(amount));
    }

    #[test]
    fn the_scarcest_resource_decides() {
        let offer = Resources { memory: 10, ..Resources::cpus(8) };
        assert_eq!(offer.holds(&Resources { memory: 4, ..Resources::cpus(1) }), 2);
        let licensed = Resources { named: [("licence".into(), Amount::ONE)].into(), ..Resources::cpus(1) };
        assert_eq!(offer.shortfall(&licensed).unwrap(), "needs 1 licence, has 0");
    }
}
