//! What a frame consists of: files, detectors and amplifiers, as its headers or an instrument file say.

mod amplifiers;
mod cells;
mod exposure;
mod frame;
mod instrument;
mod section;

pub use amplifiers::Amplifier;
pub use exposure::Exposure;
pub use frame::{Detector, Frame, FrameFiles};
pub(crate) use frame::{OURS, name_images};
pub use instrument::{Camera, Instrument};
pub use section::Section;
