//! Jobs on their way down: held for minions that are out of reach, and passed toward those that are not.

use std::collections::BTreeMap;
use std::time::Duration;

use brine_proto::wire::{Down, MAX_LIST_ITEMS, Member, Parcel, Terms};
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::{Output, Relay, Source, Violation, Write};
use crate::LinkId;

/// How long past its deadline a syndic tracks a job that is not known to run. The origin asks again anyway.
const LINGER: Duration = Duration::from_secs(600);

/// One job, for the minions that have no final outcome yet.
pub(super) struct Custody {
    pub parcel: Parcel,
    pub source: Source,
    pub deliveries: BTreeMap<NodeId, Delivery>,
}

impl Custody {
    pub fn is_under_way(&self) -> bool {
        self.deliveries.values().any(|it| matches!(it.state, State::Travelling | State::Running))
    }

    pub fn len(&self) -> usize {
        self.deliveries.len()
    }
}

pub(super) struct Delivery {
    pub member: Member,
    /// With the deadline on our clock.
    terms: Terms,
    /// The relay that gave it to us, to which its reports should return.
    pub from: Option<NodeId>,
    pub passed: Passed,
    /// The link that has it now.
    pub via: Option<LinkId>,
    pub state: State,
}

/// Who can vouch that the job never started.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) enum Passed {
    /// We can.
    Never,
    /// This relay has the only copy, so it can.
    Once(NodeId),
    /// Only the minion can.
    Beyond,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum State {
    /// On its way, with no answer yet.
    Travelling,
    /// The only copy waits for the minion, here or below.
    Held,
    Running,
    /// It may have reached the minion, which is out of reach.
    Lost,
}

/// Deliveries for child relays, gathered so that each link gets one copy of a job.
pub(super) type Passes = BTreeMap<(JobId, LinkId, Terms), Vec<Member>>;

impl Relay {
    /// Sends a job of our own, which is already on disk, toward `targets`.
    pub fn issue(&mut self, now: Moment, parcel: &Parcel, terms: Terms, targets: Vec<Member>) {
        self.take(now, parcel, terms, targets, Source::Own, None);
    }

    /// Takes a job from a parent or sibling.
    pub fn dispatched(
        &mut self,
        now: Moment,
        link: LinkId,
        parcel: Parcel,
        terms: Terms,
        targets: Vec<Member>,
    ) -> Result<(), Violation> {
        let Some(parent) = self.outbox.parent(link).cloned() else { return Ok(()) };
        let is_foreign = parent.source == Source::Sibling && parcel.origin != parent.id;
        let clashes = self.jobs.get(&parcel.jid).is_some_and(|job| job.parcel.origin != parcel.origin);
        if parcel.origin == self.id || is_foreign || clashes {
            return Err(Violation(format!("job {} is not from {}", parcel.jid, parcel.origin)));
        }
        if self.is_full() && !self.jobs.contains_key(&parcel.jid) {
            return Err(Violation(format!("more than {} jobs are open", super::MAX_OPEN_JOBS)));
        }
        // Passing it on need not wait for the disk: if we forget it, the copy we get next is marked a repeat.
        self.ledger.write(now, Write::Dispatch(parcel.clone(), terms, targets.clone()));
        self.take(now, &parcel, terms, targets, parent.source, Some(parent.id));
        Ok(())
    }

    /// Stops a job from starting on these minions, as far as that is still possible.
    pub fn withdraw(&mut self, now: Moment, jid: JobId, ids: &[NodeId]) {
        if self.jobs.get(&jid).is_some_and(|job| job.source == Source::Own) {
            self.ledger.write(now, Write::Withdrawn(jid, ids.to_vec()));
        }
        ids.iter().for_each(|id| self.withdraw_one(now, jid, id));
    }

