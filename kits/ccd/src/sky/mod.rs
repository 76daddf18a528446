//! Ties sources to a reference catalogue: astrometry and the photometric zero point.

mod affine;
mod astrometry;
mod bands;
mod catalogue;
mod search;
mod sphere;
mod wcs;

pub use astrometry::Pointing;
pub(crate) use astrometry::{Fit, Match, References, solve};
pub use bands::Band;
pub use catalogue::Catalogue;
pub use sphere::{Direction, Tangent, declination, right_ascension};
pub use wcs::Wcs;
