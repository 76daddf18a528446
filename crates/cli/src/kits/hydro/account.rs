//! A survey's summary, for people.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use oarsman_hydro::folder::{GRID, PICTURE, SOUNDINGS, SUMMARY};
use oarsman_hydro::{LineSummary, Summary};

use crate::text::{count, printable, say};

pub fn say_troubles(line: &LineSummary) {
    let file = printable(&line.file);
    line.warnings.iter().for_each(|warning| say!("warning: {file}: {warning}"));
    let unused = counted(&line.tally.pings_unused);
    match &line.error {
        Some(error) if unused.is_empty() => say!("error: {file}: {error}"),
        Some(error) => say!("error: {file}: {error} ({unused})"),
        None if unused.is_empty() => {}
        None => say!("warning: {file}: of {} pings, some were not used ({unused})", line.tally.pings),
    }
}

fn counted(counts: &BTreeMap<String, u64>) -> String {
    counts.iter().map(|(what, count)| format!("{count}: {what}")).collect::<Vec<_>>().join("; ")
}

pub fn write_brief(out: &mut impl Write, Summary { tally, lines, grid, .. }: &Summary) -> io::Result<()> {
    let (lines, cells) = (count(lines.len() as u64, "line"), grid.as_ref().map_or(0, |grid| grid.cells));
    writeln!(
        out,
        "{lines}, {} of {} pings, {} soundings, {cells} cells",
        tally.pings_used, tally.pings, tally.soundings
    )
}

pub fn write(out: &mut impl Write, summary: &Summary, folder: &Path) -> io::Result<()> {
    let Summary { tally, corrections, lines, order, .. } = summary;
    let Some(grid) = &summary.grid else { return Ok(()) };
    let mut row = |name: &str, text: String| writeln!(out, "{name:11}{}", printable(&text));
    let failed = lines.iter().filter(|line| line.error.is_some()).count();
    row("lines", format!("{} read, {failed} failed", lines.len() - failed))?;
    row("pings", format!("{} read, {} used", tally.pings, tally.pings_used))?;
    let solved = tally.pings_solved.iter().map(|(how, pings)| format!("{pings} {how}"));
    let unused = tally.pings_unused.iter().map(|(cause, pings)| format!("{pings} not used: {cause}"));
    solved.chain(unused).try_for_each(|text| row("", text))?;
    let (beams, flagged) = (tally.beams, tally.beams_flagged);
    let lost = beams - flagged - tally.soundings;
    row(
        "soundings",
        format!("{} of {beams} beams; {flagged} flagged by the sonar, {lost} not placed", tally.soundings),
    )?;
    let [least, most] = [tally.depth_min, tally.depth_max].map(Option::unwrap_or_default);
    row("depths", format!("{least:.2} to {most:.2} m below {}", corrections.datum))?;
    if !corrections.profiles.is_empty() {
        row("profiles", corrections.profiles.join(", "))?;
    }
    row("tide", corrections.tide.clone().unwrap_or("none".into()))?;
    row(
        "offsets",
        corrections.vessel.as_ref().map_or("the lines' own".into(), |it| format!("{it}, and the lines' own")),
    )?;
    row("IHO order", format!("{order}, by the uncertainty of 95% of the soundings"))?;
    let (columns, rows, resolution) = (grid.columns, grid.rows, grid.resolution);
    let place = format!("UTM {} (EPSG:{})", grid.utm_zone, grid.epsg);
    row("grid", format!("{columns} × {rows} cells of {resolution} m by {}, in {place}", grid.method))?;
    let soundings =
        if lines.iter().any(|line| line.csv.is_some()) { format!(", {SOUNDINGS}/") } else { String::new() };
    row("files", format!("{GRID}, {PICTURE}, {SUMMARY}{soundings} in {}", folder.display()))
}
