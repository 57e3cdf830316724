//! Applications on their way up to a master, verdicts on their way back, and this relay's own renewal.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use brine_pki::{Applicant, Credentials, Identity};
use brine_proto::keys::{KeyName, SignedApplication, Verdict};
use brine_proto::wire::{Down, Member, Up};
use brine_proto::{Moment, SitePath};
use brine_relay::{Below, LinkId, Source, Violation};

use super::stock::LISTENER;
use super::{Hub, adoption, has_keys_to_hand_over};
use crate::enrolment::{self, APPLICANT_HOLD};
use crate::succession::OTHER_SITE_KEY;
use crate::{clock, profile};

/// Applications whose way back is remembered. Beyond it, applicants are told to try again.
const MAX_APPLICANTS: usize = 100_000;
/// How long a stranger that waits for nothing has to read its verdict.
const READ_VERDICT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Applicants(HashMap<KeyName, Route>);

#[derive(Clone, Copy)]
struct Route {
    to_applicant: LinkId,
    /// The link by which the verdict is to come.
    to_master: Option<LinkId>,
    forget_at: Moment,
}

impl Applicants {
    pub fn forget_stale(&mut self, now: Moment) {
        self.0.retain(|_, route| now < route.forget_at);
    }

    pub fn contains(&self, name: &KeyName) -> bool {
        self.0.contains_key(name)
    }
}

impl Hub {
    pub(super) fn application_received(
        &mut self,
        link: LinkId,
        signed: SignedApplication,
    ) -> Result<(), Violation> {
        let _timer = profile::time("relay: application");
        let Some(child) = self.children.get_mut(&link) else { return Ok(()) };
        let applicant = Applicant::verify(&signed).map_err(|error| Violation(format!("{error:#}")))?;
        let (name, asked_at) = (applicant.name(), &applicant.application().asked_at);
        let is_here = *asked_at == self.credentials.identity.site;
        let is_entitled = match &child.peer {
            None => is_here && !applicant.is_stock() && !std::mem::replace(&mut child.has_applied, true),
            Some(peer) if peer.identity.key_name() == *name => is_here,
            Some(peer) => matches!(peer.kind, Below::Syndic(_)) && peer.kind.covers(asked_at),
        };
        if !is_entitled {
            return Err(Violation(format!("it may not apply for {} at site {asked_at}", name.id)));
        }
        let pinned = applicant.application().predecessor.as_ref().and_then(|it| it.site_key);
        if pinned.is_some_and(|pinned| self.children[&link].peer.is_none() && !self.endorse_ca(link, pinned))
        {
            self.send_verdict(link, name.clone(), Verdict::Refused(OTHER_SITE_KEY.into()));
            return Ok(());
        }
        self.forward_application(link, &applicant, Some(signed));
        Ok(())
    }

    /// The verdict will go back by `link`.
    pub(super) fn forward_application(
        &mut self,
        link: LinkId,
        applicant: &Applicant,
        signed: Option<SignedApplication>,
    ) {
        let name = applicant.name().clone();
        if self.applicants.0.len() >= MAX_APPLICANTS {
            return self.send_verdict(
                link,
                name,
                Verdict::Refused("too many nodes are applying; try again".into()),
            );
        }
        let to_master = self.send_toward_master(&Up::Apply(signed.unwrap_or_else(|| applicant.unsigned())));
        let route = Route { to_applicant: link, to_master, forget_at: clock::now() + APPLICANT_HOLD * 2 };
        self.applicants.0.insert(name.clone(), route);
        if self.office.is_some() {
            self.judge(applicant);
        } else if to_master.is_none() {
            let reason = format!("{} has no link toward a master", self.credentials.identity.id);
            self.verdict_received(name, Verdict::Refused(reason));
        }
    }

    /// No verdict will come by this link, so those who wait for one should ask again.
    pub(super) fn release_applicants(&mut self, lost: LinkId) {
        let stranded: Vec<_> =
            self.applicants.0.extract_if(|_, route| route.to_master == Some(lost)).collect();
        let reason = format!("{} lost its link toward a master", self.credentials.identity.id);
        for (name, route) in stranded {
            self.send_verdict(route.to_applicant, name, Verdict::Refused(reason.clone()));
        }
    }

