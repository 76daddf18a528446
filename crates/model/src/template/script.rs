//! A line that a shell runs, with the values beside it as parameters.
//!
//! `wc {} > {.}.n` becomes `sh -c '_oarsman1=${1} _oarsman2=${2}; set --; wc "${_oarsman1}" > "${_oarsman2}".n'`.
//! Variables keep their meaning inside functions and after `shift`, which `$1` would not.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::placeholder::{Counter, Value};
use super::quote::{inside_double_quotes, inside_single_quotes, quote, single_quote};
use super::shell::{Fragment, Line, Quoting};
use super::{Context, echo};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Script {
    parts: Vec<Part>,
    parameters: Vec<Value>,
    /// Moves the parameters into variables.
    prologue: String,
    has_echo: bool,
    needs_variables: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    Source(Vec<u8>),
    Counter(Counter),
    Value {
        value: Value,
        quoting: Quoting,
        reference: String,
    },
    /// An `echo` or `echo -n` that prints a value.
    Echo {
        ends_line: bool,
    },
}

impl Script {
    pub fn new(line: &Line) -> Self {
        let echoes: HashMap<_, _> = (line.commands.iter())
            .filter(|command| command.words.iter().any(|word| word.depends_on_value))
            .filter_map(echo::portable_head)
            .map(|head| (head[0].span.start, head))
            .collect();
        let (mut parts, mut parameters) = (Vec::new(), Vec::new());
        let mut at = 0;
        while let Some(&fragment) = line.source.get(at) {
            if let Some(head @ [.., last]) = echoes.get(&at) {
                parts.push(Part::Echo { ends_line: head.len() == 1 });
                at = last.span.end;
                continue;
            }
            match (fragment, parts.last_mut()) {
                (Fragment::Byte(byte), Some(Part::Source(source))) => source.push(byte),
                (Fragment::Byte(byte), _) => parts.push(Part::Source(vec![byte])),
                (Fragment::Counter(counter), _) => parts.push(Part::Counter(counter)),
                (Fragment::Value(value, quoting), _) => {
                    let index = parameters.iter().position(|&known| known == value).unwrap_or_else(|| {
                        parameters.push(value);
                        parameters.len() - 1
                    });
                    parts.push(Part::Value { value, quoting, reference: reference(index, quoting) });
                }
            }
            at += 1;
        }
        let assignments: Vec<_> =
            (0..parameters.len()).map(|index| format!("{}=${{{}}}", variable(index), index + 1)).collect();
        // Without `set --`, a stray "$1" in the line would be a value that no check has seen.
        let prologue =
            if parameters.is_empty() { String::new() } else { assignments.join(" ") + "; set --; " };
        Self {
            parts,
            parameters,
            prologue,
            has_echo: !echoes.is_empty(),
            needs_variables: line.needs_variables,
        }
    }

    pub fn replaces_echo(&self, context: &Context) -> bool {
        self.has_echo && echo::could_alter_values(context)
    }

    pub fn render(&self, shell: &[u8], context: &Context) -> Vec<Vec<u8>> {
        let mut arguments = shell_call(shell, self.source(self.prologue.clone().into(), false, context));
        arguments.push(shell.to_vec());
        arguments.extend(self.parameters.iter().map(|value| value.render(context)));
        arguments
    }

    pub fn preview(&self, context: &Context) -> Vec<u8> {
        let mut prologue = Vec::new();
        if self.needs_variables {
            for (index, value) in self.parameters.iter().enumerate() {
                prologue.extend(
                    [variable(index).as_bytes(), b"=", &quote(&value.render(context)), b"; "].concat(),
                );
            }
        }
        self.source(prologue, !self.needs_variables, context)
    }

    fn source(&self, prologue: Vec<u8>, spells_out_values: bool, context: &Context) -> Vec<u8> {
        let mut out = prologue;
        let replaces_echo = self.replaces_echo(context);
        if replaces_echo {
            out.extend(echo::FUNCTION.as_bytes());
        }
        for part in &self.parts {
            match part {
                Part::Source(source) => out.extend_from_slice(source),
                Part::Counter(counter) => counter.write(context, &mut out),
                Part::Value { value, quoting, .. } if spells_out_values => {
                    out.extend(spell_out(&value.render(context), *quoting));
                }
                Part::Value { reference, .. } => out.extend(reference.as_bytes()),
                Part::Echo { ends_line } if replaces_echo => out.extend(echo::call(*ends_line).as_bytes()),
                Part::Echo { ends_line: true } => out.extend(b"echo"),
                Part::Echo { ends_line: false } => out.extend(b"echo -n"),
            }
        }
        out
    }
}

pub(super) fn shell_call(shell: &[u8], mut source: Vec<u8>) -> Vec<Vec<u8>> {
    // The shell would take such a line for one of its own options.
    if matches!(source.first(), Some(b'-' | b'+')) {
        source.insert(0, b' ');
    }
    vec![shell.to_vec(), b"-c".to_vec(), source]
}

fn variable(index: usize) -> String {
    format!("_oarsman{}", index + 1)
}

/// Expands to exactly the variable's text, and leaves the surrounding quotes as it found them.
fn reference(index: usize, quoting: Quoting) -> String {
    let (before, after) = match quoting {
        Quoting::Argument | Quoting::Bare => ("\"", "\""),
        Quoting::Single => ("'\"", "\"'"),
        Quoting::Double => ("", ""),
        Quoting::DollarSingle => ("'\"", "\"$'"),
    };
    format!("{before}${{{}}}{after}", variable(index))
}

fn spell_out(value: &[u8], quoting: Quoting) -> Vec<u8> {
    match quoting {
        Quoting::Argument => quote(value),
        Quoting::Bare => single_quote(value),
        Quoting::Single => inside_single_quotes(value),
        Quoting::Double => inside_double_quotes(value),
        Quoting::DollarSingle => [b"'", single_quote(value).as_slice(), b"$'"].concat(),
    }
}
