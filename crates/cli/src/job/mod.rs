//! From the options that `run` and `submit` share to a job: its spec, and a feed of its inputs.

mod feed;
mod figure;
mod numbers;
mod options;
mod spec;
mod survey;

use std::io::Write;

use oarsman::Result;
use oarsman_exec::files::as_path;
use oarsman_model::template::Context;
use oarsman_model::{JobSpec, task_number};

pub use feed::{Batch, Feed};
pub use options::{JobOptions, SourceOptions};
pub use spec::{Job, check_programs};

pub const GRAMMAR: &str = "\
Options end at the first word of the command. One word is a line for the shell; several are a program and \
its arguments. Values always stay text, quoted or not.

Inputs:
  ::: a b c        a task for each word; several groups make every combination
  :::+ x y z       paired with the group before
  :::: FILE        a task for each line (::::+ pairs)
  (none)           a task for each line of stdin

Placeholders, for data/a.txt (with none, the input is appended):
  {} data/a.txt   {.} data/a   {/} a.txt   {//} data   {/.} a
  {1} {2/.} by position   {rate} a column of --table   {#} task number   {%} slot";

/// Calls `visit` with what the placeholders stand for in each task of a batch of whole rows.
pub fn for_each_task(
    spec: &JobSpec,
    batch: &Batch,
    next_task: &mut u32,
    mut visit: impl FnMut(&Context) -> Result<()>,
) -> Result<()> {
    let file_exists = |name: &[u8]| as_path(&spec.folder).join(as_path(name)).symlink_metadata().is_ok();
    for rows in batch.pages.iter().map(|page| &page.rows) {
        for row in 0..rows.len() {
            let values: Vec<&[u8]> = rows.row(row).collect();
            visit(&Context {
                values: &values,
                number: task_number(*next_task),
                slot: 1,
                file_exists: &file_exists,
            })?;
            *next_task += 1;
        }
    }
    Ok(())
}

/// For `--dry-run`.
pub fn print_commands(Job { spec, feed }: Job, sites: &[oarsman_model::site::Site]) -> Result<()> {
    let mut estimates = None;
    let (mut feed, mut out, mut next_task) = (feed.into_whole_rows(), crate::text::stdout(), 0);
    while let Some(batch) = feed.next_batch()? {
        for_each_task(&spec, &batch, &mut next_task, |task| {
            Ok(out.write_all(
                &[spec.template().map(|it| it.preview(task)).unwrap_or_default(), b"\n".into()].concat(),
            )?)
        })?;
        out.flush()?;
        estimates = batch.estimates;
    }
    if sites.is_empty() {
        Ok(())
    } else {
        crate::site::show_plan(&spec, next_task, estimates.as_deref(), sites)
    }
}
