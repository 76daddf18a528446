//! Reads a reference catalogue from a text table or a FITS table.

use std::path::Path;

use oarsman_inputs::{InputOptions, InputReader};
use serde::{Deserialize, Serialize};

use super::bands::{Band, Magnitudes, Role, roles};
use super::sphere::{declination, number, right_ascension};
use crate::error::{InFile, refuse};
use crate::fits::{self, FitsFile};
use crate::grid::Point;
use crate::{Error, Result};

const MAX_STARS: usize = 10_000_000;
/// Catalogues write 99.999 or -9999 where a magnitude is missing.
const FAINTEST: f64 = 50.0;
const RA_NAMES: [&str; 9] =
    ["ra", "raicrs", "raj2000", "radeg", "ramean", "alphaj2000", "rightascension", "coordra", "xworld"];
const DEC_NAMES: [&str; 11] = [
    "dec",
    "deicrs",
    "dej2000",
    "decj2000",
    "decdeg",
    "dedeg",
    "decmean",
    "deltaj2000",
    "declination",
    "coorddec",
    "yworld",
];

/// The brightest star comes first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Catalogue {
    pub name: String,
    pub(super) places: Vec<Point>,
    pub(super) bands: Vec<Magnitudes>,
}

/// The columns that matter, RA and Dec first.
struct Table {
    roles: Vec<Role>,
    columns: Vec<Vec<f64>>,
}

impl Catalogue {
    pub fn read(path: &Path, band: &Band) -> Result<Self> {
        let Table { roles, columns } =
            if fits::is_fits(path).in_file(path)? { read_fits(path, band)? } else { read_text(path, band)? };
        let place = |row: usize| [columns[0][row], columns[1][row]];
        let mut rows: Vec<usize> =
            (0..columns[0].len()).filter(|&row| place(row).iter().all(|it| it.is_finite())).collect();
        if let Some(row) = rows.iter().find(|&&row| place(row)[0].abs() > 360.0 || place(row)[1].abs() > 90.0)
        {
            refuse!("{}: star {} is not on the sky", path.display(), row + 1; "give RA and Dec in degrees");
        }
        if rows.is_empty() {
            refuse!("{}: the catalogue has no stars", path.display());
        }
        let values = |wanted: Role| {
            let column = &columns[2 + roles.iter().position(|role| *role == wanted)?];
            Some(
                column
                    .iter()
                    .map(|&it| if it.abs() < FAINTEST { it as f32 } else { f32::NAN })
                    .collect::<Vec<_>>(),
            )
        };
        let magnitudes = |role: &Role| {
            let Role::Magnitude(name) = role else { return None };
            let errors = values(Role::Error(name.clone())).unwrap_or_default();
            Some(Magnitudes { name: name.clone(), values: values(role.clone())?, errors })
        };
        let mut bands: Vec<_> = roles.iter().filter_map(magnitudes).collect();
        if let Some(fullest) =
            bands.iter().max_by_key(|band| band.values.iter().filter(|it| it.is_finite()).count())
        {
            rows.sort_by(|&one, &other| fullest.values[one].total_cmp(&fullest.values[other]));
        }
        for column in
            bands.iter_mut().flat_map(|band| [&mut band.values, &mut band.errors]).filter(|it| !it.is_empty())
        {
            *column = rows.iter().map(|&row| column[row]).collect();
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let catalogue = Self { name, places: rows.into_iter().map(place).collect(), bands };
        band.check(&catalogue).in_file(path)?;
        Ok(catalogue)
    }

    pub(super) fn is_ranked(&self) -> bool {
        !self.bands.is_empty()
    }
}

/// The places of the columns that matter, and the roles of those after RA and Dec.
fn choose(names: &[String], band: &Band) -> Result<(Vec<usize>, Vec<Role>)> {
    let plain: Vec<_> =
        names.iter().map(|it| it.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "")).collect();
    let find =
        |wanted: &[&str]| wanted.iter().find_map(|wanted| plain.iter().position(|name| name == wanted));
    let (Some(ra), Some(dec)) = (find(&RA_NAMES), find(&DEC_NAMES)) else {
        refuse!("the catalogue has no columns `ra` and `dec`"; "its columns are {}", names.join(", "));
    };
    let (places, roles): (Vec<_>, Vec<_>) = roles(names, band).into_iter().unzip();
    Ok(([vec![ra, dec], places].concat(), roles))
}

