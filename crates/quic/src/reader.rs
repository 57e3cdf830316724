//! Reading frames from a peer, within limits of size, pace and memory.

use std::sync::Arc;
use std::time::Duration;

use brine_proto::frame::{HEADER_BYTES, Header};
use quinn::RecvStream;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use crate::LinkError;

/// A frame that has begun must arrive within this, plus the time that its bytes need at the slowest pace.
const FRAME_GRACE: Duration = Duration::from_secs(20);
const MIN_BYTES_PER_SECOND: u64 = 16 << 10;

/// Smaller frames need no share of the budget, so that large ones never hold them up.
pub(crate) const SMALL_FRAME_BYTES: usize = 64 << 10;

/// What a peer may send.
#[derive(Clone, Debug)]
pub struct Limits {
    pub control_frame_bytes: usize,
    pub report_frame_bytes: usize,
    /// The least time between control messages, after a burst; a large one counts as several. A faster peer
    /// is slowed, not cut off.
    pub control_interval: Option<Duration>,
    pub budget: Option<Budget>,
    /// While this is false, the next report is left with the peer.
    pub takes_reports: Option<watch::Receiver<bool>>,
}

/// Memory for large frames that are being read or waiting to be handled, shared by many links.
#[derive(Clone, Debug)]
pub struct Budget {
    kibibytes: Arc<Semaphore>,
    total_kibibytes: usize,
}

/// A frame's share of the [`Budget`], which returns to it on drop.
#[derive(Debug, Default)]
pub struct Hold {
    _permit: Option<OwnedSemaphorePermit>,
    pub bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { kibibytes: Arc::new(Semaphore::new(bytes >> 10)), total_kibibytes: bytes >> 10 }
    }

    async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let share = (bytes >> 10).min(self.total_kibibytes) as u32;
        self.kibibytes.clone().acquire_many_owned(share).await.ok()
    }
}

/// The next message, or `None` if the peer has finished the stream.
pub(crate) async fn read_frame<T: DeserializeOwned>(
    stream: &mut RecvStream,
    max_bytes: usize,
    budget: Option<&Budget>,
) -> Result<Option<(T, Hold)>, LinkError> {
    let malformed = |error: brine_proto::codec::Malformed| LinkError::Violation(error.to_string());
    let mut header = [0; HEADER_BYTES];
    let Some(started) = stream.read(&mut header).await? else { return Ok(None) };
    if started < HEADER_BYTES {
        timeout_at(Instant::now() + FRAME_GRACE, stream.read_exact(&mut header[started..]))
            .await
            .map_err(slow)??;
    }
    let header = Header::parse(header, max_bytes).map_err(malformed)?;
    let permit = match budget {
        Some(budget) if header.unpacked_bytes > SMALL_FRAME_BYTES => budget.take(header.unpacked_bytes).await,
        _ => None,
    };
    // The buffer grows with what arrives, not with what was announced.
    let mut body = Vec::with_capacity(header.stored_bytes.min(SMALL_FRAME_BYTES));
    let grace_ends = Instant::now() + FRAME_GRACE;
    while body.len() < header.stored_bytes {
        let deadline = grace_ends + Duration::from_secs(body.len() as u64 / MIN_BYTES_PER_SECOND);
        let chunk = timeout_at(deadline, stream.read_chunk(header.stored_bytes - body.len(), true));
        let chunk =
            chunk.await.map_err(slow)??.ok_or_else(|| LinkError::Violation("it cut a frame short".into()))?;
        body.extend_from_slice(&chunk.bytes);
    }
    let message = header.decode(&body).map_err(malformed)?;
    Ok(Some((message, Hold { _permit: permit, bytes: header.unpacked_bytes })))
}

fn slow(_: tokio::time::error::Elapsed) -> LinkError {
    LinkError::Violation("it sent a frame too slowly".into())
}
