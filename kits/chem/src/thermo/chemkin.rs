//! CHEMKIN's THERMO section: four lines and two fits of seven coefficients for each species.

use std::collections::HashSet;

use super::cards::{Card, Cards};
use super::species::{Element, Fit, Species, element};
use crate::error::Result;

pub(super) fn parse(cards: &Cards) -> Result<Vec<Species>> {
    let (mut all, mut rest, mut seen) = (Vec::new(), &cards.records[..], HashSet::new());
    while let Some(&title) = rest.split_off_first() {
        if ["END", "ENDOFDATA", "REAC", "REACTIONS"].iter().any(|word| title.starts_with(word)) {
            break;
        }
        let name = title.columns(1..=24).split_whitespace().next().unwrap_or_default();
        let is_gas = match title.columns(45..=45) {
            "G" | "g" => true,
            "S" | "s" | "L" | "l" | "C" | "c" => false,
            _ => return Err(title.fault("column 45 must hold the phase: G, L or S")),
        };
        let mut formula = title.formula(&[25, 30, 35, 40, 74], 3)?;
        if title.text.trim_end().ends_with('&') {
            formula = long_formula(title.take::<1>(&mut rest)?[0])?;
        }
        let fits = fits(title, title.take(&mut rest)?, cards.usual_join)?;
        let species = Species::new(name, is_gas, &formula).and_then(|species| species.with_fits(fits));
        // CHEMKIN takes the first record of a name.
        if seen.insert(name) {
            all.push(species.map_err(|error| title.fault(error))?);
        }
    }
    Ok(all)
}

/// A line of its own, such as `C 12 H 26`.
fn long_formula(card: Card) -> Result<Vec<(Element, f64)>> {
    let words: Vec<&str> = card.text.split_whitespace().collect();
    let pairs = words.chunks(2).map(|pair| {
        Some((element(pair[0])?, pair.get(1)?.parse().ok().filter(|count: &f64| count.is_finite())?))
    });
    pairs.collect::<Option<_>>().ok_or_else(|| card.fault("after `&` come elements and their counts"))
}

fn fits(title: Card, lines: [Card; 3], usual_join: Option<f64>) -> Result<Vec<Fit>> {
    let (low, high) = (title.number(46..=55)?, title.number(56..=65)?);
    let join = match usual_join {
        Some(usual) if title.columns(66..=73).is_empty() => usual,
        _ => title.number(66..=73)?,
    };
    let mut numbers = [0.0; 14];
    for (line, numbers) in lines.iter().zip(numbers.chunks_mut(5)) {
        line.numbers(1, 15, numbers)?;
    }
    let fit = |low, high, seven: &[f64]| {
        let mut coefficients = [0.0; 9];
        coefficients[2..].copy_from_slice(seven);
        Fit { low, high, coefficients }
    };
    Ok(vec![fit(low, join.min(high), &numbers[7..]), fit(join.max(low), high, &numbers[..7])])
}
