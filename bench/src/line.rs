//! A UDP forwarder on loopback, which counts what crosses it and can delay it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::UdpSocket;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

const MAX_DATAGRAM_BYTES: usize = 1 << 16;
/// In each direction. Beyond it, datagrams are lost.
const MAX_DATAGRAMS_IN_FLIGHT: usize = 1 << 16;
/// Room for a burst while the forwarder waits for a core.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// It forwards until it is dropped.
pub struct Line {
    /// What to dial in place of the destination.
    pub address: SocketAddr,
    gauges: Arc<Gauges>,
    _stop: oneshot::Sender<()>,
}

#[derive(Default)]
struct Gauges {
    bytes: AtomicU64,
    one_way_micros: AtomicU64,
}

/// One direction, for one sender.
struct Lane {
    gauges: Arc<Gauges>,
    in_flight: mpsc::Sender<(Instant, Vec<u8>)>,
}

impl Line {
    pub fn to(destination: SocketAddr) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entrance = runtime.block_on(bind())?;
        let (address, gauges) = (entrance.local_addr()?, Arc::<Gauges>::default());
        let (forwarding, (stop, stopped)) =
            (forward(entrance, destination, gauges.clone()), oneshot::channel());
        std::thread::Builder::new().name("line".into()).spawn(move || {
            runtime.spawn(async move {
                if let Err(error) = forwarding.await {
                    eprintln!("error: the forwarder to {destination} stopped: {error}");
                }
            });
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { address, gauges, _stop: stop })
    }

    /// The UDP payloads so far, in both directions.
    pub fn bytes(&self) -> u64 {
        self.gauges.bytes.load(Relaxed)
    }

    /// Half is added in each direction.
    pub fn set_round_trip(&self, time: Duration) {
        self.gauges.one_way_micros.store((time / 2).as_micros() as u64, Relaxed);
    }
}

async fn forward(entrance: Arc<UdpSocket>, destination: SocketAddr, gauges: Arc<Gauges>) -> Result<()> {
    let (mut lanes, mut buffer) = (HashMap::new(), vec![0; MAX_DATAGRAM_BYTES]);
    loop {
        let (length, sender) = entrance.recv_from(&mut buffer).await?;
        let lane = match lanes.entry(sender) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // A socket for each sender, so that the destination's answers find their way back.
                let exit = bind().await?;
                tokio::spawn(Lane::open(entrance.clone(), sender, &gauges).carry_all(exit.clone()));
                new.insert(Lane::open(exit, destination, &gauges))
            }
        };
        lane.carry(&buffer[..length]);
    }
}

impl Lane {
    fn open(socket: Arc<UdpSocket>, end: SocketAddr, gauges: &Arc<Gauges>) -> Self {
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
        Self { gauges: gauges.clone(), in_flight }
    }

    async fn carry_all(self, from: Arc<UdpSocket>) {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        while let Ok(length) = from.recv(&mut buffer).await {
            self.carry(&buffer[..length]);
        }
    }

    fn carry(&self, datagram: &[u8]) {
        self.gauges.bytes.fetch_add(datagram.len() as u64, Relaxed);
        let due = Instant::now() + Duration::from_micros(self.gauges.one_way_micros.load(Relaxed));
        let _ = self.in_flight.try_send((due, datagram.to_vec()));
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
    }
}
