//! Finds the placeholders in a piece of text, knowing nothing of shell syntax.

use super::Options;
use super::error::{Result, TemplateError};
use super::placeholder::{Counter, Modifier, Token, Value, literal};

pub(super) fn scan(text: &[u8], options: &Options) -> Result<Vec<Token>> {
    if options.replace.is_some_and(<[u8]>::is_empty) {
        return Err(TemplateError::new("-I is empty", "name the text that stands for the input, as in -I @"));
    }
    let mut tokens = Vec::with_capacity(text.len());
    let mut at = 0;
    while let rest @ [first, ..] = &text[at..] {
        let belongs_to_shell = text[..at].ends_with(b"$");
        let found = if belongs_to_shell { None } else { scan_form(rest, options, &mut tokens)? };
        at += found.unwrap_or_else(|| {
            tokens.push(Token::Byte(*first));
            1
        });
    }
    Ok(tokens)
}

/// Reads the placeholder or escaped placeholder that `text` starts with, if any, and returns its length.
fn scan_form(text: &[u8], options: &Options, tokens: &mut Vec<Token>) -> Result<Option<usize>> {
    if let Some(replace) = options.replace.filter(|replace| text.starts_with(replace)) {
        tokens.push(all_values(Modifier::Whole, replace, options)?);
        return Ok(Some(replace.len()));
    }
    let Some(after_brace) = text.strip_prefix(b"{") else { return Ok(None) };
    if let Some(form) = braced(after_brace)
        && after_brace.get(form.len()) == Some(&b'}')
        && (options.replace == Some(form) || interpret(form, options).is_some())
    {
        tokens.extend(literal(form));
        return Ok(Some(form.len() + 2));
    }
    let Some(form) = braced(text) else { return Ok(None) };
    let Some(token) = interpret(form, options) else { return Ok(None) };
    tokens.push(token?);
    Ok(Some(form.len()))
}

/// The words that could name a table's columns, before the table has been read.
pub fn names_in_braces(text: &[u8]) -> Vec<String> {
    let starts = (0..text.len()).filter(|&at| at == 0 || !b"${".contains(&text[at - 1]));
    let names = starts
        .filter_map(|at| braced(&text[at..]))
        .map(|form| String::from_utf8_lossy(&form[1..form.len() - 1]));
    names
        .map(|name| name.trim_end_matches(['/', '.']).to_owned())
        .filter(|name| !matches!(&**name, "" | "#" | "%"))
        .collect()
}

/// The `{...}` that `text` starts with, if it has no braces inside.
fn braced(text: &[u8]) -> Option<&[u8]> {
    let end = 1 + text.strip_prefix(b"{")?.iter().position(|byte| b"{}".contains(byte))?;
    (text[end] == b'}').then(|| &text[..=end])
}

/// `None` for braces that are none of our business.
fn interpret(form: &[u8], options: &Options) -> Option<Result<Token>> {
    let inner = &*String::from_utf8_lossy(&form[1..form.len() - 1]);
    match inner {
        "#" => return Some(Ok(Token::Counter(Counter::Task))),
        "%" => return Some(Ok(Token::Counter(Counter::Slot))),
        "" if options.replace.is_some() => return None,
        _ => {}
    }
    // A column's own name may end like a modifier, so every reading gets its chance.
    let readings = || {
        Modifier::SUFFIXES
            .iter()
            .filter_map(|&(suffix, modifier)| Some((inner.strip_suffix(suffix)?, modifier)))
    };
    for (name, modifier) in readings() {
        if name.is_empty() {
            return Some(all_values(modifier, form, options));
        }
        let position =
            (position_number(name).filter(|&number| number <= options.width).map(|number| number - 1))
                .or_else(|| options.columns.iter().position(|column| column == name));
        if position.is_some() {
            return Some(Ok(Token::Value(Value { position, modifier, begins_word: false })));
        }
    }
    readings().find_map(|(name, _)| mistake(name, inner, options)).map(Err)
}

fn position_number(name: &str) -> Option<usize> {
    name.starts_with(|first| matches!(first, '1'..='9')).then(|| name.parse().ok())?
}

fn all_values(modifier: Modifier, form: &[u8], options: &Options) -> Result<Token> {
    if options.width == 0 {
        return Err(TemplateError::new(
            format!("`{}` stands for an input, but there are no inputs", String::from_utf8_lossy(form)),
            "give inputs, as in `::: a b c`; for the braces themselves write {{}}",
        ));
    }
    Ok(Token::Value(Value { modifier, ..Value::ALL }))
}

/// The error for a `name` that was probably meant as a placeholder, though it is none.
fn mistake(name: &str, inner: &str, options: &Options) -> Option<TemplateError> {
    let escape = format!("for the text {{{inner}}} write {{{{{inner}}}}}");
    if position_number(name).is_some() {
        let available = match options.width {
            0 => "there are no inputs".to_owned(),
            1 => "each task has only 1 value".to_owned(),
            width => format!("each task has only {width} values"),
        };
        return Some(TemplateError::new(
            format!("`{{{inner}}}` asks for value {name}, but {available}"),
            format!("each `:::` adds a value; {escape}"),
        ));
    }
    let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || "_- ".contains(letter));
    if options.columns.is_empty() || !is_name {
        return None;
    }
    let advice = match closest(name, options.columns) {
        Some(column) => format!("did you mean {{{column}{}}}?", &inner[name.len()..]),
        // More likely code, such as awk's `{print x}`.
        None if name.contains(' ') => return None,
        None => escape,
    };
    Some(TemplateError::new(
        format!("the table has no column `{name}`"),
        format!("its columns are {}; {advice}", options.columns.join(", ")),
    ))
}

fn closest<'a>(name: &str, columns: &'a [String]) -> Option<&'a String> {
    const SIMILAR_ENOUGH: f64 = 0.6;
    let name = name.to_lowercase();
    columns
        .iter()
        .map(|column| (strsim::normalized_damerau_levenshtein(&name, &column.to_lowercase()), column))
        .filter(|&(similarity, _)| similarity >= SIMILAR_ENOUGH)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, column)| column)
}
