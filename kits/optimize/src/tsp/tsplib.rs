//! Reads TSPLIB files of the types TSP and ATSP.

use std::iter::Peekable;
use std::ops::Range;

use super::distance::{METRICS, Metric, Point};
use super::{Costs, Instance, checked_cities, checked_cost};
use crate::text::{InputError, Result, finite_number, lines, quoted};

/// The columns that a row lists, given the number of cities.
type Columns = fn(usize, usize) -> Range<usize>;

/// A triangle by columns lists the same numbers as the opposite one by rows.
const LAYOUTS: [(&[&str], Columns); 5] = [
    (&["FULL_MATRIX"], |_, cities| 0..cities),
    (&["UPPER_ROW", "LOWER_COL"], |row, cities| row + 1..cities),
    (&["UPPER_DIAG_ROW", "LOWER_DIAG_COL"], |row, cities| row..cities),
    (&["LOWER_ROW", "UPPER_COL"], |row, _| 0..row),
    (&["LOWER_DIAG_ROW", "UPPER_DIAG_COL"], |row, _| 0..row + 1),
];
const CHECK_DIMENSION: &str = "check DIMENSION, and that the file is whole";

#[derive(Default)]
struct File {
    cities: Option<usize>,
    metric: Option<Metric>,
    layout: Option<Columns>,
    matrix: Option<Vec<i32>>,
    /// Each with its line.
    coordinates: Option<Vec<(usize, Point)>>,
    display: Option<Vec<(usize, Point)>>,
}

fn keyword_and_value(line: &str) -> (String, &str) {
    let line = line.trim();
    let (keyword, value) = line.split_once([':', ' ', '\t']).unwrap_or((line, ""));
    let value = value.trim_start_matches([':', ' ', '\t']).split_whitespace().next().unwrap_or("");
    (keyword.to_ascii_uppercase(), value)
}

pub(super) fn is_tsplib(text: &str) -> bool {
    lines(text).take(100).map(|(_, line)| keyword_and_value(line).0).any(|keyword| {
        keyword == "DIMENSION" || keyword.starts_with("EDGE_WEIGHT_") || keyword.ends_with("_SECTION")
    })
}

pub(super) fn parse(text: &str) -> Result<Instance> {
    let (mut file, mut lines, mut last_line) = (File::default(), lines(text).peekable(), 1);
    while let Some((line, text)) = lines.next() {
        last_line = line;
        let (keyword, value) = keyword_and_value(text);
        let value = value.to_ascii_uppercase();
        let unsupported = |known: &str| {
            InputError::at(line, format!("{keyword} {} is not supported", quoted(&value)))
                .with_help(format!("it may be {known}"))
        };
        let cities = || {
            file.cities.ok_or_else(|| InputError::at(line, format!("no DIMENSION comes before {keyword}")))
        };
        match &*keyword {
            "EOF" => break,
            "TYPE" if value != "TSP" && value != "ATSP" => return Err(unsupported("TSP or ATSP")),
            "DIMENSION" if file.cities.is_some() => {
                return Err(InputError::at(line, "there is a second DIMENSION"));
            }
            "DIMENSION" => {
                let cities = value.parse().map_err(|_| {
                    InputError::at(line, format!("DIMENSION {} is not a count", quoted(&value)))
                })?;
                file.cities = Some(checked_cities(line, cities)?);
            }
            "EDGE_WEIGHT_TYPE" if value != "EXPLICIT" => {
                let known = METRICS.iter().find(|metric| metric.name == value);
                file.metric = Some(*known.ok_or_else(|| {
                    unsupported(&format!("EXPLICIT, {}", METRICS.map(|it| it.name).join(", ")))
                })?);
            }
            "EDGE_WEIGHT_FORMAT" if value != "FUNCTION" => {
                let known = LAYOUTS.iter().find(|(names, _)| names.contains(&&*value));
                file.layout =
                    Some(known.ok_or_else(|| unsupported(&LAYOUTS.map(|it| it.0).concat().join(", ")))?.1);
            }
            "EDGE_WEIGHT_SECTION" => {
                let layout = file.layout.ok_or_else(|| {
                    InputError::at(line, "no EDGE_WEIGHT_FORMAT says how the matrix is laid out")
                })?;
                file.matrix = Some(read_matrix(line, cities()?, layout, data(&mut lines))?);
            }
            "NODE_COORD_SECTION" => {
                let dimensions = file.metric.map(|metric| metric.dimensions);
                file.coordinates = Some(read_points(line, cities()?, dimensions, data(&mut lines))?);
            }
            "DISPLAY_DATA_SECTION" => {
                file.display = Some(read_points(line, cities()?, Some(2), data(&mut lines))?)
            }
            section if section.ends_with("_SECTION") => {
                return Err(InputError::at(
                    line,
                    format!("the section {} is not supported", quoted(section)),
                )
                .with_help("only coordinates, a matrix and display data can be read"));
            }
            _ if is_data(text) => return Err(InputError::at(line, "these numbers are in no section")),
            _ => {}
        }
    }
    file.finish(last_line)
}

fn is_data(line: &str) -> bool {
    line.trim_start().starts_with(|letter: char| letter.is_ascii_digit() || "+-.".contains(letter))
}

/// The lines up to the next keyword.
fn data<'a>(
    lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>,
) -> impl Iterator<Item = (usize, &'a str)> {
    std::iter::from_fn(|| lines.next_if(|(_, line)| is_data(line)))
}

