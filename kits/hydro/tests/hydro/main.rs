//! The kit as a library, on generated lines and on real ones.

mod damage;
mod estimates;
mod physics;
mod reference;
mod support;
mod surveys;
mod texts;
