//! Small text files, as people save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result};

const MOST_BYTES: u64 = 64 << 20;

/// Errors name the file.
pub(crate) fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let parsed = || {
        let file = File::open(path).map_err(Error::unreadable)?;
        let (decoder, mut bytes) = (DecodeReaderBytesBuilder::new().strip_bom(true).build(file), Vec::new());
        if decoder.take(MOST_BYTES).read_to_end(&mut bytes).map_err(Error::unreadable)? as u64 == MOST_BYTES {
            return Err(Error::input("it is longer than 64 MiB")
                .with_help("keep only the part that the survey needs"));
        }
        if bytes.contains(&0) {
            return Err(Error::input("it is not a text file").with_help("save it as UTF-8 text"));
        }
        parse(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
    };
    parsed().map_err(|error| error.about(path.display()))
}

/// Those that are neither blank nor comments, trimmed, with their numbers.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// With a decimal point or a decimal comma.
pub(crate) fn number(word: &str) -> Option<f64> {
    word.replace(',', ".").replace('−', "-").parse().ok().filter(|number: &f64| number.is_finite())
}

pub(crate) fn has_word(text: &str, words: &[&str]) -> bool {
    text.split(|it: char| !it.is_alphanumeric())
        .any(|word| words.iter().any(|it| word.eq_ignore_ascii_case(it)))
}

pub(crate) fn names_feet(text: &str) -> bool {
    has_word(text, &["ft", "feet"])
}
