//! Lines of fixed columns, as both file formats have them.

use std::ops::RangeInclusive;

use super::species::{Element, element};
use crate::error::{Error, Result, quoted};

pub(super) const FORMATS: &str =
    "give a file in the fixed columns of NASA's thermo.inp or of CHEMKIN's THERMO";

#[derive(Clone, Copy)]
pub(super) struct Card<'a> {
    line: usize,
    pub text: &'a str,
}

/// The lines after THERMO and its default temperatures, or all if there is no such line, without comments.
pub(super) struct Cards<'a> {
    pub records: Vec<Card<'a>>,
    /// Where CHEMKIN's two fits meet, for species that do not say.
    pub usual_join: Option<f64>,
}

pub(super) fn of_thermo_section(text: &str) -> Cards<'_> {
    let lines = text.split(['\n', '\r']).zip(1..).map(|(text, line)| Card { line, text });
    let mut records: Vec<Card> =
        lines.filter(|card| !card.word().is_empty() && !card.word().starts_with(['!', '#'])).collect();
    let is_heading = |card: &Card| ["THER", "THERM", "THERMO"].iter().any(|word| card.starts_with(word));
    records.drain(..records.iter().position(is_heading).map_or(0, |heading| heading + 1));
    let temperatures: Vec<f64> =
        records.iter().take(1).flat_map(|card| card.text.split_whitespace().map_while(number)).collect();
    if temperatures.len() >= 3 {
        records.remove(0);
    }
    Cards { records, usual_join: temperatures.get(1).copied() }
}

impl<'a> Card<'a> {
    pub fn word(self) -> &'a str {
        self.text.split_whitespace().next().unwrap_or_default()
    }

    pub fn starts_with(self, keyword: &str) -> bool {
        self.word().eq_ignore_ascii_case(keyword)
    }

    /// Counted from 1. A short line reads as if padded.
    pub fn columns(self, columns: RangeInclusive<usize>) -> &'a str {
        let offset = |column| self.text.char_indices().nth(column).map_or(self.text.len(), |(at, _)| at);
        self.text[offset(columns.start() - 1)..offset(*columns.end())].trim()
    }

    pub fn number(self, columns: RangeInclusive<usize>) -> Result<f64> {
        let text = self.columns(columns.clone());
        number(text).ok_or_else(|| {
            let (first, last) = columns.into_inner();
            self.fault(format!("columns {first} to {last} hold {}, which is not a number", quoted(text)))
        })
    }

    /// Fills `numbers` from the fields of `width` columns that start at `first`.
    pub fn numbers(self, first: usize, width: usize, numbers: &mut [f64]) -> Result<()> {
        for (number, start) in numbers.iter_mut().zip((first..).step_by(width)) {
            *number = self.number(start..=start + width - 1)?;
        }
        Ok(())
    }

    /// A symbol in two columns from each start, and its count in the next `width`. Unused places hold blanks or zeros.
    pub fn formula(self, starts: &[usize], width: usize) -> Result<Vec<(Element, f64)>> {
        let used =
            starts.iter().filter_map(|&start| Some((element(self.columns(start..=start + 1))?, start + 2)));
        used.map(|(element, start)| Ok((element, self.number(start..=start + width - 1)?))).collect()
    }

    /// The next `N` cards, which belong to the species that starts on this one.
    pub fn take<const N: usize>(self, rest: &mut &[Card<'a>]) -> Result<[Card<'a>; N]> {
        let cut_short = || self.fault(format!("the file ends in the middle of {}", quoted(self.word())));
        let (taken, after) = rest.split_first_chunk().ok_or_else(cut_short)?;
        *rest = after;
        Ok(*taken)
    }

    pub fn fault(self, cause: impl ToString) -> Error {
        Error::invalid(cause).about(format_args!("line {}", self.line)).with_help(FORMATS)
    }
}

/// As Fortran writes them: `1.5D+02`, or `1.5E 02`.
fn number(text: &str) -> Option<f64> {
    let number: f64 = text.replace(['D', 'd', 'e'], "E").replace("E ", "E+").parse().ok()?;
    number.is_finite().then_some(number)
}
