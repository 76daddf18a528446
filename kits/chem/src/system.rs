//! The species and elements of one problem, arranged for the solver.

use std::collections::HashSet;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::lanes::Lanes;
use crate::problem::{Mode, Problem, Products, is_separator};
use crate::thermo::{ELECTRON, Element, Powers, Species, Thermo};

const MOST_ELEMENTS: usize = 24;
const MOST_REACTANTS: usize = 2000;
const MOST_PRODUCTS: usize = 5000;
/// A gas beyond its data is tolerated up to this mole fraction.
const NEGLIGIBLE: f64 = 1e-6;
const PRESSURES: (f64, f64) = (1e-12, 1e9);
const AMOUNTS: (f64, f64) = (1e-100, 1e100);

pub(crate) struct Substance {
    pub species: Arc<Species>,
    /// Places in the system's elements, and counts.
    pub atoms: Vec<(usize, f64)>,
    /// Its place among the products as they were listed.
    pub column: usize,
    /// The temperatures at which it may form. A phase is tried down to where another has data, so that the end
    /// of its data leads to an error and never to an answer without it.
    pub candidacy: (f64, f64),
    pub trusted: (f64, f64),
}

pub(crate) struct System {
    pub mode: Mode,
    pub elements: Vec<Element>,
    pub reactants: Vec<Substance>,
    /// As listed.
    pub listed: Vec<Arc<Species>>,
    /// Those of them that the elements allow: the gases, most stable first, and then the condensed phases.
    pub products: Vec<Substance>,
    pub gas_count: usize,
    /// Where some product has data.
    pub span: (f64, f64),
    /// Where all have.
    common_span: (f64, f64),
}

impl System {
    pub fn new(thermo: &Thermo, problem: &Problem) -> Result<Self> {
        at_most(problem.reactants.len(), MOST_REACTANTS, "reactants")?;
        let reactants: Vec<_> =
            problem.reactants.iter().map(|name| thermo.get(name)).collect::<Result<_>>()?;
        let mut elements: Vec<Element> = reactants.iter().flat_map(|it| &it.formula).map(|it| it.0).collect();
        // Charge may be zero in all and still be parted among the products.
        elements.extend((problem.products != Products::All).then_some(ELECTRON));
        elements.sort_unstable();
        elements.dedup();
        let listed: Vec<Arc<Species>> = match &problem.products {
            Products::Listed(list) => listed_products(thermo, list)?,
            _ => thermo.made_of(&elements).filter(|it| it.is_product).cloned().collect(),
        };
        at_most(listed.len(), MOST_PRODUCTS, "products")?;
        let mut allowed: Vec<_> =
            listed.iter().enumerate().filter(|(_, it)| it.is_made_of(&elements)).collect();
        let all = reactants.iter().copied().chain(allowed.iter().map(|it| it.1));
        if !all.flat_map(|it| &it.formula).any(|it| it.0 == ELECTRON) {
            elements.retain(|&element| element != ELECTRON);
        }
        at_most(elements.len(), MOST_ELEMENTS, "elements")?;

        let warm = Powers::at(Lanes([1500.0]));
        allowed.sort_by_cached_key(|(_, species)| {
            let atoms: f64 = species.formula.iter().map(|(_, count)| count.abs()).sum();
            (!species.is_gas, (1e3 * species.property(&warm, &warm.gibbs).0[0] / atoms) as i32)
        });
        let gas_count = allowed.partition_point(|(_, it)| it.is_gas);
        let substance = |(column, species): (usize, &Arc<Species>)| {
            let place = |element| elements.partition_point(|known| *known < element);
            Substance {
                atoms: species.formula.iter().map(|&(element, count)| (place(element), count)).collect(),
                column,
                candidacy: candidacy(species, allowed[gas_count..].iter().map(|it| &**it.1)),
                trusted: species.trusted_range(),
                species: species.clone(),
            }
        };
        let products: Vec<Substance> = allowed.iter().copied().map(substance).collect();
        let reactants = reactants.into_iter().enumerate().map(substance).collect();
        let ranges = || products.iter().map(|it| it.trusted);
        let span = ranges().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, f64::MAX));
        let common_span = ranges().fold(span, |a, b| (a.0.max(b.0), a.1.min(b.1)));
        Ok(Self { mode: problem.mode, elements, reactants, listed, products, gas_count, span, common_span })
    }

    #[inline]
    pub fn check_amounts(&self, amounts: &[f64]) -> Result<()> {
        if amounts.len() != self.reactants.len() {
            return Err(Error::invalid("each reactant needs one amount"));
        }
        let is_bad = |(_, moles): &(_, &f64)| **moles != 0.0 && !is_within(**moles, AMOUNTS);
        if let Some((reactant, moles)) = self.reactants.iter().zip(amounts).find(is_bad) {
            let (name, (low, high)) = (quoted(&reactant.species.name), AMOUNTS);
            return Err(Error::invalid(format!(
                "the moles of {name} must be 0, or {low:e} to {high:e}, not {moles:?}"
            )));
        }
        if amounts.iter().all(|&moles| moles == 0.0) {
            return Err(Error::invalid("the moles of all reactants are zero"));
        }
        Ok(())
    }

    /// `amounts` may be left out, and then no reactant's range is checked.
    #[inline]
    pub fn check_temperature(&self, temperature: f64, amounts: &[f64]) -> Result<()> {
        if !(temperature > 0.0 && temperature < 1e6) {
            return Err(Error::invalid(format!(
                "the temperature must be above 0 and below 1e6 K, not {temperature:?}"
            )));
        }
        let lacks_data = |(it, moles): &(&Substance, &f64)| {
            **moles > 0.0 && !is_within(temperature, it.trusted) && it.species.only_state.is_none()
        };
        match self.mode {
            Mode::Tp if is_within(temperature, self.span) => Ok(()),
            Mode::Tp => Err(self.beyond_span(format_args!("{temperature} K is outside"))),
            Mode::Hp => match self.reactants.iter().zip(amounts).find(lacks_data) {
                Some((reactant, _)) => Err(reactant
                    .species
                    .out_of_range(temperature)
                    .with_help("under hp, the temperature is that of the reactants")),
                None => Ok(()),
            },
        }
    }

    pub fn beyond_span(&self, subject: impl std::fmt::Display) -> Error {
        let (low, high) = self.span;
        Error::new(ErrorKind::OutOfRange, format!("{subject} the data of the products, {low} to {high} K"))
            .with_help("temperatures are in kelvin; --thermo reads other data")
    }

    /// Refuses an answer that rests on a species beyond its data. `fractions` are those of the listed products.
    #[inline]
    pub fn check_ranges(&self, temperature: f64, fractions: &[f64]) -> Result<()> {
        if is_within(temperature, self.common_span) {
            return Ok(());
        }
        let (gases, condensed) = self.products.split_at(self.gas_count);
        let matters =
            |it: &Substance, least| fractions[it.column] > least && !is_within(temperature, it.trusted);
        let mut beyond = condensed.iter().filter(|it| matters(it, 0.0));
        match beyond.next().or_else(|| gases.iter().find(|it| matters(it, NEGLIGIBLE))) {
            Some(product) => Err(product.would_form(temperature)),
            None => Ok(()),
        }
    }

    /// Refuses an answer on the step in enthalpy where a phase's data end and no other phase takes over.
    pub fn check_takeover(&self, phase: &Substance, temperature: f64) -> Result<()> {
        let takes_over = |other: &Substance| {
            other.species.formula == phase.species.formula && is_within(temperature, other.candidacy)
        };
        match self.products[self.gas_count..].iter().any(takes_over) {
            true => Ok(()),
            false => Err(phase.would_form(temperature + 0.01)),
        }
    }
}

