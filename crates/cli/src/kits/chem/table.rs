//! Turns the rows of a table into batches of cells.

use oarsman::{Error, Result};
use oarsman_chem::field::{Batch, Echo, OWN_COLUMNS};
use oarsman_chem::{Problem, Products, Reactants, quoted};
use oarsman_inputs::{InputOptions, InputReader};
use oarsman_model::Rows;

use super::field::SolveField;
use super::numbers::Decimal;

/// The columns that say what a cell is. The first two are numbers.
const KNOWN: [&str; 5] = ["T_K", "P_kPa", "mode", "reactants", "products"];
/// Before a reactant's name, for a column of its moles.
const MOLES_PREFIX: &str = "n_";
/// A batch is cut short once its copied cells are this long.
const MOST_COPIED_BYTES: usize = 128 << 10;

type CellResult<T> = oarsman_chem::Result<T>;

pub struct Table {
    reader: InputReader,
    page: Rows,
    next_row: usize,
    parser: Parser,
    /// The places of the columns that the output repeats.
    copied: Vec<usize>,
}

/// Makes a cell of a row. An option stands in for a column that is missing or empty.
struct Parser {
    decimal: Decimal,
    /// For the temperature and the pressure, and then the mode, the reactants and the products.
    columns: [Option<usize>; 5],
    usual_state: [Option<f64>; 2],
    usual_problem: Problem,
    usual_moles: Vec<f64>,
    mole_columns: Vec<(usize, String)>,
    /// The last row's words, what they stand for, and where each of `mole_columns` goes in its cell.
    words: Option<[Vec<u8>; 3]>,
    problem: Problem,
    cell: Vec<f64>,
    mole_places: Vec<usize>,
    is_as_before: bool,
}

fn unreadable(error: oarsman_inputs::InputError) -> Error {
    Error { help: error.help, ..Error::invalid(error.message) }
}

impl Table {
    pub fn open(call: &SolveField) -> Result<Self> {
        let options = InputOptions {
            table: Some(call.cells.clone()),
            separator: call.separator,
            header_line: call.header_line,
            wanted_columns: KNOWN.map(String::from).into(),
            blanks_misfits: true,
            ..InputOptions::default()
        };
        let mut reader = InputReader::open(&options).map_err(unreadable)?;
        let page = reader.next_page().map_err(unreadable)?.map(|page| page.rows).unwrap_or_default();
        let names = &reader.inputs().columns;
        let parser = Parser::new(call, names, &page).map_err(|error| error.about(call.cells.display()))?;
        let is_copied =
            |&place: &usize| !OWN_COLUMNS.iter().any(|own| own.eq_ignore_ascii_case(&names[place]));
        Ok(Self { copied: (0..names.len()).filter(is_copied).collect(), reader, page, next_row: 0, parser })
    }

    pub fn copied_columns(&self) -> Vec<String> {
        self.copied.iter().map(|&place| self.reader.inputs().columns[place].clone()).collect()
    }

    pub fn copy_nothing(&mut self) {
        self.copied.clear();
    }

    pub fn is_stream(&self) -> bool {
        self.reader.is_stream()
    }

    pub fn has_column(&self, name: &str) -> bool {
        KNOWN.iter().zip(self.parser.columns).any(|(known, column)| *known == name && column.is_some())
    }

    /// The problem of a row without words of its own, and its moles unless columns give them.
    pub fn usual_problem(&mut self) -> CellResult<(Problem, Option<Vec<f64>>)> {
        let parser = &mut self.parser;
        parser.read_words([b""; 3])?;
        parser.words = None;
        Ok((parser.problem.clone(), parser.mole_columns.is_empty().then(|| parser.usual_moles.clone())))
    }

    /// None at the end. A stream's batch holds only what has arrived.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<(Batch, Echo)>> {
        let (mut batch, mut echo) = (Batch::default(), Echo::default());
        while batch.len() < most && echo.text_bytes() < MOST_COPIED_BYTES {
            if self.next_row == self.page.len() && self.is_stream() && !batch.is_empty() {
                break;
            }
            if self.next_row == self.page.len() {
                let Some(page) = self.reader.next_page().map_err(unreadable)? else { break };
                (self.page, self.next_row) = (page.rows, 0);
            }
            let mut row = Vec::with_capacity(self.page.width());
            for place in (self.next_row..self.page.len()).take(most - batch.len()) {
                row.clear();
                row.extend(self.page.row(place));
                let state = [0, 1].map(|which| self.parser.state(&row, which));
                let shown = state.each_ref().map(|number| *number.as_ref().unwrap_or(&f64::NAN));
                echo.push(shown[0], shown[1], self.copied.iter().map(|&column| row[column]));
                match self.parser.read(&row, state) {
                    Ok(()) => batch.push(&self.parser.problem, self.parser.is_as_before, &self.parser.cell),
                    Err(error) => batch.push_failure(error),
                }
                self.next_row += 1;
            }
        }
        Ok((!batch.is_empty()).then_some((batch, echo)))
    }
}

