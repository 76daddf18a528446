//! `oarsman hydro`, on generated surveys.

use std::fs;
use std::io::Read;

use oarsman_hydro::generate::seabed;
use rustix::process::Signal;
use serde_json::Value;
use tiff::decoder::Decoder;
use tiff::tags::Tag;

use crate::cluster::harness::Cluster;
use crate::support::{Sandbox, wait_until};

const LINES: [&str; 3] = ["in/line_0001.xtf", "in/line_0002.xtf", "in/line_0003.xtf"];
const CORRECTIONS: &str = "--svp in/cast.svp --tide in/tide.tid --vessel in/vessel.toml --resolution 1";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn generate(sandbox: &Sandbox) {
    sandbox.ok(&words("hydro generate in --lines 3 --pings 600 --beams 96"));
}

fn process(sandbox: &Sandbox, lines: &[&str], options: &str) -> Value {
    sandbox
        .json(&words(&format!("hydro process {} {CORRECTIONS} --json {options}", lines.join(" "))))
        .remove(0)
}

/// The easting, northing and depth of each cell that has one, placed by the file's own tags.
fn depths(sandbox: &Sandbox, folder: &str) -> Vec<[f64; 3]> {
    let bytes = fs::read(sandbox.path(folder).join("depth.tif")).unwrap();
    let mut tiff = Decoder::new(std::io::Cursor::new(&bytes)).unwrap();
    let [scale, tie] =
        [Tag::ModelPixelScaleTag, Tag::ModelTiepointTag].map(|tag| tiff.get_tag_f64_vec(tag).unwrap());
    assert!(tiff.get_tag_u16_vec(Tag::GeoKeyDirectoryTag).unwrap().ends_with(&[3072, 0, 1, 32_619]));
    let ((columns, rows), (side, _)) = (tiff.dimensions().unwrap(), tiff.chunk_dimensions());
    let (offsets, across) = (tiff.get_tag_u64_vec(Tag::TileOffsets).unwrap(), columns.div_ceil(side));
    let mut cells = Vec::new();
    for (tile, &offset) in (0..).zip(&offsets[..offsets.len() / 4]) {
        let mut values = Vec::new();
        flate2::read::ZlibDecoder::new(&bytes[offset as usize..]).read_to_end(&mut values).unwrap();
        for (index, &value) in (0..).zip(values.as_chunks().0) {
            let (column, row) = (tile % across * side + index % side, tile / across * side + index / side);
            let [east, south] = [column, row].map(|cell| (f64::from(cell) + 0.5) * scale[0]);
            if column < columns && row < rows && !f32::from_le_bytes(value).is_nan() {
                cells.push([tie[3] + east, tie[4] - south, f32::from_le_bytes(value).into()]);
            }
        }
    }
    cells.sort_by(|one, other| one.partial_cmp(other).unwrap());
    cells
}

#[test]
fn a_survey_gives_its_seabed_whoever_does_the_work() {
    let cluster = Cluster::serving(&[]);
    generate(&cluster);
    let summary = process(&cluster, &LINES, "--out one -j 1 --soundings");
    assert_eq!([&summary["pings"], &summary["pings_used"], &summary["soundings"]], [1800, 1800, 1800 * 96]);
    assert_eq!(summary, serde_json::from_str::<Value>(&cluster.read("one/summary.json")).unwrap());
    let cells = depths(&cluster, "one");
    let close =
        cells.iter().filter(|[east, north, depth]| (depth - seabed(*east, *north)).abs() < 0.08).count();
    assert!(
        summary["grid"]["cells"] == cells.len() && cells.len() > 22_000 && close > cells.len() * 99 / 100
    );
    assert_eq!(cluster.read("one/soundings/line_0002.csv").lines().count(), 1 + 600 * 96);
    assert_eq!(fs::read_dir(cluster.path("one")).unwrap().count(), 4);

    let _workers = ["a", "b"].map(|name| cluster.worker(name, &["-j", "2"]));
    process(&cluster, &[LINES[2], LINES[0], LINES[1], "./in/line_0001.xtf"], "--out many --cluster");
    for file in ["depth.tif", "depth.png"] {
        let [one, many] = ["one", "many"].map(|folder| fs::read(cluster.path(folder).join(file)).unwrap());
        assert!(one == many, "{file}");
    }
}

