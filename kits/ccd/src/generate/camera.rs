//! What the camera does to light: flat, dark current, noise, and amplifiers with gains, non-linearity and crosstalk.

use std::f32::consts::TAU;

use super::scene::EXPOSURE;
use super::{Settings, Shot};
use crate::geometry::Section;

/// Those of the instrument file for ODI.
pub(super) const NONLINEARITY: [f32; 2] = [-3.2e-7, 4.6e-12];
/// Between a detector's two amplifiers. The cells of ODI get none.
pub(super) const CROSSTALK: f32 = 1e-3;
const GAIN: f32 = 1.5;
const READ_NOISE: f32 = 4.0;
const FLAT_LEVEL: f32 = 20_000.0;
const OVERSCAN: usize = 32;
const DEVIATES: usize = 1 << 20;

pub(super) struct Camera {
    pub settings: Settings,
    /// A row's noise is a stretch of these, which is far quicker than drawing it.
    deviates: Vec<f32>,
}

pub(super) struct Amplifier {
    /// Which of the detector's raw images has it.
    pub unit: usize,
    pub data: Section,
    pub overscan: Section,
    place: Section,
    pub gain: f32,
    level: f32,
}

impl Shot {
    pub(super) fn seconds(self) -> f32 {
        [0.0, 300.0, 5.0, EXPOSURE][self as usize]
    }
}

