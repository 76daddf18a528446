//! `oarsman chem field`.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use oarsman::{Directory, Error, Program, Result};
use oarsman_chem::field::{Field, Format, Output};
use oarsman_chem::{Solver, Thermo, create_whole, jobs, quoted};

use super::numbers::Decimal;
use super::solve::note_fixed_states;
use super::table::Table;
use super::tally::Tally;
use super::{Chemistry, Data};
use crate::kits::placement::Placement;
use crate::text::{self, say};
use crate::values;

pub const COLUMNS: &str = "\
Columns:
  T_K, P_kPa                  the temperature and the pressure
  mode, reactants, products   as the options, which stand in where a column is missing or empty
  n_CH4, n_O2, ...            the moles of one reactant each

The result has the other columns of the table (in CSV), then T_K, P_kPa, T_out_K and each product's mole fraction.
A cell that fails has NaN there, and is named on stderr by its row, counted from 1 below the header.";

/// The search for products forgets the problems that it has seen once there are so many.
const MOST_SEEN_PROBLEMS: usize = 10_000;

#[derive(Args)]
pub struct SolveField {
    /// A table with a row for each cell; - reads stdin
    #[arg(value_name = "CELLS.csv")]
    pub cells: PathBuf,
    /// Write the result here, as NumPy's format if it ends in .npy [default: CSV on stdout]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// In K, for cells that have none
    #[arg(short = 'T', long, value_name = "K")]
    pub temperature: Option<f64>,
    /// In kPa, for cells that have none
    #[arg(short = 'P', long, value_name = "KPA")]
    pub pressure: Option<f64>,
    /// Moles and names, as in 1:CH4,2:O2,7.52:N2
    #[arg(long, value_name = "MOLES:NAME,...")]
    pub reactants: Option<String>,
    #[command(flatten)]
    pub(super) chemistry: Chemistry,
    /// Write only these products
    #[arg(long, value_name = "NAMES")]
    species: Option<String>,
    #[command(flatten)]
    data: Data,
    /// What parts the table's cells [default: found from the table]
    #[arg(long, value_name = "CHAR", value_parser = values::separator)]
    pub separator: Option<u8>,
    /// The line that names the columns [default: found from the table]
    #[arg(long, value_name = "N")]
    pub header_line: Option<usize>,
    /// The decimal mark [default: found from the table]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Decimal>,
    /// Print the counts of cells and failures as JSON
    #[arg(long, requires = "out")]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

impl SolveField {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let path = self.out.as_deref().filter(|path| !["-", "/dev/stdout"].map(Path::new).contains(path));
        let format = path.map_or(Ok(Format::Csv), format_of)?;
        let (thermo, mut table) = (self.data.load()?, Table::open(&self)?);
        let field = self.field(&thermo, &mut table)?;
        if format == Format::Npy {
            table.copy_nothing();
        }
        let copied = table.copied_columns();
        if let Some(name) = copied.iter().find(|name| field.species().contains(name)) {
            return Err(Error::invalid(format!("the column {} has the name of a product", quoted(name)))
                .with_help(
                    "name it with n_ in front if it holds a reactant's moles, and else rename or remove it",
                ));
        }
        let table_path = if self.cells == Path::new("-") { "/dev/stdin".into() } else { self.cells.clone() };
        let inputs = [&[table_path], &self.data.thermo[..]].concat();
        let mut file = path.map(|path| create_whole(path, &inputs)).transpose()?;
        let unwritten = |error| Error::from(error).about(path.unwrap_or(Path::new("stdout")).display());

        let (mut output, mut tally) = (Output::new(format, &copied, &field), Tally::new(path.is_some()));
        let (pool, size) = (self.placement.pool(directory, program)?, field.batch_size());
        let results = jobs::solve_batches(
            &pool,
            &field,
            std::iter::from_fn(move || table.next_batch(size).transpose()),
        )?;
        let mut stdout = std::io::stdout();
        let mut out: &mut dyn Write = file.as_mut().map_or(&mut stdout, |file| file);
        out.write_all(&output.header()).map_err(unwritten)?;
        for result in results {
            let (solved, echo) = result?;
            output.write(&mut out, &echo, &solved).map_err(unwritten)?;
            tally.add(&field, &solved, |row| format!("row {row}"));
        }
        if let Some(file) = file {
            file.write_all_at(&output.header(), 0).and_then(|()| file.commit()).map_err(unwritten)?;
        }

        let time = text::duration(tally.finish());
        if self.json {
            text::write_json(&mut stdout, &tally)?;
        } else if path.is_some() || tally.failed > 0 {
            say!(
                "{} solved, {} failed in {time}",
                text::count(tally.cells - tally.failed, "cell"),
                tally.failed
            );
        }
        Ok(tally.status())
    }

    /// Settles the output's species, and refuses what would fail in every row.
    fn field(&self, thermo: &Arc<Thermo>, table: &mut Table) -> Result<Field> {
        let (problem, moles) = table.usual_problem()?;
        problem.reactants.iter().try_for_each(|name| thermo.get(name).map(drop))?;
        note_fixed_states(thermo, &problem);
        if !table.has_column("reactants") && !table.has_column("products") {
            let temperature = self.temperature.filter(|_| !table.has_column("mode"));
            Solver::new(thermo, &problem)?.check(temperature, self.pressure, moles.as_deref())?;
            return Ok(Field::of_problem(thermo, &problem, self.species.as_deref())?);
        }
        let listed = self.chemistry.products.as_ref().filter(|_| !table.has_column("products"));
        match self.species.as_ref().or(listed) {
            Some(list) => Ok(Field::of_list(thermo, list)?),
            None if table.is_stream() || self.cells == Path::new("-") => Err(Error::invalid(
                "the rows of a stream may each have other products, so the columns are unknown",
            )
            .with_help("name them with --species")),
            None => Ok(Field::new(thermo, self.products_of_all_rows(thermo)?)),
        }
    }

    /// In the order of their first appearance. This reads the table once more.
    fn products_of_all_rows(&self, thermo: &Thermo) -> Result<Vec<String>> {
        let (mut table, mut names) = (Table::open(self)?, Vec::new());
        let (mut seen_problems, mut seen_names) = (HashSet::new(), HashSet::new());
        table.copy_nothing();
        while let Some((batch, _)) = table.next_batch(1000)? {
            let unseen = batch.problems().filter(|&problem| seen_problems.insert(problem.clone()));
            for solver in unseen.filter_map(|problem| Solver::new(thermo, problem).ok()) {
                let products = solver.products().iter().map(|species| species.name.clone());
                names.extend(products.filter(|name| seen_names.insert(name.clone())));
            }
            if seen_problems.len() > MOST_SEEN_PROBLEMS {
                seen_problems.clear();
            }
        }
        Ok(names)
    }
}

fn format_of(path: &Path) -> Result<Format> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => Ok(Format::Npy),
        Some("csv" | "txt" | "") => Ok(Format::Csv),
        _ => Err(Error::invalid(format!("{} is in no format that can be written", path.display()))
            .with_help("let it end in .csv or .npy")),
    }
}
