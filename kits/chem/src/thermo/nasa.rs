//! NASA Glenn's thermo.inp, as NASA/TP-2002-211556 lays it out.

use super::cards::{Card, Cards};
use super::species::{Fit, Species};
use crate::error::Result;

/// In J/(mol K), as the coefficients were fitted with it.
const GAS_CONSTANT: f64 = 8.31451;
const EXPONENTS: [f64; 7] = [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0];

/// A species' second line starts with its count of intervals, where CHEMKIN's has a coefficient.
pub(super) fn recognises(cards: &Cards) -> bool {
    let mut records = cards.records.iter().filter(|card| !card.starts_with("END"));
    records.nth(1).is_some_and(|card| card.word().parse::<u8>().is_ok())
}

pub(super) fn parse(cards: &Cards) -> Result<Vec<Species>> {
    let (mut all, mut rest, mut is_product) = (Vec::<Species>::new(), &cards.records[..], true);
    while let Some(&title) = rest.split_off_first() {
        if title.starts_with("END") {
            is_product = false;
            continue;
        }
        let [summary] = title.take(&mut rest)?;
        let formula = summary.formula(&[11, 19, 27, 35, 43], 6)?;
        let mut species = Species::new(title.word(), summary.number(51..=52)? == 0.0, &formula)
            .map_err(|error| summary.fault(error))?;
        let intervals = summary.number(1..=2)? as usize;
        let earlier = all.last().filter(|earlier| earlier.name == species.name);
        let mut fits = Vec::new();
        // A phase may go on in the next record, and a reactant may come again as a liquid.
        match earlier {
            Some(earlier) if earlier.is_gas && !species.is_gas => species.name += "(L)",
            Some(earlier) if !species.is_gas => fits.extend(earlier.stated_fits()),
            _ => {}
        }
        if intervals == 0 {
            let [state] = title.take(&mut rest)?;
            species.only_state = Some((state.number(1..=11)?, summary.number(66..=80)? / GAS_CONSTANT));
            all.push(Species { is_product: false, ..species });
            continue;
        }
        for _ in 0..intervals {
            fits.push(fit(title.take(&mut rest)?)?);
        }
        // NASA's file has a few phases whose only interval is reversed.
        if fits.iter().any(|fit| fit.low < fit.high) {
            all.push(Species { is_product, ..species }.with_fits(fits).map_err(|error| title.fault(error))?);
        }
    }
    Ok(all)
}

fn fit([range, first, second]: [Card; 3]) -> Result<Fit> {
    let (mut exponents, mut coefficients) = ([0.0; 7], [0.0; 9]);
    range.numbers(24, 5, &mut exponents)?;
    if exponents != EXPONENTS {
        return Err(range.fault("the exponents must be -2 to 4"));
    }
    first.numbers(1, 16, &mut coefficients[..5])?;
    second.numbers(1, 16, &mut coefficients[5..7])?;
    second.numbers(49, 16, &mut coefficients[7..])?;
    Ok(Fit { low: range.number(1..=11)?, high: range.number(12..=22)?, coefficients })
}
