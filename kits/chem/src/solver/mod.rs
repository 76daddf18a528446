//! Finds equilibria. Every cell starts cold, so its answer depends on nothing but the cell.
//!
//! The simplex method picks a basis of major species, and cells that share one go through Newton's method side by side
//! in vector lanes. The few that fail its check are solved again, one by one, by a slower method that cannot stray.

mod balances;
mod basis;
mod careful;
mod chunk;
mod descent;
mod kernels;
mod newton;
mod simplex;

use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::lanes::{WIDE, has_wide_lanes};
use crate::problem::{Equilibrium, Mode, Problem, Request};
use crate::system::{System, check_pressure};
use crate::thermo::{Species, Thermo};
use basis::{Bases, BasisId};
use careful::Careful;
use chunk::Chunk;

/// Fewer cells than this are quicker one by one than padded to a wide chunk.
const FEW: usize = 3;
/// Under `Hp` the basis is chosen at the temperature of a typical flame.
const FLAME: f64 = 2000.0;

/// Finds one equilibrium.
pub fn solve(thermo: &Thermo, request: &Request) -> Result<Equilibrium> {
    Solver::new(thermo, &request.problem())?.solve(
        request.temperature,
        request.pressure,
        &request.reactants.moles,
    )
}

/// Solves cells of one problem. It keeps tables that save work, and that change no answer.
pub struct Solver {
    core: Core,
    single: Chunk<1>,
    wide: Option<Box<Chunk<WIDE>>>,
}

struct Core {
    system: System,
    bases: Bases,
}

/// The cells of one call, and what has become of them.
struct Work<'a> {
    cells: &'a [f64],
    cell_width: usize,
    answers: &'a mut [f64],
    answer_width: usize,
    failures: Vec<(usize, Error)>,
    hard: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Entry {
    cell: usize,
    basis: BasisId,
}

impl Solver {
    pub fn new(thermo: &Thermo, problem: &Problem) -> Result<Self> {
        if problem.reactants.is_empty() {
            return Err(Error::invalid("there are no reactants"));
        }
        let system = System::new(thermo, problem)?;
        Ok(Self {
            single: Chunk::new(&system),
            wide: None,
            core: Core { bases: Bases::new(&system), system },
        })
    }

    pub fn products(&self) -> &[Arc<Species>] {
        &self.core.system.listed
    }

    /// Fails if no cell with these values could be solved, whatever its others are.
    pub fn check(
        &mut self,
        temperature: Option<f64>,
        pressure: Option<f64>,
        moles: Option<&[f64]>,
    ) -> Result<()> {
        moles.map(|moles| self.core.first_basis(moles)).transpose()?;
        pressure.map_or(Ok(()), check_pressure)?;
        temperature.map_or(Ok(()), |it| self.core.system.check_temperature(it, moles.unwrap_or_default()))
    }

    /// `moles` are those of the problem's reactants.
    pub fn solve(&mut self, temperature: f64, pressure: f64, moles: &[f64]) -> Result<Equilibrium> {
        self.core.system.check_amounts(moles)?;
        let mut answer = vec![0.0; 1 + self.products().len()];
        if let Some((_, error)) =
            self.solve_cells(&[&[temperature, pressure], moles].concat(), &mut answer).pop()
        {
            return Err(error);
        }
        let names = self.products().iter().map(|species| species.name.clone());
        let mole_fractions = names.zip(answer[1..].iter().copied()).collect();
        Ok(Equilibrium { temperature: answer[0], pressure, mole_fractions })
    }

    /// A cell is a temperature, a pressure and the moles of each reactant. An answer is a temperature and the mole
    /// fraction of each product, or all NaN. Gives the places of the cells that failed, in order.
    ///
    /// # Panics
    /// If the slices are not of the same whole number of cells.
    pub fn solve_cells(&mut self, cells: &[f64], answers: &mut [f64]) -> Vec<(usize, Error)> {
        let Self { core, single, wide } = self;
        let (cell_width, answer_width) = (2 + core.system.reactants.len(), 1 + core.system.listed.len());
        let count = cells.len() / cell_width;
        assert_eq!([cells.len(), answers.len()], [count * cell_width, count * answer_width]);
        let mut work =
            Work { cells, cell_width, answers, answer_width, failures: Vec::new(), hard: Vec::new() };
        if wide.is_none() && count >= FEW && has_wide_lanes() {
            *wide = Some(Chunk::new(&core.system).into());
        }
        // Each cell of a block may visit bases of its own, which are all kept until the block is done.
        let block = ((1 << 21) / (answer_width * core.system.elements.len().pow(2))).clamp(WIDE, 2048);
        for start in (0..count).step_by(block) {
            core.bases.trim(&core.system);
            let mut entries = core.admit(&mut work, start..count.min(start + block));
            for entries in entries.chunks_mut(WIDE) {
                match wide.as_deref_mut().filter(|_| entries.len() >= FEW) {
                    Some(wide) => core.choose(wide, &work, entries),
                    None => entries.chunks_mut(1).for_each(|entry| core.choose(single, &work, entry)),
                }
            }
            entries.sort_by_key(|entry| entry.basis);
            for entries in entries.chunk_by(|a, b| a.basis == b.basis).flat_map(|alike| alike.chunks(WIDE)) {
                match wide.as_deref_mut().filter(|_| entries.len() >= FEW) {
                    Some(wide) => core.attempt(wide, &mut work, entries),
                    None => entries.chunks(1).for_each(|entry| core.attempt(single, &mut work, entry)),
                }
            }
        }
        for cell in std::mem::take(&mut work.hard) {
            let Core { system, bases } = core;
            match (Careful { system, bases, chunk: single, cell: work.cell(cell) }).solve() {
                Ok(()) => {
                    kernels::normalise(&mut single.fractions);
                    work.answer(system, cell, single, 0);
                }
                Err(error) => work.fail(cell, error),
            }
        }
        work.failures.sort_by_key(|(cell, _)| *cell);
        work.failures
    }
}

