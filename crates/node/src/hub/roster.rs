//! Every minion that this relay can target, connected or not.

use std::collections::{BTreeMap, BTreeSet};

use brine_proto::record::KnownMember;
use brine_proto::wire::{Kind, Member};
use brine_proto::{NodeId, SitePath};
use brine_target::{Inventory, PackedMap, Target};
use brine_value::Map;
use bytes::Bytes;

use super::headcount::Headcount;

/// Looking each match up beats a walk through all members while they are fewer than one in this many.
const LOOKED_UP_SHARE: usize = 32;
/// An empty dict.
const NO_GRAINS: [u8; 1] = [0x80];

#[derive(Default)]
pub(super) struct Roster {
    /// A master leaves the certificates out: its own records vouch for keys.
    members: BTreeMap<NodeId, (Member, Bytes)>,
    inventory: Inventory,
    headcount: Headcount,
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
        self.retired.remove(&member.id);
        let old = self.members.get(&member.id);
        if old.is_some_and(|old| (&old.0, &old.1) == (member, &certificate)) {
            return false;
        }
        // Each message brings its own copies of the id and the site, and one of each is enough.
        let mut member = Member { id: old.map_or(&member.id, |(old, _)| &old.id).clone(), ..member.clone() };
        if old.is_some_and(|(old, _)| (old.key, old.kind) != (member.key, member.kind)) {
            self.inventory.remove(&member.id);
            self.stock_syndics.remove(&member.id);
        }
        if member.kind == Kind::StockSyndic {
            self.stock_syndics.insert(member.id.clone());
        } else {
            member.site = self.inventory.insert(member.id.clone(), member.site).clone();
        }
        old.inspect(|(old, _)| self.headcount.remove(old));
        self.headcount.add(&member);
        self.members.insert(member.id.clone(), (member, certificate));
        true
    }

    pub fn remove(&mut self, id: &NodeId) {
        self.members.remove(id).inspect(|(member, _)| self.headcount.remove(member));
        self.inventory.remove(id);
        self.stock_syndics.remove(id);
    }

    /// Call it when the member or a route to it has changed.
    pub fn recount(&mut self, id: &NodeId, is_connected: impl FnOnce(&Member) -> bool) {
        if let Some((member, _)) = self.members.get(id) {
            self.headcount.set_connected(member, is_connected(member));
        }
    }

    /// The minions of a site itself, and how many of them are connected.
    pub fn headcount(&self, site: &SitePath) -> (usize, usize) {
        self.headcount.of(site)
    }

    pub fn stock_syndics(&self) -> impl Iterator<Item = &Member> {
        self.stock_syndics.iter().filter_map(|id| self.get(id))
    }

    pub fn is_stock_syndic(&self, id: &NodeId) -> bool {
        self.stock_syndics.contains(id)
    }

    /// The sites that have members, in no order.
    pub fn sites(&self) -> impl Iterator<Item = &SitePath> {
        self.inventory.sites().chain(self.stock_syndics().map(|syndic| &syndic.site))
    }

    pub fn can_have_grains(&self, id: &NodeId) -> bool {
        !self.is_stock_syndic(id)
    }

    pub fn has_grains(&self, id: &NodeId) -> bool {
        self.inventory.has_grain(id, "id")
    }

    /// Returns whether that is news.
    pub fn set_grains(&mut self, id: &NodeId, grains: &PackedMap) -> bool {
        self.inventory.set_packed_grains(id, grains)
    }

    pub fn grains(&self, id: &NodeId) -> Option<Map> {
        self.inventory.grains(id)
    }

    pub fn set_pillar(&mut self, id: &NodeId, pillar: Map) {
        self.inventory.set_pillar(id, pillar);
    }

    pub fn record(&self, id: &NodeId) -> Option<KnownMember> {
        let (member, certificate) = self.members.get(id)?.clone();
        let grains = self.inventory.packed_grains(id).filter(|grains| *grains != NO_GRAINS);
        Some(KnownMember { member, certificate, grains: grains.map(Bytes::from) })
    }

    /// In id order.
    pub fn select(&self, target: &Target) -> Result<Vec<Member>, brine_target::Error> {
        let ids = self.inventory.select(target)?;
        let (mut members, mut selected) = (self.members(), Vec::with_capacity(ids.len()));
        let is_few = ids.len() < members.len() / LOOKED_UP_SHARE;
        let find = |id| if is_few { self.get(id) } else { members.find(|member| member.id == *id) };
        selected.extend(ids.into_iter().filter_map(find).cloned());
        Ok(selected)
    }

    pub fn mark_changed(&mut self, id: NodeId) {
        self.changed.insert(id);
    }

    pub fn take_changed(&mut self) -> BTreeSet<NodeId> {
        std::mem::take(&mut self.changed)
    }
}
