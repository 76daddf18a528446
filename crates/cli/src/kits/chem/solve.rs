//! `oarsman chem solve`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use oarsman::{Directory, Error, Program, Result};
use oarsman_chem::field::{Batch, Echo, Field, FieldSolver, Format, Output, Solved};
use oarsman_chem::plot::{Panel, to_png};
use oarsman_chem::{Equilibrium, Mode, Problem, Reactants, Solver, Thermo, create_whole};

use super::tally::Tally;
use super::{Chemistry, Data, solve_batches};
use crate::kits::placement::Placement;
use crate::text::{self, Listing, say};

pub const EXAMPLES: &str = "\
Examples:
  oarsman chem solve -T 3000 --reactants 1:CO2 --products 'CO2 CO O2'
  oarsman chem solve -T 300 --mode hp --reactants 1:CH4,2:O2,7.52:N2
  oarsman chem solve -T 300..6000:50 --reactants 1:O2,3.76:N2 --plot air.png > air.csv";

const USUAL_STEPS: f64 = 200.0;
const MOST_STEPS: f64 = 10_000.0;
/// The table leaves out default products below this mole fraction.
const LEAST_SHOWN: f64 = 1e-10;

#[derive(Args)]
pub struct Solve {
    /// In K; under hp, that of the reactants. FIRST..LAST or FIRST..LAST:STEP sweeps, and prints CSV
    #[arg(short = 'T', long, value_name = "K", value_parser = temperatures, allow_hyphen_values = true)]
    temperature: Temperatures,
    /// In kPa
    #[arg(short = 'P', long, value_name = "KPA", default_value = "101.325", allow_negative_numbers = true)]
    pressure: f64,
    /// Moles and names, as in 1:CH4,2:O2,7.52:N2
    #[arg(long, value_name = "MOLES:NAME,...", allow_hyphen_values = true)]
    reactants: String,
    #[command(flatten)]
    chemistry: Chemistry,
    #[command(flatten)]
    data: Data,
    /// Draw a sweep's mole fractions
    #[arg(long, value_name = "FILE.png")]
    plot: Option<PathBuf>,
    /// Print a line of JSON for each temperature, with every product
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Clone)]
enum Temperatures {
    One(f64),
    Sweep(Vec<f64>),
}

fn temperatures(text: &str) -> Result<Temperatures, String> {
    let number =
        |text: &str| text.trim().parse::<f64>().map_err(|_| "write kelvins, as in 3000 or 300..6000:50");
    let Some((first, rest)) = text.split_once("..") else { return Ok(Temperatures::One(number(text)?)) };
    let (last, step) = rest.split_once(':').map_or((rest, None), |(last, step)| (last, Some(step)));
    let (first, last) = (number(first)?, number(last)?);
    let step = step.map_or(Ok((last - first) / USUAL_STEPS), number)?.copysign(last - first);
    let steps = ((last - first) / step + 1e-9).floor();
    if !(1.0..=MOST_STEPS).contains(&steps) {
        return Err(format!(
            "a sweep has 1 to {MOST_STEPS} steps; `oarsman chem field` takes any number of cells"
        ));
    }
    let place = |count: u32| ((first + f64::from(count) * step) * 1e9).round() / 1e9;
    Ok(Temperatures::Sweep((0..=steps as u32).map(place).collect()))
}

