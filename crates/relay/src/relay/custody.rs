//! Jobs on their way down: held for minions that are out of reach, and passed toward those that are not.

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_proto::custody::{Change, Note, Passed, Source};
use brine_proto::wire::{Down, MAX_LIST_ITEMS, Member, Parcel, Precedent, Terms, Wish};
use brine_proto::{JobId, Moment, NodeId, Outcome};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Output, Relay, Violation};
use crate::LinkId;

/// One job, for the minions that have no final outcome yet.
pub(super) struct Custody {
    pub parcel: Parcel,
    pub deliveries: IndexMap<NodeId, Delivery, RandomState>,
}

pub(super) struct Delivery {
    pub member: Arc<Member>,
    /// With the deadline on our clock.
    pub terms: Terms,
    /// The deadline was carried across a reboot by the wall clock, and a parent may yet restate it.
    pub is_provisional: bool,
    pub source: Source,
    /// The relay that gave it to us, to which its reports should return.
    pub from: Option<NodeId>,
    pub passed: Passed,
    /// What a restart would believe. It must never claim more than is true.
    pub passed_on_disk: Passed,
    /// The link that has it now.
    pub via: Option<LinkId>,
    pub state: State,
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

/// Deliveries for child relays, gathered so that each link gets one copy of a job. Each waits for a commit.
pub(super) type Passes = BTreeMap<(u64, JobId, LinkId, Terms), Vec<Member>>;

impl Custody {
    /// Returns whether there was such a delivery.
    pub fn remove(&mut self, id: &NodeId) -> bool {
        let was_there = self.deliveries.swap_remove(id).is_some();
        // A few absent minions may keep a large job open for long.
        if self.deliveries.len() < self.deliveries.capacity() / 8 {
            self.deliveries.shrink_to_fit();
        }
        was_there
    }
}

impl Delivery {
    pub fn new(member: Arc<Member>, terms: Terms, source: Source, from: Option<NodeId>) -> Self {
        // If we were given it before and hold no record, we may have passed it on and forgotten.
        let passed = if terms.precedent == Precedent::None { Passed::Never } else { Passed::Beyond };
        let (passed_on_disk, state) = (Passed::Beyond, State::Travelling);
        Self { member, terms, is_provisional: false, source, from, passed, passed_on_disk, via: None, state }
    }

    pub fn outcome(&self, now: Moment) -> Outcome {
        let may_start = self.terms.wish == Wish::Start && now < self.terms.deadline;
        match self.state {
            State::Running => Outcome::Running,
            State::Travelling | State::Held if may_start || self.passed == Passed::Never => Outcome::Queued,
            State::Travelling | State::Held | State::Lost => Outcome::Unknown,
        }
    }
}

impl Relay {
    /// Sends a job of our own toward `targets`, once the next commit is on disk.
    pub fn issue(&mut self, now: Moment, parcel: &Parcel, terms: Terms, targets: Vec<Member>) {
        self.ledger.raise_barrier(now);
        self.take(now, parcel, terms, targets, Source::Own, None);
    }

    /// Takes a job from a parent or sibling.
    pub fn dispatched(
        &mut self,
        now: Moment,
        link: LinkId,
        parcel: Parcel,
        mut terms: Terms,
        mut targets: Vec<Member>,
    ) -> Result<(), Violation> {
        let Some(parent) = self.outbox.parent(link).cloned() else { return Ok(()) };
        let clashes = self.jobs.get(&parcel.jid).is_some_and(|job| job.parcel.origin != parcel.origin);
        if parcel.origin == self.id || clashes {
            return Err(Violation(format!("job {} is not from {}", parcel.jid, parcel.origin)));
        }
        self.outbox.vouch_for(&parcel.origin);
        self.backlogged.remove_from(parcel.jid, &mut targets);
        // Minions that are here still get it. For the others it expires at once, which the origin is told.
        terms.may_queue &= !self.is_full();
        // Reports of a job that a sibling only passed across go straight up, or they could circle.
        let from = (parent.source == Source::Parent || parcel.origin == parent.id).then_some(parent.id);
        self.take(now, &parcel, terms, targets, parent.source, from);
        Ok(())
    }

    /// Keeps a job from starting on these minions as far as that is still possible, and if the wish is
    /// `Stop`, has it signalled where it runs.
    pub fn withdraw(&mut self, now: Moment, jid: JobId, ids: &[NodeId], wish: Wish) {
        ids.iter().for_each(|id| self.raise_wish(now, jid, id, wish));
    }

