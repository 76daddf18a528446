//! `:::` groups, ranges, and how sources combine.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use oarsman_inputs::{InputOptions, InputReader, split_command};
use oarsman_model::{Rows, Source};

use crate::support::{assert_refused, file, groups, read, rows, values, words};

fn ranges(line: &str) -> InputOptions {
    InputOptions { ranges: line.split(' ').map(Into::into).collect(), ..InputOptions::default() }
}

#[test]
fn the_command_ends_at_the_first_marker() {
    assert_eq!(split_command(words("a ::::: :::+ b ::: c")), (words("a :::::"), words(":::+ b ::: c")));
    assert_eq!(split_command(words("echo a:::b")), (words("echo a:::b"), vec![]));
}

#[test]
fn arguments_are_any_bytes() {
    let given: [&[u8]; 4] = [b"a\nb", b"", b"\xff ", b"-"];
    let mut options = groups(":::");
    options.groups.extend(given.map(|value| OsString::from_vec(value.to_vec())));
    assert_eq!(values(&read(&options).unwrap().1), given);
}

#[test]
fn an_empty_group_is_a_source_without_rows() {
    let (inputs, pages) = read(&groups(":::")).unwrap();
    assert_eq!((inputs.sources, pages), (vec![Source::List { width: 1 }], vec![]));
}

#[test]
fn sources_are_ordered_by_kind_and_the_first_is_read_last() {
    let (table, list) = (file("a,b\n1,2\n"), file("listed\n"));
    let options = InputOptions {
        table: Some(table.path().into()),
        from: vec![list.path().into()],
        ranges: vec!["1..3".into()],
        ..groups(&format!("::: word :::: {0} {0}", list.path().display()))
    };
    let (inputs, pages) = read(&options).unwrap();
    assert_eq!(inputs.initial_lengths(), [0, 0, 3, 0, 0, 0]);
    assert_eq!(pages.iter().map(|page| page.source).collect::<Vec<_>>(), [1, 3, 4, 5, 0]);
    assert_eq!(rows(&pages), ["listed", "word", "listed", "listed", "1/2"]);
}

#[test]
fn a_plus_pairs_with_the_source_before() {
    let list = file("x\ny\n");
    let line = format!("::: a b :::+ 1 2 ::::+ {0} {0}", list.path().display());
    let (inputs, pages) = read(&groups(&line)).unwrap();
    assert_eq!(inputs.sources, [Source::List { width: 4 }]);
    assert_eq!(rows(&pages), ["a/1/x/x", "b/2/y/y"]);
}

#[test]
fn ranges_and_tables_can_be_paired() {
    let range = InputOptions { ranges: vec!["-05..05:5".into()], ..groups(":::+ a b c") };
    assert_eq!(rows(&read(&range).unwrap().1), ["-05/a", "00/b", "05/c"]);
    let table = file("x,y\n1,2\n3,4\n");
    let table = InputOptions { table: Some(table.path().into()), ..groups(":::+ a b") };
    assert_eq!(rows(&read(&table).unwrap().1), ["1/2/a", "3/4/b"]);
}

#[test]
fn unequal_pairs_name_both_sides() {
    assert_refused(
        InputReader::open(&groups("::: a b :::+ 1")),
        &["`::: a ...` has 2", "`::: 1`, which has 1"],
    );
    let list = file("x\ny\n");
    let path = list.path().display();
    let short = groups(&format!("::: a b c ::::+ {path}"));
    assert_refused(read(&short), &[&format!("{path} has 2 inputs"), "`::: a ...`, which has 3"]);
    let long = groups(&format!("::: a ::::+ {path}"));
    assert_refused(read(&long), &["`::: a` has 1 input,", &format!("{path}, which has more")]);
}

#[test]
fn calls_that_make_no_sense_are_refused() {
    assert_refused(read(&groups(":::+ a")), &["no source before"]);
    assert_refused(read(&groups("::: a ::::")), &[":::: is not followed by a file"]);
    assert_refused(read(&groups(":::: - /dev/stdin")), &["stdin is named twice"]);
    assert_refused(read(&InputOptions { commands: Some("-".into()), ..groups("::: a") }), &["--commands"]);
    assert_refused(read(&InputOptions { header_line: Some(2), ..groups("::: a") }), &["--table"]);
}

#[test]
fn a_range_includes_both_ends_and_has_no_pages() {
    for (text, first, step, count, digits) in [
        ("1..1000000", 1, 1, 1_000_000, 0),
        ("1..100:5", 1, 5, 20, 0),
        ("-5..5", -5, 1, 11, 0),
        ("10..1:-1", 10, -1, 10, 0),
        ("001..100", 1, 1, 100, 3),
        ("0..10", 0, 1, 11, 0),
        ("7..7", 7, 1, 1, 0),
        ("-9223372036854775808..9223372036854775807:9223372036854775807", i64::MIN, i64::MAX, 3, 0),
    ] {
        let (inputs, pages) = read(&ranges(text)).unwrap();
        assert_eq!((inputs.sources, pages), (vec![Source::Range { first, step, count, digits }], vec![]));
    }
}

#[test]
fn a_bad_range_is_explained() {
    assert_refused(read(&ranges("10..1")), &["reversed", "10..1:-1"]);
    assert_refused(read(&ranges("1..10:-2")), &["reversed", "1..10:2"]);
    assert_refused(read(&ranges("1..10:0")), &["step of 0"]);
    for text in ["1-10", "1..", "0.1..0.5", "1...5", "1..99999999999999999999"] {
        assert_refused(read(&ranges(text)), &[text, "FIRST..LAST"]);
    }
}

#[test]
fn too_many_tasks_are_refused_as_soon_as_that_is_known() {
    assert_refused(InputReader::open(&ranges("1..4000000001")), &["4000000001 values"]);
    assert_refused(InputReader::open(&ranges("1..100000 1..100000")), &["more than 4000000000 tasks"]);
    let list = file("x\n".repeat(10_000));
    let options = InputOptions { from: vec![list.path().into()], ..ranges("1..1000000") };
    assert_refused(InputReader::open(&options).unwrap().next_page(), &["more than 4000000000 tasks"]);
}

#[test]
fn oversized_arguments_are_refused() {
    let longest = "x".repeat(Rows::MAX_VALUE_BYTES);
    assert_refused(read(&groups(&format!("::: {longest}x"))), &["value is longer"]);
    assert_refused(
        read(&groups(&vec![format!("::: {longest}"); 17].join(" ").replace(" :::", " :::+"))),
        &["row 1"],
    );
}
