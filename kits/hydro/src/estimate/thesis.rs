//! The three estimators of the thesis, which divide a stretch of the file by the gap between two of its pings.

use std::io;

use crate::Source;
use crate::formats::packets::Packets;

/// A file may hold no ping at all, so the search for the next one ends after so many bytes.
const SEARCH: u64 = 16 << 20;

/// Pings for each byte, over the first `gaps` gaps from `offset` on. None if no two pings are found.
pub(super) fn density<S: Source>(
    packets: &mut Packets<S>,
    offset: u64,
    gaps: u32,
) -> io::Result<Option<f64>> {
    packets.seek(offset, offset + SEARCH)?;
    let Some(first) = packets.next_ping_before(offset + SEARCH)? else { return Ok(None) };
    let (mut last, mut found) = (first, 0);
    while found < gaps
        && let Some(next) = packets.next_ping_before(last + SEARCH)?
    {
        (last, found) = (next, found + 1);
    }
    Ok((found > 0).then(|| f64::from(found) / (last - first) as f64))
}

pub(super) fn first_pings<S: Source>(packets: &mut Packets<S>, gaps: u32) -> io::Result<f64> {
    Ok(density(packets, packets.first, gaps)?.unwrap_or(0.0) * (packets.length - packets.first) as f64)
}

pub(super) fn fixed_places<S: Source>(packets: &mut Packets<S>) -> io::Result<f64> {
    sections(packets, [0.0, 1.0 / 3.0, 2.0 / 3.0], [1.0 / 3.0; 3])
}

/// Each place stands for the part of the file that is nearest to it.
pub(super) fn random_places<S: Source>(
    packets: &mut Packets<S>,
    random: &mut fastrand::Rng,
) -> io::Result<f64> {
    let mut places = [(); 3].map(|()| random.f64());
    places.sort_by(f64::total_cmp);
    let (one, other) = (places[0].midpoint(places[1]), places[1].midpoint(places[2]));
    sections(packets, places, [one, other - one, 1.0 - other])
}

/// A place that is too near the end to show a gap is left out.
fn sections<S: Source>(packets: &mut Packets<S>, places: [f64; 3], shares: [f64; 3]) -> io::Result<f64> {
    let (bytes, mut sum, mut seen) = ((packets.length - packets.first) as f64, 0.0, 0.0);
    for (place, share) in places.into_iter().zip(shares) {
        if let Some(density) = density(packets, packets.first + (place * bytes) as u64, 1)? {
            (sum, seen) = (sum + density * share, seen + share);
        }
    }
    Ok(if seen > 0.0 { bytes * sum / seen } else { 0.0 })
}
