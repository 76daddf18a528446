//! The entrances to the work on lanes, each with the vector instructions that its lanes need.

use super::basis::{Bases, Basis, BasisId};
use super::chunk::Chunk;
use crate::lanes::{Lanes, Mask, vectorised};
use crate::problem::Mode;
use crate::system::System;

/// `temperature` stands in for the cells' own.
pub(super) fn choose_bases<const L: usize>(
    chunk: &mut Chunk<L>,
    system: &System,
    bases: &mut Bases,
    ids: &mut [BasisId; L],
    cells: &[&[f64]; L],
    temperature: Option<f64>,
) {
    vectorised::<L, _>(
        #[inline(always)]
        || {
            chunk.load(cells);
            if let Some(temperature) = temperature {
                chunk.temperature = Lanes::all(temperature);
            }
            chunk.choose_bases(system, bases, ids, cells);
        },
    )
}

pub(super) fn guess<const L: usize>(
    chunk: &mut Chunk<L>,
    system: &System,
    basis: &Basis,
    cells: &[&[f64]; L],
) {
    vectorised::<L, _>(
        #[inline(always)]
        || {
            chunk.load(cells);
            if system.mode == Mode::Hp {
                chunk.find_enthalpy(system);
            }
            chunk.guess(system, basis, system.mode);
        },
    )
}

pub(super) fn converge<const L: usize>(
    chunk: &mut Chunk<L>,
    system: &System,
    basis: &Basis,
    mode: Mode,
) -> Mask<L> {
    vectorised::<L, _>(
        #[inline(always)]
        || chunk.converge(system, basis, mode),
    )
}

/// Turns moles for each mole of gas into shares of all moles.
pub(super) fn normalise<const L: usize>(fractions: &mut [Lanes<L>]) {
    vectorised::<L, _>(
        #[inline(always)]
        || {
            let mut sum = Lanes::ZERO;
            for &fraction in &*fractions {
                sum += fraction;
            }
            let inverse = Lanes::all(1.0) / sum;
            for fraction in fractions {
                *fraction = *fraction * inverse;
            }
        },
    )
}
