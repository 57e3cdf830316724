//! Jobs on their way to the listener, and their returns on the way to the disk.

use std::time::Duration;

use brine_classic::{Order, Stored};
use brine_proto::record::{HistoryPart, IssuedJob};
use brine_proto::wire::{Kind, Member, Parcel, Precedent, Terms, Wish};
use brine_proto::{Job, JobId, NodeId, Outcome, Return, TargetKind, TargetSpec, Work};
use brine_store::Change;

use crate::clock;
use crate::hub::Hub;

impl Hub {
    pub(in crate::hub) fn publish(&mut self, parcel: &Parcel, terms: Terms, members: Vec<Member>) {
        let is_first = terms.precedent == Precedent::None;
        let job = match parcel.open() {
            _ if is_first && terms.wish != Wish::Start => {
                return self.end_unsent(parcel, members, &Outcome::Cancelled);
            }
            Ok(job) => job,
            Err(error) => {
                let refusal =
                    Return::new(&format!("ERROR: its relay cannot read the job: {error}").into(), 1);
                return self.end_unsent(parcel, members, &Outcome::Returned(refusal));
            }
        };
        let Some(server) = self.server() else { return };
        if is_first {
            self.library.stock_job_sent(&job, &members, |jid, id| self.relay.awaits(jid, id));
        }
        let start_by = is_first.then(|| tokio::time::Instant::now() + terms.deadline.since(clock::now()));
        let order =
            |ids, target| server.order(Order { job: job.clone(), ids, target, start_by, wish: terms.wish });
        let (syndics, minions): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|it| it.kind == Kind::StockSyndic);
        order(minions.into_iter().map(|member| member.id).collect(), None);
        for (syndic, target) in parcel.for_syndics.iter().filter(|(syndic, _)| syndics.contains(syndic)) {
            order(vec![syndic.id.clone()], Some(target.clone()));
        }
    }

    pub(super) fn stock_outcome(
        &mut self,
        member: Member,
        jid: JobId,
        origin: Option<NodeId>,
        outcome: Outcome,
        stored: Option<Stored>,
    ) {
        if !matches!(outcome, Outcome::Running) {
            self.library.stock_job_ended(jid, &member.id);
        }
        if self.takes_return_of(jid, &member.id) {
            let origin = origin.or_else(|| self.origin_of(jid));
            let is_kept = self.relay.stock_reported(clock::now(), member, jid, origin, outcome);
            stored.into_iter().for_each(|stored| self.answer_once_stored(stored, is_kept));
        }
    }

    /// What a minion ran by itself goes into the job cache as a job of ours.
    pub(super) fn record_call(
        &mut self,
        member: Member,
        user: String,
        work: Work,
        result: Return,
        stored: Stored,
    ) {
        if self.disk.refusal().is_some() {
            return;
        }
        let jid = self.next_jid(None);
        let job = Job { jid, origin: self.config().id.clone(), user, work };
        self.fire_return(&job, &member.id, &result);
        let target = TargetSpec::new(TargetKind::Glob, member.id.as_str());
        let issued = Box::new(IssuedJob { job, target, ttl: Duration::ZERO, batch: None });
        let outcomes = vec![(member.id.clone(), Outcome::Returned(result))];
        self.log_for_parents(jid, || HistoryPart::Issued(issued.clone(), vec![member.clone()]));
        self.log_outcomes_for_parents(jid, &outcomes);
        let changes = vec![Change::Issued(issued, vec![member]), Change::Outcomes(jid, outcomes)];
        self.commit_intake(changes, move |_| stored.send(()).unwrap_or(()));
    }

    /// A stock minion keeps no return for later, so those of jobs under way may use the disk's reserve.
    pub(super) fn takes_return_of(&self, jid: JobId, id: &NodeId) -> bool {
        *self.disk.takes_reports.borrow() || self.relay.awaits(jid, id)
    }

    /// The relays whose jobs can reach our minions, as far as we know them.
    pub(super) fn origins(&self) -> Vec<NodeId> {
        let (own, sites) =
            (&self.credentials.identity, self.config().topology.iter().flat_map(|it| it.sites()));
        let listed = sites
            .filter(|site| site.path.contains(&own.site))
            .flat_map(|site| &site.relays)
            .map(|(id, _)| id);
        listed
            .chain(self.parents.values().map(|parent| &parent.identity.id))
            .chain([&own.id])
            .cloned()
            .collect()
    }

    /// Salt does not repeat the origin in the return of a job of several functions.
    pub(super) fn origin_of(&self, jid: JobId) -> Option<NodeId> {
        self.origins().into_iter().find(|id| self.config().origin_tag_of(id) == jid.origin_tag())
    }

    pub(super) fn answer_once_stored(&mut self, stored: Stored, is_kept: bool) {
        if is_kept { self.stock.unstored.push(stored) } else { stored.send(()).unwrap_or(()) }
    }

    fn end_unsent(&mut self, parcel: &Parcel, members: Vec<Member>, outcome: &Outcome) {
        for member in members {
            self.relay.stock_reported(clock::now(), member, parcel.jid, None, outcome.clone());
        }
    }
}
