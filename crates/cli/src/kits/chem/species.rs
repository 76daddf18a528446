//! `oarsman chem species`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Args;
use oarsman::Result;
use serde::Serialize;

use super::Data;
use crate::text::Listing;

#[derive(Args)]
pub struct ListSpecies {
    /// Only names that hold this, in either case
    part: Option<String>,
    /// Only species made of these, as in C,H,O
    #[arg(long, value_name = "SYMBOLS", value_delimiter = ',')]
    elements: Vec<String>,
    #[command(flatten)]
    data: Data,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    phase: &'static str,
    /// Whether it is among the default products.
    product: bool,
    formula: BTreeMap<&'a str, f64>,
    range: (f64, f64),
}

impl ListSpecies {
    pub fn perform(self) -> Result<ExitCode> {
        let (thermo, part) = (self.data.load()?, self.part.unwrap_or_default().to_lowercase());
        let is_allowed = |symbol: &str| self.elements.iter().any(|it| it.trim().eq_ignore_ascii_case(symbol));
        let mut listing = Listing::new(self.json, "NAME\tPHASE\tFORMULA\tDATA (K)\tROLE")?;
        for species in thermo.species().iter().filter(|species| species.name.to_lowercase().contains(&part)) {
            if !self.elements.is_empty() && !species.formula().all(|(symbol, _)| is_allowed(symbol)) {
                continue;
            }
            let line = Line {
                name: &species.name,
                phase: if species.is_gas { "gas" } else { "condensed" },
                product: species.is_product,
                formula: species.formula().collect(),
                range: species.range(),
            };
            listing.push(&line, |Line { name, phase, product, formula, range: (low, high) }| {
                let formula: Vec<String> =
                    formula.iter().map(|(symbol, count)| format!("{symbol}:{count}")).collect();
                let range = if low == high { low.to_string() } else { format!("{low} to {high}") };
                let role = if *product { "any" } else { "reactant" };
                [name, phase, &*formula.join(" "), &range, role].map(String::from).into()
            })?;
        }
        listing.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}
