//! Reads a job's inputs from arguments, lists, ranges and tables, a page at a time.
//!
//! ```
//! use oarsman_inputs::{InputOptions, InputReader, split_command};
//!
//! let (command, groups) = split_command(["echo", ":::", "a", "b"].map(Into::into).into());
//! assert_eq!(command, ["echo"]);
//!
//! let mut reader = InputReader::open(&InputOptions { groups, ..InputOptions::default() })?;
//! assert_eq!(reader.next_page()?.map(|page| page.rows.len()), Some(2));
//! assert_eq!(reader.next_page()?, None);
//! # Ok::<(), oarsman_inputs::InputError>(())
//! ```

mod arguments;
mod error;
mod file;
mod list;
mod options;
mod part;
mod range;
mod reader;
mod source;
mod table;

pub use error::InputError;
pub use options::{InputOptions, split_command};
pub use reader::InputReader;
