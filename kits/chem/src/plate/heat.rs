//! Heat transfer by finite volumes, with Patankar's exponential scheme along the flow and implicit steps in time.
//!
//! The inlet, the top and the sides are at the ambient temperature, and the outlet passes no heat by conduction. The
//! properties are constant, so sines diagonalise the equations across the flow. That leaves a tridiagonal system along
//! it for each pair of sines, and the discrete equations are solved exactly, without iteration.

use std::f64::consts::PI;

use super::Case;

/// Holds theta, which is 0 at the ambient temperature and 1 at the plate's, as amplitudes of the sines.
pub struct Heat {
    counts: [usize; 3],
    /// Up from the plate, and from side to side.
    sines: [Sines; 2],
    /// What the plate gives to the cells on it, for each second.
    wall: f64,
    /// For each second, what a cell takes from the one downstream, from the one upstream, and the first from the inlet.
    downstream: f64,
    upstream: f64,
    inlet: f64,
    /// By side-to-side sine, then place along the flow, then upward sine.
    amplitudes: Vec<f64>,
}

/// The eigenvectors of conduction between two walls at theta 0.
struct Sines {
    /// By cell, then by sine. The matrix is orthogonal.
    values: Vec<f64>,
    /// How fast each decays, for each second.
    rates: Vec<f64>,
}

impl Sines {
    fn new(count: usize, conductance: f64) -> Self {
        if count == 1 {
            return Self { values: vec![1.0], rates: vec![0.0] };
        }
        let angle = |sine: usize| PI * (sine + 1) as f64 / count as f64;
        let scale = |sine: usize| (if sine + 1 == count { 1.0 } else { 2.0 } / count as f64).sqrt();
        let value = |cell: usize, sine: usize| scale(sine) * (angle(sine) * (cell as f64 + 0.5)).sin();
        Self {
            values: (0..count * count).map(|at| value(at / count, at % count)).collect(),
            rates: (0..count).map(|sine| 4.0 * conductance * (angle(sine) / 2.0).sin().powi(2)).collect(),
        }
    }
}

impl Heat {
    /// All at the ambient temperature. The case must have passed its check.
    pub fn new(case: &Case) -> Self {
        let (counts, spacing) = (case.counts(), case.spacing());
        let conductances = spacing.map(|size| case.diffusivity / (size * size));
        let (flow, peclet) = (case.velocity / spacing[0], case.velocity * spacing[0] / case.diffusivity);
        Self {
            counts,
            sines: [1, 2].map(|axis| Sines::new(counts[axis], conductances[axis])),
            wall: 2.0 * conductances[1],
            downstream: flow / peclet.exp_m1(),
            upstream: flow + flow / peclet.exp_m1(),
            inlet: flow + flow / (peclet / 2.0).exp_m1(),
            amplitudes: vec![0.0; counts.iter().product()],
        }
    }

    /// An infinite time leads to the steady state.
    pub fn advance(&mut self, seconds: f64) {
        let ([along, up, deep], [upward, sideways], inertia) = (self.counts, &self.sines, 1.0 / seconds);
        // Thomas's algorithm, for all upward sines at once. The first row stands for the inlet.
        let (mut carried, ambient) = (vec![0.0; (along + 1) * up], vec![0.0; up]);
        for (side_sine, plane) in self.amplitudes.chunks_mut(along * up).enumerate() {
            let heating = self.wall * sideways.values[side_sine..].iter().step_by(deep).sum::<f64>();
            let mut before = &ambient[..];
            for (place, row) in plane.chunks_mut(up).enumerate() {
                let upstream = if place == 0 { self.inlet } else { self.upstream };
                let downstream = if place + 1 == along { 0.0 } else { self.downstream };
                let loss = inertia + upstream + downstream + sideways.rates[side_sine];
                let (carried_before, carried) = carried[place * up..][..2 * up].split_at_mut(up);
                for sine in 0..up {
                    let inverse = 1.0 / (loss + upward.rates[sine] - upstream * carried_before[sine]);
                    let gain = inertia * row[sine] + heating * upward.values[sine] + upstream * before[sine];
                    (row[sine], carried[sine]) = (gain * inverse, downstream * inverse);
                }
                before = row;
            }
            for at in (0..(along - 1) * up).rev() {
                plane[at] += carried[at + up] * plane[at + up];
            }
        }
    }

    /// Of every cell: along the flow first, then upward, then from side to side.
    pub fn theta(&self) -> Vec<f64> {
        let ([along, up, deep], [upward, sideways]) = (self.counts, &self.sines);
        let mut theta = vec![0.0; self.amplitudes.len()];
        multiply(&sideways.values, deep, &self.amplitudes, false, &mut theta);
        let mut slice = vec![0.0; along * up];
        for plane in theta.chunks_mut(along * up) {
            multiply(&upward.values, up, plane, true, &mut slice);
            // The scheme keeps theta within these bounds, and only rounding does not.
            plane.iter_mut().zip(&slice).for_each(|(theta, value)| *theta = value.clamp(0.0, 1.0));
        }
        theta
    }
}

/// A square matrix of `size` times a matrix of as many rows, which may be stored transposed.
#[allow(unsafe_code)]
fn multiply(square: &[f64], size: usize, other: &[f64], is_transposed: bool, product: &mut [f64]) {
    let columns = other.len() / size;
    assert!(square.len() == size * size && product.len() == size * columns);
    let (wide, tall) = (columns as isize, size as isize);
    let (down, across) = if is_transposed { (1, tall) } else { (wide, 1) };
    let (square, other, product) = (square.as_ptr(), other.as_ptr(), product.as_mut_ptr());
    // SAFETY: each matrix is dense with the given shape, as was just checked, and only `product` is written.
    unsafe {
        matrixmultiply::dgemm(
            size, size, columns, 1.0, square, tall, 1, other, down, across, 0.0, product, wide, 1,
        )
    }
}
