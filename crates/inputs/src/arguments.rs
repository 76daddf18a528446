//! The values that follow `:::` on the command line.

use std::ffi::OsString;

use oarsman_model::Rows;

use crate::error::{InputError, Result};
use crate::part::{Part, Poll, Values};

pub(crate) struct Arguments {
    name: String,
    words: Vec<OsString>,
    next: usize,
}

impl Arguments {
    pub fn new(words: &[OsString]) -> Result<Self> {
        let name = match words {
            [] => "an empty `:::`".to_owned(),
            [only] => format!("`::: {:.40}`", only.to_string_lossy()),
            [first, ..] => format!("`::: {:.40} ...`", first.to_string_lossy()),
        };
        if words.iter().any(|word| word.len() > Rows::MAX_VALUE_BYTES) {
            return Err(InputError::long_value(&name));
        }
        Ok(Self { name, words: words.to_vec(), next: 0 })
    }
}

impl Part for Arguments {
    fn name(&self) -> &str {
        &self.name
    }

    fn poll_row(&mut self, row: &mut Values) -> Result<Poll> {
        let Some(word) = self.words.get(self.next) else { return Ok(Poll::End) };
        row.push(word.as_encoded_bytes());
        self.next += 1;
        Ok(Poll::Row)
    }

    fn known_length(&self) -> Option<usize> {
        Some(self.words.len())
    }
}
