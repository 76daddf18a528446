//! Who gets in over TCP, and how the head is found.

use std::time::Duration;

use oarsman_link::{HeadKeys, LinkError, Peer, TlsListener, connect};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::Instant;

use crate::{admit, listen, soon};

/// Runs a head that knows one token, and returns its address.
async fn serve(keys: &HeadKeys) -> String {
    let listener = listen(keys).await;
    let address = listener.local_addr().to_string();
    tokio::spawn(async move {
        while let Ok(incoming) = listener.accept().await {
            let known = String::from("good");
            tokio::spawn(async move {
                let check = async |peer: &Peer| {
                    tokio::task::yield_now().await;
                    match peer {
                        Peer::Client { token } if *token != known => Err(format!("{token} is unknown")),
                        _ => Ok(()),
                    }
                };
                incoming.handshake(check).await.is_ok()
            });
        }
    });
    address
}

/// An address that refuses connections for as long as the socket lives.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

async fn silent_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[tokio::test]
async fn one_port_serves_workers_and_clients() {
    let keys = HeadKeys::generate();
    let listener = listen(&keys).await;
    let client = Peer::Client { token: "secret".into() };
    for (credentials, expected) in [
        (keys.worker_credentials(listener.addresses()), Peer::Worker),
        (keys.client_credentials(listener.addresses(), "secret".into()), client),
    ] {
        let (head, caller) =
            tokio::join!(async { admit(listener.accept().await).await }, connect(&credentials));
        assert_eq!(head.unwrap().0, expected);
        assert!(caller.is_ok());
    }
}

#[tokio::test]
async fn a_refusal_reaches_the_caller_whatever_the_other_addresses_do() {
    let keys = HeadKeys::generate();
    let (_socket, closed) = closed_port();
    let credentials = keys.client_credentials(vec![closed, serve(&keys).await], "good".into());
    assert!(connect(&credentials).await.is_ok());

    for (token, reason) in [("bad".into(), "bad is unknown"), ("é".repeat(1020), "ééé")] {
        let error = connect(&credentials.clone().with_token(token)).await.unwrap_err();
        assert!(error.is_refusal() && error.to_string().contains(reason), "{error}");
    }
}

#[tokio::test]
async fn another_heads_key_is_refused_on_both_sides() {
    let listener = listen(&HeadKeys::generate()).await;
    let credentials = HeadKeys::generate().worker_credentials(listener.addresses());
    let (head, caller) = tokio::join!(async { admit(listener.accept().await).await }, connect(&credentials));
    assert!(matches!(head, Err(LinkError::WrongKey)), "{head:?}");
    assert!(caller.unwrap_err().is_refusal());
}

#[tokio::test]
async fn the_head_is_found_behind_silent_closed_and_foreign_addresses() {
    let keys = HeadKeys::generate();
    let ((_listener, silent), (_socket, closed)) = (silent_port().await, closed_port());
    let addresses = vec![silent, closed, serve(&HeadKeys::generate()).await, serve(&keys).await];
    let credentials = keys.worker_credentials(addresses);
    let start = Instant::now();
    assert!(tokio::spawn(async move { connect(&credentials).await }).await.unwrap().is_ok());
    assert!(start.elapsed() < Duration::from_secs(3), "it waited for the silent address");
}

#[tokio::test]
async fn failing_everywhere_names_each_address_and_is_worth_retrying() {
    let ((_listener, silent), (_socket, closed)) = (silent_port().await, closed_port());
    let foreign = serve(&HeadKeys::generate()).await;
    let addresses = vec![silent.clone(), closed.clone(), foreign.clone()];
    let error = soon(connect(&HeadKeys::generate().worker_credentials(addresses))).await.unwrap_err();
    assert!(!error.is_refusal());
    for (address, cause) in
        [(silent, "the other side did not"), (closed, "Connection refused"), (foreign, "the key")]
    {
        assert!(error.to_string().contains(&format!("at {address}, {cause}")), "{error}");
    }
}

#[tokio::test]
async fn credentials_without_addresses_say_so() {
    let error = connect(&HeadKeys::generate().worker_credentials(vec![])).await.unwrap_err();
    assert!(error.to_string().contains("no address"), "{error}");
}

#[tokio::test]
async fn another_protocol_is_turned_away() {
    let listener = listen(&HeadKeys::generate()).await;
    let mut caller = TcpStream::connect(listener.local_addr()).await.unwrap();
    caller.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let incoming = listener.accept().await.unwrap();
    assert_eq!(incoming.origin(), caller.local_addr().unwrap().to_string());
    assert!(matches!(admit(Ok(incoming)).await, Err(LinkError::Garbage(_))));
}

#[tokio::test]
async fn an_overlong_tls_handshake_is_cut_off() {
    let listener = listen(&HeadKeys::generate()).await;
    let mut caller = TcpStream::connect(listener.local_addr()).await.unwrap();
    // 12 KiB of a handshake record that announces 16 KiB.
    caller.write_all(&[&[22, 3, 1, 64, 0][..], &[0; 12 << 10]].concat()).await.unwrap();
    assert!(matches!(admit(listener.accept().await).await, Err(LinkError::Closed)));
}

#[tokio::test]
async fn a_silent_caller_is_dropped_after_ten_seconds() {
    let listener = listen(&HeadKeys::generate()).await;
    let _caller = TcpStream::connect(listener.local_addr()).await.unwrap();
    let incoming = listener.accept().await;
    tokio::time::pause();
    let start = Instant::now();
    assert!(matches!(admit(incoming).await, Err(LinkError::TimedOut)));
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test]
async fn a_restarted_head_takes_its_port_back() {
    let keys = HeadKeys::generate();
    let listener = listen(&keys).await;
    let address = listener.local_addr().to_string();
    let _lingering = TcpStream::connect(&address).await.unwrap();
    drop((listener.accept().await.unwrap(), listener));
    assert_eq!(TlsListener::bind(&address, &keys).await.unwrap().addresses(), [address]);
}
