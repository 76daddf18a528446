//! Solves batches of cells as tasks of the engine.

use std::sync::mpsc::sync_channel;

use oarsman::model::Repeats;
use oarsman::{Failure, Options, Pool, Task, Tasks};

use crate::error::{Error, ErrorKind};
use crate::field::{Batch, Field, FieldSolver, Solved};

/// Batches that are under way at once. It bounds what the caller holds, and what waits in the ledger.
const AHEAD: usize = 256;

/// The task. Its set-up is a [`Field`].
pub struct SolveBatch(FieldSolver);

impl Task for SolveBatch {
    const NAME: &str = "chem";
    type Setup = Field;
    type Input = Batch;
    type Output = Solved;

    fn set_up(field: Field) -> Result<Self, Failure> {
        Ok(Self(FieldSolver::new(field)))
    }

    fn run(&mut self, batch: Batch) -> Result<Solved, Failure> {
        Ok(self.0.solve(batch))
    }
}

/// A program that calls [`solve_batches`] passes its tasks through this.
pub fn register(tasks: Tasks) -> Tasks {
    tasks.with::<SolveBatch>()
}

/// Gives the answers in the order of the batches, each with the value that came beside its batch. The batches are read
/// on another thread, as the answers are consumed. An error, of theirs or the engine's, is the last item to heed.
pub fn solve_batches<K: Send + 'static, B: Iterator<Item = oarsman::Result<(Batch, K)>> + Send + 'static>(
    pool: &Pool,
    field: &Field,
    batches: B,
) -> oarsman::Result<impl Iterator<Item = oarsman::Result<(Solved, K)>> + use<K, B>> {
    let (keep, kept) = sync_channel(AHEAD);
    let inputs = batches.map_while(move |item| match item {
        Ok((batch, beside)) => keep.send(Ok(beside)).ok().map(|()| batch.squeezed()),
        Err(error) => keep.send(Err(error)).ok().and(None),
    });
    // A batch has no effects, and a runner that is killed is no fault of its cells.
    let options = Options { retries: 3, repeats: Repeats::Idempotent, ..Options::default() };
    let mut results = pool.map_with::<SolveBatch>(&options, field, inputs)?;
    Ok(kept.into_iter().map(move |beside| {
        let beside = beside?;
        let solved =
            results.next().ok_or_else(|| oarsman::Error::engine("the job ended before its last batch"))?;
        Ok((solved?, beside))
    }))
}

impl From<Error> for oarsman::Error {
    fn from(Error { kind, message, help }: Error) -> Self {
        let has_failed = kind == ErrorKind::NotConverged;
        let kind = if has_failed { oarsman::ErrorKind::TaskFailed } else { oarsman::ErrorKind::Invalid };
        Self { kind, message, help }
    }
}
