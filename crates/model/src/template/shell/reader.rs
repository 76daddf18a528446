//! The position in a line, and the copy that is made while reading it.

use super::{Fragment, Line, Quoting, Word};
use crate::template::error::{Result, TemplateError};
use crate::template::placeholder::{Token, Value};

/// Far beyond what people write, and far below what fills a thread's stack.
const MAX_DEPTH: usize = 64;

/// Keeps a line full of unmatched brackets from taking quadratic time.
const MAX_LOOKAHEAD: usize = 4096;

pub(super) struct Reader<'a> {
    pub rest: &'a [Token],
    pub line: Line,
    pub width: usize,
    /// Values copied so far. A construct holds one if this grew while it was read.
    pub values_seen: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(tokens: &'a [Token], width: usize) -> Self {
        Self { rest: tokens, line: Line::default(), width, values_seen: 0, depth: 0 }
    }

    pub fn byte_at(&self, offset: usize) -> Option<u8> {
        self.rest.get(offset)?.byte()
    }

    pub fn is_at_any(&self, offset: usize, bytes: &[u8]) -> bool {
        self.byte_at(offset).is_some_and(|byte| bytes.contains(&byte))
    }

    pub fn is_at(&self, text: &str) -> bool {
        text.bytes().enumerate().all(|(offset, byte)| self.byte_at(offset) == Some(byte))
    }

    pub fn is_placeholder_at(&self, offset: usize) -> bool {
        self.rest.get(offset).is_some_and(|token| token.byte().is_none())
    }

    /// The length of the variable name that starts at `offset`.
    pub fn name_length(&self, offset: usize) -> usize {
        let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if self.is_at_any(offset, b"0123456789") {
            return 0;
        }
        (offset..).take_while(|&at| self.byte_at(at).is_some_and(is_letter)).count()
    }

    /// The offset of the bracket that closes the one at `offset`, without regard to quotes.
    pub fn closing_offset(&self, offset: usize, [open, close]: [u8; 2]) -> Option<usize> {
        let mut depth = 0;
        (offset..self.rest.len().min(MAX_LOOKAHEAD)).find(|&at| {
            depth += i32::from(self.byte_at(at) == Some(open)) - i32::from(self.byte_at(at) == Some(close));
            depth == 0
        })
    }

    /// Moves on without copying.
    pub fn skip(&mut self, count: usize) {
        self.rest = self.rest.get(count..).unwrap_or_default();
    }

    pub fn emit(&mut self, text: &str) {
        self.line.source.extend(text.bytes().map(Fragment::Byte));
    }

    /// Copies `text` if it comes next.
    pub fn accept(&mut self, text: &str) -> bool {
        let found = self.is_at(text);
        if found {
            self.skip(text.len());
            self.emit(text);
        }
        found
    }

    /// Copies the next token, and adds it to `word`.
    pub fn take(&mut self, word: &mut Word, quoting: Quoting) {
        let Some(mut token) = self.rest.first().copied() else { return };
        self.skip(1);
        self.line.source.push(match &mut token {
            Token::Byte(byte) => Fragment::Byte(*byte),
            Token::Counter(counter) => Fragment::Counter(*counter),
            Token::Value(value) => {
                self.values_seen += 1;
                *value = Value { begins_word: word.tokens.is_empty(), ..*value };
                Fragment::Value(*value, quoting)
            }
        });
        word.tokens.push(token);
    }

    /// Copies tokens that are syntax, or otherwise no part of a word's text.
    pub fn copy(&mut self, count: usize) {
        let mut ignored = Word::default();
        for _ in 0..count {
            self.take(&mut ignored, Quoting::Bare);
        }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(TemplateError::new(
                format!("the command is nested more than {MAX_DEPTH} levels deep"),
                "move it into a script, and pass the input as an argument",
            ));
        }
        let result = read(self);
        self.depth -= 1;
        result
    }
}
