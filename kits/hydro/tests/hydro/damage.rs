//! Lines that are cut off, damaged or not lines at all.

use oarsman_hydro::generate::{self, Plan, Sonar};
use oarsman_hydro::{Corrections, Loss, Method, estimate};

use crate::support::{
    SONARS, corrections_of, line_of, process, process_in, reference_folder, small_plan, xtf_packets,
};

#[test]
fn a_line_that_is_cut_off_keeps_its_whole_pings() {
    for sonar in SONARS {
        let plan = small_plan(sonar);
        let line = line_of(&plan);
        let processed = process(&line[..line.len() * 3 / 4 / 64 * 64 + 21], &corrections_of(&plan));
        assert!((27..=31).contains(&processed.report.tally.pings_used), "{sonar:?}: {:?}", processed.report);
        assert!(processed.report.warnings[0].contains("cut off") && processed.worst_miss() < 0.015);
    }
}

#[test]
fn reading_goes_on_after_damage() {
    let plan = small_plan(Sonar::Qps);
    let line = line_of(&plan);
    let (pings, corrections) = (xtf_packets(&line, 28), corrections_of(&plan));
    let mut overwritten = line.clone();
    overwritten[pings[10]..][..100].fill(0xFF);
    let shortened = [&line[..pings[10] + 1000], &line[pings[10] + 2304..]].concat();
    for (damaged, damaged_bytes, pings) in [(overwritten, 2304, 0), (shortened, 1000, 1)] {
        let processed = process(&damaged, &corrections);
        assert_eq!(processed.report.loss, Loss { damaged_bytes, cut_off_bytes: 0, pings });
        assert!(processed.report.tally.pings_used == 39 && processed.worst_miss() < 0.003);
    }
}

#[test]
fn a_wrong_checksum_never_moves_a_sounding() {
    let plan = small_plan(Sonar::All);
    let mut line = line_of(&plan);
    (3000..line.len()).step_by(5003).for_each(|at| line[at] ^= 0x40);
    let processed = process(&line, &corrections_of(&plan));
    assert!(processed.report.tally.pings_unused["damaged"] > 0 && processed.worst_miss() < 0.015);
}

#[test]
fn a_wild_fix_costs_only_the_pings_beside_it() {
    let plan = small_plan(Sonar::Qps);
    let mut line = line_of(&plan);
    let fix = xtf_packets(&line, 107)[20];
    line[fix + 23..][..8].copy_from_slice(&44f64.to_le_bytes());
    let processed = process(&line, &corrections_of(&plan));
    assert!(
        processed.report.tally.pings_unused["no position at that time"] <= 2
            && processed.worst_miss() < 0.003
    );
}

#[test]
fn an_unsupported_payload_is_named() {
    let plan = small_plan(Sonar::Reson);
    let mut line = line_of(&plan);
    let pings = xtf_packets(&line, 61);
    line[pings[0] + 2] = 73;
    line[pings[1] + 256 + 32..][..4].copy_from_slice(&7006u32.to_le_bytes());
    let unused = process(&line, &corrections_of(&plan)).report.tally.pings_unused;
    let causes: Vec<_> = unused.keys().collect();
    assert!(causes[0].contains("Reson record 7006") && causes[1].contains("EdgeTech 4600"), "{causes:?}");
}

#[test]
fn other_files_are_refused() {
    let json = format!("{{{}}}", "\"a\": 1, ".repeat(300));
    for (bytes, cause) in
        [(&b""[..], "empty"), (b"\x1f\x8b\x08", "gzip"), (json.as_bytes(), "none of the known")]
    {
        assert!(estimate(bytes, Method::Adaptive, 0).unwrap_err().message.contains(cause));
    }
}

fn mutate_and_process(line: &[u8], corrections: &Corrections, rounds: usize) {
    let mut random = fastrand::Rng::with_seed(line.len() as u64);
    for _ in 0..rounds {
        let mut line = line[..random.usize(line.len() / 2..2 * line.len()).min(line.len())].to_vec();
        for _ in 0..random.usize(1..40) {
            let at = random.usize(..line.len() - 4);
            let extreme = [0, 0xFF, 0x7F, random.u8(..)][random.usize(..4)];
            line[at..at + random.usize(1..=4)].fill(extreme);
        }
        let method = [Method::Adaptive, Method::RandomPlaces, Method::FirstPings(3)][random.usize(..3)];
        assert!(estimate(&line[..], method, 0).map_or(0, |it| it.packets) < line.len() as u64);
        let zone = oarsman_hydro::zone_of(&line[..], u64::MAX).unwrap_or(generate::zone());
        let Ok(processed) = process_in(zone, &line, corrections) else { continue };
        let tally = &processed.report.tally;
        assert_eq!(tally.pings, tally.pings_used + tally.pings_unused.values().sum::<u64>());
        for (.., it) in processed.soundings {
            let values = [it.easting, it.northing, it.depth, it.vertical_variance, it.horizontal_variance];
            assert!(values.iter().all(|&value| (value as f32).is_finite()), "{it:?}");
        }
    }
}

#[test]
fn mutated_lines_never_panic() {
    for sonar in SONARS {
        let plan = Plan { pings: 3, beams: 8, ..small_plan(sonar) };
        let mut corrections = Corrections { tide: None, ..corrections_of(&plan) };
        corrections.casts = oarsman_hydro::Cast::parse_all("0 1510\n9 1505\n40 1486").unwrap();
        mutate_and_process(&line_of(&plan), &corrections, 700);
        mutate_and_process(&line_of(&plan), &Corrections::default(), 60);
    }
}

#[test]
fn mutated_real_lines_never_panic() {
    let Some(data) = reference_folder() else { return };
    for name in ["xtf/r2sonic2026_qinsy.xtf", "all/em2040_dualrx_57m.all", "kmall/sample_a.kmall"] {
        mutate_and_process(&std::fs::read(data.join(name)).unwrap()[..100_000], &Corrections::default(), 30);
    }
}
