//! Who is where: minions' arrivals, departures and grains, checked and passed up the tree.

use brine_pki::Identity;
use brine_proto::NodeId;
use brine_proto::record::KnownMember;
use brine_proto::wire::{Down, MAX_GRAINS, MAX_GRAINS_BYTES, Member, Presence, Up};
use brine_relay::{Below, LinkId, Source, Violation};
use brine_store::Change;
use brine_target::PackedMap;
use bytes::Bytes;

use super::Hub;
use crate::{clock, profile};

/// Small enough that a parent's inbox, which counts messages, is neither large nor slow when full of these.
const PRESENCE_MESSAGE_BYTES: usize = 128 << 10;
/// This many changes go to disk without waiting for the tick.
const MAX_UNHURRIED_CHANGES: usize = 1024;
const PRESENCE_OVERHEAD_BYTES: usize = 128;

impl Hub {
    pub(super) fn restore_roster(&mut self) -> anyhow::Result<()> {
        let own = self.credentials.identity.clone();
        for known in self.store.members() {
            let KnownMember { member, certificate, grains } = known?;
            let is_current = match &self.office {
                Some(office) => office.registry.admits(&member),
                None => self.vouch(&member, &certificate, false).is_ok_and(|kept| kept.is_some()),
            };
            if !is_current || !own.site.contains(&member.site) {
                self.dismiss_stock(&member);
                if !is_current {
                    self.library.forget_deposit(member.clone());
                }
                self.unhurried.push(Change::MemberGone(member.id));
                continue;
            }
            self.roster.insert(&member, certificate);
            if let Some(Ok(grains)) = grains.as_deref().map(check_grains) {
                self.roster.set_grains(&member.id, &grains);
            }
        }
        self.enlist_accepted_keys();
        if self.own_minion.is_none() {
            self.retire(own.member());
        }
        Ok(())
    }

    /// A minion's first grains make it a member.
    pub(super) fn grains_received(&mut self, link: LinkId, grains: Bytes) -> Result<(), Violation> {
        let _timer = profile::time("relay: grains from a minion");
        let Some(peer) = self.children.get(&link).and_then(|child| child.peer.as_ref()) else {
            return Ok(());
        };
        let (member, certificate) = (peer.identity.member(), peer.certificate.clone());
        let is_new = self.relay.child(link).is_none();
        if self.is_in_good_standing(link, &member, &certificate, is_new) {
            self.learn(&member, certificate, Some(check_grains(&grains)?));
            if is_new {
                self.join(link)?;
            }
        }
        Ok(())
    }

    pub(super) fn presence_received(&mut self, link: LinkId, all: Vec<Presence>) -> Result<(), Violation> {
        let _timer = profile::time("relay: presence from a relay");
        let Some(kind) = self.relay.child(link).map(|child| child.kind.clone()) else { return Ok(()) };
        if let Some(Member { id, site, .. }) = all.iter().map(Presence::member).find(|it| !kind.leads_to(it))
        {
            return Err(Violation(format!("it spoke for {id} of site {site}")));
        }
        let now = clock::now();
        for presence in all {
            match presence {
                Presence::Known { member, connected, certificate, grains, number } => {
                    let certificate = match self.office {
                        Some(_) => self
                            .is_in_good_standing(link, &member, &certificate, connected)
                            .then_some(certificate),
                        None => self.vouch(&member, &certificate, true)?,
                    };
                    // What a relay remembers of an absent minion may be older than what we have.
                    let is_fresh =
                        connected || self.roster.get(&member.id).is_none_or(|known| *known == member);
                    let Some(certificate) = certificate.filter(|_| is_fresh) else { continue };
                    let grains = grains.filter(|_| connected || !self.roster.has_grains(&member.id));
                    // The relay only passes these on, and may be of a release that takes more than we do.
                    let grains = grains.as_deref().map(check_grains).transpose().unwrap_or_else(|bad| {
                        self.gate.complain(format_args!("ignoring news of {}: {}", member.id, bad.0));
                        None
                    });
                    self.learn(&member, certificate, grains);
                    // The roster's copy shares its id and its site.
                    let member = self.roster.get(&member.id).cloned().unwrap_or(member);
                    if let Some((child, number)) = self.children.get_mut(&link).zip(number) {
                        child.numbers.get_or_insert_default().learn(number, &member);
                    }
                    match connected {
                        true => self.relay.member_arrived(now, link, member),
                        false => self.relay.member_left(now, link, &member),
                    }
                }
                Presence::Left(member) => self.relay.member_left(now, link, &member),
                Presence::Retired(member) if self.is_relay(&member) => self.retire(member),
                Presence::Retired(_) => {}
            }
        }
        // Like reports, they then count against what may wait for the disk, so a large fleet cannot outrun it.
        if self.unhurried.len() >= MAX_UNHURRIED_CHANGES {
            self.commit_intake(Vec::new(), |_| {});
        }
        Ok(())
    }

