//! Slug flow over a hot plate: the temperature of each cell by finite volumes, and the files that show the result.

mod case;
mod figures;
mod heat;
mod layer;
mod vtk;

pub use case::{Case, Time};
pub use figures::Figures;
pub use heat::Heat;
pub use layer::BoundaryLayer;
pub use vtk::Vtk;
