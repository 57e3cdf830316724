//! A UDP forwarder on loopback, which counts what crosses it and can delay, lose and throttle it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::UdpSocket;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

const MAX_DATAGRAM_BYTES: usize = 1 << 16;
/// In each direction. Beyond it, datagrams are lost.
const MAX_DATAGRAMS_IN_FLIGHT: usize = 1 << 16;
/// Room for a burst while the forwarder waits for a core.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
/// Of IPv4 and UDP.
const HEADER_BYTES: u64 = 28;

/// It forwards until it is dropped.
pub struct Line {
    /// What to dial in place of the destination.
    pub address: SocketAddr,
    model: Shared,
    _stop: oneshot::Sender<()>,
}

/// The same in each direction.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub round_trip: Duration,
    /// The share of datagrams that are lost at random.
    pub loss: f64,
    /// Datagrams queue for it. One that would wait longer than a round trip is dropped.
    pub megabits_per_second: Option<NonZeroU64>,
}

/// What has entered the line, in both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub payload_bytes: u64,
    pub datagrams: u64,
    /// The datagrams that found the queue full.
    pub overflows: u64,
}

/// Decides each datagram's fate.
struct Model {
    conditions: Conditions,
    traffic: Traffic,
    /// By [`Direction`]: its own dice, and when its queue will be empty.
    directions: [(Rng, Instant); 2],
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Model>>);

#[derive(Clone, Copy)]
enum Direction {
    Out,
    Back,
}

/// One direction, for one sender.
struct Lane {
    model: Shared,
    direction: Direction,
    in_flight: mpsc::Sender<(Instant, Vec<u8>)>,
}

impl Line {
    pub fn to(destination: SocketAddr) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entrance = runtime.block_on(bind())?;
        let (address, model) = (entrance.local_addr()?, Shared(Arc::new(Model::new(Instant::now()).into())));
        let (forwarding, (stop, stopped)) =
            (forward(entrance, destination, model.clone()), oneshot::channel());
        std::thread::Builder::new().name("line".into()).spawn(move || {
            runtime.spawn(async move {
                if let Err(error) = forwarding.await {
                    eprintln!("error: the forwarder to {destination} stopped: {error}");
                }
            });
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { address, model, _stop: stop })
    }

    /// The UDP payloads so far, in both directions.
    pub fn bytes(&self) -> u64 {
        self.traffic().payload_bytes
    }

    pub fn traffic(&self) -> Traffic {
        self.model.lock().traffic
    }

    /// Half is added in each direction.
    pub fn set_round_trip(&self, time: Duration) {
        self.model.lock().conditions.round_trip = time;
    }

    pub fn set_conditions(&self, conditions: Conditions) {
        self.model.lock().conditions = conditions;
    }
}

impl Traffic {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            payload_bytes: self.payload_bytes - earlier.payload_bytes,
            datagrams: self.datagrams - earlier.datagrams,
            overflows: self.overflows - earlier.overflows,
        }
    }

    pub fn bytes_with_headers(self) -> u64 {
        self.payload_bytes + self.datagrams * HEADER_BYTES
    }
}

impl Model {
    fn new(now: Instant) -> Self {
        let directions = [1, 2].map(|seed| (Rng::with_seed(seed), now));
        Self { conditions: Conditions::default(), traffic: Traffic::default(), directions }
    }

    /// When the datagram arrives, if it does.
    fn admit(&mut self, now: Instant, direction: Direction, bytes: u64) -> Option<Instant> {
        let Conditions { round_trip, loss, megabits_per_second } = self.conditions;
        let (random, idle_at) = &mut self.directions[direction as usize];
        self.traffic.payload_bytes += bytes;
        self.traffic.datagrams += 1;
        let mut sent = now;
        if let Some(rate) = megabits_per_second {
            if *idle_at > now + round_trip {
                self.traffic.overflows += 1;
                return None;
            }
            sent = now.max(*idle_at) + Duration::from_nanos((bytes + HEADER_BYTES) * 8000 / rate);
            *idle_at = sent;
        }
        (random.f64() >= loss).then_some(sent + round_trip / 2)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Model> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn forward(entrance: Arc<UdpSocket>, destination: SocketAddr, model: Shared) -> Result<()> {
    let (mut lanes, mut buffer) = (HashMap::new(), vec![0; MAX_DATAGRAM_BYTES]);
    loop {
        let (length, sender) = entrance.recv_from(&mut buffer).await?;
        let lane = match lanes.entry(sender) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // A socket for each sender, so that the destination's answers find their way back.
                let exit = bind().await?;
                let back = Lane::open(entrance.clone(), sender, &model, Direction::Back);
                tokio::spawn(back.carry_all(exit.clone()));
                new.insert(Lane::open(exit, destination, &model, Direction::Out))
            }
        };
        lane.carry(&buffer[..length]);
    }
}

