//! The kit's work as jobs of the engine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use oarsman::model::Repeats;
use oarsman::{ErrorKind, Estimator, Failure, Options, Pool, Task, Tasks};

use crate::generate::Plan;
use crate::output::tiles::PackedTile;
use crate::work::{LineOrder, LineResult, LineWork, TileOrder, TileWork};
use crate::{Cause, Error, LineSummary, Method, Result, Survey, estimate_file};

/// `--cost pings`. A file without any costs one, since a cost of zero would count as unknown.
pub const PINGS: Estimator = Estimator {
    name: "pings",
    cost_of: |path| estimate_file(path, Method::Adaptive, 0).ok().map(|it| it.packets.max(1) as f64),
};

pub fn register(tasks: Tasks) -> Tasks {
    tasks.with::<LineWork>().with::<TileWork>().with::<Estimating>().with::<Plan>()
}

impl From<Error> for oarsman::Error {
    fn from(Error { cause, message, help }: Error) -> Self {
        Self {
            kind: if cause == Cause::Disk { ErrorKind::Engine } else { ErrorKind::Invalid },
            message,
            help,
        }
    }
}

impl Task for LineWork {
    const NAME: &str = "hydro-line";
    type Setup = Self;
    type Input = LineOrder;
    type Output = Result<LineResult>;

    fn set_up(work: Self) -> Result<Self, Failure> {
        Ok(work)
    }

    fn run(&mut self, line: LineOrder) -> Result<Self::Output, Failure> {
        Ok(Self::run(self, &line))
    }
}

impl Task for TileWork {
    const NAME: &str = "hydro-tile";
    type Setup = Self;
    type Input = TileOrder;
    type Output = Result<([i64; 2], Option<PackedTile>)>;

    fn set_up(work: Self) -> Result<Self, Failure> {
        Ok(work)
    }

    fn run(&mut self, tile: TileOrder) -> Result<Self::Output, Failure> {
        Ok(Self::run(self, &tile).map(|packed| (tile.corner, packed)))
    }
}

/// With a method and a seed.
pub struct Estimating(Method, u64);

impl Task for Estimating {
    const NAME: &str = "hydro-estimate";
    type Setup = (Method, u64);
    type Input = OsString;
    type Output = Result<crate::Estimate>;

    fn set_up((method, seed): Self::Setup) -> Result<Self, Failure> {
        Ok(Self(method, seed))
    }

    fn run(&mut self, path: OsString) -> Result<Self::Output, Failure> {
        Ok(estimate_file(Path::new(&path), self.0, self.1))
    }
}

impl Task for Plan {
    const NAME: &str = "hydro-generate";
    type Setup = Self;
    /// The folder, and the line's number.
    type Input = (OsString, u32);
    type Output = Result<()>;

    fn set_up(plan: Self) -> Result<Self, Failure> {
        Ok(plan)
    }

    fn run(&mut self, (folder, line): Self::Input) -> Result<Self::Output, Failure> {
        Ok(self.write_line(Path::new(&folder), line))
    }
}

/// Processes lines into a survey, and shows each to `report` as it ends. A bad line stops no other, but a tide that
/// does not cover one, or a full disk, is an error. With `awaits_tide`, such lines are given back instead.
pub fn add_lines(
    survey: &mut Survey,
    pool: &Pool,
    paths: &[PathBuf],
    awaits_tide: bool,
    mut report: impl FnMut(&LineSummary),
) -> oarsman::Result<Vec<PathBuf>> {
    let (work, orders) = survey.order_lines(paths);
    let mut uncovered = Vec::new();
    for (index, result) in pool.map::<LineWork>(&work, orders.clone())?.unordered() {
        let result = match result {
            Err(error) if error.kind == ErrorKind::TaskFailed => Err(Error::input(error)),
            result => result?,
        };
        let path = Path::new(&orders[index].path);
        match &result {
            Err(error) if error.cause == Cause::Tide && awaits_tide => uncovered.push(path.into()),
            Err(error) if error.cause != Cause::Input => {
                return Err(error.clone().about(path.display()).into());
            }
            _ => {}
        }
        report(survey.take_line(&orders[index], result));
    }
    Ok(uncovered)
}

/// Grids the tiles that have changed, and tells `progress` how many of how many are done.
pub fn update_grid(
    survey: &mut Survey,
    pool: &Pool,
    mut progress: impl FnMut(u64, u64),
) -> oarsman::Result<()> {
    let Some((work, orders)) = survey.order_tiles()? else { return Ok(()) };
    let (total, options) =
        (orders.len() as u64, Options { repeats: Repeats::Idempotent, ..Options::default() });
    for (done, (_, result)) in (1..).zip(pool.map_with::<TileWork>(&options, &work, orders)?.unordered()) {
        let (corner, tile) = result??;
        survey.take_tile(corner, tile)?;
        progress(done, total);
    }
    Ok(())
}