#[test]
fn bad_lines_are_named_and_stop_no_other() {
    let sandbox = Sandbox::new();
    generate(&sandbox);
    let line = fs::read(sandbox.path(LINES[1])).unwrap();
    sandbox.write("cut.xtf", &line[..line.len() / 2 + 7]);
    sandbox.write("header.xtf", &line[..1024]);
    sandbox.write("notes.xtf", "not a line");
    let files = format!("{} cut.xtf header.xtf notes.xtf gone.xtf", LINES[0]);
    for call in [format!("hydro estimate --exact --json {files}"), format!("hydro process --out out {files}")]
    {
        let finished = sandbox.call(&words(&call));
        assert_eq!(finished.code, Some(1), "{finished:?}");
        for message in [
            "cut.xtf: the file is cut off",
            "warning: header.xtf",
            "notes.xtf: it is in none",
            "gone.xtf: it cannot",
        ] {
            assert!(finished.stderr.contains(message), "{message}: {finished:?}");
        }
    }
    let summary: Value = serde_json::from_str(&sandbox.read("out/summary.json")).unwrap();
    assert!((895..905).contains(&summary["pings_used"].as_u64().unwrap()));
}

#[test]
fn a_wrong_call_leaves_no_grid() {
    let sandbox = Sandbox::new();
    generate(&sandbox);
    sandbox.write("short.tid", "2024/06/01 09:54 1.0\n2024/06/01 10:06 1.1\n");
    fs::create_dir(sandbox.path("out")).unwrap();
    sandbox.write("out/summary.json", "0 1500");
    for (options, message) in [
        ("--tide short.tid", "the tide does not cover"),
        ("--svp in/tide.tid", "in/tide.tid: it holds no sound-speed profile"),
        ("--svp out/summary.json", "is an input"),
        ("--utm-zone 50N", "too far from UTM zone 50N"),
    ] {
        let finished =
            sandbox.call(&words(&format!("hydro process {} --out out {options}", LINES.join(" "))));
        assert!(finished.code == Some(2) && finished.stderr.contains(message), "{finished:?}");
        assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
    }
    assert!(sandbox.call(&words("hydro generate in")).stderr.contains("exists already"));
}

#[test]
fn runs_are_scheduled_by_pings_and_not_by_size() {
    let sandbox = Sandbox::new();
    sandbox.ok(&words("hydro generate wide --lines 1 --pings 20 --beams 1024 --format kmall"));
    sandbox.ok(&words("hydro generate long --lines 1 --pings 300 --beams 8 --format all"));
    let files = "wide/line_0001.kmall long/line_0001.all";
    let estimates = sandbox.json(&words(&format!("hydro estimate --json {files}")));
    assert!(
        estimates[0]["packets"] == 20
            && estimates[1]["packets"] == 300
            && estimates[1]["file"] == "long/line_0001.all"
    );
    assert!(
        sandbox
            .ok(&words(&format!("run -j 1 --policy ljf --cost pings echo ::: {files}")))
            .starts_with("long")
    );
}

#[test]
fn watching_ends_with_the_same_depths_as_one_call() {
    let sandbox = Sandbox::new();
    generate(&sandbox);
    process(&sandbox, &LINES, "--out whole");
    let tide = sandbox.read("in/tide.tid");
    sandbox.write("in/tide.tid", tide.lines().take(6).collect::<Vec<_>>().join("\n"));
    fs::create_dir(sandbox.path("sonar")).unwrap();
    let call = format!("hydro process --watch sonar --out live --settle 0.1 --json {CORRECTIONS}");
    let mut watching = sandbox.start("watch", sandbox.command(&words(&call)));
    let await_pings = |least: u64| {
        let pings =
            || serde_json::from_str::<Value>(&sandbox.read("live/summary.json")).ok()?["pings"].as_u64();
        wait_until(&format!("the grid has {least} pings"), || pings() >= Some(least));
    };
    let line = |index: usize| fs::read(sandbox.path(LINES[index])).unwrap();
    // The sonar pauses in mid-line.
    sandbox.write("sonar/b.xtf", &line(1)[..200_000]);
    await_pings(1);
    sandbox.write("sonar/b.xtf", line(1));
    sandbox.write("sonar/a.xtf", line(0));
    await_pings(1200);
    sandbox.write("sonar/c.xtf", line(2));
    wait_until("the last line waits", || sandbox.read("watch.err").contains("waiting for the tide"));
    sandbox.write("in/tide.tid", tide);
    await_pings(1800);
    assert!(sandbox.call(&words(&call)).stderr.contains("another survey"));
    watching.signal(Signal::INT);
    assert_eq!(watching.exit_code(), Some(130));
    assert!(!sandbox.path("live/.oarsman-scratch").exists());
    let live = depths(&sandbox, "live");
    assert!(
        depths(&sandbox, "whole")
            .iter()
            .all(|cell| live.binary_search_by(|it| it.partial_cmp(cell).unwrap()).is_ok())
    );
}
