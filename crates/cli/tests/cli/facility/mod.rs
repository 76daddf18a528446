//! A cluster on the services of a facility.

mod broker;
mod broker_gateway;
mod broker_rig;
mod broker_standby;
mod postgres;
pub mod postgres_rig;
mod relays;
mod standby;
