//! Reads Taillard's files, and the same numbers laid out job by job.

use super::{MAX_JOBS, MAX_MACHINES, Shop};
use crate::text::{InputError, Result, lines, quoted};

const LAYOUT: &str =
    "after a line with the numbers of jobs and machines comes a line of times for each machine";

struct Row {
    line: usize,
    numbers: Vec<u64>,
}

impl Shop {
    /// A file may hold several instances, of which `instance` picks one, counted from 1.
    pub fn parse(text: &str, instance: Option<usize>) -> Result<Self> {
        let mut rows = lines(text).filter_map(|(line, text)| numbers_in(line, text).transpose()).peekable();
        let mut shops = Vec::new();
        while let Some(header) = rows.next().transpose()? {
            if !shops.is_empty() && ![2, 5].contains(&header.numbers.len()) {
                return Err(
                    InputError::at(header.line, "there are more rows than the header says").with_help(LAYOUT)
                );
            }
            shops.push(read_shop(&header, &mut rows)?);
        }
        match (instance, shops.len()) {
            (_, 0) => Err(InputError::new("it holds no numbers").with_help(LAYOUT)),
            (None, 1) => Ok(shops.remove(0)),
            (Some(chosen), count) if (1..=count).contains(&chosen) => Ok(shops.remove(chosen - 1)),
            (_, count) => Err(InputError::new(format!(
                "it holds {count} instance{}",
                if count == 1 { "" } else { "s" }
            ))
            .with_help(format!("choose one with --instance, from 1 to {count}"))),
        }
    }
}

/// None for a caption.
fn numbers_in(line: usize, text: &str) -> Result<Option<Row>> {
    // Where spaces or semicolons part the numbers, a comma is inside one.
    let has_commas = !text.contains(';') && text.split(',').all(|cell| cell.split_whitespace().count() <= 1);
    let parts = |letter: char| letter.is_whitespace() || letter == ';' || (has_commas && letter == ',');
    let mut words = text.split(parts).filter(|word| !word.is_empty()).peekable();
    if words.peek().is_none_or(|first| {
        !first.contains(|letter: char| letter.is_ascii_digit()) || first.starts_with(char::is_alphabetic)
    }) {
        return Ok(None);
    }
    let number = |word: &str| {
        word.strip_suffix(".0").unwrap_or(word).parse().map_err(|_| {
            InputError::at(line, format!("{} is not a whole number from 0 to {}", quoted(word), i32::MAX))
                .with_help("give times in a unit that makes them whole")
        })
    };
    Ok(Some(Row { line, numbers: words.map(number).collect::<Result<_>>()? }))
}

fn read_shop(
    header: &Row,
    rows: &mut std::iter::Peekable<impl Iterator<Item = Result<Row>>>,
) -> Result<Shop> {
    // Taillard's seed and bounds follow. The bounds are often not the optimum, so they are not used.
    let (&[jobs, machines] | &[jobs, machines, _, _, _]) = &header.numbers[..] else {
        return Err(InputError::at(
            header.line,
            format!("a header has 2 or 5 numbers, and this has {}", header.numbers.len()),
        )
        .with_help(LAYOUT));
    };
    for (count, most, what) in [(jobs, MAX_JOBS, "jobs"), (machines, MAX_MACHINES, "machines")] {
        if !(1..=most as u64).contains(&count) {
            return Err(InputError::at(
                header.line,
                format!("there must be 1 to {most} {what}, not {count}"),
            ));
        }
    }
    let (jobs, machines) = (jobs as usize, machines as usize);
    let first = rows.peek().and_then(|row| row.as_ref().ok()).map_or(&[][..], |row| &row.numbers);
    // OR-Library's files put the machine's number, from 0, before each time.
    let is_numbered = |numbers: &[u64]| {
        numbers.len() == 2 * machines && numbers.iter().step_by(2).copied().eq(0..machines as u64)
    };
    let has_numbers = is_numbered(first) && header.numbers.len() == 2;
    let is_by_job = has_numbers || (header.numbers.len() == 2 && first.len() == machines && jobs != machines);
    let (height, width, across) =
        if is_by_job { (jobs, machines, "machines") } else { (machines, jobs, "jobs") };
    let mut shop = Shop { jobs, machines, times: vec![0; jobs * machines] };
    let (mut total, mut last_line) = (0u64, header.line);
    for place in 0..height {
        let Some(Row { line, mut numbers }) = rows.next().transpose()? else {
            return Err(InputError::at(
                last_line,
                format!("the file ends after {place} of {height} rows of times"),
            )
            .with_help("it may be cut short, or its header may be wrong"));
        };
        if has_numbers {
            if !is_numbered(&numbers) {
                return Err(InputError::at(
                    line,
                    format!("the row does not name the machines 0 to {} in order", machines - 1),
                ));
            }
            numbers = numbers.into_iter().skip(1).step_by(2).collect();
        }
        if numbers.len() != width {
            let cause = format!(
                "the row has {} times, but line {} says {width} {across}",
                numbers.len(),
                header.line
            );
            return Err(InputError::at(line, cause).with_help(LAYOUT));
        }
        total = numbers.iter().fold(total, |total, &time| total.saturating_add(time));
        if total > i32::MAX as u64 {
            return Err(InputError::at(
                line,
                format!("the times add up to more than {}, which would overflow", i32::MAX),
            )
            .with_help("give them in a larger unit"));
        }
        for (column, time) in numbers.into_iter().enumerate() {
            let (job, machine) = if is_by_job { (place, column) } else { (column, place) };
            shop.times[job * machines + machine] = time as u32;
        }
        last_line = line;
    }
    Ok(shop)
}
