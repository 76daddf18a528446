//! oarsman's decisions, as state machines with no socket, file, thread or clock.
//!
//! A driver feeds [`head::Head`], [`relay::Relay`] or [`worker::Worker`] with events through `handle(now, event)`, carries out
//! what `poll_effect` yields, and sends a tick at `next_wake`. The real processes and the simulator are both
//! such drivers.

mod dispatch;
pub mod head;
pub mod relay;
pub mod sites;
mod tether;
pub mod worker;
