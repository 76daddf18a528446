//! A survey in progress. It says which lines and tiles need work, takes their results, and writes the outputs.
//! Who does the work is up to the caller.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::folder::{Folder, GRID, PICTURE, SOUNDINGS, SUMMARY};
use crate::grid::layout::{Layout, resolution_for};
use crate::output::picture::Picture;
use crate::output::tiles::{PackedTile, TileStore};
use crate::output::{geotiff, write_whole};
use crate::spill::Bounds;
use crate::summary::{Applied, GridSummary, LineSummary, Summary, Tally};
use crate::work::{LineOrder, LineResult, LineWork, TileOrder, TileWork};
use crate::{Corrections, Error, Gridding, Method, Result, SonarFile, Zone, estimate_file, zone_of};

/// So many lines vote on the zone, each with the positions in its first bytes.
const VOTERS: usize = 5;
const VOTING_BYTES: u64 = 2 << 20;
/// Each time that a tile reads a block counts. Only a resolution far finer than the beams comes near.
const MOST_READS: usize = 50_000_000;

#[derive(Clone, Default)]
pub struct Settings {
    pub corrections: Corrections,
    pub applied: Applied,
    pub gridding: Gridding,
    /// By default it follows from the depth.
    pub resolution: Option<f64>,
    /// By default it is where the lines are.
    pub zone: Option<Zone>,
    pub writes_csv: bool,
}

struct Line {
    id: u32,
    result: LineResult,
    summary: LineSummary,
}

pub struct Survey {
    pub settings: Settings,
    folder: Folder,
    lines: BTreeMap<PathBuf, Line>,
    next_id: u32,
    layout: Option<Layout>,
    tiles: TileStore,
    /// For each tile, a hash of the blocks that it was last ordered with.
    ordered: HashMap<[i64; 2], u64>,
}

impl Survey {
    /// Refuses a folder in which an output would replace one of `inputs`.
    pub fn begin(folder: &Path, settings: Settings, inputs: &[&Path]) -> Result<Self> {
        let folder = Folder::claim(folder, inputs)?;
        let tiles = TileStore::new(tempfile::tempfile_in(folder.scratch.path())?);
        Ok(Self {
            settings,
            folder,
            lines: BTreeMap::new(),
            next_id: 0,
            layout: None,
            tiles,
            ordered: HashMap::new(),
        })
    }

    /// It is removed when the survey is dropped.
    pub fn scratch(&self) -> &Path {
        self.folder.scratch.path()
    }

    /// The orders come longest first, so that no long line is left for last.
    pub fn order_lines(&mut self, paths: &[PathBuf]) -> (LineWork, Vec<LineOrder>) {
        self.settings.zone = self.settings.zone.or_else(|| likeliest_zone(paths));
        let mut paths: Vec<_> = paths.iter().collect();
        paths.sort_by_cached_key(|path| {
            Reverse(estimate_file(path, Method::Adaptive, 0).map_or(0, |it| it.packets))
        });
        let orders = paths.into_iter().map(|path| {
            self.next_id += 1;
            LineOrder { id: self.next_id, path: path.into() }
        });
        let orders = orders.collect();
        let Settings { zone, corrections, writes_csv, .. } = self.settings.clone();
        // With no zone, no line has a position in degrees, and each will say so.
        let zone = zone.unwrap_or(Zone::containing(0.0, 0.0));
        (LineWork { scratch: self.folder.scratch.clone(), zone, corrections, writes_csv }, orders)
    }

    /// It replaces an earlier result of the same file.
    pub fn take_line(&mut self, order: &LineOrder, result: Result<LineResult>) -> &LineSummary {
        let path = PathBuf::from(&order.path);
        let earlier = self.lines.remove(&path);
        earlier.iter().for_each(|line| drop(fs::remove_file(self.folder.scratch.spill(line.id))));
        let error = match &result {
            Err(Error { message, help: Some(help), .. }) => Some(format!("{message}; {help}")),
            Err(error) => Some(error.to_string()),
            Ok(LineResult { report, .. }) => (report.tally.pings > 0 && report.tally.pings_used == 0)
                .then(|| "no ping could be used".into()),
        };
        let result = result.unwrap_or_default();
        let report = result.report.clone();
        let csv = (self.settings.writes_csv && report.tally.soundings > 0)
            .then(|| earlier.and_then(|line| line.summary.csv).unwrap_or_default());
        let (file, tally, lost, warnings) =
            (path.display().to_string(), report.tally, report.loss, report.warnings);
        let summary = LineSummary { file, tally, lost, warnings, error, csv };
        &self.lines.entry(path).or_insert(Line { id: order.id, result, summary }).summary
    }

