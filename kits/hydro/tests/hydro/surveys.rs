//! Generated surveys must give their seabed back.

use std::time::{Duration, Instant};

use oarsman_hydro::generate::{self, ORIGIN, Plan, Sonar, seabed};
use oarsman_hydro::{Cause, Cell, Corrections, Gridding, Sounding, TILE, Tide, Tile, Vessel, Watcher};

use crate::support::{
    SONARS, corrections_of, largest, line_of, process, process_in, rms, small_plan, xtf_packets,
};

#[test]
fn every_format_gives_the_seabed() {
    for sonar in SONARS {
        let plan = small_plan(sonar);
        let processed = process(&line_of(&plan), &corrections_of(&plan));
        assert_eq!(processed.soundings.len(), 40 * 32, "{sonar:?}");
        // .all rounds heave to centimetres, and angles to hundredths of a degree.
        let tolerance = if sonar == Sonar::All { 0.015 } else { 0.003 };
        assert!(processed.worst_miss() < tolerance, "{sonar:?}: {}", processed.worst_miss());
    }
}

#[test]
fn kongsberg_lines_need_only_a_tide() {
    for (sonar, method) in
        [(Sonar::All, "traced through the line's own profile"), (Sonar::Kmall, "by the sonar")]
    {
        let plan = small_plan(sonar);
        let processed = process(
            &line_of(&plan),
            &Corrections { tide: corrections_of(&plan).tide, ..Corrections::default() },
        );
        assert_eq!(processed.report.tally.pings_solved[method], 40);
        assert!(processed.worst_miss() < 0.015 && processed.report.warnings.is_empty());
    }
}

#[test]
fn each_correction_matters_and_a_missing_one_is_named() {
    let plan = small_plan(Sonar::R2Sonic);
    let (line, whole) = (line_of(&plan), corrections_of(&plan));
    for (partial, warning) in [
        (Corrections { casts: Vec::new(), ..whole.clone() }, "rays are straight"),
        (Corrections { vessel: Vessel::default(), ..whole.clone() }, "no waterline"),
    ] {
        let processed = process(&line, &partial);
        assert!(processed.worst_miss() > 0.05 && processed.report.warnings[0].contains(warning));
    }
    assert!(process(&line, &Corrections { tide: None, ..whole }).worst_miss() > 0.9);
}

#[test]
fn a_vessel_file_replaces_wrong_offsets() {
    let plan = small_plan(Sonar::Qps);
    let (mut line, mut corrections) = (line_of(&plan), corrections_of(&plan));
    line[256 + 48..256 + 72].fill(0);
    assert!(process(&line, &corrections).worst_miss() > 1.0);
    let head = "waterline = 0.5\n[[head]]\nposition = [1.5, -0.75, 2]\n";
    for angles in ["", "[patch]\n"].map(|table| format!("{table}roll = 0.5\npitch = -1\nyaw = 0.75")) {
        corrections.vessel = Vessel::parse(&format!("{head}{angles}")).unwrap();
        assert!(process(&line, &corrections).worst_miss() < 0.003);
    }
}

#[test]
fn each_ping_takes_the_nearest_cast() {
    let plan = small_plan(Sonar::Qps);
    let mut corrections = corrections_of(&plan);
    let wrong = |hours: f64| {
        oarsman_hydro::Cast::new(Some(1_717_236_000.0 + 3600.0 * hours), vec![(5.0, 1400.0)]).unwrap()
    };
    corrections.casts = vec![wrong(-1.0), corrections.casts[0].clone(), wrong(1.0)];
    assert!(process(&line_of(&plan), &corrections).worst_miss() < 0.003);
}

#[test]
fn ping_headers_stand_in_for_missing_navigation() {
    let plan = small_plan(Sonar::Reson);
    let mut line = line_of(&plan);
    for at in [xtf_packets(&line, 3), xtf_packets(&line, 107)].concat() {
        line[at + 2] = 200;
    }
    let processed = process(&line, &corrections_of(&plan));
    // Roll is then known only at the ping's time.
    assert!(processed.report.tally.pings_used == 40 && processed.worst_miss() < 0.2);
}

#[test]
fn a_motion_sensor_without_a_compass_takes_the_pings_headings() {
    let plan = small_plan(Sonar::Qps);
    let mut line = line_of(&plan);
    xtf_packets(&line, 3).into_iter().for_each(|at| line[at + 50..][..4].fill(0));
    let processed = process(&line, &corrections_of(&plan));
    assert!(processed.report.tally.pings_used == 40 && processed.worst_miss() < 0.005);
}

#[test]
fn a_second_head_needs_offsets_of_its_own() {
    let plan = small_plan(Sonar::Qps);
    let (mut line, mut corrections) = (line_of(&plan), corrections_of(&plan));
    xtf_packets(&line, 28).into_iter().step_by(4).for_each(|at| line[at + 3] = 1);
    let tally = process(&line, &corrections).report.tally;
    assert_eq!(tally.pings_unused["no offsets for head 2; give them with --vessel"], 10);
    let head = "[[head]]\nposition = [1.5, -0.75, 2]\nroll = 0.5\npitch = -1\nyaw = 0.75\n";
    corrections.vessel = Vessel::parse(&format!("waterline = 0.5\n{head}{head}")).unwrap();
    let processed = process(&line, &corrections);
    assert!(processed.report.tally.pings_used == 40 && processed.worst_miss() < 0.003);
}

