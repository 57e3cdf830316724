//! The list of void certificates. It only grows, so lists from any source merge in any order.

use std::collections::BTreeMap;

use brine_proto::keys::{KeyName, Revocation};

use crate::Identity;

#[derive(Clone, Debug, Default)]
pub struct Revocations(BTreeMap<KeyName, Revocation>);

impl Revocations {
    /// Returns those that were news.
    pub fn merge(&mut self, revocations: impl IntoIterator<Item = Revocation>) -> Vec<Revocation> {
        let mut news = Vec::new();
        for mut revocation in revocations {
            let known = self.0.get(&revocation.name);
            if let Some(known) = known {
                revocation.valid_from = revocation.valid_from.max(known.valid_from);
                revocation.was_relay |= known.was_relay;
            }
            if known != Some(&revocation) {
                self.0.insert(revocation.name.clone(), revocation.clone());
                news.push(revocation);
            }
        }
        news
    }

    pub fn voids(&self, identity: &Identity) -> bool {
        self.0.get(&identity.key_name()).is_some_and(|known| identity.generation < known.valid_from)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Revocation> {
        self.0.values()
    }
}
