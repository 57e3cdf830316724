//! Links that this relay dials: to every relay of its parent site, and to the others of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use brine_pki::{Credentials, Identity, Trust};
use brine_proto::numbering::Announcer;
use brine_proto::wire::{Close, Down, Up};
use brine_proto::{Address, Moment, NodeId, Role, SitePath};
use brine_quic::{Introduction, Pump, Sender};
use brine_relay::{LinkId, Parent, Source, Violation};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::events::Shipping;
use super::history::Archiving;
use super::rotation::{RETIRED, Rotation};
use super::{Hub, HubHandle, Traffic};
use crate::backoff::{Backoff, STEADY_LINK};
use crate::enrolment::{self, CLOCK_INTERVAL, Enroller, FROM_PARENT};
use crate::metrics::METERS;
use crate::whereabouts::Whereabouts;
use crate::{clock, profile};

pub(super) struct ParentLink {
    pub sender: Sender<Up>,
    pub identity: Identity,
    /// The CAs that its certificate was checked with.
    pub trust: Arc<Trust>,
    pub source: Source,
    /// Until it welcomes us, it takes nothing but our clock.
    pub is_welcomed: bool,
    pub address: Address,
    pub archiving: Archiving,
    pub shipping: Shipping,
    pub numbers: Announcer,
    clock_due: Moment,
}

/// A task for each address, which keeps a link to it. They end with the hub.
#[derive(Default)]
pub(super) struct Dials(BTreeMap<Address, AbortHandle>);

impl Drop for Dials {
    fn drop(&mut self) {
        self.0.values().for_each(AbortHandle::abort);
    }
}

impl Hub {
    /// The relays that the topology lists for a site.
    pub(super) fn relays_of(&self, site: &SitePath) -> Vec<(NodeId, Address)> {
        let site = self.config().topology.as_ref().and_then(|topology| topology.site(site));
        site.map(|site| site.relays.clone()).unwrap_or_default()
    }

    /// The other relays of our site, and those of its parent, by the topology.
    pub(super) fn neighbours(&self) -> Vec<(NodeId, Address)> {
        let own = &self.credentials.identity;
        let sites = std::iter::once(own.site.clone()).chain(own.site.parent());
        sites.flat_map(|site| self.relays_of(&site)).filter(|(id, _)| *id != own.id).collect()
    }

