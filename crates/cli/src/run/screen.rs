//! Shares the terminal between tasks' output, messages and the progress bar.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman::{Error, Result, Status};
use oarsman_exec::files::{Parents, about, as_path};
use oarsman_model::{Destination, JobSpec, Progress};
use oarsman_node::printer::{Outlet, Printer};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

use crate::text::{self, say};

/// The rate is that of this much of the recent past, or of more if too few tasks ended in it.
const RATE_WINDOW: Duration = Duration::from_secs(20);
const TASKS_FOR_A_RATE: u32 = 50;
const SHORT_TASK: Duration = Duration::from_millis(100);
const BAR_CELLS: usize = 24;

pub struct Screen {
    pub is_quiet: bool,
    /// None where no bar is shown.
    terminal: Option<Arc<Mutex<Terminal>>>,
    /// When the number of finished tasks changed, and to what.
    samples: VecDeque<(Instant, u32)>,
}

#[derive(Default)]
struct Terminal {
    last_line: LastLine,
    /// Drawn again after each piece of output, or steady output would keep it out of sight.
    bar: Option<String>,
}

#[derive(Default, PartialEq)]
enum LastLine {
    #[default]
    Empty,
    Bar,
    /// A task's line that has not ended, which a bar would overwrite.
    Text,
}

struct Stream {
    file: File,
    is_regular: bool,
    terminal: Option<Arc<Mutex<Terminal>>>,
}

