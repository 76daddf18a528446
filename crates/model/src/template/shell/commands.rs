//! Splits a line into simple commands: operators, keywords, redirections and here-documents.

use super::reader::Reader;
use super::{Command, Fragment, Quoting, Word};
use crate::template::builtins::is_among;
use crate::template::error::{Result, TemplateError};
use crate::template::placeholder::{Token, Value, literal};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    End,
    /// The `)` of a substitution.
    Parenthesis,
}

/// The constructs that change what a word or a `)` means.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Subshell,
    Array,
    FunctionName,
    CaseSubject,
    CaseIn,
    CasePattern,
    CaseBody,
}

/// Where the reading of one list of commands stands. Each substitution has its own.
#[derive(Default)]
struct List {
    open: Vec<Open>,
    /// The index of the command being read.
    current: Option<usize>,
    in_double_brackets: bool,
    pipe_carries_value: bool,
    /// Their bodies start after the next newline.
    here_documents: Vec<HereDocument>,
}

impl List {
    fn is_in(&self, construct: Open) -> bool {
        self.open.last() == Some(&construct)
    }

    fn move_to(&mut self, construct: Open) {
        self.open.pop();
        self.open.push(construct);
    }
}

struct HereDocument {
    command: usize,
    delimiter: Word,
    strips_tabs: bool,
}

