//! Writes cells in VTK's legacy binary format, which ParaView opens.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Case;
use crate::field::Field;

const BUFFER_BYTES: usize = 4 << 20;

/// The format holds one whole array after another, so each has a place of its own in the file to fill.
pub struct Vtk {
    /// Where each array goes on, and what waits to be written there.
    arrays: Vec<(u64, Vec<u8>)>,
}

impl Vtk {
    pub fn start(file: &File, case: &Case, field: &Field) -> io::Result<Self> {
        let ([x, y, z], [dx, dy, dz]) = (case.counts(), case.spacing());
        let (cells, points) = (x * y * z, [x + 1, y + 1, if z == 1 { 1 } else { z + 1 }]);
        let mut text = format!(
            "# vtk DataFile Version 3.0\nSlug flow over a plate\nBINARY\nDATASET STRUCTURED_POINTS\n\
             DIMENSIONS {} {} {}\nORIGIN 0 0 0\nSPACING {dx:e} {dy:e} {dz:e}\nCELL_DATA {cells}\nFIELD cells {}",
            points[0],
            points[1],
            points[2],
            field.answer_width(),
        );
        let (mut arrays, mut offset) = (Vec::new(), 0);
        for name in ["T_K"].into_iter().chain(field.species().iter().map(String::as_str)) {
            // Readers take a percent sign for the start of an escape.
            text += &format!("\n{} 1 {cells} float\n", name.replace('%', "%25"));
            file.write_all_at(text.as_bytes(), offset)?;
            offset += std::mem::take(&mut text).len() as u64;
            arrays.push((offset, Vec::new()));
            offset += 4 * cells as u64;
        }
        file.write_all_at(b"\n", offset)?;
        Ok(Self { arrays })
    }

    /// The answers of the next cells.
    pub fn push(&mut self, file: &File, answers: &[f64]) -> io::Result<()> {
        let width = self.arrays.len();
        for (place, (_, bytes)) in self.arrays.iter_mut().enumerate() {
            answers.chunks(width).for_each(|answer| bytes.extend((answer[place] as f32).to_be_bytes()));
        }
        if self.arrays[0].1.len() * width >= BUFFER_BYTES { self.flush(file) } else { Ok(()) }
    }

    pub fn flush(&mut self, file: &File) -> io::Result<()> {
        for (offset, bytes) in &mut self.arrays {
            file.write_all_at(bytes, *offset)?;
            *offset += bytes.len() as u64;
            bytes.clear();
        }
        Ok(())
    }
}