impl Lane {
    fn open(socket: Arc<UdpSocket>, end: SocketAddr, model: &Shared, direction: Direction) -> Self {
        let (in_flight, mut arrivals) = mpsc::channel::<(Instant, Vec<u8>)>(MAX_DATAGRAMS_IN_FLIGHT);
        tokio::spawn(async move {
            while let Some((due, datagram)) = arrivals.recv().await {
                // The timer rounds up to a millisecond, which a line with no delay must not add.
                if due > Instant::now() {
                    tokio::time::sleep_until(due).await;
                }
                let _ = socket.send_to(&datagram, end).await;
            }
        });
        Self { model: model.clone(), direction, in_flight }
    }

    async fn carry_all(self, from: Arc<UdpSocket>) {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        while let Ok(length) = from.recv(&mut buffer).await {
            self.carry(&buffer[..length]);
        }
    }

    fn carry(&self, datagram: &[u8]) {
        if let Some(due) = self.model.lock().admit(Instant::now(), self.direction, datagram.len() as u64) {
            let _ = self.in_flight.try_send((due, datagram.to_vec()));
        }
    }
}

async fn bind() -> Result<Arc<UdpSocket>> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    setsockopt(&socket, sockopt::RcvBuf, &SOCKET_BUFFER_BYTES)?;
    Ok(Arc::new(socket))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_directions_are_carried_and_counted() {
        let [near, far] = [(); 2].map(|()| std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        let receive = |socket: &std::net::UdpSocket| {
            let mut buffer = [0; 16];
            socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            let (length, sender) = socket.recv_from(&mut buffer).unwrap();
            (buffer[..length].to_vec(), sender)
        };
        let line = Line::to(far.local_addr().unwrap()).unwrap();
        near.send_to(b"ask", line.address).unwrap();
        let (question, exit) = receive(&far);
        far.send_to(b"answer", exit).unwrap();
        assert_eq!(receive(&near), (b"answer".to_vec(), line.address));
        assert_eq!((question, line.bytes()), (b"ask".to_vec(), 9));
        assert_eq!(line.traffic().bytes_with_headers(), 9 + 2 * HEADER_BYTES);
    }

    #[test]
    fn a_queue_holds_one_round_trip_in_each_direction() {
        let (now, ms) = (Instant::now(), Duration::from_millis);
        let mut model = Model::new(now);
        model.conditions =
            Conditions { round_trip: ms(2), loss: 0.0, megabits_per_second: NonZeroU64::new(8) };
        let mut send = |direction| model.admit(now, direction, 1000 - HEADER_BYTES).map(|due| due - now);
        assert_eq!([Direction::Out; 4].map(&mut send), [Some(ms(2)), Some(ms(3)), Some(ms(4)), None]);
        assert_eq!(send(Direction::Back), Some(ms(2)));
        assert_eq!((model.traffic.datagrams, model.traffic.overflows), (5, 1));
    }

    #[test]
    fn losses_have_their_rate_and_repeat() {
        let losses = || {
            let now = Instant::now();
            let mut model = Model::new(now);
            model.conditions.loss = 0.01;
            (0..100_000).filter(|_| model.admit(now, Direction::Out, 1).is_none()).collect::<Vec<_>>()
        };
        assert!((900..1100).contains(&losses().len()));
        assert_eq!(losses(), losses());
    }
}
