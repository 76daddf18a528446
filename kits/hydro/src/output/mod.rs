//! The files that a survey produces.

pub(crate) mod geotiff;
pub(crate) mod picture;
pub(crate) mod soundings;
pub(crate) mod tiles;

use std::fs::{File, Permissions};
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Error, Result};

/// The file appears whole or not at all. It is written in `scratch`, which is on the same file system.
pub(crate) fn write_whole(
    path: &Path,
    scratch: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let written = || {
        let draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(scratch)?;
        let mut out = BufWriter::with_capacity(1 << 18, draft.as_file());
        write(&mut out)?;
        out.into_inner()?.sync_all()?;
        draft.persist(path)?;
        io::Result::Ok(())
    };
    written().map_err(|error| Error::from(error).about(format!("cannot write {}", path.display())))
}