    /// The outcomes of a job that are not final yet, each with the job's deadline there.
    pub fn open_outcomes(&self, now: Moment, jid: JobId) -> impl Iterator<Item = (&NodeId, Outcome, Moment)> {
        let deliveries = self.jobs.get(&jid).into_iter().flat_map(|job| &job.deliveries);
        deliveries.map(move |(id, delivery)| (id, delivery.outcome(now), delivery.terms.deadline))
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = &Parcel> {
        self.jobs.values().map(|job| &job.parcel)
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
        let (known, new): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|it| self.delivery(jid, &it.id).is_some());
        known.iter().for_each(|member| self.take_again(now, jid, &member.id, terms, source, from.clone()));
        if new.is_empty() {
            return;
        }
        let may_start = terms.wish == Wish::Start && now < terms.deadline;
        if let Some(parent) = from.clone().filter(|_| terms.precedent == Precedent::Yours && may_start) {
            return self.disclaim(now, parcel, parent, new);
        }
        let note =
            Note::Taken { parcel: parcel.clone(), terms, source, from: from.clone(), targets: new.clone() };
        self.ledger.note(now, jid, note);
        let delivery = |member| Delivery::new(member, terms, source, from.clone());
        self.hold(parcel, &new, delivery);
        for member in &new {
            self.advance(now, jid, &member.id);
            self.stop_awaiting(now, (parcel.origin.clone(), jid), member);
        }
    }

    /// A queue of jobs for one minion shares one copy of its name, which makes a long queue much smaller.
    pub(super) fn hold(
        &mut self,
        parcel: &Parcel,
        members: &[Member],
        delivery: impl Fn(Arc<Member>) -> Delivery,
    ) {
        let previous = self.jobs.range(..parcel.jid).next_back().map(|(_, job)| &job.deliveries);
        let entry = |member: &Member| {
            let shared = previous.and_then(|it| it.get(&member.id)).filter(|it| *it.member == *member);
            let member = shared.map_or_else(|| Arc::new(member.clone()), |it| it.member.clone());
            (member.id.clone(), delivery(member))
        };
        let new: IndexMap<_, _, _> = members.iter().map(entry).collect();
        let job = self
            .jobs
            .entry(parcel.jid)
            .or_insert_with(|| Custody { parcel: parcel.clone(), deliveries: IndexMap::default() });
        let held_before = job.deliveries.len();
        if held_before == 0 {
            job.deliveries = new
        } else {
            job.deliveries.extend(new)
        }
        self.open_deliveries += job.deliveries.len() - held_before;
    }

    /// Whoever sends a job again has a new wish for it, or has lost track of it.
    fn take_again(
        &mut self,
        now: Moment,
        jid: JobId,
        id: &NodeId,
        terms: Terms,
        source: Source,
        from: Option<NodeId>,
    ) {
        let Some(known) = self.delivery(jid, id) else { return };
        if from.is_some() {
            (known.source, known.from) = (source, from);
        }
        let was_provisional = std::mem::take(&mut known.is_provisional);
        if was_provisional {
            known.terms.deadline = terms.deadline;
        }
        let mut loses_proof = false;
        if terms.precedent == Precedent::Others {
            loses_proof = matches!(std::mem::replace(&mut known.passed, Passed::Beyond), Passed::Once(_));
        }
        let (state, is_held_here) = (known.state, known.via.is_none());
        if terms.wish > known.terms.wish {
            self.raise_wish(now, jid, id, terms.wish);
        } else if is_held_here || (loses_proof && state != State::Running) {
            // A relay below may be about to say that it never started, which no longer counts.
            self.detach_and_advance(now, jid, id);
        } else if state == State::Held {
            self.report(now, jid, id, Outcome::Queued, false);
        }
        if state == State::Running {
            self.report(now, jid, id, Outcome::Running, true);
        }
    }

    fn raise_wish(&mut self, now: Moment, jid: JobId, id: &NodeId, wish: Wish) {
        let Some(delivery) = self.delivery(jid, id).filter(|delivery| delivery.terms.wish < wish) else {
            return;
        };
        delivery.terms.wish = wish;
        let (via, is_too_late) = (delivery.via, delivery.state == State::Running && wish != Wish::Stop);
        self.ledger.note_change(now, jid, Change::Wish(wish), id);
        match via {
            _ if is_too_late => {}
            Some(link) => self.pass(now, jid, id, link),
            None => self.advance(now, jid, id),
        }
    }

    /// Decides what to do with a delivery that no link has.
    pub(super) fn advance(&mut self, now: Moment, jid: JobId, id: &NodeId) {
        let Some(delivery) = self.jobs.get(&jid).and_then(|job| job.deliveries.get(id)) else { return };
        let (terms, is_only_copy) = (delivery.terms, delivery.passed == Passed::Never);
        let outcome = match self.way_for(delivery) {
            _ if is_only_copy && terms.wish != Wish::Start => Outcome::Cancelled,
            _ if delivery.is_provisional || self.is_held_up(jid, id) => return,
            _ if is_only_copy && now >= terms.deadline => Outcome::Expired,
            Some(link) => {
                self.delivery(jid, id).into_iter().for_each(|delivery| delivery.state = State::Travelling);
                return self.pass(now, jid, id, link);
            }
            None if !is_only_copy => Outcome::Unknown,
            None if !terms.may_queue => Outcome::Expired,
            None => {
                self.expiries.insert((terms.deadline, jid));
                Outcome::Queued
            }
        };
        if !outcome.is_final() {
            self.hail_toward(jid, id);
        }
        self.report(now, jid, id, outcome, false);
    }

