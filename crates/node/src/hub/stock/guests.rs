//! Minions below stock syndics. We know nothing of them until a job has reached them.

use brine_classic::Stored;
use brine_proto::record::HistoryPart;
use brine_proto::wire::{Kind, Member, SaltTarget};
use brine_proto::{JobId, NodeId, Outcome, Return, TargetSpec, codec};
use brine_relay::Source;
use brine_store::Change;
use brine_target::Target;

use crate::clock;
use crate::hub::Hub;

impl Hub {
    /// The stock syndics that may have minions which match, each with the target to pass on.
    pub(in crate::hub) fn syndics_for(&self, spec: &TargetSpec) -> Result<Vec<(Member, SaltTarget)>, String> {
        let (nodegroups, mut chosen) = (&self.config().nodegroups, Vec::new());
        if self.roster.stock_syndics().next().is_none() {
            return Ok(chosen);
        }
        let target = Target::parse(spec, nodegroups).map_err(|error| error.to_string())?;
        for syndic in self.roster.stock_syndics() {
            let may_be_there = |id: &str| id.parse().is_ok_and(|id| self.may_speak_for(syndic, &id));
            let target = target.for_syndic(spec, nodegroups, &syndic.site, may_be_there);
            chosen.extend(target.map_err(|error| error.to_string())?.map(|target| (syndic.clone(), target)));
        }
        Ok(chosen)
    }

    /// At the job's origin.
    pub(in crate::hub) fn record_guest(&mut self, jid: JobId, guest: Member, result: Return) {
        let syndic = self.roster.stock_syndics().find(|syndic| syndic.speaks_for(&guest));
        let Some(syndic) = syndic.filter(|syndic| self.may_speak_for(syndic, &guest.id)).cloned() else {
            return;
        };
        self.observe_guest(jid, &syndic.id, guest.id.clone(), Outcome::Returned(result.clone()));
        self.log_for_parents(jid, || HistoryPart::Guest(guest.clone(), result.clone()));
        self.unhurried.push(Change::Guest(jid, guest, result));
        self.refresh(jid);
    }

    pub(super) fn guests_returned(
        &mut self,
        syndic: &Member,
        jid: JobId,
        origin: Option<NodeId>,
        returns: Vec<(NodeId, Return)>,
        stored: Stored,
    ) {
        if !self.takes_return_of(jid, &syndic.id) {
            return;
        }
        let (origin, mut is_kept) = (origin.or_else(|| self.origin_of(jid)), false);
        for (guest, result) in returns {
            if self.may_speak_for(syndic, &guest) {
                is_kept |=
                    self.relay.guest_returned(clock::now(), syndic, (jid, origin.clone()), guest, result);
            } else if self.relay.holds(jid) {
                self.gate.complain(format_args!(
                    "refused a return that {} sent for {guest}: not its minion",
                    syndic.id
                ));
            }
        }
        self.answer_once_stored(stored, is_kept);
    }

    pub(super) fn job_forwarded(
        &mut self,
        syndic: Member,
        jid: JobId,
        origin: NodeId,
        mut guests: Vec<NodeId>,
    ) {
        guests.retain(|guest| self.may_speak_for(&syndic, guest));
        let list = Return { retcode: 0, data: codec::pack(&guests).into() };
        self.relay.stock_reported(clock::now(), syndic, jid, Some(origin), Outcome::Returned(list));
    }

    fn may_speak_for(&self, syndic: &Member, guest: &NodeId) -> bool {
        let is_guest = |known: &Member| known == syndic || self.is_behind(syndic, known);
        self.roster.get(guest).is_none_or(is_guest) && self.config().assigns(syndic, guest)
    }

    /// Whether only the syndic can reach this member: a stock minion whose relay was ours, and is Salt's again.
    pub(in crate::hub) fn is_behind(&self, syndic: &Member, member: &Member) -> bool {
        member.kind == Kind::Stock
            && syndic.site.contains(&member.site)
            && self.relay.route(member, Source::Own).is_none()
    }
}
