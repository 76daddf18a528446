//! Draws a scenario's trials as SVG.

use oarsman_sim::what_if::Trial;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::text::{count, printable, shortened};

const WIDTH: u32 = 800;
const FONT: &str = "sans-serif";
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    BLACK,
];

type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

struct Panel {
    title: String,
    axes: [&'static str; 2],
    /// The far end of the first axis.
    extent: f64,
    lines: Vec<(String, Vec<(f64, f64)>)>,
}

/// Each plot with a word for its subject.
pub fn draw(trials: &[Trial]) -> Drawn<Vec<(&'static str, String)>> {
    let most = trials.iter().map(|trial| trial.workers).max().unwrap_or(0);
    let largest: Vec<&Trial> = trials.iter().filter(|trial| trial.workers == most).collect();
    let longest = largest.iter().map(|trial| trial.seconds).fold(0.0, f64::max);
    let mut plots =
        vec![("timeline", svg(largest.iter().map(|trial| timeline(trial, longest)).collect(), 320)?)];
    if largest.len() < trials.len() {
        plots.push(("speed-up", svg(vec![speed_up(trials, most)], 500)?));
    }
    Ok(plots)
}

fn timeline(trial: &Trial, extent: f64) -> Panel {
    let lines = trial.jobs.iter().take(COLOURS.len()).map(|job| {
        let slice = trial.seconds / job.running.len() as f64;
        let points =
            job.running.iter().enumerate().map(|(place, &mean)| ((place as f64 + 0.5) * slice, mean));
        (shortened(&printable(&job.name), 30), points.collect())
    });
    let title = format!("{} under {}", count(trial.workers as u64, "worker"), trial.policy);
    Panel { title, axes: ["seconds", "tasks under way"], extent, lines: lines.collect() }
}

fn speed_up(trials: &[Trial], most_workers: usize) -> Panel {
    let mut trials: Vec<&Trial> = trials.iter().collect();
    trials.sort_by_key(|trial| (&trial.policy, trial.workers));
    let line = |name: &str, trials: &[&Trial], value: fn(&Trial) -> f64| {
        (name.to_owned(), trials.iter().map(|trial| (trial.workers as f64, value(trial))).collect())
    };
    let policies: Vec<_> = trials.chunk_by(|a, b| a.policy == b.policy).collect();
    let mut lines: Vec<_> =
        policies.iter().map(|trials| line(&trials[0].policy, trials, |it| it.speed_up)).collect();
    lines.push(line("bound", policies[0], |it| it.bound));
    Panel { title: "Speed-up".into(), axes: ["workers", "speed-up"], extent: most_workers as f64, lines }
}

fn svg(panels: Vec<Panel>, height: u32) -> Drawn<String> {
    let mut text = String::new();
    {
        let whole =
            SVGBackend::with_string(&mut text, (WIDTH, height * panels.len() as u32)).into_drawing_area();
        whole.fill(&WHITE)?;
        whole
            .split_evenly((panels.len(), 1))
            .iter()
            .zip(panels)
            .try_for_each(|(area, panel)| panel.draw(area))?;
        whole.present()?;
    }
    Ok(text)
}

impl Panel {
    fn draw(self, area: &DrawingArea<SVGBackend, Shift>) -> Drawn<()> {
        let highest = self.lines.iter().flat_map(|(_, points)| points).map(|&(_, y)| y).fold(1.0, f64::max);
        let plain = |value: &f64| (*value as f32).to_string();
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 20))
            .margin(16)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..self.extent, 0.0..highest * 1.25)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_label_formatter(&plain)
            .y_label_formatter(&plain)
            .x_desc(self.axes[0])
            .y_desc(self.axes[1])
            .label_style((FONT, 14))
            .draw()?;
        for ((name, points), colour) in self.lines.into_iter().zip(COLOURS) {
            let style = colour.stroke_width(2);
            chart
                .draw_series(LineSeries::new(points, style))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .label_font((FONT, 14))
            .background_style(WHITE.mix(0.8))
            .draw()
    }
}
