//! Lays out a file of float images, whose pixels and headers are then written in any order by any process.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::card::CARD;
use super::{BLOCK, BigFloat, Header, Value};
use crate::Result;
use crate::aligned::Aligned;
use crate::error::refuse;

/// Room for what is measured after the layout is fixed. It also keeps two images off the same page of memory, which
/// writers on different hosts must not share.
const SPARE_CARDS: usize = 72;
/// Pixels go out in pieces that fit the second-level cache.
const PIXELS_AT_ONCE: usize = 16 * 1024;

/// The place of one unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    name: String,
    size: Option<[usize; 2]>,
    header: usize,
    data: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// An empty unit ahead of several images. A single image is itself the primary unit.
    pub primary: Option<Slot>,
    pub images: Vec<Slot>,
    pub end: usize,
}

impl Layout {
    /// Each image has a name, a size, and the header that is known so far.
    pub fn new(primary: &Header, images: &[(&str, [usize; 2], &Header)]) -> Self {
        let mut end = 0;
        let mut place = |name: &str, size: Option<[usize; 2]>, header: &Header| {
            let data =
                end + (header.to_bytes().len() + name.len() + SPARE_CARDS * CARD).next_multiple_of(BLOCK);
            let slot = Slot { name: name.into(), size, header: end, data };
            end = data + size.map_or(0, |[width, height]| (4 * width * height).next_multiple_of(BLOCK));
            slot
        };
        let primary = (images.len() > 1).then(|| place("", None, primary));
        let images = images.iter().map(|&(name, size, header)| place(name, Some(size), header)).collect();
        Self { primary, images, end }
    }

    pub fn create(&self, path: &Path) -> Result<()> {
        Ok(File::create(path)?.set_len(self.end as u64)?)
    }
}

impl Slot {
    pub fn write_header(&self, file: &File, header: &Header) -> Result<()> {
        let mut structure = Header::image_structure(self.header == 0, -32, self.size);
        if self.header > 0 {
            structure.set("EXTNAME", self.name.as_str(), "");
        }
        let mut bytes = [structure.to_bytes(), Header::merged([header]).to_bytes()].concat();
        let room = self.data - self.header - CARD;
        if bytes.len() > room {
            refuse!("the header of the output outgrew its room");
        }
        bytes.resize(room, b' ');
        bytes.extend(format!("{:CARD$}", "END").bytes());
        Ok(file.write_all_at(&bytes, self.header as u64)?)
    }

    pub fn writer(&self, path: &Path) -> Result<ImageWriter> {
        let file = File::options().write(true).open(path)?;
        Ok(ImageWriter::new(file, self.data, self.size.unwrap_or_default()[0]))
    }
}

impl Header {
    /// The cards that an image's header must start with.
    pub fn image_structure(is_primary: bool, bits: i32, size: Option<[usize; 2]>) -> Self {
        Self::structure((!is_primary).then_some("IMAGE"), bits, size)
    }

    fn structure(extension: Option<&str>, bits: i32, size: Option<[usize; 2]>) -> Self {
        let mut header = Self::default();
        match extension {
            Some(kind) => header.set("XTENSION", kind, ""),
            None => header.set("SIMPLE", true, ""),
        }
        header.set("BITPIX", bits, "");
        header.set("NAXIS", size.map_or(0, |size| size.len()), "");
        for (key, length) in ["NAXIS1", "NAXIS2"].into_iter().zip(size.into_iter().flatten()) {
            header.set(key, length, "");
        }
        if extension.is_some() {
            header.set("PCOUNT", 0, "");
            header.set("GCOUNT", 1, "");
        } else {
            header.set("EXTEND", true, "");
        }
        header
    }

    /// Writes this header, then its data, each padded to whole blocks.
    pub fn write_unit(
        &self,
        out: &mut impl Write,
        data: impl FnOnce(&mut dyn Write) -> std::io::Result<usize>,
    ) -> Result<()> {
        let mut bytes = self.to_bytes();
        bytes.extend(b"END");
        bytes.resize(bytes.len().next_multiple_of(BLOCK), b' ');
        out.write_all(&bytes)?;
        let length = data(out)?;
        Ok(out.write_all(&[0; BLOCK][..length.next_multiple_of(BLOCK) - length])?)
    }
}

