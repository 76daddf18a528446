//! `oarsman chem`: chemical equilibrium.

mod field;
pub mod http;
mod numbers;
mod pipe;
mod plate;
mod solve;
mod species;
mod table;
mod tally;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Subcommand};
use oarsman::{Directory, Pool, Program, Result};
use oarsman_chem::field::{Batch, FieldSolver, Solved};
use oarsman_chem::{Mode, Products, Thermo, jobs};

#[derive(Subcommand)]
pub enum Chem {
    /// Find one equilibrium, or sweep over temperatures
    #[command(after_help = solve::EXAMPLES)]
    Solve(solve::Solve),
    /// Find the equilibrium of every row of a table
    #[command(after_help = field::COLUMNS)]
    Field(field::SolveField),
    /// Heat a gas that flows over a plate, and find the equilibrium of every cell
    Plate(plate::Plate),
    /// List the species that there are data for
    Species(species::ListSpecies),
    /// Serve the Python package over stdin and stdout
    #[command(hide = true)]
    Pipe,
}

impl Chem {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        match self {
            Self::Solve(solve) => solve.perform(directory, program),
            Self::Field(field) => field.perform(directory, program),
            Self::Plate(plate) => plate.perform(directory, program),
            Self::Species(species) => species.perform(),
            Self::Pipe => pipe::serve(directory, program),
        }
    }
}

#[derive(Args)]
struct Chemistry {
    /// The species that may form, as in 'CO2 CO O2' [default: all that the elements allow]
    #[arg(long, value_name = "NAMES")]
    products: Option<String>,
    /// Count ions and electrons among the default products
    #[arg(long, conflicts_with = "products")]
    ions: bool,
    /// tp fixes the temperature; hp fixes the enthalpy that the reactants have at it
    #[arg(long, value_name = "tp|hp", default_value = "tp")]
    mode: Mode,
}

impl Chemistry {
    fn products(&self) -> Products {
        Products::new(self.products.as_deref().unwrap_or_default(), self.ions)
    }
}

#[derive(Args)]
struct Data {
    /// Take species from this thermo.inp or CHEMKIN file. Repeat it to add more; `builtin` names NASA's data
    #[arg(long, value_name = "FILE")]
    thermo: Vec<PathBuf>,
    /// The standard pressure of those files [default: 100 for thermo.inp, 101.325 for CHEMKIN]
    #[arg(long, value_name = "KPA", requires = "thermo")]
    standard_pressure: Option<f64>,
}

impl Data {
    fn load(&self) -> Result<Arc<Thermo>> {
        Ok(Thermo::load(&self.thermo, self.standard_pressure)?)
    }
}

type Answers<'a, K> = Box<dyn Iterator<Item = Result<(Solved, K)>> + 'a>;

/// On the cluster if there is one, and else at once in this process.
fn solve_batches<'a, K: Send + 'static>(
    cluster: Option<&Pool>,
    solver: &'a mut FieldSolver,
    batches: impl Iterator<Item = (Batch, K)> + Send + 'static,
) -> Result<Answers<'a, K>> {
    Ok(match cluster {
        Some(pool) => Box::new(jobs::solve_batches(pool, solver.field(), batches.map(Ok))?),
        None => Box::new(batches.map(|(batch, beside)| Ok((solver.solve(batch), beside)))),
    })
}
