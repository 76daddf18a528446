//! Undoes what the amplifiers did, and assembles their rows: overscan, crosstalk and non-linearity.

use multiversion::multiversion;

use super::{Calibration, Overscan};
use crate::Result;
use crate::aligned::Aligned;
use crate::error::{InFile, refuse};
use crate::fits::{Contents, Plane};
use crate::geometry::{Amplifier, Detector};
use crate::statistics::median;

/// For each amplifier, its overscan level: one for all rows, or one for each.
pub(crate) type Levels = Vec<Vec<f32>>;

/// Crosstalk is weak, so the series for its inverse ends quickly.
const MAX_CROSSTALK: f64 = 0.25;

pub(crate) struct Readout<'a> {
    detector: &'a Detector,
    channels: Vec<Channel>,
    pub levels: Levels,
    /// The inverse of the crosstalk.
    unmixing: Vec<Vec<f32>>,
    has_gaps: bool,
    /// The saturated pixels so far, each as `y * width + x`.
    pub saturated: Vec<u32>,
}

struct Channel {
    plane: Plane,
    saturation: f32,
    /// Under crosstalk: the row that was read last, its values above the overscan, and its saturated pixels.
    held: Option<usize>,
    values: Aligned<f32>,
    saturated: Vec<usize>,
}

impl<'a> Readout<'a> {
    pub fn open(detector: &'a Detector, calibration: &Calibration, levels: Option<Levels>) -> Result<Self> {
        let (contents, amplifiers) = (Contents::open(&detector.path)?, &detector.amplifiers);
        let mut channels: Vec<Channel> = Vec::new();
        for amplifier in amplifiers {
            let twin = amplifiers.iter().zip(&channels).find(|(other, _)| other.image == amplifier.image);
            channels.push(Channel {
                plane: twin
                    .map_or_else(|| Plane::open(&contents, &amplifier.image), |it| Ok(it.1.plane.clone()))?,
                saturation: calibration.saturation.or(amplifier.saturation).unwrap_or(f32::INFINITY),
                held: None,
                values: Aligned::default(),
                saturated: Vec::new(),
            });
        }
        let measure =
            |(amplifier, channel): (_, &Channel)| overscan(amplifier, &channel.plane, calibration.overscan);
        let levels = levels.map_or_else(|| amplifiers.iter().zip(&channels).map(measure).collect(), Ok);
        let covered: usize =
            amplifiers.iter().filter(|it| it.is_live).map(|it| it.place.size[0] * it.place.size[1]).sum();
        Ok(Self {
            levels: levels.in_file(&detector.path)?,
            unmixing: inverse(&detector.crosstalk)?,
            has_gaps: covered != detector.size[0] * detector.size[1],
            saturated: Vec::new(),
            detector,
            channels,
        })
    }

    pub fn row(&mut self, y: usize, row: &mut [f32]) {
        if self.has_gaps {
            row.fill(f32::NAN);
        }
        let (amplifiers, width) = (&self.detector.amplifiers, row.len());
        for (index, amplifier) in amplifiers.iter().enumerate() {
            let place = amplifier.place;
            if !amplifier.is_live || !place.range(1).contains(&y) {
                continue;
            }
            let (step, out) = (place.step(1, y), &mut row[place.range(0)]);
            let mut terms = amplifier.nonlinearity;
            if self.unmixing.is_empty() {
                self.channels[index].read(amplifier, &self.levels[index], step, out);
            } else {
                let own = index % self.unmixing.len();
                let sharing = (index - own..).zip(self.unmixing[own].iter().copied());
                let sharing = sharing.filter(|&(other, share)| amplifiers[other].is_live && share != 0.0);
                for (other, _) in sharing.clone() {
                    self.channels[other].hold(&amplifiers[other], &self.levels[other], step);
                }
                let mut others = sharing
                    .filter(|&(other, _)| other != index)
                    .map(|(other, share)| Leak {
                        values: &self.channels[other].values,
                        share,
                        is_mirrored: amplifiers[other].place.reversed[0] != place.reversed[0],
                    })
                    .peekable();
                let own = (&self.channels[index].values[..], self.unmixing[own][own]);
                let first = others.next().unwrap_or(Leak { values: own.0, share: 0.0, is_mirrored: false });
                // With two amplifiers, one pass does it all.
                let fused = if others.peek().is_none() { std::mem::take(&mut terms) } else { [0.0; 2] };
                mix(out, own, first, fused);
                others.for_each(|other| add_leak(out, other));
            }
            if terms != [0.0; 2] {
                linearise(out, terms);
            }
            let saturated = &self.channels[index].saturated;
            self.saturated.extend(saturated.iter().map(|&x| (y * width + place.start[0] + x) as u32));
        }
    }
}

