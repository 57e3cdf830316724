//! What becomes of open jobs when minions and links come and go.

use std::sync::Arc;

use brine_proto::custody::{Passed, Source};
use brine_proto::wire::{Down, Member, Wish};
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::custody::{Custody, Delivery, State};
use super::{Child, Output, Relay};
use crate::LinkId;

impl Relay {
    /// The member has a new certificate for another site, and its jobs follow it there.
    pub fn member_moved(&mut self, member: &Member) {
        let moved = Arc::new(member.clone());
        let deliveries = self.jobs.values_mut().filter_map(|job| job.deliveries.get_mut(&member.id));
        for delivery in deliveries.filter(|it| it.member.key == member.key && it.member != moved) {
            delivery.member = moved.clone();
        }
    }

    /// The link to send a delivery down. While we are cut off, a job from above may also cross to a sibling,
    /// since no parent can send it there.
    ///
    /// A stock minion could not be sent a second copy. So its job stays with the relay that has the only one, which
    /// passes it across if need be.
    pub(super) fn way_for(&self, Delivery { member, source, passed, .. }: &Delivery) -> Option<LinkId> {
        let may_cross = *source == Source::Parent && (member.is_stock() || self.outbox.is_cut_off());
        let way =
            self.route(member, *source).or_else(|| self.route(member, Source::Own).filter(|_| may_cross))?;
        match passed {
            Passed::Once(holder)
                if member.is_stock() && self.child(way).is_some_and(|it| it.id != *holder) =>
            {
                let is_holder = |it: &Child| it.id == *holder && it.kind.leads_to(member);
                let links =
                    self.children.iter().filter(|(_, it)| is_holder(&it.child)).map(|(link, _)| *link);
                Some(links.max().unwrap_or(way))
            }
            _ => Some(way),
        }
    }

    /// A minion that reappears is sent each of its open jobs again, in the order issued.
    pub(super) fn route_found(&mut self, now: Moment, link: LinkId, member: &Member) {
        for jid in self.jobs_open_for(member) {
            if self.way_for(&self.jobs[&jid].deliveries[&member.id]) == Some(link) {
                self.detach_and_advance(now, jid, &member.id);
            }
        }
    }

    pub(super) fn route_lost(&mut self, now: Moment, link: LinkId, member: &Member) {
        for jid in self.jobs_open_for(member) {
            let delivery = &self.jobs[&jid].deliveries[&member.id];
            let (has_way, was_on_link) = (self.way_for(delivery).is_some(), delivery.via == Some(link));
            if has_way && was_on_link {
                self.detach_and_advance(now, jid, &member.id);
            } else if !has_way && delivery.state != State::Held && (was_on_link || member.is_stock()) {
                // The relay on that link still has the job, and a withdrawal must still go there.
                self.report(now, jid, &member.id, Outcome::Unknown, false);
            }
        }
    }

    pub(super) fn link_lost(&mut self, now: Moment, link: LinkId, minion: Option<&Member>) {
        let stranded = match minion {
            None => self.deliveries_where(|delivery| delivery.via == Some(link)),
            Some(member) => {
                let was_on_link = |jid: &JobId| self.jobs[jid].deliveries[&member.id].via == Some(link);
                let jids = self.jobs_open_for(member).into_iter().filter(was_on_link);
                jids.map(|jid| (jid, member.id.clone())).collect()
            }
        };
        stranded.iter().for_each(|(jid, id)| self.detach_and_advance(now, *jid, id));
    }

    /// Sends on the waiting jobs that have a way now.
    pub(super) fn retry_waiting(&mut self, now: Moment) {
        let ready =
            self.deliveries_where(|delivery| delivery.via.is_none() && self.way_for(delivery).is_some());
        ready.iter().for_each(|(jid, id)| self.advance(now, *jid, id));
    }

    /// A job for an absent minion waits in that minion's site, where a partition cannot part them. But handed
    /// to a dead link it could never be proved not to have run, so we first ask who is there.
    pub(super) fn hail_toward(&mut self, jid: JobId, id: &NodeId) {
        let Some(delivery) = self.jobs.get(&jid).and_then(|job| job.deliveries.get(id)) else { return };
        for (link, is_hailed) in self.syndics.iter_mut().filter(|(_, is_hailed)| !**is_hailed) {
            if self.children.get(link).is_some_and(|downlink| may_hold(&downlink.child, delivery)) {
                *is_hailed = true;
                self.out.push_back(Output::Down(*link, Down::Hail));
            }
        }
    }

    /// Hands a syndic that has just answered the jobs that wait for absent minions below it.
    pub(super) fn deposit(&mut self, now: Moment, link: LinkId) {
        let Some(child) = self.child(link) else { return };
        let matters = |it: &Delivery| now < it.terms.deadline || it.terms.wish != Wish::Start;
        let mut waiting = self.deliveries_where(|it| it.via.is_none() && matters(it) && may_hold(child, it));
        waiting.retain(|(jid, id)| !self.is_held_up(*jid, id));
        waiting.iter().for_each(|(jid, id)| self.pass(now, *jid, id, link));
    }

    pub(super) fn jobs_open_for(&self, member: &Member) -> Vec<JobId> {
        let is_open = |job: &Custody| job.deliveries.get(&member.id).is_some_and(|it| *it.member == *member);
        self.jobs.iter().filter(|(_, job)| is_open(job)).map(|(jid, _)| *jid).collect()
    }
}

/// The only copy is not doubled merely because its holder is away: then nobody could vouch for it.
fn may_hold(syndic: &Child, delivery: &Delivery) -> bool {
    !delivery.is_provisional
        && delivery.source != Source::Sibling
        && syndic.kind.covers(&delivery.member.site)
        && !matches!(&delivery.passed, Passed::Once(holder) if *holder != syndic.id)
}
