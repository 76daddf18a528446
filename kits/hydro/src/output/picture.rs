//! A shaded relief of the grid: yellow where it is shallow and violet where it is deep, lit from the north-west.

use std::io::{self, Write};

use glam::Vec3;

use super::tiles::TileStore;
use crate::TILE;
use crate::grid::layout::Layout;

const LONGEST_SIDE: usize = 2048;
/// A smaller grid is enlarged towards it.
const LEGIBLE_SIDE: usize = 640;
const EXAGGERATION: f32 = 4.0;

pub(crate) struct Picture {
    width: usize,
    /// NaN where there is none.
    depths: Vec<f32>,
    metres_per_pixel: f32,
    /// Of the grid, those with a depth.
    pub cells: u64,
}

impl Picture {
    /// A pixel is the mean of as many cells as it takes to fit.
    pub fn of(layout: &Layout, tiles: &TileStore) -> io::Result<Self> {
        let [columns, rows] = layout.size.map(|cells| cells as usize);
        let shrink = columns.max(rows).div_ceil(LONGEST_SIDE);
        let width = columns.div_ceil(shrink);
        let mut sums = vec![(0f64, 0u64); width * rows.div_ceil(shrink)];
        for corner in layout.tiles() {
            let [left, top] = [0, 1].map(|axis| (corner[axis] - layout.corner[axis]) as usize);
            for (index, depth) in tiles.depths(corner)?.into_iter().flatten().enumerate() {
                let (column, row) = (left + index % TILE, top + index / TILE);
                if !depth.is_nan() && column < columns && row < rows {
                    let (sum, count) = &mut sums[row / shrink * width + column / shrink];
                    (*sum, *count) = (*sum + f64::from(depth), *count + 1);
                }
            }
        }
        Ok(Self {
            width,
            depths: sums.iter().map(|&(sum, count)| (sum / count as f64) as f32).collect(),
            metres_per_pixel: (layout.resolution * shrink as f64) as f32,
            cells: sums.iter().map(|(_, count)| count).sum(),
        })
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let height = self.depths.len() / self.width;
        let zoom = (LEGIBLE_SIDE / self.width.max(height)).max(1);
        let (shallow, deep) = self.colour_range();
        let mut pixels = Vec::with_capacity(self.depths.len() * zoom * zoom * 4);
        for row in 0..height {
            let colours = (0..self.width).map(|column| self.colour(column, row, shallow, deep));
            let line: Vec<_> = colours.flat_map(|colour| std::iter::repeat_n(colour, zoom)).collect();
            (0..zoom).for_each(|_| pixels.extend_from_slice(line.as_flattened()));
        }
        let mut png = png::Encoder::new(out, (self.width * zoom) as u32, (height * zoom) as u32);
        png.set_color(png::ColorType::Rgba);
        png.set_compression(png::Compression::Fast);
        png.add_text_chunk(
            "Description".into(),
            format!("Depth from {shallow:.2} m (yellow) to {deep:.2} m (violet)"),
        )?;
        let mut png = png.write_header()?;
        png.write_image_data(&pixels)?;
        Ok(png.finish()?)
    }

    /// Leaves out the extremes, which may be noise.
    fn colour_range(&self) -> (f32, f32) {
        let mut depths: Vec<f32> = self.depths.iter().copied().filter(|depth| !depth.is_nan()).collect();
        let Some(last) = depths.len().checked_sub(1) else { return (0.0, 1.0) };
        let [shallow, deep] = [last / 200, last - last / 200]
            .map(|rank| *depths.select_nth_unstable_by(rank, f32::total_cmp).1);
        (shallow, deep.max(shallow + 0.01))
    }

    fn colour(&self, column: usize, row: usize, shallow: f32, deep: f32) -> [u8; 4] {
        let depth = self.depths[row * self.width + column];
        if depth.is_nan() {
            return [0; 4];
        }
        let beside = |east: isize, south: isize| {
            let column = column.checked_add_signed(east).filter(|&column| column < self.width)?;
            self.depths
                .get(row.checked_add_signed(south)? * self.width + column)
                .copied()
                .filter(|it| !it.is_nan())
        };
        let slope = |east, south| {
            let fall = beside(east, south).unwrap_or(depth) - beside(-east, -south).unwrap_or(depth);
            EXAGGERATION * fall / (2.0 * self.metres_per_pixel)
        };
        // East, south and up.
        let (normal, light) = (Vec3::new(slope(1, 0), slope(0, 1), 1.0), Vec3::new(-0.5, -0.5, 0.707));
        let brightness = 0.3 + 0.85 * normal.normalize().dot(light).max(0.0);
        let tint = colorous::VIRIDIS
            .eval_continuous(f64::from(0.1 + 0.9 * (deep - depth) / (deep - shallow)).clamp(0.0, 1.0));
        let [red, green, blue] = tint.as_array().map(|part| (f32::from(part) * brightness) as u8);
        [red, green, blue, u8::MAX]
    }
}
