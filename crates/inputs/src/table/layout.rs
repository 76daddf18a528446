//! Decides which separator a table uses and which line is its header, or says why that is unclear.

use std::cmp::Reverse;

use oarsman_model::Rows;

use super::record::Record;
use super::sample::{Row, SAMPLE_ROWS, Sample, is_number};
use crate::error::{InputError, Result};
use crate::file::InputFile;
use crate::options::InputOptions;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Text holds no NUL, so this separator keeps a whole line as one cell.
const NO_SEPARATOR: u8 = 0;
/// A stream whose header lacks the command's names is believed after this many rows that fit it.
const CONVINCING_ROWS: usize = 8;

pub(super) struct Layout {
    pub separator: u8,
    pub header: Record,
    pub header_line: usize,
}

/// Consumes the file up to the end of its header.
pub(super) fn read_layout(file: &mut InputFile, options: &InputOptions) -> Result<Layout> {
    let announced = read_separator_line(file)?;
    if let Some(line) = options.header_line {
        skip_to_line(file, line)?;
    }
    let separators = options.separator.or(announced).map_or(SEPARATORS.to_vec(), |only| vec![only]);
    let names = options.wanted_columns.iter().map(String::as_str);
    let hints = Hints {
        wanted: names.filter(|name| !name.is_empty() && !is_number(name.as_bytes())).collect(),
        header_line: options.header_line,
    };
    loop {
        refuse_binary(file)?;
        let samples: Vec<_> = separators.iter().map(|&separator| Sample::take(file, separator)).collect();
        let seen_enough = file.at_end()
            || file.window().len() > Rows::MAX_ROW_BYTES
            || samples.iter().any(|sample| sample.rows.len() == SAMPLE_ROWS);
        match hints.choose(file, &samples) {
            Ok(reading) if seen_enough || (file.is_stream && hints.is_convincing(&reading)) => {
                let header = reading.header();
                let separator = hints.separator_for(&reading, &samples);
                file.consume(header.end);
                return Ok(Layout { separator, header: header.record.clone(), header_line: header.line });
            }
            Err(error) if seen_enough => return Err(error),
            _ => file.read_more()?,
        }
    }
}

/// Excel reads and writes a first line such as `sep=;`.
fn read_separator_line(file: &mut InputFile) -> Result<Option<u8>> {
    let line_end = |file: &InputFile| memchr::memchr2(b'\r', b'\n', file.window());
    while line_end(file).is_none() && !file.at_end() && file.window().len() <= Rows::MAX_ROW_BYTES {
        file.read_more()?;
    }
    let Some(end) = line_end(file) else { return Ok(None) };
    let line = &file.window()[..end];
    let Some((key, &[separator, ref rest @ ..])) =
        line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)
    else {
        return Ok(None);
    };
    let is_padding = |byte: &u8| [separator, b'"', b' '].contains(byte);
    if !key.eq_ignore_ascii_case(b"sep=") || separator == b'"' || !rest.iter().all(is_padding) {
        return Ok(None);
    }
    file.consume(end + 1);
    Ok(Some(separator))
}

fn skip_to_line(file: &mut InputFile, line: usize) -> Result<()> {
    let mut lines = file.lines();
    while lines.line() < line && !file.is_exhausted() {
        let window = file.window();
        let length = memchr::memchr2(b'\r', b'\n', window).map_or(window.len(), |end| end + 1);
        lines.pass(&window[..length]);
        file.consume(length);
        if length == 0 {
            file.read_more()?;
        }
    }
    Ok(())
}

fn refuse_binary(file: &mut InputFile) -> Result<()> {
    let Some(nul) = memchr::memchr(0, file.window()) else { return Ok(()) };
    file.consume(nul);
    Err(InputError::nul_byte(&file.place()))
}

/// One way to read the table.
struct Reading<'a> {
    sample: &'a Sample,
    index: usize,
    /// How many of the command's names the header has.
    names: usize,
    fitting_rows: usize,
}

impl Reading<'_> {
    fn header(&self) -> &Row {
        &self.sample.rows[self.index]
    }

    fn is_split(&self) -> bool {
        self.header().record.cells.len() > 1
    }

    fn merit(&self) -> impl Ord + use<> {
        (!self.header().record.misquoted, self.names, self.is_split(), self.fitting_rows)
    }
}

