//! `--from`, `::::` and `--commands` files.

use oarsman_inputs::{InputError, InputOptions};
use oarsman_model::{Page, Rows};

use crate::support::{assert_refused, file, groups, read, rows, utf16, values};

fn list(content: impl AsRef<[u8]>, null: bool) -> Result<Vec<Page>, InputError> {
    let file = file(content);
    Ok(read(&InputOptions { from: vec![file.path().into()], null, ..InputOptions::default() })?.1)
}

fn commands(content: &str, null: bool) -> Vec<String> {
    let file = file(content);
    rows(
        &read(&InputOptions { commands: Some(file.path().into()), null, ..InputOptions::default() })
            .unwrap()
            .1,
    )
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let saved: [&[u8]; 7] = [
        "é\nb c\n".as_bytes(),
        "é\r\nb c\r\n".as_bytes(),
        "é\rb c".as_bytes(),
        "\n\né\n \t\nb c\n\n".as_bytes(),
        "\u{feff}é\nb c\n".as_bytes(),
        &utf16("é\r\nb c\r\n", u16::to_le_bytes),
        &utf16("é\nb c", u16::to_be_bytes),
    ];
    for content in saved {
        assert_eq!(rows(&list(content, false).unwrap()), ["é", "b c"], "{content:?}");
    }
}

#[test]
fn lines_keep_their_spaces_and_bytes() {
    let pages = list(b"\xe9t\xe9\n  a \n# \"b\"\n", false).unwrap();
    assert_eq!(values(&pages), [&b"\xe9t\xe9"[..], b"  a ", b"# \"b\""]);
}

#[test]
fn values_between_nuls_are_unchanged() {
    let pages = list(b"\xff\xfea\0\0b\r\n\0 ", true).unwrap();
    assert_eq!(values(&pages), [&b"\xff\xfea"[..], b"", b"b\r\n", b" "]);
}

#[test]
fn commands_skip_comments_and_blank_lines() {
    assert_eq!(commands("#!/bin/sh\n\n  # why\necho a # b\r\n true\n", false), ["echo a # b", " true"]);
    assert_eq!(commands("# why\0\0# first\necho a\0", true), ["# first\necho a"]);
}

#[test]
fn a_long_list_comes_in_full_pages() {
    let numbers: Vec<String> = (0..100_000).map(|number| number.to_string()).collect();
    let pages = list(numbers.join("\r\n"), false).unwrap();
    assert_eq!(rows(&pages), numbers);
    assert!(pages[..pages.len() - 1].iter().all(|page| page.rows.len() == 4096));
}

#[test]
fn a_nul_in_a_line_names_the_line_and_the_option() {
    assert_refused(list("ab\r\n\r".repeat(50_000) + "a\0b\0", false), &["line 100001:", "-0"]);
}

#[test]
fn a_value_may_be_as_long_as_an_argument() {
    let longest = "x".repeat(Rows::MAX_VALUE_BYTES);
    assert_eq!(rows(&list(format!("{longest}\r\n"), false).unwrap()), [&*longest]);
    assert_refused(list(format!("a\n{longest}x\n"), false), &["line 2: a value is longer"]);
    assert_refused(list(format!("a\0{longest}x"), true), &["value 2:", "drop -0"]);
}

#[test]
fn what_is_not_a_list_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    assert_refused(read(&groups(&format!(":::: {path}"))), &["is a directory", &format!("::: {path}/*")]);
    assert_refused(read(&groups(&format!(":::: {path}/gone.txt"))), &["gone.txt", "No such file"]);
    assert_refused(list(b"\x1f\x8b\x08\0", false), &["gzip"]);
}
