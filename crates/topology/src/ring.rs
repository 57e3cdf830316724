//! Spreads a site's minions over its relays, so that adding or losing a relay moves only its own share.

use std::hash::{Hash, Hasher};

use brine_proto::NodeId;
use hashring::HashRing;

/// Keeps the busiest of 20 relays within about 15% of the mean.
const POINTS_PER_RELAY: u16 = 256;

/// The indexes of all `relays`, in the order this minion tries them. The order they are listed in is of no
/// account.
pub fn preference(minion: &NodeId, relays: &[NodeId]) -> Vec<usize> {
    if relays.len() == 1 {
        return vec![0];
    }
    let mut points = vec![Point { id: minion, number: POINTS_PER_RELAY, relay: None }];
    for (index, id) in relays.iter().enumerate() {
        points.extend((0..POINTS_PER_RELAY).map(|number| Point { id, number, relay: Some(index) }));
    }
    let mut ring = HashRing::new();
    ring.batch_add(points);

    // One walk round the ring from the minion's own point. `get_with_replicas` may name a relay twice.
    let mut owners: Vec<_> = ring.into_iter().map(|point| point.relay).collect();
    let start = owners.iter().position(Option::is_none).expect("the minion is on the ring");
    owners.rotate_left(start);
    let mut seen = vec![false; relays.len()];
    owners.into_iter().flatten().filter(|&index| !std::mem::replace(&mut seen[index], true)).collect()
}

struct Point<'a> {
    id: &'a NodeId,
    number: u16,
    relay: Option<usize>,
}

/// Writes explicit bytes: those of a derived `Hash` may differ between platforms and compilers.
impl Hash for Point<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.number.to_be_bytes());
        state.write(self.id.as_str().as_bytes());
    }
}
