//! Real lines, against what other programs and the sonars themselves made of them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use oarsman_hydro::{
    Cast, Corrections, Gridding, Method, Sounding, TILE, Tile, Vessel, estimate_file, zone_of,
};
use serde_json::Value;

use crate::support::{Processed, largest, process_in, reference_folder, rms};

const R2SONIC: &str = "xtf/r2sonic2026_qinsy.xtf";

fn process(path: &Path, corrections: &Corrections) -> Processed {
    let line = fs::read(path).unwrap();
    process_in(zone_of(&line[..], u64::MAX).unwrap(), &line, corrections).unwrap()
}

/// Cells that are not numbers become NaN.
fn rows(path: &Path, prefix: &str) -> Vec<Vec<f64>> {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().skip(1).filter(|line| line.starts_with(prefix));
    lines.map(|line| line.split(',').map(|cell| cell.parse().unwrap_or(f64::NAN)).collect()).collect()
}

fn by_beam(processed: &Processed) -> HashMap<(usize, u32), Sounding> {
    processed.soundings.iter().map(|&(ping, _, sounding)| ((ping, sounding.beam), sounding)).collect()
}

/// The reference values of each Kongsberg line.
fn kongsberg_lines(data: &Path) -> Vec<(String, Value)> {
    let summary: BTreeMap<String, Value> =
        serde_json::from_slice(&fs::read(data.join("ref/multibeam_summary.json")).unwrap()).unwrap();
    summary.into_iter().filter(|(name, _)| name.ends_with("all")).collect()
}

fn sonar_depths() -> Corrections {
    Corrections { sonar_depths: true, ..Corrections::default() }
}

#[test]
fn r2sonic_soundings_are_within_a_millimetre_of_mbes_lib() {
    let Some(data) = reference_folder() else { return };
    let vessel = Vessel::parse("heights = 'altitude'\nattitude_at = 'ping'\nray_start = 0.0").unwrap();
    let casts = Cast::read_all(&data.join("svp/sf_bay_2020.svp")).unwrap();
    let processed = process(&data.join(R2SONIC), &Corrections { casts, vessel, ..Corrections::default() });
    assert_eq!((processed.report.tally.pings_used, processed.report.tally.soundings), (923, 236_288));
    let ours = by_beam(&processed);
    let worst = largest(rows(&data.join("ref/r2sonic_soundings_mbeslib.csv"), "").iter().map(|row| {
        let sounding = ours[&(row[0] as usize, row[1] as u32)];
        (sounding.easting - row[9]).hypot(sounding.northing - row[10]).hypot(sounding.depth + row[8])
    }));
    println!("R2Sonic: at most {:.3} mm", worst * 1e3);
    assert!(worst < 0.001, "{worst}");
}

#[test]
fn traced_depths_match_the_sonars_own() {
    let Some(data) = reference_folder() else { return };
    // Any offset makes every ping be traced.
    let traced = Corrections { vessel: Vessel::parse("[patch]").unwrap(), ..Corrections::default() };
    for (name, reference) in kongsberg_lines(&data).iter().filter(|(_, it)| it["mbinfo"]["pings"] != 0) {
        let mut line = fs::read(data.join(name)).unwrap();
        // This sonar's probe and its profile differ by 49 m/s, and its depths follow the profile alone.
        let pings: Vec<_> = (0..line.len()).filter(|&at| line[at..].starts_with(b"#MRZ")).collect();
        pings.into_iter().for_each(|at| line[at + 132..][..4].copy_from_slice(&1501.85f32.to_le_bytes()));
        let zone = zone_of(&line[..], u64::MAX).unwrap();
        let [own, ours] = [&sonar_depths(), &traced].map(|it| by_beam(&process_in(zone, &line, it).unwrap()));
        let down = rms(ours.iter().map(|(beam, it)| it.depth - own[beam].depth));
        let level = rms(ours
            .iter()
            .map(|(beam, it)| (it.easting - own[beam].easting).hypot(it.northing - own[beam].northing)));
        let expected = &reference["recomputed_minus_X"];
        println!("{name}: {} soundings, {down:.4} m in depth, {level:.3} m across; {expected}", ours.len());
        assert!(down <= 1.5 * expected["rms"].as_f64().unwrap_or(0.005), "{name}: {down}");
        assert!(level <= 0.1 + 0.001 * reference["mbinfo"]["depth_max"].as_f64().unwrap(), "{name}: {level}");
        assert!(ours.len() as f64 >= 0.95 * expected["soundings"].as_f64().unwrap_or(10_000.0), "{name}");
    }
}

