//! One species, and the polynomials in temperature that give its properties.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::lanes::Lanes;

/// Most fits start at 298.15 or 300 K, and their last heat capacity serves well down to freezing.
const ROOM: (f64, f64) = (273.15, 300.0);

/// An element's symbol in capitals, padded with a blank.
pub(crate) type Element = [u8; 2];
pub(crate) const ELECTRON: Element = *b"E ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Species {
    pub name: String,
    pub is_gas: bool,
    /// False for fuels and blends that are only ever reactants.
    pub is_product: bool,
    /// Sorted, without zeros. A cation has a negative count of electrons.
    pub(crate) formula: Vec<(Element, f64)>,
    /// Rising from 0 K to infinity. The first and last carry the data on at constant heat capacity.
    pub(crate) fits: Vec<Fit>,
    /// The temperature and H/R, both in K, of a reactant that has no fits.
    pub(crate) only_state: Option<(f64, f64)>,
}

/// NASA's nine coefficients, for a standard state of 1 bar.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fit {
    pub low: f64,
    pub high: f64,
    pub coefficients: [f64; 9],
}

/// What the coefficients are multiplied by for Cp/R, H/RT and G/RT.
pub(crate) struct Powers<const L: usize> {
    pub heat_capacity: [Lanes<L>; 7],
    pub enthalpy: [Lanes<L>; 8],
    pub gibbs: [Lanes<L>; 9],
    temperature: Lanes<L>,
    coldest: f64,
    hottest: f64,
}

impl<const L: usize> Powers<L> {
    #[inline(always)]
    pub fn at(t: Lanes<L>) -> Self {
        let (one, ln) = (Lanes::all(1.0), t.ln());
        let (inverse, t2) = (one / t, t * t);
        let (inverse2, t3, t4) = (inverse * inverse, t2 * t, t2 * t2);
        Self {
            heat_capacity: [inverse2, inverse, one, t, t2, t3, t4],
            enthalpy: [-inverse2, ln * inverse, one, t * 0.5, t2 * (1.0 / 3.0), t3 * 0.25, t4 * 0.2, inverse],
            gibbs: [
                inverse2 * -0.5,
                (ln + 1.0) * inverse,
                one - ln,
                t * -0.5,
                t2 * (-1.0 / 6.0),
                t3 * (-1.0 / 12.0),
                t4 * -0.05,
                inverse,
                -one,
            ],
            temperature: t,
            coldest: t.0.into_iter().fold(f64::INFINITY, f64::min),
            hottest: t.0.into_iter().fold(0.0, f64::max),
        }
    }
}

impl Fit {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are not always inlined into vectorised code")]
    fn sum<const L: usize, const N: usize>(&self, terms: &[Lanes<L>; N]) -> Lanes<L> {
        let mut sum = terms[0] * self.coefficients[0];
        for place in 1..N {
            sum += terms[place] * self.coefficients[place];
        }
        sum
    }

    /// Goes on from `edge` at constant heat capacity, where a polynomial would run wild.
    fn continued(&self, edge: f64, low: f64, high: f64) -> Self {
        let powers = Powers::<1>::at(Lanes([edge]));
        let heat_capacity = self.sum(&powers.heat_capacity).0[0];
        let (enthalpy, gibbs) = (self.sum(&powers.enthalpy).0[0], self.sum(&powers.gibbs).0[0]);
        let mut coefficients = [0.0; 9];
        coefficients[2] = heat_capacity;
        coefficients[7] = (enthalpy - heat_capacity) * edge;
        coefficients[8] = enthalpy - gibbs - heat_capacity * Lanes([edge]).ln().0[0];
        Self { low, high, coefficients }
    }
}

impl Species {
    /// Without data, which [`Self::with_fits`] or `only_state` adds.
    pub(crate) fn new(name: &str, is_gas: bool, counts: &[(Element, f64)]) -> Result<Self> {
        let mut formula: Vec<(Element, f64)> = Vec::with_capacity(counts.len());
        for &(element, count) in counts.iter().filter(|(_, count)| *count != 0.0) {
            match formula.binary_search_by_key(&element, |&(known, _)| known) {
                Ok(place) => formula[place].1 += count,
                Err(place) => formula.insert(place, (element, count)),
            }
        }
        let is_sound = |&(element, count): &(Element, f64)| count > 0.0 || element == ELECTRON;
        if formula.is_empty() || !formula.iter().all(is_sound) {
            return Err(Error::invalid(format!("{} needs a formula with positive counts", quoted(name))));
        }
        Ok(Self { name: name.into(), is_gas, is_product: true, formula, fits: Vec::new(), only_state: None })
    }