fn too_many() -> Error {
    Error::new(format!("the catalogue has over {MAX_STARS} stars"))
        .with_help("cut it to the region that was observed")
}

fn read_fits(path: &Path, band: &Band) -> Result<Table> {
    let file = FitsFile::open(path)?;
    let mut outcome = Err(Error::new("it holds no table"));
    for (index, hdu) in file.hdus.iter().enumerate().filter(|(_, hdu)| hdu.image.is_none()) {
        let header = &hdu.header;
        let Some((fields, rows)) = header.count("TFIELDS").zip(header.count("NAXIS2")) else { continue };
        let names: Vec<_> =
            (1..=fields.min(999)).map(|it| header.text(&format!("TTYPE{it}")).unwrap_or_default()).collect();
        outcome = choose(&names, band).and_then(|(places, roles)| {
            if rows > MAX_STARS.min(file.contents.len()) {
                return Err(too_many());
            }
            let form = |place: &usize| header.text(&format!("TFORM{}", place + 1)).unwrap_or_default();
            if let Some(place) =
                places.iter().find(|it| form(it).trim_start_matches('1').starts_with(char::is_numeric))
            {
                refuse!("column `{}` must hold one number in each row", names[*place]);
            }
            Ok(Table { roles, columns: fits::read_columns(&file.contents, index, &places, rows)? })
        });
        if outcome.is_ok() {
            break;
        }
    }
    outcome.in_file(path)
}

fn read_text(path: &Path, band: &Band) -> Result<Table> {
    let (mut reader, is_packed) = fits::unpacked(path).in_file(path)?;
    if !is_packed {
        return read_plain_text(path, band);
    }
    let mut plain = tempfile::NamedTempFile::new()?;
    std::io::copy(&mut std::io::Read::take(&mut reader, 400 * MAX_STARS as u64), &mut plain).in_file(path)?;
    let (stand_in, name) = (plain.path().to_string_lossy(), path.to_string_lossy());
    read_plain_text(plain.path(), band)
        .map_err(|error| Error { message: error.message.replace(&*stand_in, &name), ..error })
}

fn read_plain_text(path: &Path, band: &Band) -> Result<Table> {
    let wanted_columns = RA_NAMES.iter().chain(&DEC_NAMES).map(|&name| name.into()).collect();
    let options = InputOptions { table: Some(path.into()), wanted_columns, ..InputOptions::default() };
    // Its hints are about options that only `run` has.
    let plainly = |error| Error::from(error).with_help("give a table with one header, such as ra,dec,V");
    let mut reader = InputReader::open(&options).map_err(plainly)?;
    let names = reader.inputs().columns.clone();
    let (places, roles) = choose(&names, band).in_file(path)?;
    let mut columns = vec![Vec::new(); places.len()];
    while let Some(page) = reader.next_page().map_err(plainly)? {
        let mut cells = Vec::new();
        for row in 0..page.rows.len() {
            cells.clear();
            cells.extend(page.rows.row(row));
            for (index, (column, &place)) in columns.iter_mut().zip(&places).enumerate() {
                let cell = String::from_utf8_lossy(cells[place]);
                let value = [right_ascension, declination]
                    .get(index)
                    .map_or_else(|| number(&cell), |parse| parse(&cell));
                if value.is_none()
                    && !["", "-", "--", "na", "n/a", "nan", "null", "none"].contains(&&*cell.to_lowercase())
                {
                    refuse!(
                        "{}: star {} has `{cell}` for {}", path.display(), column.len() + 1, names[place];
                        "give RA and Dec in degrees or as h:m:s and d:m:s, and magnitudes as plain numbers"
                    );
                }
                column.push(value.unwrap_or(f64::NAN));
            }
        }
        if columns[0].len() > MAX_STARS {
            return Err(too_many()).in_file(path);
        }
    }
    Ok(Table { roles, columns })
}
