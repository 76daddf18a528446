//! Puts tasks' output on two streams: as it is, or line by line with the task's input in front.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use oarsman_model::{Stream, TaskIndex};

use crate::repeats::{Bookmark, WithoutRepeats};

const BUFFER: usize = 64 * 1024;
/// A longer line is printed in pieces, which other tasks' lines may come between.
const LONGEST_LINE: usize = 1 << 20;

pub trait Outlet: Write + Send {
    /// Makes what was written survive a power loss, where that can be done.
    fn sync(&mut self) -> io::Result<()>;

    fn regular_file(&self) -> Option<&std::fs::File>;
}

pub struct Printer {
    /// For stdout, then stderr. Only one has anything buffered, so that they keep their order on one screen.
    outlets: [BufWriter<WithoutRepeats>; 2],
    is_unsynced: [bool; 2],
    is_interleaved: bool,
    /// The start of each line that is not yet complete. It is empty once part of that line has been printed.
    open_lines: HashMap<(TaskIndex, Stream), Vec<u8>>,
}

impl Printer {
    /// With `is_interleaved`, tasks take turns and only whole lines are printed.
    pub fn new(outlets: [Box<dyn Outlet>; 2], is_interleaved: bool) -> Self {
        let outlets = outlets.map(|outlet| BufWriter::with_capacity(BUFFER, WithoutRepeats::new(outlet)));
        Self { outlets, is_unsynced: [false; 2], is_interleaved, open_lines: HashMap::new() }
    }

    /// What `--tag` puts in front of a task's lines.
    pub fn tag<'a>(values: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut tag = values.collect::<Vec<_>>().join(&b' ');
        tag.push(b'\t');
        tag
    }

    /// `tag` is empty for none.
    pub fn write(&mut self, task: TaskIndex, stream: Stream, tag: &[u8], bytes: &[u8]) -> io::Result<()> {
        if tag.is_empty() && !self.is_interleaved {
            return self.put(stream, bytes);
        }
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let start = self.open_lines.remove(&(task, stream));
            let start = start.as_deref().unwrap_or(tag);
            let is_complete = line.ends_with(b"\n");
            if is_complete || start.len() + line.len() > LONGEST_LINE {
                self.put(stream, start)?;
                self.put(stream, line)?;
                self.open_lines.extend((!is_complete).then(|| ((task, stream), Vec::new())));
            } else {
                self.open_lines.insert((task, stream), [start, line].concat());
            }
        }
        Ok(())
    }

    /// Completes a last line that lacks its newline, so that the next task's starts on its own.
    pub fn end(&mut self, task: TaskIndex, stream: Stream) -> io::Result<()> {
        let Some(start) = self.open_lines.remove(&(task, stream)) else { return Ok(()) };
        self.put(stream, &start)?;
        self.put(stream, b"\n")
    }

    fn put(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let outlet = usize::from(stream != Stream::STDOUT);
        if !bytes.is_empty() && !self.outlets[1 - outlet].buffer().is_empty() {
            self.outlets[1 - outlet].flush()?;
        }
        self.is_unsynced[outlet] |= !bytes.is_empty();
        self.outlets[outlet].write_all(bytes)
    }

    /// Of stdout, if it is a file. Flush first.
    pub(crate) fn bookmark(&self) -> Option<Bookmark> {
        self.outlets[0].get_ref().bookmark()
    }

    pub(crate) fn resume_at(&mut self, bookmark: Bookmark) {
        self.outlets[0].get_mut().resume_at(bookmark);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.outlets.iter_mut().try_for_each(BufWriter::flush)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        for (outlet, is_unsynced) in self.outlets.iter_mut().zip(&mut self.is_unsynced) {
            if std::mem::take(is_unsynced) {
                outlet.get_mut().sync()?;
            }
        }
        Ok(())
    }
}
