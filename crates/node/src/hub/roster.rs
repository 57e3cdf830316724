//! Every minion that this relay can target, connected or not.

use std::collections::{BTreeMap, BTreeSet};

use brine_proto::NodeId;
use brine_proto::record::KnownMember;
use brine_proto::wire::{Kind, Member};
use brine_target::{Inventory, Target};
use brine_value::{Map, msgpack};
use bytes::Bytes;

#[derive(Default)]
pub(super) struct Roster {
    /// A master leaves the certificates out: its own records vouch for keys.
    members: BTreeMap<NodeId, (Member, Bytes)>,
    inventory: Inventory,
    /// These members are not in the inventory: a target names their minions, never them.
    stock_syndics: BTreeSet<NodeId>,
    /// Those that our parents have yet to hear news of.
    changed: BTreeSet<NodeId>,
    /// Relays below us that run no jobs, for a parent that may remember when they did.
    pub retired: BTreeMap<NodeId, Member>,
}

impl Roster {
    pub fn get(&self, id: &NodeId) -> Option<&Member> {
        self.members.get(id).map(|(member, _)| member)
    }

    pub fn certificate(&self, id: &NodeId) -> Option<&Bytes> {
        self.members.get(id).map(|(_, certificate)| certificate)
    }

    /// In id order.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.values().map(|(member, _)| member)
    }

    /// Returns whether that is news. Under a new key it is another host, whose grains are not known yet.
    pub fn insert(&mut self, member: &Member, certificate: Bytes) -> bool {
        let entry = (member.clone(), certificate);
        let old = self.members.insert(member.id.clone(), entry.clone());
        if old.as_ref().is_some_and(|(old, _)| (old.key, old.kind) != (member.key, member.kind)) {
            self.inventory.remove(&member.id);
            self.stock_syndics.remove(&member.id);
        }
        if member.kind == Kind::StockSyndic {
            self.stock_syndics.insert(member.id.clone());
        } else {
            self.inventory.insert(member.id.clone(), member.site.clone());
        }
        self.retired.remove(&member.id);
        old != Some(entry)
    }

    pub fn remove(&mut self, id: &NodeId) {
        self.members.remove(id);
        self.inventory.remove(id);
        self.stock_syndics.remove(id);
    }

    pub fn stock_syndics(&self) -> impl Iterator<Item = &Member> {
        self.stock_syndics.iter().filter_map(|id| self.get(id))
    }

    pub fn can_have_grains(&self, id: &NodeId) -> bool {
        !self.stock_syndics.contains(id)
    }

    pub fn has_grains(&self, id: &NodeId) -> bool {
        self.inventory.grain(id, "id").is_some()
    }

    /// Returns whether that is news.
    pub fn set_grains(&mut self, id: &NodeId, grains: Map) -> bool {
        let is_news = self.inventory.grains(id).as_ref() != Some(&grains);
        if is_news {
            self.inventory.set_grains(id, grains);
        }
        is_news
    }

    pub fn grains(&self, id: &NodeId) -> Option<Map> {
        self.inventory.grains(id)
    }

    pub fn set_pillar(&mut self, id: &NodeId, pillar: Map) {
        self.inventory.set_pillar(id, pillar);
    }

    pub fn record(&self, id: &NodeId) -> Option<KnownMember> {
        let (member, certificate) = self.members.get(id)?.clone();
        let grains = self.inventory.grains(id).filter(|grains| !grains.is_empty());
        Some(KnownMember { member, certificate, grains: grains.map(|grains| msgpack::pack(&grains).into()) })
    }

    /// In id order.
    pub fn select(&self, target: &Target) -> Result<Vec<Member>, brine_target::Error> {
        Ok(self.inventory.select(target)?.iter().filter_map(|id| self.get(id)).cloned().collect())
    }

    pub fn mark_changed(&mut self, id: NodeId) {
        self.changed.insert(id);
    }

    pub fn take_changed(&mut self) -> BTreeSet<NodeId> {
        std::mem::take(&mut self.changed)
    }
}
