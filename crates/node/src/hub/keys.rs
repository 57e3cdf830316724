//! Changes of keys: an operator's decisions, other masters' records, and revocation down the tree.

use std::time::Duration;

use brine_pki::{Applicant, Identity, JoinToken, Registry, member_of};
use brine_proto::keys::{KeyName, KeyRecord, Revocation, Verdict};
use brine_proto::local::{KeyDecision, KeyInfo, KeyState, Response};
use brine_proto::wire::{Close, Down, MAX_LIST_ITEMS, Member, Up};
use brine_proto::{Fingerprint, NodeId, Role};
use brine_relay::LinkId;
use brine_store::Change;
use brine_value::map;
use bytes::Bytes;

use super::Hub;
use super::key_office::{KeyOffice, root_site};
use crate::access::audit;
use crate::clock;
use crate::socket::Client;

/// Stands for a user where `auto_accept`, an autosign file or a token has decided.
const BY_RULE: &str = "(by rule)";

impl Hub {
    pub(super) fn list_keys(&self, client: &Client) {
        let Some(office) = self.office_for(client) else { return };
        client.send(self.keys_response(office.registry.records().filter(|it| self.is_listed(it))));
    }

    /// A master is listed only as the minion that it may also be.
    pub(super) fn is_listed(&self, record: &KeyRecord) -> bool {
        record.role != Role::Master || self.roster.get(&record.name.id).is_some()
    }

    pub(super) fn decide_keys(
        &mut self,
        decision: KeyDecision,
        keys: Vec<(NodeId, Fingerprint)>,
        client: Client,
    ) {
        if self.office_for(&client).is_none() {
            return;
        }
        // A master in the topology holds the CA, and would only certify itself again.
        let mut masters: Vec<_> = self.neighbours().into_iter().map(|(id, _)| id).collect();
        masters.push(self.config().id.clone());
        let Some(KeyOffice { registry, .. }) = &mut self.office else { return };
        let mut changed = Vec::new();
        for name in keys.into_iter().map(|(id, key)| KeyName { id, key }) {
            let is_master = registry.get(&name).is_some_and(|it| it.role == Role::Master);
            let would_displace = !is_master && decision == KeyDecision::Accept;
            // Whoever admits a relay can read a whole site's jobs and pillar.
            let is_beyond_rights =
                client.rights.is_some() && registry.get(&name).is_some_and(|it| it.role.is_relay());
            if !is_beyond_rights && !(masters.contains(&name.id) && (is_master || would_displace)) {
                changed.extend(registry.decide(&name, decision));
            }
        }
        for record in &changed {
            log::info!("{} decided on the key of {}: {decision:?}", client.user, record.name.id);
            self.audit_key(&client.user, &record.name, decision);
        }
        let response = self.keys_response(changed.iter());
        self.apply_key_changes(move |hub, synced| match synced {
            Ok(()) => {
                changed.iter().for_each(|record| hub.fire_key_decision(record, decision, &client));
                client.send(response)
            }
            Err(error) => client.fail(error),
        });
    }

    pub(super) fn create_token(
        &self,
        lifetime: Duration,
        uses: Option<u32>,
        ids: Option<String>,
        client: &Client,
    ) {
        let Some(office) = self.office_for(client) else { return };
        let expires = clock::since_epoch().saturating_add(lifetime).as_secs_f64().ceil() as u64;
        match JoinToken::create(&office.authority, expires, uses, ids) {
            Ok(token) => {
                audit::record(
                    self.config(),
                    &client.user,
                    "token",
                    map! { "expires" => expires, "uses" => uses },
                );
                client.send(Response::Token(token.reveal()))
            }
            Err(error) => client.fail(format!("{error:#}")),
        }
    }

    /// A verdict is given only once the record behind it is on disk.
    pub(super) fn judge(&mut self, applicant: &Applicant) {
        let Some(office) = &mut self.office else { return };
        let name = applicant.name().clone();
        let state_in = |office: &KeyOffice| office.registry.get(&name).and_then(|record| record.state);
        let (before, considered) = (state_in(office), office.consider(&self.enroller.config, applicant));
        match state_in(office).filter(|state| Some(*state) != before) {
            Some(KeyState::Accepted) => self.audit_key(BY_RULE, &name, KeyDecision::Accept),
            Some(KeyState::Rejected) => self.audit_key(BY_RULE, &name, KeyDecision::Reject),
            _ => {}
        }
        match considered {
            Ok(note) => self.apply_key_changes(move |hub, synced| hub.give_verdict(name, note, synced)),
            Err(refusal) => self.verdict_received(name, refusal),
        }
    }

