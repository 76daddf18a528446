//! Reads a column of numbers, times or sizes as people write them.

use oarsman_model::Magnitude;

use crate::values;

/// A cell such as `1,500` does not tell its decimal mark, so each is read both ways until the column has told.
#[derive(Default)]
pub struct Numbers {
    with_point: Vec<Magnitude>,
    with_comma: Vec<Magnitude>,
    /// Some cell has a unit of time.
    pub has_times: bool,
}

impl Numbers {
    pub fn push(&mut self, cell: &str, scale: f64) {
        for (reading, decimal, group) in [(&mut self.with_point, '.', ','), (&mut self.with_comma, ',', '.')]
        {
            let (number, is_time) = number(cell, decimal, group).unwrap_or_default();
            reading.push(Magnitude::new(number * scale));
            self.has_times |= is_time;
        }
    }

    /// With the mark that makes sense of more cells.
    pub fn finish(self) -> Vec<Magnitude> {
        let mut readings = [self.with_point, self.with_comma];
        readings.sort_by_key(|reading| reading.iter().filter(|&&it| it == Magnitude::UNKNOWN).count());
        let [better, other] = readings;
        better
            .into_iter()
            .zip(other)
            .map(|(it, other)| if it == Magnitude::UNKNOWN { other } else { it })
            .collect()
    }
}

/// With whether it is a time, in seconds. A size is in bytes, and any other unit is ignored.
fn number(cell: &str, decimal: char, group: char) -> Option<(f64, bool)> {
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, ""));
    let is_group = |part: &str| part.bytes().take_while(u8::is_ascii_digit).count() == 3;
    let is_grouped = !whole.starts_with('0') && whole.split(group).skip(1).all(is_group);
    if fraction.contains(group) || (whole.contains(group) && !is_grouped) {
        return None;
    }
    let is_filler = |letter: char| letter == group || letter.is_whitespace() || "'’_".contains(letter);
    let plain = cell.replace(is_filler, "").replace(decimal, ".");
    let amount = plain.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    // A capital M is megabytes, and a small one minutes.
    let time = values::time(&plain).ok().filter(|_| !plain.ends_with('M'));
    match (plain.parse(), time) {
        (Ok(number), _) => Some((number, false)),
        (_, Some(time)) => Some((time.as_secs_f64(), true)),
        _ => values::memory(&plain)
            .ok()
            .map(|bytes| bytes as f64)
            .or(amount.parse().ok())
            .map(|it| (it, false)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_read(cells: &[(&str, f64)]) {
        let mut numbers = Numbers::default();
        cells.iter().for_each(|(cell, _)| numbers.push(cell, 1.0));
        assert_eq!(numbers.finish(), cells.iter().map(|&(_, it)| Magnitude::new(it)).collect::<Vec<_>>());
    }

    #[test]
    fn the_column_tells_the_decimal_mark() {
        assert_read(&[("2,125", 2125.0), ("1.500", 1.5), ("0.5", 0.5), ("1,250.5", 1250.5)]);
        assert_read(&[("2,125", 2.125), ("1.500", 1500.0), ("0,5", 0.5), ("1.250,5", 1250.5)]);
        assert_read(&[("2,125", 2.125), ("0,125", 0.125), ("1\u{a0}250", 1250.0), ("1'000", 1000.0)]);
    }

    #[test]
    fn a_cell_may_be_a_time_or_a_size() {
        assert_read(&[("2e3", 2e3), ("90s", 90.0), ("2m", 120.0), ("1:00:00", 3600.0), ("1h 30m", 5400.0)]);
        assert_read(&[
            ("2M", 2097152.0),
            ("1 KB", 1024.0),
            ("1,5 KB", 1536.0),
            ("12 pings", 12.0),
            ("n/a", 0.0),
        ]);
    }
}
