//! One connection: its state, and the handle that tasks wait on.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use quinn_proto::{ConnectionError, Dir, Event, StreamEvent, StreamId, VarInt};

use super::driver::Agenda;
use super::{RecvStream, SendStream, lock};

/// Dropping the last clone closes the connection. Each stream holds one.
pub(crate) struct Connection(Arc<Shared>);

pub(super) struct Shared {
    state: Mutex<State>,
    handles: AtomicUsize,
    /// Those who wait for the peer to allow another stream do so in turn, so that only one is woken.
    opening: tokio::sync::Mutex<()>,
}

pub(super) struct State {
    pub protocol: quinn_proto::Connection,
    pub error: Option<ConnectionError>,
    pub is_on_agenda: bool,
    is_established: bool,
    waiters: Vec<(Wait, Waker)>,
    slot: usize,
    agenda: Arc<Agenda>,
}

/// The connection's end wakes them all.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Wait {
    Established,
    Ended,
    Room(Dir),
    Opened(Dir),
    Readable(StreamId),
    /// Or else received in full, or stopped.
    Writable(StreamId),
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The state is some kilobytes, most of which each packet touches. Asked for together, they arrive in a
    /// fraction of the time.
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        for offset in (0..size_of::<Self>()).step_by(64) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch reads nothing, and every x86-64 has the instruction.
            unsafe {
                _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(self).cast::<i8>().wrapping_add(offset))
            };
        }
    }
}

impl State {
    /// Has the driver send what there is to send, and look at the timers.
    pub fn schedule(&mut self) {
        if !std::mem::replace(&mut self.is_on_agenda, true) {
            self.agenda.add(self.slot);
        }
    }

    /// Pending, unless the connection has ended.
    pub fn wait<T>(&mut self, wait: Wait, cx: &Context) -> Poll<Result<T, ConnectionError>> {
        if let Some(error) = &self.error {
            return Poll::Ready(Err(error.clone()));
        }
        if !self.waiters.iter().any(|(known, waker)| *known == wait && waker.will_wake(cx.waker())) {
            self.waiters.push((wait, cx.waker().clone()));
        }
        Poll::Pending
    }

    pub fn forget(&mut self, wait: Wait) {
        self.waiters.retain(|(known, _)| *known != wait);
    }

    pub fn wake_waiters(&mut self) {
        while let Some(event) = self.protocol.poll() {
            let wait = match event {
                Event::Connected => {
                    self.is_established = true;
                    Wait::Established
                }
                Event::ConnectionLost { reason } => {
                    self.end(reason);
                    continue;
                }
                Event::Stream(StreamEvent::Available { dir }) => Wait::Room(dir),
                Event::Stream(StreamEvent::Opened { dir }) => Wait::Opened(dir),
                Event::Stream(StreamEvent::Readable { id }) => Wait::Readable(id),
                Event::Stream(
                    StreamEvent::Writable { id }
                    | StreamEvent::Finished { id }
                    | StreamEvent::Stopped { id, .. },
                ) => Wait::Writable(id),
                Event::HandshakeDataReady | Event::DatagramReceived | Event::DatagramsUnblocked => continue,
            };
            self.waiters.extract_if(.., |(known, _)| *known == wait).for_each(|(_, waker)| waker.wake());
        }
    }

    pub fn close(&mut self, code: VarInt, reason: Bytes) {
        if self.error.is_none() {
            self.protocol.close(Instant::now(), code, reason);
            self.end(ConnectionError::LocallyClosed);
            self.schedule();
        }
    }

    /// The first reason stands.
    pub fn end(&mut self, reason: ConnectionError) {
        self.error.get_or_insert(reason);
        self.waiters.drain(..).for_each(|(_, waker)| waker.wake());
    }
}

impl Connection {
    pub(super) fn new(protocol: quinn_proto::Connection, slot: usize, agenda: Arc<Agenda>) -> Self {
        let (error, waiters) = (None, Vec::new());
        let mut state =
            State { protocol, error, is_on_agenda: false, is_established: false, waiters, slot, agenda };
        state.schedule();
        Self(Arc::new(Shared { state: state.into(), handles: 1.into(), opening: Default::default() }))
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0
    }

    /// Waits for the handshake.
    pub async fn established(self) -> Result<Self, ConnectionError> {
        self.until(Wait::Established, |state| state.is_established.then_some(())).await?;
        Ok(self)
    }

    pub async fn open_bi(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        self.open(Dir::Bi).await.map(|id| self.both_halves(id))
    }

    pub async fn open_uni(&self) -> Result<SendStream, ConnectionError> {
        self.open(Dir::Uni).await.map(|id| SendStream::new(self.clone(), id))
    }

    pub async fn accept_bi(&self) -> Result<(SendStream, RecvStream), ConnectionError> {
        self.accept(Dir::Bi).await.map(|id| self.both_halves(id))
    }

    pub async fn accept_uni(&self) -> Result<RecvStream, ConnectionError> {
        self.accept(Dir::Uni).await.map(|id| RecvStream::new(self.clone(), id))
    }

    pub async fn ends(&self) -> ConnectionError {
        let Err(error) = self.until(Wait::Ended, |_| None::<std::convert::Infallible>).await;
        error
    }

    pub fn has_ended(&self) -> bool {
        self.0.lock().error.is_some()
    }

    pub fn close(&self, code: u32, reason: &str) {
        self.0.lock().close(code.into(), Bytes::copy_from_slice(reason.as_bytes()));
    }

    pub fn read<T>(&self, read: impl FnOnce(&quinn_proto::Connection) -> T) -> T {
        read(&self.0.lock().protocol)
    }

    /// For a change of limits, which the peer may have to be told.
    pub fn adjust(&self, adjust: impl FnOnce(&mut quinn_proto::Connection)) {
        let mut state = self.0.lock();
        adjust(&mut state.protocol);
        state.schedule();
    }

    async fn open(&self, dir: Dir) -> Result<StreamId, ConnectionError> {
        let _turn = self.0.opening.lock().await;
        self.until(Wait::Room(dir), |state| state.protocol.streams().open(dir)).await
    }

    /// Streams that arrived before the connection's end are still given out.
    async fn accept(&self, dir: Dir) -> Result<StreamId, ConnectionError> {
        self.until(Wait::Opened(dir), |state| state.protocol.streams().accept(dir)).await
    }

    fn both_halves(&self, id: StreamId) -> (SendStream, RecvStream) {
        (SendStream::new(self.clone(), id), RecvStream::new(self.clone(), id))
    }

    pub(super) fn until<T>(
        &self,
        wait: Wait,
        mut attempt: impl FnMut(&mut State) -> Option<T>,
    ) -> impl Future<Output = Result<T, ConnectionError>> {
        poll_fn(move |cx| {
            let mut state = self.0.lock();
            match attempt(&mut state) {
                Some(done) => Poll::Ready(Ok(done)),
                None => state.wait(wait, cx),
            }
        })
    }
}

impl Clone for Connection {
    fn clone(&self) -> Self {
        self.0.handles.fetch_add(1, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.0.handles.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.close(0, "");
        }
    }
}
