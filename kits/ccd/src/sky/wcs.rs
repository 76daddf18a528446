//! World coordinates by the gnomonic projection, plain or with SIP or TPV distortions.

use super::affine::{Affine, Freedom, Matrix, determinant, product, rotation, times};
use super::{Direction, Tangent};
use crate::fits::Header;
use crate::grid::Point;

const MAX_SIP_ORDER: i32 = 9;
const TPV_TERMS: usize = 40;

#[derive(Clone, Debug)]
pub struct Wcs {
    tangent: Tangent,
    crpix: Point,
    cd: Matrix,
    /// For each axis, the powers of the pixel's two offsets and their coefficient.
    sip: [Vec<([i32; 2], f64)>; 2],
    /// For each axis, the coefficients in the order of TPV. Empty without that distortion.
    tpv: [Vec<f64>; 2],
}

impl Wcs {
    pub fn linear(crval: Point, crpix: Point, cd: [[f64; 2]; 2]) -> Self {
        Self { tangent: Tangent::at(crval), crpix, cd, sip: Default::default(), tpv: Default::default() }
    }

    /// Any other projection of RA and Dec is taken as gnomonic, which is near enough to start from. `pointing`
    /// completes a header that has only the place and the matrix.
    pub fn from_header(header: &Header, pointing: Option<Point>) -> Option<Self> {
        let pair =
            |stem: &str| Some([header.number(&format!("{stem}1"))?, header.number(&format!("{stem}2"))?]);
        let matrix = |stem: &str, diagonal: f64| {
            let entries =
                [1, 2].map(|row| [1, 2].map(|column| header.number(&format!("{stem}{row}_{column}"))));
            let or_usual = |row: usize, column: usize| {
                entries[row][column].unwrap_or(f64::from(row == column) * diagonal)
            };
            entries
                .as_flattened()
                .iter()
                .any(Option::is_some)
                .then(|| [0, 1].map(|row| [0, 1].map(|it| or_usual(row, it))))
        };
        let kind = header.text("CTYPE1").unwrap_or_default();
        let crval = match pair("CRVAL") {
            Some(crval) => kind.starts_with("RA-").then_some(crval)?,
            None => pointing?,
        };
        let scaled = || {
            let [x, y] = pair("CDELT").or(matrix("PC", 1.0).map(|_| [1.0; 2]))?;
            let (scales, turn) =
                ([[x, 0.0], [0.0, y]], rotation(header.number("CROTA2").unwrap_or(0.0).to_radians()));
            Some(matrix("PC", 1.0).map_or(product(turn, scales), |pc| product(scales, pc)))
        };
        // Where a header has both, the standard prefers PC. But one with no scale is a leftover.
        let stated = matrix("CD", 0.0)
            .filter(|_| pair("CDELT").is_none_or(|it| it == [1.0; 2]) || matrix("PC", 1.0).is_none());
        let cd = stated.or_else(scaled).filter(|&cd| (1e-18..0.1).contains(&determinant(cd).abs()))?;
        let sip = ["A", "B"].map(|stem| {
            let order =
                header.count(&format!("{stem}_ORDER")).filter(|_| kind.ends_with("-SIP")).unwrap_or(0);
            let order = order.min(MAX_SIP_ORDER as usize) as i32;
            let powers = (0..=order).flat_map(|x| (0..=order - x).map(move |y| [x, y]));
            powers.filter_map(|[x, y]| Some(([x, y], header.number(&format!("{stem}_{x}_{y}"))?))).collect()
        });
        // SCAMP wrote these terms under plain TAN, which has no parameters of its own for the second axis.
        let is_tpv = kind.ends_with("TPV")
            || ((kind.ends_with("TAN") || kind.is_empty()) && header.get("PV2_1").is_some());
        let tpv = [1, 2].map(|axis| {
            let term = |term| header.number(&format!("PV{axis}_{term}")).unwrap_or(f64::from(term == 1));
            let mut terms: Vec<f64> = (0..TPV_TERMS).filter(|_| is_tpv).map(term).collect();
            terms.truncate(terms.iter().rposition(|&term| term != 0.0).map_or(0, |last| last + 1));
            terms
        });
        Some(Self { sip, tpv, ..Self::linear(crval, pair("CRPIX")?, cd) })
    }

    /// The same for an image whose pixel coordinates are, on each axis, a factor of ±1 times these plus an offset.
    pub(crate) fn trimmed(mut self, trim: [[f64; 2]; 2]) -> Self {
        let signs = trim.map(|[sign, _]| sign);
        self.crpix = [0, 1].map(|axis| signs[axis] * self.crpix[axis] + trim[axis][1]);
        self.cd = product(self.cd, [[signs[0], 0.0], [0.0, signs[1]]]);
        for (terms, sign) in self.sip.iter_mut().zip(signs) {
            terms.iter_mut().for_each(|([x, y], term)| *term *= sign * signs[0].powi(*x) * signs[1].powi(*y));
        }
        self
    }

