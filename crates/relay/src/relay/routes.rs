//! Which links lead to which minions.

use std::collections::{BTreeMap, BTreeSet};

use brine_proto::NodeId;
use brine_proto::wire::Member;
use foldhash::HashMap;

use crate::LinkId;

#[derive(Default)]
pub(super) struct Routes {
    /// Oldest first. A minion has several while it moves, or when it sits two sites down.
    by_id: HashMap<NodeId, Vec<(Member, LinkId)>>,
    by_link: BTreeMap<LinkId, BTreeSet<NodeId>>,
}

impl Routes {
    /// Returns whether the route is new. A link has one member for an id, so remove any other first.
    pub fn add(&mut self, member: &Member, link: LinkId) -> bool {
        let routes = self.by_id.entry(member.id.clone()).or_insert_with(|| Vec::with_capacity(1));
        if routes.iter().any(|(known, via)| *via == link && known == member) {
            return false;
        }
        routes.push((member.clone(), link));
        self.by_link.entry(link).or_default().insert(member.id.clone());
        true
    }

    /// Returns whether there was such a route.
    pub fn remove(&mut self, member: &Member, link: LinkId) -> bool {
        if !self.links_to(member).any(|via| via == link) {
            return false;
        }
        self.unlist(&member.id, link);
        self.by_link.get_mut(&link).is_some_and(|ids| ids.remove(&member.id))
    }

    /// Returns the minions that the link led to.
    pub fn remove_link(&mut self, link: LinkId) -> BTreeSet<NodeId> {
        let ids = self.by_link.remove(&link).unwrap_or_default();
        ids.iter().for_each(|id| self.unlist(id, link));
        ids
    }

    pub fn member_on(&self, link: LinkId, id: &NodeId) -> Option<&Member> {
        self.by_id.get(id)?.iter().find(|(_, via)| *via == link).map(|(member, _)| member)
    }

    /// Newest first.
    pub fn links_to<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = LinkId> + 'a {
        let routes = self.by_id.get(&member.id).into_iter().flatten().rev();
        routes.filter(move |(known, _)| known == member).map(|(_, link)| *link)
    }

    fn unlist(&mut self, id: &NodeId, link: LinkId) {
        if let Some(routes) = self.by_id.get_mut(id) {
            routes.retain(|(_, via)| *via != link);
            if routes.is_empty() {
                self.by_id.remove(id);
            }
        }
    }
}
