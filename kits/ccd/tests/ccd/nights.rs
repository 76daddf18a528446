//! What the generator put in comes out again.

use oarsman_ccd::Calibration;
use oarsman_ccd::combine::{Kind, Method};
use oarsman_ccd::fits::FitsFile;
use oarsman_ccd::generate::{FRINGE, SKY, Settings, ZERO_POINT};

use crate::support::{Folder, SMALL, assert_near};

/// The noise of the generated sky.
const NOISE: f32 = 23.6;

#[test]
fn the_sky_the_stars_and_the_zero_point_come_back() {
    let night = Folder::with_night(SMALL);
    let summary = night.reduce("sky-1", &night.settings(night.calibration("true-"))).unwrap();
    assert!(summary.solved && summary.warnings.is_empty(), "{summary:?}");
    assert_near(summary.sky, SKY, 1.0);
    assert_near(summary.noise, NOISE, 0.7);
    assert_near(summary.zero_point, ZERO_POINT as f32, 0.01);
    assert_near(summary.fwhm, 4.2, 0.3);
    assert_near(summary.residual, 0.0, 0.025);
    assert!(summary.matches > Some(135) && summary.sources < Some(190), "{summary:?}");
    let dead = night.pixels("out/sky-1.fits").iter().filter(|pixel| pixel.is_nan()).count();
    assert_eq!(dead, 2 * (SMALL.size / 2 - 1));
}

#[test]
fn crosstalk_and_non_linearity_are_undone() {
    let night = Folder::with_night(Settings { calibrations: 1, detectors: 1, ..SMALL });
    let mut settings = night.settings(night.calibration("true-"));
    settings.catalogue = None;
    // Crosstalk adds 22 to this level, and non-linearity 110.
    assert_near(night.reduce("flat-1", &settings).unwrap().sky, 22_000.0, 4.0);
    settings.calibration.camera.instrument = None;
    assert_near(night.reduce("flat-1", &settings).unwrap().sky, 22_130.0, 15.0);
}

#[test]
fn combined_masters_approach_the_true_ones() {
    for method in [Method::Median, Method::Clipped] {
        let night = Folder::with_night(Settings { calibrations: 7, size: 256, ..SMALL });
        for (kind, tolerance) in [(Kind::Bias, 2.0), (Kind::Dark, 3.5), (Kind::Flat, 0.004)] {
            let name = kind.name();
            assert!(
                night.combine(&format!("{name}-"), kind, method, night.calibration("")).unwrap().is_empty()
            );
            let [ours, truth] = ["", "true-"].map(|start| night.pixels(&format!("{start}{name}.fits")));
            let factor =
                if kind == Kind::Flat { truth.iter().sum::<f32>() / ours.iter().sum::<f32>() } else { 1.0 };
            let squares: f32 =
                ours.iter().zip(&truth).map(|(ours, truth)| (ours * factor - truth).powi(2)).sum();
            assert_near(Some((squares / ours.len() as f32).sqrt()), 0.0, tolerance);
        }
    }
}

#[test]
fn gains_give_electrons_if_the_flat_has_them_too() {
    let night = Folder::with_night(Settings { calibrations: 3, detectors: 1, ..SMALL });
    let with_gain = |gain| Calibration { gain, ..night.calibration("true-") };
    let settings = night.settings(Calibration { flat: Some(night.path("flat.fits")), ..with_gain(true) });
    night
        .combine("flat-", Kind::Flat, Method::Median, Calibration { flat: None, ..with_gain(false) })
        .unwrap();
    assert!(night.reduce("sky-1", &settings).unwrap_err().message.contains("made without --gain"));
    night
        .combine("flat-", Kind::Flat, Method::Median, Calibration { flat: None, ..with_gain(true) })
        .unwrap();
    let summary = night.reduce("sky-1", &settings).unwrap();
    assert_near(summary.sky, 1.5 * SKY, 10.0);
    assert_near(summary.noise, 1.5 * NOISE, 1.5);
}

#[test]
fn a_template_from_dithered_frames_removes_the_fringes() {
    let night = Folder::with_night(Settings { frames: 15, fringes: true, stars: 30, ..SMALL });
    let mut settings = night.settings(night.calibration("true-"));
    let fringed = NOISE.hypot(SKY * FRINGE / 2f32.sqrt());
    assert_near(night.reduce("sky-2", &settings).unwrap().noise, fringed, 1.0);
    night.combine("sky-", Kind::Fringe, Method::Median, night.calibration("true-")).unwrap();
    (settings.calibration.fringe, settings.subtract_sky) = (Some(night.path("fringe.fits")), true);
    let summary = night.reduce("sky-2", &settings).unwrap();
    assert_near(summary.fringe_scale, SKY, 0.05 * SKY);
    // The frame is one of the template's own, which takes a little of its noise along.
    assert_near(summary.noise, 0.95 * NOISE, 0.8);
    let negative = night.pixels("out/sky-2.fits").iter().filter(|&&pixel| pixel < 0.0).count();
    assert_near(Some(negative as f32 / summary.pixels as f32), 0.5, 0.05);
}

#[test]
fn odi_cells_are_assembled_and_solved_from_the_pointing() {
    let night = Folder::with_night(Settings { odi: true, size: 2048, stars: 400, ..SMALL });
    let summary = night.reduce("sky-1", &night.settings(night.calibration("true-"))).unwrap();
    assert!(summary.solved && summary.detectors == 2 && summary.matches > Some(650), "{summary:?}");
    assert_near(summary.zero_point, ZERO_POINT as f32, 0.01);
    let live = night.pixels("out/sky_1.fits").iter().filter(|pixel| pixel.is_finite()).count();
    // One cell guides, and a column is dead.
    assert_near(Some(live as f32), (2 * 63 * 240 * 247) as f32, 2100.0);
}

#[test]
fn unrelated_stars_never_give_a_solution() {
    let night = Folder::with_night(SMALL);
    for (seed, stars) in [(2, 3), (3, 10), (4, 80), (5, 1000)] {
        let other = Folder::with_night(Settings { seed, stars, frames: 0, masters: false, ..SMALL });
        let summary = night.reduce("sky-1", &other.settings(night.calibration("true-"))).unwrap();
        assert!(
            !summary.solved && summary.warnings[0].starts_with("no astrometric solution:"),
            "{summary:?}"
        );
        let output = FitsFile::open(&summary.output).unwrap();
        assert!(output.hdus.iter().all(|hdu| hdu.header.get("CRVAL1").is_none()));
    }
}