#[test]
fn counts_equal_those_of_mb_system() {
    let Some(data) = reference_folder() else { return };
    for (name, reference) in kongsberg_lines(&data) {
        let tally = process(&data.join(&name), &Corrections::default()).report.tally;
        let exact = estimate_file(&data.join(&name), Method::Exact, 0).unwrap().packets;
        let expected =
            ["pings", "pings", "beams", "good"].map(|key| reference["mbinfo"][key].as_u64().unwrap());
        assert_eq!([exact, tally.pings, tally.beams, tally.beams - tally.beams_flagged], expected, "{name}");
        assert_eq!(tally.pings, tally.pings_used + tally.pings_unused.values().sum::<u64>());
    }
}

#[test]
fn the_sonars_own_soundings_match_mblist() {
    let Some(data) = reference_folder() else { return };
    for (name, reference) in kongsberg_lines(&data).iter().filter(|(_, it)| it["mbinfo"]["pings"] != 0) {
        let line = fs::read(data.join(name)).unwrap();
        let (zone, ours) =
            (zone_of(&line[..], u64::MAX).unwrap(), process(&data.join(name), &sonar_depths()));
        let (mut down, mut level) = (Vec::new(), Vec::new());
        for row in rows(&data.join("ref/soundings_mblist.csv"), name) {
            let [east, north] = zone.project(row[4], row[5]).unwrap();
            // Two heads ping at once.
            let same = ours
                .soundings
                .iter()
                .filter(|(_, time, it)| (time - row[3]).abs() < 2e-4 && it.beam == row[2] as u32);
            let apart =
                same.map(|(.., it)| ((it.easting - east).hypot(it.northing - north), it.depth - row[6]));
            if let Some(nearest) = apart.min_by(|one, other| one.1.abs().total_cmp(&other.1.abs())) {
                level.push(nearest.0);
                down.push(nearest.1);
            }
        }
        // Before a line's first fix and after its last, the two programs reckon differently.
        level.sort_by(f64::total_cmp);
        let (count, down, level) = (down.len(), largest(down), level[level.len() / 4]);
        println!(
            "{name}: {count} soundings, at most {down:.4} m in depth; a quarter within {level:.3} m across"
        );
        let depth = reference["mbinfo"]["depth_max"].as_f64().unwrap();
        assert!(count >= 40 && down < 0.001 && level < 0.02 + 0.001 * depth, "{name}");
    }
}

#[test]
fn cube_matches_bathycube() {
    let Some(data) = reference_folder() else { return };
    let mut tile = Tile::new(Gridding::Cube, 0.5, [2 * 554_820, -2 * 4_179_022]);
    tile.add(rows(&data.join("ref/cube_input.csv"), "").iter().map(|row| Sounding {
        beam: 0,
        easting: row[0],
        northing: row[1],
        depth: row[2],
        horizontal_variance: row[3],
        vertical_variance: row[4],
    }));
    let cells = tile.finish();
    let mut differing = Vec::new();
    for row in rows(&data.join("ref/cube_bathycube.csv"), "") {
        let cell = cells[row[0] as usize * TILE + row[1] as usize].unwrap();
        let errors = [
            f64::from(cell.depth) - row[4],
            f64::from(cell.confidence) - row[5],
            f64::from(cell.hypotheses) - row[6],
        ];
        if largest(errors) > 1e-4 {
            differing.push((row[0], row[1], errors));
        }
    }
    assert_eq!(differing, []);
}

#[test]
fn the_thesis_methods_give_their_known_errors() {
    let Some(data) = reference_folder() else { return };
    let pings = |name: &str, method| estimate_file(&data.join(name), method, 0).unwrap().packets;
    assert_eq!(
        [Method::Exact, Method::FirstPings(1), Method::FixedPlaces].map(|it| pings(R2SONIC, it)),
        [923, 939, 922]
    );
    assert!(pings(R2SONIC, Method::Adaptive).abs_diff(923) < 15);
    for method in
        [Method::Exact, Method::Adaptive, Method::FirstPings(1), Method::FixedPlaces, Method::RandomPlaces]
    {
        assert_eq!(pings("xtf/seascan_sidescan.xtf", method), 0);
    }
}

#[test]
fn every_profile_is_read() {
    let Some(data) = reference_folder() else { return };
    for (name, points) in [("sf_bay_2020.svp", 24), ("pacific_2012.asvp", 35), ("shallow_2017.asvp", 49)] {
        assert_eq!(Cast::read_all(&data.join("svp").join(name)).unwrap()[0].points().len(), points);
    }
    for (name, last) in [("baltic_2020.svp", (18.09, 1485.82)), ("crlf_no_position.svp", (10.36, 1455.48))] {
        assert_eq!(Cast::read_all(&data.join("svp").join(name)).unwrap()[0].points().last(), Some(&last));
    }
}
