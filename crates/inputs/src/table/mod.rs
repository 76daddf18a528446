//! `--table`: a header of column names, then a row of values for each task.

mod layout;
mod record;
mod sample;

use std::collections::HashMap;

use oarsman_model::Rows;

use self::layout::{Layout, read_layout};
use self::record::{Record, RecordParser};
use crate::error::{InputError, Result, counted};
use crate::file::InputFile;
use crate::options::InputOptions;
use crate::part::{Part, Poll, Values};

const LAYOUT_HELP: &str = "if the header or separator was mistaken, give --header-line or --separator";
const QUOTE_HELP: &str = r#"put the whole cell in quotes and double those inside it: "say ""hi"" twice""#;

pub(crate) struct Table {
    file: InputFile,
    layout: Layout,
    columns: Vec<String>,
    parser: RecordParser,
    record: Record,
    blanks_misfits: bool,
}

impl Table {
    pub fn open(mut file: InputFile, options: &InputOptions) -> Result<Self> {
        let layout = read_layout(&mut file, options)?;
        let columns = column_names(&layout.header, &file.place_of(layout.header_line))?;
        let parser = RecordParser::new(layout.separator);
        Ok(Self {
            file,
            layout,
            columns,
            parser,
            record: Record::default(),
            blanks_misfits: options.blanks_misfits,
        })
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Checks the record that fills the first `length` bytes of the window.
    fn check_record(&self, length: usize) -> Result<()> {
        let cells = &self.record.cells;
        if self.file.window()[..length].contains(&0) {
            Err(InputError::nul_byte(&self.file.place()))
        } else if self.record.misquoted {
            Err(misquoted(&self.file.place()))
        } else if cells.iter().any(|cell| cell.len() > Rows::MAX_VALUE_BYTES) {
            Err(InputError::long_value(&self.file.place()))
        } else if length > Rows::MAX_ROW_BYTES {
            Err(InputError::long_row(&self.file.place()))
        } else if self.blanks_misfits {
            Ok(())
        } else if self.record.width() > self.columns.len() {
            Err(self.misfit(self.record.width(), "name every column and quote cells that hold the separator"))
        } else if self.record.width() > 0 && cells.len() < self.columns.len() {
            Err(self.misfit(cells.len(), "write a separator for each empty cell"))
        } else {
            Ok(())
        }
    }

    fn misfit(&self, cells: usize, advice: &str) -> InputError {
        let (place, line) = (self.file.place(), self.layout.header_line);
        let (cells, columns) = (counted(cells, "cell"), counted(self.columns.len(), "column"));
        InputError::new(format!(
            "{place}: the row has {cells}, but the header on line {line} names {columns}"
        ))
        .with_help(format!("{advice}; {LAYOUT_HELP}"))
    }
}

impl Part for Table {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn poll_row(&mut self, row: &mut Values) -> Result<Poll> {
        while !self.file.is_exhausted() {
            let window = self.file.window();
            let length = match self.parser.parse(window, self.file.at_end(), &mut self.record) {
                Some(length) => length,
                None if window.len() > Rows::MAX_ROW_BYTES => return Err(endless_row(&self.file)),
                None => return Ok(Poll::NeedsMore),
            };
            self.check_record(length)?;
            self.file.consume(length);
            if self.record.width() > 0 {
                if (self.record.width()..=self.record.cells.len()).contains(&self.columns.len()) {
                    self.record.cells.iter().take(self.columns.len()).for_each(|cell| row.push(cell));
                } else {
                    self.columns.iter().for_each(|_| row.push(b""));
                }
                return Ok(Poll::Row);
            }
        }
        Ok(Poll::End)
    }

    fn read_more(&mut self) -> Result<()> {
        self.file.read_more()
    }

    fn width(&self) -> usize {
        self.columns.len()
    }

    fn is_stream(&self) -> bool {
        self.file.is_stream
    }
}

fn column_names(header: &Record, place: &str) -> Result<Vec<String>> {
    if header.misquoted {
        return Err(misquoted(place));
    }
    let name = |cell| String::from_utf8_lossy(cell).trim().to_owned();
    let names: Vec<String> = header.filled_cells().map(name).collect();
    let mut columns_by_name = HashMap::new();
    for (name, column) in names.iter().zip(1usize..) {
        let fault = match columns_by_name.insert(name, column) {
            _ if name.is_empty() => format!("column {column} has no name"),
            Some(earlier) => format!("columns {earlier} and {column} are both named `{name}`"),
            None => continue,
        };
        return Err(InputError::new(format!("{place}: {fault}"))
            .with_help(format!("give each column a name of its own; {LAYOUT_HELP}")));
    }
    Ok(names)
}

fn misquoted(place: &str) -> InputError {
    InputError::new(format!("{place}: a cell starts with a quote but does not end at the closing one"))
        .with_help(QUOTE_HELP)
}

fn endless_row(file: &InputFile) -> InputError {
    InputError::long_row(&file.place()).with_help("look for a quote that is never closed")
}
