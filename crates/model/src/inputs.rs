//! The shape of a job's inputs, and how a task's index picks its values. Nothing is ever expanded.

use serde::{Deserialize, Serialize};

use crate::runner::{MAX_PACK_BYTES, MAX_PACK_TASKS};

/// A job has a task for every combination of one row from each source; the last source varies fastest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs {
    /// With none, the job has a single task without values.
    pub sources: Vec<Source>,
    /// Under `--table`, the names of the leading values.
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// `count` integers, padded with zeros to at least `digits` digits.
    Range { first: i64, step: i64, count: u32, digits: u8 },
    /// Rows of `width` values, which the ledger keeps in pages.
    List { width: u32 },
    /// The inputs of a function, which the engine cannot take apart. Each page is a [`Rows::pack`].
    Packs,
}

impl Inputs {
    /// The most tasks that one job can have.
    pub const MAX_TASKS: u32 = 4_000_000_000;

    /// How many values each task gets.
    pub fn width(&self) -> usize {
        self.sources.iter().map(Source::width).sum()
    }

    /// The number of rows in each source before any page is stored.
    pub fn initial_lengths(&self) -> Vec<u32> {
        let length = |source: &Source| match source {
            Source::Range { count, .. } => *count,
            Source::List { .. } | Source::Packs => 0,
        };
        self.sources.iter().map(length).collect()
    }

    /// The number of tasks that sources of these lengths make, or `None` past [`Self::MAX_TASKS`].
    pub fn task_count(lengths: &[u32]) -> Option<u32> {
        if lengths.contains(&0) {
            return Some(0);
        }
        let product = lengths.iter().try_fold(1u32, |product, &length| product.checked_mul(length))?;
        (product <= Self::MAX_TASKS).then_some(product)
    }

    /// Adds the values of `task` to `rows`. `copy_stored(source, row, rows)` supplies those of a list.
    pub fn push_task<E>(
        &self,
        lengths: &[u32],
        task: u32,
        rows: &mut Rows,
        mut copy_stored: impl FnMut(usize, u32, &mut Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        for (place, source) in self.sources.iter().enumerate() {
            let row = Self::row_of(lengths, place, task);
            match *source {
                Source::Range { first, step, digits, .. } => {
                    rows.push_value(Source::range_value(first, step, digits, row).as_bytes());
                }
                Source::List { .. } => copy_stored(place, row, rows)?,
                Source::Packs => {}
            }
        }
        rows.end_row();
        Ok(())
    }

    /// The row that `task` takes from `source`. Only the first source's length may change later.
    fn row_of(lengths: &[u32], source: usize, task: u32) -> u32 {
        let stride: u32 = lengths[source + 1..].iter().product();
        task / stride % lengths[source]
    }
}

impl Source {
    /// The text of one row of a range. A sign does not count as a digit.
    pub fn range_value(first: i64, step: i64, digits: u8, row: u32) -> String {
        let value = i128::from(first) + i128::from(step) * i128::from(row);
        let width = usize::from(digits) + usize::from(value < 0);
        format!("{value:0width$}")
    }

    /// Whether these rows, which may come from another process, can be a page of this source.
    pub fn accepts(&self, rows: &Rows) -> bool {
        match self {
            Self::Range { .. } => false,
            Self::List { width } => rows.width == *width && rows.is_well_formed(),
            Self::Packs => {
                rows.width == 0 && (1..=MAX_PACK_TASKS).contains(&rows.len) && rows.weight() <= MAX_PACK_BYTES
            }
        }
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Range { .. } => 1,
            Self::List { width } => *width as usize,
            Self::Packs => 0,
        }
    }
}

/// The next rows of one [`Source::List`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub source: u32,
    pub rows: Rows,
}

/// Rows of byte strings, packed into one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    width: u32,
    len: u32,
    ends: Vec<u32>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Rows {
    /// Linux refuses a longer argument.
    pub const MAX_VALUE_BYTES: usize = 128 * 1024 - 1;
    /// Linux refuses a longer command line under the default stack limit.
    pub const MAX_ROW_BYTES: usize = 2 << 20;

    /// In one page or message.
    pub const MAX_ROWS: u32 = 4096;

    pub fn new(width: usize) -> Self {
        Self { width: width as u32, ..Self::default() }
    }

    /// The inputs of `count` function tasks in one piece.
    pub fn pack(count: u32, bytes: Vec<u8>) -> Self {
        Self { len: count, bytes, ..Self::default() }
    }

    pub fn packed_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Adds a value to the row being built, which [`Self::end_row`] completes.
    pub fn push_value(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn end_row(&mut self) {
        self.len += 1;
        debug_assert_eq!(self.ends.len(), self.len() * self.width());
    }

    pub fn push_row<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) {
        values.into_iter().for_each(|value| self.push_value(value));
        self.end_row();
    }

    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (row * self.width()..(row + 1) * self.width()).map(|value| {
            let start = value.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.bytes[start as usize..self.ends[value] as usize]
        })
    }

    /// None if that is all of them, or if they are a pack, which cannot be taken apart.
    pub fn part(&self, rows: std::ops::Range<usize>) -> Option<Self> {
        (self.width > 0 && rows.len() < self.len()).then(|| {
            let mut part = Self::new(self.width());
            rows.for_each(|row| part.push_row(self.row(row)));
            part
        })
    }

    pub fn width(&self) -> usize {
        self.width as usize
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether these rows are enough for one page or message.
    pub fn is_full(&self) -> bool {
        self.len >= Self::MAX_ROWS || self.weight() >= 256 * 1024
    }

    /// Roughly the bytes that these take.
    pub fn weight(&self) -> usize {
        self.bytes.len() + 4 * self.ends.len()
    }

    /// Rows that came from another process are checked before they are indexed.
    pub fn is_well_formed(&self) -> bool {
        self.ends.len() == self.len() * self.width()
            && self.ends.is_sorted()
            && self.ends.last().map_or(0, |&end| end as usize) == self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_source_varies_fastest() {
        let rows = |task| [0, 1].map(|source| Inputs::row_of(&[2, 3], source, task));
        assert_eq!([0, 1, 2, 3, 5].map(rows), [[0, 0], [0, 1], [0, 2], [1, 0], [1, 2]]);
    }

    #[test]
    fn a_product_past_the_limit_is_refused() {
        assert_eq!(Inputs::task_count(&[100_000, 100_000]), None);
        assert_eq!(Inputs::task_count(&[100_000, 100_000, 0]), Some(0));
        assert_eq!(Inputs::task_count(&[]), Some(1));
    }

    #[test]
    fn rows_give_back_their_values() {
        let mut rows = Rows::new(2);
        rows.push_row([&b"a"[..], b""]);
        rows.push_row([&b"\xff"[..], b"b c"]);
        assert!(rows.is_well_formed());
        assert_eq!(rows.row(1).collect::<Vec<_>>(), [&b"\xff"[..], b"b c"]);
    }
}
