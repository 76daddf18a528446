//! Writes the files that a task brought back into the job's folder.

use std::io::{self, Write};
use std::path::Path;

use oarsman_exec::files::{as_path, confined, write_whole};
use oarsman_model::{Captured, Chunk, OutputPlace, Stream, TaskResult};

/// Each file appears whole or not at all, and is durable on return. Files that the head has already delivered
/// are no longer stored, and are passed over. Returns how many were written.
pub fn deliver(
    folder: &Path,
    result: &TaskResult,
    mut chunk_at: impl FnMut(OutputPlace) -> io::Result<Option<Chunk>>,
) -> io::Result<usize> {
    let mut written = 0;
    for (index, file) in result.files.iter().enumerate() {
        let start = result.start_of(Stream::file(index));
        if chunk_at(start)?.is_none() {
            continue;
        }
        // The path comes from a worker.
        let path = folder.join(as_path(&confined(&file.path)?));
        let parents = write_whole(&path, file.executable, |draft| {
            let content = Captured { len: file.len, tail: Vec::new() };
            match content.replay(start, &mut chunk_at, |bytes| draft.write_all(bytes))? {
                0 => draft.sync_all(),
                missing => Err(io::Error::other(format!("{missing} bytes of it did not arrive"))),
            }
        })?;
        parents.sync()?;
        written += 1;
    }
    Ok(written)
}
