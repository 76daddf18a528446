//! Reads text files, and writes files that appear whole.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use encoding_rs_io::DecodeReaderBytes;

use crate::error::{Error, Result};

pub(crate) fn read_text(path: &Path, most_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| DecodeReaderBytes::new(file).take(most_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() as u64 > most_bytes {
        return Err(Error::invalid(format!("{} is larger than {} MiB", path.display(), most_bytes >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// A file that takes the place of `path` only when it is committed, and is never one of `inputs`.
pub fn create_whole(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<AtomicWriteFile> {
    let refused = |cause: &dyn Display| Error::invalid(format!("cannot write {}: {cause}", path.display()));
    if let Ok(existing) = path.metadata() {
        let is_same = |input: Metadata| (input.dev(), input.ino()) == (existing.dev(), existing.ino());
        if inputs.iter().any(|input| input.as_ref().metadata().is_ok_and(is_same)) {
            return Err(refused(&"it is an input").with_help("give the output another name"));
        }
        if !existing.is_file() {
            return Err(refused(&"it is not a regular file"));
        }
    }
    // A link stays a link.
    AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path)).map_err(|error| refused(&error))
}
