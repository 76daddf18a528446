//! The estimators, on files that exist only as lists of packets.

use std::io;

use oarsman_hydro::generate::Plan;
use oarsman_hydro::{Method, Source, estimate};

use crate::support::{SONARS, line_of, mean_and_deviation, normal, small_plan};

const PING: u8 = 65;
const SNIPPET: u8 = 66;
const POSITION: u8 = 107;
const SAMPLED: [Method; 4] =
    [Method::Adaptive, Method::FirstPings(1), Method::FixedPlaces, Method::RandomPlaces];

/// An XTF file whose payloads are full of false headers.
struct Sketch {
    /// Offset and type.
    packets: Vec<(u64, u8)>,
    length: u64,
}

impl Sketch {
    /// `group` gives the types and lengths of the next packets, from how far through the file they are.
    fn new(bytes: u64, mut group: impl FnMut(f64) -> Vec<(u8, u64)>) -> Self {
        let mut sketch = Self { packets: Vec::new(), length: 1024 };
        while sketch.length < bytes {
            for (kind, length) in group(sketch.length as f64 / bytes as f64) {
                sketch.packets.push((sketch.length, kind));
                sketch.length += length;
            }
        }
        sketch
    }

    /// As uneven as the thesis's second set, in which one gap erred by 19% and the mean of twenty by 8%.
    fn uneven(random: &mut fastrand::Rng) -> Self {
        let phases = [(); 3].map(|()| std::f64::consts::TAU * random.f64());
        Self::new(100_000_000, |along| {
            let trend: f64 =
                phases.iter().zip([4.0, 9.0, 23.0]).map(|(phase, rate)| (phase + rate * along).sin()).sum();
            let gap = 4000.0 * (0.055 * trend + 0.18 * normal(random)).exp();
            vec![(PING, 2176), (POSITION, 64), (SNIPPET, (gap - 2240.0).max(64.0) as u64)]
        })
    }

    fn pings(&self) -> f64 {
        self.packets.iter().filter(|packet| packet.1 == PING).count() as f64
    }
}

fn header(kind: u8, length: u64) -> Vec<u8> {
    [&[0xCE, 0xFA, kind, 0, 0, 0, 0, 0, 0, 0][..], &(length as u32).to_le_bytes(), &[0xE8, 7, 6, 1, 10, 0, 0]]
        .concat()
}

impl Source for &Sketch {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let end = offset + buffer.len() as u64;
        buffer.fill(0);
        let mut put = |at: u64, bytes: &[u8]| {
            let inside = (at..).zip(bytes).filter(|(at, _)| (offset..end).contains(at));
            inside.for_each(|(at, &byte)| buffer[(at - offset) as usize] = byte);
        };
        put(0, &[123]);
        let first = self.packets.partition_point(|packet| packet.0 <= offset).saturating_sub(1);
        for (index, &(start, kind)) in
            self.packets.iter().enumerate().skip(first).take_while(|(_, it)| it.0 < end)
        {
            let length = self.packets.get(index + 1).map_or(self.length, |next| next.0) - start;
            put(start, &header(kind, length));
            if length > 1000 {
                // One with a date and a believable length, and one that would never advance.
                put(start + 900, &header(PING, 40));
                put(start + 950, &header(PING, 5));
            }
        }
        Ok(())
    }
}

#[test]
fn uneven_files_are_estimated_from_a_hundredth_of_their_bytes() {
    let (mut random, mut errors) = (fastrand::Rng::with_seed(1), SAMPLED.map(|_| Vec::new()));
    let (mut most_read, mut paged, mut covered) = (0f64, Vec::new(), 0.0);
    for _ in 0..100 {
        let file = Sketch::uneven(&mut random);
        let pings = file.pings();
        for (method, errors) in SAMPLED.into_iter().zip(&mut errors) {
            for _ in 0..10 {
                let estimate = estimate(&file, method, random.u64(..)).unwrap();
                errors.push(100.0 * (estimate.packets as f64 / pings - 1.0));
                if let Some(margin) = estimate.margin {
                    most_read = most_read.max(estimate.bytes_read as f64 / 1e6);
                    paged.push(estimate.bytes_paged as f64 / 1e6);
                    covered += f64::from(estimate.packets.abs_diff(pings as u64) <= margin) / 1000.0;
                }
            }
        }
    }
    let figures = errors.map(|errors| mean_and_deviation(&errors));
    println!("mean and deviation in %: {:.3?}", SAMPLED.iter().zip(figures).collect::<Vec<_>>());
    println!(
        "at most {most_read:.2}% read; {:.2?}% paged; {covered:.3} within the margin",
        mean_and_deviation(&paged)
    );
    let [(mean, deviation), (_, first_ping), ..] = figures;
    assert!((18.0..21.0).contains(&first_ping));
    assert!(mean.abs() < 0.1 && deviation < 1.7 && most_read < 1.0 && covered > 0.92);
}

#[test]
fn water_column_and_silent_stretches_do_not_mislead_the_default() {
    let water_column =
        Sketch::new(2_000_000_000, |_| vec![(PING, 2176), (SNIPPET, 700_000), (SNIPPET, 300_000)]);
    let late = Sketch::new(100_000_000, |along| vec![(if along < 0.6 { 0 } else { PING }, 3000)]);
    for file in [water_column, late] {
        let estimate = estimate(&file, Method::Adaptive, 0).unwrap();
        assert!((estimate.packets as f64 / file.pings() - 1.0).abs() < 0.05, "{estimate:?} {}", file.pings());
        assert!(estimate.bytes_read < file.length / 100, "{estimate:?}");
    }
}

#[test]
fn sidescan_alone_is_no_work() {
    let file = Sketch::new(100_000_000, |_| vec![(0, 4480)]);
    for method in SAMPLED {
        let estimate = estimate(&file, method, 0).unwrap();
        assert!(estimate.packets == 0 && estimate.bytes_read < 7_000_000, "{estimate:?}");
    }
}

#[test]
fn every_method_reads_every_format() {
    for sonar in SONARS {
        let line = line_of(&Plan { pings: 1000, ..small_plan(sonar) });
        assert_eq!(estimate(&line[..], Method::Exact, 0).unwrap().packets, 1000);
        for method in SAMPLED {
            let pings = estimate(&line[..], method, 0).unwrap().packets;
            assert!(pings.abs_diff(1000) <= 15, "{sonar:?} {method:?}: {pings}");
        }
    }
}
