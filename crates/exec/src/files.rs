//! Paths that arrive as bytes, and files that must be durable or appear whole.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The plain spelling of a path that stays inside the folder it is relative to.
pub fn confined(path: &[u8]) -> io::Result<Vec<u8>> {
    let parts = as_path(path).components().filter(|part| *part != Component::CurDir);
    let plain: PathBuf = parts.collect();
    if plain.as_os_str().is_empty() || !plain.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other(format!(
            "`{}` is not a relative path inside the job's folder",
            as_path(path).display()
        )));
    }
    Ok(plain.into_os_string().into_vec())
}

/// Names the file in an error.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// The regular files at `path` in `folder`: one, or all below it. Each is given relative to `folder`.
pub fn files_at(folder: &Path, path: &[u8]) -> io::Result<Vec<(Vec<u8>, fs::Metadata)>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder.join(as_path(path))).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| {
            about(as_path(path))(error.into_io_error().unwrap_or(io::ErrorKind::InvalidInput.into()))
        })?;
        if entry.file_type().is_file() {
            let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            files.push((relative.as_os_str().as_bytes().into(), entry.metadata()?));
        }
    }
    Ok(files)
}

/// The bytes that are free on this folder's disk; no limit if that cannot be told.
pub fn free_space(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn is_executable(metadata: &fs::Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}

/// The folders whose entries change when a file is made.
pub struct Parents(Vec<PathBuf>);

impl Parents {
    /// Makes those that are missing.
    pub fn of(file: &Path) -> io::Result<Self> {
        let missing = file.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        let folders: Vec<PathBuf> = file.ancestors().skip(1).take(missing + 1).map(Into::into).collect();
        if missing > 0 {
            fs::create_dir_all(&folders[0])?;
        }
        Ok(Self(folders))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|folder| File::open(folder)?.sync_all())
    }
}

/// The file at `path` appears with all that `fill` writes, or stays as it was. Its name is durable once the
/// returned folders are synced.
pub fn write_whole(
    path: &Path,
    executable: bool,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<Parents> {
    let write = || {
        let parents = Parents::of(path)?;
        let permissions = Permissions::from_mode(if executable { 0o777 } else { 0o666 });
        let mut draft = tempfile::Builder::new()
            .prefix(".oarsman-")
            .permissions(permissions)
            .tempfile_in(&parents.0[0])?;
        fill(draft.as_file_mut())?;
        draft.persist(path)?;
        Ok(parents)
    };
    write().map_err(about(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_inside_the_folder_are_confined() {
        assert_eq!(confined(b"./a//b/").unwrap(), b"a/b");
        for outside in ["/etc/passwd", "../a", "a/../../b", ".", ""] {
            assert!(confined(outside.as_bytes()).is_err(), "{outside}");
        }
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        fs::write(&path, "old").unwrap();
        assert!(write_whole(&path, false, |_| Err(io::Error::other("cut off"))).is_err());
        assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".into(), 1));
    }
}