    pub(super) fn dial_neighbours(&mut self) {
        let mut wanted: Vec<_> = self.neighbours().into_iter().map(|(_, address)| address).collect();
        wanted.extend(self.config().masters.iter().cloned());
        self.dials
            .0
            .extract_if(.., |address, _| !wanted.contains(address))
            .for_each(|(_, task)| task.abort());
        let unwanted = self.parents.iter().filter(|(_, parent)| !wanted.contains(&parent.address));
        unwanted
            .map(|(link, _)| *link)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|link| self.parent_ended(link));
        for address in wanted {
            let keep =
                || tokio::spawn(keep_linked(self.handle.clone(), self.traffic.clone(), address.clone()));
            self.dials.0.entry(address.clone()).or_insert_with(|| keep().abort_handle());
        }
    }

    pub(super) fn parent_said(&mut self, link: LinkId, message: Down) -> Result<(), Violation> {
        let Some(parent) = self.parents.get_mut(&link) else { return Ok(()) };
        let (now, is_above) = (clock::now(), parent.source == Source::Parent);
        match message {
            Down::Welcome { .. } if parent.is_welcomed => {}
            Down::Welcome { .. } => {
                parent.is_welcomed = true;
                let Identity { id, role, .. } = parent.identity.clone();
                self.relay
                    .parent_up(link, Parent { id, source: parent.source, is_master: role == Role::Master });
                self.share_keys(link);
                self.announce_all(link);
                self.send_history(link);
                self.ship_events(link);
                self.rotation = Rotation::default();
                self.status_changed();
            }
            Down::Dispatch { parcel, terms, targets } => {
                let _timer = profile::time("relay: job from above");
                self.relay.dispatched(now, link, parcel, terms, targets)?;
            }
            Down::NumberedDispatch { parcel, terms, targets } => {
                let targets =
                    parent.numbers.targets(targets).map_err(|error| Violation(error.to_string()))?;
                self.parent_said(link, Down::Dispatch { parcel, terms, targets })?;
            }
            Down::Hail => parent.sender.send(&Up::Clock(now)),
            Down::Closed(jid, member) => self.relay.closed(now, jid, &member),
            Down::Archived(through) => self.history_archived(link, through),
            Down::EventsStored(_) | Down::EventsSettled(_) | Down::EventsDeferred => {
                self.events_answered(link, &message)
            }
            Down::Delivered(serial) => self.relay.delivered(now, link, serial),
            Down::Revoked(revocations) if is_above => self.revoke(revocations),
            Down::Verdict { name, verdict } if is_above => self.verdict_received(name, verdict),
            Down::Reapply(member) if is_above => self.ask_to_reapply(member),
            Down::SiteKey(key) if !is_above => {
                let sibling = parent.identity.id.clone();
                self.site_key_received(&sibling, &key);
            }
            Down::Chain(chain) => self.parent_showed(link, &chain)?,
            Down::SiteKey(_) | Down::Endorsement(_) => {}
            // A sibling has no say over keys. Masters exchange their records instead.
            Down::Revoked(_) | Down::Verdict { .. } | Down::Reapply(_) => {}
            Down::Order { .. } | Down::Settled(_) => {
                return Err(Violation("it took this relay for a minion".into()));
            }
        }
        Ok(())
    }

    pub(super) fn send_up(&self, link: LinkId, message: &Up) {
        if let Some(parent) = self.parents.get(&link) {
            parent.sender.send(message);
        }
    }

    /// Sends what the relay logic has for a parent.
    pub(super) fn report_up(&self, link: LinkId, message: Up) {
        match (self.parents.get(&link), message) {
            (Some(parent), Up::Batch(batch)) => parent.sender.send(&parent.numbers.batch(batch)),
            (_, message) => self.send_up(link, &message),
        }
    }

    /// The links that are ready for messages.
    pub(super) fn welcomed_parents(&self) -> impl Iterator<Item = (LinkId, &ParentLink)> {
        self.parents.iter().filter(|(_, parent)| parent.is_welcomed).map(|(link, parent)| (*link, parent))
    }

    pub(super) fn send_clock_if_due(&mut self, now: Moment) {
        for parent in self.parents.values_mut().filter(|parent| parent.clock_due <= now) {
            parent.clock_due = now + CLOCK_INTERVAL;
            parent.sender.send(&Up::Clock(now));
        }
    }

    pub(super) fn leave_parent(&mut self, link: LinkId, reason: &str) {
        if let Some(parent) = self.parents.get(&link) {
            log::warn!("closed the link to {}: {reason}", parent.identity.id);
            parent.sender.close(Close::Violation, reason);
        }
        self.parent_ended(link);
    }

    pub(super) fn parent_ended(&mut self, link: LinkId) {
        self.parents.remove(&link).inspect(|_| METERS.link_lost(false));
        self.relay.parent_down(clock::now(), link);
        self.release_applicants(link);
        self.status_changed();
    }

    /// Whether we may ask to be moved under the site that answers at `address`. With a topology, the master
    /// places us whoever asks.
    fn is_sent_to(&self, address: &Address, site: &SitePath) -> Result<bool> {
        let config = self.config();
        if config.topology.is_some() {
            return Ok(true);
        }
        let mut whereabouts = Whereabouts::load(&config.pki_dir)?;
        whereabouts.set_masters(&config.masters);
        Ok(whereabouts.is_sent_to(address, site))
    }

    fn parent_linked(&mut self, address: Address, introduction: Introduction) -> Result<(LinkId, Pump)> {
        let Introduction { link, relay, trust } = introduction;
        if !self.dials.0.contains_key(&address) {
            // A reload has ended the task that would run this link, and say when it is lost.
            bail!("{address} is no longer in the config");
        }
        if self.revocations.voids(&relay) {
            bail!("the key of {} at {address} is revoked", relay.id);
        }
        if self.parents.values().any(|parent| parent.identity.id == relay.id) {
            bail!("{} at {address} is linked already, by another address", relay.id);
        }
        if !self.credentials.trust.honours(&relay, &trust) {
            bail!("{} at {address}: {RETIRED}", relay.id);
        }
        self.follow_cas(&trust)?;
        let source = if self.credentials.identity.obeys(&relay) { Source::Parent } else { Source::Sibling };
        log::info!("linked to {} at {address}", relay.id);
        if source == Source::Parent {
            let rank = self.config().masters.iter().position(|listed| *listed == address);
            self.library.linked(rank.unwrap_or(usize::MAX), link.queries());
        }
        let shared = (source == Source::Sibling).then(|| self.credentials.identity.site.clone());
        tokio::spawn(self.library.clone().spread_mine(self.handle.clone(), link.queries(), shared));
        let ((sender, pump), id, now) = (link.split(), self.new_link(), clock::now());
        let parent = ParentLink {
            sender,
            identity: relay,
            trust,
            source,
            is_welcomed: false,
            address,
            archiving: Archiving::Idle,
            shipping: Shipping::default(),
            numbers: Announcer::default(),
            clock_due: now,
        };
        self.parents.insert(id, parent);
        self.send_clock_if_due(now);
        if self.credentials.identity.ca > 0 {
            // It may have come since we dialled.
            self.send_up(id, &Up::Chain(self.credentials.chain()));
        }
        Ok((id, pump))
    }
}

