//! The task that carries packets between the socket and the connections, and keeps their timers.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use quinn_proto::{ConnectionError, ConnectionHandle, DatagramEvent, EcnCodepoint, EndpointEvent, Incoming};
use quinn_udp::RecvMeta;
use tokio::sync::{mpsc, watch};
use tokio::time::Sleep;

use super::connection::{Shared, State};
use super::socket::Socket;
use super::timers::Timers;
use super::{Connection, lock};

/// What one turn does at most before other tasks have theirs.
const READS_PER_TURN: usize = 4;
const READING_TIME_PER_TURN: Duration = Duration::from_micros(500);
const CONNECTIONS_PER_TURN: usize = 256;
const WRITES_PER_CONNECTION: usize = 4;
/// How long timers wait while the socket has more to read. An acknowledgement that is here already must not count
/// as lost: sending again would only put us further behind.
const UNREAD_GRACE: Duration = Duration::from_millis(500);
/// QUIC's default, which quinn keeps.
const MAX_ACK_DELAY: Duration = Duration::from_millis(25);

/// The connections that need the driver, by slot. Its lock is always taken last.
#[derive(Default)]
pub(super) struct Agenda(Mutex<(VecDeque<usize>, Option<Waker>)>);

/// What the driver shares with the endpoint's handles. Its lock is taken before a connection's.
pub(super) struct Core {
    pub protocol: quinn_proto::Endpoint,
    pub socket: Socket,
    pub agenda: Arc<Agenda>,
    /// `None` if dials are refused. The protocol bounds how many wait.
    pub dials: Option<mpsc::UnboundedSender<Incoming>>,
    pub has_handles: bool,
    pub open: watch::Sender<usize>,
    /// By slot, which is the protocol's handle.
    connections: Vec<Option<Arc<Shared>>>,
    timers: Timers,
    timers_served_at: Instant,
    /// Set while the timers wait for what came in during a stall.
    catch_up_until: Option<Instant>,
    /// Kept between turns only for their capacity.
    datagrams: Vec<(RecvMeta, BytesMut)>,
    packet: Vec<u8>,
}

pub(super) struct Driver {
    pub core: Arc<Mutex<Core>>,
    pub alarm: Pin<Box<Sleep>>,
}

impl Agenda {
    pub fn add(&self, slot: usize) {
        let (slots, driver) = &mut *lock(&self.0);
        slots.push_back(slot);
        driver.take().into_iter().for_each(Waker::wake);
    }

    pub fn wake(&self) {
        self.set_driver(None).into_iter().for_each(Waker::wake);
    }

    /// The next slot, and the one after it.
    fn pop(&self) -> Option<(usize, Option<usize>)> {
        let (slots, _) = &mut *lock(&self.0);
        Some((slots.pop_front()?, slots.front().copied()))
    }

    fn set_driver(&self, driver: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut lock(&self.0).1, driver)
    }

    fn is_empty(&self) -> bool {
        lock(&self.0).0.is_empty()
    }
}