impl Solve {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let (thermo, Reactants { names, moles }) = (self.data.load()?, self.reactants.parse()?);
        let problem =
            Problem { mode: self.chemistry.mode, reactants: names, products: self.chemistry.products() };
        let temperatures = match &self.temperature {
            Temperatures::One(_) if self.plot.is_some() => {
                return Err(Error::invalid("--plot needs a sweep").with_help("give one as in -T 300..6000"));
            }
            Temperatures::One(temperature) => &[*temperature][..],
            Temperatures::Sweep(temperatures) => temperatures,
        };
        Solver::new(&thermo, &problem)?.check(None, Some(self.pressure), Some(&moles))?;
        note_fixed_states(&thermo, &problem);
        let field = Field::of_problem(&thermo, &problem, None)?;
        let cells = temperatures.iter().flat_map(|&it| [&[it, self.pressure], &moles[..]].concat()).collect();
        let cluster = self.placement.cluster.then(|| self.placement.pool(directory, program)).transpose()?;
        let mut solver = FieldSolver::new(field.clone());
        let mut results =
            solve_batches(cluster.as_ref(), &mut solver, [(Batch::of(&problem, cells), ())].into_iter())?;
        let (mut solved, ()) = results.next().expect("a batch has a result")?;
        match self.temperature {
            Temperatures::Sweep(_) => self.show_sweep(&field, temperatures, &solved),
            Temperatures::One(_) => match solved.failures.pop() {
                Some((_, error)) => Err(error.into()),
                None => self.show(self.equilibrium(&field, &solved.answers)),
            },
        }
    }

    fn equilibrium(&self, field: &Field, answer: &[f64]) -> Equilibrium {
        let mole_fractions = field.species().iter().cloned().zip(answer[1..].iter().copied()).collect();
        Equilibrium { temperature: answer[0], pressure: self.pressure, mole_fractions }
    }

    fn show(&self, mut equilibrium: Equilibrium) -> Result<ExitCode> {
        let mut out = text::stdout();
        if self.json {
            text::write_json(&mut out, &equilibrium)?;
            return Ok(out.flush().map(|()| ExitCode::SUCCESS)?);
        }
        writeln!(out, "{:.2} K, {} kPa\n", equilibrium.temperature, equilibrium.pressure)?;
        out.flush()?;
        let all = &mut equilibrium.mole_fractions;
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shown = all.partition_point(|it| it.1 >= LEAST_SHOWN || self.chemistry.products.is_some());
        let mut listing = Listing::new(false, "SPECIES\tMOLE FRACTION")?;
        for product in &all[..shown] {
            listing.push(product, |(name, fraction)| {
                let is_plain = *fraction >= 1e-3 || *fraction == 0.0;
                vec![
                    name.clone(),
                    if is_plain { format!("{fraction:.8}") } else { format!("{fraction:.5e}") },
                ]
            })?;
        }
        listing.finish()?;
        if shown < all.len() {
            say!(
                "{} below {LEAST_SHOWN:e}; --json gives all",
                text::count((all.len() - shown) as u64, "more product")
            );
        }
        Ok(ExitCode::SUCCESS)
    }

    fn show_sweep(&self, field: &Field, temperatures: &[f64], solved: &Solved) -> Result<ExitCode> {
        let mut tally = Tally::new(false);
        tally.add(field, solved, |row| format!("at {} K", temperatures[row as usize - 1]));
        tally.finish();
        let answers = temperatures.iter().zip(solved.answers.chunks(field.answer_width()));
        let answers = answers.filter(|(_, answer)| !answer[0].is_nan());
        if let Some(path) = &self.plot {
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
                return Err(Error::invalid(format!("{} must end in .png", path.display())));
            }
            let rows: Vec<_> =
                answers.clone().map(|(&given, answer)| (given, answer[1..].to_vec())).collect();
            let title = format!("{} at {} kPa", text::shortened(&self.reactants, 60), self.pressure);
            let axis = if self.chemistry.mode == Mode::Hp {
                "reactants' temperature (K)"
            } else {
                "temperature (K)"
            };
            let mut file = create_whole(path, &self.data.thermo)?;
            file.write_all(&to_png(
                &[Panel::of_fractions(title, axis, field.species(), &rows)],
                1,
                (900, 480),
            )?)?;
            file.commit()?;
        }
        let mut out = text::stdout();
        if self.json {
            for (_, answer) in answers {
                text::write_json(&mut out, &self.equilibrium(field, answer))?;
            }
        } else {
            let (mut output, mut echo) = (Output::new(Format::Csv, &[], field), Echo::default());
            temperatures.iter().for_each(|&temperature| echo.push(temperature, self.pressure, []));
            out.write_all(&output.header())?;
            output.write(&mut out, &echo, solved)?;
        }
        out.flush()?;
        Ok(tally.status())
    }
}

/// Cryogenic fuels, for one, have data only at their boiling points.
pub fn note_fixed_states(thermo: &Thermo, problem: &Problem) {
    for species in problem.reactants.iter().filter_map(|name| thermo.find(name)) {
        let (low, high) = species.range();
        if problem.mode == Mode::Hp && low == high {
            say!(
                "note: {} enters at {low} K, the one temperature of its data",
                text::printable(&species.name)
            );
        }
    }
}
