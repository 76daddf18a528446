//! The kits' commands.

#[cfg(feature = "ccd")]
mod ccd;
#[cfg(feature = "chem")]
mod chem;
#[cfg(feature = "hydro")]
mod hydro;
#[cfg(feature = "optimize")]
mod optimize;
