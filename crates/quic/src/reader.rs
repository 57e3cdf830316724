//! Reading frames from a peer, within limits of size, pace and memory.

use std::sync::Arc;
use std::time::Duration;

use brine_proto::codec::Malformed;
use brine_proto::frame::{HEADER_BYTES, Header};
use bytes::Bytes;

use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use crate::LinkError;
use crate::engine::{Connection, RecvStream};
use crate::settings::{LINK_WINDOW_BYTES, NARROW_WINDOW_BYTES};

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

pub(crate) struct Reader<'a> {
    stream: RecvStream,
    /// Taken from the stream, and part of frames to come.
    unread: Bytes,
    max_bytes: usize,
    budget: Option<&'a Budget>,
    /// The connection, if its window is narrow.
    narrow: Option<&'a Connection>,
}

impl<'a> Reader<'a> {
    pub fn new(
        stream: RecvStream,
        max_bytes: usize,
        budget: Option<&'a Budget>,
        narrow: Option<&'a Connection>,
    ) -> Self {
        Self { stream, unread: Bytes::new(), max_bytes, budget, narrow }
    }

    /// Waits for the start of the next message. False if the peer has finished the stream.
    pub async fn has_next(&mut self) -> Result<bool, LinkError> {
        Ok(!self.unread.is_empty() || self.refill().await?)
    }

    /// The next message, or `None` if the peer has finished the stream.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<(T, Hold)>, LinkError> {
        let malformed = |error: Malformed| LinkError::Violation(error.to_string());
        if !self.has_next().await? {
            return Ok(None);
        }
        let header = self.take(HEADER_BYTES).await?;
        let header = Header::parse(*header.first_chunk().expect("it has that length"), self.max_bytes)
            .map_err(malformed)?;
        let permit = match self.budget {
            Some(budget) if header.unpacked_bytes > SMALL_FRAME_BYTES => {
                Box::pin(budget.take(header.unpacked_bytes)).await
            }
            _ => None,
        };
        // The budget has room for all of this frame, so it may come at full speed.
        let widened = self.narrow.filter(|_| permit.is_some());
        let window =
            header.stored_bytes.clamp(NARROW_WINDOW_BYTES as usize, LINK_WINDOW_BYTES as usize) as u32;
        widened.inspect(|connection| connection.adjust(|it| it.set_receive_window(window.into())));
        let body = self.take(header.stored_bytes).await?;
        widened
            .inspect(|connection| connection.adjust(|it| it.set_receive_window(NARROW_WINDOW_BYTES.into())));
        let message = header.decode(&body).map_err(malformed)?;
        Ok(Some((message, Hold { _permit: permit, bytes: header.unpacked_bytes })))
    }

    /// The next bytes as they come, with no frame around them.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, LinkError> {
        Ok(self.has_next().await?.then(|| std::mem::take(&mut self.unread)))
    }

    async fn take(&mut self, count: usize) -> Result<Bytes, LinkError> {
        // Boxed, so that its timer adds nothing to every idle link.
        if count <= self.unread.len() {
            Ok(self.unread.split_to(count))
        } else {
            Box::pin(self.gather(count)).await
        }
    }

    /// The buffer grows with what arrives, not with what was announced.
    async fn gather(&mut self, count: usize) -> Result<Bytes, LinkError> {
        let (mut gathered, grace_ends) = (Vec::new(), Instant::now() + FRAME_GRACE);
        loop {
            let wanted = self.unread.len().min(count - gathered.len());
            gathered.extend_from_slice(&self.unread.split_to(wanted));
            if gathered.len() == count {
                return Ok(gathered.into());
            }
            let deadline = grace_ends + Duration::from_secs(gathered.len() as u64 / MIN_BYTES_PER_SECOND);
            if !timeout_at(deadline, self.refill()).await.map_err(slow)?? {
                return Err(LinkError::Violation("it cut a frame short".into()));
            }
        }
    }

    /// Returns false at the stream's end.
    async fn refill(&mut self) -> Result<bool, LinkError> {
        // Even an empty slice would keep its packet's buffer for as long as the link is idle.
        self.unread = Bytes::new();
        let chunk = self.stream.read(SMALL_FRAME_BYTES).await?;
        Ok(chunk.map(|chunk| self.unread = chunk).is_some())
    }
}

fn slow(_: tokio::time::error::Elapsed) -> LinkError {
    LinkError::Violation("it sent a frame too slowly".into())
}
