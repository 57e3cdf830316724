//! What the console's views need to know of the hub. Nothing is copied here but a page.

use brine_proto::keys::KeyRecord;
use brine_proto::wire::Member;
use brine_proto::{Call, NodeId, SitePath, Work};
use brine_relay::Source;

use super::Hub;
use crate::socket::Client;

impl Hub {
    pub fn site(&self) -> &SitePath {
        &self.credentials.identity.site
    }

    pub fn fleet_size(&self) -> usize {
        self.roster.members().len()
    }

    pub fn has_stock_syndics(&self) -> bool {
        self.roster.stock_syndics().next().is_some()
    }

    /// Shows `visit` each of these minions, which are in id order, and whether it is connected.
    pub fn visit_members<'a>(&'a self, ids: &[NodeId], mut visit: impl FnMut(&'a Member, bool)) {
        let mut members = self.roster.members().peekable();
        for id in ids {
            while members.next_if(|member| member.id < *id).is_some() {}
            if let Some(member) = members.next_if(|member| member.id == *id) {
                visit(member, self.relay.route(member, Source::Own).is_some());
            }
        }
    }

    /// Tells the minions on which the client's rules permit the call.
    pub fn where_permitted(&self, client: &Client, call: Call) -> impl Fn(&NodeId) -> bool + use<> {
        let reach = client.rights.as_ref().and_then(|rights| self.reach(rights, Some(&call)));
        let is_barred = self.acl.bars(&client.user, &Work::Single(call));
        move |id| !is_barred && reach.as_ref().is_none_or(|ids| ids.contains(id))
    }

    /// Shows `visit` the keys that `brine key` lists, in id order. Says whether this relay has keys at all.
    pub fn visit_keys<'a>(&'a self, visit: impl FnMut(&'a KeyRecord)) -> bool {
        let Some(office) = &self.office else { return false };
        office.registry.records().filter(|record| self.is_listed(record)).for_each(visit);
        true
    }
}
