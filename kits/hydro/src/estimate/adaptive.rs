//! Samples a file until the error of the estimate is small.
//!
//! A sample is the density of pings in a window, weighted by a parabola. Averaged over all places, that is exactly
//! the file's density, however the pings are spread, and the taper keeps a ping at the window's edge from mattering.
//! The places follow the golden ratio from a random start, so that any number of them is spread evenly.

use std::io;

use super::sectors::Sectors;
use crate::Source;
use crate::formats::packets::Packets;

const PINGS_PER_WINDOW: f64 = 6.0;
const SHORTEST_WINDOW: f64 = 8192.0;
/// How far into the file its first pings are sought.
const PILOT_BYTES: u64 = 8 << 20;
const FEWEST_SAMPLES: usize = 16;
const MOST_SAMPLES: usize = 256;
/// The standard error at which sampling stops.
const SMALL_ERROR: f64 = 0.007;
/// The share of a file that sampling may read.
const BUDGET: f64 = 0.009;
const LEAST_BUDGET: f64 = 256.0 * 1024.0;
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// The estimate, and its standard error as a share of it.
pub(super) fn estimate<S: Source>(
    packets: &mut Packets<Sectors<S>>,
    random: &mut fastrand::Rng,
) -> io::Result<(f64, f64)> {
    let bytes = (packets.length - packets.first) as f64;
    let budget = (BUDGET * bytes).max(LEAST_BUDGET);
    let pilot = first_pings(packets, budget / 4.0)?;
    let gap = match pilot[..] {
        [first, .., last] => (last - first) as f64 / (pilot.len() - 1) as f64,
        _ => 0.0,
    };
    let mut width = (PINGS_PER_WINDOW * gap).max(SHORTEST_WINDOW);
    if 2.0 * FEWEST_SAMPLES as f64 * width > bytes {
        packets.seek(0, 0)?;
        return Ok((super::count(packets)?, 0.0));
    }
    let (start, mut samples) = (random.f64(), Vec::<(f64, f64)>::new());
    loop {
        let place = (start + samples.len() as f64 * GOLDEN_RATIO).fract() * bytes;
        let sample = (place, density(packets, place, width)?);
        samples.insert(samples.partition_point(|other| other.0 < place), sample);
        let count = samples.len() as f64;
        let mean = samples.iter().map(|sample| sample.1).sum::<f64>() / count;
        if samples.len() == FEWEST_SAMPLES / 2 && mean > 0.0 {
            // The start of a file need not be typical.
            width = (PINGS_PER_WINDOW / mean).clamp(SHORTEST_WINDOW, bytes / FEWEST_SAMPLES as f64);
        }
        // Neighbours share the file's trend, which even spacing has already taken out of the mean.
        let squares: f64 = samples.windows(2).map(|pair| (pair[1].1 - pair[0].1).powi(2)).sum();
        let error = if mean > 0.0 { (squares / (2.0 * (count - 1.0) * count)).sqrt() / mean } else { 1.0 };
        let spent = packets.window.source.bytes_read;
        let is_enough = error <= SMALL_ERROR || spent as f64 >= budget || samples.len() == MOST_SAMPLES;
        if samples.len() >= FEWEST_SAMPLES && is_enough {
            return Ok(((mean * bytes).max(pilot.len() as f64), error));
        }
    }
}

/// Their places, as far as `budget` bytes of reading find them.
fn first_pings<S: Source>(packets: &mut Packets<Sectors<S>>, budget: f64) -> io::Result<Vec<u64>> {
    let mut pings = Vec::new();
    while pings.len() <= PINGS_PER_WINDOW as usize
        && (packets.window.source.bytes_read as f64) < budget
        && let Some(packet) = packets.next_before(pings.last().unwrap_or(&0) + PILOT_BYTES)?
    {
        pings.extend(packet.header.is_ping.then_some(packet.offset));
    }
    Ok(pings)
}

/// A window that passes the end of the file goes on at its start, so that every ping has the same chance.
fn density<S: Source>(packets: &mut Packets<S>, place: f64, width: f64) -> io::Result<f64> {
    let (first, length) = (packets.first as f64, packets.length as f64);
    let mut sum = 0.0;
    for start in [first + place, first + place - (length - first)] {
        let end = (start + width) as u64;
        packets.seek(start as u64, end)?;
        while let Some(ping) = packets.next_ping_before(end)? {
            let along = ((ping as f64 - start) / width).max(0.0);
            sum += 6.0 * along * (1.0 - along);
        }
    }
    Ok(sum / width)
}
