//! One connection: a control stream both ways, and a stream of reports upward.

use std::future::pending;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use brine_pki::Identity;
use brine_proto::frame;
use brine_proto::wire::{Close, Down, Up};
use bytes::Bytes;
use quinn::{Connection, RecvStream, SendStream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::reader::{SMALL_FRAME_BYTES, read_frame};
use crate::{Hold, Limits, LinkError};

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
        matches!(self, Up::Outcome { .. } | Up::Batch(_) | Up::History { .. })
    }
}

impl Message for Down {
    const IS_UPWARD: bool = false;

    fn is_report(&self) -> bool {
        false
    }
}

/// Bytes that each stream has yet to take.
#[derive(Default)]
struct Queued {
    control: AtomicUsize,
    reports: AtomicUsize,
}

/// A connection whose handshake is done, and whose peer has yet to be heard.
pub struct Link {
    pub(crate) connection: Connection,
    pub(crate) control: (SendStream, RecvStream),
    pub(crate) between_relays: bool,
    /// `None`: a stranger, which may only apply for a certificate.
    pub peer: Option<Identity>,
    pub peer_certificate: Bytes,
}

/// Queues messages for the peer without waiting. Dropping it closes the link.
pub struct Sender<Out> {
    connection: Connection,
    control: mpsc::UnboundedSender<Bytes>,
    reports: Option<mpsc::UnboundedSender<Bytes>>,
    queued_bytes: Arc<Queued>,
    between_relays: bool,
    messages: PhantomData<fn(Out)>,
}

/// The half of a link that moves its bytes, once it is run.
pub struct Pump {
    connection: Connection,
    control: (SendStream, RecvStream),
    queues: (mpsc::UnboundedReceiver<Bytes>, Option<mpsc::UnboundedReceiver<Bytes>>),
    queued_bytes: Arc<Queued>,
}

/// A message from the peer. Keep `hold` until the message has been handled.
#[derive(Debug)]
pub struct Incoming<In> {
    pub message: In,
    pub hold: Hold,
}

impl Link {
    pub fn address(&self) -> SocketAddr {
        self.connection.remote_address()
    }

    pub fn close(&self, close: Close, reason: &str) {
        close_connection(&self.connection, close, reason);
    }

    pub fn split<Out: Message>(self) -> (Sender<Out>, Pump) {
        let Self { connection, control, between_relays, .. } = self;
        let (control_sender, control_queue) = mpsc::unbounded_channel();
        let (reports, report_queue) = Out::IS_UPWARD.then(mpsc::unbounded_channel).unzip();
        let queued_bytes = Arc::<Queued>::default();
        let sender = Sender {
            connection: connection.clone(),
            control: control_sender,
            reports,
            queued_bytes: queued_bytes.clone(),
            between_relays,
            messages: PhantomData,
        };
        (sender, Pump { connection, control, queues: (control_queue, report_queue), queued_bytes })
    }
}

impl<Out: Message> Sender<Out> {
    pub fn send(&self, message: &Out) {
        let (compress_above, max_queued) = match self.between_relays {
            true => (COMPRESS_FOR_RELAY_ABOVE_BYTES, MAX_QUEUED_FOR_RELAY_BYTES),
            false => (COMPRESS_FOR_MINION_ABOVE_BYTES, MAX_QUEUED_FOR_MINION_BYTES),
        };
        let frame = Bytes::from(frame::encode(message, compress_above));
        let (queue, queued_bytes) = match self.reports.as_ref().filter(|_| message.is_report()) {
            Some(reports) => (reports, &self.queued_bytes.reports),
            None => (&self.control, &self.queued_bytes.control),
        };
        // What goes up is bounded by the sender: reports by its windows, and the rest by `is_congested`.
        if queued_bytes.fetch_add(frame.len(), Ordering::Relaxed) > max_queued && !Out::IS_UPWARD {
            return self.close(Close::Violation, "it is not reading what it is sent");
        }
        // If the link has ended, its owner is about to hear.
        let _ = queue.send(frame);
    }
}

impl<Out> Sender<Out> {
    /// Closes at once. Messages that the peer has not received are dropped.
    pub fn close(&self, close: Close, reason: &str) {
        close_connection(&self.connection, close, reason);
    }

    /// Sends no more reports. The link closes once the peer has received those that are queued.
    pub fn finish_reports(&mut self) {
        self.reports = None;
    }

    pub fn round_trip(&self) -> Duration {
        self.connection.rtt()
    }

    pub fn address(&self) -> SocketAddr {
        self.connection.remote_address()
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.control.load(Ordering::Relaxed) + self.queued_bytes.reports.load(Ordering::Relaxed)
    }

