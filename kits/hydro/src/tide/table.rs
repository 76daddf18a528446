//! Finds the times and the levels in a tide file.

use std::ops::Range;

use super::FOOT;
use super::stamps::Stamp;
use crate::{Error, Result, text};

/// Commas come late, since they may also be decimal.
const SEPARATORS: [u8; 5] = *b";\t|, ";
/// The first reading is among so many lines.
const LONGEST_PREAMBLE: usize = 200;
/// A column is the level if its name has one of these words. The earlier are better.
const LEVEL_WORDS: [&str; 12] = [
    "verified",
    "observed",
    "level",
    "waterlevel",
    "preliminary",
    "height",
    "tide",
    "elevation",
    "wl",
    "value",
    "predicted",
    "prediction",
];
const MISSING: [&str; 7] = ["", "-", "na", "n/a", "#n/a", "nan", "null"];
const ROW_HELP: &str = "each row needs a date, a time and a level, as in `2024-03-31 14:06,1.25`";

pub(super) struct Row {
    pub line: usize,
    pub stamp: Stamp,
    pub level: f64,
}

pub(super) struct Table {
    /// Never empty.
    pub rows: Vec<Row>,
    pub unit: Option<f64>,
    pub is_in_local_time: bool,
}

struct Splitter {
    separator: u8,
    reader: csv_core::Reader,
}

impl Splitter {
    fn new(separator: u8) -> Self {
        Self { separator, reader: csv_core::ReaderBuilder::new().delimiter(separator).build() }
    }

    fn cells(&mut self, line: &str) -> Vec<String> {
        let line = format!("{line}\n");
        let (mut bytes, mut ends) = (vec![0; line.len()], vec![0; line.len()]);
        self.reader.reset();
        let (.., count) = self.reader.read_record(line.as_bytes(), &mut bytes, &mut ends);
        let starts = [0].iter().chain(&ends);
        let cells =
            starts.zip(&ends[..count]).map(|(&start, &end)| String::from_utf8_lossy(&bytes[start..end]));
        cells
            .map(|cell| cell.trim().to_owned())
            .filter(|cell| self.separator != b' ' || !cell.is_empty())
            .collect()
    }
}

/// The cells that spell a date and a time, if there are others beside them.
fn stamp_cells(cells: &[String]) -> Option<Range<usize>> {
    let spans =
        (0..cells.len().min(16)).flat_map(|start| (1..=5).rev().map(move |width| start..start + width));
    let mut spans = spans.filter(|span| span.end <= cells.len() && span.len() < cells.len());
    spans.find(|span| {
        !cells[span.end - 1].is_empty() && Stamp::parse(&cells[span.clone()].join(" ")).is_some()
    })
}

/// One way to read the file.
struct Layout {
    splitter: Splitter,
    /// The cells of the date and time, among so many.
    span: Range<usize>,
    width: usize,
    /// The first line that fits, and how many do near the top.
    first: usize,
    readings: usize,
}

impl Layout {
    fn find<'a>(lines: impl Iterator<Item = (usize, &'a str)>, separator: u8) -> Option<Self> {
        let mut splitter = Splitter::new(separator);
        let fitting = lines.take(LONGEST_PREAMBLE).enumerate().filter_map(|(index, (_, line))| {
            let cells = splitter.cells(line);
            let span = stamp_cells(&cells)?;
            let mut others = cells[..span.start].iter().chain(&cells[span.end..]);
            let is_reading =
                others.clone().any(|it| text::number(it).is_some()) || others.all(|it| is_missing(it));
            is_reading.then_some((index, span, cells.len()))
        });
        let mut fitting: Vec<_> = fitting.collect();
        // A title may hold a time too, but elsewhere.
        let span = fitting.last()?.1.clone();
        fitting.retain(|line| line.1 == span);
        Some(Self { splitter, span, width: fitting[0].2, first: fitting[0].0, readings: fitting.len() })
    }
}

