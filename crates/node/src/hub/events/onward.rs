//! The log on its way to each parent and sibling, one message at a time.

use std::time::Duration;

use brine_proto::Moment;
use brine_proto::event::Logged;
use brine_proto::wire::{Down, Up};
use brine_relay::LinkId;
use brine_store::{Change, EventChange};

use super::Hub;
use crate::clock;

const RETRY: Duration = Duration::from_secs(1);

/// Where the sending stands on one link.
#[derive(Default)]
pub struct Shipping {
    /// How far the peer has stored the log, over this link.
    stored: u64,
    /// The end of the last message, which bounds what the peer can answer for.
    sent: u64,
    is_busy: bool,
    retry_at: Option<Moment>,
}

impl Hub {
    pub(super) fn ship_events_everywhere(&mut self) {
        let links: Vec<_> = self.welcomed_parents().map(|(link, _)| link).collect();
        links.into_iter().for_each(|link| self.ship_events(link));
        self.settle_senders();
    }

    pub(in crate::hub) fn ship_events(&mut self, link: LinkId) {
        let Some(parent) = self.parents.get_mut(&link) else { return };
        let settled = self.events.settled.get(&parent.identity.id).copied().unwrap_or(0);
        let after = parent.shipping.stored.max(settled).max(self.events.pruned);
        if after >= self.events.stored || std::mem::replace(&mut parent.shipping.is_busy, true) {
            return;
        }
        let hub = self.handle.clone();
        self.store.read(move |cache| {
            let entries = cache.events_after(after).inspect_err(|error| log::error!("{error:#}"));
            hub.tell(move |hub| hub.send_events(link, entries.unwrap_or_default()));
        });
    }

    fn send_events(&mut self, link: LinkId, entries: Vec<(u64, Logged)>) {
        // A reaction may target the minion, so the parent should know of it first.
        self.announce_changes();
        let Some(parent) = self.parents.get_mut(&link) else { return };
        let Some(&(through, _)) = entries.last() else {
            return parent.shipping.retry_at = Some(clock::now() + RETRY);
        };
        // A parent would expel us for events from before the topology moved us.
        let is_due = |entry: &Logged| {
            entry.goes_on && self.credentials.identity.site.contains(&entry.event.origin.site)
        };
        let due: Vec<_> = entries.into_iter().filter(|(_, entry)| is_due(entry)).collect();
        let claimed = due.partition_point(|(position, _)| *position <= self.events.reacting.claimed);
        parent.shipping.sent = through;
        parent.sender.send(&Up::Events {
            through,
            events: due.into_iter().map(|(_, it)| it.event).collect(),
            claimed,
        });
    }

    pub(in crate::hub) fn events_answered(&mut self, link: LinkId, answer: &Down) {
        let Some(parent) = self.parents.get_mut(&link) else { return };
        let shipping = &mut parent.shipping;
        match *answer {
            Down::EventsStored(through) if through == shipping.sent => {
                (shipping.stored, shipping.is_busy) = (through, false);
                self.ship_events(link);
            }
            Down::EventsSettled(through) if through <= shipping.sent => {
                let id = parent.identity.id.clone();
                self.events.settled.insert(id.clone(), through);
                self.unhurried.push(Change::Events(EventChange::Settled(id, through)));
                self.follow_first_relay();
                self.settle_senders();
            }
            Down::EventsDeferred => shipping.retry_at = Some(clock::now() + RETRY),
            _ => {}
        }
    }

    pub(super) fn retry_shipping(&mut self, now: Moment) {
        for parent in self.parents.values_mut() {
            parent.shipping.is_busy &= parent.shipping.retry_at.take_if(|due| *due <= now).is_none();
        }
        self.ship_events_everywhere();
    }
}
