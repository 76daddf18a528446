//! Splits a record of a table into cells, without the padding around them.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::part::Values;

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub cells: Values,
    /// A quote was left open, or text follows a closing one.
    pub misquoted: bool,
}

impl Record {
    /// The number of cells, not counting empty ones at the end. A blank row has none.
    pub fn width(&self) -> usize {
        self.cells.filled_len()
    }

    pub fn filled_cells(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().take(self.width())
    }
}

pub(super) struct RecordParser {
    csv: Reader,
    separator: u8,
    cell: Vec<u8>,
}

impl RecordParser {
    pub fn new(separator: u8) -> Self {
        Self { csv: ReaderBuilder::new().delimiter(separator).build(), separator, cell: Vec::new() }
    }

    /// Parses the record that `text` starts with and returns its length, or `None` if it is not all there.
    pub fn parse(&mut self, text: &[u8], at_end: bool, record: &mut Record) -> Option<usize> {
        record.cells.clear();
        record.misquoted = false;
        self.csv.reset();
        if self.cell.len() <= text.len() {
            self.cell.resize(text.len() + 1, 0);
        }
        let mut start = 0;
        loop {
            // The CSV reader would not see a quote behind padding, and would pass over empty lines.
            start += self.count_padding(text[start..].iter());
            let rest = &text[start..];
            if matches!(rest.first(), None | Some(b'\r' | b'\n')) {
                record.cells.push(b"");
                return if rest.is_empty() { at_end.then_some(start) } else { Some(start + 1) };
            }
            let (outcome, read, written) = self.csv.read_field(rest, &mut self.cell);
            let (raw, is_last) = match outcome {
                ReadFieldResult::Field { record_end } => (&rest[..read - 1], record_end),
                _ if at_end => (rest, true),
                _ => return None,
            };
            self.push_cell(raw, written, record);
            start += read;
            if is_last {
                return Some(start);
            }
        }
    }

    fn count_padding<'a>(&self, bytes: impl Iterator<Item = &'a u8>) -> usize {
        bytes.take_while(|&&byte| byte == b' ' || (byte == b'\t' && self.separator != b'\t')).count()
    }

    fn push_cell(&self, raw: &[u8], written: usize, record: &mut Record) {
        let padding = self.count_padding(raw.iter().rev());
        let cell = &self.cell[..written.saturating_sub(padding)];
        if !raw.starts_with(b"\"") {
            return record.cells.push(cell);
        }
        // The CSV reader forgives any quoting, so the quotes that it took out are counted.
        let quotes = 2 + memchr::memchr_iter(b'"', cell).count();
        let raw = &raw[..raw.len() - padding];
        record.misquoted |= raw.len() != cell.len() + quotes || !raw.ends_with(b"\"");
        if cell.contains(&b'\r') {
            record.cells.push(&with_unix_line_ends(cell));
        } else {
            record.cells.push(cell);
        }
    }
}

fn with_unix_line_ends(text: &[u8]) -> Vec<u8> {
    let kept = (0..text.len()).filter(|&at| !text[at..].starts_with(b"\r\n"));
    kept.map(|at| if text[at] == b'\r' { b'\n' } else { text[at] }).collect()
}