impl Screen {
    /// With `append`, a file that takes all output keeps what it has.
    pub fn open(spec: &JobSpec, append: bool, is_quiet: bool) -> Result<(Self, Printer)> {
        let open = |destination: &Destination, printed: BorrowedFd| -> io::Result<File> {
            let shared = |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from);
            let Destination::OneFile(path) = destination else { return shared(printed) };
            // Opening `/dev/stdout` anew would empty the file that the caller has redirected it to.
            match &path[..] {
                b"-" => return shared(printed),
                b"/dev/stdout" | b"/dev/fd/1" => return shared(io::stdout().as_fd()),
                b"/dev/stderr" | b"/dev/fd/2" => return shared(io::stderr().as_fd()),
                _ => {}
            }
            let path = as_path(&spec.folder).join(as_path(path));
            let open = || {
                let parents = Parents::of(&path)?;
                let file = File::options().create(true).append(true).open(&path)?;
                if file.metadata()?.is_file() && !append {
                    file.set_len(0)?;
                    parents.sync()?;
                }
                Ok(file)
            };
            open().map_err(about(&path))
        };
        let cannot_write = |error| Error::invalid(format!("cannot write {error}"));
        let stdout = open(&spec.output.stdout, io::stdout().as_fd()).map_err(cannot_write)?;
        let stderr = open(&spec.output.stderr, io::stderr().as_fd()).map_err(cannot_write)?;
        // What reads a pipe may print to the terminal at any moment.
        let feeds_a_pipe =
            stdout.metadata().is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_socket());
        let screen = Self::with_bar(!feeds_a_pipe, is_quiet);
        let outlets = [stdout, stderr].map(|file| {
            let terminal = screen.terminal.clone().filter(|_| file.is_terminal());
            Box::new(Stream { is_regular: file.metadata().is_ok_and(|it| it.is_file()), file, terminal })
                as Box<dyn Outlet>
        });
        Ok((screen, Printer::new(outlets, spec.output.line_buffer)))
    }

    pub fn with_bar(is_wanted: bool, is_quiet: bool) -> Self {
        let can_draw =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self {
            is_quiet,
            terminal: (is_wanted && !is_quiet && can_draw).then(Arc::default),
            samples: VecDeque::new(),
        }
    }

    pub fn has_bar(&self) -> bool {
        self.terminal.is_some()
    }

    /// For when the user types at the terminal, where a bar would overwrite the line.
    pub fn forgo_bar(&mut self) {
        self.terminal = None;
    }

    /// Output no longer brings the bar back.
    pub fn hold_bar(&self) {
        if let Some(mut terminal) = self.terminal.as_ref().and_then(|it| it.try_lock()) {
            terminal.bar = None;
        }
    }

    /// After a pause, which says nothing about the time left.
    pub fn restart_rate(&mut self) {
        self.samples.clear();
    }

    pub fn draw(&mut self, status: &Status) {
        let line = self.describe(&status.record.progress, status.time_left);
        self.draw_line(&line);
    }

    pub fn draw_line(&self, line: &str) {
        // Output that waits for the terminal must not hold up signals.
        let Some(mut terminal) = self.terminal.as_ref().and_then(|it| it.try_lock()) else { return };
        let is_in_background =
            rustix::termios::tcgetpgrp(io::stderr()).is_ok_and(|group| group != rustix::process::getpgrp());
        let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
        let width = if columns == 0 { 80 } else { columns.into() } - 1;
        terminal.bar = (!is_in_background).then(|| line.chars().take(width).collect());
        terminal.draw_bar();
    }

    fn describe(&mut self, progress: &Progress, mut time_left: Option<Duration>) -> String {
        let (left, now) = (progress.unfinished.len(), Instant::now());
        let done = progress.total - left;
        if self.samples.back().is_none_or(|&(_, before)| before != done) {
            self.samples.push_back((now, done));
        }
        while self.samples.get(1).is_some_and(|&(at, before)| {
            now - at > RATE_WINDOW && done.saturating_sub(before) >= TASKS_FOR_A_RATE
        }) {
            self.samples.pop_front();
        }
        let filled = (u64::from(done) * BAR_CELLS as u64 / u64::from(progress.total.max(1))) as usize;
        let more = if progress.takes_inputs() { "+" } else { "" };
        let mut line = format!("[{:<BAR_CELLS$}] {done}/{}{more}", "=".repeat(filled), progress.total);
        if !progress.failed.is_empty() {
            line += &format!("  {} failed", progress.failed.len());
        }
        if let Some(&(since, before)) = self.samples.front().filter(|(_, before)| done > *before) {
            let rate = f64::from(done - before) / (now - since).as_secs_f64();
            line += &if rate >= 1.0 { format!("  {rate:.0}/s") } else { format!("  {:.1}/min", rate * 60.0) };
            // The head's figure knows the tasks' costs, but not the time between tasks.
            if !progress.takes_inputs()
                && (time_left.is_none() || Duration::from_micros(progress.spent.longest_micros) < SHORT_TASK)
            {
                time_left = Duration::try_from_secs_f64((f64::from(left) / rate).ceil()).ok();
            }
        }
        line.extend(time_left.map(|time| format!("  {} left", text::duration(time))));
        line
    }

    /// Leaves the cursor at the start of an empty line.
    pub fn clear(&self) {
        if let Some(mut terminal) =
            self.terminal.as_ref().and_then(|it| it.try_lock_for(Duration::from_secs(1)))
        {
            terminal.erase_bar();
            if std::mem::take(&mut *terminal).last_line == LastLine::Text {
                say!("");
            }
        }
    }

    pub fn say(&self, message: &str) {
        self.clear();
        say!("{message}");
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Terminal {
    fn draw_bar(&mut self) {
        if let Some(bar) = self.bar.as_ref().filter(|_| self.last_line != LastLine::Text) {
            drop(io::stderr().write_all(format!("\r{bar}\x1b[K").as_bytes()));
            self.last_line = LastLine::Bar;
        }
    }

    fn erase_bar(&mut self) {
        if self.last_line == LastLine::Bar {
            drop(io::stderr().write_all(b"\r\x1b[K"));
            self.last_line = LastLine::Empty;
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut terminal = self.terminal.as_ref().map(|it| it.lock());
        terminal.iter_mut().for_each(|it| it.erase_bar());
        let written = loop {
            match self.file.write(bytes) {
                // Another program that shares the stream has made it non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    _ = poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None)
                }
                written => {
                    break written.map_err(|error| {
                        io::Error::new(error.kind(), format!("cannot write the output: {error}"))
                    })?;
                }
            }
        };
        if let Some((terminal, last)) = terminal.as_mut().zip(bytes[..written].last()) {
            terminal.last_line = if *last == b'\n' { LastLine::Empty } else { LastLine::Text };
            terminal.draw_bar();
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Outlet for Stream {
    fn regular_file(&self) -> Option<&File> {
        self.is_regular.then_some(&self.file)
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.is_regular { self.file.sync_data() } else { Ok(()) }
    }
}
