//! Reports on their way up: checked against the link they came by, then recorded or forwarded.

use brine_proto::custody::{Change, Passed};
use brine_proto::wire::{Batch, Kind, MAX_UNSETTLED_JOBS, Member, Report};
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::backlogged::Backlogged;
use super::custody::State;
use super::ledger::Receipt;
use super::outbox::Lane;
use super::{Output, Relay, Violation};
use crate::LinkId;

/// On each link, an honest minion reports a job that it holds as running and as ended, and again if asked.
const MAX_STRAYS: usize = 4 * MAX_UNSETTLED_JOBS;

impl Relay {
    /// Takes an attached minion's word on a job.
    pub fn minion_reported(
        &mut self,
        now: Moment,
        link: LinkId,
        jid: JobId,
        origin: NodeId,
        outcome: Outcome,
    ) -> Result<(), Violation> {
        let Some(downlink) = self.children.get_mut(&link) else { return Ok(()) };
        let Some(member) = downlink.child.kind.minion().cloned() else {
            return Err(Violation("a relay sent an outcome as if it were a minion".into()));
        };
        if matches!(outcome, Outcome::Queued | Outcome::Unknown) {
            return Err(Violation(format!("a minion cannot report a job as {}", outcome.name())));
        }
        let job = self.jobs.get(&jid).filter(|job| job.parcel.origin == origin);
        let delivery = job.and_then(|job| job.deliveries.get(&member.id)).filter(|it| *it.member == member);
        if delivery.is_some_and(|it| it.state == State::Running) && outcome == Outcome::Running {
            return Ok(());
        }
        let lane = Lane::new(origin, delivery.and_then(|it| it.from.clone()));
        if delivery.is_none() {
            downlink.strays += 1;
            if downlink.strays > MAX_STRAYS {
                return Err(Violation("too many outcomes for jobs that it was not sent".into()));
            }
        }
        self.fanout.answered(now, link, jid);
        let receipt = outcome.is_final().then_some(Receipt::Minion(link, jid));
        self.route_report(now, &lane, Report { jid, member, outcome, from_minion: true });
        if let Some(receipt) = receipt {
            self.expect_receipt(now, &lane, receipt);
        }
        Ok(())
    }

    /// Takes a batch from a child relay or a sibling. One report from outside its subtree voids all of it.
    pub fn batch_received(&mut self, now: Moment, link: LinkId, batch: Batch) -> Result<(), Violation> {
        let Some(child) = self.child(link).cloned() else { return Ok(()) };
        let Batch { serial, origin, reports, only_via } = batch;
        if child.kind.minion().is_some() {
            return Err(Violation("a minion sent reports as if it were a relay".into()));
        }
        if let Some(Report { member, .. }) =
            reports.iter().find(|it| !child.kind.may_report_for(&it.member.site))
        {
            return Err(Violation(format!("it reported for {} of site {}", member.id, member.site)));
        }
        let from = |it: &Report| self.jobs.get(&it.jid)?.deliveries.get(&it.member.id)?.from.clone();
        let lane_to = if only_via.is_some() { Lane::for_proof } else { Lane::new };
        let lane = lane_to(origin, reports.iter().find_map(from));
        let sole_holder = Passed::Once(child.id);
        for report in reports {
            if !report.from_minion && report.outcome == Outcome::Unknown {
                self.disclaimed(now, link, &sole_holder, &report);
                continue;
            }
            let is_believed = if report.from_minion {
                report.outcome != Outcome::Queued
                    && (report.outcome != Outcome::Unknown || report.member.is_stock())
            } else {
                matches!(report.outcome, Outcome::Queued | Outcome::Expired | Outcome::Cancelled)
                    && self.delivery(report.jid, &report.member.id).is_some_and(|it| it.passed == sole_holder)
            };
            if is_believed {
                self.route_report(now, &lane, report);
            }
        }
        self.expect_receipt(now, &lane, Receipt::Batch(link, serial));
        Ok(())
    }

    /// The origin has the batch that we sent on `link`.
    pub fn delivered(&mut self, now: Moment, link: LinkId, serial: u64) {
        if let Some((receipts, write)) = self.outbox.delivered(link, serial, &mut self.out) {
            write.into_iter().for_each(|write| self.ledger.write(now, write));
            self.send_receipts(now, receipts);
        }
        if !self.outbox.has_backlog() {
            self.backlogged = Backlogged::default();
        }
    }

    /// Answers [`Output::Load`]. `None`: the disk lost it, and its minions will report again when they relink.
    pub fn loaded(&mut self, serial: u64, batch: Option<Batch>) {
        if batch.is_none() {
            self.backlogged = Backlogged::default();
        }
        self.outbox.loaded(serial, batch, &mut self.out);
    }