    /// `saltutil.revoke_auth` on a stock minion.
    pub(super) fn resignation_received(&mut self, member: Member) {
        let Some(office) = &mut self.office else {
            if self.send_toward_master(&Up::Resign(member.clone())).is_none() {
                log::warn!("{} asked for its key to be deleted, but no master is in reach", member.id);
            }
            return;
        };
        if member.is_stock()
            && self.enroller.config.stock.allow_minion_key_revoke
            && office.registry.admits(&member)
        {
            log::warn!("{} has deleted its own key", member.id);
            office.registry.decide(&member.key_name(), KeyDecision::Delete);
            self.audit_key(&format!("minion {}", member.id), &member.key_name(), KeyDecision::Delete);
            self.apply_key_changes(|_, _| {});
        }
    }

    pub(super) fn keys_received(&mut self, records: Vec<KeyRecord>) {
        if let Some(office) = &mut self.office {
            records.into_iter().for_each(|record| office.registry.merge(record));
            self.apply_key_changes(|_, _| {});
        }
    }

    pub(super) fn share_keys(&self, link: LinkId) {
        let records: Vec<_> =
            self.office.iter().flat_map(|office| office.registry.records()).cloned().collect();
        records.chunks(MAX_LIST_ITEMS).for_each(|some| self.send_up(link, &Up::Keys(some.to_vec())));
    }

    /// Follows a change of the topology.
    pub(super) fn place_keys(&mut self) {
        let (Some(office), config) = (&mut self.office, &self.enroller.config) else { return };
        let _ = office.place_all(config).inspect_err(|error| log::error!("cannot place the keys: {error:#}"));
        self.must_restart |= root_site(config).is_ok_and(|site| site != self.credentials.identity.site);
        self.apply_key_changes(|_, _| {});
    }

    /// At a master's start: an accepted minion is accounted for even if it has never connected.
    pub(super) fn enlist_accepted_keys(&mut self) {
        let Some(office) = &self.office else { return };
        let revocations: Vec<_> = office.registry.records().filter_map(Registry::revocation).collect();
        let is_minion = |it: &&KeyRecord| it.state == Some(KeyState::Accepted) && takes_jobs(it);
        for record in office.registry.records().filter(is_minion) {
            self.roster.insert(&member_of(record), Bytes::new());
        }
        self.revoke(revocations);
    }

    /// Cuts off the holders of these certificates here, and tells everyone below.
    pub(super) fn revoke(&mut self, revocations: Vec<Revocation>) {
        let news = self.revocations.merge(revocations);
        if news.is_empty() {
            return;
        }
        self.commit(news.iter().cloned().map(Change::Revocation).collect(), |_, _| {});
        for Revocation { name, .. } in &news {
            self.cut_off(name);
        }
        let of_relays: Vec<_> = news.iter().filter(|it| it.was_relay).cloned().collect();
        for (link, child) in self.children.keys().filter_map(|link| Some((*link, self.relay.child(*link)?))) {
            let relevant = if child.kind.minion().is_some() { &of_relays } else { &news };
            relevant
                .chunks(MAX_LIST_ITEMS)
                .for_each(|some| self.send_down(link, Down::Revoked(some.to_vec())));
        }
        let void_parents = self.parents.iter().filter(|(_, parent)| self.revocations.voids(&parent.identity));
        for link in void_parents.map(|(link, _)| *link).collect::<Vec<_>>() {
            self.leave_parent(link, "its key is revoked");
        }
        if self.revocations.voids(&self.credentials.identity) {
            if self.office.is_some() { self.must_restart = true } else { self.resign() }
        }
    }

