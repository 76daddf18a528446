//! Writes the files of a made-up night.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::camera::{CROSSTALK, Camera, NONLINEARITY};
use super::scene::{CENTRE, POINTING_ERROR, Star};
use super::{Settings, Shot};
use crate::Result;
use crate::fits::Header;
use crate::geometry::{OURS, Section};
use crate::sky::Wcs;
use crate::steps::Work;

pub struct Generator(Camera);

#[derive(Serialize, Deserialize)]
pub enum Step {
    Catalogue,
    Instrument,
    Raw { shot: Shot, number: usize, id: String, detectors: Range<usize> },
    Master(Shot, String),
}

impl Work for Generator {
    const NAME: &str = "ccd generate";
    type Settings = Settings;
    type Step = (PathBuf, Step);
    type Outcome = ();

    fn new(settings: Settings) -> Self {
        Self(Camera::new(settings))
    }

    fn perform(&mut self, (path, step): Self::Step) -> Result<()> {
        let (mut out, settings) = (BufWriter::with_capacity(1 << 18, File::create(path)?), &self.0.settings);
        match step {
            Step::Catalogue => {
                writeln!(out, "ra,dec,r")?;
                for Star { place, magnitude } in (0..settings.detectors).flat_map(|it| settings.stars(it)) {
                    let [ra, dec] = settings.ra_and_dec(place);
                    writeln!(out, "{ra:.7},{dec:.7},{magnitude:.3}")?;
                }
            }
            Step::Instrument => {
                writeln!(out, "name = \"generated\"\nnonlinearity = {NONLINEARITY:?}")?;
                writeln!(out, "crosstalk = [[0, {CROSSTALK}], [{CROSSTALK}, 0]]")?;
            }
            Step::Raw { shot, number, id, detectors } => {
                self.write_raw(shot, number, &id, detectors, &mut out)?
            }
            Step::Master(shot, kind) => self.write_master(shot, &kind, &mut out)?,
        }
        out.flush()?;
        Ok(out.get_ref().sync_all()?)
    }
}

impl Generator {
    fn name(&self, detector: usize) -> String {
        let [x, y] = self.0.settings.cell(detector);
        if self.0.settings.odi { format!("xy{x}{y}") } else { format!("CCD{}", detector + 1) }
    }

    fn primary(&self, shot: Shot) -> Header {
        let mut header = Header::image_structure(true, 8, None);
        header.set("ORIGIN", "oarsman ccd generate", "not a real observation");
        header.set("IMAGETYP", ["BIAS", "DARK", "FLAT", "OBJECT"][shot as usize], "");
        header.set("EXPTIME", shot.seconds(), "");
        header.set("FILTER", "r", "");
        header
    }

    fn write_raw(
        &self,
        shot: Shot,
        number: usize,
        id: &str,
        detectors: Range<usize>,
        out: &mut impl Write,
    ) -> Result<()> {
        let settings = &self.0.settings;
        let pointing = [0, 1].map(|axis| CENTRE[axis] + POINTING_ERROR[axis]);
        let in_mosaic = |detector: usize| {
            let binning = if settings.odi { 4096 / settings.size } else { 1 };
            Section::new(
                settings.cell(detector).map(|it| it * settings.pitch() * binning),
                [settings.size * binning; 2],
            )
            .to_string()
        };
        let mut primary = self.primary(shot);
        primary.set("OBSID", id, "");
        primary.set("RA", pointing[0], "[deg]");
        primary.set("DEC", pointing[1], "[deg]");
        primary.set("NEXTEND", if settings.odi { 64 } else { detectors.len() }, "");
        if settings.odi {
            primary.set("FPPOS", self.name(detectors.start).as_str(), "");
            primary.set("DETSEC", in_mosaic(detectors.start).as_str(), "");
            primary.set("CELLMODE", format!("{:S<64}", "SSSSSSSSSSV").as_str(), "");
        }
        primary.write_unit(out, |_| Ok(0))?;
        for detector in detectors {
            let (size, amplifiers) = self.0.amplifiers(detector);
            for (unit, pixels) in self.0.expose(shot, number, detector).into_iter().enumerate() {
                let mut header = Header::image_structure(false, 16, Some(size));
                header.set("BZERO", 32768, "");
                if settings.odi {
                    header.set("EXTNAME", format!("xy{}{}", unit % 8, unit / 8).as_str(), "");
                    header.set("GAIN", amplifiers[unit].gain, "");
                } else {
                    header.set("EXTNAME", self.name(detector).as_str(), "");
                    header.set("DETSEC", in_mosaic(detector).as_str(), "");
                    for (amplifier, letter) in amplifiers.iter().zip('A'..) {
                        header.set(&format!("DATASEC{letter}"), amplifier.data.to_string().as_str(), "");
                        header.set(&format!("BIASSEC{letter}"), amplifier.overscan.to_string().as_str(), "");
                        header.set(&format!("GAIN{letter}"), amplifier.gain, "");
                    }
                    let (crpix, scale) = (settings.origin(detector).map(|it| 1.0 - it), settings.scale());
                    Wcs::linear(pointing, crpix, [[-scale, 0.0], [0.0, scale]]).write(&mut header);
                }
                header
                    .write_unit(out, |out| out.write_all(pixels.as_flattened()).map(|()| 2 * pixels.len()))?;
            }
        }
        Ok(())
    }

    fn write_master(&self, shot: Shot, kind: &str, out: &mut impl Write) -> Result<()> {
        let Settings { size, detectors, .. } = self.0.settings;
        let mut primary = self.primary(shot);
        primary.set(OURS, kind, "");
        primary.write_unit(out, |_| Ok(0))?;
        let mut row = vec![0.0; size];
        for detector in 0..detectors {
            let (mut header, (_, amplifiers)) =
                (Header::image_structure(false, -32, Some([size; 2])), self.0.amplifiers(detector));
            header.set("EXTNAME", self.name(detector).as_str(), "");
            header.write_unit(out, |out| {
                for y in 0..size {
                    self.0.pattern(shot, detector, &amplifiers, y, &mut row);
                    out.write_all(
                        row.iter().map(|pixel| pixel.to_be_bytes()).collect::<Vec<_>>().as_flattened(),
                    )?;
                }
                Ok(4 * size * size)
            })?;
        }
        Ok(())
    }
}
