//! Whose pillar a link may ask for, and pillar for targeting.

use anyhow::{Context, Result, anyhow};
use brine_proto::files::PillarRequest;
use brine_proto::local::Request;
use brine_proto::wire::Member;
use brine_proto::{NodeId, TargetSpec};
use brine_relay::{Below, LinkId};
use brine_target::Target;
use brine_value::Map;
use tokio::task::JoinSet;

use super::{Hub, HubHandle};
use crate::access::audit;
use crate::socket::Client;

/// Pillars that are asked for at once, for a target.
const CONCURRENT: usize = 32;

impl Hub {
    /// A minion speaks only for itself, and a syndic only for its subtree.
    pub fn spoken_for(&self, link: LinkId, named: Option<Member>) -> Option<Member> {
        let member = match (&self.children.get(&link)?.peer.as_ref()?.kind, named) {
            (Below::Minion(member), None) => member.clone(),
            (kind @ Below::Syndic(_), Some(member)) if kind.covers(&member.site) => member,
            _ => return None,
        };
        self.office.as_ref().is_none_or(|office| office.registry.admits(&member)).then_some(member)
    }

    pub fn grains_of(&self, id: &NodeId) -> Map {
        self.roster.grains(id).unwrap_or_default()
    }

    /// The members that are new, or have new grains, since the last call.
    pub fn take_newcomers(&mut self) -> Vec<Member> {
        std::mem::take(&mut self.newcomers).iter().filter_map(|id| self.roster.get(id)).cloned().collect()
    }

    /// Answers a request with a target, once the inventory has the pillar that it may need.
    pub(super) fn with_pillar(&mut self, target: &TargetSpec, request: Request, client: Client) {
        let uses_pillar =
            Target::parse(target, &self.config().nodegroups).is_ok_and(|target| target.uses_pillar());
        // Guess by guess, such a target spells out any minion's secrets.
        if uses_pillar && !client.may_read_all_pillar() {
            return client.fail(audit::refusal(self.config(), &client, "a target of pillar"));
        }
        if !uses_pillar && !self.rights_use_pillar(&client) {
            return self.answer_with_target(request, client);
        }
        let members =
            self.roster.members().filter(|it| self.roster.can_have_grains(&it.id)).cloned().collect();
        let hub = self.handle.clone();
        tokio::spawn(async move {
            match refresh(&hub, members).await {
                Ok(()) => hub.tell(move |hub| hub.answer_with_target(request, client)),
                Err(error) if !client.may_read_all_pillar() => {
                    log::error!("the rules of {} cannot be resolved: {error:#}", client.user);
                    client.fail("the target cannot be resolved; the node's log says why")
                }
                Err(error) => client.fail(format!("the target cannot be resolved: {error:#}")),
            }
        });
    }
}

/// A pillar that fails must not count as empty, or `not I@…` would match that minion.
async fn refresh(hub: &HubHandle, members: Vec<Member>) -> Result<()> {
    let mut tasks = JoinSet::new();
    for member in members {
        if tasks.len() >= CONCURRENT {
            tasks.join_next().await.transpose()?.transpose()?;
        }
        let (hub, id) = (hub.clone(), member.id.clone());
        tasks.spawn(async move {
            let named = id.clone();
            let (library, grains) = hub.ask(move |hub| (hub.library.clone(), hub.grains_of(&named))).await?;
            let (pillar, _) =
                library.pillar(Some(member), PillarRequest { grains, ..Default::default() }).await?;
            let errors = pillar.get_str("_errors").map_or(Ok(()), |errors| Err(anyhow!("{errors}")));
            errors.with_context(|| format!("the pillar of {id} fails to render"))?;
            hub.ask(move |hub| hub.roster.set_pillar(&id, pillar)).await
        });
    }
    tasks.join_all().await.into_iter().collect()
}
