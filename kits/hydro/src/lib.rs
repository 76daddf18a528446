//! From raw multibeam sonar lines to a depth grid.
//!
//! [`estimate`] tells how much work a line is. [`process_line`] turns it into soundings, and a [`Tile`] grids them.
//! A [`Survey`] does both for many lines and writes the outputs; the `jobs` feature spreads its work over a pool.

mod beams;
mod clock;
mod error;
mod estimate;
pub mod folder;
mod formats;
pub mod generate;
mod georeference;
mod grid;
#[cfg(feature = "jobs")]
pub mod jobs;
mod line;
mod navigation;
mod output;
mod ping;
mod profile;
pub mod ray;
mod spill;
mod summary;
mod survey;
mod text;
mod tide;
mod uncertainty;
mod utm;
pub mod vessel;
mod watch;
pub mod work;

pub use error::{Cause, Error, Result};
pub use estimate::{Estimate, Method, estimate, estimate_file};
pub use formats::Format;
pub use formats::packets::Loss;
pub use formats::source::{SonarFile, Source};
pub use georeference::Sounding;
pub use grid::{Cell, Gridding, TILE, Tile};
pub use line::{Corrections, LineReport, Swath, process_line, zone_of};
pub use output::tiles::PackedTile;
pub use profile::Cast;
pub use summary::{Applied, GridSummary, LineSummary, Summary, Tally};
pub use survey::{Settings, Survey};
pub use tide::{FOOT, Tide, TideOptions};
pub use uncertainty::{Deviations, Order};
pub use utm::Zone;
pub use vessel::Vessel;
pub use watch::{Watcher, stamp_of};
