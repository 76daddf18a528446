//! The top of a table as one separator would split it, and which of those rows would be its header.

use std::cmp::Reverse;

use super::record::{Record, RecordParser};
use crate::file::InputFile;

/// How many rows, blank ones aside, are looked at.
pub(super) const SAMPLE_ROWS: usize = 64;

pub(super) struct Row {
    pub record: Record,
    pub line: usize,
    /// Where it ends in the file's window.
    pub end: usize,
    pub follows_blank: bool,
}

impl Row {
    pub fn width(&self) -> usize {
        self.record.width()
    }

    pub fn count_names(&self, wanted: &[&str]) -> usize {
        let has =
            |name: &str| self.record.filled_cells().any(|cell| cell.eq_ignore_ascii_case(name.as_bytes()));
        wanted.iter().filter(|name| has(name)).count()
    }

    fn len(&self) -> usize {
        self.record.cells.len()
    }

    fn fits_under(&self, header: &Row) -> bool {
        !self.record.misquoted && (self.width()..=self.len()).contains(&header.width())
    }

    fn holds_only_names(&self) -> bool {
        self.record.filled_cells().all(|cell| !cell.is_empty() && !is_number(cell))
    }

    pub fn is_comment(&self) -> bool {
        self.record.cells.get(0).is_some_and(|cell| cell.starts_with(b"#"))
    }
}

/// Loose on purpose: dates, times and decimal commas are no more likely to be names than numbers are.
pub(super) fn is_number(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit) && cell.iter().all(|byte| b"0123456789+-.,:/%eE ".contains(byte))
}

pub(super) struct Sample {
    pub separator: u8,
    pub rows: Vec<Row>,
}

impl Sample {
    /// Looks at the file's window without consuming it.
    pub fn take(file: &InputFile, separator: u8) -> Self {
        let mut parser = RecordParser::new(separator);
        let (window, mut lines) = (file.window(), file.lines());
        let (mut rows, mut record) = (Vec::new(), Record::default());
        let (mut end, mut line_after_row) = (0, lines.line());
        while rows.len() < SAMPLE_ROWS
            && end < window.len()
            && let Some(length) = parser.parse(&window[end..], file.at_end(), &mut record)
        {
            let line = lines.line();
            lines.pass(&window[end..][..length]);
            end += length;
            if record.width() > 0 {
                rows.push(Row { record: record.clone(), line, end, follows_blank: line > line_after_row });
                line_after_row = lines.line();
            }
        }
        Self { separator, rows }
    }

    /// How many of the rows under `header` have a cell for each of its names, and no more.
    pub fn count_fitting(&self, header: usize) -> usize {
        self.rows[header + 1..].iter().filter(|row| row.fits_under(&self.rows[header])).count()
    }

    /// The row with the most names that the command uses, if any has one.
    pub fn header_by_names(&self, wanted: &[&str]) -> Option<usize> {
        let rank = |index: usize| {
            let row = &self.rows[index];
            (row.count_names(wanted), row.holds_only_names(), row.width() > 1, Reverse(index))
        };
        let named = (0..self.rows.len()).filter(|&index| self.rows[index].count_names(wanted) > 0);
        named.max_by_key(|&index| rank(index))
    }

    /// Whether the row at `index` would also make sense as data under the row above it.
    pub fn continues_table(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let above = index.checked_sub(1).map(|above| &self.rows[above]);
        !row.follows_blank && above.is_some_and(|above| above.width() > 1 && row.fits_under(above))
    }

    /// The first of the widest rows among those with the usual number of cells.
    pub fn first_full_row(&self) -> Option<usize> {
        let count_alike = |len: usize| self.rows.iter().filter(|row| row.len() == len).count();
        let usual = self.rows.iter().map(Row::len).max_by_key(|&len| (count_alike(len), len))?;
        let alike = (0..self.rows.len()).filter(|&index| self.rows[index].len() == usual);
        alike.min_by_key(|&index| Reverse(self.rows[index].width()))
    }

    /// Whether there is good reason to take the rows above `index` for a title. Skipping a real header
    /// would lose a task in silence, while not skipping a title ends in a message.
    pub fn has_title_above(&self, index: usize) -> bool {
        let (titles, [header, below @ ..]) = self.rows.split_at(index) else { return false };
        if !header.holds_only_names() || below.first().is_none_or(|row| row.width() < 2) {
            return false;
        }
        let has_numbers_in = |column: usize| {
            let cells = below.iter().filter_map(|row| row.record.cells.get(column));
            let mut filled = cells.filter(|cell| !cell.is_empty()).peekable();
            filled.peek().is_some() && filled.all(is_number)
        };
        let heads_numbers = (0..header.width()).any(has_numbers_in);
        titles.iter().all(|title| {
            let is_padded = title.len() == header.len();
            title.is_comment()
                || (header.follows_blank && title.width() < header.width())
                || (title.width() == 1 && (is_padded || heads_numbers))
        })
    }
}
