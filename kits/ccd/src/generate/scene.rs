//! The sky: stars at known places, a level and fringes. Places are pixels of the whole mosaic, from its middle.

use fastrand::Rng;

use super::Settings;
use crate::grid::Point;
use crate::sky::Tangent;

pub const ZERO_POINT: f64 = 25.0;
pub const SKY: f32 = 800.0;
/// The fringes' amplitude, as a share of the sky.
pub const FRINGE: f32 = 0.03;
pub(super) const EXPOSURE: f32 = 60.0;
pub(super) const CENTRE: Point = [150.0, 30.0];
/// What the headers do not know: the degrees by which the camera is turned, and by which the pointing is off.
const TURN: f64 = 0.4;
pub(super) const POINTING_ERROR: Point = [0.008, -0.004];
/// The brightest stars saturate.
const MAGNITUDES: [f64; 2] = [13.0, 20.5];
/// Of a Moffat profile with the power 4, which is then 4 pixels wide at half its height.
const CORE: f32 = 4.6;

pub(super) struct Star {
    pub place: Point,
    pub magnitude: f64,
}

impl Settings {
    /// Degrees for a pixel.
    pub(super) fn scale(&self) -> f64 {
        (if self.odi { 0.11 * (4096 / self.size) as f64 } else { 0.25 }) / 3600.0
    }

    pub(super) fn grid(&self) -> [usize; 2] {
        let columns = (self.detectors as f64).sqrt().ceil() as usize;
        [columns, self.detectors.div_ceil(columns)]
    }

    /// A detector's column and row.
    pub(super) fn cell(&self, detector: usize) -> [usize; 2] {
        [detector % self.grid()[0], detector / self.grid()[0]]
    }

    pub(super) fn pitch(&self) -> usize {
        self.size + self.size / 32
    }

    /// The place of a detector's first pixel, as the headers have it.
    pub(super) fn origin(&self, detector: usize) -> Point {
        let middle = self.grid().map(|count| ((count - 1) * self.pitch() + self.size - 1) as f64 / 2.0);
        [0, 1].map(|axis| (self.cell(detector)[axis] * self.pitch()) as f64 - middle[axis])
    }

    /// The same in truth, for a frame: each is dithered, and each detector sits a little off.
    fn true_origin(&self, detector: usize, number: usize) -> Point {
        let (mut seat, mut dither) = (self.random([1, detector, 0]), self.random([2, number, 0]));
        self.origin(detector).map(|origin| origin + 4.0 * (seat.f64() - 0.5) + 60.0 * (dither.f64() - 0.5))
    }

    /// A stream of its own for each key.
    pub(super) fn random(&self, key: [usize; 3]) -> Rng {
        key.into_iter()
            .fold(Rng::with_seed(self.seed), |mut random, part| Rng::with_seed(random.u64(..) ^ part as u64))
    }

    pub(super) fn stars(&self, detector: usize) -> impl Iterator<Item = Star> {
        let (mut random, origin, size) =
            (self.random([3, detector, 0]), self.origin(detector), self.size as f64);
        let [bright, faint] = MAGNITUDES.map(|magnitude| 10f64.powf(0.3 * magnitude));
        (0..self.stars).map(move |_| Star {
            place: origin.map(|origin| origin + size * random.f64()),
            magnitude: (bright + (faint - bright) * random.f64()).log10() / 0.3,
        })
    }

    pub(super) fn ra_and_dec(&self, [x, y]: Point) -> Point {
        let (sin, cos) = TURN.to_radians().sin_cos();
        Tangent::at(CENTRE)
            .direction([sin * y - cos * x, sin * x + cos * y].map(|it| it * self.scale()))
            .degrees()
    }

    /// The light that falls on a detector in frame `number`.
    pub(super) fn light(&self, detector: usize, number: usize) -> Vec<f32> {
        let (size, origin) = (self.size, self.true_origin(detector, number));
        let mut image = vec![SKY; size * size];
        for (y, row) in image.chunks_mut(size).enumerate().filter(|_| self.fringes) {
            let phase = detector as f32 + y as f32 / 23.0 + 2.0 * (y as f32 / 90.0).sin();
            row.iter_mut()
                .zip(0u16..)
                .for_each(|(pixel, x)| *pixel *= 1.0 + FRINGE * (f32::from(x) / 15.0 + phase).sin());
        }
        let is_near =
            |&other: &usize| (0..2).all(|it| self.cell(other)[it].abs_diff(self.cell(detector)[it]) <= 1);
        for Star { place, magnitude } in (0..self.detectors).filter(is_near).flat_map(|near| self.stars(near))
        {
            let flux = EXPOSURE * 10f64.powf(0.4 * (ZERO_POINT - magnitude)) as f32;
            let height = 3.0 * flux / (std::f32::consts::PI * CORE * CORE);
            let reach = (CORE * (10.0 * height).powf(0.125)).max(16.0);
            let centre = [0, 1].map(|axis| (place[axis] - origin[axis]) as f32);
            let [columns, rows] = centre.map(|at| (at - reach) as usize..((at + reach) as usize).min(size));
            for (x, y) in rows.flat_map(|y| columns.clone().map(move |x| (x, y))) {
                let squared = (x as f32 - centre[0]).powi(2) + (y as f32 - centre[1]).powi(2);
                image[y * size + x] += height / (1.0 + squared / (CORE * CORE)).powi(4);
            }
        }
        image
    }
}
