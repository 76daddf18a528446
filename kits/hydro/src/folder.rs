//! The output folder, which one survey holds at a time, and the scratch folder inside it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::work::Scratch;
use crate::{Error, Result};

pub const GRID: &str = "depth.tif";
pub const PICTURE: &str = "depth.png";
pub const SUMMARY: &str = "summary.json";
pub const SOUNDINGS: &str = "soundings";
const SCRATCH: &str = ".oarsman-scratch";
const LOCK: &str = "lock";

pub(crate) struct Folder {
    pub path: PathBuf,
    pub scratch: Scratch,
    _lock: File,
}

impl Folder {
    pub fn claim(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let unusable =
            |error| Error::input(format!("cannot use {} as the output folder: {error}", path.display()));
        let whole = fs::create_dir_all(path).and_then(|()| path.canonicalize()).map_err(unusable)?;
        let outputs = [GRID, PICTURE, SUMMARY, SOUNDINGS, SCRATCH].map(|name| whole.join(name));
        let is_output =
            |input: &Path| input.canonicalize().is_ok_and(|it| outputs.iter().any(|out| it.starts_with(out)));
        if let Some(input) = inputs.iter().find(|input| is_output(input)) {
            return Err(Error::input(format!(
                "{} is an input, and lies where the outputs go",
                input.display()
            ))
            .with_help("name another folder with --out"));
        }
        let scratch = whole.join(SCRATCH);
        let lock =
            fs::create_dir_all(&scratch).and_then(|()| File::create(scratch.join(LOCK))).map_err(unusable)?;
        // Some cluster file systems have no locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::input(format!("another survey is being processed into {}", path.display()))
                .with_help("wait for it, or name another folder with --out"));
        }
        // What a killed run has left.
        for entry in fs::read_dir(&scratch)?.flatten().filter(|entry| entry.file_name() != LOCK) {
            fs::remove_file(entry.path())?;
        }
        Ok(Self { path: whole, scratch: Scratch(scratch.into()), _lock: lock })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(self.scratch.path()));
    }
}
