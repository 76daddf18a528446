//! Turns the command of a job and the input of a task into an argument vector.
//!
//! All analysis happens once, in [`Template::parse`]: `scan` finds the placeholders, `shell` learns how each
//! is quoted, and `guard` refuses those that would be run as code.
//!
//! ```
//! use oarsman_model::template::{Context, Options, Template};
//!
//! let options = Options { shell: None, replace: None, width: 1, columns: &[] };
//! let template = Template::parse(&[b"gzip -9 {}".to_vec()], &options)?;
//! let task = Context { values: &[b"a b.csv"], number: 1, slot: 1, file_exists: &|_| false };
//! assert_eq!(template.render(&task), [&b"gzip"[..], b"-9", b"a b.csv"]);
//! assert_eq!(template.preview(&task), b"gzip -9 'a b.csv'");
//! # Ok::<(), oarsman_model::template::TemplateError>(())
//! ```

mod builtins;
mod echo;
mod error;
mod forms;
mod guard;
mod interpreters;
mod placeholder;
mod quote;
mod scan;
mod script;
mod shell;
mod text;

use serde::{Deserialize, Serialize};

pub use error::TemplateError;
pub use quote::quote;
pub use scan::names_in_braces;
pub use text::PathTemplate;

use placeholder::{Value, literal};
use quote::quote_command;
use script::{Script, shell_call};
use shell::Line;
use text::Text;

const DEFAULT_SHELL: &[u8] = b"/bin/sh";

/// What a template is read against.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// `--shell`; `None` is `/bin/sh`.
    pub shell: Option<&'a [u8]>,
    /// `-I`, which takes the place of `{}`.
    pub replace: Option<&'a [u8]>,
    /// Values per task; 0 for a single task without inputs.
    pub width: usize,
    /// The names of the leading values under `--table`, else empty.
    pub columns: &'a [String],
}

/// What the placeholders stand for in one task.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub values: &'a [&'a [u8]],
    /// `{#}`
    pub number: u64,
    /// `{%}`
    pub slot: u32,
    /// Asked only about values that start with `-`.
    pub file_exists: &'a dyn Fn(&[u8]) -> bool,
}

/// The command of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    /// A shell that was asked for always runs, since it may have functions and builtins that we cannot know.
    shell: Option<Vec<u8>>,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Command(Command),
    /// Each input is itself a shell line.
    Lines,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Command {
    text: String,
    script: Script,
    /// The argument vector, if no shell is needed.
    direct: Option<Vec<Text>>,
    program: Option<Vec<u8>>,
}

impl Command {
    fn render_direct(&self, context: &Context) -> Option<Vec<Vec<u8>>> {
        let words = self.direct.as_ref().filter(|_| !self.script.replaces_echo(context))?;
        Some(words.iter().map(|word| word.render(context)).collect())
    }
}

impl Template {
    /// One word is a shell line; several are an argument vector.
    pub fn parse(words: &[Vec<u8>], options: &Options) -> Result<Self, TemplateError> {
        let shell = options.shell.unwrap_or(DEFAULT_SHELL);
        guard::check_shell(shell)?;
        let line = forms::read_command(words, options)?;
        guard::check_line(&line, shell)?;
        let (text, needs_shell): (_, fn(&[u8]) -> bool) = match words {
            [line] => (line.clone(), builtins::is_handled_by_shell),
            _ => (quote::display_words(words, |_| false), builtins::exists_only_in_shell),
        };
        let command = Command {
            text: String::from_utf8_lossy(&text).into_owned(),
            script: Script::new(&line),
            direct: direct_words(&line, needs_shell).filter(|_| options.shell.is_none()),
            program: certain_program(&line, needs_shell).filter(|_| options.shell.is_none()),
        };
        Ok(Self { shell: options.shell.map(<[u8]>::to_vec), kind: Kind::Command(command) })
    }

    /// For `--commands`: the task's one value is a shell line, without placeholders.
    pub fn shell_lines(shell: Option<&[u8]>) -> Self {
        Self { shell: shell.map(<[u8]>::to_vec), kind: Kind::Lines }
    }

    /// The argument vector of one task; the caller looks up its first word on `PATH`. Missing values are empty.
    pub fn render(&self, context: &Context) -> Vec<Vec<u8>> {
        match &self.kind {
            Kind::Command(command) => {
                command.render_direct(context).unwrap_or_else(|| command.script.render(self.shell(), context))
            }
            Kind::Lines => {
                let line = Value::ALL.render(context);
                match self.shell.is_none().then(|| split_line(&line)).flatten() {
                    Some(words) => words.iter().map(|word| word.render(context)).collect(),
                    None => shell_call(self.shell(), line),
                }
            }
        }
    }

    /// A line that does the same as the task when it is pasted into the job's shell.
    pub fn preview(&self, context: &Context) -> Vec<u8> {
        match &self.kind {
            Kind::Command(command) => match command.render_direct(context) {
                Some(words) => quote_command(&words),
                None => command.script.preview(context),
            },
            Kind::Lines => Value::ALL.render(context),
        }
    }

    /// The programs without which the job certainly cannot run.
    pub fn programs(&self) -> Vec<&[u8]> {
        match &self.kind {
            Kind::Command(command) => {
                let shell = command.direct.is_none().then(|| self.shell());
                shell.into_iter().chain(command.program.as_deref()).collect()
            }
            Kind::Lines => vec![self.shell()],
        }
    }

    /// Whether each input is itself run as code.
    pub fn takes_shell_lines(&self) -> bool {
        self.kind == Kind::Lines
    }

    /// The command as the user wrote it.
    pub fn text(&self) -> String {
        match &self.kind {
            Kind::Command(command) => command.text.clone(),
            Kind::Lines => "--commands".to_owned(),
        }
    }

    fn shell(&self) -> &[u8] {
        self.shell.as_deref().unwrap_or(DEFAULT_SHELL)
    }
}

/// The words of a line from `--commands`, if it needs no shell. A syntax error is the shell's to report.
fn split_line(line: &[u8]) -> Option<Vec<Text>> {
    let line = Line::parse(&literal(line).collect::<Vec<_>>(), 0).ok()?;
    direct_words(&line, builtins::is_handled_by_shell)
}

fn direct_words(line: &Line, needs_shell: fn(&[u8]) -> bool) -> Option<Vec<Text>> {
    let command = line.plain_command()?;
    let is_program =
        !command.program().is_some_and(|name| needs_shell(&name)) || echo::portable_head(command).is_some();
    is_program.then(|| command.words.iter().map(|word| Text::new(&word.tokens)).collect())
}

/// Only the first command qualifies, since it could change the folder or `PATH` for the others.
fn certain_program(line: &Line, needs_shell: fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let command = line.commands.first().filter(|_| !line.first_command_is_optional)?;
    let changes_path = command.assignments.iter().any(|assignment| assignment.lead().starts_with(b"PATH"));
    command.program().filter(|name| !changes_path && !needs_shell(name))
}