    pub(super) fn presence_changed(&mut self, id: NodeId) {
        self.roster.recount(&id, |member| self.relay.route(member, Source::Own).is_some());
        if self.roster.is_stock_syndic(&id) {
            self.backlog.heard_last([&id]);
        }
        if !self.parents.is_empty() {
            self.roster.mark_changed(id);
            self.status_changed();
        }
    }

    pub(super) fn announce_changes(&mut self) {
        // While they wait, a minion's changes merge into one, so no minion can make the queue grow.
        if self.welcomed_parents().any(|(_, parent)| parent.sender.is_congested()) {
            return;
        }
        let changed = self.roster.take_changed();
        if changed.is_empty() {
            return;
        }
        for link in self.welcomed_parents().map(|(link, _)| link).collect::<Vec<_>>() {
            self.announce(link, &changed, false);
        }
    }

    pub(super) fn announce_all(&mut self, link: LinkId) {
        let ids = self.roster.members().map(|member| &member.id).chain(self.roster.retired.keys());
        self.announce(link, &ids.cloned().collect::<Vec<_>>(), true);
    }

    pub(super) fn forget_member(&mut self, member: &Member) {
        self.dismiss_stock(member);
        self.roster.remove(&member.id);
        self.newcomers.remove(&member.id);
        self.library.forget_pillar(&member.id);
        self.library.forget_deposit(member.clone());
        self.forget_events_of(&member.id);
        self.unhurried.push(Change::MemberGone(member.id.clone()));
    }

    /// Records a member whose key is in good standing.
    pub(super) fn learn(&mut self, member: &Member, certificate: Bytes, grains: Option<PackedMap>) {
        if let Some(old) = self.roster.get(&member.id).filter(|known| *known != member).cloned() {
            self.dismiss_stock(&old);
            if old.site != member.site && old.kind == member.kind {
                self.relay.member_moved(member);
            }
        }
        if let Some(office) = &mut self.office {
            office.note_holder(member, || Some(Identity::claimed_by(&certificate).ok()?.ca));
        }
        let certificate = if self.office.is_some() { Bytes::new() } else { certificate };
        let was_known = self.roster.get(&member.id) == Some(member);
        let is_new = self.roster.insert(member, certificate);
        let has_new_grains = grains.is_some_and(|grains| self.roster.set_grains(&member.id, &grains));
        if has_new_grains || is_new {
            self.unhurried.extend(self.roster.record(&member.id).map(Change::Member));
            self.presence_changed(member.id.clone());
        }
        // A new certificate alone changes no pillar, and after a change of CA every minion has one.
        if has_new_grains || !was_known {
            self.newcomers.extend(
                (self.office.is_none() && self.roster.has_grains(&member.id)).then(|| member.id.clone()),
            );
        }
    }

    fn retire(&mut self, member: Member) {
        if self.roster.get(&member.id) == Some(&member) {
            self.forget_member(&member);
            self.roster.retired.insert(member.id.clone(), member.clone());
            self.presence_changed(member.id);
        } else if member == self.credentials.identity.member() {
            self.roster.retired.insert(member.id.clone(), member);
        }
    }

    /// Only a relay may retire, or a syndic could make its minions vanish from the accounts.
    fn is_relay(&self, member: &Member) -> bool {
        let role = match &self.office {
            Some(office) => office.registry.accepted(&member.id).map(|record| record.role),
            None => {
                self.roster.certificate(&member.id).and_then(|it| Some(Identity::claimed_by(it).ok()?.role))
            }
        };
        role.is_some_and(|role| role.is_relay()) && !member.is_stock()
    }