/// What the call says about the header.
struct Hints<'a> {
    wanted: Vec<&'a str>,
    header_line: Option<usize>,
}

impl Hints<'_> {
    fn choose<'a>(&self, file: &InputFile, samples: &'a [Sample]) -> Result<Reading<'a>> {
        let mut readings: Vec<_> = samples.iter().filter_map(|sample| self.read(sample)).collect();
        readings.sort_by_key(|reading| Reverse(reading.merit()));
        let mut readings = readings.into_iter();
        let best = readings.next().ok_or_else(|| self.no_header(file))?;
        if let Some(rival) = readings.next().filter(|rival| best.is_split() && rival.merit() == best.merit())
        {
            let [one, other] = [&best, &rival].map(|reading| char::from(reading.sample.separator));
            let place = file.place_of(best.header().line);
            return Err(InputError::new(format!(
                "{place}: cells could be separated by {one:?} or {other:?}"
            ))
            .with_help("say which with --separator"));
        }
        match self.rival_header(&best, samples) {
            Some([one, other]) => {
                Err(InputError::new(format!("{}: the header could be line {one} or line {other}", file.name))
                    .with_help(format!("say which with --header-line {one} or --header-line {other}")))
            }
            None => Ok(best),
        }
    }

    fn read<'a>(&self, sample: &'a Sample) -> Option<Reading<'a>> {
        let first = sample.rows.first()?;
        let index = match self.header_line {
            Some(line) => (first.line == line).then_some(0)?,
            None => sample
                .header_by_names(&self.wanted)
                .or_else(|| sample.first_full_row().filter(|&index| sample.has_title_above(index)))
                .unwrap_or(0),
        };
        let names = sample.rows[index].count_names(&self.wanted);
        Some(Reading { sample, index, names, fitting_rows: sample.count_fitting(index) })
    }

    /// The lines of two rows that could each be the header.
    fn rival_header(&self, best: &Reading, samples: &[Sample]) -> Option<[usize; 2]> {
        let (rows, line) = (&best.sample.rows, best.header().line);
        // A misspelt name can happen to be a cell of the data; two hardly can.
        if best.names == 1 && best.sample.continues_table(best.index) {
            return Some([rows[best.index - 1].line, line]);
        }
        if self.is_confirmed(best) || best.is_split() {
            return None;
        }
        // What looks like a single column may be a title above a wider table, or one set apart.
        let wider = samples.iter().filter_map(|sample| sample.rows.get(sample.first_full_row()?));
        let mut wider = wider.filter(|row| row.width() > 1 && row.line > line);
        let set_apart = match &rows[..] {
            [first, ..] if first.is_comment() => rows.iter().find(|row| !row.is_comment()),
            [_, second, third, ..] if second.follows_blank && !third.follows_blank => Some(second),
            _ => None,
        };
        wider.next().or(set_apart).map(|row| [line, row.line])
    }

    fn is_confirmed(&self, reading: &Reading) -> bool {
        reading.names > 0 || self.header_line.is_some()
    }

    /// Whether a stream's tasks can start without a look at more rows.
    fn is_convincing(&self, reading: &Reading) -> bool {
        let rows_needed = match (self.is_confirmed(reading), self.wanted.is_empty()) {
            (true, _) => usize::from(reading.header().width() < 2),
            (false, true) => 1,
            (false, false) => CONVINCING_ROWS,
        };
        reading.fitting_rows >= rows_needed
    }

    /// Under a header that is surely a single name, commas and the like are part of the values.
    fn separator_for(&self, reading: &Reading, samples: &[Sample]) -> u8 {
        match samples {
            [given] => given.separator,
            _ if reading.is_split() => reading.sample.separator,
            _ if self.is_confirmed(reading) => NO_SEPARATOR,
            _ => b',',
        }
    }

    fn no_header(&self, file: &InputFile) -> InputError {
        if file.window().len() > Rows::MAX_ROW_BYTES {
            return super::endless_row(file);
        }
        let message = match self.header_line {
            Some(line) => format!("{} has no header on line {line}", file.name),
            None => format!("{} is empty, so it has no header", file.name),
        };
        InputError::new(message).with_help("a table starts with a line that names its columns")
    }
}
