//! Groups files into frames, and reads a frame's detectors from their headers.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Amplifier, Camera, Exposure, Instrument, Section};
use crate::Result;
use crate::error::{InFile, refuse};
use crate::fits::{self, FitsFile, Header, Image, MAX_PIXELS};

/// The keyword that marks our outputs, and says of what kind each is.
pub(crate) const OURS: &str = "OARSMAN";
const MAX_IMAGES: usize = 4096;
const DETECTOR_KEYS: [&str; 6] = ["CCDNAME", "DET_ID", "CCDNUM", "CHIPID", "DETECTOR", "EXTNAME"];

/// The files of one exposure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrameFiles {
    /// Safe as the stem of a file's name.
    pub name: String,
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub files: FrameFiles,
    pub instrument: String,
    pub exposure: Exposure,
    pub header: Header,
    pub detectors: Vec<Detector>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detector {
    /// Empty for a lone one that has none.
    pub name: String,
    pub path: PathBuf,
    pub size: [usize; 2],
    pub amplifiers: Vec<Amplifier>,
    /// For each run of so many amplifiers as it has rows.
    pub crosstalk: Vec<Vec<f64>>,
    pub bad: Vec<Section>,
    pub header: Header,
    /// For each axis, the factor and the offset that take a pixel of the header's WCS to one of the detector.
    pub trim: [[f64; 2]; 2],
}

impl FrameFiles {
    /// A file that cannot be read is a frame by itself, which fails in its turn.
    pub fn group(paths: &[PathBuf], camera: &Camera) -> Vec<Self> {
        let (mut frames, mut places, mut seen) = (Vec::<Self>::new(), HashMap::new(), HashSet::new());
        for path in
            paths.iter().filter(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())))
        {
            let id = frame_id(path, camera);
            let place = id.clone().map_or(frames.len(), |id| *places.entry(id).or_insert(frames.len()));
            if place == frames.len() {
                let is_unsafe = |letter: char| !letter.is_ascii_alphanumeric() && !"._+".contains(letter);
                let name = id.map(|id| id.replace(is_unsafe, "_").trim_start_matches('.').to_owned());
                frames.push(Self { name: name.unwrap_or_else(|| stem(path)), paths: Vec::new() });
            }
            frames[place].paths.push(path.clone());
        }
        frames
    }

    /// What messages call the frame.
    pub fn label(&self) -> String {
        if let [path] = &self.paths[..] { path.display().to_string() } else { format!("frame {}", self.name) }
    }
}

fn frame_id(path: &Path, camera: &Camera) -> Option<String> {
    let header = fits::primary_header(path).ok().filter(|header| header.get(OURS).is_none())?;
    let key = camera.group_by.as_ref().or(camera.instrument_for(&header).keys.frame.as_ref())?;
    // fpack moves the header of a single image to the first extension.
    header.text(key).or_else(|| FitsFile::open(path).ok()?.science().next()?.0.text(key))
}

fn stem(path: &Path) -> String {
    let mut name = Path::new(path.file_name().unwrap_or_default());
    let is_known = |end: &std::ffi::OsStr| {
        ["gz", "fz", "fits", "fit", "fts"].iter().any(|it| end.eq_ignore_ascii_case(it))
    };
    while name.extension().is_some_and(is_known) {
        name = Path::new(name.file_stem().unwrap_or_default());
    }
    name.to_string_lossy().into()
}

impl Frame {
    pub fn read(files: &FrameFiles, camera: &Camera) -> Result<Self> {
        let mut frame = Self::in_one_file(files, &files.paths[0], camera)?;
        for path in &files.paths[1..] {
            for detector in Self::in_one_file(files, path, camera)?.detectors {
                if let Some(twin) = frame.detectors.iter().find(|other| other.name == detector.name) {
                    refuse!(
                        "{} and {} are both detector `{}` of {}", twin.path.display(), path.display(), twin.name, files.label();
                        "group by a keyword that tells exposures apart, and name detectors with CCDNAME or keys.detector"
                    );
                }
                frame.detectors.push(detector);
            }
        }
        if files.paths.len() > 1 {
            frame.detectors.sort_by(|one, other| one.name.cmp(&other.name));
        }
        Ok(frame)
    }

