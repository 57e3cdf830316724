//! A job that we are taken to be the sole holder of, and have no record of.
//!
//! We may have let it go with the promise that it never starts, and that promise may still be on its way up. So
//! we say that we lack it, and start it only when it comes again from a relay that no longer counts on our word.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brine_proto::custody::Passed;
use brine_proto::wire::{Down, Member, Parcel, Report};
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::outbox::Lane;
use super::{Output, Relay};
use crate::LinkId;

/// How long later jobs wait for a disclaimed one to come again, so that they start in order, unless the parent
/// says that it will not.
const AWAIT_AGAIN: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Disclaimers {
    /// By minion, each with its origin.
    awaited: BTreeMap<NodeId, BTreeSet<(NodeId, JobId)>>,
    pub until: Option<Moment>,
}

impl Disclaimers {
    /// Whether an earlier job of the same origin is awaited for this minion.
    pub fn holds_up(&self, parcel: &Parcel, id: &NodeId) -> bool {
        let mut awaited = self.awaited.get(id).into_iter().flatten();
        awaited.any(|(origin, jid)| *origin == parcel.origin && *jid < parcel.jid)
    }
}

impl Relay {
    pub(super) fn disclaim(&mut self, now: Moment, parcel: &Parcel, parent: NodeId, members: Vec<Member>) {
        let (jid, lane) = (parcel.jid, Lane::for_proof(parcel.origin.clone(), Some(parent)));
        for member in members {
            self.disclaimers
                .awaited
                .entry(member.id.clone())
                .or_default()
                .insert((parcel.origin.clone(), jid));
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
        let Some(delivery) =
            self.delivery(report.jid, &report.member.id).filter(|it| *it.member == report.member)
        else {
            return self.out.push_back(Output::Down(link, Down::Closed(report.jid, report.member.clone())));
        };
        if delivery.passed == *sole_holder || delivery.via == Some(link) {
            delivery.passed = Passed::Beyond;
            self.detach_and_advance(now, report.jid, &report.member.id);
        }
    }

    /// A job that we disclaimed will not come again.
    pub fn closed(&mut self, now: Moment, jid: JobId, member: &Member) {
        let mut awaited = self.disclaimers.awaited.get(&member.id).into_iter().flatten();
        if let Some((origin, _)) = awaited.find(|(_, it)| *it == jid).cloned() {
            self.stop_awaiting(now, (origin, jid), member);
        }
    }

    /// If this job was awaited for `member`, those behind it go on.
    pub(super) fn stop_awaiting(&mut self, now: Moment, job: (NodeId, JobId), member: &Member) {
        if self.disclaimers.awaited.get_mut(&member.id).is_some_and(|awaited| awaited.remove(&job)) {
            for jid in self.jobs_open_for(member).into_iter().filter(|jid| *jid > job.1) {
                if self.delivery(jid, &member.id).is_some_and(|it| it.via.is_none()) {
                    self.advance(now, jid, &member.id);
                }
            }
        }
    }

    pub(super) fn stop_awaiting_if_due(&mut self, now: Moment) {
        if self.disclaimers.until.take_if(|until| *until <= now).is_some() {
            let awaited = std::mem::take(&mut self.disclaimers.awaited);
            let held_up = self.deliveries_where(|it| it.via.is_none() && awaited.contains_key(&it.member.id));
            held_up.iter().for_each(|(jid, id)| self.advance(now, *jid, id));
        }
    }
}
