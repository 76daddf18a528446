//! FITS files. Headers and plain pixels are read in place from a mapping, and written at fixed offsets, so that many
//! processes can fill one file. CFITSIO reads what is intricate: tile-compressed images and tables.

mod card;
mod cfitsio;
mod file;
mod header;
mod plane;
mod write;

pub use card::Value;
pub use file::{Contents, FitsFile, Hdu, is_fits, primary_header, unpacked};
pub use header::Header;
pub use plane::{BigFloat, Image, MAX_PIXELS, Plane};
pub use write::{Column, ImageWriter, Layout, Slot, write_table};

pub(crate) use cfitsio::read_columns;

/// Headers and data fill whole blocks of this many bytes.
const BLOCK: usize = 2880;
