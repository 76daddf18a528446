//! A line's soundings on disk, between the line's task and the tasks of the tiles that it crosses.
//!
//! They stay in the order of their pings, in blocks whose bounds are known. So they suit any resolution, and each
//! node meets them in the same order however the work is divided.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use glam::DVec2;
use serde::{Deserialize, Serialize};

use crate::Sounding;

const BLOCK_SOUNDINGS: usize = 8192;
/// Places are stored as `f32` offsets from the block's first, which at so many metres is still good to 0.1 mm.
const LONGEST_BLOCK: f64 = 1000.0;
const ORIGIN_BYTES: usize = size_of::<[f64; 2]>();

/// East, north, depth, and the vertical and horizontal variances.
type Record = [f32; 5];

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub(crate) struct Block {
    offset: u64,
    pub soundings: u32,
}

/// Eastings and northings.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub least: [f64; 2],
    pub most: [f64; 2],
}

impl Bounds {
    pub fn union(self, other: Self) -> Self {
        let least = DVec2::from(self.least).min(other.least.into());
        Self { least: least.into(), most: DVec2::from(self.most).max(other.most.into()).into() }
    }
}

pub(crate) struct SpillWriter {
    file: File,
    offset: u64,
    origin: DVec2,
    records: Vec<Record>,
    blocks: Vec<(Block, Bounds)>,
}

impl SpillWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::create(path)?,
            offset: 0,
            origin: DVec2::ZERO,
            records: Vec::new(),
            blocks: Vec::new(),
        })
    }

    pub fn push(&mut self, soundings: &[Sounding]) -> io::Result<()> {
        let place = |sounding: &Sounding| DVec2::new(sounding.easting, sounding.northing);
        let Some(first) = soundings.first().map(place) else { return Ok(()) };
        if self.records.len() >= BLOCK_SOUNDINGS || first.distance(self.origin) > LONGEST_BLOCK {
            self.end_block()?;
            self.origin = first;
        }
        self.records.extend(soundings.iter().map(|it| {
            let offset = place(it) - self.origin;
            [offset.x, offset.y, it.depth, it.vertical_variance, it.horizontal_variance]
                .map(|value| value as f32)
        }));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<(Block, Bounds)>> {
        self.end_block()?;
        Ok(self.blocks)
    }

    fn end_block(&mut self) -> io::Result<()> {
        let places =
            self.records.iter().map(|record| self.origin + DVec2::new(record[0].into(), record[1].into()));
        let Some(bounds) =
            places.map(|it| Bounds { least: it.into(), most: it.into() }).reduce(Bounds::union)
        else {
            return Ok(());
        };
        self.file.write_all(bytemuck::cast_slice(&self.origin.to_array()))?;
        self.file.write_all(bytemuck::cast_slice(&self.records))?;
        self.blocks.push((Block { offset: self.offset, soundings: self.records.len() as u32 }, bounds));
        self.offset += (ORIGIN_BYTES + size_of_val(&self.records[..])) as u64;
        self.records.clear();
        Ok(())
    }
}

impl Block {
    pub fn read<'a>(
        self,
        file: &File,
        buffer: &'a mut Vec<f32>,
    ) -> io::Result<impl Iterator<Item = Sounding> + use<'a>> {
        buffer.resize((ORIGIN_BYTES + self.soundings as usize * size_of::<Record>()) / size_of::<f32>(), 0.0);
        file.read_exact_at(bytemuck::cast_slice_mut(buffer), self.offset)?;
        let (origin, records) = bytemuck::cast_slice::<f32, u8>(buffer).split_at(ORIGIN_BYTES);
        let [east, north]: [f64; 2] = bytemuck::pod_read_unaligned(origin);
        Ok(bytemuck::cast_slice::<u8, Record>(records).iter().map(move |record| {
            let [x, y, depth, vertical_variance, horizontal_variance] = record.map(f64::from);
            Sounding {
                beam: 0,
                easting: east + x,
                northing: north + y,
                depth,
                vertical_variance,
                horizontal_variance,
            }
        }))
    }
}
