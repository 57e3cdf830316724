//! A master's record of every key, and the rules by which a key changes state. No I/O.
//!
//! Records are ordered so that masters which decide apart agree once they exchange them: the later epoch
//! wins, and within one epoch the harsher state. So a revocation beats any decision made without knowing of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use brine_proto::keys::{Generation, KeyName, KeyRecord, Revocation};
use brine_proto::local::{KeyDecision, KeyState};
use brine_proto::wire::Member;
use brine_proto::{NodeId, Role, SitePath};

use crate::{Applicant, identity, is_stock_key};

/// Keys that no operator has accepted. Anyone who can reach a relay can add one.
pub const MAX_UNACCEPTED_KEYS: usize = 100_000;
pub const MAX_DENIED_KEYS_PER_ID: usize = 8;
/// Keys deleted before they were accepted. They are remembered until a restart, so that a new application
/// outranks the deletion, and masters do not pass the two back and forth for ever.
const MAX_DISCARDED_KEYS: usize = MAX_UNACCEPTED_KEYS;

#[derive(Default)]
pub struct Registry {
    by_id: BTreeMap<NodeId, Vec<KeyRecord>>,
    unaccepted: usize,
    discarded: usize,
    token_uses: HashMap<u64, u32>,
    changes: Vec<KeyRecord>,
    /// The CA that a key which is accepted now gets its first certificate from.
    pub issuing_ca: u32,
}

/// What the master's config says of an applicant.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Admission {
    Manual,
    Automatic,
    Token(u64),
    /// An operator accepted it, or its predecessor, under Salt.
    Inherited,
    Reject,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Standing {
    Listed(KeyState),
    /// There is no room to list it.
    Overflow,
}

impl Registry {
    pub fn new(records: Vec<KeyRecord>) -> Self {
        let mut registry = Self::default();
        // Each record was read with a copy of its site's path, and one for all is enough.
        let mut sites = HashSet::new();
        for mut record in records {
            sites.insert(record.site.clone());
            record.site = sites.get(&record.site).cloned().unwrap_or(record.site);
            registry.keep(record);
        }
        registry
    }

    pub fn get(&self, name: &KeyName) -> Option<&KeyRecord> {
        self.of(&name.id).find(|record| record.name == *name)
    }

    pub fn accepted(&self, id: &NodeId) -> Option<&KeyRecord> {
        self.of(id).find(|record| record.state == Some(KeyState::Accepted))
    }

    pub fn admits(&self, member: &Member) -> bool {
        self.accepted(&member.id).is_some_and(|record| member_of(record) == *member)
    }

    /// In id order, with deleted keys.
    pub fn records(&self) -> impl Iterator<Item = &KeyRecord> {
        self.by_id.values().flatten()
    }

