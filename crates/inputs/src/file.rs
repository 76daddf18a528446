//! A window on a file or a pipe, which lists and tables parse in place. Only this module reads.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{InputError, Result};

const READ_BYTES: usize = 64 * 1024;

/// How files that are mistaken for text begin, what they are, and what to do about them.
const SIGNATURES: [(&[u8], &str, &str); 3] = [
    (b"PK\x03\x04", "an .xlsx or .ods workbook or another zip archive", "save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an .xls workbook or another Office document", "save the sheet as CSV"),
    (b"\x1f\x8b", "compressed with gzip", "pipe it through zcat and name - as the file"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Text,
    Bytes,
}

/// Opens the files of one job, so that two sources never share stdin.
#[derive(Default)]
pub(crate) struct Opener {
    stdin_taken: bool,
}

impl Opener {
    pub fn open(&mut self, path: &Path, content: Content) -> Result<InputFile> {
        let is_stdin = ["-", "/dev/stdin", "/dev/fd/0"].map(Path::new).contains(&path);
        if is_stdin && std::mem::replace(&mut self.stdin_taken, true) {
            return Err(InputError::new("stdin is named twice, but can be read only once")
                .with_help("put one of the inputs in a file"));
        }
        let (name, file) = if is_stdin {
            ("stdin".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
        } else {
            (path.display().to_string(), File::open(path))
        };
        let file = file.map_err(|error| unreadable(&name, &error))?;
        let kind = file.metadata().map_err(|error| unreadable(&name, &error))?.file_type();
        if kind.is_dir() {
            return Err(InputError::new(format!("{name} is a directory, not a file"))
                .with_help(format!("for a task per file in it, write ::: {}", path.join("*").display())));
        }
        Ok(InputFile {
            name,
            is_stream: kind.is_fifo() || kind.is_socket() || file.is_terminal(),
            reader: Box::new(file),
            awaits_first_text: content == Content::Text,
            buffer: Vec::new(),
            start: 0,
            at_end: false,
            lines_before_buffer: LineCounter::default(),
        })
    }
}

fn unreadable(name: &str, error: &io::Error) -> InputError {
    InputError::new(format!("cannot read {name}: {error}"))
}

pub(crate) struct InputFile {
    pub name: String,
    pub is_stream: bool,
    reader: Box<dyn Read + Send>,
    awaits_first_text: bool,
    buffer: Vec<u8>,
    start: usize,
    at_end: bool,
    lines_before_buffer: LineCounter,
}

impl InputFile {
    /// What has been read and not consumed.
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Whether nothing follows the window.
    pub fn at_end(&self) -> bool {
        self.at_end
    }

    pub fn is_exhausted(&self) -> bool {
        self.at_end && self.window().is_empty()
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Where the window starts. Costs a pass over what was consumed since the last read.
    pub fn lines(&self) -> LineCounter {
        let mut lines = self.lines_before_buffer;
        lines.pass(&self.buffer[..self.start]);
        lines
    }

    /// The start of the window, for a message.
    pub fn place(&self) -> String {
        self.place_of(self.lines().line())
    }

    pub fn place_of(&self, line: usize) -> String {
        format!("{}, line {line}", self.name)
    }

    /// Extends the window with one read, which blocks only if nothing has arrived.
    pub fn read_more(&mut self) -> Result<()> {
        self.lines_before_buffer = self.lines();
        self.buffer.drain(..std::mem::take(&mut self.start));
        let kept = self.buffer.len();
        self.buffer.resize(kept + READ_BYTES, 0);
        let outcome = loop {
            match self.reader.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome,
            }
        };
        self.buffer.truncate(kept + outcome.as_ref().unwrap_or(&0));
        self.at_end = outcome.map_err(|error| unreadable(&self.name, &error))? == 0;
        if std::mem::take(&mut self.awaits_first_text) { self.begin_text() } else { Ok(()) }
    }

    fn begin_text(&mut self) -> Result<()> {
        if let Some((_, kind, help)) = SIGNATURES.iter().find(|(start, ..)| self.buffer.starts_with(start)) {
            return Err(InputError::new(format!("{} is {kind}, not text", self.name)).with_help(*help));
        }
        // The decoder waits for three bytes, which would hold back a stream that opens with "1\n".
        // No byte-order mark starts with ASCII.
        if self.buffer.first().is_none_or(u8::is_ascii) {
            return Ok(());
        }
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        let whole = io::Cursor::new(std::mem::take(&mut self.buffer)).chain(rest);
        self.reader =
            Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(whole));
        self.read_more()
    }
}

/// Counts lines as an editor does, whether they end with LF, CRLF or CR.
#[derive(Clone, Copy, Default)]
pub(crate) struct LineCounter {
    ended: usize,
    after_cr: bool,
}

impl LineCounter {
    pub fn line(self) -> usize {
        self.ended + 1
    }

    pub fn pass(&mut self, bytes: &[u8]) {
        let Some((&first, &last)) = bytes.first().zip(bytes.last()) else { return };
        let ends_line = |after_cr: bool, byte: u8| usize::from((byte == b'\r') | (byte == b'\n') & !after_cr);
        let later = bytes.iter().zip(&bytes[1..]).map(|(&before, &byte)| ends_line(before == b'\r', byte));
        self.ended += ends_line(self.after_cr, first) + later.sum::<usize>();
        self.after_cr = last == b'\r';
    }
}
