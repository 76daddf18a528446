//! Writes bytes so that a shell reads them back unchanged.

use super::builtins::is_keyword;

/// `value` as one shell word, in quotes only if it needs them.
pub fn quote(value: &[u8]) -> Vec<u8> {
    let is_inert = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=./:,@%".contains(byte);
    // zsh expands a leading `=` to the path of a program.
    if value.first().is_some_and(|&first| first != b'=') && value.iter().all(is_inert) {
        value.to_vec()
    } else {
        single_quote(value)
    }
}

/// Like [`quote`], for the first word of a command, which could also pass for a keyword or an assignment.
pub(super) fn quote_program(name: &[u8]) -> Vec<u8> {
    if is_keyword(name) || name.contains(&b'=') { single_quote(name) } else { quote(name) }
}

pub(super) fn quote_command(words: &[Vec<u8>]) -> Vec<u8> {
    let quote_word =
        |(index, word): (usize, &Vec<u8>)| if index == 0 { quote_program(word) } else { quote(word) };
    words.iter().enumerate().map(quote_word).collect::<Vec<_>>().join(&b' ')
}

/// The words of a template as a person would type them, with placeholders left bare.
pub(super) fn display_words(words: &[Vec<u8>], stays_bare: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let display = |word: &Vec<u8>| {
        let mask = |&byte: &u8| if b"{}#".contains(&byte) { b'_' } else { byte };
        let masked: Vec<u8> = word.iter().map(mask).collect();
        let is_plain = !word.starts_with(b"#") && quote(&masked) == masked;
        if is_plain || stays_bare(word) { word.clone() } else { quote(word) }
    };
    words.iter().map(display).collect::<Vec<_>>().join(&b' ')
}

pub(super) fn single_quote(value: &[u8]) -> Vec<u8> {
    [b"'", inside_single_quotes(value).as_slice(), b"'"].concat()
}

pub(super) fn inside_single_quotes(value: &[u8]) -> Vec<u8> {
    value.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(br"'\''".as_slice())
}

pub(super) fn inside_double_quotes(value: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(value.len());
    for &byte in value {
        match byte {
            b'$' | b'`' | b'"' | b'\\' => escaped.extend([b'\\', byte]),
            // An interactive shell expands history here, and would keep an escaping backslash.
            b'!' => escaped.extend(br#""'!'""#),
            _ => escaped.push(byte),
        }
    }
    escaped
}
