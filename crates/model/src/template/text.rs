//! Plain text with placeholders: one argument of a program, or a path.

use serde::{Deserialize, Serialize};

use super::placeholder::{Counter, Token, Value};
use super::scan::scan;
use super::{Context, Options, TemplateError};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Text(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Piece {
    Bytes(Vec<u8>),
    Counter(Counter),
    Value(Value),
}

impl Text {
    pub fn new(tokens: &[Token]) -> Self {
        let mut pieces = Vec::new();
        for &token in tokens {
            match (token, pieces.last_mut()) {
                (Token::Byte(byte), Some(Piece::Bytes(bytes))) => bytes.push(byte),
                (Token::Byte(byte), _) => pieces.push(Piece::Bytes(vec![byte])),
                (Token::Counter(counter), _) => pieces.push(Piece::Counter(counter)),
                (Token::Value(value), _) => pieces.push(Piece::Value(value)),
            }
        }
        Self(pieces)
    }

    pub fn render(&self, context: &Context) -> Vec<u8> {
        let mut out = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Bytes(bytes) => out.extend_from_slice(bytes),
                Piece::Counter(counter) => counter.write(context, &mut out),
                Piece::Value(value) => value.write(context, &mut out),
            }
        }
        out
    }
}

/// A path with placeholders, such as `out/{/.}.txt`. No shell reads it, so quotes are ordinary characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathTemplate(Text);

impl PathTemplate {
    pub fn parse(text: &[u8], options: &Options) -> Result<Self, TemplateError> {
        Ok(Self(Text::new(&scan(text, options)?)))
    }

    pub fn render(&self, context: &Context) -> Vec<u8> {
        self.0.render(context)
    }

    /// The path that every task gets, if there are no placeholders.
    pub fn fixed_path(&self) -> Option<Vec<u8>> {
        (!self.has_placeholders())
            .then(|| self.render(&Context { values: &[], number: 1, slot: 1, file_exists: &|_| false }))
    }

    pub fn has_placeholders(&self) -> bool {
        self.0.0.iter().any(|piece| !matches!(piece, Piece::Bytes(_)))
    }
}