    pub(super) fn pointed_at(self, crval: Point) -> Self {
        Self { tangent: Tangent::at(crval), ..self }
    }

    /// Arcseconds for a pixel.
    pub fn scale(&self) -> f64 {
        determinant(self.cd).abs().sqrt() * 3600.0
    }

    /// `pixel` counts from 1.
    pub fn direction(&self, pixel: Point) -> Direction {
        self.tangent.direction(self.in_plane(pixel))
    }

    fn in_plane(&self, pixel: Point) -> Point {
        let [u, v] = [0, 1].map(|axis| pixel[axis] - self.crpix[axis]);
        let [du, dv] = [0, 1]
            .map(|it| self.sip[it].iter().map(|&([x, y], term)| term * u.powi(x) * v.powi(y)).sum::<f64>());
        let [x, y] = times(self.cd, [u + du, v + dv]);
        if self.tpv[0].is_empty() { [x, y] } else { [tpv(&self.tpv[0], x, y), tpv(&self.tpv[1], y, x)] }
    }

    /// Moves CRVAL and changes CD, until the pixels lie in those directions. The distortions stay.
    pub(super) fn fitted(mut self, pairs: &[(Point, Direction)]) -> Option<Self> {
        for _ in 0..8 {
            let in_plane = pairs.iter().map(|&(pixel, to)| [self.in_plane(pixel), self.tangent.project(to)]);
            let Affine { matrix, shift } = Affine::fit(&in_plane.collect::<Vec<_>>(), Freedom::Full)?;
            self.cd = product(matrix, self.cd);
            self.tangent = Tangent::at(self.tangent.direction(shift).degrees());
        }
        Some(self)
    }

    /// Whether a keyword is part of a WCS, the main one or an alternative.
    pub(crate) fn owns(key: &str) -> bool {
        const INDEXED: [&str; 14] = [
            "CTYPE", "CRVAL", "CRPIX", "CDELT", "CUNIT", "CROTA", "CNAME", "CRDER", "CSYER", "CD", "PC",
            "PV", "PS", "WAT",
        ];
        const NAMED: [&str; 8] =
            ["WCSAXES", "WCSNAME", "LONPOLE", "LATPOLE", "RADESYS", "RADECSYS", "EQUINOX", "EPOCH"];
        let has_index = |rest: &str| rest.starts_with(|letter: char| letter.is_ascii_digit());
        let is_sip = |rest: &str| has_index(rest) || rest == "ORDER" || rest == "DMAX";
        INDEXED.iter().any(|stem| key.strip_prefix(stem).is_some_and(has_index))
            || NAMED.iter().any(|stem| key.starts_with(stem))
            || ["A_", "B_", "AP_", "BP_"].iter().any(|stem| key.strip_prefix(stem).is_some_and(is_sip))
    }

    pub fn write(&self, header: &mut Header) {
        let has_sip = self.sip.iter().any(|terms| !terms.is_empty());
        let kind = if has_sip {
            "TAN-SIP"
        } else if self.tpv[0].is_empty() {
            "TAN"
        } else {
            "TPV"
        };
        let crval = self.tangent.centre.degrees();
        header.set("RADESYS", "ICRS", "");
        for (axis, (number, name, letter)) in [(1, "RA--", "A"), (2, "DEC-", "B")].into_iter().enumerate() {
            header.set(&format!("CTYPE{number}"), format!("{name}-{kind}").as_str(), "");
            header.set(&format!("CUNIT{number}"), "deg", "");
            header.set(&format!("CRVAL{number}"), crval[axis], "");
            header.set(&format!("CRPIX{number}"), self.crpix[axis], "");
            (1..)
                .zip(self.cd[axis])
                .for_each(|(column, entry)| header.set(&format!("CD{number}_{column}"), entry, ""));
            for (term, &value) in
                self.tpv[axis].iter().enumerate().filter(|&(term, &it)| it != 0.0 || term == 1)
            {
                header.set(&format!("PV{number}_{term}"), value, "");
            }
            if has_sip {
                let order = self.sip[axis].iter().map(|([x, y], _)| x + y).fold(2, i32::max);
                header.set(&format!("{letter}_ORDER"), order, "");
                self.sip[axis]
                    .iter()
                    .for_each(|([x, y], term)| header.set(&format!("{letter}_{x}_{y}"), *term, ""));
            }
        }
    }
}

/// The terms of each degree run from the power of `x` to that of `y`, and odd degrees end with that of the radius.
fn tpv(terms: &[f64], x: f64, y: f64) -> f64 {
    let radius = (x * x + y * y).sqrt();
    let of_degree = |degree: i32| {
        let mixed = (0..=degree).map(move |power| x.powi(degree - power) * y.powi(power));
        mixed.chain((degree % 2 == 1).then(|| radius.powi(degree)))
    };
    terms.iter().zip((0..).flat_map(of_degree)).map(|(term, power)| term * power).sum()
}
