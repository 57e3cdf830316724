//! A user's rights, held against the minions that a target has resolved to.

use std::collections::HashSet;

use brine_proto::wire::{Kind, Member};
use brine_proto::{Call, JobId, NodeId, TargetKind, TargetSpec, Work};
use brine_target::Target;
use brine_value::map;

use super::Hub;
use crate::access::{Rights, audit};
use crate::socket::Client;

impl Hub {
    /// Each call must be permitted on each minion. `user` is the name that the job will have.
    pub(super) fn permits(&self, client: &Client, user: &str, work: &Work, members: &[Member]) -> bool {
        let is_permitted = |rights: &Rights, call| match self.reach(rights, Some(call)) {
            None => true,
            // Only a stock syndic knows its minions, so no narrower rule can cover them. That nothing matched would
            // say something of the minions beyond the rules.
            Some(ids) => {
                !members.is_empty()
                    && members.iter().all(|it| it.kind != Kind::StockSyndic && ids.contains(&it.id))
            }
        };
        !self.acl.bars(user, work)
            && (!redirects_returners(work) || self.may_run_anything(client, user))
            && client
                .rights
                .as_ref()
                .is_none_or(|rights| work.calls().iter().all(|call| is_permitted(rights, call)))
    }

    /// Only then does it gain nothing by having root write any file, or send a password to any host.
    fn may_run_anything(&self, client: &Client, user: &str) -> bool {
        let Some(rights) = &client.rights else { return true };
        // No rule but one for all functions covers the second name.
        let calls = ["cmd.run", "any function"].map(|name| Call::from_salt(name.into(), Vec::new()));
        calls.iter().all(|call| rights.reach_all(call)) && !self.acl.bars(user, &Work::Multiple(calls.into()))
    }

    /// For a function that runs in the relay itself: its job id, or the refusal.
    pub fn admit_call(&mut self, client: &Client, work: &Work) -> Result<JobId, String> {
        let function = audit::shortened(&work.to_string());
        if self.acl.bars(&client.user, work) {
            return Err(audit::refusal(self.config(), client, &function));
        }
        let jid = self.next_jid(client.chain.clone());
        audit::record(
            self.config(),
            &client.user,
            "caller",
            map! { "jid" => jid.to_string(), "function" => function },
        );
        Ok(jid)
    }

    /// Leaves those on which the client may run anything at all.
    pub(super) fn keep_visible(&self, client: &Client, members: &mut Vec<Member>) {
        if let Some(ids) = client.rights.as_ref().and_then(|rights| self.reach(rights, None)) {
            members.retain(|member| ids.contains(&member.id));
        }
    }

    pub fn rights_use_pillar(&self, client: &Client) -> bool {
        let targets = client.rights.iter().flat_map(|rights| rights.targets_for(None).flatten());
        targets.filter_map(|target| self.compound(target)).any(|target| target.uses_pillar())
    }

    /// `None`: every minion. A target that cannot be resolved has none.
    pub(super) fn reach(&self, rights: &Rights, call: Option<&Call>) -> Option<HashSet<NodeId>> {
        let mut ids = HashSet::new();
        for target in rights.targets_for(call) {
            let members = self.compound(target?).and_then(|target| self.roster.select(&target).ok());
            ids.extend(members.into_iter().flatten().map(|member| member.id));
        }
        Some(ids)
    }

    fn compound(&self, expression: &str) -> Option<Target> {
        Target::parse(&TargetSpec::new(TargetKind::Compound, expression), &self.config().nodegroups).ok()
    }
}

/// Functions that schedule or issue another job take such a keyword too. A job that posed as a scheduled one would
/// escape the minion's `return`.
fn redirects_returners(work: &Work) -> bool {
    let has_keyword =
        |call: &Call| ["ret_kwargs", "return_kwargs"].iter().any(|it| call.kwargs.get_str(it).is_some());
    work.returner_fields().keys().any(|name| name.as_str() != Some("ret_config"))
        || work.calls().iter().any(has_keyword)
}
