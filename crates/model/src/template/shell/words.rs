//! Reads one word: its quotes, escapes and expansions.

use super::commands::Until;
use super::reader::Reader;
use super::{Quoting, Word};
use crate::template::error::{Result, TemplateError};
use crate::template::placeholder::Token;

const WORD_ENDS: &[u8] = b" \t\n;&|()<>";

impl Reader<'_> {
    pub fn is_at_word(&self) -> bool {
        !self.rest.is_empty() && !self.is_at_any(0, WORD_ENDS) || self.is_at("<(") || self.is_at(">(")
    }

    /// `unquoted` is the quoting of the values that stand outside quotes.
    pub fn read_word(&mut self, mut unquoted: Quoting) -> Result<Word> {
        let mut word = Word::default();
        let (start, values_before) = (self.line.source.len(), self.values_seen);
        while self.is_at_word() {
            if self.accept("<(") || self.accept(">(") {
                self.read_substitution(&mut word)?;
            } else if !self.read_quoted(&mut word)? && !self.read_expansion(&mut word, false)? {
                word.expands |= self.is_at_any(0, b"*?[{~");
                if self.is_at_any(0, b"[{~") {
                    unquoted = Quoting::Bare;
                }
                self.take(&mut word, unquoted);
            }
        }
        word.span = start..self.line.source.len();
        word.depends_on_value = self.values_seen > values_before;
        // Else the digits in `echo {#}>file` would name a file descriptor.
        if self.is_at_any(0, b"<>") && word.tokens.iter().any(|token| token.byte().is_none()) {
            self.emit(" ");
        }
        Ok(word)
    }

    /// Reads a quoted string or an escape, if one comes next.
    fn read_quoted(&mut self, word: &mut Word) -> Result<bool> {
        if self.is_at("\\\n") {
            self.skip(2);
            return Ok(true);
        } else if self.is_at("\\") {
            self.read_escape(word)?;
        } else if self.accept("'") {
            self.read_until("'", "single quote", |reader| {
                reader.take(word, Quoting::Single);
                Ok(())
            })?;
        } else if self.accept("$'") {
            word.expands = true;
            self.read_until("'", "single quote", |reader| {
                reader.read_weakly_quoted(word, b"\\'", Quoting::DollarSingle);
                Ok(())
            })?;
        } else if self.accept("\"") {
            self.read_until("\"", "double quote", |reader| reader.read_interpolated(word, b"$`\\\""))?;
        } else {
            return Ok(false);
        }
        word.is_quoted = true;
        Ok(true)
    }

    fn read_until(
        &mut self,
        close: &str,
        name: &str,
        mut step: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.accept(close) {
            if self.rest.is_empty() {
                return Err(TemplateError::unclosed(name));
            }
            step(self)?;
        }
        Ok(())
    }

    fn read_escape(&mut self, word: &mut Word) -> Result<()> {
        if self.rest.len() == 1 {
            return Err(TemplateError::new("the command ends in a backslash", "remove it, or write \\\\"));
        }
        // A value is literal already, and the backslash would land on the quote that we put around it.
        if self.is_placeholder_at(1) {
            self.skip(1);
        } else {
            self.copy(1);
        }
        self.take(word, Quoting::Bare);
        Ok(())
    }

    /// Reads one character where a backslash is text unless one of `escapable` follows.
    fn read_weakly_quoted(&mut self, word: &mut Word, escapable: &[u8], quoting: Quoting) {
        if self.is_at("\\") && self.is_at_any(1, escapable) {
            self.copy(1);
        } else if self.is_at("\\") && self.is_placeholder_at(1) {
            self.emit("\\");
        }
        self.take(word, quoting);
    }

    /// Reads one character or expansion of a double-quoted string or a here-document.
    pub fn read_interpolated(&mut self, word: &mut Word, escapable: &[u8]) -> Result<()> {
        if !self.accept("\\\n") && !self.read_expansion(word, true)? {
            self.read_weakly_quoted(word, escapable, Quoting::Double);
        }
        Ok(())
    }

    /// Reads what starts with `$` or a backtick, if that comes next.
    fn read_expansion(&mut self, word: &mut Word, in_double_quotes: bool) -> Result<bool> {
        if !self.is_at_any(0, b"$`") {
            return Ok(false);
        }
        word.expands = true;
        word.tokens.push(Token::Byte(b'$'));
        if self.accept("`") {
            self.read_backticks()?;
        } else if self.is_at("$((") && self.is_arithmetic_at(1) {
            self.copy(2);
            self.read_arithmetic(")", "`$((`")?;
        } else if self.accept("$(") {
            self.read_substitution(word)?;
        } else if self.accept("$[") {
            self.read_arithmetic("]", "`$[`")?;
        } else if self.accept("${") {
            self.nested(|reader| reader.read_parameter(word, in_double_quotes))?;
        } else if !self.accept("$$") {
            self.read_variable();
        }
        Ok(true)
    }

    fn read_variable(&mut self) {
        let length = self.name_length(1);
        self.copy(1);
        // Else the digits in `$name{#}` would lengthen the name.
        let needs_braces = length > 0 && self.is_placeholder_at(length);
        self.emit(if needs_braces { "{" } else { "" });
        self.copy(length);
        self.emit(if needs_braces { "}" } else { "" });
    }

    fn read_substitution(&mut self, word: &mut Word) -> Result<()> {
        word.expands = true;
        self.nested(|reader| reader.read_commands(Until::Parenthesis))
    }

    fn read_backticks(&mut self) -> Result<()> {
        let values_before = self.values_seen;
        self.read_until("`", "backtick", |reader| {
            reader.copy(if reader.is_at("\\") { 2 } else { 1 });
            Ok(())
        })?;
        if self.values_seen > values_before {
            return Err(TemplateError::new(
                "an input cannot be kept literal inside backticks",
                "write $(...) in their place, as in \"$(basename {})\"",
            ));
        }
        Ok(())
    }

    /// Tells `((1 + 2))` from the subshells of `((a); b)`.
    pub fn is_arithmetic_at(&self, offset: usize) -> bool {
        self.closing_offset(offset + 1, *b"()").is_none_or(|inner| self.is_at_any(inner + 1, b")"))
    }

    /// Reads an expression and the `close` that ends it. Commands inside it may take values.
    pub fn read_arithmetic(&mut self, close: &str, opening: &str) -> Result<()> {
        let mut expression = Word::default();
        self.nested(|reader| {
            reader.read_until(close, opening, |reader| {
                if reader.accept("(") {
                    reader.read_arithmetic(")", opening)
                } else if reader.accept("[") {
                    reader.read_arithmetic("]", opening)
                } else {
                    reader.read_interpolated(&mut expression, b"$`\\")
                }
            })
        })?;
        if expression.holds_value() {
            return Err(TemplateError::in_arithmetic("shell arithmetic"));
        }
        Ok(())
    }

    /// Reads what follows `${`.
    fn read_parameter(&mut self, word: &mut Word, in_double_quotes: bool) -> Result<()> {
        const OPENING: &str = "`${`";
        let values_before = self.values_seen;
        self.copy(usize::from(!self.is_at("}")));
        while !self.rest.is_empty() && !self.is_at_any(0, b"}[:-=?+#%/^,'\"$`\\") {
            self.copy(1);
        }
        if self.values_seen > values_before {
            return Err(TemplateError::in_variable_name());
        }
        if self.accept("[") {
            self.read_arithmetic("]", OPENING)?;
        }
        if self.is_at(":") && !self.is_at_any(1, b"-=?+") {
            return self.read_arithmetic("}", OPENING);
        }
        let single_quotes_are_text = in_double_quotes && !self.is_at_any(0, b"#%/^,");
        self.read_until("}", OPENING, |reader| {
            let is_text = single_quotes_are_text && reader.is_at("'");
            if is_text || !reader.read_quoted(word)? && !reader.read_expansion(word, in_double_quotes)? {
                reader.take(word, Quoting::Bare);
            }
            Ok(())
        })?;
        self.line.needs_variables |= self.values_seen > values_before;
        Ok(())
    }
}
