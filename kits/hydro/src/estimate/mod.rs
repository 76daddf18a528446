//! Tells how many pings a line holds, which is how much work it is, without reading it all.

mod adaptive;
mod sectors;
mod thesis;

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::sectors::Sectors;
use crate::formats::packets::{Packets, SEQUENTIAL_STRIDE};
use crate::uncertainty::VERTICAL_95;
use crate::{Error, Loss, Result, SonarFile, Source};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// Samples until its error is small.
    Adaptive,
    /// From so many gaps between the first pings.
    FirstPings(u32),
    FixedPlaces,
    RandomPlaces,
    Exact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub format: String,
    /// Packets of bathymetry: one for each ping of each head.
    pub packets: u64,
    /// The true count is within so many of it, 19 times in 20. None if the method cannot tell.
    pub margin: Option<u64>,
    pub bytes: u64,
    pub bytes_read: u64,
    /// The bytes of the 4 KiB pages that were touched.
    pub bytes_paged: u64,
    /// Known only to an exact count.
    pub loss: Loss,
}

pub fn estimate_file(path: &Path, method: Method, seed: u64) -> Result<Estimate> {
    let file = SonarFile::open(path)?;
    estimate(if method == Method::Exact { file } else { file.for_sampling() }, method, seed)
}

pub fn estimate(source: impl Source, method: Method, seed: u64) -> Result<Estimate> {
    if method == Method::Exact {
        let mut packets = Packets::open(source, SEQUENTIAL_STRIDE)?;
        let pings = count(&mut packets).map_err(Error::unreadable)?;
        return Ok(Estimate { loss: packets.loss, ..Estimate::of(&packets, pings, Some(0.0)) });
    }
    let mut packets = Packets::open(Sectors::new(source), 0)?;
    // With the length, the files of one call get different places, so that their errors cancel.
    let mut random = fastrand::Rng::with_seed(seed ^ packets.length.rotate_left(32));
    let (pings, error) = match method {
        Method::FirstPings(gaps) => thesis::first_pings(&mut packets, gaps).map(|pings| (pings, None)),
        Method::FixedPlaces => thesis::fixed_places(&mut packets).map(|pings| (pings, None)),
        Method::RandomPlaces => thesis::random_places(&mut packets, &mut random).map(|pings| (pings, None)),
        _ => adaptive::estimate(&mut packets, &mut random).map(|(pings, error)| (pings, Some(error))),
    }
    .map_err(Error::unreadable)?;
    let sectors = &packets.window.source;
    let (bytes_read, bytes_paged) = (sectors.bytes_read, sectors.bytes_paged().min(packets.length));
    Ok(Estimate { bytes_read, bytes_paged, ..Estimate::of(&packets, pings, error) })
}

impl Estimate {
    fn of<S>(packets: &Packets<S>, pings: f64, error: Option<f64>) -> Self {
        Self {
            format: packets.format.extension().into(),
            packets: pings.round() as u64,
            margin: error.map(|error| (VERTICAL_95 * error * pings).ceil() as u64),
            bytes: packets.length,
            bytes_read: packets.length,
            bytes_paged: packets.length,
            loss: Loss::default(),
        }
    }
}

fn count<S: Source>(packets: &mut Packets<S>) -> io::Result<f64> {
    let mut pings = 0.0;
    while packets.next_ping_before(u64::MAX)?.is_some() {
        pings += 1.0;
    }
    Ok(pings)
}
