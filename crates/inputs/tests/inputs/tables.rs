//! `--table` files as people and spreadsheets save them.

use oarsman_inputs::{InputError, InputOptions};
use oarsman_model::Rows;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{assert_refused, file, read, rows, utf16};

/// The header, then the rows.
fn table_with(content: impl AsRef<[u8]>, options: InputOptions) -> Result<Vec<String>, InputError> {
    let file = file(content);
    let (inputs, pages) = read(&InputOptions { table: Some(file.path().into()), ..options })?;
    Ok([vec![inputs.columns.join("/")], rows(&pages)].concat())
}

fn table(content: impl AsRef<[u8]>) -> Result<Vec<String>, InputError> {
    table_with(content, InputOptions::default())
}

fn wanting(names: &[&str]) -> InputOptions {
    InputOptions { wanted_columns: names.iter().map(ToString::to_string).collect(), ..Default::default() }
}

fn header_line(line: usize) -> InputOptions {
    InputOptions { header_line: Some(line), ..InputOptions::default() }
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let saved = [
        "name,rate\né,0.5\nb,2\n",
        "name;rate\r\né;0.5\r\nb;2\r\n",
        "name\trate\ré\t0.5\rb\t2",
        "name | rate\né    | 0.5\nb    | 2\n",
        "\u{feff}\"name\";\"rate\"\n\"é\";\"0.5\"\n\"b\";\"2\"\n",
        "sep=;\r\nname;rate\r\né;0.5\r\nb;2\r\n",
        "\"sep=:\"\nname:rate\né:0.5\nb:2\n",
        " name , \" rate\" \né, \"0.5\"\nb, 2 \n",
        "\n,\nname,rate\n\né,0.5\n , \nb,2\n,,,\n",
        "name,rate,,\né,0.5,,\nb,2,,\n",
        "name,rate\né,0.5,\nb,2,\n",
        "Runs\nname,rate\né,0.5\nb,2\n",
        "Runs,\nMarch,\n,\nname,rate\né,0.5\nb,2\n",
        "Runs, March\n\nname;rate\né;0.5\nb;2\n",
        "# Exported: 3 March, 2024, 10:00\n# By: \"me\"\nname,rate\né,0.5\nb,2\n",
    ];
    for text in saved {
        for options in [wanting(&[]), wanting(&["rate", "1", "unused"])] {
            assert_eq!(table_with(text, options).unwrap(), ["name/rate", "é/0.5", "b/2"], "{text:?}");
        }
    }
    assert_eq!(table(utf16("name\trate\r\né\t0.5\r\n", u16::to_le_bytes)).unwrap(), ["name/rate", "é/0.5"]);
}

#[test]
fn cells_are_not_interpreted() {
    let read = table("Rate (%);day;id\n1.234,5;01.02.24;007\n0,5;;5\" disk\n").unwrap();
    assert_eq!(read, ["Rate (%)/day/id", "1.234,5/01.02.24/007", "0,5//5\" disk"]);
}

#[test]
fn quotes_keep_separators_spaces_and_lines() {
    let read = table("a,b\r\n\" x, \"\"y\"\" \",\"1\r\n\r\n2\"\r\n").unwrap();
    assert_eq!(read, ["a/b", " x, \"y\" /1\n\n2"]);
}

#[test]
fn a_header_alone_makes_no_rows() {
    assert_eq!(table("name,rate").unwrap(), ["name/rate"]);
}

#[test]
fn a_table_may_have_one_column() {
    assert_eq!(table("name\na; b\nc\n").unwrap(), ["name", "a; b", "c"]);
    assert_eq!(table("name,\na,\n").unwrap(), ["name", "a"]);
    assert_eq!(table_with("Runs\n\nrate\n0,5\n0,7\n", wanting(&["rate"])).unwrap(), ["rate", "0,5", "0,7"]);
}

#[test]
fn an_unclear_header_is_settled_by_its_line_or_the_commands_names() {
    for (text, line, expected) in [
        ("Runs\nname;kind\na;b\n", 2, ["name/kind", "a/b"]),
        ("Runs\r\n\r\nname\r\na\r\n", 3, ["name", "a"]),
        ("# Exported: 2024-08-26\nname\na\n", 2, ["name", "a"]),
    ] {
        assert_refused(table(text), &[&format!("line 1 or line {line}"), "--header-line"]);
        assert_eq!(table_with(text, header_line(line)).unwrap(), expected);
        assert_eq!(table_with(text, wanting(&["name"])).unwrap(), expected);
    }
}

