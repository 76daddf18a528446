//! The format of the built-in table, which is quick to parse: a line for each species, with tabs between its name,
//! phase, role, formula and fits.

use super::species::{Fit, Species, element};

pub(super) fn line(species: &Species) -> String {
    let spaced = |numbers: &[f64]| {
        numbers.iter().map(|&it| zmij::Buffer::new().format(it).to_owned()).collect::<Vec<_>>().join(" ")
    };
    let formula: Vec<String> = species.formula().map(|(symbol, count)| format!("{symbol}:{count}")).collect();
    let mut cells = vec![
        species.name.clone(),
        if species.is_gas { "gas" } else { "condensed" }.into(),
        if species.is_product { "product" } else { "reactant" }.into(),
        formula.join(" "),
    ];
    cells.extend(species.only_state.map(|(temperature, enthalpy)| spaced(&[temperature, enthalpy])));
    let fits = species.stated_fits().iter();
    cells.extend(fits.map(|fit| spaced(&[&[fit.low, fit.high], &fit.coefficients[..]].concat())));
    cells.join("\t") + "\n"
}

pub(super) fn parse(text: &str) -> Option<Vec<Species>> {
    text.lines().filter(|line| !line.starts_with('#')).map(species).collect()
}

fn species(line: &str) -> Option<Species> {
    let mut cells = line.split('\t');
    let (name, is_gas, is_product) = (cells.next()?, cells.next()? == "gas", cells.next()? == "product");
    let count = |pair: &str| {
        let (symbol, count) = pair.split_once(':')?;
        Some((element(symbol)?, count.parse().ok()?))
    };
    let formula: Vec<_> = cells.next()?.split(' ').map(count).collect::<Option<_>>()?;
    let species = Species { is_product, ..Species::new(name, is_gas, &formula).ok()? };
    let mut fits = Vec::with_capacity(5);
    for cell in cells {
        let mut numbers = cell.split_ascii_whitespace().map_while(|number| number.parse().ok()).peekable();
        let (low, high, mut coefficients) = (numbers.next()?, numbers.next()?, [0.0; 9]);
        if numbers.peek().is_none() {
            return Some(Species { only_state: Some((low, high)), ..species });
        }
        for coefficient in &mut coefficients {
            *coefficient = numbers.next()?;
        }
        fits.push(Fit { low, high, coefficients });
    }
    species.with_fits(fits).ok()
}
