//! What an established link does, over each transport.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use futures_lite::future::poll_once;
use oarsman_link::{HeadKeys, Link, LinkError, MAX_FRAME, Receiver, Sender, connect};
use serde_bytes::ByteBuf;

use crate::{admit, listen, soon};

type End = (Sender<ByteBuf>, Receiver<ByteBuf>);

/// More than the kernel buffers for a peer that does not read.
const FLOOD: usize = 16 << 20;

fn over_a_pair() -> (End, End) {
    let (here, there) = UnixStream::pair().unwrap();
    (Link::pair(here).unwrap().split(), Link::pair(there).unwrap().split())
}

async fn over_tls() -> (End, End) {
    let keys = HeadKeys::generate();
    let listener = listen(&keys).await;
    let credentials = keys.worker_credentials(listener.addresses());
    let (head, worker) = tokio::join!(async { admit(listener.accept().await).await }, connect(&credentials));
    (head.unwrap().1.split(), worker.unwrap().split())
}

async fn each_transport() -> [(End, End); 2] {
    [over_a_pair(), over_tls().await]
}

fn bytes(size: usize) -> ByteBuf {
    ByteBuf::from(vec![size as u8; size])
}

async fn next(receiver: &mut Receiver<ByteBuf>) -> Option<ByteBuf> {
    soon(receiver.recv()).await.unwrap()
}

#[tokio::test]
async fn messages_of_any_size_arrive_in_order_and_then_the_end() {
    let sizes = (0..3000).chain(65_520..65_540).chain([1 << 20, 1]);
    for ((sender, mut replies), (replier, mut receiver)) in each_transport().await {
        sizes.clone().for_each(|size| sender.send(&bytes(size)));
        drop(sender);
        for size in sizes.clone() {
            assert!(next(&mut receiver).await == Some(bytes(size)), "the message of {size} bytes");
        }
        assert_eq!(next(&mut receiver).await, None);

        replier.send(&bytes(3));
        assert_eq!(next(&mut replies).await, Some(bytes(3)), "the other direction stays open");
    }
}

#[tokio::test]
async fn plain_threads_can_send() {
    // A socket that is closed with data unread is reset, and loses what it has not sent.
    let ((sender, _still_open), (_, mut receiver)) = over_tls().await;
    for thread in 0..4 {
        let sender = sender.clone();
        std::thread::spawn(move || (0..=255).for_each(|n| sender.send(&vec![thread, n].into())));
    }
    drop(sender);
    let mut received = [const { Vec::new() }; 4];
    while let Some(message) = next(&mut receiver).await {
        received[usize::from(message[0])].push(message[1]);
    }
    assert!(received.iter().all(|numbers| numbers.iter().copied().eq(0..=255)));
}

#[tokio::test]
async fn an_urgent_message_overtakes_one_that_is_partly_written() {
    for ((sender, _), (_, mut receiver)) in each_transport().await {
        sender.send(&bytes(1));
        sender.send(&bytes(FLOOD));
        sender.send(&bytes(2));
        assert_eq!(next(&mut receiver).await, Some(bytes(1)));
        sender.send_urgent(&bytes(3));
        for size in [3, FLOOD, 2] {
            assert!(next(&mut receiver).await == Some(bytes(size)), "the message of {size} bytes");
        }
    }
}

#[tokio::test]
async fn what_was_flushed_survives_closing() {
    for ((sender, _), (_, mut receiver)) in each_transport().await {
        sender.send(&bytes(FLOOD));
        let finish = async {
            sender.flushed().await;
            sender.close();
        };
        let ((), message) = tokio::join!(finish, next(&mut receiver));
        assert_eq!(message.unwrap().len(), FLOOD);
    }
}

#[tokio::test]
async fn closing_does_not_wait_for_a_frozen_peer() {
    for ((sender, mut receiver), (_frozen, mut thawed)) in each_transport().await {
        sender.send(&bytes(FLOOD));
        let reading = tokio::spawn(async move { receiver.recv().await });
        tokio::task::yield_now().await;
        assert!(poll_once(sender.flushed()).await.is_none());

        std::thread::scope(|scope| drop(scope.spawn(|| sender.close())));
        sender.send(&bytes(1));
        soon(sender.flushed()).await;
        assert_eq!(soon(reading).await.unwrap().unwrap(), None);
        assert!(matches!(soon(thawed.recv()).await, Err(LinkError::Closed)));
    }
}

#[tokio::test]
async fn a_failed_write_keeps_the_peers_last_words() {
    for ((sender, mut receiver), (leaver, _)) in each_transport().await {
        leaver.send(&bytes(5));
        leaver.flushed().await;
        leaver.close();
        sender.send(&bytes(FLOOD));
        soon(sender.flushed()).await;
        assert_eq!(next(&mut receiver).await, Some(bytes(5)));
    }
}

#[tokio::test]
async fn the_largest_message_passes_and_a_larger_one_closes_the_link() {
    let ((sender, mut receiver), (_peer, mut peer_receiver)) = over_a_pair();
    // Postcard spends four bytes on this length.
    let largest = MAX_FRAME - 4;
    sender.send(&bytes(largest));
    assert_eq!(next(&mut peer_receiver).await.unwrap().len(), largest);

    sender.send(&bytes(largest + 1));
    assert!(matches!(soon(receiver.recv()).await, Err(LinkError::Oversized { limit: MAX_FRAME, .. })));
    assert_eq!(next(&mut peer_receiver).await, None);
}

#[tokio::test]
async fn bad_bytes_end_the_link_with_a_reason() {
    let cases: [(&[u8], &str); 7] = [
        (b"GET / HTTP/1.1", "announced a piece"),
        (&[0, 0, 0, 0], "a piece of 0 bytes"),
        (&[4, 0, 0, 0, 255, 255, 255, 255], "over the limit"),
        (&[5, 0, 0, 0, 1, 0, 0, 0, 9], "cannot be decoded"),
        (&[6, 0, 0, 0, 2, 0, 0, 0, 0, 0], "stray bytes"),
        (&[5, 0, 0, 0, 9, 0, 0, 0, 8], "dropped the connection"),
        (&[5, 0], "dropped the connection"),
    ];
    for (input, reason) in cases {
        let (mut peer, stream) = UnixStream::pair().unwrap();
        let (_sender, mut receiver): End = Link::pair(stream).unwrap().split();
        peer.write_all(input).unwrap();
        drop(peer);
        let error = soon(receiver.recv()).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(next(&mut receiver).await, None);
    }
}

#[tokio::test]
#[ignore = "a measurement: run it with --release and --nocapture"]
async fn throughput() {
    for (name, ((sender, _), (_, mut receiver))) in ["pair", "TLS"].into_iter().zip(each_transport().await) {
        for (size, window, rounds) in [(256 << 10, 8, 500), (32, 1000, 2000), (32, 1, 50_000)] {
            let (message, start) = (bytes(size), Instant::now());
            for _ in 0..rounds {
                (0..window).for_each(|_| sender.send(&message));
                for _ in 0..window {
                    assert_eq!(receiver.recv().await.unwrap().unwrap().len(), size);
                }
            }
            let rate = f64::from(window * rounds) / start.elapsed().as_secs_f64();
            println!(
                "{name}, {size} B, {window} at a time: {rate:.0}/s, {:.0} MB/s",
                rate * size as f64 / 1e6
            );
        }
    }
}
