//! One figure for each task, from where `--cost` or `--reads` says.

use std::path::Path;
use std::time::Duration;

use oarsman::{Error, Estimator, Result};
use oarsman_exec::files::as_path;
use oarsman_model::{Inputs, Magnitude};

use super::numbers::Numbers;
use crate::kits::ESTIMATORS;
use crate::values;

pub struct Figure {
    source: Source,
    scale: f64,
}

/// Each with the figures so far.
enum Source {
    Estimator(Estimator, Vec<Magnitude>),
    Column(usize, Numbers),
    Fixed(f64, usize),
}

impl Figure {
    pub fn cost(text: &str, inputs: &Inputs, unit: Option<Duration>) -> Result<Self> {
        let fixed = values::time(text).map(|time| time.as_secs_f64());
        let source = Source::parse("--cost", text, inputs, fixed, "sample, none or a time such as 2h")?;
        Ok(Self { source, scale: unit.map_or(1.0, |unit| unit.as_secs_f64()) })
    }

    pub fn reads(text: &str, inputs: &Inputs) -> Result<Self> {
        let fixed = values::memory(text).map(|bytes| bytes as f64);
        Ok(Self {
            source: Source::parse("--reads", text, inputs, fixed, "or a size such as 2G")?,
            scale: 1.0,
        })
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.source, Source::Fixed(..))
    }

    pub fn has_times(&self) -> bool {
        matches!(&self.source, Source::Column(_, numbers) if numbers.has_times)
    }

    /// For the next task.
    pub fn take(&mut self, values: &[&[u8]], folder: &Path) {
        match &mut self.source {
            Source::Fixed(_, count) => *count += 1,
            Source::Column(column, numbers) => {
                numbers.push(String::from_utf8_lossy(values[*column]).trim(), self.scale)
            }
            Source::Estimator(estimator, figures) => {
                let paths =
                    values.iter().filter(|value| !value.is_empty()).map(|value| folder.join(as_path(value)));
                let sum: f64 = paths.filter_map(|path| (estimator.cost_of)(&path)).sum();
                figures.push(Magnitude::new(sum * self.scale));
            }
        }
    }

    pub fn finish(self) -> Vec<Magnitude> {
        match self.source {
            Source::Fixed(figure, count) => vec![Magnitude::new(figure); count],
            Source::Column(_, numbers) => numbers.finish(),
            Source::Estimator(_, figures) => figures,
        }
    }
}

impl Source {
    fn parse(
        option: &str,
        text: &str,
        inputs: &Inputs,
        fixed: Result<f64, String>,
        others: &str,
    ) -> Result<Self> {
        if let Some(name) = text.strip_prefix("col:") {
            return Self::column(option, name, inputs);
        }
        if let Some(estimator) = ESTIMATORS.iter().copied().find(|estimator| estimator.name == text) {
            return Ok(Self::Estimator(estimator, Vec::new()));
        }
        let is_column = inputs.columns.iter().any(|column| column == text);
        let unknown = || Error::invalid(format!("{option}: there is no estimator `{text}`"));
        match fixed {
            Ok(figure) => Ok(Self::Fixed(figure, 0)),
            Err(_) if is_column => Err(unknown().with_help(format!("for the column, write col:{text}"))),
            Err(cause) if !text.starts_with(char::is_alphabetic) => {
                Err(Error::invalid(format!("{option} {text}: {cause}")))
            }
            Err(_) => {
                let names = ESTIMATORS.iter().map(|estimator| estimator.name).collect::<Vec<_>>().join(", ");
                Err(unknown().with_help(format!("write {names}, col:NAME, {others}")))
            }
        }
    }

    fn column(option: &str, name: &str, inputs: &Inputs) -> Result<Self> {
        let by_position =
            name.parse::<usize>().ok().and_then(|it| it.checked_sub(1)).filter(|&it| it < inputs.width());
        let column = inputs.columns.iter().position(|column| column == name).or(by_position);
        column.map(|column| Self::Column(column, Numbers::default())).ok_or_else(|| {
            let help = match (&inputs.columns[..], inputs.width()) {
                ([], ..=1) => "without --table, col:1 is the task's value".into(),
                ([], width) => {
                    format!("without --table, name a value by its position, from col:1 to col:{width}")
                }
                (columns, _) => format!("the columns are {}", columns.join(", ")),
            };
            Error::invalid(format!("{option}: there is no column `{name}`")).with_help(help)
        })
    }
}
