//! Two pumps, and between them a broker that misbehaves as it is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::time::{sleep, timeout};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

/// `meddle` turns each segment from the first side into those that the second gets.
fn pair(meddle: impl FnMut(Segment) -> Vec<Segment> + Send + 'static) -> (Pipes, Pipes) {
    let [(first, to_first, from_first), (second, to_second, from_second)] = [0, 1].map(|_| {
        let (post, posted) = mpsc::channel(4);
        let (pump, feed, pipes) = Pump::new((Inbox(0), End(0)), post);
        tokio::spawn(pump.run());
        (pipes, feed, posted)
    });
    tokio::spawn(carry(from_first, to_second, meddle));
    tokio::spawn(carry(from_second, to_first, |segment| vec![segment]));
    (first, second)
}

async fn carry(
    mut posted: mpsc::Receiver<(Recipient, Message)>,
    feed: mpsc::UnboundedSender<Segment>,
    mut meddle: impl FnMut(Segment) -> Vec<Segment>,
) {
    while let Some((_, Message::Segment(_, segment))) = posted.recv().await {
        meddle(segment).into_iter().for_each(|segment| _ = feed.send(segment));
    }
}

fn pattern() -> Vec<u8> {
    (0..1_000_003_u32).map(|place| (place % 251) as u8).collect()
}

/// What the second side reads of the pattern, until its stream ends.
async fn transfer(meddle: impl FnMut(Segment) -> Vec<Segment> + Send + 'static) -> Vec<u8> {
    let (Pipes { mut writer, reader: _reader }, mut second) = pair(meddle);
    tokio::spawn(async move { writer.write_all(&pattern()).await });
    let mut read = Vec::new();
    timeout(HOUR, second.reader.read_to_end(&mut read)).await.unwrap().unwrap();
    read
}

#[tokio::test(start_paused = true)]
async fn repeated_segments_are_dropped() {
    let mut earlier = Vec::new();
    let repeat = move |segment: Segment| {
        earlier.push(segment.clone());
        vec![segment.clone(), earlier[earlier.len() / 2].clone(), segment]
    };
    assert!(transfer(repeat).await == pattern());
}

#[tokio::test(start_paused = true)]
async fn a_lost_segment_ends_the_stream_where_it_was_lost() {
    for lost in [0, 7, 30] {
        let read = transfer(move |segment| Vec::from_iter((segment.number != lost).then_some(segment))).await;
        assert!(read == pattern()[..lost as usize * MOST_IN_SEGMENT]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stands_still_holds_the_writer_back_and_keeps_its_stream() {
    let sent = Arc::new(AtomicU64::new(0));
    let counter = sent.clone();
    let (mut first, mut second) = pair(move |segment| {
        if let Body::Data(bytes) = &segment.body {
            counter.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
        vec![segment]
    });
    tokio::spawn(async move { first.writer.write_all(&pattern()).await });
    sleep(HOUR).await;
    assert!(sent.load(Ordering::Relaxed) <= WINDOW + MOST_IN_SEGMENT as u64);
    let mut read = Vec::new();
    second.reader.read_to_end(&mut read).await.unwrap();
    assert!(read == pattern());
}

#[tokio::test(start_paused = true)]
async fn an_idle_stream_costs_little_and_still_finds_a_frozen_peer_quickly() {
    let (started, carried) = (Instant::now(), Arc::new(AtomicU64::new(0)));
    let counter = carried.clone();
    let (_first, mut second) = pair(move |segment| {
        counter.fetch_add(1, Ordering::Relaxed);
        Vec::from_iter((started.elapsed() < HOUR).then_some(segment))
    });
    sleep(HOUR).await;
    assert!(carried.load(Ordering::Relaxed) < 200);
    second.writer.write_all(b"anybody?").await.unwrap();
    assert_eq!(
        timeout(SHORTEST_SILENCE + PROBE_PATIENCE * 11 / 10, second.reader.read(&mut [0]))
            .await
            .unwrap()
            .unwrap(),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_ignores_the_window_is_cut_off() {
    let flood =
        |segment: Segment| vec![Segment { body: Body::Data(vec![0; WINDOW as usize + 1]), ..segment }];
    assert!(transfer(flood).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn damaged_segments_never_make_it_panic_or_hang() {
    for seed in 1..100_u64 {
        let damage = move |segment: Segment| {
            let mut bytes = postcard::to_stdvec(&segment).unwrap();
            if segment.number == seed % 5 {
                bytes[seed as usize % 7] ^= (seed.wrapping_mul(0x9e37_79b9) >> 8) as u8;
            }
            Vec::from_iter(postcard::from_bytes(&bytes).ok())
        };
        assert!(transfer(damage).await.len() <= pattern().len());
    }
}
