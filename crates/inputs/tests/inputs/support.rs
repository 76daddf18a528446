use std::ffi::OsString;
use std::io::Write;

use oarsman_inputs::{InputError, InputOptions, InputReader};
use oarsman_model::{Inputs, Page};
use tempfile::NamedTempFile;

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

pub fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(Into::into).collect()
}

pub fn groups(line: &str) -> InputOptions {
    InputOptions { groups: words(line), ..InputOptions::default() }
}

pub fn read(options: &InputOptions) -> Result<(Inputs, Vec<Page>), InputError> {
    let mut reader = InputReader::open(options)?;
    let pages: Vec<Page> = std::iter::from_fn(|| reader.next_page().transpose()).collect::<Result<_, _>>()?;
    assert!(pages.iter().all(|page| page.rows.is_well_formed() && !page.rows.is_empty()));
    Ok((reader.inputs().clone(), pages))
}

pub fn values(pages: &[Page]) -> Vec<&[u8]> {
    pages.iter().flat_map(|page| (0..page.rows.len()).flat_map(|row| page.rows.row(row))).collect()
}

/// Each row as text, with `/` between its values.
pub fn rows(pages: &[Page]) -> Vec<String> {
    let rows = pages.iter().flat_map(|page| (0..page.rows.len()).map(|row| page.rows.row(row)));
    rows.map(|row| row.map(String::from_utf8_lossy).collect::<Vec<_>>().join("/")).collect()
}

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

/// Asserts that there is an error whose message and help hold all of `phrases`.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, InputError>, phrases: &[&str]) {
    let Err(error) = outcome else { panic!("accepted, but expected {phrases:?}") };
    let text = format!("{error}\n{}", error.help.as_deref().unwrap_or_default());
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "expected {phrases:?} in:\n{text}");
}
