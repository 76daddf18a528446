//! A cluster on the services of a facility.

mod postgres;
pub mod postgres_rig;
mod relays;
mod standby;
