//! Frames: how messages are laid on a stream, and records on disk.
//!
//! A frame is a header of two big-endian `u32`s, the body's stored and unpacked lengths, then the body:
//! MessagePack, compressed with zstd if and only if the lengths differ.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, Malformed};

pub const HEADER_BYTES: usize = 8;

/// The fastest regular level: batches of similar returns shrink a great deal even so.
const ZSTD_LEVEL: i32 = 1;

/// Frames `message`, compressing a body above `compress_above` bytes if that makes it smaller.
pub fn encode(message: &impl Serialize, compress_above: usize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.resize(HEADER_BYTES, 0);
    codec::pack_into(&mut frame, message);
    let unpacked = frame.len() - HEADER_BYTES;
    if unpacked > compress_above
        && let Ok(compressed) = zstd::bulk::compress(&frame[HEADER_BYTES..], ZSTD_LEVEL)
        && compressed.len() < unpacked
    {
        frame = [&[0; HEADER_BYTES], compressed.as_slice()].concat();
    }
    // Every reader's limit is below `u32::MAX`, so a saturated length is refused rather than misread.
    let [stored, unpacked] =
        [frame.len() - HEADER_BYTES, unpacked].map(|n| u32::try_from(n).unwrap_or(u32::MAX));
    frame[..4].copy_from_slice(&stored.to_be_bytes());
    frame[4..HEADER_BYTES].copy_from_slice(&unpacked.to_be_bytes());
    frame
}

/// Decodes a whole frame of our own making, such as one read from disk.
pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T, Malformed> {
    let (header, body) =
        frame.split_first_chunk().ok_or_else(|| Malformed("the frame is cut short".into()))?;
    Header::parse(*header, u32::MAX as usize)?.decode(body)
}

/// A header whose lengths are within a limit.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub stored_bytes: usize,
    pub unpacked_bytes: usize,
}

impl Header {
    pub fn parse(header: [u8; HEADER_BYTES], max_bytes: usize) -> Result<Self, Malformed> {
        let lengths = u64::from_be_bytes(header);
        let (stored_bytes, unpacked_bytes) = ((lengths >> 32) as usize, lengths as u32 as usize);
        if unpacked_bytes > max_bytes {
            return Err(Malformed(format!("its {unpacked_bytes} bytes are above the limit of {max_bytes}")));
        }
        if stored_bytes > unpacked_bytes {
            return Err(Malformed("the frame's header contradicts itself".into()));
        }
        Ok(Self { stored_bytes, unpacked_bytes })
    }

    pub fn decode<T: DeserializeOwned>(self, body: &[u8]) -> Result<T, Malformed> {
        if body.len() != self.stored_bytes {
            return Err(Malformed("the frame is not as long as its header says".into()));
        }
        if self.stored_bytes == self.unpacked_bytes {
            return codec::unpack(body);
        }
        let unpacked = zstd::bulk::decompress(body, self.unpacked_bytes);
        codec::unpack(&unpacked.map_err(|error| Malformed(format!("bad compressed data: {error}")))?)
    }
}