impl Camera {
    pub fn new(settings: Settings) -> Self {
        let mut random = settings.random([4, 0, 0]);
        let deviate = |_| (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (TAU * random.f32()).cos();
        Self { deviates: (0..DEVIATES + settings.size + 2 * OVERSCAN).map(deviate).collect(), settings }
    }

    fn noise(&self, key: [usize; 3]) -> &[f32] {
        &self.deviates[self.settings.random(key).usize(..DEVIATES)..]
    }

    /// The size of each raw image, and the amplifiers.
    pub fn amplifiers(&self, detector: usize) -> ([usize; 2], Vec<Amplifier>) {
        let (size, mut random) = (self.settings.size, self.settings.random([5, detector, 0]));
        let mut amplifier = |unit, data, overscan, place| Amplifier {
            unit,
            data,
            overscan,
            place,
            gain: GAIN * (0.96 + 0.08 * random.f32()),
            level: f32::from(random.u16(900..1100)),
        };
        if self.settings.odi {
            let binned = |lengths: [usize; 2]| lengths.map(|length| length.div_ceil(4096 / size));
            let (data, overscan) =
                (Section::new([0, 0], binned([480, 494])), Section::new(binned([480, 0]), binned([80, 494])));
            let place =
                |cell: usize| Section::new(binned([508 * (cell % 8), 505 * (7 - cell / 8)]), data.size);
            return (
                binned([560, 494]),
                (0..64).map(|cell| amplifier(cell, data, overscan, place(cell))).collect(),
            );
        }
        // The right one reads from its own edge inward.
        let part = |x, width, is_right| Section {
            reversed: [is_right, false],
            ..Section::new([x, 0], [width, size])
        };
        let half = size / 2;
        let left = amplifier(0, part(0, half, false), part(half, OVERSCAN, false), part(0, half, false));
        let right_data = part(half + 2 * OVERSCAN, half, true);
        let right = amplifier(0, right_data, part(half + OVERSCAN, OVERSCAN, false), part(half, half, true));
        ([size + 2 * OVERSCAN, size], vec![left, right])
    }

    /// A row of the true master: the bias above the overscan, the dark current in a dark's time, or the flat.
    pub fn pattern(&self, shot: Shot, detector: usize, amplifiers: &[Amplifier], y: usize, row: &mut [f32]) {
        let (settings, size) = (&self.settings, self.settings.size);
        let pixels = row.iter_mut().zip(self.noise([6 + shot as usize, detector, y]));
        match shot {
            Shot::Bias => pixels
                .zip(self.noise([10, detector, 0]))
                .for_each(|((it, own), column)| *it = 3.0 + own + 2.0 * column),
            Shot::Dark => {
                pixels.for_each(|(pixel, &own)| *pixel = if own > 3.8 { 5000.0 } else { 15.0 + 2.0 * own })
            }
            Shot::Flat | Shot::Sky => {
                let ([left, bottom], [columns, _]) =
                    (settings.origin(detector).map(|it| it as f32), settings.grid());
                let fall = 0.15 / ((columns * settings.pitch()) as f32).powi(2);
                for ((pixel, own), x) in pixels.zip(0..size as i32) {
                    *pixel = (1.025 - fall * ((left + x as f32).powi(2) + (bottom + y as f32).powi(2)))
                        * (1.0 + 0.01 * own);
                }
                for amplifier in amplifiers.iter().filter(|it| it.place.range(1).contains(&y)) {
                    row[amplifier.place.range(0)]
                        .iter_mut()
                        .for_each(|pixel| *pixel *= GAIN / amplifier.gain);
                }
                // A dead column.
                if y > size / 2 {
                    row[size / 3] = 0.0;
                }
            }
        }
    }

    /// The raw images of a detector, as FITS stores unsigned pixels.
    pub fn expose(&self, shot: Shot, number: usize, detector: usize) -> Vec<Vec<[u8; 2]>> {
        let (size, ([width, height], amplifiers)) = (self.settings.size, self.amplifiers(detector));
        let key = 16 + 8 * number + 2 * shot as usize;
        let mut image = match shot {
            Shot::Sky => self.settings.light(detector, number),
            _ => vec![
                if shot == Shot::Flat { FLAT_LEVEL * (1.0 + 0.1 * (number % 4) as f32) } else { 0.0 };
                size * size
            ],
        };
        let (mut patterns, share) =
            ([(); 3].map(|()| vec![0.0; size]), shot.seconds() / Shot::Dark.seconds());
        for (y, row) in image.chunks_mut(size).enumerate() {
            let kinds = patterns.iter_mut().zip([Shot::Bias, Shot::Dark, Shot::Flat]);
            kinds.for_each(|(pattern, kind)| self.pattern(kind, detector, &amplifiers, y, pattern));
            let [bias, dark, flat] = &patterns;
            for ((((pixel, bias), dark), flat), noise) in
                row.iter_mut().zip(bias).zip(dark).zip(flat).zip(self.noise([key, detector, y]))
            {
                let signal = *pixel * flat + dark * share;
                *pixel = unlinearised(
                    (signal + bias + noise * (signal.abs() / GAIN + READ_NOISE.powi(2)).sqrt()).min(7e4),
                );
            }
        }
        // Cosmic rays.
        let mut random = self.settings.random([key + 1, detector, size]);
        (0..size * size / 50_000).for_each(|_| image[random.usize(..size * size)] += 3000.0);

        let stored = |value: f32| (((value + 0.5) as u16) ^ 0x8000).to_be_bytes();
        let mut units = vec![vec![[0; 2]; width * height]; amplifiers[amplifiers.len() - 1].unit + 1];
        let leak = if self.settings.odi { 0.0 } else { CROSSTALK };
        for (index, Amplifier { unit, data, overscan, place, level, .. }) in amplifiers.iter().enumerate() {
            for (y, raw) in place.range(1).zip(units[*unit].chunks_mut(width)) {
                let row = &image[y * size..][..size];
                let mirrored = row.iter().rev().skip(place.start[0]);
                let pixels = raw[data.range(0)].iter_mut().zip(&row[place.range(0)]).zip(mirrored);
                pixels.for_each(|((raw, own), other)| *raw = stored(level + own + leak * other));
                let blank =
                    raw[overscan.range(0)].iter_mut().zip(self.noise([key + 1, detector, y + index * size]));
                blank.for_each(|(raw, noise)| *raw = stored(level + READ_NOISE * noise));
            }
        }
        units
    }
}

/// The reading that the correction turns into `value`.
fn unlinearised(value: f32) -> f32 {
    (0..3).fold(value, |reading, _| value - reading * reading * (NONLINEARITY[0] + NONLINEARITY[1] * reading))
}
