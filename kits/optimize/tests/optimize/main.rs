//! The kit in a plain loop.

mod exactness;
mod formats;
mod reference;
