//! The two kinds of work that a survey hands out: a line, and a tile. They share only the scratch folder.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::output::soundings::CsvWriter;
use crate::output::tiles::PackedTile;
use crate::spill::{Block, Bounds, SpillWriter};
use crate::{Corrections, Error, Gridding, LineReport, Result, SonarFile, Tile, Zone, process_line};

/// Paths are `OsString`s, which travel even if they are not UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scratch(pub OsString);

impl Scratch {
    pub fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn spill(&self, line: u32) -> PathBuf {
        self.path().join(format!("{line}.soundings"))
    }

    pub fn csv(&self, line: u32) -> PathBuf {
        self.path().join(format!("{line}.csv"))
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::from(error)
            .about(self.path().display())
            .with_help("the output folder needs 20 bytes for each sounding, and every worker must reach it")
    }
}

#[derive(Serialize, Deserialize)]
pub struct LineWork {
    pub(crate) scratch: Scratch,
    pub(crate) zone: Zone,
    pub(crate) corrections: Corrections,
    pub(crate) writes_csv: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LineOrder {
    pub(crate) id: u32,
    pub(crate) path: OsString,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LineResult {
    pub(crate) report: LineReport,
    pub(crate) blocks: Vec<(Block, Bounds)>,
}

impl LineWork {
    pub fn run(&self, line: &LineOrder) -> Result<LineResult> {
        let (file, failed) = (SonarFile::open(Path::new(&line.path))?, |error| self.scratch.failed(error));
        let mut spill = SpillWriter::create(&self.scratch.spill(line.id)).map_err(failed)?;
        let csv = self.writes_csv.then(|| CsvWriter::create(&self.scratch.csv(line.id)));
        let mut csv = csv.transpose().map_err(failed)?;
        let report = process_line(file, self.zone, &self.corrections, |swath| {
            let written = spill
                .push(swath.soundings)
                .and_then(|()| csv.as_mut().map_or(Ok(()), |csv| csv.push(&swath)));
            written.map_err(failed)
        })?;
        csv.map_or(Ok(()), CsvWriter::finish).map_err(failed)?;
        Ok(LineResult { report, blocks: spill.finish().map_err(failed)? })
    }
}

#[derive(Serialize, Deserialize)]
pub struct TileWork {
    pub(crate) scratch: Scratch,
    pub(crate) gridding: Gridding,
    pub(crate) resolution: f64,
}

#[derive(Serialize, Deserialize)]
pub struct TileOrder {
    pub(crate) corner: [i64; 2],
    /// With the ids of their lines, in the order in which they are gridded.
    pub(crate) blocks: Vec<(u32, Block)>,
}

impl TileWork {
    /// None if no sounding reaches the tile.
    pub fn run(&self, order: &TileOrder) -> Result<Option<PackedTile>> {
        let (mut tile, mut buffer) = (Tile::new(self.gridding, self.resolution, order.corner), Vec::new());
        let failed = |error| self.scratch.failed(error);
        for blocks in order.blocks.chunk_by(|one, other| one.0 == other.0) {
            let file = File::open(self.scratch.spill(blocks[0].0)).map_err(failed)?;
            for (_, block) in blocks {
                tile.add(block.read(&file, &mut buffer).map_err(failed)?);
            }
        }
        let cells = tile.finish();
        Ok(cells.iter().any(Option::is_some).then(|| PackedTile::of(&cells)))
    }
}
