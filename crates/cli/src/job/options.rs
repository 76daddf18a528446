//! The options that describe a job.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use oarsman_inputs::InputOptions;
use oarsman_model::Amount;

use crate::values;

#[derive(Args, Clone)]
#[command(next_help_heading = "Inputs")]
pub struct SourceOptions {
    /// A task for each line of FILE; - is stdin
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// A task for each number, both ends included: 1..100, or 1..100:5
    #[arg(long, value_name = "A..B", allow_hyphen_values = true)]
    range: Vec<String>,
    /// A task for each row of a CSV file, whose header names the placeholders
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// Each line of FILE is a shell line to run
    #[arg(long, value_name = "FILE")]
    pub commands: Option<PathBuf>,
    /// Lines of input end with NUL, as from `find -print0`
    #[arg(short = '0', long)]
    null: bool,
    /// The table's separator, where it cannot be told
    #[arg(long, value_name = "CHAR", value_parser = values::separator)]
    separator: Option<u8>,
    /// The line of the table's header, where it cannot be told
    #[arg(long, value_name = "N")]
    header_line: Option<usize>,
}

#[derive(Args, Clone)]
pub struct JobOptions {
    /// The command, then any ::: groups of inputs
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub words: Vec<OsString>,
    #[command(flatten)]
    pub sources: SourceOptions,
    /// Run the command once, with no input
    #[arg(long, conflicts_with_all = ["from", "range", "table", "commands"])]
    pub once: bool,

    /// Tasks at once [default: as many as the CPUs hold]
    #[arg(short = 'j', long, value_name = "N", value_parser = values::positive_count, help_heading = "Tasks")]
    pub jobs: Option<u32>,
    /// Further attempts for a task that fails
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Tasks")]
    pub retries: u32,
    /// End an attempt that takes longer, such as 90s
    #[arg(long, value_name = "TIME", value_parser = values::time, help_heading = "Tasks")]
    pub timeout: Option<Duration>,
    /// Start no more tasks once so many have failed
    #[arg(long, value_name = "N", value_parser = values::positive_count, help_heading = "Tasks")]
    pub max_failures: Option<u32>,
    /// The folder in which tasks run
    #[arg(long, value_name = "DIR", help_heading = "Tasks")]
    pub cwd: Option<PathBuf>,
    /// Set a variable for the tasks
    #[arg(long, value_name = "K=V", value_parser = values::variable(), help_heading = "Tasks")]
    pub env: Vec<(Vec<u8>, Vec<u8>)>,
    /// The shell for a command of one word [default: /bin/sh]
    #[arg(long, value_name = "SHELL", help_heading = "Tasks")]
    pub shell: Option<OsString>,
    /// Use STR in place of {}
    #[arg(short = 'I', long, value_name = "STR", help_heading = "Tasks")]
    pub replace: Option<OsString>,
    /// A shell line that each worker runs once before its first task
    #[arg(long, value_name = "CMD", help_heading = "Tasks")]
    pub setup: Option<OsString>,
    /// Two attempts of a task may safely run at the same time
    #[arg(long, help_heading = "Tasks")]
    pub idempotent: bool,
    /// A task whose fate is unknown fails, and is not run again
    #[arg(long, conflicts_with = "idempotent", help_heading = "Tasks")]
    pub at_most_once: bool,
    /// A name to show for the job
    #[arg(long, help_heading = "Tasks")]
    pub name: Option<String>,
    /// Print each task's command and run nothing
    #[arg(long, help_heading = "Tasks")]
    pub dry_run: bool,

    /// CPUs for each task; also sets OMP_NUM_THREADS and its like
    #[arg(long, value_name = "N", value_parser = values::positive_amount, help_heading = "Resources")]
    pub cpus: Option<Amount>,
    /// Memory to set aside for each task, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = values::memory, help_heading = "Resources")]
    pub mem: Option<u64>,
    /// GPUs for each task, or a fraction of one; also sets CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "N", help_heading = "Resources")]
    pub gpus: Option<Amount>,
    /// A named resource that each task needs
    #[arg(long, value_name = "NAME=N", value_parser = values::named_amount, help_heading = "Resources")]
    pub resource: Vec<(String, Amount)>,
    /// Start a task only on a worker that has so much time left
    #[arg(long, value_name = "TIME", value_parser = values::time, help_heading = "Resources")]
    pub time_request: Option<Duration>,
    /// Jobs with a higher number go first
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        allow_negative_numbers = true,
        help_heading = "Resources"
    )]
    pub priority: i32,

    /// Print output in the order of the inputs
    #[arg(short, long, help_heading = "Output")]
    pub keep_order: bool,
    /// Put the task's input before each line
    #[arg(long, help_heading = "Output")]
    pub tag: bool,
    /// Print lines as they come, not each task's output in one piece
    #[arg(long, help_heading = "Output")]
    pub line_buffer: bool,
    /// Write stdout to a file, or with placeholders to a file for each task
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    pub stdout: Option<OsString>,
    /// The same for stderr
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    pub stderr: Option<OsString>,
    /// No progress bar and no closing summary
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,

    #[command(flatten)]
    pub scheduling: super::survey::SchedulingOptions,
}

impl SourceOptions {
    pub fn with_groups(&self, groups: Vec<OsString>, wanted_columns: Vec<String>) -> InputOptions {
        let Self { from, range, table, commands, null, separator, header_line } = self.clone();
        InputOptions {
            groups,
            from,
            ranges: range,
            table,
            commands,
            null,
            separator,
            header_line,
            wanted_columns,
            blanks_misfits: false,
        }
    }
}
