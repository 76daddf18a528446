//! Rectangles of pixels, written as `[x1:x2,y1:y2]`.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::fits::Header;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Section {
    /// The lowest column and row, from 0.
    pub start: [usize; 2],
    pub size: [usize; 2],
    /// Whether each range was written from high to low.
    pub reversed: [bool; 2],
}

impl Section {
    pub fn new(start: [usize; 2], size: [usize; 2]) -> Self {
        Self { start, size, reversed: [false; 2] }
    }

    pub(super) fn from_header(header: &Header, key: &str) -> Result<Option<Self>> {
        // Some cameras write zeros for none.
        let text = header.text(key).filter(|text| text.replace(' ', "") != "[0:0,0:0]");
        text.map(|text| Self::try_from(text).map_err(|error| error.about(key))).transpose()
    }

    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.size[axis]
    }

    /// The place along `axis` of the pixel that comes `step`th. The inverse is [`Self::step`].
    pub fn place(&self, axis: usize, step: usize) -> usize {
        self.start[axis] + if self.reversed[axis] { self.size[axis] - 1 - step } else { step }
    }

    pub fn step(&self, axis: usize, place: usize) -> usize {
        self.place(axis, place - self.start[axis]) - self.start[axis]
    }

    pub fn fits(&self, size: [usize; 2]) -> bool {
        (0..2).all(|axis| self.range(axis).end <= size[axis])
    }

    pub(super) fn check_within(&self, size: [usize; 2], what: &str) -> Result<()> {
        if !self.fits(size) {
            refuse!(
                "{what} {self} lies outside the image of {} x {} pixels", size[0], size[1];
                "correct the header, or describe the camera in a file for --instrument"
            );
        }
        Ok(())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        (0..2)
            .all(|axis| self.start[axis] < other.range(axis).end && other.start[axis] < self.range(axis).end)
    }

    /// The smallest that holds them all.
    pub fn around(sections: impl IntoIterator<Item = Self>) -> Option<Self> {
        sections.into_iter().map(|it| Self::new(it.start, it.size)).reduce(|one, other| {
            let start = [0, 1].map(|axis| one.start[axis].min(other.start[axis]));
            Self::new(start, [0, 1].map(|axis| one.range(axis).end.max(other.range(axis).end) - start[axis]))
        })
    }
}

impl TryFrom<String> for Section {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let ends = |range: &str| {
            let end = |end: &str| (end.trim().parse::<u32>().ok()? as usize).checked_sub(1);
            range.split_once(':').and_then(|(first, last)| end(first).zip(end(last)))
        };
        let ranges = text.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']')?.split_once(','));
        let Some(ranges) = ranges.and_then(|(x, y)| Some([ends(x)?, ends(y)?])) else {
            refuse!("`{text}` is no section"; "write [x1:x2,y1:y2], counting from 1");
        };
        Ok(Self {
            start: ranges.map(|(first, last)| first.min(last)),
            size: ranges.map(|(first, last)| first.abs_diff(last) + 1),
            reversed: ranges.map(|(first, last)| first > last),
        })
    }
}

impl fmt::Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [[x1, x2], [y1, y2]] =
            [0, 1].map(|axis| [0, self.size[axis] - 1].map(|step| self.place(axis, step) + 1));
        write!(out, "[{x1}:{x2},{y1}:{y2}]")
    }
}

impl From<Section> for String {
    fn from(section: Section) -> Self {
        section.to_string()
    }
}