    pub(super) fn verdict_received(&mut self, name: KeyName, mut verdict: Verdict) {
        // With a certificate that we refuse, the applicant would come straight back for another.
        if let Verdict::Granted { certificate, .. } = &verdict
            && Identity::claimed_by(certificate).is_ok_and(|identity| self.revocations.voids(&identity))
        {
            verdict =
                Verdict::Refused("this key was revoked, and the master that answered does not know".into());
        }
        if name == self.credentials.identity.key_name() {
            match &verdict {
                Verdict::Granted { certificate, .. } => {
                    match self.enroller.accept(certificate.clone(), self.credentials.trust.clone()) {
                        Ok(credentials) => {
                            if has_keys_to_hand_over(self.config()) {
                                adoption::mark_adopted(self.config());
                            }
                            self.adopt(credentials);
                        }
                        Err(error) => log::error!("cannot use the renewed certificate: {error:#}"),
                    }
                }
                Verdict::Pending(reason) | Verdict::Refused(reason) | Verdict::Barred(reason) => {
                    log::warn!(
                        "this relay's certificate is not renewed yet: {}",
                        enrolment::printable(reason)
                    );
                }
            }
        }
        let route = match verdict {
            // The operator's decision follows by the same way.
            Verdict::Pending(_) => self.applicants.0.get(&name).copied(),
            Verdict::Granted { .. } | Verdict::Refused(_) | Verdict::Barred(_) => {
                self.applicants.0.remove(&name)
            }
        };
        if let Some(route) = route {
            self.send_verdict(route.to_applicant, name, verdict);
        }
    }

    pub(super) fn ask_to_reapply(&mut self, member: Member) {
        if member == self.credentials.identity.member() {
            self.renew_at = clock::now();
        } else if let Some(link) = self.relay.route(&member, Source::Parent) {
            if self.children.contains_key(&link) {
                self.send_down(link, Down::Reapply(member));
            } else {
                self.reapply_for_stock(&member.id);
            }
        }
    }

    pub(super) fn renew(&mut self) {
        let own = self.credentials.identity.clone();
        self.renew_at = enrolment::next_renewal(&own);
        let renewed = match (&mut self.office, own.site.parent()) {
            (Some(office), _) => {
                office.certify_self(&self.enroller).map(|credentials| self.adopt(credentials))
            }
            (None, parent) => self.apply_for_renewal(&parent.unwrap_or(own.site)),
        };
        let _ = renewed.inspect_err(|error| log::error!("cannot renew this relay's certificate: {error:#}"));
    }

    fn apply_for_renewal(&mut self, asked_at: &SitePath) -> anyhow::Result<()> {
        if !self.welcomed_parents().any(|(_, parent)| parent.source == Source::Parent) {
            self.renew_at = clock::now();
            return Ok(());
        }
        let mut application = self.enroller.draft(asked_at, None)?;
        if let Some(keys) = &mut application.adoption {
            self.renew_at = clock::now() + APPLICANT_HOLD;
            *keys = adoption::keys_to_hand_over(self.config())?;
        }
        if self.send_toward_master(&self.enroller.sign(&application)?).is_none() {
            self.renew_at = clock::now();
        }
        Ok(())
    }

    /// Takes a new certificate. If it says more than a later date, every link must be made again.
    pub(super) fn adopt(&mut self, Credentials { key, certificate, trust, .. }: Credentials) {
        // News of CAs may have overtaken it.
        let trust = self.credentials.trust.follow(&trust.chain());
        let credentials = match trust.and_then(|trust| Credentials::new(key, certificate, trust)) {
            Ok(credentials) => credentials,
            Err(error) => return log::error!("cannot use the new certificate: {error:#}"),
        };
        self.must_restart |= !credentials.identity.is_same_node(&self.credentials.identity);
        self.renew_at = enrolment::next_renewal(&credentials.identity);
        self.present(credentials);
    }

    /// A revoked syndic lets its children go, so that they find another relay, and applies again.
    pub(super) fn resign(&mut self) {
        log::warn!("this syndic's certificate is revoked; closing its links and applying for another");
        let _ = self.enroller.folder().discard_certificate().inspect_err(|error| log::error!("{error:#}"));
        self.must_restart = true;
    }

    /// Prefers the parent listed first, so that one master sees an application and the others learn from it.
    /// But one that has the newest CA's certificate comes before one that has not.
    pub(super) fn send_toward_master(&self, application: &Up) -> Option<LinkId> {
        let above = self
            .welcomed_parents()
            .filter(|(_, parent)| parent.source == Source::Parent && !parent.sender.is_congested());
        let place = |address| self.config().masters.iter().position(|listed| listed == address);
        let first = above.min_by_key(|(_, parent)| (Reverse(parent.identity.ca), place(&parent.address)));
        first.map(|(link, _)| link).inspect(|link| self.send_up(*link, application))
    }

    fn send_verdict(&mut self, link: LinkId, name: KeyName, verdict: Verdict) {
        if link == LISTENER {
            return self.stock_verdict(&name, verdict);
        }
        let Some(child) = self.children.get(&link) else { return };
        let may_wait = matches!(verdict, Verdict::Pending(_)) && !self.gate.is_crowded(child);
        if child.peer.is_none() && !may_wait {
            self.dismiss_after(link, READ_VERDICT);
        }
        self.send_down(link, Down::Verdict { name, verdict });
    }
}
