//! Picks each cell's basis: the products of least Gibbs energy if there were no entropy of mixing.

use super::basis::{Bases, BasisId, Exit};
use super::chunk::Chunk;
use crate::lanes::Lanes;
use crate::system::System;
use crate::thermo::Powers;

const LEAST_GAIN: f64 = 1e-9;

impl<const L: usize> Chunk<L> {
    /// Takes each lane from a feasible basis to the best, by the simplex method. Lanes on one basis move together.
    #[inline(always)]
    pub fn choose_bases(
        &mut self,
        system: &System,
        bases: &mut Bases,
        ids: &mut [BasisId; L],
        cells: &[&[f64]; L],
    ) {
        self.find_gibbs(system, &Powers::at(self.temperature));
        // Ties could make the method go round. A lane that runs out of swaps has a feasible basis all the same.
        let mut swaps_left = [20 + 20 * system.elements.len(); L];
        while let Some(first) = swaps_left.iter().position(|&left| left > 0) {
            let id = ids[first];
            self.find_constants(&bases[id]);
            let (mut gain, mut best) = (Lanes::all(LEAST_GAIN), Lanes::all(-1.0));
            for (product, &constant) in self.ln_constants.iter().enumerate() {
                best = constant.above(gain).choose(Lanes::all(product as f64), best);
                gain = constant.at_least(gain);
            }
            let mut last: Option<(usize, BasisId)> = None;
            for lane in first..L {
                if ids[lane] != id || swaps_left[lane] == 0 {
                    continue;
                }
                let amounts = &cells[lane][2..];
                let next = match last {
                    _ if best.0[lane] < 0.0 => None,
                    Some((other, next)) if best.0[other] == best.0[lane] && cells[other][2..] == *amounts => {
                        Some(next)
                    }
                    _ => swap_in(system, bases, id, best.0[lane] as usize, amounts),
                };
                swaps_left[lane] = next.map_or(0, |_| swaps_left[lane] - 1);
                ids[lane] = next.unwrap_or(id);
                last = next.map(|next| (lane, next));
            }
        }
    }
}

/// In place of the member that it uses up first.
fn swap_in(
    system: &System,
    bases: &mut Bases,
    id: BasisId,
    entering: usize,
    amounts: &[f64],
) -> Option<BasisId> {
    let basis = &bases[id];
    let used = basis.reaction(entering).iter().enumerate().filter(|(_, coefficient)| **coefficient > 0.0);
    let yields = used.map(|(row, coefficient)| (row, basis.total(row, amounts) / coefficient));
    let (row, _) = yields.min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(bases.follow(system, id, Exit::Swap { row, entering }))
}
