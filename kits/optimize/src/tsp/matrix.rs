//! Reads a plain square matrix of costs, as a program or a spreadsheet saves it.
//!
//! A title, the number of cities and a row of names may come before it, and each row may begin with a name.

use super::{Costs, Instance, checked_cities, checked_cost};
use crate::text::{InputError, Result, finite_number, lines, quoted};

const MOST_DECIMALS: u32 = 9;
const SHAPE: &str = "a matrix has a row and a column for each city";

struct Row {
    line: usize,
    /// The first cell, which is a name or a cost.
    first: String,
    /// NaN where a cell is no number.
    numbers: Vec<f64>,
    /// The first two cells after the first that are no numbers. One may be on the diagonal.
    words: Vec<(usize, String)>,
    /// All cells, if the row is text.
    labels: Vec<String>,
}

pub(super) fn parse(text: &str, decimals: Option<u32>) -> Result<Instance> {
    let lines =
        || lines(text).filter(|(_, line)| !line.trim_start().starts_with('#') && line.trim() != "EOF");
    let Some((_, last)) = lines().last() else { return Err(InputError::new("it is empty")) };
    let separator = [b'\t', b';', b'|', b','].into_iter().find(|&separator| {
        // Between spaces, a comma is a decimal one.
        let is_decimal = separator == b','
            && !last.contains(", ")
            && last.split_whitespace().filter(|it| it.contains(',')).count() > 1
            && !last.contains(char::is_alphabetic);
        last.trim().as_bytes().contains(&separator) && !is_decimal
    });
    let mut rows = Vec::new();
    for (line, text) in lines() {
        rows.extend(Row::parse(line, &cells(text, separator), separator, decimals.is_some())?);
        // The rows above the matrix are few.
        checked_cities(line, rows.len().saturating_sub(20).max(1))?;
    }
    let (all, (rows, is_named)) = (&rows, body(&rows)?);
    if let [.., heading] = &all[..all.len() - rows.len()]
        && is_named
    {
        check_order(heading, rows)?;
    }
    let cities = checked_cities(rows[0].line, rows.len())?;
    let mut listed = Vec::with_capacity(cities * cities);
    for (city, row) in rows.iter().enumerate() {
        for column in 0..cities {
            listed.push(if column == city { 0.0 } else { row.cost(column + usize::from(is_named))? });
        }
    }
    let line_of = |cell: usize| rows[cell / cities].line;
    let decimals = decimals.map_or_else(|| decimals_needed(&listed, line_of), Ok)?;
    let unit = 10f64.powi(decimals as i32);
    let matrix =
        listed.iter().enumerate().map(|(cell, cost)| checked_cost(line_of(cell), (cost * unit).round()));
    let costs = Costs::new(cities, matrix.collect::<Result<_>>()?);
    let names = is_named.then(|| rows.iter().map(|row| row.first.clone()).collect());
    Ok(Instance { costs, decimals, places: None, names })
}

fn cells(line: &str, separator: Option<u8>) -> Vec<String> {
    let Some(separator) = separator else { return line.split_whitespace().map(Into::into).collect() };
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(separator)
        .trim(csv::Trim::All)
        .from_reader(line.as_bytes());
    reader.records().flatten().next().map_or_else(Vec::new, |cells| cells.iter().map(Into::into).collect())
}

impl Row {
    fn parse(
        line: usize,
        cells: &[String],
        separator: Option<u8>,
        has_decimals: bool,
    ) -> Result<Option<Self>> {
        let Some(last) = cells.iter().rposition(|cell| !cell.is_empty()) else { return Ok(None) };
        let mut row = Self {
            line,
            first: cells[0].clone(),
            numbers: Vec::new(),
            words: Vec::new(),
            labels: Vec::new(),
        };
        for (column, cell) in cells[..=last].iter().enumerate() {
            let may_be_thousands = |mark| {
                cell.split_once(mark).is_some_and(|(whole, rest)| {
                    rest.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0')
                })
            };
            let number = finite_number(cell).or_else(|| finite_number(&cell.replace(',', ".")));
            if number.is_some()
                && !has_decimals
                && (may_be_thousands(',') || separator == Some(b';') && may_be_thousands('.'))
            {
                return Err(InputError::at(
                    line,
                    format!("{} may have decimals or a mark for thousands", quoted(cell)),
                )
                .with_help("remove such marks, or say --decimals 3"));
            }
            row.numbers.push(number.unwrap_or(f64::NAN));
            if number.is_none() && column > 0 && row.words.len() < 2 {
                row.words.push((column, cell.clone()));
            }
        }
        if row.is_text() {
            row.labels = cells[..=last].into();
        }
        Ok(Some(row))
    }

    fn cost(&self, column: usize) -> Result<f64> {
        self.numbers.get(column).copied().filter(|cost| !cost.is_nan()).ok_or_else(|| {
            let word = self.words.iter().find(|(place, _)| *place == column).map(|(_, word)| word.as_str());
            let cause = match if column == 0 { &self.first } else { word.unwrap_or("") } {
                "" => format!("column {} has no cost", column + 1),
                word => format!("{} in column {} is not a number", quoted(word), column + 1),
            };
            InputError::at(self.line, cause).with_help("give a leg that must not be used a large cost")
        })
    }