    /// The tiles whose soundings have changed, the fullest first. None if there is no sounding.
    pub fn order_tiles(&mut self) -> Result<Option<(TileWork, Vec<TileOrder>)>> {
        let mut lines: Vec<_> =
            self.lines.values().filter_map(|line| Some((line.result.report.start?, line))).collect();
        // By time, and not by when they were named or finished.
        lines.sort_by(|one, other| one.0.total_cmp(&other.0));
        let blocks =
            lines.iter().flat_map(|(_, line)| line.result.blocks.iter().map(|block| (line.id, block)));
        let Some(bounds) = blocks.clone().map(|(_, (_, bounds))| *bounds).reduce(Bounds::union) else {
            self.layout = None;
            return Ok(None);
        };
        let resolution =
            self.settings.resolution.unwrap_or(resolution_for(self.tally().depth_mean.unwrap_or(0.0)));
        let layout = Layout::covering(bounds, resolution, self.layout.as_ref())?;
        if blocks.clone().flat_map(|(_, (_, bounds))| layout.tiles_near(*bounds)).nth(MOST_READS).is_some() {
            return Err(Error::input(format!(
                "a resolution of {resolution} m is far finer than these soundings"
            ))
            .with_help("give a coarser --resolution"));
        }
        let mut plan: BTreeMap<_, Vec<_>> = self.ordered.keys().map(|&corner| (corner, Vec::new())).collect();
        for (line, &(block, bounds)) in blocks {
            layout.tiles_near(bounds).for_each(|corner| plan.entry(corner).or_default().push((line, block)));
        }
        (self.layout, self.settings.resolution) = (Some(layout), Some(resolution));
        plan.retain(|&corner, blocks| {
            let mut hasher = DefaultHasher::new();
            blocks.hash(&mut hasher);
            self.ordered.insert(corner, hasher.finish()) != Some(hasher.finish())
        });
        let mut orders: Vec<_> =
            plan.into_iter().map(|(corner, blocks)| TileOrder { corner, blocks }).collect();
        orders.sort_by_key(|order| Reverse(order.blocks.len()));
        let (scratch, gridding) = (self.folder.scratch.clone(), self.settings.gridding);
        Ok(Some((TileWork { scratch, gridding, resolution }, orders)))
    }

    pub fn take_tile(&mut self, corner: [i64; 2], tile: Option<PackedTile>) -> Result<()> {
        self.tiles.put(corner, tile).map_err(|error| Error::from(error).about(self.scratch().display()))
    }

    /// Writes the outputs, the summary last. With no sounding it writes nothing.
    pub fn publish(&mut self) -> Result<Summary> {
        self.publish_soundings()?;
        let (folder, scratch, tally) = (&self.folder.path, self.scratch(), self.tally());
        let mut summary = Summary {
            order: tally.order().name(),
            tally,
            corrections: self.settings.applied.clone(),
            grid: None,
            lines: self.lines.values().map(|line| line.summary.clone()).collect(),
        };
        if self.lines.values().any(|line| line.result.report.lacks_waterline) {
            summary.corrections.datum += ", if the vessel's reference point is on the waterline";
        }
        let Some((layout, zone)) = self.layout.zip(self.settings.zone) else { return Ok(summary) };
        let picture = Picture::of(&layout, &self.tiles)?;
        write_whole(&folder.join(GRID), scratch, |out| geotiff::write(out, &layout, zone, &self.tiles))?;
        write_whole(&folder.join(PICTURE), scratch, |out| picture.write(out))?;
        let ([west, north], [columns, rows]) = (layout.origin(), layout.size);
        summary.grid = Some(GridSummary {
            method: self.settings.gridding.name(),
            utm_zone: zone.to_string(),
            epsg: zone.epsg(),
            resolution: layout.resolution,
            west,
            north,
            columns,
            rows,
            cells: picture.cells,
        });
        write_whole(&folder.join(SUMMARY), scratch, |out| Ok(serde_json::to_writer_pretty(out, &summary)?))?;
        Ok(summary)
    }

    fn publish_soundings(&mut self) -> Result<()> {
        let mut taken: HashSet<_> = self.lines.values().filter_map(|line| line.summary.csv.clone()).collect();
        for (path, line) in &mut self.lines {
            let draft = self.folder.scratch.csv(line.id);
            let Some(name) = line.summary.csv.as_mut().filter(|_| draft.exists()) else { continue };
            if name.is_empty() {
                // Lines in different folders may share a name.
                let stem = format!("{SOUNDINGS}/{}", path.file_stem().unwrap_or_default().display());
                let mut names =
                    [format!("{stem}.csv")].into_iter().chain((2..).map(|n| format!("{stem}-{n}.csv")));
                *name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
            }
            let target = self.folder.path.join(name);
            let moved = fs::create_dir_all(self.folder.path.join(SOUNDINGS))
                .and_then(|()| fs::rename(draft, &target));
            moved.map_err(|error| Error::from(error).about(format!("cannot write {}", target.display())))?;
        }
        Ok(())
    }

    fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.lines.values().for_each(|line| tally.add(&line.summary.tally));
        tally
    }
}

/// By a vote, so that one stray line does not put the others out of reach.
fn likeliest_zone(paths: &[PathBuf]) -> Option<Zone> {
    let mut paths: Vec<_> = paths.iter().collect();
    paths.sort();
    let zone = |path: &&PathBuf, limit| zone_of(SonarFile::open(path).ok()?, limit);
    let voters = paths.iter().step_by(paths.len().div_ceil(VOTERS).max(1));
    let votes: Vec<_> = voters.filter_map(|path| zone(path, VOTING_BYTES)).collect();
    let winner = votes.iter().rev().max_by_key(|&zone| votes.iter().filter(|&vote| vote == zone).count());
    winner.copied().or_else(|| paths.iter().find_map(|path| zone(path, u64::MAX)))
}
