//! Events at a relay: one log on disk, which listeners, the reactor, parents and siblings each follow.
//!
//! - A sender keeps an event until it is *settled*: a master has it. Until then it sends it to each new relay.
//! - An event may so come by several ways. Its serial makes it news only once.
//! - The log is pruned up to the slowest of those who follow it.

mod intake;
mod listeners;
mod onward;
mod own;
mod reacting;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use brine_proto::event::{Event, Kind, Logged, Marks};
use brine_proto::wire::Down;
use brine_proto::{Moment, NodeId};
use brine_relay::{Below, LinkId, Source, marks};
use brine_store::{Change, EventChange, EventLog, Page};

use self::intake::Sender;
use self::listeners::Listener;
pub(super) use self::onward::Shipping;
use self::own::Presence;
pub use self::own::public_pem;
use self::reacting::Reacting;
use super::Hub;

/// The log may take this part of `max_cache_bytes`.
const QUOTA_DIVISOR: u64 = 4;

pub(super) struct Events {
    /// Positions in the log: what is void, what is on disk, and what has been sent there.
    pruned: u64,
    stored: u64,
    end: u64,
    /// By parent or sibling.
    settled: BTreeMap<NodeId, u64>,
    marks: HashMap<NodeId, Marks>,
    /// Of the events that this process numbers.
    series: u64,
    unwritten: Unwritten,
    senders: HashMap<LinkId, Sender>,
    listeners: Vec<Listener>,
    reacting: Reacting,
    presence: Presence,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// From below, or from this relay.
    Direct,
    /// `is_claimed`: the site has reacted to it, as while this relay was away.
    Sibling { is_claimed: bool },
}

type Sequel = Box<dyn FnOnce(&mut Hub) + Send>;

/// What has gathered for the next commit.
#[derive(Default)]
struct Unwritten {
    entries: Vec<Logged>,
    marked: BTreeSet<NodeId>,
    /// For the listeners.
    news: Vec<Event>,
    exported: Vec<Event>,
    sequels: Vec<Sequel>,
}

impl Events {
    pub fn new(log: EventLog) -> Self {
        Self {
            pruned: log.pruned,
            stored: log.end,
            end: log.end,
            settled: log.settled.into_iter().collect(),
            marks: log.marks.into_iter().collect(),
            series: fastrand::u64(..),
            unwritten: Unwritten::default(),
            senders: HashMap::new(),
            listeners: Vec::new(),
            reacting: Reacting::new(log.reactor),
            presence: Presence::default(),
        }
    }
}

impl Hub {
    /// Takes an event that has passed its checks. What a sibling sent goes no further.
    fn take_event(&mut self, event: Event, way: Way) {
        let (id, serial) = (&event.origin.id, event.fired.serial);
        let has_followers = self.office.is_none() || self.has_siblings();
        let marks = self.events.marks.entry(id.clone()).or_default();
        let is_news = marks::mark(&mut marks.heard, serial);
        let goes_on = has_followers && way == Way::Direct && marks::mark(&mut marks.passed_on, serial);
        if !is_news && !goes_on {
            return;
        }
        self.events.unwritten.marked.insert(id.clone());
        if is_news && event.fired.kind == Kind::Return {
            self.record_own_return(&event);
        }
        if is_news && self.events.listeners.iter().any(|listener| listener.wants(&event.fired.tag)) {
            self.events.unwritten.news.push(event.clone());
        }
        if is_news && self.exporting.takes_event(&event.fired.tag) {
            self.events.unwritten.exported.push(event.clone());
        }
        let is_news = is_news && way != Way::Sibling { is_claimed: true };
        if goes_on || (is_news && self.events.reacting.rules.cover(&event.fired.tag)) {
            self.events.unwritten.entries.push(Logged { event, is_news, goes_on });
        }
    }

    /// Runs `sequel` once the events so far are on disk, and never if they cannot be.
    fn when_stored(&mut self, sequel: impl FnOnce(&mut Hub) + Send + 'static) {
        self.events.unwritten.sequels.push(Box::new(sequel));
    }

