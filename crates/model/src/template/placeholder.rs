//! What each placeholder stands for in one task.

use serde::{Deserialize, Serialize};

use super::Context;

/// One byte or one placeholder of a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    Byte(u8),
    Counter(Counter),
    Value(Value),
}

impl Token {
    pub fn byte(self) -> Option<u8> {
        if let Self::Byte(byte) = self { Some(byte) } else { None }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Value(_))
    }
}

pub(super) fn literal(bytes: &[u8]) -> impl Iterator<Item = Token> {
    bytes.iter().copied().map(Token::Byte)
}

/// A number of our own. Being only digits, it may be written into source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Counter {
    Task,
    Slot,
}

impl Counter {
    pub fn write(self, context: &Context, out: &mut Vec<u8>) {
        let number = match self {
            Self::Task => context.number,
            Self::Slot => context.slot.into(),
        };
        out.extend_from_slice(number.to_string().as_bytes());
    }
}

/// Text from the task's input, which must never become source code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Value {
    /// Counted from 0. `None` is all values, joined by spaces.
    pub position: Option<usize>,
    pub modifier: Modifier,
    /// A program could take the value for an option.
    pub begins_word: bool,
}

impl Value {
    /// `{}`
    pub const ALL: Self = Self { position: None, modifier: Modifier::Whole, begins_word: false };

    pub fn write(self, context: &Context, out: &mut Vec<u8>) {
        let values = match self.position {
            Some(position) => context.values.get(position..=position).unwrap_or_default(),
            None => context.values,
        };
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                out.push(b' ');
            } else if self.looks_like_option(value) && (context.file_exists)(value) {
                out.extend_from_slice(b"./");
            }
            out.extend_from_slice(self.modifier.apply(value));
        }
    }

    pub fn render(self, context: &Context) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(context, &mut out);
        out
    }

    fn looks_like_option(self, value: &[u8]) -> bool {
        self.begins_word
            && value.starts_with(b"-")
            && !matches!(self.modifier, Modifier::Name | Modifier::Stem)
            && self.modifier.apply(value).starts_with(b"-")
    }
}

/// The part of a path that a placeholder keeps. The edge cases are those of GNU parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Modifier {
    Whole,
    WithoutExtension,
    Name,
    Folder,
    Stem,
}

impl Modifier {
    pub const SUFFIXES: [(&str, Self); 5] = [
        ("", Self::Whole),
        ("/.", Self::Stem),
        ("//", Self::Folder),
        ("/", Self::Name),
        (".", Self::WithoutExtension),
    ];

    pub fn apply(self, path: &[u8]) -> &[u8] {
        match self {
            Self::Whole => path,
            Self::WithoutExtension => without_extension(path),
            Self::Name => file_name(path),
            Self::Folder => folder(path),
            Self::Stem => without_extension(file_name(path)),
        }
    }
}

pub(super) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

fn without_extension(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|byte| b"./".contains(byte)) {
        Some(dot) if path[dot] == b'.' => &path[..dot],
        _ => path,
    }
}

fn folder(path: &[u8]) -> &[u8] {
    let trimmed = without_trailing_slashes(path);
    match without_trailing_slashes(&trimmed[..trimmed.len() - file_name(trimmed).len()]) {
        [] if path.starts_with(b"/") => b"/",
        [] => b".",
        folder => folder,
    }
}

fn without_trailing_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)]
}