impl Reader<'_> {
    pub fn read_commands(&mut self, until: Until) -> Result<()> {
        let mut list = List::default();
        loop {
            self.read_blanks();
            if self.rest.is_empty() {
                let in_parentheses =
                    list.open.iter().any(|open| matches!(open, Open::Subshell | Open::Array));
                let is_closed = until == Until::End && !in_parentheses;
                return if is_closed { Ok(()) } else { Err(TemplateError::unclosed("`(`")) };
            } else if self.is_at("#") {
                self.line.is_compound = true;
                self.skip(self.line_length());
            } else if self.read_redirection(&mut list)? {
                continue;
            } else if self.is_at_word() {
                self.read_any_word(&mut list)?;
            } else if until == Until::Parenthesis && list.open.is_empty() && self.accept(")") {
                return Ok(());
            } else {
                self.read_operator(&mut list)?;
            }
        }
    }

    fn read_blanks(&mut self) {
        while self.accept(" ") || self.accept("\t") || self.accept("\\\n") {}
    }

    fn line_length(&self) -> usize {
        self.rest.iter().position(|&token| token == Token::Byte(b'\n')).unwrap_or(self.rest.len())
    }

    /// The index of the command being read, which begins here if there is none.
    fn current_command(&mut self, list: &mut List) -> usize {
        *list.current.get_or_insert_with(|| {
            self.line.commands.push(Command {
                reads_value: std::mem::take(&mut list.pipe_carries_value),
                in_double_brackets: list.in_double_brackets,
                ..Command::default()
            });
            self.line.commands.len() - 1
        })
    }

    fn read_operator(&mut self, list: &mut List) -> Result<()> {
        self.line.is_compound = true;
        let ended = list.current.take();
        if self.accept("\n") {
            for document in std::mem::take(&mut list.here_documents) {
                self.read_here_document(&document)?;
            }
        } else if self.is_at("(") {
            self.line.first_command_is_optional |= ended == Some(0);
            self.read_opening_parenthesis(list)?;
        } else if self.accept(")") {
            match list.open.pop() {
                Some(Open::CasePattern) => list.open.push(Open::CaseBody),
                Some(Open::Subshell | Open::Array) => {}
                _ => {
                    return Err(TemplateError::new(
                        "the command has a `)` that closes nothing",
                        "put a backslash before it if it is meant as text",
                    ));
                }
            }
        } else if list.is_in(Open::CaseBody) && (self.accept(";;") || self.accept(";&")) {
            list.move_to(Open::CasePattern);
        } else if self.accept("||") {
            self.line.first_command_is_optional = true;
        } else if self.accept("|") {
            list.pipe_carries_value = ended.is_some_and(|index| prints_value(&self.line.commands[index]));
        } else {
            self.copy(1);
        }
        Ok(())
    }

    fn read_opening_parenthesis(&mut self, list: &mut List) -> Result<()> {
        let follows = |bytes: &[u8]| matches!(self.line.source.last(), Some(Fragment::Byte(last)) if bytes.contains(last));
        let (is_array, is_extended_pattern) = (follows(b"="), follows(b"@?*+!"));
        let is_arithmetic = self.is_at("((") && !list.in_double_brackets && self.is_arithmetic_at(0);
        self.copy(1);
        if is_arithmetic {
            self.read_arithmetic(")", "`((`")?;
        } else if is_array {
            list.open.push(Open::Array);
        } else if is_extended_pattern || !list.is_in(Open::CasePattern) {
            list.open.push(Open::Subshell);
        }
        Ok(())
    }

    fn read_any_word(&mut self, list: &mut List) -> Result<()> {
        match list.open.last() {
            Some(Open::Array) => {
                self.is_at_assignment()?;
                let element = self.read_word(Quoting::Argument)?;
                self.spread(element);
            }
            Some(&open @ (Open::FunctionName | Open::CaseSubject | Open::CaseIn | Open::CasePattern)) => {
                let word = self.read_word(Quoting::Bare)?;
                match open {
                    Open::CaseSubject => list.move_to(Open::CaseIn),
                    Open::CaseIn => list.move_to(Open::CasePattern),
                    Open::CasePattern if word.is_quoted || !word.is("esac") => {}
                    _ => drop(list.open.pop()),
                }
            }
            _ => self.read_command_word(list)?,
        }
        Ok(())
    }

    fn read_command_word(&mut self, list: &mut List) -> Result<()> {
        let index = self.current_command(list);
        let is_first = self.line.commands[index].words.is_empty();
        let is_assignment = is_first && !list.in_double_brackets && self.is_at_assignment()?;
        let word = self.read_word(if is_first || list.in_double_brackets {
            Quoting::Bare
        } else {
            Quoting::Argument
        })?;
        if is_assignment {
            self.line.commands[index].assignments.push(word);
        } else if self.follow_keyword(&word, index, list) {
            self.line.is_compound = true;
            list.current = None;
        } else {
            let words = if list.in_double_brackets { vec![word] } else { self.spread(word) };
            self.line.commands[index].words.extend(words);
        }
        Ok(())
    }

    /// Whether `word` is a keyword after which a new command starts.
    fn follow_keyword(&self, word: &Word, command: usize, list: &mut List) -> bool {
        let may_be_keyword = match self.line.commands[command].words.as_slice() {
            _ if word.is_quoted => false,
            _ if list.in_double_brackets && word.is("]]") => true,
            [] => true,
            [first] => first.is("time"),
            [first, _] => first.is("for") && word.is("do"),
            _ => false,
        };
        let name = word.lead();
        if !may_be_keyword || name.len() != word.tokens.len() {
            return false;
        }
        match name.as_slice() {
            b"[[" => list.in_double_brackets = true,
            b"]]" => list.in_double_brackets = false,
            b"case" => list.open.push(Open::CaseSubject),
            b"esac" if list.is_in(Open::CaseBody) => drop(list.open.pop()),
            b"function" => list.open.push(Open::FunctionName),
            name => return is_among("! { } coproc do done elif else fi if then until while", name),
        }
        true
    }

    /// Looks for `name=`, `name+=` or `name[subscript]=`, and refuses a value in the subscript.
    fn is_at_assignment(&self) -> Result<bool> {
        let mut end = self.name_length(0);
        if self.is_at_any(end, b"[") {
            end = self.closing_offset(end, *b"[]").map_or(0, |close| close + 1);
        }
        let is_assignment = end > 0 && self.is_at_any(end + usize::from(self.is_at_any(end, b"+")), b"=");
        if is_assignment && self.rest[..end].iter().any(|token| token.is_value()) {
            return Err(TemplateError::in_variable_name());
        }
        Ok(is_assignment)
    }

    /// Turns a bare `{}` that was just read into a word for each value.
    fn spread(&mut self, word: Word) -> Vec<Word> {
        let &[Fragment::Value(all @ Value { position: None, .. }, quoting)] =
            &self.line.source[word.span.clone()]
        else {
            return vec![word];
        };
        self.line.source.truncate(word.span.start);
        let mut words = Vec::new();
        for position in 0..self.width {
            let value = Value { position: Some(position), ..all };
            let start = self.line.source.len();
            self.line.source.push(Fragment::Value(value, quoting));
            let (tokens, span) = (vec![Token::Value(value)], start..start + 1);
            words.push(Word { tokens, span, depends_on_value: true, ..Word::default() });
            if position + 1 < self.width || self.is_at_any(0, b"<>") {
                self.emit(" ");
            }
        }
        words
    }

    /// Reads a redirection, if one comes next.
    fn read_redirection(&mut self, list: &mut List) -> Result<bool> {
        const OPERATORS: [&str; 12] =
            ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">", "&>>", "&>"];
        let digits = (0..).take_while(|&at| self.is_at_any(at, b"0123456789")).count();
        if !self.is_at("&>") && (!self.is_at_any(digits, b"<>") || self.is_at_any(digits + 1, b"(")) {
            return Ok(false);
        }
        self.copy(digits);
        let operator = OPERATORS.into_iter().find(|operator| self.accept(operator)).unwrap_or_default();
        self.read_blanks();
        if !self.is_at_word() {
            return Err(TemplateError::new(
                format!("nothing follows the `{operator}` in the command"),
                "name a file, as in > {.}.out",
            ));
        }
        let command = self.current_command(list);
        self.line.commands[command].has_redirections = true;
        let target = self.read_word(Quoting::Argument)?;
        match operator {
            "<<<" => self.line.commands[command].reads_value |= target.depends_on_value,
            "<<" | "<<-" if target.depends_on_value => {
                return Err(TemplateError::new(
                    "an input cannot be the delimiter of a here-document",
                    "use a fixed word, as in <<END",
                ));
            }
            "<<" | "<<-" => {
                self.line.is_compound = true;
                list.here_documents.push(HereDocument {
                    command,
                    delimiter: target,
                    strips_tabs: operator == "<<-",
                });
            }
            // Bash expands this word a second time when it is not a number.
            ">&" if target.depends_on_value => {
                return Err(TemplateError::runs_as_code("the target of `>&`", "write > {} 2>&1"));
            }
            _ => {}
        }
        Ok(true)
    }

    fn read_here_document(&mut self, document: &HereDocument) -> Result<()> {
        let (body_length, delimiter_length) = self.measure_here_document(document);
        let (body, after) = self.rest.split_at(body_length);
        let values_before = self.values_seen;
        self.rest = body;
        // The body is no argument, so its first value does not begin a word.
        let mut text = Word { tokens: literal(b"\n").collect(), ..Word::default() };
        if document.delimiter.is_quoted {
            self.copy(body_length);
        }
        while !self.rest.is_empty() {
            self.read_interpolated(&mut text, b"$`\\")?;
        }
        self.rest = after;
        self.copy(delimiter_length);
        if self.values_seen == values_before {
            return Ok(());
        }
        if document.delimiter.is_quoted {
            return Err(TemplateError::new(
                "a here-document with a quoted delimiter cannot hold an input",
                "remove the quotes, as in <<END, or pass the input as an argument",
            ));
        }
        self.line.needs_variables = true;
        self.line.commands[document.command].reads_value = true;
        Ok(())
    }

    /// The lengths of the body and of the line that ends it. Shells let the end of the source end it too.
    fn measure_here_document(&self, document: &HereDocument) -> (usize, usize) {
        let mut start = 0;
        for line in self.rest.split(|&token| token == Token::Byte(b'\n')) {
            let tabs =
                line.iter().take_while(|&&token| document.strips_tabs && token == Token::Byte(b'\t')).count();
            if line[tabs..] == document.delimiter.tokens {
                return (start, (line.len() + 1).min(self.rest.len() - start));
            }
            start += line.len() + 1;
        }
        (self.rest.len(), 0)
    }
}

fn prints_value(command: &Command) -> bool {
    match command.program().as_deref() {
        Some(b"echo" | b"printf") => command.words.iter().any(|word| word.depends_on_value),
        Some(b"cat" | b"tee") => command.reads_value,
        _ => false,
    }
}
