//! A job that we are taken to be the sole holder of, and have no record of.
//!
//! We may have let it go with the promise that it never starts, and that promise may still be on its way up. So
//! we say that we lack it, and start it only when it comes again from a relay that no longer counts on our word.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_proto::custody::Passed;
use brine_proto::wire::{Member, Parcel, Report};
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::Relay;
use super::outbox::Lane;
use crate::LinkId;

/// How long later jobs wait for a disclaimed one to come again, so that they start in order. It never does if
/// the promise was kept.
const AWAIT_AGAIN: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Disclaimers {
    /// By minion and origin.
    awaited: BTreeSet<(NodeId, NodeId, JobId)>,
    pub until: Option<Moment>,
}

impl Disclaimers {
    /// Whether an earlier job of the same origin is awaited for this minion.
    pub fn holds_up(&self, parcel: &Parcel, id: &NodeId) -> bool {
        let key = (id.clone(), parcel.origin.clone(), parcel.jid);
        self.awaited.range(..key).next_back().is_some_and(|it| it.0 == *id && it.1 == parcel.origin)
    }
}

impl Relay {
    pub(super) fn disclaim(&mut self, now: Moment, parcel: &Parcel, parent: NodeId, members: Vec<Member>) {
        let (jid, lane) = (parcel.jid, Lane::for_proof(parcel.origin.clone(), Some(parent)));
        for member in members {
            self.disclaimers.awaited.insert((member.id.clone(), parcel.origin.clone(), jid));
            // By way of the disk, as the promise went, so as not to overtake it.
            self.outbox.gather(
                &lane,
                Report { jid, member, outcome: Outcome::Unknown, from_minion: false },
                true,
            );
        }
        self.disclaimers.until = Some(now + AWAIT_AGAIN);
        self.ledger.open(now);
    }

    /// The relay on `link` lacks a job that we sent it.
    pub(super) fn disclaimed(&mut self, now: Moment, link: LinkId, sole_holder: &Passed, report: &Report) {
        if let Some(delivery) = self.delivery(report.jid, &report.member.id)
            && delivery.member == report.member
            && (delivery.passed == *sole_holder || delivery.via == Some(link))
        {
            delivery.passed = Passed::Beyond;
            self.detach_and_advance(now, report.jid, &report.member.id);
        }
    }

    /// A job has been taken for `member`. If it was awaited, those behind it go on.
    pub(super) fn stop_awaiting(&mut self, now: Moment, parcel: &Parcel, member: &Member) {
        if self.disclaimers.until.is_some()
            && self.disclaimers.awaited.remove(&(member.id.clone(), parcel.origin.clone(), parcel.jid))
        {
            for jid in self.jobs_open_for(member).into_iter().filter(|jid| *jid > parcel.jid) {
                if self.delivery(jid, &member.id).is_some_and(|it| it.via.is_none()) {
                    self.advance(now, jid, &member.id);
                }
            }
        }
    }

    pub(super) fn stop_awaiting_if_due(&mut self, now: Moment) {
        if self.disclaimers.until.take_if(|until| *until <= now).is_some() {
            let ids: BTreeSet<_> =
                std::mem::take(&mut self.disclaimers.awaited).into_iter().map(|(id, ..)| id).collect();
            let held_up = self.deliveries_where(|it| it.via.is_none() && ids.contains(&it.member.id));
            held_up.iter().for_each(|(jid, id)| self.advance(now, *jid, id));
        }
    }
}