    pub fn token_uses(&self, serial: u64) -> u32 {
        self.token_uses.get(&serial).copied().unwrap_or(0)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// The records changed since the last call, to be stored and sent to other masters.
    pub fn take_changes(&mut self) -> Vec<KeyRecord> {
        std::mem::take(&mut self.changes)
    }

    /// Lists an applicant in `role` and `site`. A key that is accepted or rejected stays as it is.
    pub fn apply(
        &mut self,
        applicant: &Applicant,
        role: Role,
        site: SitePath,
        admission: Admission,
    ) -> Standing {
        let name = applicant.name();
        let known = self.get(name).cloned();
        if let Some(state @ (KeyState::Accepted | KeyState::Rejected)) =
            known.as_ref().and_then(|it| it.state)
        {
            return Standing::Listed(state);
        }
        // Only an operator admits a relay, or a key that an operator once revoked.
        let was_revoked = known.as_ref().is_some_and(|it| it.was_accepted);
        let needs_operator = role.is_relay() || was_revoked;
        let holds_id =
            |other: &&KeyRecord| other.name != *name && !matches!(other.state, None | Some(KeyState::Denied));
        let state = match admission {
            _ if self.of(&name.id).any(|other| holds_id(&other)) => KeyState::Denied,
            Admission::Reject => KeyState::Rejected,
            Admission::Automatic | Admission::Token(_) if !needs_operator => KeyState::Accepted,
            Admission::Inherited if !was_revoked => KeyState::Accepted,
            _ => KeyState::Pending,
        };
        let denied = self.of(&name.id).filter(|it| it.state == Some(KeyState::Denied)).count();
        let is_full = self.unaccepted >= MAX_UNACCEPTED_KEYS
            || (state == KeyState::Denied && denied >= MAX_DENIED_KEYS_PER_ID);
        if !known.as_ref().is_some_and(KeyRecord::is_worth_keeping) && state != KeyState::Accepted && is_full
        {
            return Standing::Overflow;
        }
        let mut record = known.unwrap_or_else(|| KeyRecord {
            name: name.clone(),
            public_key: applicant.application().public_key.clone(),
            state: Some(KeyState::Pending),
            role,
            site: site.clone(),
            generation: Generation::default(),
            was_accepted: false,
            was_relay: false,
            token: None,
            may_adopt: role == Role::Syndic && applicant.application().adoption.is_some(),
            ca: 0,
        });
        place(&mut record, role, site);
        if let (KeyState::Accepted, Admission::Token(serial)) = (state, admission) {
            record.token = Some(serial);
        }
        self.transition(record, Some(state));
        Standing::Listed(state)
    }

    /// Carries out an operator's decision. Returns the record as it was, if that changed anything.
    pub fn decide(&mut self, name: &KeyName, decision: KeyDecision) -> Option<KeyRecord> {
        let before = self.get(name).filter(|record| record.state.is_some())?.clone();
        let state = match decision {
            KeyDecision::Accept => Some(KeyState::Accepted),
            KeyDecision::Reject => Some(KeyState::Rejected),
            KeyDecision::Delete => None,
        };
        if before.state == state {
            return None;
        }
        if decision == KeyDecision::Accept {
            let is_rival =
                |it: &&KeyRecord| it.name != *name && it.state.is_some_and(|it| it != KeyState::Denied);
            for rival in self.of(&name.id).filter(is_rival).cloned().collect::<Vec<_>>() {
                self.transition(rival, None);
            }
        }
        self.transition(before.clone(), state);
        Some(before)
    }

    /// Gives a key another role or site, which voids the certificates that it has.
    pub fn relocate(&mut self, name: &KeyName, role: Role, site: SitePath) {
        let Some(mut record) = self.get(name).cloned() else { return };
        place(&mut record, role, site);
        let state = record.state;
        self.transition(record, state);
    }

    /// Records that the node has a certificate of this CA.
    pub fn note_ca(&mut self, name: &KeyName, ca: u32) {
        if let Some(record) = self.get(name).filter(|record| record.ca < ca).cloned() {
            self.put(KeyRecord { ca, ..record });
        }
    }

    /// Whether an accepted syndic may bring keys with it, which it may once.
    pub fn take_right_to_adopt(&mut self, name: &KeyName) -> bool {
        let record = self.accepted(&name.id).filter(|it| it.name == *name && it.may_adopt).cloned();
        record.map(|record| self.put(KeyRecord { may_adopt: false, ..record })).is_some()
    }

    /// Takes what another master's record adds to ours.
    pub fn merge(&mut self, theirs: KeyRecord) {
        let ours = self.get(&theirs.name);
        let merged = match ours {
            Some(ours) => join(ours.clone(), theirs),
            None => theirs,
        };
        if ours == Some(&merged) {
            return;
        }
        let rival = self.accepted(&merged.name.id).filter(|it| it.name != merged.name).cloned();
        self.put(merged.clone());
        if let Some(rival) = rival.filter(|_| merged.state == Some(KeyState::Accepted)) {
            // Each master accepted a different key for one id. Both pick the same loser.
            let loser = if rival.name.key < merged.name.key { merged } else { rival };
            self.transition(loser, Some(KeyState::Denied));
        }
    }

    /// The certificates that a record voids, if any were issued.
    pub fn revocation(record: &KeyRecord) -> Option<Revocation> {
        let valid_from = match record.state {
            None | Some(KeyState::Rejected) => {
                Generation { epoch: record.generation.epoch.saturating_add(1), moves: 0 }
            }
            Some(KeyState::Accepted | KeyState::Pending | KeyState::Denied) => record.generation,
        };
        (record.was_accepted && valid_from != Generation::default()).then(|| Revocation {
            name: record.name.clone(),
            valid_from,
            was_relay: record.was_relay,
        })
    }

    fn of(&self, id: &NodeId) -> impl Iterator<Item = &KeyRecord> + use<'_> {
        self.by_id.get(id).into_iter().flatten()
    }