    /// The outcomes of a job that are not final yet.
    pub fn open_outcomes(&self, now: Moment, jid: JobId) -> impl Iterator<Item = (&NodeId, Outcome)> {
        let deliveries = self.jobs.get(&jid).into_iter().flat_map(|job| &job.deliveries);
        deliveries.map(move |(id, Delivery { state, terms, passed, .. })| {
            let may_start = !terms.withdrawn && now < terms.deadline;
            let outcome = match state {
                State::Running => Outcome::Running,
                State::Travelling | State::Held if may_start || *passed == Passed::Never => Outcome::Queued,
                State::Travelling | State::Held | State::Lost => Outcome::Unknown,
            };
            (id, outcome)
        })
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = &Parcel> {
        self.jobs.values().map(|job| &job.parcel)
    }

    /// The member has a new certificate for another site, and its jobs follow it there.
    pub fn member_moved(&mut self, member: &Member) {
        let deliveries = self.jobs.values_mut().filter_map(|job| job.deliveries.get_mut(&member.id));
        for delivery in deliveries.filter(|delivery| delivery.member.key == member.key) {
            delivery.member.site = member.site.clone();
        }
    }

    /// Lets go of deliveries that nobody waits for: those long past their deadline and not known to run.
    /// Our own jobs are kept regardless until they fall below `oldest_kept`, and may leave the job cache.
    pub fn prune(&mut self, now: Moment, oldest_kept: Option<JobId>) {
        let (ledger, mut doubtful) = (&mut self.ledger, Vec::new());
        self.jobs.retain(|&jid, job| {
            let is_own = job.source == Source::Own;
            if is_own && oldest_kept.is_none_or(|oldest| jid >= oldest) {
                return true;
            }
            job.deliveries.retain(|id, it| {
                let (is_recent, is_running) = (now < it.terms.deadline + LINGER, it.state == State::Running);
                if is_running && !is_recent && !is_own {
                    doubtful.push((jid, id.clone()));
                }
                is_recent || is_running
            });
            if job.deliveries.is_empty() {
                ledger.write(now, Write::Discharged(jid));
            }
            !job.deliveries.is_empty()
        });
        // The outcome may have gone up by another relay. Unless we hear that it still runs, it goes next time.
        doubtful.iter().for_each(|(jid, id)| self.detach_and_advance(now, *jid, id));
    }

    fn take(
        &mut self,
        now: Moment,
        parcel: &Parcel,
        terms: Terms,
        targets: Vec<Member>,
        source: Source,
        from: Option<NodeId>,
    ) {
        let jid = parcel.jid;
        for member in targets {
            let new_job = || Custody { parcel: parcel.clone(), source, deliveries: BTreeMap::new() };
            let deliveries = &mut self.jobs.entry(jid).or_insert_with(new_job).deliveries;
            let id = member.id.clone();
            let Some(known) = deliveries.get_mut(&id) else {
                // A withdrawal of a job that we do not hold may be following one that has already ended.
                let is_first = !terms.repeat && (source == Source::Own || !terms.withdrawn);
                let passed = if is_first { Passed::Never } else { Passed::Beyond };
                let (from, state) = (from.clone(), State::Travelling);
                deliveries.insert(id.clone(), Delivery { member, terms, from, passed, via: None, state });
                self.advance(now, jid, &id);
                continue;
            };
            known.from.clone_from(&from);
            let loses_proof = terms.repeat && matches!(known.passed, Passed::Once(_));
            if terms.repeat {
                known.passed = Passed::Beyond;
            }
            if known.state == State::Running {
                // Whoever asks again has lost track of it.
                self.report(now, jid, &id, Outcome::Running, true);
            } else if terms.withdrawn && !known.terms.withdrawn {
                self.withdraw_one(now, jid, &id);
            } else if loses_proof && self.route(&member, source).is_some() {
                // The relay below may be about to say that it never started, which no longer counts.
                self.detach_and_advance(now, jid, &id);
            }
        }
    }

    fn withdraw_one(&mut self, now: Moment, jid: JobId, id: &NodeId) {
        let Some(delivery) = self.delivery(jid, id) else { return };
        if std::mem::replace(&mut delivery.terms.withdrawn, true) || delivery.state == State::Running {
            return;
        }
        match delivery.via {
            Some(link) => self.pass(jid, id, link),
            None => self.advance(now, jid, id),
        }
    }

    /// Decides what to do with a delivery that no link has.
    pub(super) fn advance(&mut self, now: Moment, jid: JobId, id: &NodeId) {
        let Some(job) = self.jobs.get(&jid) else { return };
        let Some(delivery) = job.deliveries.get(id) else { return };
        let (terms, is_only_copy) = (delivery.terms, delivery.passed == Passed::Never);
        let route = self.route(&delivery.member, job.source);
        let outcome = match route {
            _ if is_only_copy && terms.withdrawn => Outcome::Cancelled,
            _ if is_only_copy && now >= terms.deadline => Outcome::Expired,
            Some(link) => return self.pass(jid, id, link),
            None if !is_only_copy => Outcome::Unknown,
            None if !terms.may_queue => Outcome::Expired,
            None => {
                self.expiries.insert((terms.deadline, jid));
                Outcome::Queued
            }
        };
        self.report(now, jid, id, outcome, false);
    }

    fn pass(&mut self, jid: JobId, id: &NodeId, link: LinkId) {
        let Some(child) = self.children.get(&link).map(|downlink| &downlink.child) else { return };
        let Some(delivery) = self.jobs.get_mut(&jid).and_then(|job| job.deliveries.get_mut(id)) else {
            return;
        };
        let is_follow_up = delivery.via.replace(link) == Some(link) && delivery.terms.withdrawn;
        if !is_follow_up {
            delivery.state = State::Travelling;
        }
        if child.kind.minion().is_some() {
            return self.fanout.enqueue(link, jid);
        }
        delivery.passed = match &delivery.passed {
            Passed::Never => Passed::Once(child.id.clone()),
            // Withdrawing the only copy makes no second one.
            Passed::Once(holder) if is_follow_up => Passed::Once(holder.clone()),
            Passed::Once(_) | Passed::Beyond => Passed::Beyond,
        };
        let terms = Terms { repeat: delivery.passed == Passed::Beyond, ..delivery.terms };
        self.passes.entry((jid, link, terms)).or_default().push(delivery.member.clone());
    }

    pub(super) fn send_dispatches(&mut self) {
        for ((jid, link, terms), targets) in std::mem::take(&mut self.passes) {
            let (Some(job), Some(downlink)) = (self.jobs.get(&jid), self.children.get(&link)) else {
                continue;
            };
            let terms = Terms { deadline: downlink.child.clock.restate(terms.deadline), ..terms };
            for targets in targets.chunks(MAX_LIST_ITEMS) {
                let dispatch =
                    Down::Dispatch { parcel: job.parcel.clone(), terms, targets: targets.to_vec() };
                self.out.push_back(Output::Down(link, dispatch));
            }
        }
    }

    /// The order for the minion on `link`, which from here on may have the job.
    pub(super) fn order_for(&mut self, link: LinkId, jid: JobId) -> Option<(Parcel, Terms)> {
        let child = &self.children.get(&link)?.child;
        let job = self.jobs.get_mut(&jid)?;
        let delivery = job.deliveries.get_mut(&child.id).filter(|delivery| delivery.via == Some(link))?;
        delivery.passed = Passed::Beyond;
        Some((
            job.parcel.clone(),
            Terms { deadline: child.clock.restate(delivery.terms.deadline), ..delivery.terms },
        ))
    }

    /// A minion that reappears is sent each of its open jobs again, in the order issued.
    pub(super) fn route_found(&mut self, now: Moment, link: LinkId, member: &Member) {
        for jid in self.jobs_open_for(member) {
            if self.jobs.get(&jid).is_some_and(|job| self.route(member, job.source) == Some(link)) {
                self.detach_and_advance(now, jid, &member.id);
            }
        }
    }

    pub(super) fn route_lost(&mut self, now: Moment, link: LinkId, member: &Member) {
        for jid in self.jobs_open_for(member) {
            let job = &self.jobs[&jid];
            let delivery = &job.deliveries[&member.id];
            if delivery.via != Some(link) {
                continue;
            }
            if self.route(member, job.source).is_some() {
                self.detach_and_advance(now, jid, &member.id);
            } else if delivery.state != State::Held {
                // The relay on that link still has the job, and a withdrawal must still go there.
                self.report(now, jid, &member.id, Outcome::Unknown, false);
            }
        }
    }

    pub(super) fn link_lost(&mut self, now: Moment, link: LinkId, minion: Option<&Member>) {
        let mut stranded = Vec::new();
        for (&jid, job) in &self.jobs {
            let was_on_link = |delivery: &&Delivery| delivery.via == Some(link);
            let name = |delivery: &Delivery| (jid, delivery.member.id.clone());
            match minion {
                Some(member) => stranded.extend(job.deliveries.get(&member.id).filter(was_on_link).map(name)),
                None => stranded.extend(job.deliveries.values().filter(was_on_link).map(name)),
            }
        }
        stranded.iter().for_each(|(jid, id)| self.detach_and_advance(now, *jid, id));
    }

    pub(super) fn expire_due(&mut self, now: Moment) {
        while let Some(&(deadline, jid)) = self.expiries.first().filter(|(deadline, _)| *deadline <= now) {
            self.expiries.remove(&(deadline, jid));
            let deliveries = self.jobs.get(&jid).into_iter().flat_map(|job| &job.deliveries);
            let is_due =
                |it: &Delivery| it.state == State::Held && it.via.is_none() && it.terms.deadline <= now;
            let due: Vec<_> = deliveries.filter(|(_, it)| is_due(it)).map(|(id, _)| id.clone()).collect();
            due.iter().for_each(|id| self.advance(now, jid, id));
        }
    }

    pub(super) fn jobs_open_for(&self, member: &Member) -> Vec<JobId> {
        let is_open = |job: &Custody| job.deliveries.get(&member.id).is_some_and(|it| it.member == *member);
        self.jobs.iter().filter(|(_, job)| is_open(job)).map(|(jid, _)| *jid).collect()
    }

    pub(super) fn delivery(&mut self, jid: JobId, id: &NodeId) -> Option<&mut Delivery> {
        self.jobs.get_mut(&jid)?.deliveries.get_mut(id)
    }

    fn detach_and_advance(&mut self, now: Moment, jid: JobId, id: &NodeId) {
        if let Some(delivery) = self.delivery(jid, id) {
            delivery.via = None;
        }
        self.advance(now, jid, id);
    }
}