fn number(line: usize, word: &str) -> Result<f64> {
    finite_number(word).ok_or_else(|| InputError::at(line, format!("{} is not a number", quoted(word))))
}

fn read_matrix<'a>(
    mut last_line: usize,
    cities: usize,
    columns: Columns,
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Result<Vec<i32>> {
    let cells = || (0..cities).flat_map(|row| columns(row, cities).map(move |column| (row, column)));
    let needed: usize = (0..cities).map(|row| columns(row, cities).len()).sum();
    let (mut listed, mut places) = (Vec::new(), cells());
    for (line, word) in lines.flat_map(|(line, text)| text.split_whitespace().map(move |word| (line, word))) {
        let Some((row, column)) = places.next() else {
            return Err(InputError::at(
                line,
                format!("the matrix goes on past the {needed} costs of {cities} cities"),
            )
            .with_help(CHECK_DIMENSION));
        };
        let cost = if row == column { 0.0 } else { number(line, word)? };
        if cost.fract() != 0.0 {
            return Err(InputError::at(
                line,
                format!("{} is not a whole number, as TSPLIB's costs are", quoted(word)),
            )
            .with_help("a plain matrix without the header may have decimals"));
        }
        listed.push(checked_cost(line, cost)?);
        last_line = line;
    }
    if listed.len() < needed {
        let cause =
            format!("the matrix ends after {} of the {needed} costs of {cities} cities", listed.len());
        return Err(InputError::at(last_line, cause).with_help(CHECK_DIMENSION));
    }
    if needed == cities * cities {
        return Ok(listed);
    }
    let mut matrix = vec![0; cities * cities];
    for ((row, column), cost) in cells().zip(listed) {
        (matrix[row * cities + column], matrix[column * cities + row]) = (cost, cost);
    }
    Ok(matrix)
}

fn read_points<'a>(
    mut last_line: usize,
    cities: usize,
    dimensions: Option<usize>,
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Result<Vec<(usize, Point)>> {
    let mut points = vec![None; cities];
    for (line, text) in lines {
        let numbers: Vec<f64> =
            text.split_whitespace().map(|word| number(line, word)).collect::<Result<_>>()?;
        let (&city, coordinates) = numbers.split_first().unwrap_or((&0.0, &[]));
        if !dimensions.map_or(2..=3, |count| count..=count).contains(&coordinates.len()) {
            let cause = format!(
                "a city has its number and {} coordinates, and this has {}",
                dimensions.unwrap_or(2),
                coordinates.len()
            );
            return Err(InputError::at(line, cause));
        }
        let is_listed = city.fract() == 0.0 && (1.0..=cities as f64).contains(&city);
        if !is_listed {
            return Err(InputError::at(line, format!("city {city} is not one of 1 to {cities}"))
                .with_help(CHECK_DIMENSION));
        }
        let point = std::array::from_fn(|axis| coordinates.get(axis).copied().unwrap_or(0.0));
        if let Some((earlier, _)) = points[city as usize - 1].replace((line, point)) {
            return Err(InputError::at(line, format!("city {city} is on line {earlier} too")));
        }
        last_line = line;
    }
    let count = points.iter().flatten().count();
    points.into_iter().collect::<Option<_>>().ok_or_else(|| {
        InputError::at(last_line, format!("the section ends after {count} of {cities} cities"))
            .with_help(CHECK_DIMENSION)
    })
}

impl File {
    fn finish(self, last_line: usize) -> Result<Instance> {
        let lacks = |what: &str| InputError::at(last_line, format!("the file ends without {what}"));
        let cities = self.cities.ok_or_else(|| lacks("a DIMENSION"))?;
        let matrix = match (self.metric, self.matrix, &self.coordinates) {
            (None, Some(matrix), _) => matrix,
            (Some(metric), None, Some(points)) => distances(metric, points)?,
            (Some(metric), Some(_), _) => {
                return Err(InputError::new(format!(
                    "it has a matrix, but its EDGE_WEIGHT_TYPE is {}",
                    metric.name
                ))
                .with_help("write EXPLICIT there, or remove the matrix"));
            }
            (Some(_), None, None) => return Err(lacks("a NODE_COORD_SECTION")),
            (None, None, Some(_)) => {
                return Err(lacks("an EDGE_WEIGHT_SECTION, or an EDGE_WEIGHT_TYPE such as EUC_2D"));
            }
            (None, None, None) => return Err(lacks("an EDGE_WEIGHT_SECTION")),
        };
        let is_latitude_first =
            self.display.is_none() && self.metric.is_some_and(|metric| metric.name == "GEO");
        let place = |(_, [x, y, _]): (usize, Point)| if is_latitude_first { [y, x] } else { [x, y] };
        let places = self.display.or(self.coordinates).map(|points| points.into_iter().map(place).collect());
        Ok(Instance { costs: Costs::new(cities, matrix), decimals: 0, places, names: None })
    }
}

fn distances(metric: Metric, points: &[(usize, Point)]) -> Result<Vec<i32>> {
    let cities = points.len();
    let mut matrix = vec![0; cities * cities];
    for (row, &(line, from)) in points.iter().enumerate() {
        for (column, &(other_line, to)) in points[..row].iter().enumerate() {
            let extent = |point: Point| point.iter().map(|axis| axis.abs()).sum::<f64>();
            let culprit = if extent(from) >= extent(to) { line } else { other_line };
            let cost = checked_cost(culprit, (metric.distance)(from, to))?;
            (matrix[row * cities + column], matrix[column * cities + row]) = (cost, cost);
        }
    }
    Ok(matrix)
}
