//! One source of a job: its parts are read side by side, and their rows are gathered into pages.

use oarsman_model::{Rows, Source};

use crate::error::{InputError, Result, counted};
use crate::part::{Part, Poll, Values};

pub(crate) struct SourceReader {
    /// Never empty.
    parts: Vec<Box<dyn Part>>,
    row: Values,
    /// How many parts have had their turn at `row`, which may wait for the others between pages.
    parts_polled: usize,
    rows_read: usize,
    ended: bool,
}

impl SourceReader {
    pub fn new(part: Box<dyn Part>) -> Self {
        Self { parts: vec![part], row: Values::default(), parts_polled: 0, rows_read: 0, ended: false }
    }

    pub fn pair_with(&mut self, part: Box<dyn Part>) -> Result<()> {
        for earlier in &self.parts {
            if let Some((ours, theirs)) = earlier.known_length().zip(part.known_length())
                && ours != theirs
            {
                return Err(unequal(earlier.name(), ours, part.name(), &theirs.to_string()));
            }
        }
        self.parts.push(part);
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.parts[0].name()
    }

    pub fn shape(&self) -> Source {
        self.as_range().unwrap_or(Source::List { width: self.width() as u32 })
    }

    pub fn is_stream(&self) -> bool {
        self.parts.iter().any(|part| part.is_stream())
    }

    /// The number of rows as far as it is known. A file counts as one row until it proves to be empty.
    pub fn length_so_far(&self) -> usize {
        let known = self.parts.iter().find_map(|part| part.known_length());
        known.unwrap_or(self.rows_read.max(usize::from(!self.ended)))
    }

    /// A page of rows, which is empty only at the end. If `eager`, it is cut short rather than wait.
    pub fn next_rows(&mut self, eager: bool) -> Result<Rows> {
        let mut rows = Rows::new(self.width());
        self.ended |= self.as_range().is_some();
        while !self.ended && !rows.is_full() {
            match self.poll_row()? {
                Poll::Row => self.finish_row(&mut rows)?,
                Poll::End => self.ended = true,
                Poll::NeedsMore => {
                    let part = &mut self.parts[self.parts_polled];
                    if eager && part.is_stream() && !rows.is_empty() {
                        break;
                    }
                    part.read_more()?;
                }
            }
        }
        Ok(rows)
    }

    fn as_range(&self) -> Option<Source> {
        self.parts[0].as_range().filter(|_| self.parts.len() == 1)
    }

    fn width(&self) -> usize {
        self.parts.iter().map(|part| part.width()).sum()
    }

    /// Every part must do as the first did: add to the row, or end.
    fn poll_row(&mut self) -> Result<Poll> {
        while let Some(part) = self.parts.get_mut(self.parts_polled) {
            let first_ended = self.parts_polled > 0 && self.row.len() == 0;
            match part.poll_row(&mut self.row)? {
                Poll::NeedsMore => return Ok(Poll::NeedsMore),
                Poll::Row if first_ended => return Err(self.ended_early(0, self.parts_polled)),
                Poll::End if self.row.len() > 0 => return Err(self.ended_early(self.parts_polled, 0)),
                Poll::Row | Poll::End => self.parts_polled += 1,
            }
        }
        Ok(if self.row.len() == 0 { Poll::End } else { Poll::Row })
    }

    fn finish_row(&mut self, rows: &mut Rows) -> Result<()> {
        self.rows_read += 1;
        if self.row.total_bytes() > Rows::MAX_ROW_BYTES {
            return Err(InputError::long_row(&format!("{}, row {}", self.name(), self.rows_read)));
        }
        rows.push_row(self.row.iter());
        self.row.clear();
        self.parts_polled = 0;
        Ok(())
    }

    fn ended_early(&self, short: usize, long: usize) -> InputError {
        let (short, long) = (&self.parts[short], &self.parts[long]);
        let more = long.known_length().map_or("more".to_owned(), |length| length.to_string());
        unequal(short.name(), self.rows_read, long.name(), &more)
    }
}

fn unequal(one: &str, length: usize, other: &str, other_length: &str) -> InputError {
    let length = counted(length, "input");
    InputError::new(format!("{one} has {length}, but is paired with {other}, which has {other_length}"))
        .with_help("give both the same length, or drop the + to run every combination")
}