    fn in_one_file(files: &FrameFiles, path: &Path, camera: &Camera) -> Result<Self> {
        let file = FitsFile::open(path)?;
        let primary = &file.hdus[0].header;
        let Some((first, _)) = file.science().next() else {
            refuse!("{}: it holds no image", path.display())
        };
        let whole = Header::merged([primary, first]);
        let instrument =
            if whole.get(OURS).is_some() { Instrument::plain() } else { camera.instrument_for(&whole) };
        let mut exposure = Exposure::of(&whole, instrument);
        let mut detectors = match &instrument.cells {
            Some(cells) => {
                let (amplifiers, layout) = cells.amplifiers(&file, instrument).in_file(path)?;
                exposure.binning = Some([layout.binning; 2]);
                exposure.pixel_scale = instrument.pixel_scale.map(|scale| scale * f64::from(layout.binning));
                let name =
                    instrument.keys.detector.as_ref().and_then(|key| primary.text(key)).unwrap_or_default();
                let detector =
                    Detector::new(name.to_uppercase(), path, amplifiers, Header::merged([primary]));
                vec![Detector { size: layout.size, trim: [[1.0, 0.0]; 2], ..detector }]
            }
            None => detectors_in(&file, instrument, files.paths.len() > 1).in_file(path)?,
        };
        detectors.iter_mut().try_for_each(|detector| detector.complete(instrument)).in_file(path)?;
        let (files, instrument) = (files.clone(), instrument.name.clone());
        Ok(Self { files, instrument, exposure, header: Header::merged([primary]), detectors })
    }
}

/// Names that tell the images of a file apart, and are the same for each frame of a camera.
pub(crate) fn name_images<'a>(headers: impl Iterator<Item = &'a Header>) -> Vec<String> {
    let given = |header: &Header| header.text("EXTNAME").unwrap_or_default().to_uppercase();
    let names: Vec<String> = headers.map(given).collect();
    let is_telling =
        |name: &String| !["", "COMPRESSED_IMAGE", "PRIMARY", "SCI", "IMAGE"].contains(&name.as_str());
    match &names[..] {
        _ if names.iter().all(is_telling) && names.iter().collect::<HashSet<_>>().len() == names.len() => {
            names
        }
        [_] => vec![String::new()],
        _ => (1..=names.len()).map(|number| format!("CCD{number}")).collect(),
    }
}

fn detectors_in(file: &FitsFile, instrument: &Instrument, has_siblings: bool) -> Result<Vec<Detector>> {
    let units: Vec<(&Header, &Image)> = file.science().collect();
    if units.len() > MAX_IMAGES {
        refuse!("it has {} images, and the most is {MAX_IMAGES}", units.len());
    }
    let headers: Vec<_> =
        units.iter().map(|(header, _)| Header::merged([header, &file.hdus[0].header])).collect();
    let mut names = name_images(units.iter().map(|(header, _)| *header));
    let key = instrument.keys.detector.as_deref();
    if let ([name], [header]) = (&mut names[..], &headers[..]) {
        let mut keys = key.into_iter().chain(DETECTOR_KEYS.into_iter().filter(|_| has_siblings));
        keys.find_map(|key| header.text(key)).inspect(|given| *name = given.to_uppercase());
    }
    let mut groups: Vec<(Option<String>, Vec<usize>)> = Vec::new();
    for (place, header) in headers.iter().enumerate() {
        let chip = header.text(key.unwrap_or(DETECTOR_KEYS[0])).map(|chip| chip.to_uppercase());
        match groups.iter_mut().find(|(other, _)| chip.is_some() && *other == chip) {
            Some((_, places)) => places.push(place),
            None => groups.push((chip, vec![place])),
        }
    }
    let (path, mut detectors) = (&file.contents.path, Vec::new());
    for (chip, places) in groups {
        let read = |&place: &usize| match Amplifier::all_in(&headers[place], units[place].1, instrument) {
            Err(error) if units.len() > 1 => Err(error.about(format_args!("extension {}", names[place]))),
            amplifiers => Ok((&headers[place], amplifiers?)),
        };
        let images = places.iter().map(read).collect::<Result<Vec<_>>>()?;
        if let Some((chip, amplifiers)) = chip.filter(|_| images.len() > 1).zip(Amplifier::joined(&images)) {
            let mut header = images[0].0.clone();
            let parts =
                images.iter().filter_map(|(header, _)| Section::from_header(header, "DETSEC").ok()?);
            Section::around(parts).inspect(|whole| header.set("DETSEC", whole.to_string().as_str(), ""));
            detectors.push(Detector::new(chip, path, amplifiers, header));
        } else {
            for (place, (header, amplifiers)) in places.into_iter().zip(images) {
                detectors.push(Detector::new(names[place].clone(), path, amplifiers, header.clone()));
            }
        }
    }
    Ok(detectors)
}