impl Parser {
    fn new(call: &SolveField, names: &[String], sample: &Rows) -> Result<Self> {
        let columns = KNOWN.map(|known| names.iter().position(|name| name.eq_ignore_ascii_case(known)));
        let reactant = |name: &str| {
            let (prefix, species) = name.split_at_checked(MOLES_PREFIX.len())?;
            prefix.eq_ignore_ascii_case(MOLES_PREFIX).then(|| species.to_owned())
        };
        let mole_columns: Vec<_> =
            names.iter().enumerate().filter_map(|(at, name)| Some((at, reactant(name)?))).collect();
        let missing = |what: &str, help: &str| {
            let names: Vec<String> = names.iter().take(20).map(|name| quoted(name)).collect();
            Error::invalid(format!("there is no column {what}"))
                .with_help(format!("{help}; the columns are {}", names.join(", ")))
        };
        let usual_state = [call.temperature, call.pressure];
        if let Some(which) = (0..2).find(|&which| columns[which].is_none() && usual_state[which].is_none()) {
            return Err(missing(KNOWN[which], &format!("add one, or give {}", ["-T", "-P"][which])));
        }
        if columns[3].is_none() && mole_columns.is_empty() && call.reactants.is_none() {
            return Err(missing(
                "of reactants",
                "give --reactants, a column `reactants`, or columns of moles such as n_CH4",
            ));
        }
        let numeric: Vec<usize> =
            columns[..2].iter().flatten().copied().chain(mole_columns.iter().map(|it| it.0)).collect();
        let numbers =
            (0..sample.len()).flat_map(|row| numeric.iter().filter_map(move |&at| sample.row(row).nth(at)));
        let decimal = call.decimal.map_or_else(|| Decimal::of(numbers), Ok).map_err(|cell| {
            Error::invalid(format!(
                "the comma in {} could mark decimals or thousands",
                quoted(&String::from_utf8_lossy(cell))
            ))
            .with_help("say which with --decimal comma or --decimal point")
        })?;
        let Reactants { names, moles } =
            call.reactants.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        Ok(Self {
            decimal,
            columns,
            usual_state,
            usual_problem: Problem {
                mode: call.chemistry.mode,
                reactants: names,
                products: call.chemistry.products(),
            },
            usual_moles: moles,
            mole_columns,
            words: None,
            problem: Problem::default(),
            cell: Vec::new(),
            mole_places: Vec::new(),
            is_as_before: false,
        })
    }

    #[inline]
    fn number(&self, cell: &[u8], column: &str) -> CellResult<f64> {
        self.decimal.read(cell).ok_or_else(|| {
            oarsman_chem::Error::invalid(match cell {
                [] => format!("{column} is empty"),
                _ if cell.contains(&b',') => {
                    format!("{column} is {}, which needs --decimal", quoted(&String::from_utf8_lossy(cell)))
                }
                _ => format!("{column} is {}, which is not a number", quoted(&String::from_utf8_lossy(cell))),
            })
        })
    }

    #[inline]
    fn state(&self, row: &[&[u8]], which: usize) -> CellResult<f64> {
        match (self.columns[which].map_or(&[][..], |column| row[column]), self.usual_state[which]) {
            ([], Some(usual)) => Ok(usual),
            (cell, _) => self.number(cell, KNOWN[which]),
        }
    }

    /// Leaves the row in `problem` and `cell`.
    #[inline]
    fn read(&mut self, row: &[&[u8]], [temperature, pressure]: [CellResult<f64>; 2]) -> CellResult<()> {
        if row.iter().all(|cell| cell.is_empty()) {
            return Err(oarsman_chem::Error::invalid("the row has more or fewer cells than the header"));
        }
        let words = [2, 3, 4].map(|which| self.columns[which].map_or(&[][..], |column| row[column]));
        let has_words = self.columns[2..].iter().any(Option::is_some);
        self.is_as_before = self.words.as_ref().is_some_and(|last| !has_words || *last == words);
        if !self.is_as_before {
            self.read_words(words)?;
        }
        (self.cell[0], self.cell[1]) = (temperature?, pressure?);
        for ((column, name), &place) in self.mole_columns.iter().zip(&self.mole_places) {
            self.cell[place] = self.number(row[*column], name)?;
        }
        Ok(())
    }

    fn read_words(&mut self, words: [&[u8]; 3]) -> CellResult<()> {
        let had_problem = self.words.take().is_some();
        let [mode, reactants, products] = words.map(String::from_utf8_lossy);
        let (mut problem, mut moles) = (self.usual_problem.clone(), self.usual_moles.clone());
        if !mode.is_empty() {
            problem.mode = mode.parse()?;
        }
        if !reactants.is_empty() {
            Reactants { names: problem.reactants, moles } = reactants.parse()?;
        }
        if !products.is_empty() {
            problem.products = Products::new(&products, false);
        }
        self.mole_places.clear();
        for (_, name) in &self.mole_columns {
            let place = problem.reactants.iter().position(|known| known == name).unwrap_or_else(|| {
                problem.reactants.push(name.clone());
                problem.reactants.len() - 1
            });
            self.mole_places.push(2 + place);
        }
        moles.resize(problem.reactants.len(), 0.0);
        self.cell = [&[0.0; 2], &moles[..]].concat();
        self.is_as_before = had_problem && problem == self.problem;
        (self.problem, self.words) = (problem, Some(words.map(Vec::from)));
        Ok(())
    }
}
