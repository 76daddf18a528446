//! Tables of cells: batches that may mix problems, and the files that their answers go to.

mod output;

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::problem::Problem;
use crate::solver::Solver;
use crate::system::listed_species;
use crate::thermo::Thermo;
pub use output::{Echo, Format, OWN_COLUMNS, Output};

/// A batch's answers are about this large, which keeps the engine's share small and its memory low.
const BATCH_BYTES: usize = 256 << 10;
const MOST_KEPT_SOLVERS: usize = 32;

/// What all cells of a table share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    /// None for the built-in data, which need not travel.
    thermo: Option<Arc<Thermo>>,
    species: Vec<String>,
}

impl Field {
    /// Answers give the mole fractions of `species`: zero for one that is not among a cell's products.
    pub fn new(thermo: &Arc<Thermo>, species: Vec<String>) -> Self {
        Self { thermo: (!thermo.is_builtin()).then(|| thermo.clone()), species }
    }

    /// For the species in a list, or else for all products of the problem.
    pub fn of_problem(thermo: &Arc<Thermo>, problem: &Problem, list: Option<&str>) -> Result<Self> {
        let solver = Solver::new(thermo, problem)?;
        let Some(list) = list else {
            return Ok(Self::new(thermo, solver.products().iter().map(|it| it.name.clone()).collect()));
        };
        let field = Self::of_list(thermo, list)?;
        match field.species.iter().find(|name| solver.products().iter().all(|it| it.name != **name)) {
            Some(name) => Err(Error::invalid(format!("{} is not among the products", crate::quoted(name)))),
            None => Ok(field),
        }
    }

    pub fn of_list(thermo: &Arc<Thermo>, list: &str) -> Result<Self> {
        Ok(Self::new(thermo, listed_species(thermo, list)?.iter().map(|it| it.name.clone()).collect()))
    }

    pub fn species(&self) -> &[String] {
        &self.species
    }

    /// An answer is a temperature, and then the species' mole fractions.
    pub fn answer_width(&self) -> usize {
        1 + self.species.len()
    }

    /// How many cells make a good batch.
    pub fn batch_size(&self) -> usize {
        (BATCH_BYTES / 8 / self.answer_width()).clamp(64, 8192)
    }
}

/// Consecutive cells of a table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    len: usize,
    runs: Vec<Run>,
    failures: Vec<(usize, Error)>,
}

/// Consecutive cells of one problem.
#[derive(Debug, Serialize, Deserialize)]
struct Run {
    problem: Problem,
    start: usize,
    #[serde(with = "as_bytes")]
    cells: Vec<f64>,
    /// The last numbers of every cell, while they are left out of `cells`.
    shared: Vec<f64>,
}

/// The answers of a batch, in its order. Those that failed are all NaN, and listed by their places in it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Solved {
    #[serde(with = "as_bytes")]
    pub answers: Vec<f64>,
    pub failures: Vec<(usize, Error)>,
}

impl Run {
    fn new(problem: &Problem, start: usize, cells: Vec<f64>) -> Self {
        Self { problem: problem.clone(), start, cells, shared: Vec::new() }
    }

    fn width(&self) -> usize {
        2 + self.problem.reactants.len() - self.shared.len()
    }

    fn len(&self) -> usize {
        self.cells.len() / self.width()
    }

    fn squeeze(&mut self) {
        let (cells, Some(first)) = (self.cells.chunks_exact(self.width()), self.cells.get(..self.width()))
        else {
            return;
        };
        let varies =
            |&place: &usize| cells.clone().any(|cell| cell[place].to_bits() != first[place].to_bits());
        let kept = 1 + (1..first.len()).rfind(varies).unwrap_or(0);
        self.shared.splice(..0, first[kept..].iter().copied());
        self.cells = cells.flat_map(|cell| &cell[..kept]).copied().collect();
    }

    fn into_cells(self) -> Vec<f64> {
        if self.shared.is_empty() {
            return self.cells;
        }
        let mut cells = Vec::with_capacity(self.cells.len() + self.len() * self.shared.len());
        self.cells.chunks(self.width()).for_each(|own| cells.extend(own.iter().chain(&self.shared)));
        cells
    }
}

