//! Stock minions and syndics. They keep no journal, so the relay that they attach to answers in their place.
//!
//! Only the relay with the only copy of a job publishes it. Any other can merely ask whether it runs.

use std::collections::{BTreeMap, BTreeSet};

use brine_proto::custody::Passed;
use brine_proto::wire::{Member, Precedent, Report, Terms};
use brine_proto::{JobId, Moment, NodeId, Outcome, Return};

use super::custody::State;
use super::outbox::Lane;
use super::{Output, Relay};
use crate::LinkId;

/// The links that each job is to go down, after a commit.
pub(super) type Publications = BTreeMap<(u64, JobId), BTreeSet<LinkId>>;

impl Relay {
    /// Takes news of a stock member's job, whether or not it has a link. `origin` counts only for a job that we
    /// do not hold. Returns whether the next commit has anything of it.
    pub fn stock_reported(
        &mut self,
        now: Moment,
        member: Member,
        jid: JobId,
        origin: Option<NodeId>,
        outcome: Outcome,
    ) -> bool {
        let is_running = self.delivery(jid, &member.id).is_some_and(|it| it.state == State::Running);
        let lane =
            self.lane_for(&member, jid, origin).filter(|_| !(is_running && outcome == Outcome::Running));
        let report = Report { jid, member, outcome, from_minion: true };
        lane.map(|lane| self.pass_on(now, &lane, report)).is_some()
    }

    /// The same for the return of a minion below a stock syndic.
    pub fn guest_returned(
        &mut self,
        now: Moment,
        syndic: &Member,
        (jid, origin): (JobId, Option<NodeId>),
        guest: NodeId,
        result: Return,
    ) -> bool {
        let report = Report {
            jid,
            member: syndic.guest(guest),
            outcome: Outcome::Returned(result),
            from_minion: true,
        };
        self.lane_for(syndic, jid, origin).map(|lane| self.pass_on(now, &lane, report)).is_some()
    }

    /// Makes returns for these origins go to the disk even before a job of theirs has come by.
    pub fn vouch_for(&mut self, origins: &[NodeId]) {
        origins.iter().for_each(|origin| self.outbox.vouch_for(origin));
    }

    pub fn awaits(&self, jid: JobId, id: &NodeId) -> bool {
        self.jobs.get(&jid).is_some_and(|job| job.deliveries.contains_key(id))
    }

    pub(super) fn send_publications(&mut self) {
        while let Some(ready) =
            self.publications.first_entry().filter(|it| it.key().0 <= self.ledger.synced())
        {
            let ((_, jid), links) = ready.remove_entry();
            let Some(job) = self.jobs.get_mut(&jid) else { continue };
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for link in links {
                let id = self.children.get(&link).map(|downlink| &downlink.child.id);
                let Some(delivery) =
                    id.and_then(|id| job.deliveries.get_mut(id)).filter(|it| it.via == Some(link))
                else {
                    continue;
                };
                let is_first = std::mem::replace(&mut delivery.passed, Passed::Beyond) == Passed::Never;
                let precedent = if is_first { Precedent::None } else { Precedent::Others };
                groups
                    .entry(Terms { precedent, ..delivery.terms })
                    .or_default()
                    .push(Member::clone(&delivery.member));
            }
            let publish = |(terms, members)| Output::Publish(job.parcel.clone(), terms, members);
            self.out.extend(groups.into_iter().map(publish));
        }
    }

    /// `None` if we know that the member was not sent the job, or cannot tell whose job it is.
    fn lane_for(&self, member: &Member, jid: JobId, origin: Option<NodeId>) -> Option<Lane> {
        let job = self.jobs.get(&jid);
        let delivery = job.and_then(|job| job.deliveries.get(&member.id)).filter(|it| *it.member == *member);
        if delivery.is_some_and(|it| it.passed == Passed::Never) {
            return None;
        }
        let origin = job.map(|job| job.parcel.origin.clone()).or(origin)?;
        Some(Lane::new(origin, delivery.and_then(|it| it.from.clone())))
    }

    fn pass_on(&mut self, now: Moment, lane: &Lane, report: Report) {
        self.route_report(now, lane, report);
        if lane.origin != self.id {
            self.outbox.end_batch_if_full(lane);
        }
        self.ledger.open(now);
    }
}