    fn is_text(&self) -> bool {
        self.numbers[1..].iter().all(|number| number.is_nan())
            && (self.numbers[0].is_nan() || self.numbers.len() > 2)
    }

    fn is_title_of(&self, row: &Row) -> bool {
        self.numbers[0].is_nan() && !self.first.is_empty() && self.numbers.len() + 1 < row.numbers.len()
    }

    /// Whether its last cells are the names that begin the rows below, as when cities are numbered.
    fn is_heading_of(&self, rows: &[Row]) -> bool {
        let has_corner = self.numbers.len() == rows.len() + 1 && self.numbers[0].is_nan();
        let is_short = self.numbers.len() == rows.len()
            && rows.first().is_some_and(|row| row.numbers.len() == rows.len() + 1);
        let names = self.numbers.iter().skip(has_corner.into());
        let counts_up = |from: u32| self.numbers.iter().copied().eq((from..).take(rows.len()).map(f64::from));
        ((has_corner || is_short) && names.zip(rows).all(|(name, row)| *name == row.numbers[0]))
            || (rows.len() > 1 && counts_up(0) && rows[0].numbers[0] == 0.0)
    }
}

/// The rows of costs, and whether each begins with a name.
fn body(mut rows: &[Row]) -> Result<(&[Row], bool)> {
    let (mut stated, mut has_heading) = (None, false);
    while let [first, rest @ ..] = rows
        && let Some(last) = rest.last()
    {
        if let [count] = first.numbers[..]
            && !count.is_nan()
        {
            stated = Some((first.line, count));
        } else if first.is_text() || first.is_title_of(last) || first.is_heading_of(rest) {
            has_heading = first.numbers.len() + 1 >= last.numbers.len();
        } else {
            break;
        }
        rows = rest;
    }
    let (Some(first), Some(last)) =
        (rows.first(), rows.last().filter(|row| rows.len() > 1 || !row.is_text()))
    else {
        return Err(InputError::new("it is neither a TSPLIB file nor a matrix of costs"));
    };
    let (cities, width) = (rows.len(), first.numbers.len());
    // Numbers are names only if the diagonal then is blank, or a matrix that lacks a row would pass.
    let has_blank_diagonal = || {
        (1..)
            .zip(rows)
            .all(|(column, row)| row.numbers.get(column).is_none_or(|cost| cost.is_nan() || *cost == 0.0))
    };
    let is_named = (first.numbers[0].is_nan() && last.numbers[0].is_nan())
        || (has_heading && width == cities + 1 && has_blank_diagonal());
    let columns = |row: &Row| row.numbers.len() - usize::from(is_named);
    // The last cell of all is on the diagonal, and may be empty.
    let is_whole = |row: &&Row| {
        row.numbers.len() == width
            || (row.line == last.line
                && row.numbers.len() + 1 == width
                && first.numbers[usize::from(is_named)].is_nan())
    };
    if let Some(row) = rows.iter().find(|row| !is_whole(row)) {
        let cause = format!(
            "the row has {} costs, and that on line {} has {}",
            columns(row),
            first.line,
            columns(first)
        );
        return Err(InputError::at(row.line, cause).with_help(SHAPE));
    }
    if columns(first) != cities {
        let cause = format!("the matrix ends with {cities} rows of {} costs", columns(first));
        return Err(InputError::at(last.line, cause).with_help(SHAPE));
    }
    match stated {
        Some((line, count)) if count != cities as f64 => {
            Err(InputError::at(line, format!("this says {count} cities, but the matrix has {cities}")))
        }
        _ => Ok((rows, is_named)),
    }
}

fn check_order(heading: &Row, rows: &[Row]) -> Result<()> {
    let columns = &heading.labels[heading.labels.len().saturating_sub(rows.len())..];
    let is_misplaced =
        |(row, column): &(&Row, &String)| row.first != **column && columns.contains(&row.first);
    match rows.iter().zip(columns).find(is_misplaced) {
        Some((row, column)) => {
            let cause = format!(
                "the row is of {}, but the column in its place is of {}",
                quoted(&row.first),
                quoted(column)
            );
            Err(InputError::at(row.line, cause).with_help("list the cities in the same order both ways"))
        }
        None => Ok(()),
    }
}

/// The fewest that make every cost whole, since the search needs whole numbers for its proof.
fn decimals_needed(costs: &[f64], line_of: impl Fn(usize) -> usize) -> Result<u32> {
    let largest = costs.iter().fold(0.0, |largest, cost| cost.abs().max(largest));
    let mut decimals = 0;
    for (cell, cost) in costs.iter().enumerate() {
        let scaled = |cost: f64, decimals: u32| cost * 10f64.powi(decimals as i32);
        while (scaled(*cost, decimals) - scaled(*cost, decimals).round()).abs()
            > 1e-14 * scaled(cost.abs(), decimals)
        {
            if decimals == MOST_DECIMALS || scaled(largest, decimals + 1) > i32::MAX.into() {
                return Err(InputError::at(
                    line_of(cell),
                    format!("{cost} has too many decimals: beside {largest} they would overflow"),
                )
                .with_help(format!("round the costs with --decimals {decimals}, or fewer")));
            }
            decimals += 1;
        }
    }
    Ok(decimals)
}
