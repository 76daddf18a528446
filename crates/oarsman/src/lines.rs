//! Jobs, tasks and workers in JSON: the same on the command line, over HTTP and through the gateway.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use oarsman_model::client::{WorkerState, WorkerView};
use oarsman_model::{Halt, Intake, Outcome, Progress, task_number};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{JobState, Status, TaskView};

#[derive(Serialize, ToSchema)]
pub struct StatusLine {
    pub id: String,
    pub state: &'static str,
    pub total: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub skipped: u32,
    pub running: usize,
    pub waiting: u32,
    pub name: Option<String>,
    pub command: String,
    pub folder: String,
    pub submitted: String,
    pub seconds: f64,
    pub seconds_left: Option<f64>,
    pub cpu_seconds: f64,
    pub peak_memory: u64,
    pub remark: Option<String>,
}

impl From<&Status> for StatusLine {
    fn from(status: &Status) -> Self {
        let (record, progress) = (&status.record, &status.record.progress);
        Self {
            id: record.id.to_string(),
            state: status.state_name(),
            total: progress.total,
            succeeded: progress.succeeded(),
            failed: progress.failed.len(),
            cancelled: progress.cancelled.len(),
            skipped: progress.skipped.len(),
            running: status.running.len(),
            waiting: status.waiting(),
            name: record.spec.name.clone(),
            command: record.spec.label(),
            folder: String::from_utf8_lossy(&record.spec.folder).into(),
            submitted: humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_millis(record.submitted_at),
            )
            .to_string(),
            seconds: status.elapsed().as_secs_f64(),
            seconds_left: status.time_left.map(|time| time.as_secs_f64()),
            cpu_seconds: progress.spent.cpu_micros as f64 / 1e6,
            peak_memory: progress.spent.peak_kib * 1024,
            remark: remark(progress),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Event {
    pub ended: bool,
    #[serde(flatten)]
    pub status: StatusLine,
}

impl From<&Status> for Event {
    fn from(status: &Status) -> Self {
        Self { ended: status.state == JobState::Ended, status: status.into() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct TaskLine<'a> {
    pub task: u64,
    /// The values, joined by spaces.
    pub input: String,
    #[schema(value_type = Vec<String>)]
    pub values: Vec<Cow<'a, str>>,
    pub state: &'static str,
    pub exit_code: Option<i32>,
    pub attempts: u32,
    pub worker: Option<&'a str>,
    pub seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub peak_memory: Option<u64>,
    pub cause: Option<String>,
}

impl<'a> From<&TaskView<'a>> for TaskLine<'a> {
    fn from(task: &TaskView<'a>) -> Self {
        let result = task.result.filter(|_| task.running.is_none());
        let values: Vec<_> = task.input.iter().map(|value| String::from_utf8_lossy(value)).collect();
        Self {
            task: task_number(task.task),
            input: values.join(" "),
            values,
            state: task.state.name(),
            exit_code: result.and_then(|it| it.outcome.exit_code()),
            attempts: task.attempts,
            worker: task.worker,
            seconds: task
                .running
                .map(|it| it.time)
                .or(result.map(|it| it.task_time()))
                .map(|time| time.as_secs_f64()),
            cpu_seconds: result.map(|it| it.usage.cpu_micros as f64 / 1e6 / f64::from(it.count)),
            peak_memory: result.map(|it| it.usage.peak_kib * 1024),
            cause: result.filter(|it| it.outcome != Outcome::SUCCESS).map(|it| it.outcome.to_string()),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct LogLine<'a> {
    #[serde(flatten)]
    pub task: TaskLine<'a>,
    pub stdout: String,
    pub stderr: String,
    pub is_partial: bool,
}

impl<'a> LogLine<'a> {
    /// With only the ends of its streams, which its result holds.
    pub fn of_ends(task: &TaskView<'a>) -> Self {
        // What a bundle of function tasks printed counts as its first task's.
        let result = task.result.filter(|result| result.task == task.task && task.running.is_none());
        let streams = result.map(|result| [&result.stdout, &result.stderr]);
        let [stdout, stderr] =
            streams.map(|it| it.map(|it| String::from_utf8_lossy(&it.tail).into())).unwrap_or_default();
        let is_partial = streams.into_iter().flatten().any(|stream| stream.tail_offset() > 0);
        Self { task: task.into(), stdout, stderr, is_partial }
    }
}

#[derive(Serialize, ToSchema)]
pub struct WorkerLine<'a> {
    pub name: &'a str,
    pub state: &'static str,
    pub parent: &'a str,
    pub relay: bool,
    pub running: u32,
    pub cpus: f64,
    pub memory: u64,
    pub gpus: f64,
    #[schema(value_type = BTreeMap<String, f64>)]
    pub resources: BTreeMap<&'a str, f64>,
    pub allocation: Option<&'a str>,
    pub speed: f32,
    pub cpus_elsewhere: f32,
    pub load: f32,
    pub free_memory: u64,
    pub seconds_left: Option<f64>,
}

impl<'a> From<&'a WorkerView> for WorkerLine<'a> {
    fn from(worker: &'a WorkerView) -> Self {
        let is_gone = matches!(worker.state, WorkerState::Left | WorkerState::Lost);
        Self {
            name: &worker.name,
            state: worker.state.name(),
            parent: worker.parent.as_deref().unwrap_or("head"),
            relay: worker.is_relay,
            running: worker.running,
            cpus: worker.capacity.cpus.as_f64(),
            memory: worker.capacity.memory,
            gpus: worker.capacity.gpus.as_f64(),
            resources: worker
                .capacity
                .named
                .iter()
                .map(|(name, amount)| (name.as_str(), amount.as_f64()))
                .collect(),
            allocation: worker.allocation.as_deref(),
            speed: worker.speed,
            cpus_elsewhere: worker.vitals.cpus_elsewhere,
            load: worker.vitals.load,
            free_memory: worker.vitals.free_memory,
            seconds_left: worker.time_left.filter(|_| !is_gone).map(|time| time.as_secs_f64()),
        }
    }
}

/// What the counts do not tell.
pub fn remark(progress: &Progress) -> Option<String> {
    let is_cut_off = progress.intake == Intake::CutOff;
    match &progress.halt {
        Some(halt @ Halt::TooManyFailures) if is_cut_off => {
            Some(format!("the job stopped because {halt}; {}", cut_off(progress)))
        }
        Some(halt) => Some(format!("the job stopped because {halt}")),
        None => is_cut_off.then(|| cut_off(progress)),
    }
}

pub fn cut_off(progress: &Progress) -> String {
    format!("its input was cut off: nothing after input {} was stored or run", progress.total)
}
