//! The local socket, and the greetings that all transports share.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use oarsman_link::{LinkError, LocalListener, Peer, WIRE_VERSION, connect_local};
use tempfile::tempdir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::{admit, soon};

async fn assert_owner_connects(listener: &LocalListener, dir: &Path) {
    let (head, owner) = tokio::join!(async { admit(listener.accept().await).await }, connect_local(dir));
    let (peer, link) = head.unwrap();
    assert_eq!(peer, Peer::Owner);
    link.split::<u8, ()>().0.send(&7);
    assert_eq!(soon(owner.unwrap().split::<(), u8>().1.recv()).await.unwrap(), Some(7));
}

fn greeting_start(version: u32, size: u32) -> Vec<u8> {
    [&b"oarsman\n"[..], &version.to_le_bytes(), &size.to_le_bytes()].concat()
}

#[tokio::test]
async fn the_socket_lives_as_long_as_its_listener_in_folders_of_any_length() {
    let root = tempdir().unwrap();
    for name in ["short".into(), "long".repeat(50)] {
        let dir = root.path().join(name);
        fs::create_dir(&dir).unwrap();
        let listener = LocalListener::bind(&dir).unwrap();
        assert!(dir.join("socket").exists());
        assert_owner_connects(&listener, &dir).await;

        drop(listener);
        assert!(!dir.join("socket").exists());
        let error = connect_local(&dir).await.unwrap_err();
        assert!(!error.is_refusal());
        assert!(error.to_string().contains(dir.to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn a_stale_socket_is_replaced_and_a_live_one_is_not() {
    let dir = tempdir().unwrap();
    drop(UnixListener::bind(dir.path().join("socket")).unwrap());
    let listener = LocalListener::bind(dir.path()).unwrap();
    assert_owner_connects(&listener, dir.path()).await;
    assert_eq!(LocalListener::bind(dir.path()).err().unwrap().kind(), ErrorKind::AddrInUse);
}

#[tokio::test]
async fn a_listener_leaves_its_successors_socket_alone() {
    let dir = tempdir().unwrap();
    let old = LocalListener::bind(dir.path()).unwrap();
    fs::remove_file(dir.path().join("socket")).unwrap();
    let new = LocalListener::bind(dir.path()).unwrap();
    drop(old);
    assert_owner_connects(&new, dir.path()).await;
}

#[tokio::test]
async fn a_bad_greeting_is_refused_and_told_why() {
    let dir = tempdir().unwrap();
    let listener = LocalListener::bind(dir.path()).unwrap();
    for (greeting, reason) in [
        (b"GET / HTTP/1.1\r\n".to_vec(), "it began with \"GET / HT\"".into()),
        (greeting_start(WIRE_VERSION, 1 << 20), "over the limit".into()),
        (greeting_start(99, 0), format!("version {WIRE_VERSION} and the other side version 99")),
    ] {
        let mut caller = UnixStream::connect(dir.path().join("socket")).await.unwrap();
        caller.write_all(&greeting).await.unwrap();
        let error = admit(listener.accept().await).await.unwrap_err().to_string();
        assert!(error.contains(&reason), "{error}");

        let mut answer = Vec::with_capacity(1024);
        caller.read_buf(&mut answer).await.unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(&reason));
    }
}

#[tokio::test]
async fn a_caller_names_both_versions() {
    let dir = tempdir().unwrap();
    let listener = UnixListener::bind(dir.path().join("socket")).unwrap();
    let newer_head = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(&greeting_start(99, 0)).await.unwrap();
        stream
    };
    let error = tokio::join!(newer_head, connect_local(dir.path())).1.unwrap_err();
    assert!(matches!(error, LinkError::Version { ours: WIRE_VERSION, theirs: 99 }), "{error}");
    assert!(error.is_refusal());
}