impl Future for Driver {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<()> {
        let Self { core, alarm } = &mut *self;
        let mut core = lock(core);
        core.agenda.set_driver(None);
        // Reading comes first, since a packet may make a timer needless.
        let mut has_more = core.receive(cx);
        core.fire_timers(if has_more { UNREAD_GRACE } else { Duration::ZERO });
        let is_writable = core.send(cx).is_ready();
        if let Some(due) = core.timers.next() {
            if alarm.deadline() != due.into() {
                alarm.as_mut().reset(due.into());
            }
            has_more |= alarm.as_mut().poll(cx).is_ready();
        }
        core.agenda.set_driver(Some(cx.waker().clone()));
        if has_more || (is_writable && !core.agenda.is_empty()) {
            cx.waker().wake_by_ref();
        }
        if core.has_handles || *core.open.borrow() > 0 { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// The runtime has stopped, and nobody may wait for ever.
impl Drop for Driver {
    fn drop(&mut self) {
        let mut core = lock(&self.core);
        core.connections().for_each(|shared| shared.lock().end(ConnectionError::LocallyClosed));
        core.dials = None;
        core.open.send_replace(0);
    }
}

impl Core {
    pub fn new(protocol: quinn_proto::Endpoint, socket: Socket) -> Self {
        let (agenda, connections, timers, datagrams, packet) = Default::default();
        let (dials, has_handles, open) = (None, true, watch::Sender::new(0));
        Self {
            protocol,
            socket,
            agenda,
            dials,
            has_handles,
            open,
            connections,
            timers,
            timers_served_at: Instant::now(),
            catch_up_until: None,
            datagrams,
            packet,
        }
    }

    pub fn add(
        &mut self,
        (ConnectionHandle(slot), new): (ConnectionHandle, quinn_proto::Connection),
    ) -> Connection {
        let connection = Connection::new(new, slot, self.agenda.clone());
        self.connections.resize(self.connections.len().max(slot + 1), None);
        self.connections[slot] = Some(connection.shared().clone());
        self.open.send_modify(|open| *open += 1);
        connection
    }

    pub fn connections(&self) -> impl Iterator<Item = &Arc<Shared>> {
        self.connections.iter().flatten()
    }

    pub fn refuse(&mut self, dial: Incoming) {
        let mut packet = Vec::new();
        self.socket.send_now(&self.protocol.refuse(dial, &mut packet), &packet);
    }

    fn connection(&self, slot: usize) -> Option<&Arc<Shared>> {
        self.connections.get(slot)?.as_ref()
    }

    /// Returns whether the socket may have more.
    fn receive(&mut self, cx: &mut Context) -> bool {
        let start = Instant::now();
        for _ in 0..READS_PER_TURN {
            let Poll::Ready(has_more) = self.socket.poll_receive(cx, &mut self.datagrams) else {
                return false;
            };
            self.hand_out();
            if !has_more {
                // This asks to be woken by the next.
                return self.socket.poll_readable(cx).is_ready();
            }
            if start.elapsed() > READING_TIME_PER_TURN {
                break;
            }
        }
        true
    }

    fn hand_out(&mut self) {
        let (now, mut datagrams) = (Instant::now(), std::mem::take(&mut self.datagrams));
        let mut events = Vec::with_capacity(datagrams.len());
        for (RecvMeta { addr, dst_ip, ecn, .. }, datagram) in datagrams.drain(..) {
            let ecn = ecn.and_then(|ecn| EcnCodepoint::from_bits(ecn as u8));
            self.packet.clear();
            let handle = || self.protocol.handle(now, addr, dst_ip, ecn, datagram, &mut self.packet);
            match catch_unwind(AssertUnwindSafe(handle)).unwrap_or(None) {
                Some(DatagramEvent::ConnectionEvent(handle, event)) => events.push((handle.0, event)),
                Some(DatagramEvent::NewConnection(dial)) => match &self.dials {
                    Some(dials) => dials.send(dial).unwrap_or_else(|unwanted| self.refuse(unwanted.0)),
                    None => self.refuse(dial),
                },
                Some(DatagramEvent::Response(transmit)) => self.socket.send_now(&transmit, &self.packet),
                None => {}
            }
        }
        self.datagrams = datagrams;
        let mut events = events.into_iter().peekable();
        while let Some((slot, event)) = events.next() {
            let next = events.peek().map(|(next, _)| *next).filter(|next| *next != slot);
            next.and_then(|next| self.connection(next)).inspect(|shared| shared.prefetch());
            self.work_on(slot, |_, state| {
                state.protocol.handle_event(event);
                acknowledge_at_once(state, now);
                state.wake_waiters();
                state.schedule();
            });
        }
    }

    /// After this thread has stood still, peers seem silent whose packets lie unread. The wait for those is
    /// bounded, so that a flood cannot stop the timers.
    fn must_catch_up(&mut self, now: Instant) -> bool {
        now - self.timers_served_at > UNREAD_GRACE
            && self.timers.next().is_some_and(|due| due <= now)
            && self.socket.has_unread()
            && now < *self.catch_up_until.get_or_insert(now + UNREAD_GRACE)
    }

    fn fire_timers(&mut self, grace: Duration) {
        let now = Instant::now();
        if self.must_catch_up(now) {
            return;
        }
        (self.timers_served_at, self.catch_up_until) = (now, None);
        for _ in 0..CONNECTIONS_PER_TURN {
            let Some(slot) = self.timers.pop_due(now - grace) else { return };
            self.work_on(slot, |_, state| {
                state.protocol.handle_timeout(now);
                // As for a packet: the socket may be full, and its turn to send far off.
                state.wake_waiters();
                state.schedule();
            });
        }
    }

    /// Pending while the socket takes no more.
    fn send(&mut self, cx: &mut Context) -> Poll<()> {
        for _ in 0..CONNECTIONS_PER_TURN {
            if self.socket.has_full_batch() {
                std::task::ready!(self.socket.poll_flush(cx));
            }
            let Some((slot, next)) = self.agenda.pop() else { break };
            next.and_then(|next| self.connection(next)).inspect(|shared| shared.prefetch());
            self.work_on(slot, |core, state| core.drive(slot, state));
        }
        self.socket.poll_flush(cx)
    }

    /// Whatever a peer makes the protocol do, it costs only that peer's connection.
    fn work_on(&mut self, slot: usize, work: impl FnOnce(&mut Self, &mut State)) {
        let Some(shared) = self.connection(slot).cloned() else { return };
        let mut state = shared.lock();
        if catch_unwind(AssertUnwindSafe(|| work(self, &mut state))).is_err() {
            self.protocol.handle_event(ConnectionHandle(slot), EndpointEvent::drained());
            self.remove(slot, &mut state);
        }
    }

    fn remove(&mut self, slot: usize, state: &mut State) {
        state.end(ConnectionError::LocallyClosed);
        self.timers.set(slot, None);
        self.connections[slot] = None;
        self.open.send_modify(|open| *open -= 1);
    }

    fn drive(&mut self, slot: usize, state: &mut State) {
        let now = Instant::now();
        state.is_on_agenda = false;
        let mut is_gone = self.settle_with_endpoint(slot, state);
        for written in 1..=WRITES_PER_CONNECTION {
            self.packet.clear();
            let segments = self.socket.max_segments();
            let Some(transmit) = state.protocol.poll_transmit(now, segments, &mut self.packet) else { break };
            self.socket.queue(transmit, &self.packet);
            if written == WRITES_PER_CONNECTION {
                state.schedule();
            }
        }
        is_gone = is_gone || self.settle_with_endpoint(slot, state);
        state.wake_waiters();
        if is_gone { self.remove(slot, state) } else { self.timers.set(slot, state.protocol.poll_timeout()) }
    }

    /// Returns whether the endpoint has let go of the connection.
    fn settle_with_endpoint(&mut self, slot: usize, state: &mut State) -> bool {
        while let Some(event) = state.protocol.poll_endpoint_events() {
            let is_last = event.is_drained();
            if let Some(answer) = self.protocol.handle_event(ConnectionHandle(slot), event) {
                state.protocol.handle_event(answer);
                state.schedule();
            }
            if is_last {
                return true;
            }
        }
        false
    }
}

/// QUIC holds an acknowledgement back so that it can travel with an answer. A parent seldom has one, and by the
/// time the delay is over the connection has left the CPU's cache. So if that timer is the next, it fires now.
fn acknowledge_at_once(state: &mut State, received_at: Instant) {
    let due = received_at + MAX_ACK_DELAY;
    if state.protocol.side().is_server() && state.protocol.poll_timeout() == Some(due) {
        state.protocol.handle_timeout(due);
    }
}
