//! Solves one cell where the first attempt has failed: phases come or go, or the basis was a poor one.

use super::basis::{Bases, BasisId};
use super::chunk::Chunk;
use super::descent::Descent;
use super::{kernels, not_converged};
use crate::error::Result;
use crate::lanes::Lanes;
use crate::problem::Mode;
use crate::system::System;
use crate::thermo::Powers;

/// A bracket this narrow, as a share of the temperature, holds either the root or a change of phase.
const NARROW: f64 = 1e-9;

pub(super) struct Careful<'a> {
    pub system: &'a System,
    pub bases: &'a mut Bases,
    pub chunk: &'a mut Chunk<1>,
    pub cell: &'a [f64],
}

/// The equilibrium at one trial temperature.
struct Probe {
    temperature: f64,
    /// Its enthalpy less that of the reactants, as H/R.
    excess: f64,
    moles: Vec<f64>,
}

impl Careful<'_> {
    /// Leaves the answer in the chunk.
    pub fn solve(mut self) -> Result<()> {
        match self.system.mode {
            Mode::Tp => self.descend(self.cell[0]).map(drop),
            Mode::Hp => self.search_temperature(),
        }
    }

    fn choose_basis(&mut self, temperature: f64) -> Result<BasisId> {
        self.bases.trim(self.system);
        let mut ids = [self.bases.feasible(self.system, &self.cell[2..])?];
        kernels::choose_bases(self.chunk, self.system, self.bases, &mut ids, &[self.cell], Some(temperature));
        Ok(ids[0])
    }

    fn descend(&mut self, temperature: f64) -> Result<BasisId> {
        let id = self.choose_basis(temperature)?;
        Descent::new(self.system, self.bases, self.chunk, &self.cell[2..], id).run().ok_or_else(not_converged)
    }

    /// None if Newton's method goes on from there to the answer itself.
    fn probe(&mut self, temperature: f64) -> Result<Option<Probe>> {
        let id = self.descend(temperature)?;
        let scale = self.chunk.ln_moles.exp().0[0];
        let moles: Vec<f64> = self.chunk.fractions.iter().map(|fraction| fraction.0[0] * scale).collect();
        self.chunk.find_enthalpies(self.system, &Powers::at(Lanes([temperature])));
        let sum: f64 = moles.iter().zip(&self.chunk.enthalpies).map(|(moles, it)| moles * it.0[0]).sum();
        let (basis, excess) = (&self.bases[id], sum * temperature - self.chunk.enthalpy.0[0]);
        let has_gas = moles[..self.system.gas_count].iter().any(|&moles| moles > 0.0);
        let is_solved = has_gas && kernels::converge(self.chunk, self.system, basis, Mode::Hp).has(0);
        Ok((!is_solved).then_some(Probe { temperature, excess, moles }))
    }

    /// The enthalpy at equilibrium rises with temperature, in steps where a phase melts or boils. On such a step the
    /// answer is a blend of its two sides.
    fn search_temperature(&mut self) -> Result<()> {
        self.chunk.load(&[self.cell]);
        self.chunk.find_enthalpy(self.system);
        let Some([mut cold, mut hot]) = self.bracket()? else { return Ok(()) };
        // The Illinois form of false position: an end that stays put counts for less and less.
        let (mut weights, mut was_hot, mut widths) = ([1.0, 1.0], None, [f64::INFINITY; 3]);
        while let width = hot.temperature - cold.temperature
            && width > NARROW * hot.temperature
        {
            let (below, above) = (-cold.excess * weights[0], hot.excess * weights[1]);
            let is_slow = width > widths[0] / 2.0;
            widths = [widths[1], widths[2], width];
            let share = if is_slow || below + above == 0.0 { 0.5 } else { below / (below + above) };
            let margin = 0.4 * NARROW * hot.temperature;
            let trial = match self.ending_phase(&cold, &hot) {
                Some(phase) => self.system.products[phase].candidacy.1 - margin / 2.0,
                None => cold.temperature + share * width,
            };
            let trial = trial.min(hot.temperature - margin).max(cold.temperature + margin);
            let Some(probe) = self.probe(trial)? else { return Ok(()) };
            let is_hot = probe.excess > 0.0;
            weights[usize::from(is_hot)] = 1.0;
            if was_hot.replace(is_hot) == Some(is_hot) {
                weights[usize::from(!is_hot)] /= 2.0;
            }
            *(if is_hot { &mut hot } else { &mut cold }) = probe;
        }
        let share = if cold.excess < hot.excess { cold.excess / (cold.excess - hot.excess) } else { 0.0 };
        let mut temperature = cold.temperature + share * (hot.temperature - cold.temperature);
        if let Some(phase) = self.ending_phase(&cold, &hot).map(|phase| &self.system.products[phase]) {
            self.system.check_takeover(phase, hot.temperature)?;
            temperature = phase.candidacy.1;
        }
        self.chunk.temperature = Lanes([temperature]);
        for (fraction, (cold, hot)) in self.chunk.fractions.iter_mut().zip(cold.moles.iter().zip(&hot.moles))
        {
            *fraction = Lanes([cold * (1.0 - share) + hot * share]);
        }
        Ok(())
    }

    /// A probe with too little enthalpy, or just enough, and a hotter one with too much. None as for a probe.
    fn bracket(&mut self) -> Result<Option<[Probe; 2]>> {
        let (coldest, hottest) = self.system.span;
        let Some(mut last) = self.probe(1200f64.clamp(coldest, hottest))? else { return Ok(None) };
        let is_hot = last.excess > 0.0;
        loop {
            let next = (last.temperature * if is_hot { 0.6 } else { 1.6 }).clamp(coldest, hottest);
            if next == last.temperature {
                let side = if is_hot { "below" } else { "above" };
                return Err(self
                    .system
                    .beyond_span(format_args!("the temperature at equilibrium is {side}")));
            }
            let Some(probe) = self.probe(next)? else { return Ok(None) };
            match (is_hot, probe.excess > 0.0) {
                (true, false) => return Ok(Some([probe, last])),
                (false, true) => return Ok(Some([last, probe])),
                _ => last = probe,
            }
        }
    }

    /// A phase that is present at the cold end, and whose data stop before the hot end.
    fn ending_phase(&self, cold: &Probe, hot: &Probe) -> Option<usize> {
        let ends = |phase: usize| {
            (cold.temperature..hot.temperature).contains(&self.system.products[phase].candidacy.1)
        };
        (self.system.gas_count..cold.moles.len()).find(|&phase| cold.moles[phase] > 0.0 && ends(phase))
    }
}
