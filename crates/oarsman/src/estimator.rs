//! Estimators, which tell a task's cost from its input before it runs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use oarsman_exec::files::files_at;

/// A way to tell costs that `--cost NAME` can choose. A kit registers its own.
#[derive(Clone, Copy)]
pub struct Estimator {
    pub name: &'static str,
    /// For a value of a task that names a file or folder; None if it cannot tell. A task costs the sum over its values.
    pub cost_of: fn(&Path) -> Option<f64>,
}

impl Estimator {
    /// The bytes in a file, or in all files below a folder.
    pub const SIZE: Self = Self {
        name: "size",
        cost_of: |path| match path.metadata().ok()? {
            folder if folder.is_dir() => {
                Some(files_at(path, b"").ok()?.iter().map(|(_, file)| file.len() as f64).sum())
            }
            file => Some(file.len() as f64),
        },
    };

    /// The lines of a text file, judged from its size and its first 64 KiB.
    pub const LINES: Self = Self {
        name: "lines",
        cost_of: |path| {
            let size = path.metadata().ok().filter(|file| file.is_file())?.len();
            let mut file = BufReader::with_capacity(64 * 1024, File::open(path).ok()?);
            let start = file.fill_buf().ok().filter(|start| !start.is_empty())?;
            Some(
                start.iter().filter(|&&byte| byte == b'\n').count().max(1) as f64 * size as f64
                    / start.len() as f64,
            )
        },
    };
}