#[test]
fn positions_in_metres_need_their_zone() {
    let plan = small_plan(Sonar::Qps);
    let (mut line, mut corrections) = (line_of(&plan), corrections_of(&plan));
    line[164] = 0;
    for at in xtf_packets(&line, 107) {
        let [latitude, longitude] =
            [23, 31].map(|field| f64::from_le_bytes(*line[at + field..].first_chunk().unwrap()));
        let [east, north] = generate::zone().project(longitude, latitude).unwrap();
        line[at + 23..at + 39].copy_from_slice([north, east].map(f64::to_le_bytes).as_flattened());
    }
    assert!(
        process_in(generate::zone(), &line, &corrections).err().unwrap().help.unwrap().contains("--utm-zone")
    );
    corrections.is_zone_stated = true;
    assert!(process(&line, &corrections).worst_miss() < 0.003);
}

#[test]
fn a_tide_must_cover_every_ping() {
    let plan = small_plan(Sonar::Qps);
    for (readings, cause) in [
        ("2024/06/01 09:00 1\n2024/06/01 10:00:02 1", "it runs"),
        ("2024/06/01 07:00 1\n2024/06/01 13:00 1", "a gap"),
    ] {
        let tide = Some(Tide::parse(readings, Default::default()).unwrap());
        let error =
            process_in(generate::zone(), &line_of(&plan), &Corrections { tide, ..Corrections::default() })
                .err()
                .unwrap();
        assert!(error.cause == Cause::Tide && error.message.contains(cause), "{error}");
    }
}

fn grid(soundings: &[Sounding], gridding: Gridding, resolution: f64, corner: [i64; 2]) -> Vec<Option<Cell>> {
    let mut tile = Tile::new(gridding, resolution, corner);
    tile.add(soundings.iter().copied());
    tile.finish()
}

#[test]
fn cube_sets_fish_aside_where_the_mean_does_not() {
    let plan = Plan { lines: 3, pings: 520, ..Plan::default() };
    let soundings = (0..plan.lines).flat_map(|index| {
        let mut line = Vec::new();
        plan.line(index, &mut line).unwrap();
        process(&line, &corrections_of(&plan)).soundings.into_iter().map(|(.., sounding)| sounding)
    });
    let (soundings, corner): (Vec<_>, _) =
        (soundings.collect(), [ORIGIN[0] as i64 + 1, -ORIGIN[1] as i64 - 104]);
    let [cube, mean] =
        [Gridding::Cube, Gridding::Mean].map(|gridding| grid(&soundings, gridding, 1.0, corner));
    let misses = |cells: &[Option<Cell>]| -> Vec<f64> {
        let truth = |index: usize| {
            seabed(
                (corner[0] + (index % TILE) as i64) as f64 + 0.5,
                -(corner[1] + (index / TILE) as i64) as f64 - 0.5,
            )
        };
        cells
            .iter()
            .enumerate()
            .filter_map(|(index, cell)| Some(f64::from(cell.as_ref()?.depth) - truth(index)))
            .collect()
    };
    assert!(misses(&cube).len() > TILE * TILE * 98 / 100);
    assert!(rms(misses(&cube)) < 0.015 && largest(misses(&cube)) < 0.15, "{}", largest(misses(&cube)));
    assert!(largest(misses(&mean)) > 0.3 && rms(misses(&mean)) < 0.15);

    // The same cells, in a tile that lies elsewhere.
    let shifted = grid(&soundings, Gridding::Cube, 1.0, [corner[0], corner[1] + 37]);
    assert!(shifted[..(TILE - 37) * TILE] == cube[37 * TILE..]);
}

#[test]
fn a_coarse_cell_takes_a_sounding_in_its_corner() {
    let sounding = Sounding {
        beam: 0,
        easting: 0.1,
        northing: -0.1,
        depth: 5.0,
        vertical_variance: 0.01,
        horizontal_variance: 0.01,
    };
    assert_eq!(grid(&[sounding], Gridding::Cube, 10.0, [0, 0])[0].map(|cell| cell.depth), Some(5.0));
}

#[test]
fn a_line_is_finished_once_it_stops_changing() {
    let (folder, start) = (tempfile::tempdir().unwrap(), Instant::now());
    let mut watcher = Watcher::new(folder.path(), Duration::from_secs(5));
    let mut finished_at = |seconds| watcher.finished(start + Duration::from_secs(seconds)).len();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    ["a.XTF", ".hidden.all", "notes.txt"].into_iter().for_each(|name| write(name, "1"));
    assert_eq!([0, 4].map(&mut finished_at), [0, 0]);
    write("a.XTF", "12");
    assert_eq!([5, 9, 10, 20].map(&mut finished_at), [0, 0, 1, 0]);
    write("a.XTF", "123");
    assert_eq!([21, 26].map(&mut finished_at), [0, 1]);
}
