//! The bytes of a link after its handshake.
//!
//! A *frame* is one message: its length (`u32`, little-endian), then its postcard encoding. Frames follow
//! each other in two *lanes*. The lanes share the connection in *pieces*: a length (`u32`, little-endian,
//! with the top bit set for the urgent lane), then that many bytes of the lane. A piece may hold many
//! frames or a part of one, so a heartbeat passes even a large message that is half written.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LinkError;

/// Changes whenever this format or any message does.
pub const WIRE_VERSION: u32 = 1;
/// The most bytes that one encoded message may have.
pub const MAX_FRAME: usize = 64 << 20;

/// The size of the length before a frame or a piece.
pub(crate) const HEADER: usize = size_of::<u32>();
/// With its header, a piece fills four TLS records.
pub(crate) const MAX_PIECE: usize = (64 << 10) - HEADER;
const URGENT_BIT: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Ordinary,
    Urgent,
}

pub(crate) fn piece_header(lane: Lane, size: usize) -> [u8; HEADER] {
    match lane {
        Lane::Ordinary => size as u32,
        Lane::Urgent => size as u32 | URGENT_BIT,
    }
    .to_le_bytes()
}

pub(crate) fn parse_piece_header(header: [u8; HEADER]) -> Result<(Lane, usize), LinkError> {
    let word = u32::from_le_bytes(header);
    let lane = if word & URGENT_BIT == 0 { Lane::Ordinary } else { Lane::Urgent };
    match (word & !URGENT_BIT) as usize {
        size @ 1..=MAX_PIECE => Ok((lane, size)),
        size => Err(LinkError::garbage(format!("it announced a piece of {size} bytes"))),
    }
}

pub(crate) fn encode_frame(message: &impl Serialize, limit: usize) -> Result<Vec<u8>, LinkError> {
    // Most messages fit, which spares them the first few reallocations.
    let mut frame = Vec::with_capacity(128);
    frame.extend([0; HEADER]);
    postcard::to_io(message, &mut frame).map_err(|error| LinkError::Unencodable(error.to_string()))?;
    let size = within(limit, frame.len() - HEADER)?;
    frame[..HEADER].copy_from_slice(&(size as u32).to_le_bytes());
    Ok(frame)
}

pub(crate) fn parse_frame_header(header: [u8; HEADER], limit: usize) -> Result<usize, LinkError> {
    within(limit, u32::from_le_bytes(header) as usize)
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, LinkError> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        Ok((_, rest)) => Err(LinkError::garbage(format!("{} stray bytes follow a message", rest.len()))),
        Err(error) => Err(LinkError::garbage(format!("a message cannot be decoded ({error})"))),
    }
}

fn within(limit: usize, size: usize) -> Result<usize, LinkError> {
    if size <= limit { Ok(size) } else { Err(LinkError::Oversized { size, limit }) }
}
