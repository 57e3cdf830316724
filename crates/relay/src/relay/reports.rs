//! Reports on their way up: checked against the link they came by, then recorded or forwarded.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brine_proto::wire::{Batch, Down, MAX_UNSETTLED_JOBS, Report};
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::custody::{Passed, State};
use super::outbox::Lane;
use super::{Output, Relay, Violation, Write};
use crate::LinkId;

/// How long reports gather before they share a message and a disk sync. A job's last one ends the wait.
const GATHER: Duration = Duration::from_millis(10);

/// On each link, an honest minion reports a job that it holds as running and as ended, and again if asked.
const MAX_STRAYS: usize = 4 * MAX_UNSETTLED_JOBS;

/// Whom to tell once the origin has some reports on disk.
#[derive(Clone, Copy, Debug)]
pub(super) enum Receipt {
    Minion(LinkId, JobId),
    Batch(LinkId, u64),
}

/// What is waiting for the disk.
#[derive(Default)]
pub(super) struct Ledger {
    writes: Vec<Write>,
    outcomes: BTreeMap<JobId, Vec<(NodeId, Outcome)>>,
    receipts: Vec<Receipt>,
    due: Option<Moment>,
    last_commit: u64,
    syncing: VecDeque<(u64, Vec<Receipt>)>,
}

impl Ledger {
    pub fn write(&mut self, now: Moment, write: Write) {
        self.writes.push(write);
        self.open(now);
    }

    pub fn due(&self) -> Option<Moment> {
        self.due
    }