#[test]
fn a_name_found_among_the_data_does_not_move_the_header() {
    assert_refused(table_with("animal,dose\nrat,1\ncat,2\n", wanting(&["rat"])), &["line 1 or line 2"]);
}

#[test]
fn a_named_header_line_skips_anything_above_it() {
    assert_eq!(table_with("\"Runs\na,b\n1,2\n", header_line(2)).unwrap(), ["a/b", "1/2"]);
    assert_refused(table_with("Runs\n\na,b\n", header_line(2)), &["no header on line 2"]);
    assert_refused(table_with("a,b\n", header_line(9)), &["no header on line 9"]);
    assert_refused(table_with("a,b\n", header_line(0)), &["from 1"]);
}

#[test]
fn an_unclear_separator_must_be_named() {
    let text = "depth, m;rate\n1,5;2\n";
    let separator = |separator| InputOptions { separator: Some(separator), ..InputOptions::default() };
    assert_refused(table(text), &["',' or ';'", "--separator"]);
    assert_eq!(table_with(text, separator(b';')).unwrap(), ["depth, m/rate", "1,5/2"]);
    assert_eq!(table_with("a   b\n 1  2\n", separator(b' ')).unwrap(), ["a/b", "1/2"]);
    assert_refused(table_with(text, separator(b'"')), &["--separator"]);
}

#[test]
fn a_broken_table_names_the_line_and_the_cause() {
    for (text, message) in [
        ("a,b,a\n1,2,3\n", "line 1: columns 1 and 3 are both named `a`"),
        ("\n,a,b\n0,1,2\n", "line 2: column 1 has no name"),
        ("a,b\n\"1\n\",2\n3,4,5\n", "line 4: the row has 3 cells, but the header on line 1 names 2"),
        ("a,b\r\n1,2\r\n3\r\n", "line 3: the row has 1 cell,"),
        ("a,b,c\nx,y\nz,w\n", "line 2: the row has 2 cells"),
        ("a,b\nx,y,1\nz,w,2\n", "line 2: the row has 3 cells"),
        ("a,b\n1,\"2\n3,4\n", "line 2: a cell starts with a quote"),
        ("a,b\n1,\"2\" or 3\n", "line 2: a cell starts with a quote"),
        ("a,b\n1,\0\n", "line 2: there is a NUL byte"),
        ("PK\x03\x04\x14\0", ".xlsx"),
        ("\n \n", "is empty"),
    ] {
        assert_refused(table(text), &[message]);
    }
}

#[test]
fn faults_far_down_are_found_too() {
    let after_many_rows = |row: &str| table(format!("a,b\n{}{row}", "1,\"2\"\r\n".repeat(20_000)));
    let longest = "x".repeat(Rows::MAX_VALUE_BYTES);
    assert_eq!(after_many_rows(&format!("{longest},2")).unwrap().len(), 20_002);
    assert_refused(after_many_rows("1,\0"), &["line 20002:", "NUL"]);
    assert_refused(after_many_rows(&format!("{longest}x,2")), &["line 20002: a value is longer"]);
    assert_refused(after_many_rows(&format!("1,\"{}", longest.repeat(20))), &["line 20002:", "never closed"]);
}

proptest! {
    #[test]
    fn quoted_cells_come_back_as_written(
        cells in vec(vec("[a1 ,;|\t\"\n#]{1,6}", 2), 0..8),
        separator in "[,;|\t]",
        line_end in "\n|\r\n|\r",
    ) {
        let quoted = |cell: &String| format!("\"{}\"", cell.replace('"', "\"\""));
        let mut lines = vec![format!("x{separator}y")];
        lines.extend(cells.iter().map(|row| row.iter().map(quoted).collect::<Vec<_>>().join(&separator)));
        let read = table_with(lines.join(&line_end), wanting(&["x"])).unwrap();
        prop_assert_eq!(&read[1..], cells.iter().map(|row| row.join("/")).collect::<Vec<_>>());
    }

    #[test]
    fn any_text_gives_even_rows_or_advice(text in "(sep=)?[ab1 ,;\t\"\r\n#\u{feff}]{0,40}") {
        match table(text) {
            Ok(rows) => prop_assert!(rows.iter().all(|row| row.split('/').count() == rows[0].split('/').count())),
            Err(error) => prop_assert!(error.help.is_some()),
        }
    }
}
