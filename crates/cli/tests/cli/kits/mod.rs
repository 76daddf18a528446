//! The kits' commands.

#[cfg(feature = "chem")]
mod chem;
#[cfg(feature = "hydro")]
mod hydro;
