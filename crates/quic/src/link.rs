//! One connection: a control stream both ways, and a stream of reports upward.

use std::marker::PhantomData;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use brine_pki::{Identity, Trust};
use brine_proto::frame;
use brine_proto::wire::{Close, Down, Up};
use bytes::Bytes;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::engine::{Connection, RecvStream, SendStream};
use crate::reader::{Reader, SMALL_FRAME_BYTES};
use crate::writer::Writer;
use crate::{Hold, Limits, LinkError, Queries};

/// Control messages that a paced peer may send at once.
const CONTROL_BURST: u32 = 64;

/// What a parent may have queued for a child that is not reading.
const MAX_QUEUED_FOR_MINION_BYTES: usize = 64 << 20;
const MAX_QUEUED_FOR_RELAY_BYTES: usize = 1 << 30;
/// Control messages that a child lets pile up for its parent.
const CONGESTED_ABOVE_BYTES: usize = 32 << 20;

/// Links between relays cross regions. A minion's is local, and a compressor costs it memory.
const COMPRESS_FOR_RELAY_ABOVE_BYTES: usize = 512;
const COMPRESS_FOR_MINION_ABOVE_BYTES: usize = 32 << 10;

/// One direction's messages.
pub trait Message: Serialize + DeserializeOwned + Send + 'static {
    /// Whether the child sends these.
    const IS_UPWARD: bool;

    fn is_report(&self) -> bool;
}

impl Message for Up {
    const IS_UPWARD: bool = true;

    fn is_report(&self) -> bool {
        matches!(
            self,
            Up::Outcome { .. }
                | Up::Batch(_)
                | Up::NumberedBatch(_)
                | Up::History { .. }
                | Up::Fired { .. }
                | Up::Events { .. }
        )
    }
}

impl Message for Down {
    const IS_UPWARD: bool = false;

    fn is_report(&self) -> bool {
        false
    }
}

/// A connection whose handshake is done, and whose peer has yet to be heard.
pub struct Link {
    pub(crate) connection: Connection,
    pub(crate) control: (SendStream, RecvStream),
    /// The child's.
    pub(crate) reports: Option<SendStream>,
    pub(crate) between_relays: bool,
    /// `None`: a stranger, which may only apply for a certificate.
    pub peer: Option<Identity>,
    pub peer_certificate: Bytes,
    /// The CAs that the handshake checked it with. Whether they still count is for [`Trust::honours`] to say.
    pub peer_trust: Arc<Trust>,
}

/// Queues messages for the peer without waiting. Dropping it closes the link.
pub struct Sender<Out> {
    connection: Connection,
    control: Writer,
    reports: Option<Writer>,
    between_relays: bool,
    messages: PhantomData<fn(Out)>,
}

/// The half of a link that reads, once it is run.
pub struct Pump {
    connection: Connection,
    control: RecvStream,
    between_relays: bool,
}

/// A message from the peer. Keep `hold` until the message has been handled.
#[derive(Debug)]
pub struct Incoming<In> {
    pub message: In,
    pub hold: Hold,
}

impl Link {
    pub fn address(&self) -> SocketAddr {
        self.connection.read(|it| it.remote_address())
    }

    pub fn close(&self, close: Close, reason: &str) {
        self.connection.close(close as u32, reason);
    }

    pub fn queries(&self) -> Queries {
        Queries(self.connection.clone())
    }

    pub fn split<Out: Message>(self) -> (Sender<Out>, Pump) {
        let Self { connection, control: (control_out, control), reports, between_relays, .. } = self;
        // Control messages go first.
        let reports = reports.inspect(|stream| stream.set_priority(-1)).map(Writer::new);
        let pump = Pump { connection: connection.clone(), control, between_relays };
        (
            Sender {
                connection,
                control: Writer::new(control_out),
                reports,
                between_relays,
                messages: PhantomData,
            },
            pump,
        )
    }
}

impl<Out: Message> Sender<Out> {
    pub fn send(&self, message: &Out) {
        let (compress_above, max_queued) = match self.between_relays {
            true => (COMPRESS_FOR_RELAY_ABOVE_BYTES, MAX_QUEUED_FOR_RELAY_BYTES),
            false => (COMPRESS_FOR_MINION_ABOVE_BYTES, MAX_QUEUED_FOR_MINION_BYTES),
        };
        let writer = self.reports.as_ref().filter(|_| message.is_report()).unwrap_or(&self.control);
        // What goes up is bounded by the sender: reports by its windows, and the rest by `is_congested`.
        if writer.write(frame::encode(message, compress_above)) > max_queued && !Out::IS_UPWARD {
            self.close(Close::Violation, "it is not reading what it is sent");
        }
    }
}

