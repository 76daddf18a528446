//! Damaged and mismatched inputs give errors, and never a panic or a partial output.

use std::fs;

use fastrand::Rng;
use oarsman_ccd::combine::{Kind, Method};
use oarsman_ccd::generate::Settings;
use oarsman_ccd::geometry::Instrument;
use oarsman_ccd::sky::{Band, Catalogue};

use crate::support::{Folder, SMALL};

const TINY: Settings = Settings { size: 128, stars: 8, ..SMALL };

/// Changes a few of the bytes that are digits or signs, since those are the ones that steer a reader.
fn mutated(original: &[u8], is_text: impl Fn(usize) -> bool, random: &mut Rng) -> Vec<u8> {
    let places: Vec<_> = (0..original.len())
        .filter(|&at| is_text(at) && b"0123456789-.,:'[".contains(&original[at]))
        .collect();
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, word) = (
            places[random.usize(..places.len())],
            ["0", "1", "9", "-", "99999", "1E300", "'", "\u{e9}"][random.usize(..8)],
        );
        let start = (at + 1).saturating_sub(word.len());
        bytes[start..start + word.len()].copy_from_slice(word.as_bytes());
    }
    bytes
}

fn in_headers(file: &[u8]) -> impl Fn(usize) -> bool {
    let is_text: Vec<_> =
        file.chunks(2880).map(|block| block.iter().all(|byte| (b' '..=b'~').contains(byte))).collect();
    move |at| is_text[at / 2880]
}

#[test]
fn mutated_frames_never_panic() {
    let (night, mut random) = (Folder::with_night(TINY), Rng::with_seed(1));
    let (original, mut settings) =
        (fs::read(night.path("sky-1.fits")).unwrap(), night.settings(night.calibration("")));
    settings.pointing.search = 1.0;
    let failures = (0..300).filter(|_| {
        fs::write(night.path("bad.fits"), mutated(&original, in_headers(&original), &mut random)).unwrap();
        night.reduce("bad", &settings).is_err()
    });
    assert!((30..270).contains(&failures.count()));
}

#[test]
fn mutated_catalogues_and_instruments_never_panic() {
    let (night, mut random) = (Folder::with_night(SMALL), Rng::with_seed(2));
    let table =
        fs::read(night.reduce("sky-1", &night.settings(night.calibration(""))).unwrap().output).unwrap();
    let night = Folder::with_night(TINY);
    let start_of = |kind: &[u8]| table.windows(kind.len()).position(|it| it == kind).unwrap();
    let table = [&table[..start_of(b"XTENSION")], &table[start_of(b"XTENSION= 'BINTABLE'")..]].concat();
    let (text, mut refused) = (fs::read(night.path("stars.csv")).unwrap(), 0);
    let instrument = b"crosstalk = [[0, 0.001], [0.001, 0]]\nbad = ['[10:12,1:128]']\n[detectors.CCD1]\ngain = [1.5, 1.4]\n\
        [[amplifiers]]\ndata = '[1:64,1:128]'\nplace = '[1:64,1:128]'\n\
        [[amplifiers]]\ndata = '[192:129,1:128]'\noverscan = '[97:128,1:128]'\nplace = '[128:65,1:128]'\n";
    let mut settings = night.settings(night.calibration(""));
    settings.catalogue = None;
    for _ in 0..200 {
        for bytes in [mutated(&table, in_headers(&table), &mut random), mutated(&text, |_| true, &mut random)]
        {
            fs::write(night.path("bad"), bytes).unwrap();
            refused += usize::from(Catalogue::read(&night.path("bad"), &Band::default()).is_err());
        }
        fs::write(night.path("bad"), mutated(instrument, |_| true, &mut random)).unwrap();
        settings.calibration.camera.instrument = Instrument::load(&night.path("bad")).ok();
        drop(night.reduce("sky-1", &settings));
    }
    assert!((50..380).contains(&refused), "{refused}");
}

#[test]
fn a_file_cut_anywhere_is_named_and_leaves_nothing() {
    let night = Folder::with_night(Settings { detectors: 3, ..TINY });
    let (whole, settings) =
        (fs::read(night.path("sky-1.fits")).unwrap(), night.settings(night.calibration("")));
    let unit = (whole.len() - 2880) / 3;
    for length in [100, 2880, 3000, 20_000, 2880 + 2 * unit, whole.len() - 2880] {
        fs::write(night.path("cut.fits"), &whole[..length]).unwrap();
        let message = night.reduce("cut", &settings).unwrap_err().message;
        assert!(message.contains("cut.fits: the file is truncated"), "{length}: {message}");
    }
    assert_eq!(night.path("out").read_dir().unwrap().count(), 0);
}

#[test]
fn a_master_leaves_out_the_frames_that_do_not_belong() {
    let night = Folder::with_night(Settings { calibrations: 3, ..TINY });
    let other = Folder::with_night(Settings { calibrations: 1, size: 256, ..TINY });
    fs::copy(other.path("bias-1.fits"), night.path("bias-large.fits")).unwrap();
    fs::copy(night.path("dark-1.fits"), night.path("bias-long.fits")).unwrap();
    let combine = || night.combine("bias-", Kind::Bias, Method::Median, Default::default());
    let left_out = combine().unwrap();
    assert!(
        left_out.len() == 2 && left_out[0].contains("bias-long.fits: it was exposed for 300 s"),
        "{left_out:?}"
    );
    assert!(left_out[1].contains("bias-large.fits has the size 256 x 256"), "{left_out:?}");
    ["bias-1.fits", "bias-2.fits"].iter().for_each(|name| fs::remove_file(night.path(name)).unwrap());
    assert!(combine().unwrap_err().help.unwrap().contains("a master for each set"));
}
