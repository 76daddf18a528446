//! What the allocator decides, against simulated batch systems.

mod faults;
mod gangs;
mod planning;
mod seeds;
mod support;