    pub(super) fn pass(&mut self, now: Moment, jid: JobId, id: &NodeId, link: LinkId) {
        let Some(child) = self.children.get(&link).map(|downlink| &downlink.child) else { return };
        let Some(delivery) = self.jobs.get_mut(&jid).and_then(|job| job.deliveries.get_mut(id)) else {
            return;
        };
        let to_minion = child.kind.minion().is_some();
        let (precedent, passed) = match &delivery.passed {
            Passed::Never if !to_minion => (Precedent::None, Passed::Once(child.id.clone())),
            Passed::Once(holder) if *holder == child.id && !to_minion => {
                (Precedent::Yours, delivery.passed.clone())
            }
            Passed::Never | Passed::Once(_) | Passed::Beyond => (Precedent::Others, Passed::Beyond),
        };
        if delivery.passed_on_disk != Passed::Beyond && delivery.passed_on_disk != passed {
            delivery.passed_on_disk = passed.clone();
            self.ledger.note_change(now, jid, Change::Passed(passed.clone()), id);
            self.ledger.raise_barrier(now);
        }
        delivery.via = Some(link);
        // An order may wait long for its turn, and until it is sent we can still vouch for the job.
        if !to_minion || delivery.passed != Passed::Never {
            delivery.passed = passed;
        }
        if to_minion && delivery.member.is_stock() {
            self.publications.entry((self.ledger.barrier(), jid)).or_default().insert(link);
            return;
        }
        if to_minion {
            return self.fanout.enqueue(self.ledger.barrier(), link, jid);
        }
        let pass = (self.ledger.barrier(), jid, link, Terms { precedent, ..delivery.terms });
        self.passes.entry(pass).or_default().push(Member::clone(&delivery.member));
    }

    pub(super) fn send_dispatches(&mut self) {
        while let Some(ready) = self.passes.first_entry().filter(|pass| pass.key().0 <= self.ledger.synced())
        {
            let ((_, jid, link, terms), targets) = ready.remove_entry();
            let (Some(job), Some(downlink)) = (self.jobs.get(&jid), self.children.get(&link)) else {
                continue;
            };
            let terms = Terms { deadline: downlink.child.clock.restate(terms.deadline), ..terms };
            for targets in targets.chunks(MAX_LIST_ITEMS) {
                let parcel = job.parcel.toward(|syndic| downlink.child.kind.may_report_for(&syndic.site));
                let dispatch = Down::Dispatch { parcel, terms, targets: targets.to_vec() };
                self.out.push_back(Output::Down(link, dispatch));
            }
        }
    }

    /// The order for the minion on `link`, unless the job has ended or gone elsewhere meanwhile.
    pub(super) fn order_for(&self, link: LinkId, jid: JobId) -> Option<(Parcel, Terms)> {
        let (child, job) = (self.child(link)?, self.jobs.get(&jid)?);
        let terms = job.deliveries.get(&child.id).filter(|delivery| delivery.via == Some(link))?.terms;
        Some((job.parcel.toward(|_| false), Terms { deadline: child.clock.restate(terms.deadline), ..terms }))
    }

    pub(super) fn order_sent(&mut self, link: LinkId, jid: JobId) {
        if let (Some(downlink), Some(job)) = (self.children.get(&link), self.jobs.get_mut(&jid))
            && let Some(delivery) = job.deliveries.get_mut(&downlink.child.id)
        {
            delivery.passed = Passed::Beyond;
        }
    }

    pub(super) fn is_held_up(&self, jid: JobId, id: &NodeId) -> bool {
        self.disclaimers.until.is_some()
            && self.jobs.get(&jid).is_some_and(|job| self.disclaimers.holds_up(&job.parcel, id))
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

    pub(super) fn delivery(&mut self, jid: JobId, id: &NodeId) -> Option<&mut Delivery> {
        self.jobs.get_mut(&jid)?.deliveries.get_mut(id)
    }

    /// The deliveries that pass a test, in the order issued.
    pub(super) fn deliveries_where(&self, test: impl Fn(&Delivery) -> bool) -> Vec<(JobId, NodeId)> {
        let all = self.jobs.iter().flat_map(|(jid, job)| job.deliveries.values().map(move |it| (*jid, it)));
        all.filter(|(_, it)| test(it)).map(|(jid, it)| (jid, it.member.id.clone())).collect()
    }

    pub(super) fn detach_and_advance(&mut self, now: Moment, jid: JobId, id: &NodeId) {
        if let Some(delivery) = self.delivery(jid, id) {
            delivery.via = None;
        }
        self.advance(now, jid, id);
    }
}
