//! Which cells and tiles a survey's grid has.

use std::ops::RangeInclusive;

use super::{REACH, TILE};
use crate::spill::Bounds;
use crate::{Error, Result};

/// With or without soundings: 17,000 million cells.
const MOST_TILES: i64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub resolution: f64,
    /// The column and row of the north-west cell.
    pub corner: [i64; 2],
    /// Columns and rows.
    pub size: [u32; 2],
}

/// The first of 0.1, 0.2, 0.5, 1, 2 … metres that is a fortieth of the depth, or about one and a half beams wide.
pub(crate) fn resolution_for(depth: f64) -> f64 {
    let steps = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0];
    steps.into_iter().find(|&step| step >= depth / 40.0).unwrap_or(200.0)
}

/// The first and last column, and the first and last row.
fn cells(bounds: Bounds, resolution: f64, margin: f64) -> [[i64; 2]; 2] {
    [[bounds.least[0], bounds.most[0]], [-bounds.most[1], -bounds.least[1]]].map(|[from, to]| {
        [from / resolution - margin, to / resolution + margin].map(|cell| cell.floor() as i64)
    })
}

impl Layout {
    /// A grid that grows from an earlier one keeps that one's tiles, so it gains whole tiles to the west and north.
    pub fn covering(bounds: Bounds, resolution: f64, earlier: Option<&Self>) -> Result<Self> {
        let spans = cells(bounds, resolution, 0.0);
        let corner = [0, 1].map(|axis| {
            let first = spans[axis][0];
            first - earlier.map_or(0, |earlier| (first - earlier.corner[axis]).rem_euclid(TILE as i64))
        });
        let [columns, rows] = [0, 1].map(|axis| spans[axis][1] - corner[axis] + 1);
        if (columns / TILE as i64 + 1).saturating_mul(rows / TILE as i64 + 1) > MOST_TILES {
            let [width, height] = [columns, rows].map(|cells| cells as f64 * resolution / 1e3);
            return Err(Error::input(format!(
                "the soundings span {width:.1} by {height:.1} km, which at {resolution} m is too large a grid"
            ))
            .with_help("give a coarser --resolution, or process each survey area on its own"));
        }
        Ok(Self { resolution, corner, size: [columns as u32, rows as u32] })
    }

    /// The easting and northing of the north-west corner.
    pub fn origin(&self) -> [f64; 2] {
        [self.corner[0] as f64 * self.resolution, -self.corner[1] as f64 * self.resolution]
    }

    /// The corners of all tiles, row by row.
    pub fn tiles(&self) -> impl Iterator<Item = [i64; 2]> + use<> {
        self.tiles_in(self.size.map(|cells| 0..=(i64::from(cells) - 1) / TILE as i64))
    }

    /// The corners of the tiles that soundings within these bounds can act on.
    pub fn tiles_near(&self, bounds: Bounds) -> impl Iterator<Item = [i64; 2]> + use<> {
        let spans = cells(bounds, self.resolution, REACH + 1.0);
        self.tiles_in([0, 1].map(|axis| {
            let tile =
                |cell: i64| (cell - self.corner[axis]).clamp(0, i64::from(self.size[axis]) - 1) / TILE as i64;
            tile(spans[axis][0])..=tile(spans[axis][1])
        }))
    }

    fn tiles_in(&self, [across, down]: [RangeInclusive<i64>; 2]) -> impl Iterator<Item = [i64; 2]> + use<> {
        let [west, north] = self.corner;
        down.flat_map(move |y| across.clone().map(move |x| [west + x * TILE as i64, north + y * TILE as i64]))
    }
}
