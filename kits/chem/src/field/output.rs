//! Writes a table's answers as CSV or as NumPy's NPY, a batch at a time.

use std::io::{self, Write};

use super::{Field, Solved};

/// The numbers that come before the species: the cell's own, and the temperature at equilibrium.
pub const OWN_COLUMNS: [&str; 3] = ["T_K", "P_kPa", "T_out_K"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    /// A one-dimensional array of records, whose fields have the columns' names.
    Npy,
}

/// What the output repeats of a batch's input.
#[derive(Debug, Default)]
pub struct Echo {
    states: Vec<[f64; 2]>,
    /// Each row's copied cells as CSV, with a comma after each, and where the rows end.
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Echo {
    pub fn push<'a>(&mut self, temperature: f64, pressure: f64, copied: impl IntoIterator<Item = &'a [u8]>) {
        self.states.push([temperature, pressure]);
        copied.into_iter().for_each(|cell| push_text(&mut self.text, cell));
        if !self.text.is_empty() {
            self.ends.push(self.text.len());
        }
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }
}

pub struct Output {
    format: Format,
    columns: Vec<String>,
    answer_width: usize,
    rows: u64,
    buffer: Vec<u8>,
}

impl Output {
    /// Only CSV holds the `copied` columns.
    pub fn new(format: Format, copied: &[String], field: &Field) -> Self {
        let copied = if format == Format::Csv { copied } else { &[] };
        let columns = [copied, &OWN_COLUMNS.map(String::from), field.species()].concat();
        Self { format, columns, answer_width: field.answer_width(), rows: 0, buffer: Vec::new() }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Always of one length. NPY's holds the number of rows, so it must be written again at the end.
    pub fn header(&self) -> Vec<u8> {
        if self.format == Format::Npy {
            return self.npy_header();
        }
        let mut header = Vec::new();
        self.columns.iter().for_each(|name| push_text(&mut header, name.as_bytes()));
        end_row(&mut header);
        header
    }

    pub fn write(&mut self, out: &mut impl Write, echo: &Echo, solved: &Solved) -> io::Result<()> {
        self.buffer.clear();
        let (mut start, mut digits) = (0, zmij::Buffer::new());
        for (row, (state, answer)) in
            echo.states.iter().zip(solved.answers.chunks(self.answer_width)).enumerate()
        {
            if self.format == Format::Npy {
                self.buffer.extend_from_slice(bytemuck::cast_slice(state));
                self.buffer.extend_from_slice(bytemuck::cast_slice(answer));
                continue;
            }
            if let Some(&end) = echo.ends.get(row) {
                self.buffer.extend_from_slice(&echo.text[std::mem::replace(&mut start, end)..end]);
            }
            for &number in state.iter().chain(answer) {
                self.buffer.extend_from_slice(digits.format(number).as_bytes());
                self.buffer.push(b',');
            }
            end_row(&mut self.buffer);
        }
        self.rows += echo.states.len() as u64;
        out.write_all(&self.buffer)
    }

    /// Version 2.0 of the format, whose header is a Python literal in ASCII, padded to a multiple of 64 bytes.
    fn npy_header(&self) -> Vec<u8> {
        const MAGIC: &[u8] = b"\x93NUMPY\x02\x00";
        let kind = if cfg!(target_endian = "little") { "<f8" } else { ">f8" };
        let escaped = |letter: char| match letter {
            ' '..='~' if !"'\\".contains(letter) => letter.to_string(),
            _ => format!("\\U{:08x}", u32::from(letter)),
        };
        let field =
            |name: &String| format!("('{}','{kind}'),", name.chars().map(escaped).collect::<String>());
        let fields: String = self.columns.iter().map(field).collect();
        let literal = format!("{{'descr':[{fields}],'fortran_order':False,'shape':({:20},)}}", self.rows);
        let length = (MAGIC.len() + 4 + literal.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
        let padding = " ".repeat(length - literal.len() - 1);
        [MAGIC, &(length as u32).to_le_bytes(), literal.as_bytes(), padding.as_bytes(), b"\n"].concat()
    }
}

/// A cell and its comma. What a spreadsheet would take for a formula gets an apostrophe.
fn push_text(line: &mut Vec<u8>, cell: &[u8]) {
    let is_number = || cell.iter().all(|byte| b"0123456789+-.,eE".contains(byte));
    let is_formula = cell.first().is_some_and(|first| b"=+-@\t\r".contains(first)) && !is_number();
    let needs_quotes = cell.iter().any(|byte| b",\"\r\n".contains(byte));
    line.extend(needs_quotes.then_some(b'"'));
    line.extend(is_formula.then_some(b'\''));
    for part in cell.split_inclusive(|&byte| byte == b'"') {
        line.extend_from_slice(part);
        line.extend(part.last().filter(|&&byte| byte == b'"'));
    }
    line.extend_from_slice(if needs_quotes { b"\"," } else { b"," });
}

fn end_row(line: &mut Vec<u8>) {
    line.pop();
    line.push(b'\n');
}
