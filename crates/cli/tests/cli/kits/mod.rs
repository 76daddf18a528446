//! The kits' commands.

#[cfg(feature = "chem")]
mod chem;