/// Gathers pixels into pieces that end where pages of the file do, since the kernel zeroes a page that is new and
/// written in part. The last piece goes out in [`Self::flush`] or [`Self::finish`].
pub struct ImageWriter {
    file: File,
    offset: usize,
    width: usize,
    stored: Aligned<BigFloat>,
    /// The place in the file of the first stored pixel, and how many there are.
    start: usize,
    held: usize,
}

impl ImageWriter {
    pub fn new(file: File, offset: usize, width: usize) -> Self {
        Self { file, offset, width, stored: Aligned::zeros(PIXELS_AT_ONCE), start: offset, held: 0 }
    }

    /// Writes rows from row `y` on.
    pub fn write(&mut self, y: usize, mut pixels: &[f32]) -> Result<()> {
        let place = self.offset + 4 * y * self.width;
        if place != self.start + 4 * self.held {
            self.flush()?;
            self.start = place;
        }
        while !pixels.is_empty() {
            let room = &mut self.stored[self.held..PIXELS_AT_ONCE - self.start / 4 % PIXELS_AT_ONCE];
            let count = room.len().min(pixels.len());
            encode(pixels, room);
            (self.held, pixels) = (self.held + count, &pixels[count..]);
            if count == room.len() {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.write_all_at(self.stored[..self.held].as_flattened(), self.start as u64)?;
        self.start += 4 * std::mem::take(&mut self.held);
        Ok(())
    }

    /// On a network file system, other hosts see the pixels only now, and a full disk may show only now.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        Ok(self.file.sync_data()?)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn encode(pixels: &[f32], stored: &mut [BigFloat]) {
    stored.iter_mut().zip(pixels).for_each(|(stored, pixel)| *stored = pixel.to_be_bytes());
}

/// Appends a row's value to the bytes of the table.
pub type Cell<'a, Row> = Box<dyn Fn(&Row, &mut Vec<u8>) + 'a>;

pub struct Column<'a, Row> {
    pub name: &'static str,
    pub unit: &'a str,
    pub comment: &'static str,
    /// As in `TFORM`: a count, and a letter for the type.
    pub form: (usize, char),
    pub cell: Cell<'a, Row>,
}

/// Writes a binary table at `offset`.
pub fn write_table<Row>(
    mut file: &File,
    offset: usize,
    cards: &[(String, Value, &str)],
    columns: &[Column<Row>],
    rows: &[Row],
) -> Result<()> {
    let bytes_of = |&Column { form: (count, kind), .. }: &Column<Row>| match kind {
        'D' => 8 * count,
        'I' => 2 * count,
        _ => 4 * count,
    };
    let width = columns.iter().map(bytes_of).sum();
    let mut header = Header::structure(Some("BINTABLE"), 8, Some([width, rows.len()]));
    header.set("TFIELDS", columns.len(), "");
    for (number, column) in (1..).zip(columns) {
        header.set(&format!("TTYPE{number}"), column.name, column.comment);
        header.set(&format!("TFORM{number}"), format!("{}{}", column.form.0, column.form.1).as_str(), "");
        if !column.unit.is_empty() {
            header.set(&format!("TUNIT{number}"), column.unit, "");
        }
    }
    cards.iter().for_each(|(key, value, comment)| header.set(key, value.clone(), comment));
    file.seek(SeekFrom::Start(offset as u64))?;
    let mut out = BufWriter::with_capacity(4 * PIXELS_AT_ONCE, file);
    let mut bytes = Vec::new();
    header.write_unit(&mut out, |out| {
        for row in rows {
            bytes.clear();
            columns.iter().for_each(|column| (column.cell)(row, &mut bytes));
            out.write_all(&bytes)?;
        }
        Ok(width * rows.len())
    })?;
    Ok(out.flush()?)
}