impl Table {
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text::lines(text).filter(|(_, line)| line.contains(char::is_alphanumeric));
        let layout =
            SEPARATORS.into_iter().rev().filter_map(|separator| Layout::find(lines.clone(), separator));
        let layout = layout.max_by_key(|layout| layout.readings);
        let Layout { first, mut splitter, span, width, .. } =
            layout.ok_or_else(|| Error::input("it holds no tide readings").with_help(ROW_HELP))?;
        let preamble: Vec<_> = lines.clone().take(first).map(|(_, line)| line).collect();
        let header = preamble.iter().rev().map(|line| splitter.cells(line)).find(|names| {
            names.len() > 1 && names.iter().any(|name| text::has_word(name, &["date", "time", "datetime"]))
        });
        let header =
            header.or_else(|| preamble.last().map(|line| splitter.cells(line)).filter(|it| it.len() > 1));
        // Blanks also part the words of a name, so such a header does not line up with its columns.
        let header = header.filter(|names| splitter.separator != b' ' || names.len() == width);
        let columns = level_columns(header.as_deref(), &span, width, splitter.separator)?;

        let mut rows_by_column: Vec<Vec<Row>> = columns.iter().map(|_| Vec::new()).collect();
        for (line, content) in lines.skip(first) {
            let cells = splitter.cells(content);
            let wrong = |cause: &str| Error::input(format!("line {line}: {cause}")).with_help(ROW_HELP);
            if Some(&cells) == header.as_ref() {
                continue;
            }
            let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            if splitter.separator == b',' && filled > header.as_ref().map_or(width, Vec::len) {
                return Err(wrong(
                    "the row has more cells than the header; is a decimal comma also the separator?",
                ));
            }
            for (&column, rows) in columns.iter().zip(&mut rows_by_column) {
                let stamp = cells.get(span.clone()).and_then(|cells| Stamp::parse(&cells.join(" ")));
                let stamp = stamp.ok_or_else(|| wrong("the row has no date and time"))?;
                if let Some(cell) = cells.get(column).filter(|cell| !is_missing(cell)) {
                    let level =
                        text::number(cell).ok_or_else(|| wrong(&format!("`{cell}` is not a level")))?;
                    rows.push(Row { line, stamp, level });
                }
            }
        }
        let filled = columns.into_iter().zip(rows_by_column).find(|(_, rows)| !rows.is_empty());
        let (column, rows) =
            filled.ok_or_else(|| Error::input("all its levels are blank").with_help(ROW_HELP))?;
        let preamble = preamble.join(" ");
        let name = header.as_ref().and_then(|names| names.get(column));
        Ok(Self {
            rows,
            unit: name.and_then(|name| unit_in(name)).or_else(|| unit_in(&preamble)),
            is_in_local_time: text::has_word(&preamble, &["lst", "ldt", "local"]),
        })
    }
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

fn unit_in(text: &str) -> Option<f64> {
    let metric: [(&[&str], f64); 3] = [(&["m", "metres", "meters"], 1.0), (&["cm"], 0.01), (&["mm"], 0.001)];
    // As in `yyyy-mm-dd hh:mm`.
    let text =
        text.to_lowercase().replace("-mm", "").replace("/mm", "").replace(":mm", "").replace("mm/", "");
    let metric = metric.iter().find(|(names, _)| text::has_word(&text, names)).map(|(_, unit)| *unit);
    text::names_feet(&text).then_some(FOOT).or(metric)
}

/// Those that may hold the level, the best first.
fn level_columns(
    header: Option<&[String]>,
    stamp: &Range<usize>,
    width: usize,
    separator: u8,
) -> Result<Vec<usize>> {
    let is_named =
        |column: usize| header.is_none_or(|names| names.get(column).is_some_and(|it| !it.is_empty()));
    let others = 0..header.map_or(width, <[_]>::len);
    let others: Vec<_> = others.filter(|column| !stamp.contains(column) && is_named(*column)).collect();
    let named = |word: &str| {
        others
            .iter()
            .copied()
            .find(|&column| header.is_some_and(|names| text::has_word(&names[column], &[word])))
    };
    match LEVEL_WORDS.into_iter().filter_map(named).collect::<Vec<_>>() {
        columns if !columns.is_empty() => Ok(columns),
        _ if others.len() == 1 => Ok(others),
        // A .tid file may add an uncertainty.
        _ if header.is_none() && separator != b',' && stamp.end < width => Ok(vec![stamp.end]),
        _ => Err(Error::input("it is not clear which column holds the level")
            .with_help("name that column `level` in a header, and write its numbers with a decimal point")),
    }
}
