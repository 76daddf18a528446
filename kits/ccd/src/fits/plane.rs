//! Turns stored pixels into floats, with NaN for null ones.

use std::sync::Arc;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::{Contents, Header, cfitsio};
use crate::Result;
use crate::error::{InFile, refuse};

/// The most in one image or detector.
pub const MAX_PIXELS: usize = 1 << 29;

/// A float as FITS stores it.
pub type BigFloat = [u8; 4];

/// Where and how an image is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub width: usize,
    pub height: usize,
    pub is_tiled: bool,
    hdu: usize,
    offset: usize,
    bits: i32,
    scale: f64,
    zero: f64,
    blank: Option<i64>,
}

impl Image {
    pub(super) fn described_by(header: &Header, hdu: usize, offset: usize) -> Result<Option<Self>> {
        let is_tiled = header.flag("ZIMAGE") == Some(true);
        let prefix = if is_tiled { "Z" } else { "" };
        let axis = |number: usize| header.count(&format!("{prefix}NAXIS{number}")).unwrap_or(0);
        let axes = header.count(&format!("{prefix}NAXIS")).unwrap_or(0).min(999);
        let is_image = hdu == 0 || is_tiled || header.text("XTENSION").is_some_and(|kind| kind == "IMAGE");
        if !is_image || axes == 0 || (1..=axes).any(|number| axis(number) == 0) {
            return Ok(None);
        }
        let (width, height) = (axis(1), axis(2).max(1));
        if (3..=axes).any(|number| axis(number) > 1) {
            refuse!("unit {hdu} is a cube"; "split it into images of two axes");
        }
        if width.saturating_mul(height) > MAX_PIXELS {
            refuse!("unit {hdu} has {width} x {height} pixels, and the most is {MAX_PIXELS} in all");
        }
        if is_tiled {
            let tiles =
                |key, length: usize, usual| length.div_ceil(header.count(key).unwrap_or(usual).max(1));
            if Some(tiles("ZTILE1", width, width) * tiles("ZTILE2", height, 1)) != header.count("NAXIS2") {
                refuse!("the tiles of unit {hdu} do not add up to its {width} x {height} pixels");
            }
        }
        Ok(Some(Self {
            width,
            height,
            is_tiled,
            hdu,
            offset,
            bits: header.number(&format!("{prefix}BITPIX")).unwrap_or(-32.0) as i32,
            scale: header.number("BSCALE").unwrap_or(1.0),
            zero: header.number("BZERO").unwrap_or(0.0),
            blank: header.number("BLANK").map(|blank| blank as i64),
        }))
    }

    /// Plain floats.
    pub fn floats(width: usize, height: usize, offset: usize) -> Self {
        Self { width, height, is_tiled: false, hdu: 0, offset, bits: -32, scale: 1.0, zero: 0.0, blank: None }
    }

    /// The value of a converter at full scale, if the type shows it.
    pub fn full_scale(&self) -> Option<f32> {
        let stored = match self.bits {
            8 => f64::from(u8::MAX),
            16 => f64::from(i16::MAX),
            _ => return None,
        };
        (self.scale > 0.0).then_some((stored * self.scale + self.zero) as f32)
    }

    fn pixel_bytes(&self) -> usize {
        self.bits.unsigned_abs() as usize / 8
    }
}

/// An image whose rows can be read.
#[derive(Clone)]
pub struct Plane {
    contents: Arc<Contents>,
    image: Image,
}

impl Plane {
    pub fn open(contents: &Arc<Contents>, image: &Image) -> Result<Self> {
        let (path, count) = (&contents.path, image.width * image.height);
        if image.is_tiled {
            let pixels = cfitsio::read_image(contents, image.hdu, count).in_file(path)?;
            let image = Image::floats(image.width, image.height, 0);
            return Ok(Self { contents: Contents::in_memory(path, pixels), image });
        }
        if contents.len() < image.offset + count * image.pixel_bytes() {
            refuse!("{}: the file was truncated while it was in use", path.display());
        }
        Ok(Self { contents: contents.clone(), image: image.clone() })
    }

    fn stored(&self, x: usize, y: usize, count: usize) -> &[u8] {
        let size = self.image.pixel_bytes();
        &self.contents[self.image.offset + (y * self.image.width + x) * size..][..count * size]
    }

    /// Fills `out` from column `x` of row `y` on.
    pub fn read(&self, x: usize, y: usize, out: &mut [f32]) {
        decode(&self.image, self.stored(x, y, out.len()), out);
    }

    /// A row of floats is borrowed from the file, and any other is converted into `spare`.
    pub fn big_floats<'a>(&'a self, y: usize, spare: &'a mut Vec<f32>) -> &'a [BigFloat] {
        let Image { width, bits, scale, zero, .. } = self.image;
        if (bits, scale, zero) == (-32, 1.0, 0.0) {
            return self.stored(0, y, width).as_chunks().0;
        }
        spare.resize(width, 0.0);
        self.read(0, y, spare);
        let row: &mut [BigFloat] = bytemuck::cast_slice_mut(spare);
        row.iter_mut().for_each(|pixel| *pixel = f32::from_ne_bytes(*pixel).to_be_bytes());
        row
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn decode(image: &Image, bytes: &[u8], out: &mut [f32]) {
    #[inline(always)]
    fn convert<const N: usize>(bytes: &[u8], out: &mut [f32], value: impl Fn([u8; N]) -> f32) {
        out.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, stored)| *out = value(*stored));
    }
    let &Image { scale, zero, blank, .. } = image;
    let real = |stored: f64| (stored * scale + zero) as f32;
    let integer = |stored: i64| if Some(stored) == blank { f32::NAN } else { real(stored as f64) };
    let is_plain = scale == 1.0 && blank.is_none() && f64::from(zero as f32) == zero;
    match image.bits {
        16 if is_plain => convert(bytes, out, |it| f32::from(i16::from_be_bytes(it)) + zero as f32),
        -32 if is_plain => convert(bytes, out, |it| f32::from_be_bytes(it) + zero as f32),
        8 => convert(bytes, out, |it| integer(u8::from_be_bytes(it).into())),
        16 => convert(bytes, out, |it| integer(i16::from_be_bytes(it).into())),
        32 => convert(bytes, out, |it| integer(i32::from_be_bytes(it).into())),
        // Unsigned values are offset by 2^63, where a float has no room for their low bits.
        64 if scale == 1.0 && zero == 2f64.powi(63) && blank.is_none() => {
            convert(bytes, out, |it| (u64::from_be_bytes(it) ^ (1 << 63)) as f32);
        }
        64 => convert(bytes, out, |it| integer(i64::from_be_bytes(it))),
        -32 => convert(bytes, out, |it| real(f32::from_be_bytes(it).into())),
        _ => convert(bytes, out, |it| real(f64::from_be_bytes(it))),
    }
}