    /// Whether control messages that can wait, or be asked for again, should be held back.
    pub fn is_congested(&self) -> bool {
        self.queued_bytes.control.load(Ordering::Relaxed) > CONGESTED_ABOVE_BYTES
    }
}

impl<Out> Drop for Sender<Out> {
    fn drop(&mut self) {
        self.close(Close::Finished, "finished");
    }
}

impl Pump {
    /// Carries messages both ways until the link ends, and says why it did. What the peer sends is wrapped
    /// and put in `inbox`; while that is full, the peer is made to wait.
    pub async fn run<In: Message, Event>(
        self,
        limits: &Limits,
        inbox: &mpsc::Sender<Event>,
        wrap: impl Fn(Incoming<In>) -> Event,
    ) -> LinkError {
        let Self { connection, control: (mut control_out, mut control_in), queues, queued_bytes } = self;
        let (mut control_queue, report_queue) = queues;
        let cut_off = |error: LinkError| {
            if let LinkError::Violation(reason) = &error {
                close_connection(&connection, Close::Violation, reason);
            }
            error
        };
        let read_control = async {
            let mut next_allowed = Instant::now();
            let (max_bytes, budget) = (limits.control_frame_bytes, limits.budget.as_ref());
            while let Some((message, hold)) = read_frame(&mut control_in, max_bytes, budget).await? {
                let weight = 1 + (hold.bytes / SMALL_FRAME_BYTES) as u32;
                inbox.send(wrap(Incoming { message, hold })).await.map_err(|_| LinkError::ClosedByUs)?;
                if let Some(interval) = limits.control_interval {
                    let now = Instant::now();
                    next_allowed = next_allowed.max(now) + interval * weight;
                    if next_allowed > now + interval * CONTROL_BURST {
                        sleep_until(next_allowed - interval * CONTROL_BURST).await;
                    }
                }
            }
            Err::<(), _>(LinkError::Violation("it ended its control stream".into()))
        };
        let read_reports = async {
            if !In::IS_UPWARD {
                return Ok(());
            }
            let mut stream = connection.accept_uni().await?;
            while let Some((message, hold)) =
                read_frame::<In>(&mut stream, limits.report_frame_bytes, limits.budget.as_ref()).await?
            {
                if !message.is_report() {
                    return Err(LinkError::Violation("it sent a control message among its reports".into()));
                }
                inbox.send(wrap(Incoming { message, hold })).await.map_err(|_| LinkError::ClosedByUs)?;
                if let Some(gate) = limits.takes_reports.as_ref().filter(|gate| !*gate.borrow()) {
                    Box::pin(wait_until_open(gate.clone(), &connection)).await?;
                }
            }
            Ok(())
        };
        let write_reports = async {
            let Some(mut queue) = report_queue else { return Ok(()) };
            let mut stream = connection.open_uni().await?;
            // Control messages go first.
            let _ = stream.set_priority(-1);
            write_all(&mut stream, &mut queue, &queued_bytes.reports).await?;
            if stream.finish().is_ok() {
                let _ = stream.stopped().await;
            }
            close_connection(&connection, Close::Stopping, "it is stopping");
            Ok(())
        };
        let write = async {
            let written = tokio::try_join!(
                write_all(&mut control_out, &mut control_queue, &queued_bytes.control),
                write_reports
            );
            let _ = written.map_err(cut_off);
            pending().await
        };
        // Both readers run to their end, so that reports which arrived before a close are not dropped.
        let read = async {
            let (control, reports) = tokio::join!(async { read_control.await.map_err(cut_off) }, async {
                read_reports.await.map_err(cut_off)
            });
            match (control, reports) {
                (_, Err(violation @ LinkError::Violation(_))) => violation,
                (control, _) => control.err().unwrap_or(LinkError::ClosedByUs),
            }
        };
        tokio::select! {
            biased;
            ended = read => ended,
            never = write => never,
        }
    }
}

async fn wait_until_open(mut gate: watch::Receiver<bool>, connection: &Connection) -> Result<(), LinkError> {
    tokio::select! {
        _ = gate.wait_for(|is_open| *is_open) => Ok(()),
        closed = connection.closed() => Err(closed.into()),
    }
}

async fn write_all(
    stream: &mut SendStream,
    queue: &mut mpsc::UnboundedReceiver<Bytes>,
    queued_bytes: &AtomicUsize,
) -> Result<(), LinkError> {
    while let Some(frame) = queue.recv().await {
        let length = frame.len();
        stream.write_chunk(frame).await?;
        queued_bytes.fetch_sub(length, Ordering::Relaxed);
    }
    Ok(())
}

fn close_connection(connection: &Connection, close: Close, reason: &str) {
    // Closing again would replace the reason that the link's own task is about to read.
    if connection.close_reason().is_none() {
        connection.close((close as u32).into(), reason.as_bytes());
    }
}
