//! The hub's side of the metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brine_proto::local::{KeyState, TreeSite};
use brine_proto::{Address, NodeId, SitePath};
use brine_relay::Source;

use super::Hub;
use crate::metrics::Census;
use crate::profile;

impl Hub {
    pub fn census(&self) -> Census {
        let _timer = profile::time("relay: census for the metrics");
        Census {
            identity: self.credentials.identity.clone(),
            ca_expires: self.credentials.trust.expires(),
            sites: self.vouched_sites(),
            parents: self.links_upward(),
            attached_minions: self.relay.attached_minions(),
            keys: self.count_keys(),
            open_jobs: self.relay.load().open_jobs,
            outbox: self.backlog.outbox(),
            unsettled_event_bytes: self.unsettled_event_bytes(),
            export_lags: self.exporting.lags(),
            job_cache_bytes: self.store.used_bytes(),
            job_cache_limit_bytes: self.config().max_cache_bytes,
        }
    }

    /// A syndic may name any relay or site below its own, and each name would be a new series for Prometheus to keep.
    fn vouched_sites(&self) -> BTreeMap<String, TreeSite> {
        let (mut sites, mut vouched) = (self.tree().sites, BTreeSet::new());
        for TreeSite { path, relays, .. } in &mut sites {
            relays.retain(|relay| relay.address.is_some() || self.is_certified_relay(&relay.id, path));
            vouched.extend(relays.iter().map(|relay| relay.id.clone()));
        }
        for relay in sites.iter_mut().flat_map(|site| &mut site.relays) {
            relay.links.retain(|(parent, _)| vouched.contains(parent));
        }
        sites.retain(|site| site.minions_known > 0 || !site.relays.is_empty());
        let mut labelled = BTreeMap::new();
        for site in sites {
            // Two have one name while the topology is moving a site.
            let label =
                if labelled.contains_key(site.path.name()) { site.path.as_str() } else { site.path.name() };
            labelled.insert(label.to_owned(), site);
        }
        labelled
    }

    fn is_certified_relay(&self, id: &NodeId, site: &SitePath) -> bool {
        let linked = self.child_by_id.get(id).and_then(|link| self.children.get(link)?.peer.as_ref());
        let identities = linked.map(|peer| &peer.identity).into_iter().chain([&self.credentials.identity]);
        let accepted = self.office.as_ref().and_then(|office| office.registry.accepted(id));
        let mut places = identities
            .filter(|identity| identity.id == *id)
            .map(|identity| (identity.role, &identity.site))
            .chain(accepted.map(|record| (record.role, &record.site)));
        places.any(|(role, at)| role.is_relay() && at == site)
            || self.roster.stock_syndics().any(|syndic| (&syndic.id, &syndic.site) == (id, site))
    }

    /// A parent that the topology does not name goes by its address, since it has no id while it is down.
    fn links_upward(&self) -> BTreeMap<String, Option<Duration>> {
        let listed =
            self.credentials.identity.site.parent().map(|site| self.relays_of(&site)).unwrap_or_default();
        let name = |address: &Address| {
            let id = listed.iter().find(|(_, known)| known == address).map(|(id, _)| id.to_string());
            id.unwrap_or_else(|| address.to_string())
        };
        let wanted = listed.iter().map(|(_, address)| address).chain(&self.config().masters);
        let up = self.welcomed_parents().filter(|(_, parent)| parent.source == Source::Parent);
        let up = up.map(|(_, parent)| (name(&parent.address), Some(parent.sender.round_trip())));
        wanted.map(|address| (name(address), None)).chain(up).collect()
    }

    fn count_keys(&self) -> BTreeMap<KeyState, usize> {
        let states = [KeyState::Accepted, KeyState::Pending, KeyState::Rejected, KeyState::Denied];
        let mut counts = BTreeMap::from(states.map(|state| (state, 0)));
        let is_master = self.visit_keys(|record| {
            record.state.into_iter().for_each(|state| *counts.entry(state).or_default() += 1)
        });
        if is_master { counts } else { BTreeMap::new() }
    }
}
