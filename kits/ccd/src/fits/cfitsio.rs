//! Calls into CFITSIO. It is handed bytes and never a path, since it reads brackets and prefixes in one as commands.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

use fitsio_sys as sys;

use crate::{Error, Result};

const READ_ONLY: c_int = 0;
const TFLOAT: c_int = 42;
/// Stands for null while CFITSIO scales the pixels.
const NULL: f32 = f32::MIN;

struct Handle<'a> {
    file: *mut sys::fitsfile,
    /// CFITSIO keeps pointers to the address and the length.
    memory: *mut (*mut c_void, usize),
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Handle<'a> {
    fn at(bytes: &'a [u8], hdu: usize) -> Result<Self> {
        let memory = Box::into_raw(Box::new((bytes.as_ptr().cast_mut().cast(), bytes.len())));
        let mut handle = Self { file: null_mut(), memory, bytes: PhantomData };
        // SAFETY: the bytes and `memory` outlive the handle. Read-only, it neither writes nor resizes them.
        checked(|status| unsafe {
            let (address, length) = (&raw mut (*memory).0, &raw mut (*memory).1);
            sys::ffomem(
                &mut handle.file,
                c"unit".as_ptr(),
                READ_ONLY,
                address,
                length.cast(),
                0,
                None,
                status,
            )
        })?;
        // SAFETY: the file is open, and the unit's type may be null.
        checked(|status| unsafe { sys::ffmahd(handle.file, hdu as c_int + 1, null_mut(), status) })?;
        Ok(handle)
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        // SAFETY: each was made in `at` and is released once, the file before the memory that it points to.
        unsafe {
            if !self.file.is_null() {
                sys::ffclos(self.file, &mut 0);
            }
            drop(Box::from_raw(self.memory));
        }
    }
}

fn checked(call: impl FnOnce(&mut c_int) -> c_int) -> Result<()> {
    let status = call(&mut 0);
    if status == 0 {
        return Ok(());
    }
    let mut text = [0u8; 81];
    // SAFETY: the text of a status has at most 30 characters.
    unsafe { sys::ffgerr(status, text.as_mut_ptr().cast()) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    Err(Error::new(format!("its data are damaged ({text})")).with_help("copy or download it again"))
}

/// The first `count` pixels of a tile-compressed image, as big-endian floats.
pub(super) fn read_image(bytes: &[u8], hdu: usize, count: usize) -> Result<Vec<u8>> {
    let handle = Handle::at(bytes, hdu)?;
    let (mut pixels, mut null) = (vec![0f32; count], NULL);
    // SAFETY: `pixels` has room for `count` floats, and `null` is one.
    checked(|status| unsafe {
        let (null, pixels) = ((&raw mut null).cast(), pixels.as_mut_ptr().cast());
        sys::ffgpv(handle.file, TFLOAT, 1, count as i64, null, pixels, &mut 0, status)
    })?;
    let stored = |pixel: f32| if pixel == NULL { f32::NAN } else { pixel }.to_be_bytes();
    Ok(pixels.into_iter().map(stored).collect::<Vec<_>>().into_flattened())
}

/// Columns of a table, counted from 0, with NaN for null values.
pub(crate) fn read_columns(
    bytes: &[u8],
    hdu: usize,
    columns: &[usize],
    rows: usize,
) -> Result<Vec<Vec<f64>>> {
    let handle = Handle::at(bytes, hdu)?;
    let read = |&column: &usize| {
        let mut values = vec![0.0; rows];
        // SAFETY: `values` has room for `rows` doubles.
        checked(|status| unsafe {
            let out = values.as_mut_ptr();
            sys::ffgcvd(handle.file, column as c_int + 1, 1, 1, rows as i64, f64::NAN, out, &mut 0, status)
        })?;
        Ok(values)
    };
    columns.iter().map(read).collect()
}
