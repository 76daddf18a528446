//! The library, as its callers see it.

mod conditions;
mod equilibria;
mod plate;
mod random;
mod reference;
mod support;
mod thermo;