impl Batch {
    /// `cells` are as [`Solver::solve_cells`] takes them.
    pub fn of(problem: &Problem, cells: Vec<f64>) -> Self {
        let run = Run::new(problem, 0, cells);
        Self { len: run.len(), runs: vec![run], failures: Vec::new() }
    }

    /// One more cell. `is_as_before` says that its problem is that of the cell before, which saves comparing them.
    pub fn push(&mut self, problem: &Problem, is_as_before: bool, cell: &[f64]) {
        let follows_failure = self.failures.last().is_some_and(|(place, _)| place + 1 == self.len);
        match self.runs.last_mut() {
            Some(run) if is_as_before && !follows_failure => run.cells.extend_from_slice(cell),
            _ => self.runs.push(Run::new(problem, self.len, cell.into())),
        }
        self.len += 1;
    }

    /// Readies a finished batch to travel: a pressure and moles that all its cells share are kept once.
    pub fn squeezed(mut self) -> Self {
        self.runs.iter_mut().for_each(Run::squeeze);
        self
    }

    /// A cell that could not be read.
    pub fn push_failure(&mut self, error: Error) {
        self.failures.push((self.len, error));
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.runs.iter().map(|run| &run.problem)
    }
}

/// The place among a solver's products of each of the field's species, or None if the two lists are the same.
type Places = Option<Vec<Option<usize>>>;

/// Solves the batches of a field.
pub struct FieldSolver {
    field: Field,
    solvers: HashMap<Problem, (Solver, Places)>,
    scratch: Vec<f64>,
}

impl FieldSolver {
    pub fn new(field: Field) -> Self {
        Self { field, solvers: HashMap::new(), scratch: Vec::new() }
    }

    pub fn field(&self) -> &Field {
        &self.field
    }

    pub fn solve(&mut self, batch: Batch) -> Solved {
        let width = self.field.answer_width();
        let (mut answers, mut failures) = (vec![f64::NAN; batch.len * width], batch.failures);
        for run in batch.runs {
            let (start, len) = (run.start, run.len());
            match self.solve_run(run, &mut answers[start * width..][..len * width]) {
                Ok(failed) => {
                    failures.extend(failed.into_iter().map(|(place, error)| (start + place, error)))
                }
                Err(error) => failures.extend((start..start + len).map(|place| (place, error.clone()))),
            }
        }
        failures.sort_by_key(|(place, _)| *place);
        Solved { answers, failures }
    }

    fn solve_run(&mut self, run: Run, answers: &mut [f64]) -> Result<Vec<(usize, Error)>> {
        if !self.solvers.contains_key(&run.problem) {
            self.add_solver(&run.problem)?;
        }
        let (solver, places) = self.solvers.get_mut(&run.problem).expect("it was just added");
        let (len, cells) = (run.len(), run.into_cells());
        let Some(places) = places else { return Ok(solver.solve_cells(&cells, answers)) };
        let full_width = 1 + solver.products().len();
        self.scratch.resize(len * full_width, 0.0);
        let failures = solver.solve_cells(&cells, &mut self.scratch);
        let pairs = answers.chunks_mut(1 + places.len()).zip(self.scratch.chunks(full_width));
        for (answer, full) in pairs.filter(|(_, full)| !full[0].is_nan()) {
            answer[0] = full[0];
            for (fraction, place) in answer[1..].iter_mut().zip(&*places) {
                *fraction = place.map_or(0.0, |place| full[1 + place]);
            }
        }
        Ok(failures)
    }

    fn add_solver(&mut self, problem: &Problem) -> Result<()> {
        let solver = Solver::new(self.field.thermo.as_ref().unwrap_or_else(|| Thermo::builtin()), problem)?;
        let names = || solver.products().iter().map(|species| &species.name);
        let places = names().ne(&self.field.species).then(|| {
            let places: HashMap<&String, usize> = names().zip(0..).collect();
            self.field.species.iter().map(|name| places.get(name).copied()).collect()
        });
        if self.solvers.len() == MOST_KEPT_SOLVERS {
            self.solvers.clear();
        }
        self.solvers.insert(problem.clone(), (solver, places));
        Ok(())
    }
}

/// In one piece, where serde would go number by number.
mod as_bytes {
    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(numbers: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(numbers))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
        serde_bytes::deserialize::<&[u8], _>(deserializer).map(bytemuck::pod_collect_to_vec)
    }
}