    fn cut_off(&mut self, name: &KeyName) {
        let is_void = |identity: &Identity| self.revocations.voids(identity);
        let link = self.child_by_id.get(&name.id).copied();
        let link =
            link.filter(|link| self.children[link].peer.as_ref().is_some_and(|peer| is_void(&peer.identity)));
        // A master's roster follows its records instead, and holds no certificates.
        let claimed = self.roster.certificate(&name.id).and_then(|it| Identity::claimed_by(it).ok());
        if let Some(member) = claimed.filter(is_void).map(|identity| identity.member()) {
            self.forget_member(&member);
            self.relay.member_revoked(clock::now(), &member);
        }
        if let Some(link) = link {
            self.expel(link, Close::Revoked, "its certificate is revoked");
        }
    }

    /// Makes the registry's changes take effect, stores them, shares them, and then runs `then`.
    pub(super) fn apply_key_changes(
        &mut self,
        then: impl FnOnce(&mut Hub, Result<(), String>) + Send + 'static,
    ) {
        let Some(office) = &mut self.office else { return };
        let changes = office.registry.take_changes();
        changes.iter().for_each(|record| self.follow_record(&record.name.id));
        let waiting: Vec<_> =
            changes.iter().map(|it| it.name.clone()).filter(|it| self.applicants.contains(it)).collect();
        self.commit(changes.iter().cloned().map(Change::Key).collect(), move |hub, synced| {
            then(hub, synced.clone());
            let is_decided = |hub: &Hub, name: &KeyName| {
                let record = hub.office.as_ref().and_then(|office| office.registry.get(name));
                record.is_none_or(|record| record.state != Some(KeyState::Pending))
            };
            for name in waiting {
                if hub.applicants.contains(&name) && is_decided(hub, &name) {
                    hub.give_verdict(name, String::new(), synced.clone());
                }
            }
        });
        self.revoke(changes.iter().filter_map(Registry::revocation).collect());
        for (link, _) in self.welcomed_parents() {
            changes.chunks(MAX_LIST_ITEMS).for_each(|some| self.send_up(link, &Up::Keys(some.to_vec())));
        }
    }

    /// Makes the roster agree with the records for one id.
    fn follow_record(&mut self, id: &NodeId) {
        let Some(office) = &self.office else { return };
        let accepted = office.registry.accepted(id).map(|record| (member_of(record), takes_jobs(record)));
        if let Some(old) = self.roster.get(id).cloned() {
            match &accepted {
                Some((new, _)) if *new == old => return,
                Some((new, _)) if new.key == old.key => self.learn(new, Bytes::new(), None),
                _ => self.forget_member(&old),
            }
            self.relay.member_revoked(clock::now(), &old);
        }
        if let Some((member, true)) = accepted {
            self.roster.insert(&member, Bytes::new());
        }
    }

    fn give_verdict(&mut self, name: KeyName, note: String, synced: Result<(), String>) {
        let Some(office) = &self.office else { return };
        let verdict = match synced {
            Ok(()) => office.verdict(self.config(), &name, note),
            Err(_) => Verdict::Refused("the master cannot write to its disk".into()),
        };
        self.fire_auth(&name);
        self.verdict_received(name, verdict);
    }

    pub(super) fn audit_key(&self, user: &str, KeyName { id, key }: &KeyName, decision: KeyDecision) {
        let details =
            map! { "decision" => decision.name(), "id" => id.as_str(), "fingerprint" => key.to_string() };
        audit::record(self.config(), user, "key", details);
    }

    pub(super) fn office_for(&self, client: &Client) -> Option<&KeyOffice> {
        if self.office.is_none() {
            client.fail(format!("{} is a syndic; keys are managed at a master", self.config().id));
        }
        self.office.as_ref()
    }

    fn keys_response<'a>(&self, records: impl Iterator<Item = &'a KeyRecord>) -> Response {
        let describe = |record: &KeyRecord| {
            Some(KeyInfo {
                id: record.name.id.clone(),
                state: record.state?,
                role: record.role,
                site: record.site.clone(),
                fingerprint: record.name.key,
                public_key: record.public_key.clone(),
            })
        };
        Response::Keys {
            master_finger: self.credentials.trust.fingerprint(),
            keys: records.filter_map(describe).collect(),
        }
    }
}

/// A relay of ours takes jobs only if it says so.
fn takes_jobs(record: &KeyRecord) -> bool {
    record.role == Role::Minion || brine_pki::is_stock_key(&record.public_key)
}
