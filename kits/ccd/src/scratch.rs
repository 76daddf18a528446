//! The folder in which outputs grow and steps leave notes for each other, until the outputs move into place.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::error::{InFile, refuse};
use crate::fits::primary_header;
use crate::geometry::OURS;
use crate::{Error, Result};

/// Removed when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    /// Creates `folder` too.
    pub fn within(folder: &Path) -> Result<Self> {
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        fs::create_dir_all(folder).in_file(folder)?;
        // Workers may belong to another user of the group, so the umask decides, as it does for the outputs.
        let mut builder = tempfile::Builder::new();
        builder.prefix(".partial-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o777));
        builder.tempdir_in(folder).map(Self).in_file(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

pub(crate) fn store(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, postcard::to_stdvec(value).map_err(Error::new)?).in_file(path)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    postcard::from_bytes(&fs::read(path).in_file(path)?).map_err(Error::new).in_file(path)
}

/// Moves a synced file into place, for good.
pub(crate) fn publish(from: &Path, to: &Path) -> Result<()> {
    let folder = to.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::rename(from, to).and_then(|()| File::open(folder)?.sync_all()).in_file(to)
}

/// Refuses if any output is an input under whatever name, or might be a raw frame.
pub(crate) fn protect<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    outputs: impl IntoIterator<Item = PathBuf>,
) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let inputs: HashSet<_> = inputs.into_iter().filter_map(|path| identity(path)).collect();
    for output in outputs {
        if identity(&output).is_some_and(|file| inputs.contains(&file)) {
            refuse!("{} is an input, and would be overwritten", output.display(); "give another --out");
        }
        if primary_header(&output).is_ok_and(|header| header.get(OURS).is_none()) {
            refuse!("{} is a FITS file from elsewhere, and would be overwritten", output.display(); "remove it, or give another --out");
        }
        if output.is_dir() {
            refuse!("{} is a folder, so no file of that name can be written", output.display(); "give another --out");
        }
    }
    Ok(())
}
