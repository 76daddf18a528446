//! Reduces CCD frames and mosaics: masters, calibration, sources, astrometry and the zero point.
//!
//! Work is cut into [`steps`] that share nothing but files, so that any number of processes can do them.
//! [`steps::Here`] does them in this one, and the module `jobs` on an oarsman pool.

mod aligned;
mod calibrate;
pub mod combine;
mod error;
pub mod fits;
pub mod generate;
pub mod geometry;
mod grid;
#[cfg(feature = "jobs")]
pub mod jobs;
mod preview;
pub mod reduce;
mod scratch;
pub mod sky;
pub mod sources;
mod statistics;
pub mod steps;

pub use calibrate::{Calibration, Overscan};
pub use error::{Error, Result};
pub use scratch::Scratch;
