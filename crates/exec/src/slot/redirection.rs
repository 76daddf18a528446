//! The files that `--stdout` and `--stderr` name for one task.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use oarsman_model::template::Context;
use oarsman_model::{Captured, Destination};

use crate::JobSite;
use crate::files::{Parents, about, as_path};

struct Redirection {
    path: PathBuf,
    file: File,
    parents: Parents,
}

/// For stdout, then stderr.
#[derive(Default)]
pub(crate) struct Redirections([Option<Redirection>; 2]);

impl Redirections {
    pub fn open(site: &JobSite, context: &Context) -> io::Result<Self> {
        let mut opened = Self::default();
        for (stream, destination) in
            [&site.spec.output.stdout, &site.spec.output.stderr].into_iter().enumerate()
        {
            let Destination::FileEach(template) = destination else { continue };
            let path = site.folder.join(as_path(&template.render(context)));
            let shared = opened.0[0].as_ref().filter(|stdout| stdout.path == path);
            let open = || {
                Ok((
                    Parents::of(&path)?,
                    shared.map_or_else(|| File::create(&path), |it| it.file.try_clone())?,
                ))
            };
            let (parents, file) =
                open().map_err(|error| io::Error::other(format!("cannot write {}", about(&path)(error))))?;
            opened.0[stream] = Some(Redirection { path, file, parents });
        }
        Ok(opened)
    }

    pub fn are_used(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    pub fn file(&self, stream: usize) -> Option<&File> {
        self.0[stream].as_ref().map(|it| &it.file)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.regular_files()
            .try_for_each(|it| it.file.sync_data().and_then(|()| it.parents.sync()).map_err(about(&it.path)))
    }

    /// To explain a failure; nothing if it cannot be read.
    pub fn last_of_stderr(&self) -> Vec<u8> {
        let mut tail = Vec::new();
        let mut read = |stderr: &Redirection| {
            let mut file = File::open(&stderr.path)?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(Captured::LAST_LINES as u64)))?;
            file.take(Captured::LAST_LINES as u64).read_to_end(&mut tail)
        };
        self.0[1].iter().filter(|it| it.is_regular()).for_each(|stderr| drop(read(stderr)));
        tail
    }

    fn regular_files(&self) -> impl Iterator<Item = &Redirection> {
        self.0.iter().flatten().filter(|it| it.is_regular())
    }
}

impl Redirection {
    fn is_regular(&self) -> bool {
        self.file.metadata().is_ok_and(|it| it.is_file())
    }
}
