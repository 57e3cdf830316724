//! What the mine needs to know of minions and links.

use brine_proto::wire::Member;
use brine_proto::{NodeId, SitePath};
use brine_relay::{Below, LinkId};
use brine_target::Target;

use super::Hub;

impl Hub {
    pub fn member(&self, id: &NodeId) -> Option<Member> {
        self.roster.get(id).cloned()
    }

    pub fn members_within(&self, site: &SitePath) -> Vec<Member> {
        self.roster.members().filter(|member| site.contains(&member.site)).cloned().collect()
    }

    /// In id order, by the pillar as it was last compiled for a target.
    pub fn members_matching(&self, target: &Target) -> Result<Vec<Member>, brine_target::Error> {
        self.roster.select(target)
    }

    /// Only a relay passes on deposits, and only those of current members that it leads to.
    pub fn takes_deposit(&self, link: LinkId, member: &Member) -> bool {
        self.kind_of(link).is_some_and(|kind| kind.minion().is_none() && kind.leads_to(member))
            && self.roster.get(&member.id) == Some(member)
    }

    pub fn is_syndic_over(&self, link: LinkId, site: &SitePath) -> bool {
        self.kind_of(link).is_some_and(|kind| matches!(kind, Below::Syndic(_)) && kind.covers(site))
    }

    fn kind_of(&self, link: LinkId) -> Option<&Below> {
        Some(&self.children.get(&link)?.peer.as_ref()?.kind)
    }
}
