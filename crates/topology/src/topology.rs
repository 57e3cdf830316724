//! The tree of sites, and where relays and minions stand in it.

mod file;

use std::cmp::Reverse;

use brine_proto::{Address, NodeId, Role, SitePath};
use brine_target::Glob;

/// A checked `topology.yaml`: one root, no cycle, and every site with relays of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    sites: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub path: SitePath,
    /// As listed, and never empty.
    pub relays: Vec<(NodeId, Address)>,
    pub stock_minions: bool,
    /// The ids it claims. `None`: it takes any id that no site claims.
    minions: Option<Vec<Glob>>,
    /// Its place in the file, which settles ties.
    position: usize,
}

impl Topology {
    /// Depth first: each site is followed by those below it.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub fn site(&self, path: &SitePath) -> Option<&Site> {
        self.sites.iter().find(|site| site.path == *path)
    }

    pub fn site_of_relay(&self, id: &NodeId) -> Option<&Site> {
        self.sites.iter().find(|site| site.address_of(id).is_some())
    }

    /// The site of a minion that asked to join at a relay of `asked_at`. `None` if no site takes it.
    pub fn place_minion(&self, id: &NodeId, asked_at: &SitePath) -> Option<&Site> {
        let depth = |site: &Site| site.path.names().count();
        let open = || self.sites.iter().filter(|site| site.minions.is_none());
        let claimants = self.sites.iter().filter(|site| site.claims(id));
        self.site(asked_at)
            .filter(|site| site.claims(id))
            .or_else(|| claimants.min_by_key(|site| (Reverse(depth(site)), site.position)))
            .or_else(|| open().filter(|site| site.path.contains(asked_at)).max_by_key(|site| depth(site)))
            .or_else(|| open().min_by_key(|site| site.position))
    }

    pub(crate) fn role_of(&self, id: &NodeId) -> Role {
        match self.site_of_relay(id).map(|site| site.path.parent()) {
            None => Role::Minion,
            Some(None) => Role::Master,
            Some(Some(_)) => Role::Syndic,
        }
    }

    /// The addresses of the relays one level above this relay.
    pub(crate) fn parents_of(&self, id: &NodeId) -> Vec<Address> {
        let parent = self.site_of_relay(id).and_then(|site| self.site(&site.path.parent()?));
        parent.iter().flat_map(|site| &site.relays).map(|(_, address)| address.clone()).collect()
    }

    pub(crate) fn relay_ids(&self) -> impl Iterator<Item = &NodeId> {
        self.sites.iter().flat_map(|site| &site.relays).map(|(id, _)| id)
    }
}

impl Site {
    pub fn address_of(&self, relay: &NodeId) -> Option<&Address> {
        self.relays.iter().find(|(id, _)| id == relay).map(|(_, address)| address)
    }

    fn claims(&self, id: &NodeId) -> bool {
        self.minions.iter().flatten().any(|glob| glob.matches(id.as_str()))
    }
}