    pub(super) fn write_events(&mut self) {
        if self.events.unwritten.marked.is_empty() && self.events.unwritten.sequels.is_empty() {
            return;
        }
        let Unwritten { entries, marked, news, exported, sequels } =
            std::mem::take(&mut self.events.unwritten);
        let marks = marked.into_iter().filter_map(|id| Some((self.events.marks.get(&id)?.clone(), id)));
        let mut changes: Vec<_> = marks.map(|(marks, id)| EventChange::Marks(id, marks)).collect();
        if !entries.is_empty() {
            let page = Page::new(self.events.end, entries);
            self.events.end = page.end;
            changes.push(EventChange::Logged(page));
        }
        let end = self.events.end;
        let changes =
            changes.into_iter().map(Change::Events).chain(self.exporting.queue_events(&exported)).collect();
        self.commit_intake(changes, move |hub| {
            hub.events.stored = end;
            news.iter().for_each(|event| hub.tell_listeners(event));
            sequels.into_iter().for_each(|sequel| sequel(hub));
            hub.ship_events_everywhere();
            hub.events.reacting.wake();
        });
    }

    pub(super) fn tend_events(&mut self, now: Moment) {
        self.events.listeners.retain(Listener::is_there);
        self.events.senders.retain(|link, sender| self.children.contains_key(link) && !sender.is_idle(now));
        self.follow_first_relay();
        self.settle_senders();
        self.retry_shipping(now);
        self.report_presence(now);
        self.prune_events();
    }

    pub(super) fn forget_events_of(&mut self, id: &NodeId) {
        if self.events.marks.remove(id).is_some() {
            self.unhurried.push(Change::Events(EventChange::Forget(id.clone())));
        }
    }

    pub(super) fn unsettled_event_bytes(&self) -> u64 {
        self.events.stored.saturating_sub(self.settled_above().max(self.events.pruned))
    }

    /// How far the log is safe with a master.
    fn settled_above(&self) -> u64 {
        if self.office.is_some() {
            return self.events.stored;
        }
        let siblings = self.relays_of(&self.credentials.identity.site);
        let of_parents = self.events.settled.iter().filter(|(id, _)| siblings.iter().all(|it| it.0 != **id));
        of_parents.map(|(_, position)| *position).max().unwrap_or(0)
    }

    /// Tells those below what they may drop. A sibling learns what it need never react to.
    fn settle_senders(&mut self) {
        let above = self.settled_above();
        let here = if self.is_first_relay() { self.events.reacting.claimed } else { self.events.stored };
        let mut answers = Vec::new();
        for (link, sender) in &mut self.events.senders {
            let is_sibling = self.relay.child(*link).is_some_and(|it| matches!(it.kind, Below::Sibling(_)));
            answers
                .extend(sender.settle(if is_sibling { here } else { above }).map(|through| (*link, through)));
        }
        answers.into_iter().for_each(|(link, through)| self.send_down(link, Down::EventsSettled(through)));
    }

    fn has_siblings(&self) -> bool {
        let site = self.config().topology.as_ref().and_then(|it| it.site(&self.credentials.identity.site));
        site.is_some_and(|site| site.relays.len() > 1)
    }

    fn is_event_log_full(&self) -> bool {
        self.events.end - self.events.pruned > self.config().max_cache_bytes / QUOTA_DIVISOR
    }

    fn prune_events(&mut self) {
        let place_of = |id: &NodeId| self.events.settled.get(id).copied().unwrap_or(0);
        let site = &self.credentials.identity.site;
        let first_parent = site.parent().and_then(|parent| self.relays_of(&parent).into_iter().next());
        let needed = self.settled_above().min(self.events.reacting.claimed);
        let needed = first_parent.map_or(needed, |(id, _)| needed.min(place_of(&id)));
        let linked =
            self.parents.values().filter(|it| it.source == Source::Parent).map(|it| it.identity.id.clone());
        let followers = self.neighbours().into_iter().map(|(id, _)| id).chain(linked);
        let mut position = needed;
        // Only the first relay of a site reacts, so the others' copies are spares.
        for id in followers.filter(|id| place_of(id) < needed) {
            if !self.is_event_log_full() {
                position = position.min(place_of(&id));
            } else if needed > self.events.pruned {
                log::warn!("the log of events is full, so {id} will not get those that it has missed");
            }
        }
        if position > self.events.pruned {
            self.events.pruned = position;
            self.unhurried.push(Change::Events(EventChange::Pruned(position)));
        }
    }
}
