//! What argument groups, lists, ranges and tables have in common: they yield rows of values.

use oarsman_model::Source;

use crate::error::Result;

/// One thing that the user named. A source is one part, or several that are paired.
pub(crate) trait Part: Send {
    /// How messages refer to it.
    fn name(&self) -> &str;

    /// Appends the next row's values to `row`, or leaves it untouched. Never blocks.
    fn poll_row(&mut self, row: &mut Values) -> Result<Poll>;

    /// Blocks until there is more for [`Self::poll_row`] to look at.
    fn read_more(&mut self) -> Result<()> {
        Ok(())
    }

    fn width(&self) -> usize {
        1
    }

    /// The number of rows, if that is known without reading them.
    fn known_length(&self) -> Option<usize> {
        None
    }

    /// The formula for its rows, if they need not be stored.
    fn as_range(&self) -> Option<Source> {
        None
    }

    fn is_stream(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Poll {
    Row,
    NeedsMore,
    End,
}

/// The values of one row, in a buffer that is used again for the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Values {
    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The length up to the last value that is not empty.
    pub fn filled_len(&self) -> usize {
        match self.bytes.len() {
            0 => 0,
            total => self.ends.partition_point(|&end| end < total) + 1,
        }
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        Some(&self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map_while(|index| self.get(index))
    }
}