    /// Reports on a delivery that we hold.
    pub(super) fn report(
        &mut self,
        now: Moment,
        jid: JobId,
        id: &NodeId,
        outcome: Outcome,
        from_minion: bool,
    ) {
        let Some(job) = self.jobs.get(&jid) else { return };
        let Some(delivery) = job.deliveries.get(id) else { return };
        let lane_to = if outcome.is_final() { Lane::for_proof } else { Lane::new };
        let lane = lane_to(job.parcel.origin.clone(), delivery.from.clone());
        self.route_report(
            now,
            &lane,
            Report { jid, member: Member::clone(&delivery.member), outcome, from_minion },
        );
    }

    pub(super) fn finish(&mut self, now: Moment, jid: JobId, id: &NodeId) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        self.open_deliveries -= usize::from(job.remove(id));
        if job.deliveries.is_empty() {
            self.jobs.remove(&jid);
            self.ledger.discharge(now, jid);
        } else {
            self.ledger.note_change(now, jid, Change::Finished, id);
        }
    }

    pub(super) fn route_report(&mut self, now: Moment, lane: &Lane, report: Report) {
        if report.from_minion
            && report.outcome.is_final()
            && lane.origin != self.id
            && self.outbox.is_cut_off()
        {
            let held = self.delivery(report.jid, &report.member.id).filter(|it| *it.member == report.member);
            if let Some(member) = held.map(|delivery| delivery.member.clone()) {
                self.backlogged.add(report.jid, member);
            }
        }
        if let Outcome::Returned(result) = &report.outcome {
            self.ledger.count_return(now, result.data.len());
        }
        let is_news = self.apply(now, &lane.origin, &report);
        // If we forgot in a crash that a job will never start, we would start it. So that is said after the sync.
        let is_promise = !report.from_minion && report.outcome.is_final();
        if lane.origin != self.id {
            // Parents learn of a lost minion from its presence. We forward even what we hold no record of,
            // since the job may have reached the minion by another relay.
            if report.outcome != Outcome::Unknown || report.from_minion {
                self.ledger.open(now);
                self.outbox.gather(lane, report, is_promise);
            }
        } else if report.member.kind == Kind::Guest {
            if let Outcome::Returned(result) = report.outcome {
                self.out.push_back(Output::Guest(report.jid, report.member, result));
            }
        } else if is_news {
            let Report { jid, member, outcome, .. } = report;
            if outcome.is_final() {
                self.ledger.record(now, jid, member.id.clone(), outcome.clone());
            }
            let progress = Output::Progress(jid, member.id, outcome);
            if is_promise { self.ledger.say_once_synced(now, progress) } else { self.out.push_back(progress) }
        }
    }

    /// Updates the delivery that a report is about, and says whether there was one to change.
    fn apply(&mut self, now: Moment, origin: &NodeId, report: &Report) -> bool {
        let Some(job) = self.jobs.get_mut(&report.jid).filter(|job| job.parcel.origin == *origin) else {
            return false;
        };
        let id = &report.member.id;
        let Some(delivery) = job.deliveries.get_mut(id).filter(|it| *it.member == report.member) else {
            return false;
        };
        let state = match report.outcome {
            // Job ids can be guessed.
            _ if report.from_minion && report.member.is_stock() && delivery.passed == Passed::Never => {
                return false;
            }
            // Stale: nothing would tell us when the minion stops running it.
            Outcome::Running if self.routes.links_to(&report.member).next().is_none() => return false,
            Outcome::Running => State::Running,
            Outcome::Queued if delivery.state == State::Running => return false,
            Outcome::Queued if delivery.via.is_none() && delivery.passed != Passed::Never => return false,
            Outcome::Queued => State::Held,
            Outcome::Unknown => State::Lost,
            Outcome::Returned(_) | Outcome::Expired | Outcome::Interrupted | Outcome::Cancelled => {
                self.finish(now, report.jid, id);
                return true;
            }
        };
        if report.from_minion {
            delivery.passed = Passed::Beyond;
        }
        if state == State::Held
            && delivery.passed != Passed::Beyond
            && delivery.passed_on_disk != delivery.passed
        {
            // It may wait long, so it is worth being able to prove after a restart that it never started.
            delivery.passed_on_disk = delivery.passed.clone();
            self.ledger.note_change(now, report.jid, Change::Passed(delivery.passed.clone()), id);
        }
        std::mem::replace(&mut delivery.state, state) != state
    }

    /// Even a duplicate waits for the next commit, since its first copy may be in that one.
    fn expect_receipt(&mut self, now: Moment, lane: &Lane, receipt: Receipt) {
        if lane.origin == self.id {
            self.ledger.expect_receipt(receipt);
        } else {
            self.outbox.expect_receipt(lane, receipt);
        }
        self.ledger.open(now);
    }
}
