//! Draws curves and colour maps as PNG.

mod canvas;

use std::convert::Infallible;
use std::io;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use canvas::Canvas;

const FONT: &str = "sans-serif";
/// The strip on a panel's right that holds its legend or its scale.
const KEY_WIDTH: u32 = 150;
/// Mole fractions are drawn down to this power of ten.
const LEAST_POWER: f64 = -6.0;
/// Okabe and Ito's, which colour-blind readers can tell apart, and five more.
const COLOURS: [u32; 12] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x882255, 0x999933, 0x332288,
    0x999999, 0x8c510a,
];

type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<Infallible>>;
type Area<'a> = DrawingArea<Canvas<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, Canvas<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub struct Panel {
    pub(crate) title: String,
    pub(crate) axes: [&'static str; 2],
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Curves(Vec<Curve>),
    /// Curves whose heights are powers of ten.
    Powers(Vec<Curve>),
    /// Rows of `columns` values, from the bottom up, over so much of each axis.
    Map {
        values: Vec<f32>,
        columns: usize,
        extent: [f64; 2],
    },
}

pub(crate) struct Curve {
    pub name: String,
    pub points: Vec<(f64, f64)>,
    pub is_dotted: bool,
}

impl Panel {
    /// The most plentiful species on a logarithmic scale. Each row is a place on the axis, and the mole fractions there.
    pub fn of_fractions(
        title: String,
        axis: &'static str,
        species: &[String],
        rows: &[(f64, Vec<f64>)],
    ) -> Self {
        let peak = |place: usize| rows.iter().fold(0.0, |peak, (_, row)| row[place].max(peak));
        let mut peaks: Vec<(usize, f64)> = (0..species.len()).map(|place| (place, peak(place))).collect();
        peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shown = peaks.into_iter().filter(|(_, peak)| peak.log10() > LEAST_POWER).take(COLOURS.len());
        let curves = shown.map(|(place, _)| Curve {
            name: species[place].clone(),
            points: rows.iter().map(|(at, row)| (*at, row[place].log10().max(LEAST_POWER - 1.0))).collect(),
            is_dotted: false,
        });
        Self { title, axes: [axis, "mole fraction"], content: Content::Powers(curves.collect()) }
    }

    fn draw(&self, area: &Area) -> Drawn {
        let (main, key) = area.split_horizontally(area.dim_in_pixel().0 - KEY_WIDTH);
        match &self.content {
            Content::Curves(curves) | Content::Powers(curves) => self.draw_curves(&main, &key, curves),
            Content::Map { values, columns, extent } => {
                let chart = self.frame(&main, [0.0..extent[0], 0.0..extent[1]])?;
                draw_map(&chart.plotting_area().strip_coord_spec(), &key, values, *columns)
            }
        }
    }

    fn frame<'a, 'b>(&self, area: &'a Area<'b>, [across, up]: [Range<f64>; 2]) -> Drawn<Chart<'a, 'b>> {
        let is_powers = matches!(self.content, Content::Powers(_));
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 18))
            .margin(12)
            .x_label_area_size(42)
            .y_label_area_size(62)
            .build_cartesian_2d(across, up)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .x_labels(8)
            .y_labels(7)
            .x_label_formatter(&|value| label(*value))
            .y_label_formatter(&|value| label(if is_powers { 10f64.powf(*value) } else { *value }))
            .x_desc(self.axes[0])
            .y_desc(self.axes[1])
            .label_style((FONT, 15))
            .draw()?;
        Ok(chart)
    }

    fn draw_curves(&self, area: &Area, key: &Area, curves: &[Curve]) -> Drawn {
        let points = || curves.iter().flat_map(|curve| &curve.points);
        let (left, right) = span(points().map(|point| point.0));
        let (bottom, top) = match self.content {
            Content::Powers(_) => (LEAST_POWER, 0.1),
            _ => (0.0, span(points().map(|point| point.1)).1.max(1e-9) * 1.05),
        };
        let mut chart = self.frame(area, [left..right, bottom..top])?;
        for (place, (curve, colour)) in curves.iter().zip(COLOURS).enumerate() {
            let (colour, level) =
                (RGBColor((colour >> 16) as u8, (colour >> 8) as u8, colour as u8), 50 + 22 * place as i32);
            if curve.is_dotted {
                chart
                    .draw_series(curve.points.iter().map(|&point| Circle::new(point, 3, colour.filled())))?;
                key.draw(&Circle::new((10, level), 3, colour.filled()))?;
            } else {
                // What lies below the axis would be drawn along it.
                let stretches = curve.points.chunk_by(|a, b| a.1 >= bottom || b.1 >= bottom);
                for stretch in stretches.filter(|stretch| stretch.len() > 1) {
                    chart.draw_series(LineSeries::new(
                        thinned(stretch, right - left, top - bottom),
                        colour.stroke_width(2),
                    ))?;
                }
                key.draw(&PathElement::new([(0, level), (20, level)], colour.stroke_width(2)))?;
            }
            write(key, &curve.name, (26, level))?;
        }
        Ok(())
    }
}

