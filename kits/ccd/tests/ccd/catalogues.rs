//! Reference catalogues as people save them, and the choice of a magnitude.

use oarsman_ccd::sky::{Band, Catalogue, declination, right_ascension};

use crate::support::{Folder, SMALL, assert_near};

#[test]
fn angles_are_read_in_their_usual_spellings() {
    for text in ["157.5", "157,5", "10:30:00", "10 30 00.0", "10h30m"] {
        assert_eq!(right_ascension(text), Some(157.5), "{text}");
    }
    assert_eq!(
        ["-00:30:00", "−0.5", "91", "1:70:00", "north"].map(declination),
        [Some(-0.5), Some(-0.5), None, None, None]
    );
}

#[test]
fn any_spelling_of_a_catalogue_gives_the_same_zero_point() {
    let night = Folder::with_night(SMALL);
    let clean = std::fs::read_to_string(night.path("stars.csv")).unwrap();
    let mut settings = night.settings(night.calibration("true-"));
    let expected = night.reduce("sky-1", &settings).unwrap().zero_point.unwrap();
    let mut zero_point = |text: String, band: Band| {
        std::fs::write(night.path("other.csv"), text).unwrap();
        (settings.catalogue, settings.band) =
            (Some(Catalogue::read(&night.path("other.csv"), &band).unwrap()), band);
        night.reduce("sky-1", &settings).unwrap().zero_point
    };
    let european = format!(
        "\u{feff}My stars\r\n\r\n{}",
        clean.replace(',', ";").replace('.', ",").replace('\n', "\r\n")
    );
    assert_eq!(zero_point(european, Band::default()), Some(expected));
    assert_eq!(
        zero_point(clean.replace("ra,dec,r", "RA_ICRS,DE_ICRS,rmag"), Band::default()),
        Some(expected)
    );
    // Cousins R is not Sloan r.
    assert_eq!(zero_point(clean.replace("ra,dec,r", "ra,dec,R"), Band::default()), None);

    let with_colour = clean.replace('\n', ",15.5,15\n").replace("r,15.5,15", "own,g,i");
    let band =
        Band { name: Some("own".into()), colour: Some(["g".into(), "i".into()]), terms: vec![0.1, 0.4] };
    assert_near(zero_point(with_colour, band), expected + 0.3, 1e-4);
}

#[test]
fn a_wrong_catalogue_is_refused_with_its_cause() {
    let folder = Folder::empty();
    for (text, cause) in [
        ("x,y\n1,2\n", "no columns `ra` and `dec`"),
        ("ra,dec\n", "has no stars"),
        ("ra,dec\n1,2\n3,95\n", "star 2 has `95` for dec"),
        ("ra,dec,V\n1,2,bright\n", "star 1 has `bright` for V"),
    ] {
        std::fs::write(folder.path("stars.csv"), text).unwrap();
        let message = Catalogue::read(&folder.path("stars.csv"), &Band::default()).unwrap_err().message;
        assert!(message.contains("stars.csv") && message.contains(cause), "{message}");
    }
}
