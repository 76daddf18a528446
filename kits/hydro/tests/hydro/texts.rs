//! Profiles, tides and vessel files, as people save them.

use oarsman_hydro::generate::Sonar;
use oarsman_hydro::{Cast, FOOT, Tide, TideOptions, Vessel};

use crate::support::small_plan;

/// 2024-06-13 10:03 UTC.
const TIME: f64 = 1_718_272_980.0;

fn level(text: &str, options: TideOptions) -> Result<f64, String> {
    let tide = Tide::parse(text, options).map_err(|error| error.message)?;
    Ok((tide.at(TIME).unwrap() * 1e6).round() / 1e6)
}

#[test]
fn tides_have_many_spellings() {
    for text in [
        "--------\n2024/06/13 10:00 -0.5\n2024/06/13 10:06:00   1.5\n",
        "2024/06/13 10:00 -0,5 0,1\n2024/06/13 10:06 1,5 0,1\n",
        "Date Time, Water Level, Sigma, O or I\n2024-06-13 10:00,-0.5,0.01,0\n2024-06-13 10:03,,,\n2024-06-13 10:06,1.5,0.01,0",
        "Pier 4, exported 2024-06-14 08:00\n\nDate;Time;Level\n13.06.2024;10:06;1,5\n;;\n13.06.2024;10:00;-0,5\n",
        "sigma,LEVEL,time\n9,-0.5,2024-06-13T10:00:00Z\n9,1.5,2024-06-13T12:06:00+02:00\n",
        "time\theight (cm)\n6/13/2024 10:00 AM\t-50\n6/13/2024 10:06 AM\t150\n",
        "Date,Time (GMT),Predicted (m),Preliminary (m),Verified (m)\n2024/06/13,10:00,9,-0.5,-\n2024/06/13,10:06,9,1.5,-\n",
        "\"time\",\"level\"\n\"13 Jun 2024 10:00\",\"-0,5\"\n\"13 Jun 2024 10:06\",\"1,5\"\n",
    ] {
        assert_eq!(level(text, TideOptions::default()), Ok(0.5), "{text}");
    }
    let local = "Time (LST),Verified (ft)\n2024-06-13 02:00,0\n2024-06-13 02:06,2\n";
    assert_eq!(level(local, TideOptions { unit: None, utc_offset: Some(-8.0) }), Ok(FOOT));
}

#[test]
fn an_ambiguous_tide_is_refused() {
    for (text, cause) in [
        ("01/06/2024 10:00,1\n01/06/2024 10:06,1", "day or the month first"),
        ("time,level\n2024-06-13 10:00,1,5", "decimal comma"),
        ("2024-06-13 10:00,1,5", "which column"),
        ("Time (LST/LDT),level\n2024-06-13 10:00,1", "local"),
        ("2024-06-13 10:00,1\n2024-06-13 10:06,-99.999", "line 2"),
        ("2024-06-13 10:00,1\n2024-06-13 10:00,2", "two levels"),
        ("2024-06-13 10:00,1\n2024-06-13 10:0x,2", "line 2"),
        ("time,level\n", "no tide readings"),
    ] {
        let message = level(text, TideOptions::default()).unwrap_err();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn profiles_have_many_spellings() {
    for text in [
        "[SVP_VERSION_2]\n2024.svp\nSection 2024-165 10:00:00 43:04:00 -67:17:00 by the pier\n0.5\t1500.5 \n9 1490\n",
        "( SoundVelocity  1.0 0 202406131000 43.0 -67.0 -1 0 0 P 0002 )\n0.50 1500.50\n9.00 1490.00\n",
        "Cast 3\ndepth;speed\n9;1490\n;\n0,5;1500,5\n",
        "Sound speed,Depth\n1500.5,0.5\n1490,9\n",
        "depth,speed\n0.5,1500\n0.5,1501\n9, 1490\n",
    ] {
        assert_eq!(Cast::parse_all(text).unwrap()[0].points(), [(0.5, 1500.5), (9.0, 1490.0)], "{text}");
    }
    let two = Cast::parse_all("Section 2024-165 10:03:00\n0 1500\nSection 2024-165 11:03\n0 1501").unwrap();
    assert_eq!([two[0].time, two[1].time], [Some(TIME), Some(TIME + 3600.0)]);
}

#[test]
fn a_wrong_profile_is_refused() {
    for (text, cause) in [
        ("0 4921\n", "line 1"),
        ("0 1500\n5 15", "line 2"),
        ("0 1500\n5\n", "line 2"),
        ("depth (ft),speed\n0,1500", "feet"),
        ("( SoundVelocity 1.0 0 20240613100000 0 0 P 3 )\n0 1500", "announces 3"),
        ("", "no sound-speed profile"),
    ] {
        assert!(Cast::parse_all(text).unwrap_err().message.contains(cause), "{text}");
    }
}

#[test]
fn utf_16_and_any_line_end_are_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        "\u{feff}0 1500\r\n5 1501\r9 1502".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    assert_eq!(Cast::read_all(file.path()).unwrap()[0].points().len(), 3);
}

#[test]
fn vessel_files_are_checked() {
    assert!(Vessel::parse(include_str!("../../../../examples/hydro/vessel.toml")).unwrap().moves_soundings());
    for (text, cause) in [
        ("waterlin = 1", "waterlin"),
        ("latency = nan", "NaN"),
        ("uncertainty.roll = -1", "uncertainty.roll"),
    ] {
        assert!(Vessel::parse(text).unwrap_err().message.contains(cause), "{text}");
    }
}

#[test]
fn mutated_texts_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let [cast, tide, vessel, _] = small_plan(Sonar::Qps).companions().map(|(_, text)| text);
    let table = "Date,Time,Level (m)\n13 Jun 2024,10:00 AM,1.5\n13 Jun 2024,10:06 AM,\"1,5\"\n";
    let letters: Vec<char> = "0123456789:;,.-/ \t\n\"TZé−()#e".chars().collect();
    let mut accepted = 0;
    for text in [&cast[..200], &tide, &vessel, table].into_iter().cycle().take(2000) {
        let mut text: Vec<char> = text.chars().collect();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..text.len());
            text.splice(
                at..at + random.usize(..2),
                random.bool().then(|| letters[random.usize(..letters.len())]),
            );
        }
        let text = String::from_iter(text);
        let tide = Tide::parse(&text, TideOptions::default());
        accepted += usize::from(Cast::parse_all(&text).is_ok() | tide.is_ok() | Vessel::parse(&text).is_ok());
    }
    assert!((100..1900).contains(&accepted), "{accepted}");
}
