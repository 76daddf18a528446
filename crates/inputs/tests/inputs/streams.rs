//! Inputs that are still being written.

use std::io::{PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use oarsman_inputs::{InputError, InputOptions, InputReader};
use oarsman_model::Page;

use crate::support::{assert_refused, file, groups, rows};

/// A reader on a thread of its own, so that a read that blocks fails the test rather than hanging it.
struct Stream {
    writer: Option<PipeWriter>,
    pages: Receiver<Result<Page, InputError>>,
    _read_end: PipeReader,
}

impl Stream {
    fn open(options_for: impl FnOnce(PathBuf) -> InputOptions) -> Self {
        let (read_end, writer) = std::io::pipe().unwrap();
        let options = options_for(format!("/dev/fd/{}", read_end.as_raw_fd()).into());
        let (sender, pages) = channel();
        std::thread::spawn(move || {
            let mut reader = InputReader::open(&options).unwrap();
            assert!(reader.is_stream());
            std::iter::from_fn(|| reader.next_page().transpose()).try_for_each(|page| sender.send(page).ok())
        });
        Self { writer: Some(writer), pages, _read_end: read_end }
    }

    fn list() -> Self {
        Self::open(|path| InputOptions { from: vec![path], ..InputOptions::default() })
    }

    fn table(wanted: &[&str]) -> Self {
        let wanted_columns = wanted.iter().map(ToString::to_string).collect();
        Self::open(|path| InputOptions { table: Some(path), wanted_columns, ..InputOptions::default() })
    }

    fn write(&mut self, text: &str) -> &mut Self {
        self.writer.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
        self
    }

    fn close(&mut self) -> &mut Self {
        self.writer = None;
        self
    }

    fn page(&self) -> Result<Page, InputError> {
        self.pages.recv_timeout(Duration::from_secs(30)).expect("no page arrived")
    }

    fn rows(&self) -> Vec<String> {
        rows(&[self.page().unwrap()])
    }
}

#[test]
fn complete_lines_are_handed_out_at_once() {
    let mut stream = Stream::list();
    assert_eq!(stream.write("1\n").rows(), ["1"]);
    assert_eq!(stream.write("2\n3\rfo").rows(), ["2", "3"]);
    assert_eq!(stream.write("ur").close().rows(), ["four"]);
}

#[test]
fn a_line_end_split_between_reads_counts_once() {
    let mut stream = Stream::list();
    assert_eq!(stream.write("a\r").rows(), ["a"]);
    assert_refused(stream.write("\n\0").page(), &["line 2:"]);
}

#[test]
fn complete_table_rows_are_handed_out_at_once() {
    for wanted in [&[][..], &["note"]] {
        let mut stream = Stream::table(wanted);
        assert_eq!(stream.write("Runs\n").write("\nid;note\n").write("1;a\n2;\"b\n").rows(), ["1/a"]);
        assert_eq!(stream.write("c\"\n").rows(), ["2/b\nc"]);
    }
}

#[test]
fn half_a_pair_waits_for_the_other() {
    let mut stream = Stream::open(|path| groups(&format!("::: a b ::::+ {}", path.display())));
    assert_eq!(stream.write("1\n").rows(), ["a/1"]);
    assert_eq!(stream.write("2\n").rows(), ["b/2"]);
}

#[test]
fn an_endless_line_is_refused_before_it_ends() {
    assert_refused(Stream::list().write(&"x".repeat(128 * 1024)).page(), &["line 1: a value is longer"]);
}

#[test]
fn only_the_first_source_makes_a_stream() {
    let (list, (read_end, _writer)) = (file("a\n"), std::io::pipe().unwrap());
    let options = groups(&format!(":::: {} /dev/fd/{}", list.path().display(), read_end.as_raw_fd()));
    assert!(!InputReader::open(&options).unwrap().is_stream());
}
