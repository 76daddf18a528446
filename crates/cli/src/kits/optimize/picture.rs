//! Draws a tour or a schedule as SVG.

use std::f64::consts::TAU;

use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::Instance;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::text::{printable, shortened};

const FONT: &str = "sans-serif";
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(213, 94, 0);
const MAP: f64 = 700.0;
const MARGIN: f64 = 70.0;
const MOST_LABELS: usize = 130;
const CHART_WIDTH: u32 = 1000;

type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

fn svg(
    size: (u32, u32),
    title: &str,
    draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn<()>,
) -> Drawn<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        area.draw(&Text::new(title, (size.0 as i32 / 2, 22), centred(20)))?;
        draw(&area)?;
        area.present()?;
    }
    Ok(svg)
}

fn centred(size: u32) -> TextStyle<'static> {
    TextStyle::from((FONT, size)).pos(Pos::new(HPos::Center, VPos::Center))
}

/// Cities without coordinates go round a circle, clockwise in the tour's order. The first leg has another colour.
pub fn tour(instance: &Instance, order: &[u32], title: &str) -> Drawn<String> {
    let angle = |place: usize| TAU * place as f64 / order.len() as f64;
    let points: Vec<[f64; 2]> = match &instance.places {
        Some(places) => order.iter().map(|&city| places[city as usize]).collect(),
        None => (0..order.len()).map(|place| [angle(place).sin(), angle(place).cos()]).collect(),
    };
    let extreme = |axis: usize, pick: fn(f64, f64) -> f64| {
        points.iter().map(|point| point[axis]).reduce(pick).unwrap_or(0.0)
    };
    let [left, right, bottom, top] =
        [extreme(0, f64::min), extreme(0, f64::max), extreme(1, f64::min), extreme(1, f64::max)];
    let zoom = MAP / (right - left).max(top - bottom).max(f64::MIN_POSITIVE * MAP);
    let indent = MARGIN + (MAP - (right - left) * zoom) / 2.0;
    let pixel = |&[x, y]: &[f64; 2]| {
        ((indent + ((x - left) * zoom).min(MAP)) as i32, (MARGIN + ((top - y) * zoom).min(MAP)) as i32)
    };
    let pixels: Vec<(i32, i32)> = points.iter().chain(points.first()).map(pixel).collect();
    let size = ((MAP + 2.0 * MARGIN) as u32, (((top - bottom) * zoom).min(MAP) + 1.5 * MARGIN) as u32);
    svg(size, title, |area| {
        area.draw(&PathElement::new(&pixels[..], BLUE.stroke_width(2)))?;
        area.draw(&PathElement::new(&pixels[..2], ORANGE.stroke_width(3)))?;
        for (place, (&city, &(x, y))) in order.iter().zip(&pixels).enumerate().rev() {
            let is_labelled = order.len() <= MOST_LABELS;
            area.draw(&Circle::new(
                (x, y),
                if is_labelled { 3 } else { 2 },
                if place == 0 { ORANGE } else { BLACK }.filled(),
            ))?;
            let name = instance.names.as_ref().map_or_else(
                || (city + 1).to_string(),
                |names| shortened(&printable(&names[city as usize]), 14),
            );
            let (sine, cosine) = if instance.places.is_some() { (0.0, 0.7) } else { angle(place).sin_cos() };
            let reach = 12.0 + 3.0 * name.chars().count() as f64;
            if is_labelled {
                area.draw(&Text::new(
                    name,
                    (x + (reach * sine) as i32, y - (15.0 * cosine) as i32),
                    centred(13),
                ))?;
            }
        }
        Ok(())
    })
}

/// A row for each machine, and a colour for each job.
pub fn schedule(shop: &Shop, order: &[u32], title: &str) -> Drawn<String> {
    let (machines, makespan) = (shop.machines() as i32, shop.makespan(order).max(1) as f64);
    svg((CHART_WIDTH, 110 + 26 * machines as u32), title, |area| {
        let mut chart = ChartBuilder::on(area)
            .margin_top(45)
            .margin_right(25)
            .x_label_area_size(50)
            .y_label_area_size(60)
            .build_cartesian_2d(0.0..makespan, f64::from(machines) + 0.5..0.5)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style((FONT, 15))
            .x_desc("time")
            .y_desc("machine")
            .y_labels(machines as usize + 1)
            .x_label_formatter(&|time| format!("{time}"))
            .y_label_formatter(&|row| if row.fract() == 0.0 { format!("{row}") } else { String::new() })
            .draw()?;
        let plot = chart.plotting_area();
        for (place, (&job, ends)) in order.iter().zip(shop.ends(order)).enumerate() {
            // Steps of the golden section keep neighbours far apart in hue.
            let (colour, label) =
                (HSLColor((place as f64 * 0.618).fract(), 0.6, 0.74), (job + 1).to_string());
            for (row, (&end, &time)) in (1..).map(f64::from).zip(ends.iter().zip(shop.times(job))) {
                let (start, end) = (f64::from(end - time), f64::from(end));
                plot.draw(&Rectangle::new([(start, row - 0.42), (end, row + 0.42)], colour.filled()))?;
                if (end - start) / makespan * f64::from(CHART_WIDTH) > 4.0 + 7.0 * label.len() as f64 {
                    plot.draw(&Text::new(&*label, ((start + end) / 2.0, row), centred(13)))?;
                }
            }
        }
        Ok(())
    })
}