    fn open(&mut self, now: Moment) {
        self.due.get_or_insert(now + GATHER);
    }
}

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
        let delivery = job.and_then(|job| job.deliveries.get(&member.id)).filter(|it| it.member == member);
        if delivery.is_some_and(|it| it.state == State::Running) && outcome == Outcome::Running {
            return Ok(());
        }
        let lane = Lane { origin, parent: delivery.and_then(|it| it.from.clone()) };
        if delivery.is_none() {
            downlink.strays += 1;
            if downlink.strays > MAX_STRAYS || !self.has_room_for(&lane) {
                return Err(Violation("too many outcomes for jobs that it was not sent".into()));
            }
        }
        self.fanout.answered(link, jid);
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
        let Batch { serial, origin, reports } = batch;
        if child.kind.minion().is_some() {
            return Err(Violation("a minion sent reports as if it were a relay".into()));
        }
        if let Some(Report { member, .. }) =
            reports.iter().find(|it| !child.kind.may_report_for(&it.member.site))
        {
            return Err(Violation(format!("it reported for {} of site {}", member.id, member.site)));
        }
        let from = |first: &Report| self.jobs.get(&first.jid)?.deliveries.get(&first.member.id)?.from.clone();
        let lane = Lane { origin, parent: reports.first().and_then(from) };
        let is_expected =
            |first: &Report| self.jobs.get(&first.jid).is_some_and(|it| it.parcel.origin == lane.origin);
        if !reports.first().is_some_and(is_expected) && !self.has_room_for(&lane) {
            // The relay may only be passing on what a minion made up, so it keeps its link, and the batch.
            return Ok(());
        }
        let sole_holder = Passed::Once(child.id);
        for report in reports {
            let is_believed = if report.from_minion {
                !matches!(report.outcome, Outcome::Queued | Outcome::Unknown)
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
        if let Some(receipts) = self.outbox.delivered(link, serial, &mut self.out) {
            self.ledger.write(now, Write::BatchDelivered(serial));
            self.send_receipts(now, receipts);
        }
    }

    /// Answers [`Output::Load`]. `None`: the disk lost it, and its minions will report again when they relink.
    pub fn loaded(&mut self, serial: u64, batch: Option<Batch>) {
        self.outbox.loaded(serial, batch, &mut self.out);
    }

    /// Commits up to `serial` are on disk.
    pub fn committed(&mut self, now: Moment, serial: u64) {
        while let Some((_, receipts)) = self.ledger.syncing.pop_front_if(|(commit, _)| *commit <= serial) {
            self.send_receipts(now, receipts);
        }
    }

    /// Commits all that has gathered, so that a read queued next will see it.
    pub fn commit_now(&mut self) {
        let ledger = &mut self.ledger;
        if ledger.due.take().is_none() {
            return;
        }
        let mut writes = std::mem::take(&mut ledger.writes);
        writes.extend(
            std::mem::take(&mut ledger.outcomes).into_iter().map(|(jid, all)| Write::Outcomes(jid, all)),
        );
        writes.extend(self.outbox.seal(&mut self.out).into_iter().map(Write::Batch));
        ledger.last_commit += 1;
        ledger.syncing.push_back((ledger.last_commit, std::mem::take(&mut ledger.receipts)));
        self.out.push_back(Output::Commit(ledger.last_commit, writes));
        self.outbox.resume(&mut self.out);
    }

    pub(super) fn commit_if_due(&mut self, now: Moment) {
        if self.ledger.due.is_some_and(|due| due <= now) {
            self.commit_now();
        }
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
        let lane = Lane { origin: job.parcel.origin.clone(), parent: delivery.from.clone() };
        self.route_report(now, &lane, Report { jid, member: delivery.member.clone(), outcome, from_minion });
    }

    fn has_room_for(&self, lane: &Lane) -> bool {
        lane.origin == self.id || self.outbox.has_room_for(lane)
    }

    fn route_report(&mut self, now: Moment, lane: &Lane, report: Report) {
        let is_news = self.apply(now, &lane.origin, &report);
        if lane.origin != self.id {
            // Parents learn of a lost minion from its presence. We forward even what we hold no record of,
            // since the job may have reached the minion by another relay.
            if report.outcome != Outcome::Unknown {
                self.ledger.open(now);
                self.outbox.gather(lane, report);
            }
        } else if is_news {
            let Report { jid, member, outcome, .. } = report;
            if outcome.is_final() {
                self.ledger.outcomes.entry(jid).or_default().push((member.id.clone(), outcome.clone()));
                self.ledger.open(now);
            }
            self.out.push_back(Output::Progress(jid, member.id, outcome));
        }
    }

    /// Updates the delivery that a report is about, and says whether there was one to change.
    fn apply(&mut self, now: Moment, origin: &NodeId, report: &Report) -> bool {
        let Some(job) = self.jobs.get_mut(&report.jid).filter(|job| job.parcel.origin == *origin) else {
            return false;
        };
        let id = &report.member.id;
        let Some(delivery) = job.deliveries.get_mut(id).filter(|it| it.member == report.member) else {
            return false;
        };
        let state = match report.outcome {
            // Stale: nothing would tell us when the minion stops running it.
            Outcome::Running if self.routes.links_to(&report.member).next().is_none() => return false,
            Outcome::Running => State::Running,
            Outcome::Queued if delivery.state == State::Running => return false,
            Outcome::Queued if delivery.via.is_none() && delivery.passed != Passed::Never => return false,
            Outcome::Queued => State::Held,
            Outcome::Unknown => State::Lost,
            Outcome::Returned(_) | Outcome::Expired | Outcome::Interrupted | Outcome::Cancelled => {
                job.deliveries.remove(id);
                if job.deliveries.is_empty() {
                    self.ledger.writes.push(Write::Discharged(report.jid));
                    self.jobs.remove(&report.jid);
                    self.ledger.due = Some(now);
                }
                return true;
            }
        };
        if report.from_minion {
            delivery.passed = Passed::Beyond;
        }
        std::mem::replace(&mut delivery.state, state) != state
    }

    /// Even a duplicate waits for the next commit, since its first copy may be in that one.
    fn expect_receipt(&mut self, now: Moment, lane: &Lane, receipt: Receipt) {
        if lane.origin == self.id {
            self.ledger.receipts.push(receipt);
        } else {
            self.outbox.expect_receipt(lane, receipt);
        }
        self.ledger.open(now);
    }

    fn send_receipts(&mut self, now: Moment, receipts: Vec<Receipt>) {
        for receipt in receipts {
            match receipt {
                Receipt::Minion(link, jid) => self.settle(now, link, jid),
                Receipt::Batch(link, serial) => {
                    self.out.push_back(Output::Down(link, Down::Delivered(serial)))
                }
            }
        }
    }
}
