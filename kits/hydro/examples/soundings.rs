//! Takes the lines of a generated survey from raw bytes through uncertainty, on one thread and with no grid.
//! Its arguments are the lines, and it prints how many soundings they gave.

use std::hint::black_box;
use std::path::PathBuf;

use oarsman_hydro::generate::{self, CAST, TIDE, VESSEL};
use oarsman_hydro::{Cast, Corrections, Result, SonarFile, Tide, TideOptions, Vessel, process_line};

fn main() -> Result<()> {
    let mut soundings = 0;
    for line in std::env::args_os().skip(1).map(PathBuf::from) {
        let corrections = Corrections {
            casts: Cast::read_all(&line.with_file_name(CAST))?,
            tide: Some(Tide::read(&line.with_file_name(TIDE), TideOptions::default())?),
            vessel: Vessel::read(&line.with_file_name(VESSEL))?,
            ..Corrections::default()
        };
        let report = process_line(SonarFile::open(&line)?, generate::zone(), &corrections, |swath| {
            black_box(swath.soundings);
            Ok(())
        })?;
        soundings += report.tally.soundings;
    }
    println!("{soundings}");
    Ok(())
}
