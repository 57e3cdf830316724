//! Which subscriber is which minion. No I/O.
//!
//! A subscriber never says who it is. It is *named* when a minion answers the probe that it alone was sent.
//! Until then, a minion that has just started is taken to be any nameless subscriber at its address.
//! A syndic never is, since its jobs have targets that another minion could match.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use brine_proto::NodeId;

/// Random, so that only the subscriber can answer its probe.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct SubscriberId(pub u64);

#[derive(Default)]
pub(crate) struct Audience {
    subscribers: HashMap<SubscriberId, (IpAddr, Vec<NodeId>)>,
    /// The minions that are present.
    seats: HashMap<NodeId, Seat>,
    nameless: HashMap<IpAddr, Nameless>,
}

#[derive(Default)]
struct Seat {
    /// Oldest first. Only the newest gets jobs: the others are dead, or clones.
    named: Vec<SubscriberId>,
    started_at: Option<IpAddr>,
}

#[derive(Default)]
struct Nameless {
    subscribers: BTreeSet<SubscriberId>,
    /// The minions that may be among them.
    started: BTreeSet<NodeId>,
}

/// The minions whose presence changed.
#[derive(Debug, Default, Eq, PartialEq)]
#[must_use]
pub(crate) struct Changes {
    pub arrived: Option<NodeId>,
    pub left: Vec<NodeId>,
}

impl Audience {
    pub fn subscribed(&mut self, subscriber: SubscriberId, address: IpAddr) {
        self.subscribers.insert(subscriber, (address, Vec::new()));
        self.nameless.entry(address).or_default().subscribers.insert(subscriber);
    }

    pub fn unsubscribed(&mut self, subscriber: SubscriberId) -> Changes {
        let Some((address, names)) = self.subscribers.remove(&subscriber) else { return Changes::default() };
        let mut left = self.no_longer_nameless(subscriber, address);
        for id in names {
            self.forget_start(&id);
            self.seats.entry(id.clone()).or_default().named.retain(|it| *it != subscriber);
            left.extend(self.vacate_if_empty(id));
        }
        Changes { arrived: None, left }
    }

    pub fn named(&mut self, subscriber: SubscriberId, id: &NodeId) -> Changes {
        let Some((address, names)) = self.subscribers.get_mut(&subscriber).filter(|it| !it.1.contains(id))
        else {
            return Changes::default();
        };
        names.push(id.clone());
        let (address, arrived) = (*address, (!self.seats.contains_key(id)).then(|| id.clone()));
        self.forget_start(id);
        self.seats.entry(id.clone()).or_default().named.push(subscriber);
        Changes { arrived, left: self.no_longer_nameless(subscriber, address) }
    }

    pub fn started(&mut self, id: &NodeId, address: IpAddr) -> Changes {
        if !self.nameless.contains_key(&address) {
            return Changes::default();
        }
        let arrived = (!self.seats.contains_key(id)).then(|| id.clone());
        self.forget_start(id);
        self.seats.entry(id.clone()).or_default().started_at = Some(address);
        self.nameless.entry(address).or_default().started.insert(id.clone());
        Changes { arrived, left: Vec::new() }
    }

    /// Returns the subscribers that were the minion's alone.
    pub fn remove(&mut self, id: &NodeId) -> Vec<SubscriberId> {
        self.forget_start(id);
        let mut named = self.seats.remove(id).unwrap_or_default().named;
        named.retain(|subscriber| {
            self.subscribers.get_mut(subscriber).is_some_and(|(_, names)| {
                names.retain(|it| it != id);
                names.is_empty()
            })
        });
        named
    }

    pub fn is_named(&self, subscriber: SubscriberId) -> bool {
        self.subscribers.get(&subscriber).is_some_and(|(_, names)| !names.is_empty())
    }

    /// The subscribers that an absent member at this address may be.
    pub fn candidates_for(&self, id: &NodeId, address: IpAddr) -> impl Iterator<Item = &SubscriberId> {
        self.nameless
            .get(&address)
            .filter(|_| !self.seats.contains_key(id))
            .into_iter()
            .flat_map(|it| &it.subscribers)
    }

    pub fn present(&self) -> usize {
        self.seats.len()
    }

    /// Where to send a job for these minions.
    pub fn of<'a>(&self, ids: impl IntoIterator<Item = &'a NodeId>) -> BTreeSet<SubscriberId> {
        let (mut subscribers, mut addresses) = (BTreeSet::new(), BTreeSet::new());
        for seat in ids.into_iter().filter_map(|id| self.seats.get(id)) {
            subscribers.extend(seat.named.last());
            addresses.extend(seat.started_at);
        }
        subscribers
            .extend(addresses.iter().filter_map(|it| self.nameless.get(it)).flat_map(|it| &it.subscribers));
        subscribers
    }

    fn no_longer_nameless(&mut self, subscriber: SubscriberId, address: IpAddr) -> Vec<NodeId> {
        let was_last = |it: &mut Nameless| it.subscribers.remove(&subscriber) && it.subscribers.is_empty();
        if !self.nameless.get_mut(&address).is_some_and(was_last) {
            return Vec::new();
        }
        let started = self.nameless.remove(&address).unwrap_or_default().started;
        started.iter().for_each(|id| self.forget_start(id));
        started.into_iter().filter_map(|id| self.vacate_if_empty(id)).collect()
    }

    fn forget_start(&mut self, id: &NodeId) {
        let address = self.seats.get_mut(id).and_then(|seat| seat.started_at.take());
        if let Some(nameless) = address.and_then(|address| self.nameless.get_mut(&address)) {
            nameless.started.remove(id);
        }
    }

    fn vacate_if_empty(&mut self, id: NodeId) -> Option<NodeId> {
        let is_empty = self.seats.get(&id)?.named.is_empty();
        is_empty.then(|| self.seats.remove(&id)).map(|_| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minion_is_reported_present_exactly_while_a_job_has_somewhere_to_go() {
        let ids: Vec<NodeId> = ["a", "b", "c"].map(|id| id.parse().unwrap()).into();
        for seed in 0..300 {
            let (mut random, mut audience) = (fastrand::Rng::with_seed(seed), Audience::default());
            let (mut present, mut live) = (BTreeSet::new(), BTreeSet::new());
            for step in 0..200 {
                let (id, address) = (&ids[random.usize(..3)], IpAddr::from([10, 0, 0, random.u8(..2)]));
                let subscriber = random.choice(live.iter().copied()).unwrap_or(SubscriberId(999));
                let changes = match random.u8(..9) {
                    0 | 1 => {
                        live.insert(SubscriberId(step));
                        audience.subscribed(SubscriberId(step), address);
                        Changes::default()
                    }
                    2 | 3 => {
                        live.remove(&subscriber);
                        audience.unsubscribed(subscriber)
                    }
                    4 | 5 => audience.named(subscriber, id),
                    6 | 7 => audience.started(id, address),
                    _ => {
                        audience.remove(id);
                        Changes { arrived: None, left: present.get(id).cloned().into_iter().collect() }
                    }
                };
                assert!(changes.arrived.into_iter().all(|id| present.insert(id)), "seed {seed}");
                assert!(changes.left.iter().all(|id| present.remove(id)), "seed {seed}");
                for id in &ids {
                    assert_eq!(present.contains(id), !audience.of([id]).is_empty(), "seed {seed}");
                    assert!(audience.of([id]).is_subset(&live), "seed {seed}");
                }
            }
        }
    }
}
