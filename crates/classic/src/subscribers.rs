//! One connection to the publish port.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use brine_proto::wire::SaltTarget;
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};

use crate::audience::SubscriberId;
use crate::own_jobs::OwnJob;
use crate::publisher;
use crate::seal::random;
use crate::server::Shared;
use crate::visitors::Visitor;
use crate::zmtp::{self, Header, MAX_SMALL_FRAME_BYTES, PATIENCE};

/// What may wait for one subscriber. Beyond it, that subscriber loses its connection.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// What a message takes in the queue, beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 1024;
/// A minion drops a probe if it cannot sign in just then.
const PROBE_AGAIN: Duration = Duration::from_secs(30);
/// Enough for a frame's header. There are thousands of connections, and most are idle.
pub(crate) const READ_BUFFER_BYTES: usize = 64;

pub(crate) struct Outlet {
    messages: mpsc::UnboundedSender<Message>,
    signals: Arc<Signals>,
}

enum Message {
    Job(Bytes),
    Command(Bytes),
}

#[derive(Default)]
struct Signals {
    queued_bytes: AtomicUsize,
    overflowed: Notify,
    probe_wanted: Notify,
}

impl Outlet {
    pub fn send(&self, job: Bytes) {
        self.queue(Message::Job(job));
    }

    pub fn probe(&self) {
        self.signals.probe_wanted.notify_one();
    }

    fn queue(&self, message: Message) {
        if self.signals.queued_bytes.fetch_add(message.weight(), Ordering::Relaxed) > MAX_QUEUED_BYTES {
            self.signals.overflowed.notify_one();
        } else {
            let _ = self.messages.send(message);
        }
    }
}

impl Message {
    fn weight(&self) -> usize {
        let (Self::Job(bytes) | Self::Command(bytes)) = self;
        bytes.len() + MESSAGE_OVERHEAD_BYTES
    }
}

pub(crate) async fn serve(
    shared: Arc<Shared>,
    mut stream: TcpStream,
    visitor: Arc<Visitor>,
) -> io::Result<()> {
    let address = visitor.address;
    // What is unsent when the connection ends must not reach the minion later.
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    let (input, mut output) = stream.split();
    let mut input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
    let topic = Box::pin(subscribe(&mut input, &mut output)).await?;
    let (id, signals) = (SubscriberId(u64::from_be_bytes(random())), Arc::<Signals>::default());
    let (messages, queue) = mpsc::unbounded_channel();
    let outlet = Outlet { messages: messages.clone(), signals: signals.clone() };
    {
        let mut state = shared.state();
        state.audience.subscribed(id, address);
        state.outlets.insert(id, Outlet { messages, signals: signals.clone() });
    }
    let ended = tokio::select! {
        ended = listen(&mut input, &outlet) => ended,
        ended = write(&mut output, &topic, queue, &signals) => ended,
        ended = probe(&shared, id, address, &outlet) => ended,
        () = signals.overflowed.notified() => Err(zmtp::violation("it has stopped reading its jobs")),
    };
    let mut state = shared.state();
    state.outlets.remove(&id);
    let changes = state.audience.unsubscribed(id);
    shared.announce(&mut state, changes);
    ended
}

/// Returns the first topic. A minion with `zmq_filtering` takes a job under any of its own.
async fn subscribe(
    input: &mut (impl AsyncRead + Unpin),
    output: &mut (impl AsyncWrite + Unpin),
) -> io::Result<Vec<u8>> {
    zmtp::handshake(input, output, "PUB", &["SUB", "XSUB"]).await?;
    let wait = async {
        loop {
            let header = Header::read(input).await?;
            let body = header.body(input, MAX_SMALL_FRAME_BYTES).await?;
            if let Some(topic) = zmtp::subscription(header, &body) {
                return Ok(topic.to_vec());
            }
            output.write_all(&zmtp::pong(&body).unwrap_or_default()).await?;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await?
}

async fn listen(input: &mut (impl AsyncRead + Unpin), outlet: &Outlet) -> io::Result<()> {
    loop {
        let header = Header::read(input).await?;
        if let Some(pong) = zmtp::pong(&Box::pin(header.body(input, MAX_SMALL_FRAME_BYTES)).await?) {
            outlet.queue(Message::Command(pong.into()));
        }
    }
}

async fn write(
    output: &mut (impl AsyncWrite + Unpin),
    topic: &[u8],
    mut queue: mpsc::UnboundedReceiver<Message>,
    signals: &Signals,
) -> io::Result<()> {
    while let Some(message) = queue.recv().await {
        if matches!(message, Message::Job(_)) && !topic.is_empty() {
            output.write_all(&zmtp::front(topic)).await?;
        }
        let (Message::Job(bytes) | Message::Command(bytes)) = &message;
        output.write_all(bytes).await?;
        signals.queued_bytes.fetch_sub(message.weight(), Ordering::Relaxed);
    }
    Ok(())
}

/// A probe has no serial number, so it may overtake jobs. Running it twice is harmless.
async fn probe(shared: &Arc<Shared>, id: SubscriberId, address: IpAddr, outlet: &Outlet) -> io::Result<()> {
    loop {
        let (is_stranger, keys) = (!shared.state().proven.contains(&address), shared.clone());
        let signing = shared.rsa(is_stranger, move |signer| {
            let mut fields = OwnJob::Probe(id).fields();
            publisher::aim(&mut fields, &SaltTarget::everyone());
            let state = keys.state();
            let (key, hash) = (state.secrets.publish_key.clone(), state.settings.publish_hash);
            drop(state);
            publisher::message(fields, &key, signer, hash)
        });
        outlet.send(Box::pin(signing).await.map_err(io::Error::other)?);
        let is_unanswered = async {
            tokio::time::sleep(PROBE_AGAIN).await;
            if shared.state().audience.is_named(id) {
                std::future::pending().await
            }
        };
        tokio::select! {
            () = outlet.signals.probe_wanted.notified() => {}
            () = is_unanswered => {}
        }
    }
}