impl Core {
    fn first_basis(&mut self, amounts: &[f64]) -> Result<BasisId> {
        self.system.check_amounts(amounts)?;
        self.bases.feasible(&self.system, amounts)
    }

    /// The sound cells with a feasible basis each, by rising temperature, so that neighbours take the same steps.
    fn admit(&mut self, work: &mut Work, places: std::ops::Range<usize>) -> Vec<Entry> {
        let (mut entries, mut last) = (Vec::with_capacity(places.len()), None::<(&[f64], BasisId)>);
        for place in places {
            let cell = work.cell(place);
            let basis = match last {
                Some((amounts, basis)) if amounts == &cell[2..] => Ok(basis),
                _ => self.first_basis(&cell[2..]),
            };
            let state =
                check_pressure(cell[1]).and_then(|()| self.system.check_temperature(cell[0], &cell[2..]));
            match state.and(basis) {
                Ok(basis) => {
                    last = Some((&cell[2..], basis));
                    entries.push(Entry { cell: place, basis });
                }
                Err(error) => work.fail(place, error),
            }
        }
        roughly_sorted(entries, |entry| work.cell(entry.cell)[0])
    }

    fn choose<const L: usize>(&mut self, chunk: &mut Chunk<L>, work: &Work, entries: &mut [Entry]) {
        let padded: [Entry; L] = padded(entries);
        let (mut ids, cells) = (padded.map(|entry| entry.basis), padded.map(|entry| work.cell(entry.cell)));
        let temperature = (self.system.mode == Mode::Hp).then_some(FLAME);
        kernels::choose_bases(chunk, &self.system, &mut self.bases, &mut ids, &cells, temperature);
        entries.iter_mut().zip(ids).for_each(|(entry, id)| entry.basis = id);
    }

    /// For entries of one basis.
    fn attempt<const L: usize>(&self, chunk: &mut Chunk<L>, work: &mut Work, entries: &[Entry]) {
        let (system, basis) = (&self.system, &self.bases[entries[0].basis]);
        kernels::guess(chunk, system, basis, &padded(entries).map(|entry| work.cell(entry.cell)));
        let is_solved = kernels::converge(chunk, system, basis, system.mode);
        kernels::normalise(&mut chunk.fractions);
        for (lane, entry) in entries.iter().enumerate() {
            match is_solved.has(lane) {
                true => work.answer(system, entry.cell, chunk, lane),
                false => work.hard.push(entry.cell),
            }
        }
    }
}

impl<'a> Work<'a> {
    #[inline]
    fn cell(&self, place: usize) -> &'a [f64] {
        &self.cells[place * self.cell_width..][..self.cell_width]
    }

    #[inline]
    fn answer<const L: usize>(&mut self, system: &System, place: usize, chunk: &Chunk<L>, lane: usize) {
        let answer = &mut self.answers[place * self.answer_width..][..self.answer_width];
        if system.products.len() < system.listed.len() {
            answer.fill(0.0);
        }
        answer[0] = chunk.temperature.0[lane];
        for (product, fraction) in system.products.iter().zip(&chunk.fractions) {
            answer[1 + product.column] = fraction.0[lane];
        }
        if let Err(error) = system.check_ranges(answer[0], &answer[1..]) {
            self.fail(place, error);
        }
    }

    fn fail(&mut self, place: usize, error: Error) {
        self.answers[place * self.answer_width..][..self.answer_width].fill(f64::NAN);
        self.failures.push((place, error));
    }
}

/// Spare lanes repeat the last entry.
fn padded<const L: usize>(entries: &[Entry]) -> [Entry; L] {
    std::array::from_fn(|lane| entries[lane.min(entries.len() - 1)])
}

/// A counting sort into 32 bins an octave, which is all the order that is needed.
fn roughly_sorted(entries: Vec<Entry>, temperature: impl Fn(&Entry) -> f64) -> Vec<Entry> {
    if entries.len() <= WIDE {
        return entries;
    }
    let bin = |entry: &Entry| usize::from((temperature(entry).to_bits() >> 47) as u8);
    let (mut starts, mut sorted) = ([0; 257], entries.clone());
    entries.iter().for_each(|entry| starts[bin(entry) + 1] += 1);
    (1..starts.len()).for_each(|bin| starts[bin] += starts[bin - 1]);
    for entry in entries {
        let start = &mut starts[bin(&entry)];
        sorted[*start] = entry;
        *start += 1;
    }
    sorted
}

fn not_converged() -> Error {
    Error::new(ErrorKind::NotConverged, "no answer passed the check of the equilibrium conditions")
        .with_help("try fewer products; if the data are sound, this is a fault of oarsman worth reporting")
}
