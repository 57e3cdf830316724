//! How a change of CA spreads: down the tree on the links that exist, with word of new certificates coming back up.
//!
//! A relay learns of CAs only from the relays that it dials. A child may prove its own certificate with a history
//! that we lack, but that stays with its link, so whoever has stolen a CA's key cannot dial in and take the tree over.
//! A child may only remind us of a retirement by a CA that we know, as we have forgotten it after a restore.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brine_pki::{Credentials, Identity, Trust};
use brine_proto::keys::KeyName;
use brine_proto::wire::{Close, Down, Member, Up};
use brine_proto::{Moment, NodeId, Role};
use brine_relay::{LinkId, Source, Violation};
use bytes::Bytes;

use super::Hub;
use crate::clock;
use crate::enrolment::CatchUp;

/// How often a syndic says whose certificate it holds, since a relay on the way may be cut off.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

pub(super) const RETIRED: &str = "its certificate is from a retired CA";

/// A syndic's timers. `None` means at once.
#[derive(Default)]
pub(super) struct Rotation {
    has_caught_up: bool,
    catch_up_at: Option<Moment>,
    catch_up: CatchUp,
    report_at: Option<Moment>,
}

impl Hub {
    /// Takes what a parent or a sibling knows of CAs.
    pub(super) fn follow_cas(&mut self, theirs: &Trust) -> Result<()> {
        let trust = self.credentials.trust.follow(&theirs.chain())?;
        if Arc::ptr_eq(&trust, &self.credentials.trust) {
            return Ok(());
        }
        // A syndic keeps its site going as it is until it has a new certificate, for which it needs a master.
        let is_left_behind = trust.has_retired(self.credentials.identity.ca);
        if !is_left_behind || self.office.is_some() {
            self.enroller.remember(&trust);
        }
        if !is_left_behind {
            self.present(Credentials { trust: trust.clone(), ..self.credentials.clone() });
        }
        if self.office.is_some() {
            self.reload_authority();
            self.must_restart |= trust.has_retired(self.credentials.identity.ca);
        }
        Ok(())
    }

    /// Shows these credentials on new links, and on those that exist if anything about CAs has changed.
    pub(super) fn present(&mut self, credentials: Credentials) {
        let old = std::mem::replace(&mut self.credentials, credentials);
        if let Err(error) = self.listener.present(&self.credentials, crate::enrolment::timing(self.config()))
        {
            log::error!("cannot present the new certificate: {error:#}");
        }
        let Credentials { identity, trust, .. } = &self.credentials;
        if !self.must_restart && (identity.ca, trust.chain()) != (old.identity.ca, old.trust.chain()) {
            self.close_retired_links();
            self.show_again();
        }
    }

    pub(super) fn parent_showed(&mut self, link: LinkId, chain: &[Bytes]) -> Result<(), Violation> {
        let Some(parent) = self.parents.get_mut(&link) else { return Ok(()) };
        let (identity, trust) =
            self.credentials.trust.verify_again(&parent.identity, chain).map_err(violation)?;
        // Unlike a master, a syndic may have passed over minions whose certificates it could not check.
        let must_announce = parent.is_welcomed && identity.role == Role::Syndic;
        (parent.identity, parent.trust) = (identity, trust.clone());
        self.follow_cas(&trust).map_err(violation)?;
        if must_announce {
            self.announce_all(link);
        }
        self.rotation = Rotation::default();
        Ok(())
    }

    pub(super) fn child_showed(&mut self, link: LinkId, chain: &[Bytes]) -> Result<(), Violation> {
        let Some(peer) = self.children.get(&link).and_then(|child| child.peer.as_ref()) else {
            return Ok(());
        };
        let (identity, trust) =
            self.credentials.trust.verify_again(&peer.identity, chain).map_err(violation)?;
        let reminder = self.credentials.trust.with_retirement_in(&trust);
        self.child_recertified(link, identity, chain[0].clone(), trust);
        reminder.map_or(Ok(()), |trust| self.follow_cas(&trust).map_err(violation))
    }

    /// Passes word of a syndic's certificate toward a master, which notes it.
    pub(super) fn holder_reported(&mut self, member: Member, ca: u32) {
        match &mut self.office {
            Some(office) => office.note_holder(&member, || Some(ca)),
            None => drop(self.send_toward_master(&Up::Holds(member, ca))),
        }
    }