impl Detector {
    pub(crate) fn new(name: String, path: &Path, amplifiers: Vec<Amplifier>, header: Header) -> Self {
        let size = [0, 1].map(|axis| amplifiers.iter().map(|it| it.place.range(axis).end).max().unwrap_or(0));
        let trim = [0, 1].map(|axis| {
            let Some(Amplifier { data, place, .. }) = amplifiers.first() else { return [1.0, 0.0] };
            let factor = if data.reversed[axis] == place.reversed[axis] { 1.0 } else { -1.0 };
            [factor, (place.place(axis, 0) + 1) as f64 - factor * (data.place(axis, 0) + 1) as f64]
        });
        Self {
            name,
            path: path.into(),
            size,
            amplifiers,
            crosstalk: Vec::new(),
            bad: Vec::new(),
            header,
            trim,
        }
    }

    /// Adds what the instrument file knows of this detector, and checks the whole.
    fn complete(&mut self, instrument: &Instrument) -> Result<()> {
        let named = instrument.detectors.iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.name));
        let facts =
            named.map(|(_, facts)| facts).or(instrument.detectors.get("*")).cloned().unwrap_or_default();
        let (count, source) = (self.amplifiers.len(), format!("instrument {}", instrument.name));
        if [facts.gain.len(), facts.nonlinearity.len()].iter().any(|&length| length > 0 && length != count) {
            refuse!(
                "{source} must list a gain or a non-linearity for each of the {count} amplifiers, or for none"
            );
        }
        self.amplifiers.iter_mut().zip(facts.gain).for_each(|(amplifier, gain)| amplifier.gain = Some(gain));
        self.amplifiers.iter_mut().zip(facts.nonlinearity).for_each(|(it, terms)| it.nonlinearity = terms);
        facts.cards.iter().for_each(|(key, &number)| self.header.set(&key.to_uppercase(), number, ""));
        self.bad = [&instrument.bad[..], &facts.bad].concat();
        self.crosstalk =
            if facts.crosstalk.is_empty() { instrument.crosstalk.clone() } else { facts.crosstalk };

        let [width, height] = self.size;
        if !(1..=MAX_PIXELS).contains(&width.saturating_mul(height)) {
            refuse!("a detector has {width} x {height} pixels, and the most is {MAX_PIXELS} in all");
        }
        self.amplifiers.iter().try_for_each(|it| it.place.check_within(self.size, "an amplifier's place"))?;
        self.bad.iter().try_for_each(|bad| bad.check_within(self.size, "the bad section"))?;
        let rows = self.crosstalk.len();
        let is_alike =
            |run: &[Amplifier]| run.len() == rows && run.iter().all(|it| it.data.size == run[0].data.size);
        if rows > 0
            && !(self.crosstalk.iter().all(|row| row.len() == rows)
                && self.amplifiers.chunks(rows).all(is_alike))
        {
            refuse!(
                "the crosstalk of {source} must be square, and for amplifiers of one size; the detector has {count}"
            );
        }
        Ok(())
    }

    /// Its place in the mosaic, in unbinned pixels.
    pub fn in_mosaic(&self) -> Option<Section> {
        Section::from_header(&self.header, "DETSEC").ok()?
    }
}