    /// A syndic's check of a claim: a CA must have said the same. Gives the certificate to keep for the member, or
    /// `None` if it is revoked or we cannot tell.
    fn vouch(
        &self,
        member: &Member,
        certificate: &Bytes,
        check_signature: bool,
    ) -> Result<Option<Bytes>, Violation> {
        let unfounded = || Violation(format!("it spoke for {} without that minion's certificate", member.id));
        let claimed = Identity::claimed_by(certificate).ok().filter(|it| it.member() == *member);
        let (claimed, trust) = (claimed.ok_or_else(unfounded)?, &self.credentials.trust);
        let known =
            self.roster.certificate(&member.id).filter(|_| self.roster.get(&member.id) == Some(member));
        if !check_signature || known == Some(certificate) || trust.verify(certificate).is_ok() {
            return Ok((!self.revocations.voids(&claimed)).then(|| certificate.clone()));
        }
        // An honest relay may remember a certificate of a retired CA, or have seen one of a CA that is new to us.
        let may_be_honest = claimed.ca > 0 || trust.has_retired(claimed.ca);
        may_be_honest.then(|| known.cloned()).ok_or_else(unfounded)
    }

    /// A master's check of a claim, against its own records. If `may_ask`, it has the member apply again where
    /// the key is unknown or the certificate has expired.
    fn is_in_good_standing(&self, link: LinkId, member: &Member, certificate: &[u8], may_ask: bool) -> bool {
        let Some(office) = &self.office else { return true };
        let is_accepted = office.registry.admits(member);
        let has_expired =
            || Identity::claimed_by(certificate).is_ok_and(|it| it.expires < clock::since_epoch().as_secs());
        let is_sibling = self.relay.child(link).is_some_and(|child| matches!(child.kind, Below::Sibling(_)));
        if may_ask && !is_sibling && (!is_accepted || has_expired()) {
            self.send_down(link, Down::Reapply(member.clone()));
        }
        is_accepted
    }

    /// What to tell a parent or a sibling of `id`. Only the first telling describes minions that are absent.
    fn presence_of(&self, id: &NodeId, source: Source, is_first: bool) -> Option<Presence> {
        let Some(member) = self.roster.get(id) else {
            return self.roster.retired.get(id).cloned().map(Presence::Retired);
        };
        let own = &self.credentials.identity;
        let is_syndic_itself = self.office.is_none() && member.id == own.id;
        if source == Source::Sibling && (!member.attaches_at(&own.site) || is_syndic_itself) {
            return None;
        }
        let connected = self.relay.route(member, source).is_some();
        if !connected && !is_first {
            return Some(Presence::Left(member.clone()));
        }
        let KnownMember { member, certificate, grains } = self.roster.record(id)?;
        Some(Presence::Known { member, connected, certificate, grains, number: None })
    }

    fn announce<'a>(&mut self, link: LinkId, ids: impl IntoIterator<Item = &'a NodeId>, is_first: bool) {
        let Some(source) = self.parents.get(&link).map(|parent| parent.source) else { return };
        let (mut message, mut bytes) = (Vec::new(), 0);
        for id in ids {
            let Some(mut presence) = self.presence_of(id, source, is_first) else { continue };
            bytes += PRESENCE_OVERHEAD_BYTES;
            if let Presence::Known { member, certificate, grains, number, .. } = &mut presence {
                *number = self.parents.get_mut(&link).and_then(|parent| parent.numbers.number(member));
                bytes += certificate.len() + grains.as_ref().map_or(0, Bytes::len);
            }
            message.push(presence);
            if bytes >= PRESENCE_MESSAGE_BYTES {
                self.send_up(link, &Up::Presence(std::mem::take(&mut message)));
                bytes = 0;
            }
        }
        if !message.is_empty() {
            self.send_up(link, &Up::Presence(message));
        }
    }
}

pub(super) fn check_grains(packed: &[u8]) -> Result<PackedMap<'_>, Violation> {
    if packed.len() > MAX_GRAINS_BYTES {
        return Err(Violation(format!("its grains are above the limit of {MAX_GRAINS_BYTES} bytes")));
    }
    let grains = PackedMap::new(packed).map_err(|error| Violation(format!("its grains are a {error}")))?;
    if grains.count() > MAX_GRAINS {
        return Err(Violation(format!("it has more than {MAX_GRAINS} grains")));
    }
    Ok(grains)
}
