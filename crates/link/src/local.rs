//! The socket in the state folder, over which the owner's own programs reach the head.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{UnixListener, UnixStream};

use crate::handshake::{self, HANDSHAKE_TIMEOUT, in_time};
use crate::incoming::Accepted;
use crate::{Incoming, Link, LinkError};

const SOCKET_NAME: &str = "socket";

/// Admits only this user. Dropping it removes the socket.
pub struct LocalListener {
    listener: UnixListener,
    socket: ShortPath,
    inode: u64,
}

impl LocalListener {
    /// Makes `dir/socket`, replacing one that nobody listens on. Call it inside the runtime.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        let socket = ShortPath::to_socket_in(dir)?;
        if is_stale(&socket.path)? {
            fs::remove_file(&socket.path)?;
        }
        let listener = UnixListener::bind(&socket.path)?;
        fs::set_permissions(&socket.path, Permissions::from_mode(0o600))?;
        let inode = fs::metadata(&socket.path)?.ino();
        Ok(Self { listener, socket, inode })
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> io::Result<Incoming> {
        let (stream, _) = self.listener.accept().await?;
        Ok(Incoming(Accepted::Local(stream)))
    }
}

impl Drop for LocalListener {
    fn drop(&mut self) {
        // A successor may have put its own socket there. One that we fail to remove is merely stale.
        if fs::metadata(&self.socket.path).is_ok_and(|found| found.ino() == self.inode) {
            let _ = fs::remove_file(&self.socket.path);
        }
    }
}

/// Connects to the head that listens in `dir`, which must run as this user.
pub async fn connect_local(dir: &Path) -> Result<Link, LinkError> {
    let reach = async {
        let socket = ShortPath::to_socket_in(dir)?;
        UnixStream::connect(&socket.path).await
    };
    let mut stream = reach.await.map_err(|error| {
        LinkError::Unreachable(vec![(dir.join(SOCKET_NAME).display().to_string(), error.into())])
    })?;
    require_same_user(stream.peer_cred()?.uid()).map_err(LinkError::Refused)?;
    in_time(HANDSHAKE_TIMEOUT, handshake::introduce(&mut stream, None)).await?;
    Ok(Link::new(stream))
}

pub(crate) fn require_same_user(theirs: u32) -> Result<(), String> {
    match rustix::process::geteuid().as_raw() {
        ours if ours == theirs => Ok(()),
        ours => {
            Err(format!("the local socket is for one user, not for users {ours} and {theirs}; use a token"))
        }
    }
}

fn is_stale(path: &Path) -> io::Result<bool> {
    if !fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        return Ok(false);
    }
    // A blocking call would hang on a frozen listener whose backlog is full.
    let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    probe.set_nonblocking(true)?;
    Ok(probe.connect(&SockAddr::unix(path)?).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused))
}

/// A name for the socket that fits a socket address, which holds only about a hundred bytes.
struct ShortPath {
    path: PathBuf,
    _open_folder: Option<File>,
}

impl ShortPath {
    fn to_socket_in(dir: &Path) -> io::Result<Self> {
        let path = std::path::absolute(dir.join(SOCKET_NAME))?;
        if SocketAddr::from_pathname(&path).is_ok() {
            return Ok(Self { path, _open_folder: None });
        }
        let folder = File::open(dir)?;
        let path = format!("/proc/self/fd/{}/{SOCKET_NAME}", folder.as_raw_fd()).into();
        Ok(Self { path, _open_folder: Some(folder) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_user_is_refused() {
        let ours = rustix::process::geteuid().as_raw();
        assert_eq!(require_same_user(ours), Ok(()));
        assert!(require_same_user(ours + 1).unwrap_err().contains("one user"));
    }
}
