//! Finds and measures sources, by the methods of Source Extractor (Bertin & Arnouts 1996, A&AS 117, 393).

mod background;
mod blob;
mod deblend;
mod mode;
mod photometry;
mod segment;

use serde::{Deserialize, Serialize};

pub use background::{Background, Mesh};

use blob::Blob;
use deblend::Deblender;
use photometry::Stamp;

pub const MAX_APERTURES: usize = 8;

/// The bits of [`Source::flags`], which mean what they do in Source Extractor.
pub mod flags {
    pub const BLENDED: u16 = 2;
    pub const SATURATED: u16 = 4;
    pub const AT_EDGE: u16 = 8;
    pub const APERTURE_INCOMPLETE: u16 = 16;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detection {
    /// In units of the background's noise, for the smoothed image.
    pub threshold: f32,
    pub min_area: usize,
    /// The share of a blend's flux that a peak needs to be a source of its own.
    pub contrast: f32,
    /// The side of the background's cells.
    pub mesh: usize,
    /// Radii in pixels, at most [`MAX_APERTURES`].
    pub apertures: Vec<f32>,
}

impl Default for Detection {
    fn default() -> Self {
        Self { threshold: 5.0, min_area: 5, contrast: 0.005, mesh: 64, apertures: vec![4.0, 7.0, 11.0] }
    }
}

/// The centre of the first pixel is at (1, 1), as in FITS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    /// Under a Gaussian window of the source's own width.
    pub centre: [f32; 2],
    /// Of the pixels over the threshold.
    pub barycentre: [f32; 2],
    pub fwhm: f32,
    /// The deviations along the major and minor axes, and the major one's angle in degrees.
    pub ellipse: [f32; 3],
    pub peak: f32,
    pub area: u32,
    pub isophotal_flux: f32,
    /// In apertures around the barycentre.
    pub fluxes: [f32; MAX_APERTURES],
    /// A larger aperture meets a bad pixel or the edge.
    pub clearance: f32,
    pub flags: u16,
}

/// Subtracts the background from `image`, and gives its sources, the brightest first. `saturated` holds places in
/// `image`, in order.
pub fn extract(
    image: &mut [f32],
    background: &Background,
    saturated: &[u32],
    settings: &Detection,
) -> Vec<Source> {
    let size = background.size;
    let threshold = settings.threshold * background.noise;
    let segments = segment::scan(image, background, threshold);
    let mut deblender = Deblender::new(threshold, background.noise, settings.contrast);
    let mut blobs = Vec::new();
    segments.for_each(settings.min_area, |pixels| {
        deblender.split(pixels, |part, is_blended| {
            let mut blob = Blob::of(part, image, size, saturated, settings.min_area);
            blob.flags |= if is_blended { flags::BLENDED } else { 0 };
            blobs.push(blob);
        });
    });
    blob::drop_spurious(&mut blobs, threshold);
    let mut stamp = Stamp::default();
    let mut sources: Vec<_> =
        blobs.iter().map(|blob| stamp.measure(blob, image, size, &settings.apertures)).collect();
    sources.sort_by_cached_key(|source| std::cmp::Reverse(source.isophotal_flux.max(0.0).to_bits()));
    sources
}

/// Takes the place of a bad pixel, so that a bad column neither splits a star nor pulls at its centre.
#[inline(always)]
fn bridged(left: f32, right: f32) -> f32 {
    let mean = 0.5 * (left + right);
    if mean.abs() < f32::INFINITY { mean } else { 0.0 }
}
