//! The pictures of one state of the flow, in the plane halfway between the sides.

use std::io;

use super::{BoundaryLayer, Case};
use crate::field::Field;
use crate::plot::{Content, Curve, Panel, to_png};

/// Finer grids are sampled down to so many cells.
const SAMPLES: [usize; 2] = [500, 250];
const MAPPED_SPECIES: usize = 4;
const DOTS: usize = 40;
const AXES: [&str; 2] = ["x (mm)", "y (mm)"];

/// Keeps what the pictures need of the answers as they pass.
pub struct Figures<'a> {
    case: &'a Case,
    field: &'a Field,
    columns: usize,
    /// The cells that are wanted, last first, and how many have passed.
    wanted: Vec<usize>,
    passed: usize,
    /// The temperature's samples, and then each species'.
    maps: Vec<Vec<f32>>,
    levels: Vec<usize>,
}

impl<'a> Figures<'a> {
    pub fn new(case: &'a Case, field: &'a Field) -> Self {
        let [along, up, deep] = case.counts();
        let [places, levels] = [(along, SAMPLES[0]), (up, SAMPLES[1])].map(|(count, most)| {
            let samples = count.min(most);
            (0..samples).map(|sample| sample * (count - 1) / (samples - 1)).collect::<Vec<_>>()
        });
        let row = |level: &usize| (deep / 2 * up + level) * along;
        let wanted = levels
            .iter()
            .flat_map(|level| places.iter().map(move |place| row(level) + place))
            .rev()
            .collect();
        Self {
            case,
            field,
            columns: places.len(),
            wanted,
            passed: 0,
            maps: vec![Vec::new(); field.answer_width()],
            levels,
        }
    }

    /// The answers of the next cells.
    pub fn push(&mut self, answers: &[f64]) {
        let (first, width) = (self.passed, self.maps.len());
        self.passed += answers.len() / width;
        while let Some(cell) = self.wanted.pop_if(|cell| *cell < self.passed) {
            self.maps
                .iter_mut()
                .zip(&answers[(cell - first) * width..])
                .for_each(|(map, &it)| map.push(it as f32));
        }
    }

    /// Each with a word for its subject. `seconds` is infinite for the steady state.
    pub fn draw(&self, layer: &BoundaryLayer, seconds: f64) -> io::Result<[(&'static str, Vec<u8>); 4]> {
        let when = if seconds.is_finite() { format!(" after {} s", seconds as f32) } else { String::new() };
        let mut species: Vec<usize> = (1..self.maps.len()).collect();
        // Those that vary most come first.
        species.sort_by_cached_key(|&place| {
            let [low, high] =
                [f32::min, f32::max].map(|pick| self.maps[place].iter().copied().fold(f32::NAN, pick));
            std::cmp::Reverse((high - low).to_bits())
        });
        let title = |place: usize| format!("Mole fraction of {}{when}", self.field.species()[place - 1]);
        let maps: Vec<Panel> =
            species.iter().take(MAPPED_SPECIES).map(|&place| self.map(title(place), place)).collect();
        Ok([
            ("temperature", to_png(&[self.map(format!("Temperature in K{when}"), 0)], 1, (900, 340))?),
            ("species", to_png(&maps, 1, (900, 260))?),
            ("outlet", to_png(&[self.outlet(&when)], 1, (900, 480))?),
            ("boundary-layer", to_png(&[self.thickness(layer, seconds, &when)], 1, (900, 480))?),
        ])
    }

    fn map(&self, title: String, place: usize) -> Panel {
        let (values, extent) = (self.maps[place].clone(), [self.case.length * 1e3, self.case.height * 1e3]);
        Panel { title, axes: AXES, content: Content::Map { values, columns: self.columns, extent } }
    }

    fn outlet(&self, when: &str) -> Panel {
        let rows = self.levels.iter().zip(1..).map(|(&level, row)| {
            let fractions = self.maps[1..].iter().map(|map| map[row * self.columns - 1].into());
            ((level as f64 + 0.5) * self.case.spacing()[1] * 1e3, fractions.collect())
        });
        let title = format!("Composition at the outlet{when}");
        Panel::of_fractions(title, AXES[1], self.field.species(), &rows.collect::<Vec<_>>())
    }

    fn thickness(&self, layer: &BoundaryLayer, seconds: f64, when: &str) -> Panel {
        let in_mm = |(distance, thickness): (f64, f64)| (distance * 1e3, thickness * 1e3);
        // Closer together where the curve is steep.
        let distances = (0..=400).map(|step| self.case.length * (f64::from(step) / 400.0).powi(2));
        let exact =
            distances.map(|distance| in_mm((distance, BoundaryLayer::exact(self.case, distance, seconds))));
        let dots = layer.points.iter().rev().step_by(layer.points.len().div_ceil(DOTS)).copied().map(in_mm);
        let curves = vec![
            Curve { name: "exact (erfc)".into(), points: exact.collect(), is_dotted: false },
            Curve { name: "finite volumes".into(), points: dots.collect(), is_dotted: true },
        ];
        Panel {
            title: format!("99% thickness of the thermal layer{when}"),
            axes: AXES,
            content: Content::Curves(curves),
        }
    }
}
