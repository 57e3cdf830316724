//! Room for connections that have yet to say anything, shared so that no one host can take it all.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_HANDSHAKES: usize = 1024;
const MAX_HANDSHAKES_PER_ADDRESS: usize = 512;
/// Above this many, a dialler must first show that it receives at its address, so forged ones cost nothing.
const MAX_UNPROVEN_HANDSHAKES: usize = 128;
/// Strangers whose handshake is done wait apart, or they could keep out a minion at the same address.
const MAX_SILENT_STRANGERS: usize = 1024;

pub(crate) struct Places {
    handshakes: Arc<Semaphore>,
    by_address: HashMap<IpAddr, Arc<Semaphore>>,
    lobby: Arc<Semaphore>,
}

/// Dropping it frees the place.
pub(crate) struct Place {
    permits: Vec<OwnedSemaphorePermit>,
    lobby: Arc<Semaphore>,
}

impl Places {
    pub fn new() -> Self {
        let [handshakes, lobby] = [MAX_HANDSHAKES, MAX_SILENT_STRANGERS].map(Semaphore::new).map(Arc::new);
        Self { handshakes, by_address: HashMap::new(), lobby }
    }

    pub fn is_busy(&self) -> bool {
        MAX_HANDSHAKES - self.handshakes.available_permits() > MAX_UNPROVEN_HANDSHAKES
    }

    pub fn take(&mut self, address: IpAddr) -> Option<Place> {
        let of_all = self.handshakes.clone().try_acquire_owned().ok()?;
        if self.by_address.len() >= 2 * MAX_HANDSHAKES {
            self.by_address.retain(|_, places| places.available_permits() < MAX_HANDSHAKES_PER_ADDRESS);
        }
        let new = || Arc::new(Semaphore::new(MAX_HANDSHAKES_PER_ADDRESS));
        let of_address =
            self.by_address.entry(address).or_insert_with(new).clone().try_acquire_owned().ok()?;
        Some(Place { permits: vec![of_all, of_address], lobby: self.lobby.clone() })
    }
}

impl Place {
    /// Returns whether there was room.
    pub fn move_to_lobby(&mut self) -> bool {
        self.permits = self.lobby.clone().try_acquire_owned().into_iter().collect();
        !self.permits.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn host(number: u32) -> IpAddr {
        Ipv4Addr::from(number).into()
    }

    #[test]
    fn one_host_leaves_room_for_others() {
        let mut places = Places::new();
        let hogged: Vec<_> = std::iter::from_fn(|| places.take(host(0))).collect();
        assert_eq!(hogged.len(), MAX_HANDSHAKES_PER_ADDRESS);
        assert!(places.is_busy());
        assert!((1..10_000).all(|number| places.take(host(number)).is_some()));
        assert!(places.by_address.len() <= 2 * MAX_HANDSHAKES);
        assert!(places.take(host(0)).is_none());
        let others: Vec<_> = (1..).map_while(|number| places.take(host(number))).collect();
        assert_eq!(hogged.len() + others.len(), MAX_HANDSHAKES);
    }

    #[test]
    fn silent_strangers_take_no_place_of_a_handshake() {
        let mut places = Places::new();
        let seat = || places.take(host(0)).and_then(|mut place| place.move_to_lobby().then_some(place));
        let seated: Vec<_> = std::iter::from_fn(seat).collect();
        assert_eq!(seated.len(), MAX_SILENT_STRANGERS);
        assert!(!places.is_busy());
        assert!(places.take(host(0)).is_some());
    }
}
