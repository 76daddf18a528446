//! What the command line says about inputs, and the grammar of its `:::` groups.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::error::{InputError, Result};

/// Where a job's inputs come from. Any path may be `-` for stdin.
#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// The command line from the first `:::`, `:::+`, `::::` or `::::+` on.
    pub groups: Vec<OsString>,
    /// `--from`: lists, a source each.
    pub from: Vec<PathBuf>,
    /// `--range`: `FIRST..LAST` or `FIRST..LAST:STEP`, a source each.
    pub ranges: Vec<String>,
    pub table: Option<PathBuf>,
    /// `--commands`: a list of shell lines, which combines with no other source.
    pub commands: Option<PathBuf>,
    /// `-0`: the values of lists end with NUL.
    pub null: bool,
    pub separator: Option<u8>,
    /// The line of the table's header, counted from 1.
    pub header_line: Option<usize>,
    /// The words that the command has in braces, which tell a table's header from its title.
    pub wanted_columns: Vec<String>,
    /// A table's row with too many or too few cells is no error, and comes as a row of empty ones.
    pub blanks_misfits: bool,
}

impl InputOptions {
    /// If none is named, stdin is read as a list.
    pub fn names_a_source(&self) -> bool {
        self.commands.is_some() || self.names_values()
    }

    fn names_values(&self) -> bool {
        self.table.is_some() || !self.from.is_empty() || !self.ranges.is_empty() || !self.groups.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.commands.is_some() && self.names_values() {
            return Err(InputError::new("--commands cannot be combined with another source of inputs")
                .with_help("each of its lines is a whole task; drop --commands or the other source"));
        }
        if self.table.is_none() && (self.separator.is_some() || self.header_line.is_some()) {
            return Err(InputError::new("--separator and --header-line apply only to a table")
                .with_help("name the file with --table"));
        }
        if self.header_line == Some(0) {
            return Err(InputError::new("--header-line counts lines from 1"));
        }
        if matches!(self.separator, Some(b'"' | b'\n' | b'\r' | 0 | 0x80..)) {
            return Err(InputError::new(
                "--separator must be an ASCII character other than a double quote, a line end or NUL",
            ));
        }
        Ok(())
    }

    pub(crate) fn parse_groups(&self) -> Result<Vec<Group<'_>>> {
        let groups = self.groups.chunk_by(|_, next| Marker::parse(next).is_none());
        groups.map(|words| Group::parse(&words[0], &words[1..])).collect()
    }
}

/// Splits the words after the options into the command and its groups of inputs.
pub fn split_command(mut words: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    let first_marker = words.iter().position(|word| Marker::parse(word).is_some());
    let groups = words.split_off(first_marker.unwrap_or(words.len()));
    (words, groups)
}

/// A marker and the words up to the next one.
pub(crate) struct Group<'a> {
    pub marker: Marker,
    pub words: &'a [OsString],
}

impl<'a> Group<'a> {
    fn parse(first: &OsStr, words: &'a [OsString]) -> Result<Self> {
        let marker = Marker::parse(first)
            .ok_or_else(|| InputError::new(format!("expected ::: or :::: before `{}`", first.display())))?;
        if marker.names_files && words.is_empty() {
            return Err(InputError::new(format!("{} is not followed by a file", first.display()))
                .with_help("name a file with a value on each line, or - for stdin"));
        }
        Ok(Self { marker, words })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Marker {
    pub names_files: bool,
    pub pairs: bool,
}

impl Marker {
    fn parse(word: &OsStr) -> Option<Self> {
        let word = word.to_str()?;
        matches!(word, ":::" | ":::+" | "::::" | "::::+")
            .then(|| Self { names_files: word.starts_with("::::"), pairs: word.ends_with('+') })
    }
}