impl Substance {
    fn would_form(&self, temperature: f64) -> Error {
        let error = self.species.out_of_range(temperature);
        Error { message: error.message + ", which would form", ..error }
            .with_help("list products that cover this temperature, or give other data with --thermo")
    }
}

#[inline]
pub(crate) fn check_pressure(pressure: f64) -> Result<()> {
    if !is_within(pressure, PRESSURES) {
        let (low, high) = PRESSURES;
        return Err(Error::invalid(format!(
            "the pressure must be {low:e} to {high:e} kPa, not {pressure:?}"
        )));
    }
    Ok(())
}

fn is_within(value: f64, (low, high): (f64, f64)) -> bool {
    low <= value && value <= high
}

fn at_most(count: usize, most: usize, things: &str) -> Result<()> {
    if count > most {
        return Err(Error::invalid(format!("there are {count} {things}, and at most {most} are taken")));
    }
    Ok(())
}

fn candidacy<'a>(species: &Species, condensed: impl Iterator<Item = &'a Species>) -> (f64, f64) {
    if species.is_gas {
        return (0.0, f64::INFINITY);
    }
    let (low, high) = species.range();
    let others = condensed.filter(|other| other.formula == species.formula).map(Species::range);
    let covered = others.filter(|other| other.0 < low).fold(0.0, |covered, other| other.1.max(covered));
    (low.min(covered), high)
}

/// Each once. Names may hold commas themselves, so the longest known one is taken.
pub(crate) fn listed_species(thermo: &Thermo, list: &str) -> Result<Vec<Arc<Species>>> {
    const MOST_COMMAS: usize = 4;
    let (mut listed, mut seen) = (Vec::new(), HashSet::new());
    for mut word in list.split(|letter| letter != ',' && is_separator(letter)) {
        while let rest = word.trim_matches(',')
            && !rest.is_empty()
        {
            let ends = rest.match_indices(',').map(|(end, _)| end).chain([rest.len()]).take(MOST_COMMAS + 1);
            let end = ends.filter(|&end| thermo.find(&rest[..end]).is_some()).last();
            let species = thermo.get(&rest[..end.unwrap_or(rest.len())])?;
            if seen.insert(Arc::as_ptr(species)) {
                listed.push(species.clone());
            }
            word = &rest[species.name.len()..];
        }
    }
    Ok(listed)
}

fn listed_products(thermo: &Thermo, list: &str) -> Result<Vec<Arc<Species>>> {
    let listed = listed_species(thermo, list)?;
    match listed.iter().find(|species| species.only_state.is_some()) {
        Some(species) => Err(Error::invalid(format!("{} cannot be a product", quoted(&species.name)))
            .with_help("its data are one enthalpy, which serves only a reactant")),
        None => Ok(listed),
    }
}
