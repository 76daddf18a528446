//! `oarsman chem plate`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use oarsman::{Directory, Error, Pool, Program, Result};
use oarsman_chem::field::{Batch, Field};
use oarsman_chem::plate::{BoundaryLayer, Case, Figures, Heat, Time, Vtk};
use oarsman_chem::{Solver, Thermo, create_whole, jobs};
use serde::Serialize;
use serde_json::json;

use super::tally::Tally;
use crate::kits::placement::Placement;
use crate::text::{self, Listing, say};

#[derive(Args)]
pub struct Plate {
    /// The gas, the flow and the grid [default: carbon dioxide over a plate at 6000 K]
    #[arg(value_name = "CASE.toml")]
    case: Option<PathBuf>,
    /// The folder for the pictures and the VTK files
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Cells along the flow, upward and in 3D across, as in 400x200 or 200x100x40
    #[arg(long, value_name = "COUNTS", value_delimiter = 'x')]
    cells: Vec<usize>,
    /// Follow the flow from a cold start, for so many steps [default: the steady state, or 100 with --every]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Solve the composition after every so many steps [default: 10]
    #[arg(long, value_name = "N")]
    every: Option<u32>,
    /// Print a line of JSON for each state that is written
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

/// One state of the flow. The steady one has no step and no time.
#[derive(Serialize)]
struct Frame {
    step: Option<u32>,
    seconds: Option<f64>,
    thickness_mm: f64,
    exact_thickness_mm: f64,
    vtk: String,
    #[serde(flatten)]
    tally: Tally,
}

struct Study<'a> {
    case: Case,
    field: Field,
    pool: Pool,
    folder: &'a Path,
    inputs: Vec<PathBuf>,
}

impl Plate {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let case = self.case()?;
        let (thermo, (problem, moles)) = (Thermo::load(&case.thermo, None)?, case.problem()?);
        let mut solver = Solver::new(&thermo, &problem)?;
        for temperature in [case.ambient, case.plate] {
            solver.solve(temperature, case.pressure, &moles)?;
        }
        std::fs::create_dir_all(&self.out).map_err(|error| {
            Error::invalid(format!("cannot make the folder {}: {error}", self.out.display()))
        })?;
        let study = Study {
            field: Field::of_problem(&thermo, &problem, None)?,
            pool: self.placement.pool(directory, program)?,
            folder: &self.out,
            inputs: self.case.iter().chain(&case.thermo).cloned().collect(),
            case,
        };
        let frames = study.run()?;

        let mut listing = Listing::new(self.json, "FILE\tSECONDS\tCELLS\tTHICKNESS (mm)\tEXACT (mm)")?;
        for frame in &frames {
            listing.push(frame, |frame| {
                let seconds = frame.seconds.map_or("steady".into(), |seconds| (seconds as f32).to_string());
                let [found, exact] =
                    [frame.thickness_mm, frame.exact_thickness_mm].map(|it| format!("{it:.2}"));
                vec![frame.vtk.clone(), seconds, frame.tally.cells.to_string(), found, exact]
            })?;
        }
        listing.finish()?;
        if frames.iter().any(|frame| frame.exact_thickness_mm > 0.75e3 * study.case.height) {
            say!("note: the layer comes near the top, which cools it; a larger height_m would leave it free");
        }
        Ok(frames.iter().find(|it| it.tally.failed > 0).map_or(ExitCode::SUCCESS, |it| it.tally.status()))
    }

    fn case(&self) -> Result<Case> {
        let mut case = self.case.as_deref().map(Case::read).transpose()?.unwrap_or_default();
        if !self.cells.is_empty() {
            case.cells = self.cells.clone();
        }
        if self.steps.or(self.every).is_some() {
            let time = case.time.unwrap_or_default();
            case.time = Some(Time {
                steps: self.steps.unwrap_or(time.steps),
                every: self.every.unwrap_or(time.every),
                ..time
            });
        }
        case.check()?;
        Ok(case)
    }
}

impl Study<'_> {
    fn run(&self) -> Result<Vec<Frame>> {
        let mut heat = Heat::new(&self.case);
        let Some(time) = self.case.time else {
            heat.advance(f64::INFINITY);
            return Ok(vec![self.frame(&heat, None, f64::INFINITY)?]);
        };
        let (mut frames, length) = (Vec::new(), self.case.step(time));
        for step in 1..=time.steps {
            heat.advance(length);
            if step.is_multiple_of(time.every) || step == time.steps {
                frames.push(self.frame(&heat, Some(step), f64::from(step) * length)?);
            }
        }
        let files: Vec<_> =
            frames.iter().map(|frame| json!({"name": frame.vtk, "time": frame.seconds})).collect();
        let mut series = Vec::new();
        text::write_json(&mut series, &json!({"file-series-version": "1.0", "files": files}))?;
        self.write("plate.vtk.series", &series)?;
        Ok(frames)
    }

    fn frame(&self, heat: &Heat, step: Option<u32>, seconds: f64) -> Result<Frame> {
        let Self { case, field, .. } = self;
        let suffix = step.map(|step| format!("-{step:04}")).unwrap_or_default();
        let (theta, vtk_name) = (heat.theta(), format!("plate{suffix}.vtk"));
        let layer = BoundaryLayer::new(case, &theta);
        let path = self.folder.join(&vtk_name);
        let (file, unwritten) =
            (create_whole(&path, &self.inputs)?, |error| Error::from(error).about(path.display()));
        let mut vtk = Vtk::start(&file, case, field).map_err(unwritten)?;
        let (mut figures, mut tally) = (Figures::new(case, field), Tally::new(true));
        for result in
            jobs::solve_batches(&self.pool, field, batches(case.clone(), theta, field.batch_size())?)?
        {
            let (solved, ()) = result?;
            vtk.push(&file, &solved.answers).map_err(unwritten)?;
            figures.push(&solved.answers);
            tally.add(field, &solved, |cell| format!("{vtk_name}, cell {cell}"));
        }
        tally.finish();
        vtk.flush(&file).and_then(|()| file.commit()).map_err(unwritten)?;
        for (subject, png) in figures.draw(&layer, seconds)? {
            self.write(&format!("{subject}{suffix}.png"), &png)?;
        }
        Ok(Frame {
            step,
            seconds: step.map(|_| seconds),
            thickness_mm: layer.thickness() * 1e3,
            exact_thickness_mm: BoundaryLayer::exact(case, case.length, seconds) * 1e3,
            vtk: vtk_name,
            tally,
        })
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(name);
        let mut file = create_whole(&path, &self.inputs)?;
        file.write_all(bytes)
            .and_then(|()| file.commit())
            .map_err(|error| Error::from(error).about(path.display()))
    }
}

fn batches(case: Case, theta: Vec<f64>, size: usize) -> Result<impl Iterator<Item = Result<(Batch, ())>>> {
    let (problem, moles) = case.problem()?;
    Ok((0..theta.len()).step_by(size).map(move |start| {
        let mut cells = Vec::with_capacity(size * (2 + moles.len()));
        for &theta in theta[start..].iter().take(size) {
            cells.extend([case.temperature(theta), case.pressure].iter().chain(&moles));
        }
        Ok((Batch::of(&problem, cells), ()))
    }))
}
