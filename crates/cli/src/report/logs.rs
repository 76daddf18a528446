//! `oarsman logs`, and following a job's output as it is recorded.

use std::io::{self, Write};

use clap::Args;
use oarsman::lines::{LogLine, TaskLine};
use oarsman::{Client, Directory, Result, Status, TaskView};
use oarsman_model::{
    Captured, Destination, JobId, JobSpec, OutputPlace, Stream, TaskSet, TaskState, Verdict, only,
    task_number,
};
use oarsman_node::printer::Printer;

use super::summary;
use super::tasks::Chosen;
use crate::run::Screen;
use crate::text::{self, say};

/// Of one stream in a line of JSON, which is built in memory.
const MOST_IN_JSON: usize = 16 << 20;

#[derive(Args)]
pub struct Logs {
    #[command(flatten)]
    chosen: Chosen,
    /// Put the task's input before each line
    #[arg(long)]
    tag: bool,
    /// Print each task's output as it finishes, until the job ends
    #[arg(short, long, conflicts_with_all = ["failed", "running", "json"])]
    follow: bool,
    /// Print a JSON object on a line for each task, with `stdout` and `stderr`
    #[arg(long)]
    json: bool,
}

/// Prints tasks' streams on the same streams of this process.
struct Player {
    job: JobId,
    printer: Printer,
    tags: bool,
    partial_tasks: u32,
}

impl Logs {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let (mut client, status, tasks) = self.chosen.find(directory)?;
        if self.follow {
            let chosen = self.chosen.selection.and_then(|it| it.tasks).unwrap_or(0..u32::MAX);
            return follow_output(
                &mut client.with_patience(std::time::Duration::MAX),
                status.record.id,
                &chosen.into(),
                self.tag,
            );
        }
        if self.json {
            return print_json(&mut client, &status, &tasks);
        }
        let mut player = Player::new(status.record.id, &status.record.spec, self.tag)?;
        client.visit_tasks(&status, &tasks, true, |client, task| {
            if self.chosen.failed {
                player.printer.flush()?;
                say!("== {}", summary::heading(&task));
            }
            player.play(client, &task)
        })?;
        if matches!(status.record.spec.output.stdout, Destination::FileEach(_)) {
            say!("note: this job's tasks wrote their stdout to files");
        }
        player.finish()
    }
}

/// Returns when the job has ended.
pub fn follow_output(client: &mut Client, job: JobId, chosen: &TaskSet, tag: bool) -> Result<()> {
    let status = client.status(job)?;
    let options = &status.record.spec.output;
    let mut player = Player::new(job, &status.record.spec, tag || options.tag)?;
    let (mut position, mut next_in_order) = (0, 0);
    loop {
        let page = client.follow(job, position)?;
        position = page.next;
        if options.keep_order || player.tags {
            let status = client.status(job)?;
            let progress = &status.record.progress;
            let due: TaskSet = if options.keep_order {
                let end = progress.unfinished.first_from(next_in_order).unwrap_or(progress.total);
                (std::mem::replace(&mut next_in_order, end)..end).into()
            } else {
                let results = page.batches.iter().flat_map(|(_, results)| results);
                results.filter(|it| is_final(it.verdict)).map(|it| only(it.result.task)).collect()
            };
            client.visit_tasks(&status, &due.common(chosen), true, |client, task| match task.state {
                TaskState::Succeeded | TaskState::Failed => player.play(client, &task),
                _ => Ok(()),
            })?;
        } else {
            for judged in page.batches.iter().flat_map(|(_, results)| results) {
                let (result, task) = (&judged.result, judged.result.task);
                if is_final(judged.verdict) && chosen.contains(task) {
                    let (input, state, attempts) = (Vec::new(), TaskState::Succeeded, result.attempt);
                    player.play(
                        client,
                        &TaskView {
                            task,
                            input,
                            state,
                            attempts,
                            worker: None,
                            running: None,
                            result: Some(result),
                        },
                    )?;
                }
            }
        }
        player.printer.flush()?;
        if page.is_last {
            return player.finish();
        }
    }
}

fn is_final(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Succeeded | Verdict::Failed)
}

impl Player {
    fn new(job: JobId, spec: &JobSpec, tags: bool) -> Result<Self> {
        let printed = JobSpec { output: Default::default(), ..spec.clone() };
        Ok(Self { job, printer: Screen::open(&printed, true, true)?.1, tags, partial_tasks: 0 })
    }

    fn play(&mut self, client: &mut Client, task: &TaskView) -> Result<()> {
        let tag = if self.tags { Printer::tag(task.input.iter().copied()) } else { Vec::new() };
        let mut missing = 0;
        for stream in [Stream::STDOUT, Stream::STDERR] {
            missing += read_stream(client, self.job, task, stream, |bytes| {
                self.printer.write(task.task, stream, &tag, bytes)
            })?;
            self.printer.end(task.task, stream)?;
        }
        if missing > 0 && self.partial_tasks == 0 {
            self.printer.flush()?;
            say!(
                "note: {} of the output of task {} were not kept",
                text::bytes(missing),
                task_number(task.task)
            );
        }
        self.partial_tasks += u32::from(missing > 0);
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.printer.flush()?;
        if self.partial_tasks > 0 {
            say!(
                "note: this is only a part of the output of {}: `run` keeps a bounded amount; --stdout keeps all",
                text::count(self.partial_tasks, "task")
            );
        }
        Ok(())
    }
}

/// Returns how many bytes were not kept. A running task gives what has been stored so far.
fn read_stream(
    client: &mut Client,
    job: JobId,
    task: &TaskView,
    stream: Stream,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<u64> {
    if let Some(running) = task.running {
        let start = OutputPlace { task: task.task, attempt: running.attempt, stream, offset: 0 };
        return client.replay(job, start, &Captured { len: u64::MAX, tail: Vec::new() }, write).map(|_| 0);
    }
    // What a bundle of function tasks printed counts as its first task's.
    let Some(result) = task.result.filter(|result| result.task == task.task) else { return Ok(0) };
    match if stream == Stream::STDOUT { &result.stdout } else { &result.stderr } {
        Captured { len: 0, tail } => Ok(write(tail).map(|()| 0)?),
        captured => client.replay(job, result.start_of(stream), captured, write),
    }
}

fn print_json(client: &mut Client, status: &Status, tasks: &TaskSet) -> Result<()> {
    let mut out = text::stdout();
    client.visit_tasks(status, tasks, true, |client, task| {
        let mut is_partial = false;
        let mut read = |stream| -> Result<String> {
            let mut kept = Vec::new();
            let missing = read_stream(client, status.record.id, &task, stream, |bytes| {
                kept.write_all(&bytes[..bytes.len().min(MOST_IN_JSON - kept.len())])
            })?;
            is_partial |= missing > 0 || kept.len() == MOST_IN_JSON;
            Ok(String::from_utf8_lossy(&kept).into())
        };
        let (stdout, stderr) = (read(Stream::STDOUT)?, read(Stream::STDERR)?);
        Ok(text::write_json(&mut out, &LogLine { task: TaskLine::from(&task), stdout, stderr, is_partial })?)
    })?;
    Ok(out.flush()?)
}
