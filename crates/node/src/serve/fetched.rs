//! Delivers fetched files before their results commit, so that a task which shows as done has its files in place.

use std::io;

use oarsman_exec::files::as_path;
use oarsman_model::{Change, JobId, Judged, Verdict, Write, only};

use crate::delivery::deliver;
use crate::head::{Committer, Gate};

pub(super) struct Deliver;

impl Gate for Deliver {
    fn pass(&mut self, mut writes: Vec<Write>, committer: &mut Committer) -> io::Result<Vec<Write>> {
        for write in &mut writes {
            if let Write::Chunk { chunk, provisional, .. } = write {
                *provisional = chunk.place.stream.is_file();
            }
        }
        if !writes.iter().any(|write| with_files(write).is_some()) {
            return Ok(writes);
        }
        // Files are read from the ledger, and chunks may commit before anything else.
        let (chunks, mut writes): (Vec<_>, Vec<_>) =
            writes.into_iter().partition(|write| matches!(write, Write::Chunk { .. }));
        committer.commit(chunks)?;
        let ledger = || committer.store().ledger();
        let mut delivered = Vec::new();
        for (job, results) in writes.iter().filter_map(with_files) {
            let spec = ledger().and_then(|ledger| ledger.spec(job)).ok().flatten();
            let Some(spec) = spec.filter(|spec| spec.staging.head_delivers) else { continue };
            for Judged { result, .. } in results.iter().filter(|judged| judged.verdict == Verdict::Succeeded)
            {
                let chunk_at =
                    |place| ledger().and_then(|ledger| ledger.chunk(job, place)).map_err(io::Error::other);
                match deliver(as_path(&spec.folder), result, chunk_at) {
                    Ok(_) => delivered.push(Write::DiscardProvisional { job, tasks: only(result.task) }),
                    Err(error) => committer
                        .warn(format!("cannot deliver {error}; it is kept for `oarsman fetch {job}`")),
                }
            }
        }
        writes.extend(delivered);
        Ok(writes)
    }
}

fn with_files(write: &Write) -> Option<(JobId, &[Judged])> {
    match write {
        Write::Change { job, change: Change::Reported { results, .. } }
            if results.iter().any(|it| !it.result.files.is_empty()) =>
        {
            Some((*job, results))
        }
        _ => None,
    }
}
