//! The keys that a Salt master or syndic had on this host become the tree's, and so do keys made for minions to come.

use anyhow::Result;
use brine_classic::{ListedKey, PublicKey, SaltPki};
use brine_pki::{Admission, Applicant};
use brine_proto::keys::KeyName;
use brine_proto::local::{KeyDecision, KeyState, Response};
use brine_proto::{NodeId, Role, SitePath, file};
use brine_topology::Config;
use bytes::Bytes;

use super::Hub;
use super::key_office::{KeyOffice, place};
use crate::socket::Client;

/// Present in our own folder once Salt's lists have been taken over.
const MARKER: &str = "adopted";

/// Whether a syndic has keys of Salt's that the master has yet to be given.
pub fn has_keys_to_hand_over(config: &Config) -> bool {
    let has_keys =
        config.stock.master_pki_dir.join("minions").read_dir().is_ok_and(|mut it| it.next().is_some());
    has_keys && !config.pki_dir.join(MARKER).exists()
}

pub(super) fn keys_to_hand_over(config: &Config) -> Result<Vec<(NodeId, Bytes, KeyState)>> {
    let listed = SaltPki(&config.stock.master_pki_dir).listed_keys()?.into_iter();
    let decided = listed.filter(|it| matches!(it.state, KeyState::Accepted | KeyState::Rejected));
    Ok(decided.map(|it| (it.id, it.key.der().clone(), it.state)).collect())
}

pub(super) fn mark_adopted(config: &Config) {
    let marked = file::replace(&config.pki_dir.join(MARKER), b"", 0o644);
    let _ = marked.inspect_err(|error| log::error!("{error}"));
}

impl Hub {
    /// At a master's start. Accepted keys are read each time, for those accepted during a spell back on Salt.
    pub(super) fn adopt_listed_keys(&mut self) -> Result<()> {
        let (Some(office), config) = (&mut self.office, self.enroller.config.clone()) else { return Ok(()) };
        let (site, is_first) = (&self.credentials.identity.site, !config.pki_dir.join(MARKER).exists());
        let listed = SaltPki(&config.stock.master_pki_dir).listed_keys()?;
        let (has_any, mut count) = (!listed.is_empty(), 0);
        for ListedKey { id, key, state } in listed {
            let admission = match state {
                KeyState::Accepted => Admission::Inherited,
                _ if !is_first => continue,
                KeyState::Rejected => Admission::Reject,
                KeyState::Pending => Admission::Manual,
                KeyState::Denied if office.registry.accepted(&id).is_some() => Admission::Manual,
                KeyState::Denied => continue,
            };
            count += usize::from(office.adopt(&config, id, &key, site, admission));
        }
        if count > 0 {
            log::info!("adopted {count} keys from {}", config.stock.master_pki_dir.display());
        }
        if has_any {
            self.apply_key_changes(move |_, synced| synced.into_iter().for_each(|()| mark_adopted(&config)));
        }
        Ok(())
    }

    /// Accepts a key that was made for a minion to come. Answered by `Value`: false if the id has one already.
    pub fn preseed(&mut self, id: NodeId, key: &PublicKey, client: Client) {
        let (config, site) = (self.enroller.config.clone(), self.credentials.identity.site.clone());
        let Some(office) = &mut self.office else {
            return client.fail(format!("{} is a syndic; keys are managed at a master", config.id));
        };
        let applicant = Applicant::stock(id.clone(), key.der().clone(), site.clone());
        match place(&config, &applicant) {
            Ok((Role::Minion, _)) => {}
            Ok(_) => {
                return client.refuse(format!("{id} is a relay, whose key is for an operator to accept"));
            }
            Err(reason) => return client.refuse(reason),
        }
        let is_new = office.registry.accepted(&id).is_none()
            && office.adopt(&config, id, key, &site, Admission::Inherited);
        if is_new {
            self.audit_key(&client.user, applicant.name(), KeyDecision::Accept);
        }
        self.apply_key_changes(move |_, synced| match synced {
            Ok(()) => client.send(Response::Value { value: is_new.into(), retcode: 0 }),
            Err(error) => client.fail(error),
        });
    }
}

impl KeyOffice {
    /// Takes over what Salt had decided at a syndic, for the minions of that syndic's own site.
    pub(super) fn adopt_from_syndic(
        &mut self,
        config: &Config,
        syndic: &KeyName,
        keys: &[(NodeId, Bytes, KeyState)],
    ) {
        let site = self.registry.accepted(&syndic.id).map(|record| record.site.clone());
        let Some(site) = site.filter(|_| self.registry.take_right_to_adopt(syndic)) else {
            return log::debug!("{} has handed over its keys before", syndic.id);
        };
        let mut count = 0;
        for (id, key, state) in keys {
            let admission =
                if *state == KeyState::Accepted { Admission::Inherited } else { Admission::Reject };
            let adopt = |key| self.adopt(config, id.clone(), &key, &site, admission);
            count += usize::from(PublicKey::from_der(key).is_ok_and(adopt));
        }
        log::info!("adopted {count} of the {} keys that Salt had decided on at {}", keys.len(), syndic.id);
    }

    /// Returns whether the key is listed anew. One that was deleted here stays deleted.
    fn adopt(
        &mut self,
        config: &Config,
        id: NodeId,
        key: &PublicKey,
        site: &SitePath,
        admission: Admission,
    ) -> bool {
        let applicant = Applicant::stock(id, key.der().clone(), site.clone());
        let is_open = |state| state == Some(KeyState::Pending) && admission != Admission::Manual;
        if self.registry.get(applicant.name()).is_some_and(|it| it.was_accepted || !is_open(it.state)) {
            return false;
        }
        match place(config, &applicant) {
            Ok((role, placed)) if site.contains(&placed) => {
                self.registry.apply(&applicant, role, placed, admission);
                return true;
            }
            Ok((_, placed)) => {
                log::warn!("not adopting {}: it belongs to site {placed}", applicant.name().id)
            }
            Err(reason) => log::warn!("not adopting {}: {reason}", applicant.name().id),
        }
        false
    }
}
