//! The kit on generated nights, whose stars and defects are known.

mod catalogues;
mod damage;
mod nights;
mod support;
