//! Reads as much of a shell line as it takes to know how each placeholder is quoted, and which command gets it.
//!
//! The shell remains the judge of syntax. Values never become part of the source, so a construct that is
//! misread here cannot turn one into shell syntax.

mod commands;
mod reader;
mod words;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::placeholder::{Counter, Token, Value, file_name};

#[derive(Default)]
pub(super) struct Line {
    /// The line again, without comments and with the quoting of each value.
    pub source: Vec<Fragment>,
    /// The simple commands at every depth, in the order in which they begin.
    pub commands: Vec<Command>,
    /// There is more than one simple command with its redirections.
    pub is_compound: bool,
    /// The first command may be a function's name, or the line may be ready for it to fail.
    pub first_command_is_optional: bool,
    /// Some value stands where no quoting could spell it out: in a here-document or inside `${...}`.
    pub needs_variables: bool,
}

impl Line {
    /// `width` is the number of words that a bare `{}` becomes.
    pub fn parse(tokens: &[Token], width: usize) -> Result<Self> {
        let mut reader = reader::Reader::new(tokens, width);
        reader.read_commands(commands::Until::End)?;
        Ok(reader.line)
    }

    pub fn has_placeholders(&self) -> bool {
        self.source.iter().any(|fragment| !matches!(fragment, Fragment::Byte(_)))
    }

    /// The line's one command, if the shell would do nothing to it but remove quotes.
    pub fn plain_command(&self) -> Option<&Command> {
        let [command] = self.commands.as_slice() else { return None };
        let is_plain = !self.is_compound
            && !command.has_redirections
            && command.assignments.is_empty()
            && command.words.iter().all(|word| !word.expands);
        is_plain.then_some(command)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fragment {
    Byte(u8),
    Counter(Counter),
    Value(Value, Quoting),
}

/// What surrounds a value in the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Quoting {
    /// Unquoted in an ordinary argument.
    Argument,
    /// Unquoted where even letters or digits could be syntax, as in the first word of a command.
    Bare,
    Single,
    /// Double quotes or a here-document.
    Double,
    /// `$'...'`
    DollarSingle,
}

#[derive(Default)]
pub(super) struct Command {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub has_redirections: bool,
    /// A here-document, a here-string or a piped `echo` writes a value to its standard input.
    pub reads_value: bool,
    /// These words are the part of a `[[ ... ]]` between two operators.
    pub in_double_brackets: bool,
}

impl Command {
    pub fn program(&self) -> Option<Vec<u8>> {
        self.words.first()?.fixed()
    }
}

#[derive(Default)]
pub(super) struct Word {
    /// The word without its quotes. A `$` stands in for what an expansion yields.
    pub tokens: Vec<Token>,
    /// Where it is in [`Line::source`].
    pub span: Range<usize>,
    pub is_quoted: bool,
    /// The shell would substitute something, or match file names.
    pub expands: bool,
    /// A value is in it, if only within a `$(...)`.
    pub depends_on_value: bool,
}

impl Word {
    /// A value is part of the word's own text.
    pub fn holds_value(&self) -> bool {
        self.tokens.iter().any(|token| token.is_value())
    }

    /// The text before the first placeholder.
    pub fn lead(&self) -> Vec<u8> {
        self.tokens.iter().map_while(|token| token.byte()).collect()
    }

    /// The text, if it is the same for every task and in every environment.
    pub fn fixed(&self) -> Option<Vec<u8>> {
        if self.expands { None } else { self.tokens.iter().map(|token| token.byte()).collect() }
    }

    pub fn is(&self, text: &str) -> bool {
        self.tokens.iter().map(|token| token.byte()).eq(text.bytes().map(Some))
    }

    /// The kind of program that this word names: `python` for `$HOME/bin/python3.12` and `{}/python{#}`.
    pub fn program_family(&self) -> Vec<u8> {
        let path: Vec<u8> = self.tokens.iter().map(|token| token.byte().unwrap_or(b'0')).collect();
        program_family(&path).to_vec()
    }
}

/// A program's name without its folder and version.
pub(super) fn program_family(path: &[u8]) -> &[u8] {
    let name = file_name(path);
    &name[..name.iter().rposition(u8::is_ascii_alphabetic).map_or(0, |last| last + 1)]
}