/// Points several pixels apart, and the last. Thick lines come out ragged through closer ones.
fn thinned(points: &[(f64, f64)], width: f64, height: f64) -> Vec<(f64, f64)> {
    let mut kept = points[..points.len() - 1].to_vec();
    kept.dedup_by(|next, last| ((next.0 - last.0) / width).hypot((next.1 - last.1) / height) < 0.015);
    kept.extend(points.last());
    kept
}

fn draw_map(area: &Area, key: &Area, values: &[f32], columns: usize) -> Drawn {
    let (low, high) = span(values.iter().map(|&value| value.into()));
    let shades: Vec<RGBColor> =
        (0..=255).map(|shade| ViridisRGB::get_color(f64::from(shade) / 255.0)).collect();
    let shade = |share: f64| if share.is_nan() { &WHITE } else { &shades[(share * 255.0).round() as usize] };
    let (width, height) = area.dim_in_pixel();
    let (width, height, rows) = (width as usize, height as usize, values.len() / columns);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let value = f64::from(values[y * rows / height * columns + x * columns / width]);
        area.draw_pixel((x as i32, (height - 1 - y) as i32), shade((value - low) / (high - low)))?;
    }
    let (top, height) = (area.get_base_pixel().1 - key.get_base_pixel().1, height as i32);
    for y in 0..height {
        let colour = shade(1.0 - f64::from(y) / f64::from(height));
        key.draw(&Rectangle::new([(4, top + y), (22, top + y + 1)], colour.filled()))?;
    }
    for (value, level) in [(high, top + 6), ((low + high) / 2.0, top + height / 2), (low, top + height - 6)] {
        write(key, &label(value), (28, level))?;
    }
    Ok(())
}

fn write(area: &Area, text: &str, at: (i32, i32)) -> Drawn {
    area.draw_text(text, &TextStyle::from((FONT, 15)).pos(Pos::new(HPos::Left, VPos::Center)), at)
}

/// Never empty.
fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    match values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (it.min(low), it.max(high))) {
        (low, high) if low < high => (low, high),
        (low, _) if low.is_finite() => (low, low + low.abs().max(1.0)),
        _ => (0.0, 1.0),
    }
}

/// To four figures.
fn label(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// The panels in rows of `columns`, each of `size` pixels.
pub fn to_png(panels: &[Panel], columns: usize, size: (u32, u32)) -> io::Result<Vec<u8>> {
    let rows = panels.len().div_ceil(columns);
    let size = (size.0 * columns as u32, size.1 * rows as u32);
    let mut pixels = vec![[255; 3]; size.0 as usize * size.1 as usize];
    let areas = Canvas { pixels: &mut pixels, size }.into_drawing_area().split_evenly((rows, columns));
    panels.iter().zip(areas).try_for_each(|(panel, area)| panel.draw(&area)).map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, size.0, size.1);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    Ok(bytes)
}