impl Channel {
    /// Reads the row that comes `step`th, in the direction of the output.
    fn read(&mut self, amplifier: &Amplifier, levels: &[f32], step: usize, out: &mut [f32]) {
        let data = amplifier.data;
        self.plane.read(data.start[0], data.place(1, step), out);
        if data.reversed[0] != amplifier.place.reversed[0] {
            out.reverse();
        }
        self.saturated.clear();
        let level = *levels.get(step).unwrap_or(&levels[0]);
        let limit = self.saturation - level;
        if subtract_level(out, level, limit) {
            self.saturated.extend((0..out.len()).filter(|&x| out[x] >= limit));
        }
    }

    fn hold(&mut self, amplifier: &Amplifier, levels: &[f32], step: usize) {
        if self.held.replace(step) != Some(step) {
            let mut values = std::mem::take(&mut self.values);
            values.set_length(amplifier.data.size[0]);
            self.read(amplifier, levels, step, &mut values);
            self.values = values;
        }
    }
}

fn overscan(amplifier: &Amplifier, plane: &Plane, method: Overscan) -> Result<Vec<f32>> {
    let (data, wanted) = (amplifier.data, method != Overscan::None && amplifier.is_live);
    let Some(section) = amplifier.overscan.filter(|_| wanted) else { return Ok(vec![0.0]) };
    let mut values = Vec::new();
    let mut level = |rows: std::ops::Range<usize>| {
        values.resize(rows.len() * section.size[0], 0.0);
        rows.zip(values.chunks_mut(section.size[0]))
            .for_each(|(y, row)| plane.read(section.start[0], y, row));
        values.retain(|value| value.is_finite());
        median(&mut values).unwrap_or(f32::NAN)
    };
    if method == Overscan::Median {
        return Ok(vec![level(section.range(1))]);
    }
    if section.start[1] > data.start[1] || section.range(1).end < data.range(1).end {
        refuse!("the overscan {section} lacks rows of the data {data}"; "use --overscan median");
    }
    Ok((0..data.size[1]).map(|step| data.place(1, step)).map(|y| level(y..y + 1)).collect())
}

/// The inverse of one plus `crosstalk`, whose diagonal is not read.
fn inverse(crosstalk: &[Vec<f64>]) -> Result<Vec<Vec<f32>>> {
    let all = || 0..crosstalk.len();
    let others = |row: usize| all().filter(move |&column| column != row);
    if !all().all(|row| others(row).map(|column| crosstalk[row][column].abs()).sum::<f64>() < MAX_CROSSTALK) {
        refuse!("a row of the crosstalk adds up to over {MAX_CROSSTALK}"; "give shares, such as 2e-4");
    }
    let mut inverse = vec![vec![0.0; crosstalk.len()]; crosstalk.len()];
    for _ in 0..16 {
        for (row, column) in all().flat_map(|row| all().map(move |column| (row, column))) {
            let leak: f64 = others(row).map(|other| crosstalk[row][other] * inverse[other][column]).sum();
            inverse[row][column] = f64::from(row == column) - leak;
        }
    }
    Ok(inverse.into_iter().map(|row| row.into_iter().map(|share| share as f32).collect()).collect())
}

/// Says whether any pixel then reaches `limit`.
#[multiversion(targets("x86_64+avx2"))]
fn subtract_level(row: &mut [f32], level: f32, limit: f32) -> bool {
    let mut reaching = 0u32;
    for pixel in row {
        *pixel -= level;
        reaching += u32::from(*pixel >= limit);
    }
    reaching > 0
}

/// Another amplifier's row, of which a share is added.
#[derive(Clone, Copy)]
struct Leak<'a> {
    values: &'a [f32],
    share: f32,
    /// It was read out in the other direction.
    is_mirrored: bool,
}

impl Leak<'_> {
    /// Pairs the pixels that were read at the same time. A null pixel does not spread.
    #[inline(always)]
    fn pair(self, length: usize, mut add: impl FnMut(usize, f32)) {
        let values = &self.values[..length];
        let amount = |value: f32| if value.is_nan() { 0.0 } else { self.share * value };
        if self.is_mirrored {
            for x in 0..length {
                add(x, amount(values[length - 1 - x]));
            }
        } else {
            for (x, &value) in values.iter().enumerate() {
                add(x, amount(value));
            }
        }
    }
}

#[inline(always)]
fn linear(value: f32, terms: [f32; 2]) -> f32 {
    value + value * (value * (terms[0] + terms[1] * value))
}

#[multiversion(targets("x86_64+avx2"))]
fn mix(row: &mut [f32], own: (&[f32], f32), other: Leak<'_>, terms: [f32; 2]) {
    let (length, own) = (row.len(), (&own.0[..row.len()], own.1));
    other.pair(length, |x, amount| row[x] = linear(own.1 * own.0[x] + amount, terms));
}

#[multiversion(targets("x86_64+avx2"))]
fn add_leak(row: &mut [f32], other: Leak<'_>) {
    other.pair(row.len(), |x, amount| row[x] += amount);
}

#[multiversion(targets("x86_64+avx2"))]
fn linearise(row: &mut [f32], terms: [f32; 2]) {
    row.iter_mut().for_each(|pixel| *pixel = linear(*pixel, terms));
}
