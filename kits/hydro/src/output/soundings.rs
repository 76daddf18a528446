//! A line's soundings as CSV.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::Swath;
use crate::uncertainty::{HORIZONTAL_95, VERTICAL_95};

pub(crate) struct CsvWriter {
    file: File,
    text: Vec<u8>,
}

impl CsvWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        let header = b"ping,beam,unix_time,easting,northing,depth,tvu,thu,order\n";
        Ok(Self { file: File::create(path)?, text: header.into() })
    }

    pub fn push(&mut self, swath: &Swath) -> io::Result<()> {
        let (ping, time) = (format!("{},", swath.ping), format!(",{:.6},", swath.time));
        for sounding in swath.soundings {
            self.text.extend_from_slice(ping.as_bytes());
            self.text.extend_from_slice(itoa::Buffer::new().format(sounding.beam).as_bytes());
            self.text.extend_from_slice(time.as_bytes());
            let vertical = VERTICAL_95 * sounding.vertical_variance.sqrt();
            let horizontal = HORIZONTAL_95 * sounding.horizontal_variance.sqrt();
            for metres in [sounding.easting, sounding.northing, sounding.depth, vertical, horizontal] {
                self.push_metres(metres);
            }
            self.text.extend_from_slice(sounding.order().name().as_bytes());
            self.text.push(b'\n');
        }
        if self.text.len() > 1 << 18 {
            self.file.write_all(&self.text)?;
            self.text.clear();
        }
        Ok(())
    }

    /// With four decimals and a comma. `{:.4}` would take longer than all the processing.
    fn push_metres(&mut self, metres: f64) {
        let (units, mut digits) = ((metres.abs() * 1e4 + 0.5) as u64, itoa::Buffer::new());
        self.text.extend((metres < 0.0).then_some(b'-'));
        self.text.extend_from_slice(digits.format(units / 10_000).as_bytes());
        self.text.push(b'.');
        self.text.extend_from_slice(&digits.format(10_000 + units % 10_000).as_bytes()[1..]);
        self.text.push(b',');
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.write_all(&self.text)?;
        self.file.sync_all()
    }
}