async fn keep_linked(hub: HubHandle, traffic: mpsc::Sender<Traffic>, address: Address) {
    let mut backoff = Backoff::default();
    while let Ok((enroller, credentials)) =
        hub.ask(|hub| (hub.enroller.clone(), hub.credentials.clone())).await
    {
        let started = clock::now();
        let failure = match serve(&hub, &traffic, &address, &enroller, &credentials).await {
            Ok(ended) => {
                if clock::now().since(started) > STEADY_LINK {
                    backoff.reset();
                }
                ended
            }
            Err(failure) => failure,
        };
        backoff.after(format!("{failure:#}"), enrolment::longest_wait(&enroller.config, &failure)).await;
    }
}

/// `Ok` holds why a link ended; `Err`, why there was none.
async fn serve(
    hub: &HubHandle,
    traffic: &mpsc::Sender<Traffic>,
    address: &Address,
    enroller: &Enroller,
    credentials: &Credentials,
) -> Result<anyhow::Error> {
    let introduction = enroller.dial(address, Some(credentials)).await?;
    let (own, relay) = (&credentials.identity, introduction.relay.clone());
    let (dialled, site) = (address.clone(), relay.site.clone());
    let is_sent_here = hub.ask(move |hub| hub.is_sent_to(&dialled, &site)).await??;
    let is_above = own.obeys(&relay);
    if !is_above && !own.is_sibling_of(&relay) {
        if enroller.config.masters.contains(address) {
            // Our config names it as a parent, so the master may have moved us.
            let introduction = enroller.dial(address, None).await?;
            let move_from = (is_sent_here && introduction.relay.site == relay.site).then_some(own.generation);
            let grant = enroller.apply(introduction, move_from).await?;
            hub.tell(|hub| hub.adopt(grant.credentials));
        }
        bail!(
            "{} at {address} is a {} of site {}, which is neither this relay's site {} nor its parent; \
             check that topology.yaml is the same on both",
            relay.id,
            relay.role,
            relay.site,
            own.site
        );
    }
    let dialled = address.clone();
    let (link, pump) = hub.ask(move |hub| hub.parent_linked(dialled, introduction)).await??;
    let ended = pump.run(&FROM_PARENT, traffic, |incoming| Some(Traffic::FromParent(link, incoming))).await;
    let _ = traffic.send(Traffic::ParentEnded(link)).await;
    if is_above && ended.is_closed_with(Close::Revoked) {
        hub.tell(Hub::resign);
    }
    if is_above && ended.is_closed_with(Close::Retired) {
        // The key is what was accepted, so it needs no certificate to get another.
        let grant = enroller.apply(enroller.dial(address, None).await?, None).await?;
        hub.tell(|hub| hub.adopt(grant.credentials));
    }
    Ok(anyhow!("lost the link to {} at {address}: {ended}", relay.id))
}
