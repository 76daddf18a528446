//! Refuses commands that would run a value as code, however well it is quoted.

use super::builtins::is_among;
use super::error::{Result, TemplateError};
use super::interpreters::Interpreter;
use super::placeholder::Token;
use super::shell::{Command, Fragment, Line, Quoting, Word, program_family};

/// Programs whose options, numbers and assignments are followed by the command to run.
const WRAPPERS: &str = "busybox chrt doas env exec command ionice nice nohup numactl setsid stdbuf strace sudo \
                        taskset time timeout unshare valgrind xargs";

/// Programs with operands of their own, so that the command may start at any word.
const LAUNCHERS: &str = "apptainer bwrap chroot conda docker find flock kubectl mamba micromamba mpiexec mpirun \
                         pixi podman poetry runuser singularity srun sshpass uv";

/// Shells that cannot read our references to values, and that [`Interpreter`] does not know.
const OTHER_SHELLS: &str = "elvish es ion nu powershell pwsh rc xonsh";

pub(super) fn check_shell(shell: &[u8]) -> Result<()> {
    let family = program_family(shell);
    if is_among(OTHER_SHELLS, family)
        || Interpreter::named(family).is_some_and(|known| !known.is_posix_shell())
    {
        return Err(TemplateError::new(
            format!(
                "`{}` is not a POSIX shell, so inputs cannot be kept literal in it",
                String::from_utf8_lossy(shell)
            ),
            "give --shell sh, bash, dash, ksh or zsh, or run a script of that language with {} as its argument",
        ));
    }
    Ok(())
}

pub(super) fn check_line(line: &Line, shell: &[u8]) -> Result<()> {
    let in_dollar_quotes =
        |fragment: &Fragment| matches!(fragment, Fragment::Value(_, Quoting::DollarSingle));
    if is_among("sh dash", program_family(shell)) && line.source.iter().any(in_dollar_quotes) {
        return Err(TemplateError::new(
            "not every `sh` understands $'...', so it cannot hold an input",
            "add --shell bash, or use printf",
        ));
    }
    line.commands.iter().try_for_each(|command| {
        if command.in_double_brackets {
            check_comparisons(&command.words)?;
        }
        check_builtin(&command.words)?;
        check_interpreters(command)
    })
}

fn check_comparisons(words: &[Word]) -> Result<()> {
    let compares_numbers = |word: &Word| is_among("-eq -ne -lt -le -gt -ge", &word.lead());
    if words.iter().any(compares_numbers) && words.iter().any(Word::holds_value) {
        return Err(TemplateError::in_arithmetic("a comparison of numbers in [[ ]]"));
    }
    check_names(after_option("-v", words))
}

fn check_builtin(words: &[Word]) -> Result<()> {
    let is_prefix = |word: &&Word| is_among("builtin command time -p --", &word.lead());
    let [program, arguments @ ..] = &words[words.iter().take_while(is_prefix).count()..] else {
        return Ok(());
    };
    let name = String::from_utf8_lossy(&program.lead()).into_owned();
    let depends_on_value = arguments.iter().any(|word| word.depends_on_value);
    let holds_value = arguments.iter().any(Word::holds_value);
    match name.as_str() {
        "eval" | "trap" | "alias" if depends_on_value => Err(TemplateError::runs_as_code(
            &format!("the arguments of `{name}`"),
            match name.as_str() {
                "eval" => {
                    r#"use a variable: v={}; eval '... "$v"'; for inputs that are commands, use --commands"#
                }
                "trap" => r#"use a variable: v={}; trap '... "$v"' EXIT"#,
                _ => "define a function: name() { ... {}; }",
            },
        )),
        "let" if holds_value => Err(TemplateError::in_arithmetic("the arguments of `let`")),
        "declare" | "local" | "readonly" | "typeset" => {
            // Integers, arrays and references have their assigned text evaluated.
            let evaluates = |option: Vec<u8>| {
                option.starts_with(b"-") && option.iter().any(|flag| b"iaAn".contains(flag))
            };
            if holds_value && arguments.iter().map(Word::lead).any(evaluates) {
                return Err(TemplateError::runs_as_code(
                    &format!("`{name}` with -i, -a, -A or -n"),
                    "assign it without the option, as in name={}",
                ));
            }
            check_names(arguments)
        }
        "unset" => check_names(arguments),
        "read" => {
            let is_option_argument =
                |at: usize| at > 0 && is_among("-d -i -n -N -p -t -u", &arguments[at - 1].lead());
            check_names((0..arguments.len()).filter(|&at| !is_option_argument(at)).map(|at| &arguments[at]))
        }
        "printf" => check_names(after_option("-v", arguments.get(..2).unwrap_or_default())),
        "test" | "[" => check_names(after_option("-v", arguments)),
        _ => Ok(()),
    }
}

fn after_option<'a>(option: &'a str, words: &'a [Word]) -> impl Iterator<Item = &'a Word> {
    words.windows(2).filter(move |pair| pair[0].is(option)).map(|pair| &pair[1])
}

/// Each word is `name` or `name=text`. Bash evaluates a subscript in the name.
fn check_names<'a>(words: impl IntoIterator<Item = &'a Word>) -> Result<()> {
    let name = |word: &'a Word| word.tokens.iter().take_while(|&&token| token != Token::Byte(b'='));
    if words.into_iter().flat_map(name).any(|token| token.is_value()) {
        return Err(TemplateError::in_variable_name());
    }
    Ok(())
}

/// Checks every word that may be the program, behind however many wrappers.
fn check_interpreters(command: &Command) -> Result<()> {
    let mut behind_launcher = false;
    let mut previous = Vec::new();
    for (at, word) in command.words.iter().enumerate() {
        let (family, lead) = (word.program_family(), word.lead());
        // As in `env PYTHON=/bin/python`, `rsync -e ssh` and `find -name ssh`.
        let is_only_mentioned =
            lead.contains(&b'=') || family == b"ssh" && is_among("-e --rsh -name", &previous);
        behind_launcher |= is_among(LAUNCHERS, &family);
        if let Some(interpreter) = Interpreter::named(&family).filter(|_| !is_only_mentioned) {
            interpreter.check(&family, &command.words[at + 1..], command.reads_value)?;
            if !behind_launcher {
                break;
            }
        }
        let is_split_by_env =
            previous == b"env" && (lead.starts_with(b"-S") || lead.starts_with(b"--split-string"));
        if is_split_by_env
            && command.words[at..].iter().take(if word.is("-S") { 2 } else { 1 }).any(Word::holds_value)
        {
            return Err(TemplateError::runs_as_code(
                "the string of `env -S`",
                "leave out -S: env NAME=... PROGRAM {}",
            ));
        }
        let may_belong_to_wrapper = at > 0
            && (previous.starts_with(b"-")
                || lead.contains(&b'=')
                || lead.first().is_none_or(|first| b"-$0123456789".contains(first)));
        let is_wrapper = is_among(WRAPPERS, &family);
        if !(behind_launcher || may_belong_to_wrapper || is_wrapper) {
            break;
        }
        previous = if is_wrapper { family } else { lead };
    }
    Ok(())
}
