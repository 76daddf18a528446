//! Finished tiles: compressed by the task that made them, and kept on disk until the grid is written.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Cell, TILE};

pub(crate) const BANDS: [&str; 4] = ["depth", "uncertainty", "count", "hypotheses"];

/// Each band as TIFF stores it.
#[derive(Serialize, Deserialize)]
pub struct PackedTile(pub(crate) [ByteBuf; BANDS.len()]);

impl PackedTile {
    pub(crate) fn of(cells: &[Option<Cell>]) -> Self {
        let bands: [fn(&Cell) -> f32; BANDS.len()] = [
            |cell| cell.depth,
            // Alone, the first shrinks without limit as soundings are added.
            |cell| cell.confidence.max(cell.spread),
            |cell| cell.soundings as f32,
            |cell| cell.hypotheses as f32,
        ];
        Self(bands.map(|band| {
            let values: Vec<f32> = cells.iter().map(|cell| cell.as_ref().map_or(f32::NAN, band)).collect();
            let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
            let packed = packer.write_all(bytemuck::cast_slice(&values)).and_then(|()| packer.finish());
            packed.expect("writing to memory cannot fail").into()
        }))
    }
}

pub(crate) struct TileStore {
    file: File,
    /// By corner: the offset and length of each band.
    places: HashMap<[i64; 2], [(u64, usize); BANDS.len()]>,
    pub bytes: u64,
}

impl TileStore {
    pub fn new(file: File) -> Self {
        Self { file, places: HashMap::new(), bytes: 0 }
    }

    pub fn put(&mut self, corner: [i64; 2], tile: Option<PackedTile>) -> io::Result<()> {
        self.places.remove(&corner);
        let Some(PackedTile(bands)) = tile else { return Ok(()) };
        let mut places = [(0, 0); BANDS.len()];
        for (place, band) in places.iter_mut().zip(bands) {
            self.file.write_all_at(&band, self.bytes)?;
            *place = (self.bytes, band.len());
            self.bytes += band.len() as u64;
        }
        self.places.insert(corner, places);
        Ok(())
    }

    /// None for a tile without soundings.
    pub fn packed(&self, corner: [i64; 2], band: usize) -> io::Result<Option<Vec<u8>>> {
        let Some(&(offset, length)) = self.places.get(&corner).map(|places| &places[band]) else {
            return Ok(None);
        };
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Some(bytes))
    }

    pub fn depths(&self, corner: [i64; 2]) -> io::Result<Option<Vec<f32>>> {
        let Some(packed) = self.packed(corner, 0)? else { return Ok(None) };
        let mut depths = vec![0f32; TILE * TILE];
        ZlibDecoder::new(&packed[..]).read_exact(bytemuck::cast_slice_mut(&mut depths))?;
        Ok(Some(depths))
    }
}
