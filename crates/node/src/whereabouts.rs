//! What a minion, or a syndic without a topology, remembers of the tree, in the file `relays` beside its key.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use brine_pki::{Identity, Revocations};
use brine_proto::keys::Revocation;
use brine_proto::{Address, NodeId, SitePath, file, record};
use brine_topology::ring;
use serde::{Deserialize, Serialize};

pub struct Whereabouts {
    path: PathBuf,
    stored: Stored,
    revoked: Revocations,
}

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
struct Stored {
    /// The addresses in `master`, each with the site that first answered there.
    masters: Vec<(Address, Option<SitePath>)>,
    /// Our site's relays, in the order that we try them.
    relays: Vec<(NodeId, Address)>,
    revoked_relays: Vec<Revocation>,
}

impl Whereabouts {
    pub fn load(pki_dir: &Path) -> Result<Self> {
        let path = pki_dir.join("relays");
        let stored: Stored = match fs_err::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Stored::default(),
            bytes => record::decode(&bytes?).with_context(|| {
                format!("cannot read {}; remove it to start from `master`", path.display())
            })?,
        };
        let mut revoked = Revocations::default();
        revoked.merge(stored.revoked_relays.iter().cloned());
        Ok(Self { path, stored, revoked })
    }

    /// Returns whether `master` has changed. If so, the operator means to point us elsewhere.
    pub fn set_masters(&mut self, masters: &[Address]) -> bool {
        if self.stored.masters.iter().map(|(address, _)| address).eq(masters) {
            return false;
        }
        self.update(|stored| {
            let site_at = |address| stored.masters.iter().find(|(known, _)| known == address)?.1.clone();
            stored.masters = masters.iter().map(|address| (address.clone(), site_at(address))).collect();
            stored.relays.clear();
        })
    }

    /// Returns whether they have changed.
    pub fn set_relays(&mut self, minion: &NodeId, relays: &[(NodeId, Address)]) -> bool {
        let ids: Vec<_> = relays.iter().map(|(id, _)| id.clone()).collect();
        let in_order = ring::preference(minion, &ids).into_iter().map(|index| relays[index].clone());
        self.update(|stored| stored.relays = in_order.collect())
    }

    /// Every address to try, best first.
    pub fn candidates(&self) -> Vec<Address> {
        let mut all: Vec<_> = self.stored.relays.iter().map(|(_, address)| address.clone()).collect();
        for (address, _) in &self.stored.masters {
            if !all.contains(address) {
                all.push(address.clone());
            }
        }
        all
    }

    /// The addresses of the relays that we would rather be attached to than `relay`.
    pub fn better_than(&self, relay: &NodeId) -> Vec<Address> {
        self.stored
            .relays
            .iter()
            .take_while(|(id, _)| id != relay)
            .map(|(_, address)| address.clone())
            .collect()
    }

    /// Notes who answered at `address`, and says whether the operator sent us to that site. A relay that
    /// turns up at another site's address may not claim us.
    pub fn is_sent_to(&mut self, address: &Address, site: &SitePath) -> bool {
        let Some(index) = self.stored.masters.iter().position(|(master, _)| master == address) else {
            return false;
        };
        self.update(|stored| {
            stored.masters[index].1.get_or_insert_with(|| site.clone());
        });
        // A site keeps its name, and those below it, when it moves under another parent.
        let is_same = |first: &SitePath| {
            first.name() == site.name() && first.parent().is_some() == site.parent().is_some()
        };
        self.stored.masters[index].1.as_ref().is_some_and(is_same)
    }

    pub fn revoke(&mut self, revocations: Vec<Revocation>) {
        if !self.revoked.merge(revocations).is_empty() {
            let all = self.revoked.iter().cloned().collect();
            self.update(|stored| stored.revoked_relays = all);
        }
    }

    pub fn is_revoked(&self, relay: &Identity) -> bool {
        self.revoked.voids(relay)
    }

    fn update(&mut self, change: impl FnOnce(&mut Stored)) -> bool {
        let before = self.stored.clone();
        change(&mut self.stored);
        let is_changed = self.stored != before;
        if is_changed && let Err(error) = file::replace(&self.path, &record::encode(&self.stored), 0o600) {
            log::error!("{error}");
        }
        is_changed
    }
}
