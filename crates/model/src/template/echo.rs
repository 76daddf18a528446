//! Keeps `echo` from altering values.
//!
//! Dash's `echo` interprets backslashes, and every `echo` takes `-n` for an option. A task with such a value
//! prints through a function of ours. All others use the ordinary `echo`, which then gives the same result.

use super::Context;
use super::placeholder::{Token, file_name};
use super::shell::{Command, Word};

/// Takes the line ending, then the words. It writes once, so that `>>` from several tasks does not interleave.
pub(super) const FUNCTION: &str = concat!(
    r#"_oarsman_echo() { _oarsman_end=$1 _oarsman_text=; shift; "#,
    r#"for _oarsman_word do _oarsman_text="$_oarsman_text $_oarsman_word"; done; "#,
    r#"printf "%s$_oarsman_end" "${_oarsman_text# }"; }; "#,
);

/// What replaces `echo` or `echo -n`.
pub(super) fn call(ends_line: bool) -> &'static str {
    if ends_line { r"_oarsman_echo '\n'" } else { "_oarsman_echo ''" }
}

pub(super) fn could_alter_values(context: &Context) -> bool {
    let is_fragile = |value: &&[u8]| {
        value.contains(&b'\\') || value.starts_with(b"-") || file_name(value).starts_with(b"-")
    };
    context.values.iter().any(is_fragile)
}

/// The words `echo` or `echo -n`, if `command` is an echo whose fixed text every `echo` prints alike.
pub(super) fn portable_head(command: &Command) -> Option<&[Word]> {
    let (head, arguments) = match command.words.as_slice() {
        [echo, ..] if !echo.is("echo") || command.in_double_brackets => return None,
        [echo, option, ..] if option.is("-n") && option.span.start == echo.span.end + 1 => {
            command.words.split_at(2)
        }
        words => words.split_at_checked(1)?,
    };
    let has_backslash = arguments.iter().any(|word| word.tokens.contains(&Token::Byte(b'\\')));
    let has_option = arguments.first().and_then(Word::fixed).is_some_and(|first| match first.as_slice() {
        b"--help" | b"--version" => true,
        [b'-', letters @ ..] => letters.iter().all(|letter| b"neE".contains(letter)),
        _ => false,
    });
    (!has_backslash && !has_option).then_some(head)
}
