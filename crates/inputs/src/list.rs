//! A file with one value, or one command, on each line or between NULs.

use std::path::Path;

use oarsman_model::Rows;

use crate::error::{InputError, Result};
use crate::file::{Content, InputFile, Opener};
use crate::part::{Part, Poll, Values};

#[derive(Clone, Copy)]
pub(crate) struct ListFormat {
    pub null: bool,
    pub commands: bool,
}

pub(crate) struct List {
    file: InputFile,
    format: ListFormat,
    values_read: usize,
}

impl List {
    pub fn open(opener: &mut Opener, path: &Path, format: ListFormat) -> Result<Self> {
        let content = if format.null { Content::Bytes } else { Content::Text };
        Ok(Self { file: opener.open(path, content)?, format, values_read: 0 })
    }

    /// Where the first value in the window ends.
    fn find_end(&self) -> Result<Option<usize>> {
        let window = self.file.window();
        if self.format.null {
            return Ok(memchr::memchr(0, window));
        }
        match memchr::memchr3(b'\n', b'\r', 0, window) {
            Some(end) if window[end] == 0 => Err(InputError::nul_byte(&self.file.place())),
            end => Ok(end),
        }
    }

    fn skips(&self, value: &[u8]) -> bool {
        let ListFormat { null, commands } = self.format;
        match value.trim_ascii_start().first() {
            None => commands || !null,
            // Between NULs, a command may go on after a first line that is a comment.
            Some(b'#') => commands && !value.contains(&b'\n'),
            Some(_) => false,
        }
    }

    fn long_value(&self) -> InputError {
        if self.format.null {
            InputError::long_value(&format!("{}, value {}", self.file.name, self.values_read + 1))
                .with_help("with -0 only a NUL ends a value; drop -0 if there is a value on each line")
        } else {
            InputError::long_value(&self.file.place())
        }
    }
}

impl Part for List {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn poll_row(&mut self, row: &mut Values) -> Result<Poll> {
        while !self.file.is_exhausted() {
            let (window, end) = (self.file.window(), self.find_end()?);
            let value = &window[..end.unwrap_or(window.len())];
            if value.len() > Rows::MAX_VALUE_BYTES {
                return Err(self.long_value());
            }
            if end.is_none() && !self.file.at_end() {
                return Ok(Poll::NeedsMore);
            }
            let length = value.len() + usize::from(end.is_some());
            self.values_read += 1;
            if !self.skips(value) {
                row.push(value);
                self.file.consume(length);
                return Ok(Poll::Row);
            }
            self.file.consume(length);
        }
        Ok(Poll::End)
    }

    fn read_more(&mut self) -> Result<()> {
        self.file.read_more()
    }

    fn is_stream(&self) -> bool {
        self.file.is_stream
    }
}
