//! Brings both forms of a command, one line or several words, to a [`Line`] that holds the input.

use super::Options;
use super::builtins::is_among;
use super::error::{Result, TemplateError};
use super::placeholder::{Token, Value, literal};
use super::quote::{display_words, quote, quote_program, single_quote};
use super::scan::scan;
use super::shell::Line;

const OPERATORS: &str = "| || |& & && ; < << <<< > >> >| >& &> &>> 1> 1>> 2> 2>> 2>&1 1>&2 >&2";

pub(super) fn read_command(words: &[Vec<u8>], options: &Options) -> Result<Line> {
    if words.first().is_none_or(|first| first.trim_ascii().is_empty()) {
        return Err(TemplateError::new(
            "the command is empty",
            "name a program, as in `oarsman run gzip {} ::: *.csv`; for inputs that are commands, use --commands",
        ));
    }
    let mut tokens = match words {
        [line] => scan(line, options)?,
        _ => join_words(words, options)?,
    };
    while tokens.pop_if(|last| *last == Token::Byte(b'\n')).is_some() {}
    let line = Line::parse(&tokens, options.width)?;
    if line.has_placeholders() || options.width == 0 {
        return Ok(line);
    }
    if line.is_compound || line.commands.first().is_none_or(|command| command.words.is_empty()) {
        let placeholder = String::from_utf8_lossy(options.replace.unwrap_or(b"{}"));
        return Err(TemplateError::new(
            "the command has no placeholder, and the input can be appended only to a simple command",
            format!(
                "write {placeholder} where the input belongs, or start with `: {placeholder};` to ignore it"
            ),
        ));
    }
    tokens.extend([Token::Byte(b' '), Token::Value(Value::ALL)]);
    Line::parse(&tokens, options.width)
}

/// Quotes an argument vector into the line that means the same.
fn join_words(words: &[Vec<u8>], options: &Options) -> Result<Vec<Token>> {
    refuse_operators(words)?;
    let mut line = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let quote_text = if index == 0 { quote_program } else { quote };
        if word.is_empty() {
            line.extend(literal(b"''"));
        }
        for run in scan(word, options)?.chunk_by(|a, b| a.byte().is_some() && b.byte().is_some()) {
            match run.iter().map(|token| token.byte()).collect::<Option<Vec<u8>>>() {
                Some(text) => line.extend(literal(&quote_text(&text))),
                None => line.extend(run),
            }
        }
        line.push(Token::Byte(b' '));
    }
    line.pop();
    Ok(line)
}

fn refuse_operators(words: &[Vec<u8>]) -> Result<()> {
    let has_find_action = words.iter().any(|word| is_among("-exec -execdir -ok -okdir", word));
    let is_operator = |word: &[u8]| is_among(OPERATORS, word) && !(has_find_action && word == b";");
    let Some(operator) = words.iter().find(|word| is_operator(word)) else { return Ok(()) };
    let line = single_quote(&display_words(words, is_operator));
    let (operator, line) = (String::from_utf8_lossy(operator), String::from_utf8_lossy(&line));
    Err(TemplateError::new(
        format!(
            "`{operator}` would reach the program as an argument, because no shell reads a command of several words"
        ),
        format!(
            "quote the whole command as one word: {line}; if the program should get it, write \"{operator}\" in there"
        ),
    ))
}