    /// A stock minion's certificate of a retired CA lets it in only until a master has said that it is not accepted.
    pub(super) fn stock_key_disowned(&mut self, name: &KeyName) {
        let is_retired = |it: &Identity| it.key_name() == *name && self.credentials.trust.has_retired(it.ca);
        if let Some(member) = self.certified(&name.id).filter(is_retired).map(|it| it.member()) {
            self.forget_member(&member);
            self.relay.member_revoked(clock::now(), &member);
        }
    }

    pub(super) fn tend_rotation(&mut self, now: Moment) {
        if let Some(office) = &self.office {
            if office.registry.has_changes() {
                self.apply_key_changes(|_, _| {});
            }
            return;
        }
        let above = self.welcomed_parents().filter(|(_, parent)| parent.source == Source::Parent);
        let Some(on_offer) = above.map(|(_, parent)| parent.identity.ca).max() else { return };
        let is_due = |at: Option<Moment>| at.is_none_or(|at| at <= now);
        let own = &self.credentials.identity;
        if own.ca > 0 && is_due(self.rotation.report_at) {
            self.rotation.report_at = Some(now + REPORT_INTERVAL);
            self.holder_reported(own.member(), own.ca);
        }
        if !self.rotation.has_caught_up && is_due(self.rotation.catch_up_at) {
            self.rotation.catch_up_at = Some(self.rotation.catch_up.next(&self.enroller.config));
            self.rotation.has_caught_up = !self.catch_up(on_offer);
        }
    }

    /// Applies for the certificates that this syndic has of older CAs: its own, and then its stock minions'.
    /// A parent's certificate shows which CA a master can issue under. Returns whether there were any.
    fn catch_up(&mut self, on_offer: u32) -> bool {
        let Identity { ca, site, .. } = self.credentials.identity.clone();
        if ca < on_offer {
            self.renew();
            return true;
        }
        let stock = self.roster.members().filter(|it| ca > 0 && it.is_stock() && it.attaches_at(&site));
        let stale: Vec<_> = stock.filter_map(|it| self.certified(&it.id)).filter(|it| it.ca < ca).collect();
        stale.iter().for_each(|identity| self.reapply_for_stock(&identity.id));
        !stale.is_empty()
    }

    fn certified(&self, id: &NodeId) -> Option<Identity> {
        Identity::claimed_by(self.roster.certificate(id)?).ok()
    }

    fn close_retired_links(&mut self) {
        let trust = self.credentials.trust.clone();
        let below = self.children.iter().filter(|(_, child)| !child.is_own());
        let below = below.filter_map(|(link, child)| Some((*link, child.peer.as_ref()?)));
        let void = below.filter(|(_, peer)| !trust.honours(&peer.identity, &peer.trust));
        for link in void.map(|(link, _)| link).collect::<Vec<_>>() {
            self.expel(link, Close::Retired, RETIRED);
        }
        let void = self.parents.iter().filter(|(_, parent)| !trust.honours(&parent.identity, &parent.trust));
        for link in void.map(|(link, _)| *link).collect::<Vec<_>>() {
            self.leave_parent(link, RETIRED);
        }
    }

    fn show_again(&mut self) {
        let (chain, mut own) = (self.credentials.chain(), None);
        for (link, child) in self.children.iter().filter(|(_, child)| child.peer.is_some()) {
            if child.is_own() { own = Some(*link) } else { self.send_down(*link, Down::Chain(chain.clone())) }
        }
        self.parents.keys().for_each(|link| self.send_up(*link, &Up::Chain(chain.clone())));
        if let Some(link) = own {
            let Credentials { identity, certificate, trust, .. } = self.credentials.clone();
            self.child_recertified(link, identity, certificate, trust);
        }
        self.rotation = Rotation::default();
    }

    fn child_recertified(&mut self, link: LinkId, identity: Identity, certificate: Bytes, trust: Arc<Trust>) {
        let Some(peer) = self.children.get_mut(&link).and_then(|child| child.peer.as_mut()) else { return };
        let (member, is_minion) = (identity.member(), peer.kind.minion().is_some());
        (peer.identity, peer.certificate, peer.trust) = (identity, certificate.clone(), trust);
        if is_minion && self.roster.get(&member.id) == Some(&member) {
            self.learn(&member, certificate, None);
        }
    }
}

fn violation(error: anyhow::Error) -> Violation {
    Violation(format!("{error:#}"))
}
