//! Chemical equilibrium of ideal gases and pure condensed phases, by minimising the Gibbs energy.
//!
//! ```
//! use oarsman_chem::{Mode, Products, Request, Thermo};
//!
//! let request = Request {
//!     mode: Mode::Tp,
//!     temperature: 3000.0,
//!     pressure: 101.325,
//!     reactants: "1:CO2".parse()?,
//!     products: Products::Listed("CO2 CO O2".into()),
//! };
//! let equilibrium = oarsman_chem::solve(Thermo::builtin(), &request)?;
//! assert!((equilibrium.mole_fraction("CO2") - 0.46184).abs() < 1e-5);
//! # Ok::<(), oarsman_chem::Error>(())
//! ```
//!
//! [`solve`] keeps no state, so any number of threads may call it. [`Solvers`] does the same faster when problems repeat,
//! and a [`Solver`] takes many cells of one [`Problem`] at a time. All give the same bits. Temperatures are in K and
//! pressures in kPa.

mod error;
pub mod field;
mod files;
#[cfg(feature = "jobs")]
pub mod jobs;
mod lanes;
pub mod plate;
pub mod plot;
mod problem;
mod solver;
mod solvers;
mod system;
mod thermo;

pub use error::{Error, ErrorKind, Result, quoted};
pub use files::create_whole;
pub use problem::{Equilibrium, Mode, Problem, Products, Reactants, Request};
pub use solver::{Solver, solve};
pub use solvers::Solvers;
pub use thermo::{Species, Thermo};