impl<Out> Sender<Out> {
    /// Closes at once. Messages that the peer has not received are dropped.
    pub fn close(&self, close: Close, reason: &str) {
        self.connection.close(close as u32, reason);
    }

    /// Sends no more reports, and waits until the peer has received those that are queued.
    pub async fn finish_reports(&self) {
        if let Some(reports) = &self.reports {
            reports.finish().await;
        }
    }

    pub fn round_trip(&self) -> Duration {
        self.connection.read(|it| it.rtt())
    }

    /// The path's own delay, without the time that packets spent in queues.
    pub fn least_round_trip(&self) -> Duration {
        self.connection.read(|it| it.min_rtt())
    }

    pub fn address(&self) -> SocketAddr {
        self.connection.read(|it| it.remote_address())
    }

    pub fn queued_bytes(&self) -> usize {
        self.control.backlog_bytes() + self.reports.as_ref().map_or(0, Writer::backlog_bytes)
    }

    /// Whether control messages that can wait, or be asked for again, should be held back.
    pub fn is_congested(&self) -> bool {
        self.control.backlog_bytes() > CONGESTED_ABOVE_BYTES
    }
}

impl<Out> Drop for Sender<Out> {
    fn drop(&mut self) {
        self.close(Close::Finished, "finished");
    }
}

impl Pump {
    /// Reads until the link ends, and says why it did. What `wrap` makes of each message, if anything, is put
    /// in `inbox`; while that is full, the peer is made to wait.
    pub async fn run<In: Message, Event>(
        self,
        limits: &Limits,
        inbox: &mpsc::Sender<Event>,
        wrap: impl Fn(Incoming<In>) -> Option<Event>,
    ) -> LinkError {
        let Self { connection, control, between_relays } = self;
        let narrow = (In::IS_UPWARD && !between_relays).then_some(&connection);
        let cut_off = |error: LinkError| {
            if let LinkError::Violation(reason) = &error {
                connection.close(Close::Violation as u32, reason);
            }
            error
        };
        let read_control = async {
            let mut next_allowed = Instant::now();
            let mut reader = Reader::new(control, limits.control_frame_bytes, limits.budget.as_ref(), narrow);
            while let Some((message, hold)) = reader.next().await? {
                let weight = 1 + (hold.bytes / SMALL_FRAME_BYTES) as u32;
                deliver(inbox, wrap(Incoming { message, hold })).await?;
                if let Some(interval) = limits.control_interval {
                    let now = Instant::now();
                    next_allowed = next_allowed.max(now) + interval * weight;
                    if next_allowed > now + interval * CONTROL_BURST {
                        Box::pin(sleep_until(next_allowed - interval * CONTROL_BURST)).await;
                    }
                }
            }
            Err::<(), _>(LinkError::Violation("it ended its control stream".into()))
        };
        let read_reports = async {
            if !In::IS_UPWARD {
                return Ok(());
            }
            let stream = connection.accept_uni().await?;
            let mut reader = Reader::new(stream, limits.report_frame_bytes, limits.budget.as_ref(), narrow);
            while reader.has_next().await? {
                if let Some(gate) = limits.takes_reports.as_ref().filter(|gate| !*gate.borrow()) {
                    Box::pin(wait_until_open(gate.clone(), &connection)).await?;
                }
                let Some((message, hold)) = reader.next::<In>().await? else { break };
                if !message.is_report() {
                    return Err(LinkError::Violation("it sent a control message among its reports".into()));
                }
                deliver(inbox, wrap(Incoming { message, hold })).await?;
            }
            Ok(())
        };
        // Both readers run to their end, so that reports which arrived before a close are not dropped.
        let (control, reports) = tokio::join!(biased; async { read_control.await.map_err(cut_off) }, async { read_reports.await.map_err(cut_off) });
        match (control, reports) {
            (_, Err(violation @ LinkError::Violation(_))) => violation,
            (control, _) => control.err().unwrap_or(LinkError::ClosedByUs),
        }
    }
}

async fn deliver<Event>(inbox: &mpsc::Sender<Event>, event: Option<Event>) -> Result<(), LinkError> {
    let Some(event) = event else { return Ok(()) };
    inbox.send(event).await.map_err(|_| LinkError::ClosedByUs)
}

async fn wait_until_open(mut gate: watch::Receiver<bool>, connection: &Connection) -> Result<(), LinkError> {
    tokio::select! {
        _ = gate.wait_for(|is_open| *is_open) => Ok(()),
        closed = connection.ends() => Err(closed.into()),
    }
}
