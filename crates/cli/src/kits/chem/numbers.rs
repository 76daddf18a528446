//! Reads a table's numbers, whose decimal mark is a point or a comma.

use std::cmp::Ordering;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Decimal {
    Point,
    Comma,
    /// No cell has told yet, so one that could be read both ways is no number.
    #[value(skip)]
    Either,
}

impl Decimal {
    /// The mark that makes sense of more cells. Fails with a cell such as `101,325` if that leaves its value open.
    pub fn of<'a>(cells: impl Iterator<Item = &'a [u8]> + Clone) -> Result<Self, &'a [u8]> {
        let count = |mark: Self| cells.clone().filter_map(|cell| mark.read(cell)).count();
        match count(Self::Comma).cmp(&count(Self::Point)) {
            Ordering::Greater => Ok(Self::Comma),
            Ordering::Less => Ok(Self::Point),
            Ordering::Equal => cells.clone().find(|cell| is_open(cell)).map_or(Ok(Self::Either), Err),
        }
    }

    /// The other mark, a blank or an apostrophe may part groups of three digits.
    #[inline]
    pub fn read(self, cell: &[u8]) -> Option<f64> {
        let plain = (self != Self::Comma).then(|| fast_float2::parse(cell).ok());
        plain.flatten().or_else(|| self.read_grouped(str::from_utf8(cell).ok()?))
    }

    fn read_grouped(self, cell: &str) -> Option<f64> {
        let (decimal, group) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
            Self::Either if is_open(cell.as_bytes()) => return None,
            Self::Either => return Self::Point.read_grouped(cell).or(Self::Comma.read_grouped(cell)),
        };
        let (whole, fraction) =
            cell.split_once(decimal).map_or((cell, None), |(whole, rest)| (whole, Some(rest)));
        let groups: Vec<&str> =
            whole.split(|it: char| it == group || it.is_whitespace() || "'’".contains(it)).collect();
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let leading = groups[0].trim_start_matches(['-', '+']);
        let is_grouped = (1..=3).contains(&leading.len())
            && !leading.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3 && is_digits(group));
        let text = groups.concat() + fraction.map_or("", |_| ".") + fraction.unwrap_or_default();
        text.replace('−', "-").parse().ok().filter(|_| groups.len() == 1 || is_grouped)
    }
}

fn is_open(cell: &[u8]) -> bool {
    cell.contains(&b',') && Decimal::Point.read(cell).and(Decimal::Comma.read(cell)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str]) -> Option<Vec<Option<f64>>> {
        let mark = Decimal::of(cells.iter().map(|cell| cell.as_bytes())).ok()?;
        Some(cells.iter().map(|cell| mark.read(cell.as_bytes())).collect())
    }

    #[test]
    fn the_cells_together_tell_the_mark() {
        assert_eq!(read(&["101.325", "1e3", "x"]), Some(vec![Some(101.325), Some(1e3), None]));
        assert_eq!(
            read(&["101,325", "1.500", "1,5E-3"]),
            Some(vec![Some(101.325), Some(1500.0), Some(1.5e-3)])
        );
        assert_eq!(read(&["1,500", "0.5", "2 000"]), Some(vec![Some(1500.0), Some(0.5), Some(2000.0)]));
        assert_eq!(read(&["101,325", "3000"]), None);
        assert_eq!([&b"101,325"[..], b"2,5"].map(|cell| Decimal::Either.read(cell)), [None, Some(2.5)]);
    }
}
