//! Opens a file, and finds its units.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use flate2::bufread::MultiGzDecoder;
use memmap2::Mmap;

use super::{BLOCK, Header, Image};
use crate::error::{InFile, refuse};
use crate::{Error, Result};

const GZIP: &[u8] = b"\x1f\x8b";
const FITS: &[u8] = b"SIMPLE  =";
const MAX_UNPACKED: usize = 8 << 30;

/// The bytes of a FITS file.
pub struct Contents {
    pub path: PathBuf,
    bytes: Bytes,
}

enum Bytes {
    Mapped(Mmap),
    Unpacked(Vec<u8>),
}

pub struct FitsFile {
    pub contents: Arc<Contents>,
    /// The first is the primary one.
    pub hdus: Vec<Hdu>,
}

pub struct Hdu {
    pub header: Header,
    pub image: Option<Image>,
}

/// Reads through gzip, if the file starts like that.
pub fn unpacked(path: &Path) -> Result<(Box<dyn Read>, bool)> {
    if !path.metadata()?.is_file() {
        refuse!("it is not a regular file");
    }
    let mut file = BufReader::new(File::open(path)?);
    let is_packed = file.fill_buf()?.starts_with(GZIP);
    Ok((if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }, is_packed))
}

pub fn is_fits(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    unpacked(path)?.0.take(FITS.len() as u64).read_to_end(&mut start)?;
    Ok(start == FITS)
}

/// Reads no further than that header.
pub fn primary_header(path: &Path) -> Result<Header> {
    let read = || {
        if !is_fits(path)? {
            refuse!("it is not a FITS file"; "a FITS file starts with SIMPLE, and may be packed by gzip or fpack");
        }
        Header::read(&mut unpacked(path)?.0)
    };
    read().in_file(path)
}

impl Contents {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        // A file's steps mostly follow each other, and each would unpack all of it.
        static LAST_UNPACKED: Mutex<Option<(std::time::SystemTime, Arc<Contents>)>> = Mutex::new(None);
        let open = || {
            let (reader, is_packed) = unpacked(path)?;
            if !is_packed {
                // SAFETY: the mapping is only read as plain bytes, within bounds that are fixed here. If another
                // program changes the file meanwhile, the pixels are wrong, as they would be with `read`.
                #[allow(unsafe_code)]
                let bytes = Bytes::Mapped(unsafe { Mmap::map(&File::open(path)?) }?);
                return Ok(Arc::new(Self { path: path.into(), bytes }));
            }
            let modified = path.metadata()?.modified()?;
            let last = LAST_UNPACKED.lock().ok().and_then(|mut last| last.take());
            let contents = match last.filter(|(when, contents)| *when == modified && contents.path == path) {
                Some((_, contents)) => contents,
                None => Arc::new(Self { path: path.into(), bytes: Bytes::Unpacked(unpack(reader)?) }),
            };
            drop(LAST_UNPACKED.lock().map(|mut last| last.replace((modified, contents.clone()))));
            Ok::<_, Error>(contents)
        };
        open().in_file(path)
    }

    pub(super) fn in_memory(path: &Path, bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), bytes: Bytes::Unpacked(bytes) })
    }

    pub fn is_unpacked(&self) -> bool {
        matches!(self.bytes, Bytes::Unpacked(_))
    }
}

fn unpack(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Err(error) = reader.take(MAX_UNPACKED as u64).read_to_end(&mut bytes) {
        refuse!("the packed file is truncated or damaged ({error})"; "copy or download it again");
    }
    if bytes.len() == MAX_UNPACKED {
        refuse!("it unpacks to over {} GiB", MAX_UNPACKED >> 30; "unpack it with gunzip first");
    }
    Ok(bytes)
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Mapped(bytes) => bytes,
            Bytes::Unpacked(bytes) => bytes,
        }
    }
}

impl FitsFile {
    pub fn open(path: &Path) -> Result<Self> {
        primary_header(path)?;
        let contents = Contents::open(path)?;
        Ok(Self { hdus: find_hdus(&contents).in_file(path)?, contents })
    }

    /// Those with pixels, except for the planes of errors, weights and flags that accompany them.
    pub fn science(&self) -> impl Iterator<Item = (&Header, &Image)> {
        const ANCILLARY: [&str; 12] = [
            "ERR", "ERROR", "DQ", "VAR", "IVAR", "VARIANCE", "WHT", "WEIGHT", "MASK", "UNCERT", "BPM",
            "FLAGS",
        ];
        let images = || self.hdus.iter().filter_map(|hdu| Some((&hdu.header, hdu.image.as_ref()?)));
        let is_science = |(header, image): &(&Header, &Image)| {
            let name = header.text("EXTNAME").unwrap_or_default().to_ascii_uppercase();
            image.height > 1 && !name.rsplit('.').next().is_some_and(|kind| ANCILLARY.contains(&kind))
        };
        let has_science = images().any(|unit| is_science(&unit));
        images().filter(move |unit| !has_science || is_science(unit))
    }
}

fn find_hdus(bytes: &[u8]) -> Result<Vec<Hdu>> {
    let mut hdus: Vec<Hdu> = Vec::new();
    let mut rest = bytes;
    while hdus.is_empty() || (!rest.is_empty() && rest.iter().zip(b"XTENSION").all(|(a, b)| a == b)) {
        let header = Header::read(&mut rest)?;
        let Some(size) = data_size(&header) else {
            refuse!("unit {} has no valid BITPIX and NAXIS", hdus.len());
        };
        if size > rest.len() {
            let (number, left) = (hdus.len(), rest.len());
            refuse!("the file is truncated: unit {number} has {left} of its {size} bytes"; "copy or download it again");
        }
        let image = Image::described_by(&header, hdus.len(), bytes.len() - rest.len())?;
        hdus.push(Hdu { header, image });
        rest = &rest[size.next_multiple_of(BLOCK).min(rest.len())..];
    }
    // Cut-outs of a single unit often keep the count of their mosaic.
    let found = hdus.len() - 1;
    let is_cut_out = found == 1 || hdus[0].image.is_some();
    if let Some(stated) = hdus[0].header.count("NEXTEND").filter(|&stated| found < stated && !is_cut_out) {
        refuse!(
            "the file is truncated: it has {found} of the {stated} extensions that NEXTEND states";
            "copy or download it again, or correct NEXTEND"
        );
    }
    Ok(hdus)
}

fn data_size(header: &Header) -> Option<usize> {
    let bits = header.number("BITPIX").filter(|bits| [8., 16., 32., 64., -32., -64.].contains(bits))?;
    let axes = header.count("NAXIS").filter(|&axes| axes < 1000)?;
    let values = (1..=axes).try_fold(usize::from(axes > 0), |product, axis| {
        product.checked_mul(header.count(&format!("NAXIS{axis}"))?)
    })?;
    values.checked_add(header.count("PCOUNT").unwrap_or(0))?.checked_mul(bits.abs() as usize / 8)
}