    fn transition(&mut self, mut record: KeyRecord, state: Option<KeyState>) {
        if harshness(state) < harshness(record.state) {
            record.generation = Generation { epoch: record.generation.epoch.saturating_add(1), moves: 0 };
        }
        if state == Some(KeyState::Accepted) && record.state != state {
            record.ca = record.ca.max(self.issuing_ca);
        }
        record.state = state;
        if state == Some(KeyState::Accepted) {
            record.was_accepted = true;
            record.was_relay |= record.role.is_relay();
        }
        if self.get(&record.name) != Some(&record) {
            self.put(record);
        }
    }

    fn put(&mut self, record: KeyRecord) {
        self.changes.push(record.clone());
        self.keep(record);
    }

    fn keep(&mut self, record: KeyRecord) {
        let records = self.by_id.entry(record.name.id.clone()).or_insert_with(|| Vec::with_capacity(1));
        let old = records.iter().position(|it| it.name == record.name).map(|index| records.remove(index));
        if let Some(serial) =
            record.token.filter(|_| old.as_ref().is_none_or(|old| old.token != record.token))
        {
            *self.token_uses.entry(serial).or_default() += 1;
        }
        records.push(record.clone());
        if let Some(count) = old.and_then(|old| self.count_of(&old)) {
            *count -= 1;
        }
        if let Some(count) = self.count_of(&record) {
            *count += 1;
        }
        if self.discarded > MAX_DISCARDED_KEYS {
            self.by_id.retain(|_, records| {
                records.retain(KeyRecord::is_worth_keeping);
                !records.is_empty()
            });
            self.discarded = 0;
        }
    }

    /// The bounded count that a record is part of.
    fn count_of(&mut self, record: &KeyRecord) -> Option<&mut usize> {
        match record.state {
            _ if record.was_accepted => None,
            Some(_) => Some(&mut self.unaccepted),
            None => Some(&mut self.discarded),
        }
    }
}

pub fn member_of(record: &KeyRecord) -> Member {
    let kind = identity::kind(record.role, is_stock_key(&record.public_key));
    Member { id: record.name.id.clone(), key: record.name.key, site: record.site.clone(), kind }
}

/// The record that is ahead, with all that either knows of certificates issued. The same in either order.
fn join(one: KeyRecord, other: KeyRecord) -> KeyRecord {
    let order = |it: &KeyRecord| {
        (it.generation.epoch, harshness(it.state), it.generation.moves, it.site.clone(), it.role.as_str())
    };
    let (behind, mut ahead) = if order(&one) < order(&other) { (one, other) } else { (other, one) };
    if behind.was_accepted && behind.generation >= ahead.generation {
        // What the other record voids stays void, and so does its own certificate if it names another place.
        let is_elsewhere = (behind.role, &behind.site) != (ahead.role, &ahead.site);
        ahead.generation.moves = behind.generation.moves.saturating_add(is_elsewhere.into());
    }
    ahead.was_accepted |= behind.was_accepted;
    ahead.was_relay |= behind.was_relay;
    ahead.ca = ahead.ca.max(behind.ca);
    ahead.may_adopt &= behind.may_adopt;
    ahead.token = ahead.token.max(behind.token);
    ahead
}

fn harshness(state: Option<KeyState>) -> u8 {
    match state {
        Some(KeyState::Pending) => 0,
        Some(KeyState::Denied) => 1,
        Some(KeyState::Accepted) => 2,
        Some(KeyState::Rejected) => 3,
        None => 4,
    }
}

fn place(record: &mut KeyRecord, role: Role, site: SitePath) {
    if (record.role, &record.site) != (role, &site) {
        (record.role, record.site) = (role, site);
        record.generation.moves = record.generation.moves.saturating_add(1);
    }
}