    /// Empty and reversed intervals, of which NASA's own file has some, are passed over.
    pub(crate) fn with_fits(mut self, mut fits: Vec<Fit>) -> Result<Self> {
        fits.retain(|fit| 0.0 < fit.low && fit.low < fit.high);
        fits.sort_by(|a, b| a.low.total_cmp(&b.low));
        let (Some(&first), Some(&last)) = (fits.first(), fits.last()) else {
            return Err(Error::invalid(format!("{} has no range of temperature", quoted(&self.name))));
        };
        if let Some(pair) = fits.windows(2).find(|pair| (pair[0].high - pair[1].low).abs() > 2.0) {
            let (name, end, start) = (quoted(&self.name), pair[0].high, pair[1].low);
            return Err(Error::invalid(format!(
                "a range of {name} ends at {end} K, and the next starts at {start} K"
            )));
        }
        fits.insert(0, first.continued(first.low, 0.0, first.low));
        fits.push(last.continued(last.high, last.high, f64::INFINITY));
        self.fits = fits;
        Ok(self)
    }

    /// The fits that came from the source.
    pub(crate) fn stated_fits(&self) -> &[Fit] {
        self.fits.get(1..self.fits.len().saturating_sub(1)).unwrap_or_default()
    }

    /// The temperatures that its data cover, in K.
    pub fn range(&self) -> (f64, f64) {
        match (&self.fits[..], self.only_state) {
            ([below, .., above], _) => (below.high, above.low),
            (_, state) => state.map_or((0.0, 0.0), |(temperature, _)| (temperature, temperature)),
        }
    }

    /// The temperatures at which an answer may rest on its data.
    pub(crate) fn trusted_range(&self) -> (f64, f64) {
        let (low, high) = self.range();
        (if low <= ROOM.1 { low.min(ROOM.0) } else { low }, high)
    }

    pub(crate) fn out_of_range(&self, temperature: f64) -> Error {
        let ((low, high), name, shown) = (self.range(), quoted(&self.name), temperature as f32);
        Error::new(
            ErrorKind::OutOfRange,
            format!("{shown} K is outside the data of {name}, {low} to {high} K"),
        )
    }

    pub(crate) fn is_made_of(&self, elements: &[Element]) -> bool {
        self.formula.iter().all(|(element, _)| elements.contains(element))
    }

    /// Each element's symbol in capitals, and its count. `E` is the electron.
    pub fn formula(&self) -> impl Iterator<Item = (&str, f64)> {
        self.formula.iter().map(|(element, count)| (symbol(element), *count))
    }

    /// H/RT at a temperature in K. A reactant that has data for one temperature keeps that enthalpy at any.
    pub fn enthalpy(&self, temperature: f64) -> f64 {
        let powers = Powers::at(Lanes([temperature]));
        self.enthalpy_at(&powers).0[0]
    }

    /// G/RT at 1 bar, or NaN for a reactant that has only an enthalpy.
    pub fn gibbs(&self, temperature: f64) -> f64 {
        if self.only_state.is_some() {
            return f64::NAN;
        }
        let powers = Powers::at(Lanes([temperature]));
        self.property(&powers, &powers.gibbs).0[0]
    }

    #[inline(always)]
    pub(crate) fn enthalpy_at<const L: usize>(&self, powers: &Powers<L>) -> Lanes<L> {
        match self.only_state {
            Some((_, enthalpy)) => Lanes::all(enthalpy) / powers.temperature,
            None => self.property(powers, &powers.enthalpy),
        }
    }

    /// `terms` is one of the lists in `powers`. Only fits that some lane needs are evaluated.
    #[inline(always)]
    pub(crate) fn property<const L: usize, const N: usize>(
        &self,
        powers: &Powers<L>,
        terms: &[Lanes<L>; N],
    ) -> Lanes<L> {
        let mut place = 0;
        while self.fits[place].high < powers.coldest {
            place += 1;
        }
        let mut value = self.fits[place].sum(terms);
        while let end = self.fits[place].high
            && end < powers.hottest
        {
            place += 1;
            value = powers.temperature.above(Lanes::all(end)).choose(self.fits[place].sum(terms), value);
        }
        value
    }
}

pub(crate) fn symbol(element: &Element) -> &str {
    str::from_utf8(element).unwrap_or_default().trim_end()
}

pub(crate) fn element(symbol: &str) -> Option<Element> {
    match *symbol.trim().to_ascii_uppercase().as_bytes() {
        [first @ b'A'..=b'Z'] => Some([first, b' ']),
        [first @ b'A'..=b'Z', second @ b'A'..=b'Z'] => Some([first, second]),
        _ => None,
    }
}
