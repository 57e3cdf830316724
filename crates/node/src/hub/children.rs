//! Links from below: who may have one, and what each kind of peer may say on it.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use brine_pki::{Credentials, Identity, Trust};
use brine_proto::numbering::Audience;
use brine_proto::wire::{Close, Down, MAX_GRAINS_BYTES, MAX_LIST_ITEMS, RelayStatus, Up};
use brine_proto::{Moment, PeerClock, Role};
use brine_quic::{Budget, Incoming, Limits, Link, LinkError, Sender};
use brine_relay::{Below, Child, LinkId, Violation};
use bytes::Bytes;
use tokio::sync::mpsc;

use super::rotation::RETIRED;
use super::{Hub, Traffic};
use crate::enrolment::APPLICANT_HOLD;
use crate::metrics::METERS;
use crate::minion::AgentHandle;
use crate::throttle::Throttle;
use crate::{clock, library, profile};

/// Peers without a certificate: how many at once, and how fast they may come.
const MAX_STRANGERS: usize = 2048;
const MAX_STRANGERS_PER_ADDRESS: usize = 512;
const STRANGER_RATE: Throttle = Throttle::new(500, 1000);
const STRANGER_RATE_PER_ADDRESS: Throttle = Throttle::new(200, 400);
const MAX_APPLICATION_BYTES: usize = 32 << 10;

/// Anyone can cause these log lines.
const COMPLAINT_RATE: Throttle = Throttle::new(1, 30);

/// What a return may add to `max_output_bytes`, and what a frame may add to its return.
const RETURN_SLACK_BYTES: usize = 64 << 10;
const FRAME_SLACK_BYTES: usize = 4 << 10;
const MINION_CONTROL_INTERVAL: Duration = Duration::from_millis(50);

/// A relay's reports hold the largest return that any minion may be configured for, and a batch of others.
const FROM_RELAY: Limits = Limits {
    control_frame_bytes: 64 << 20,
    report_frame_bytes: (1 << 30) + (128 << 20),
    control_interval: None,
    budget: None,
    takes_reports: None,
};
/// Large frames from one relay that are being read or handled. A few compressed bytes can stand for many.
const RELAY_FRAMES_BYTES: usize = 256 << 20;

pub(super) struct ChildLink {
    channel: Channel,
    /// `None` for a stranger.
    pub peer: Option<Peer>,
    /// What a relay last said of itself and the relays below it.
    pub statuses: Vec<RelayStatus>,
    /// Of the minions that a relay has announced.
    pub numbers: Option<Box<Audience>>,
    /// A stranger gets one application for each connection.
    pub has_applied: bool,
}

pub(super) struct Peer {
    pub identity: Identity,
    pub certificate: Bytes,
    /// The CAs that the certificate was checked with.
    pub trust: Arc<Trust>,
    pub kind: Below,
    clock: Option<PeerClock>,
    /// Fixed for the link's life, as its reader's limit is.
    max_return_bytes: usize,
}

enum Channel {
    /// With the address that it dialled from.
    Remote(Sender<Down>, SocketAddr),
    Own(AgentHandle),
}

impl ChildLink {
    pub fn close(&self, close: Close, reason: &str) {
        if let Channel::Remote(sender, _) = &self.channel {
            sender.close(close, reason);
        }
    }

    pub fn is_own(&self) -> bool {
        matches!(self.channel, Channel::Own(_))
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Channel::Remote(sender, _) = &self.channel { Some(sender.address().ip()) } else { None }
    }

    pub fn round_trip(&self) -> Duration {
        if let Channel::Remote(sender, _) = &self.channel { sender.round_trip() } else { Duration::ZERO }
    }

    fn least_round_trip(&self) -> Duration {
        if let Channel::Remote(sender, _) = &self.channel {
            sender.least_round_trip()
        } else {
            Duration::ZERO
        }
    }

    pub fn queued_bytes(&self) -> usize {
        if let Channel::Remote(sender, _) = &self.channel { sender.queued_bytes() } else { 0 }
    }

    pub fn describe(&self) -> String {
        let who = self.peer.as_ref().map_or("a peer without a certificate", |peer| peer.identity.id.as_str());
        match &self.channel {
            Channel::Remote(sender, _) => format!("{who} at {}", sender.address()),
            Channel::Own(_) => format!("{who} (this process)"),
        }
    }
}

/// Limits on peers that have no certificate.
pub(super) struct Gate {
    strangers: usize,
    rate: Throttle,
    by_address: HashMap<IpAddr, (usize, Throttle)>,
    complaints: Throttle,
}

impl Default for Gate {
    fn default() -> Self {
        Self { strangers: 0, rate: STRANGER_RATE, by_address: HashMap::new(), complaints: COMPLAINT_RATE }
    }
}

impl Gate {
    pub fn forget_rested(&mut self, now: Moment) {
        self.by_address.retain(|_, (count, rate)| *count > 0 || !rate.is_rested(now));
    }

    pub fn strangers(&self) -> usize {
        self.strangers
    }

    /// Whether applicants that only wait should make room for others.
    pub fn is_crowded(&self, link: &ChildLink) -> bool {
        let Channel::Remote(_, address) = &link.channel else { return false };
        let from_there = self.by_address.get(&address.ip()).map_or(0, |(count, _)| *count);
        self.strangers > MAX_STRANGERS / 2 || from_there > MAX_STRANGERS_PER_ADDRESS / 2
    }

    pub fn complain(&mut self, message: std::fmt::Arguments) {
        if self.complaints.allow(clock::now()) {
            log::warn!("{message}");
        }
    }

    fn enter(&mut self, now: Moment, address: IpAddr) -> bool {
        let (count, rate) = self.by_address.entry(address).or_insert((0, STRANGER_RATE_PER_ADDRESS));
        let has_room = self.strangers < MAX_STRANGERS && *count < MAX_STRANGERS_PER_ADDRESS;
        let may_enter = has_room && rate.allow(now) && self.rate.allow(now);
        *count += usize::from(may_enter);
        self.strangers += usize::from(may_enter);
        may_enter
    }

    fn leave(&mut self, address: IpAddr) {
        self.strangers -= 1;
        self.by_address.entry(address).and_modify(|(count, _)| *count -= 1);
    }
}

impl Hub {
    pub(super) fn accept(&mut self, address: SocketAddr, link: Result<Link, LinkError>) {
        let _timer = profile::time("relay: new link");
        let link = match link {
            Ok(link) => link,
            // It only looked at who we are, or found a better relay.
            Err(LinkError::ClosedByPeer { .. }) => return,
            Err(error) => return self.gate.complain(format_args!("no link with {address}: {error}")),
        };
        let peer = match link.peer.clone().map(|identity| self.admit(identity, &link)) {
            Some(Ok(peer)) => Some(peer),
            None if self.gate.enter(clock::now(), address.ip()) => None,
            None => return link.close(Close::Busy, "too many nodes are applying; try again"),
            Some(Err((close, reason))) => {
                self.gate.complain(format_args!("refused the link from {address}: {reason}"));
                return link.close(close, &reason);
            }
        };
        let takes_reports = Some(self.disk.takes_reports.subscribe());
        let limits = match &peer {
            Some(peer) if peer.kind.minion().is_none() => {
                Limits { budget: Some(Budget::new(RELAY_FRAMES_BYTES)), takes_reports, ..FROM_RELAY }
            }
            Some(peer) => Limits {
                control_frame_bytes: MAX_GRAINS_BYTES + FRAME_SLACK_BYTES,
                report_frame_bytes: peer.max_return_bytes + FRAME_SLACK_BYTES,
                control_interval: Some(MINION_CONTROL_INTERVAL),
                budget: Some(self.minion_frames.clone()),
                takes_reports,
            },
            None => {
                Limits { control_frame_bytes: MAX_APPLICATION_BYTES, report_frame_bytes: 0, ..FROM_RELAY }
            }
        };
        let is_stranger = peer.is_none();
        let (queries, (sender, pump)) = (link.queries(), link.split());
        let (id, traffic) = (self.add_child(Channel::Remote(sender, address), peer), self.traffic.clone());
        if is_stranger {
            self.dismiss_after(id, APPLICANT_HOLD + Duration::from_secs(5));
        } else if self.credentials.trust.has_history() {
            // Its handshake may have begun before the last change.
            self.send_down(id, Down::Chain(self.credentials.chain()));
        }
        let budget = limits.budget.clone().filter(|_| !is_stranger);
        let serving = budget
            .map(|budget| library::serve(self.library.clone(), self.handle.clone(), id, queries, budget));
        tokio::spawn(async move {
            let reading = pump.run(&limits, &traffic, |incoming| Some(Traffic::FromChild(id, incoming)));
            let serving = async {
                if let Some(serving) = serving {
                    serving.await
                }
            };
            let ended = tokio::join!(biased; reading, serving).0;
            let _ = traffic.send(Traffic::ChildEnded(id, ended)).await;
        });
    }

    /// A relay with a `minion` file runs jobs like any minion, over a link inside the process.
    pub(super) fn link_own_minion(&mut self) {
        let Some(agent) = self.own_minion.clone() else { return };
        let Credentials { identity, certificate, trust, .. } = self.credentials.clone();
        let member = identity.member();
        let kind =
            if identity.role == Role::Master { Below::Minion(member) } else { Below::OwnMinion(member) };
        let peer = Peer { identity, certificate, trust, kind, clock: None, max_return_bytes: usize::MAX };
        let (id, traffic) = (self.add_child(Channel::Own(agent.clone()), Some(peer)), self.traffic.clone());
        let (sender, mut messages) = mpsc::unbounded_channel();
        agent.linked("its own relay".into(), move |message| drop(sender.send(message)));
        tokio::spawn(async move {
            while let Some(message) = messages.recv().await {
                let _ = traffic
                    .send(Traffic::FromChild(id, Incoming { message, hold: Default::default() }))
                    .await;
            }
        });
    }

    pub(super) fn child_said(&mut self, link: LinkId, message: Up) -> Result<(), Violation> {
        let now = clock::now();
        let Some(child) = self.children.get_mut(&link) else { return Ok(()) };
        let is_member = self.relay.child(link).is_some();
        let Some(peer) = &mut child.peer else {
            let Up::Apply(application) = message else {
                return Err(Violation("it has no certificate".into()));
            };
            return self.application_received(link, application);
        };
        let is_minion = peer.kind.minion().is_some();
        match message {
            Up::Clock(theirs) => {
                let reading = PeerClock { theirs, ours: now };
                let clock =
                    *peer.clock.insert(peer.clock.map_or(reading, |earlier| earlier.refined_by(reading)));
                if is_member {
                    self.relay.child_clock(link, clock);
                } else if !is_minion {
                    self.join(link)?;
                }
            }
            Up::Apply(application) => self.application_received(link, application)?,
            Up::Chain(chain) => self.child_showed(link, &chain)?,
            Up::Grains(grains) if is_minion => self.grains_received(link, grains)?,
            _ if !is_member => return Err(Violation("it reported before it was welcomed".into())),
            Up::Outcome { jid, origin, outcome } => {
                let _timer = profile::time("relay: outcome from a minion");
                self.relay.minion_reported(now, link, jid, origin, outcome)?;
            }
            Up::Batch(batch) => {
                let _timer = profile::time("relay: batch from a relay");
                self.relay.batch_received(now, link, batch)?;
            }
            Up::NumberedBatch(batch) => {
                let batch = child.numbers.get_or_insert_default().batch(batch);
                self.child_said(link, Up::Batch(batch.map_err(|error| Violation(error.to_string()))?))?;
            }
            Up::Fired { through, events } => self.fired_by_minion(link, through, events)?,
            Up::Events { through, events, claimed } => {
                self.passed_by_relay(link, through, events, claimed)?
            }
            Up::History { through, entries } => self.history_received(link, through, entries)?,
            Up::Presence(presence) if !is_minion => self.presence_received(link, presence)?,
            Up::Status(statuses) if !is_minion => self.status_received(link, statuses)?,
            Up::Keys(records) if !is_minion && peer.identity.role == Role::Master => {
                self.keys_received(records)
            }
            Up::Resign(member) if matches!(peer.kind, Below::Syndic(_)) && peer.kind.covers(&member.site) => {
                self.resignation_received(member)
            }
            Up::Holds(member, ca)
                if matches!(peer.kind, Below::Syndic(_)) && peer.kind.covers(&member.site) =>
            {
                self.holder_reported(member, ca)
            }
            Up::Resign(_) | Up::Grains(_) | Up::Presence(_) | Up::Status(_) | Up::Keys(_) | Up::Holds(..) => {
                return Err(Violation(format!("it sent a message that no {} may send", peer.identity.role)));
            }
        }
        Ok(())
    }

    /// Makes the link known to the relay logic, so that jobs flow down it and reports up.
    pub(super) fn join(&mut self, link: LinkId) -> Result<(), Violation> {
        let Some((child, peer)) = self.children.get(&link).and_then(|it| Some((it, it.peer.as_ref()?)))
        else {
            return Ok(());
        };
        let clock = peer.clock.ok_or_else(|| Violation("it did not start with its clock".into()))?;
        // The roster's copy shares its id and its site.
        let kind = match (&peer.kind, self.roster.get(&peer.identity.id)) {
            (Below::Minion(member), Some(known)) if member == known => Below::Minion(known.clone()),
            (kind, _) => kind.clone(),
        };
        let id = kind.minion().map_or(&peer.identity.id, |member| &member.id).clone();
        log::log!(
            if kind.minion().is_some() { log::Level::Debug } else { log::Level::Info },
            "{} linked",
            child.describe()
        );
        let round_trip = child.least_round_trip();
        if matches!(kind, Below::Sibling(_)) {
            self.share_site_key(link);
        }
        self.welcome(link);
        let revoked: Vec<_> =
            self.revocations.iter().filter(|it| it.was_relay || kind.minion().is_none()).collect();
        for some in revoked.chunks(MAX_LIST_ITEMS) {
            self.send_down(link, Down::Revoked(some.iter().copied().cloned().collect()));
        }
        self.relay.child_up(clock::now(), link, Child { id, kind, clock, round_trip });
        Ok(())
    }

    /// Tells every minion its site's relays, which a reload may have changed.
    pub(super) fn welcome_again(&self) {
        self.children
            .keys()
            .filter(|link| self.relay.child(**link).is_some())
            .for_each(|link| self.welcome(*link));
    }

    pub(super) fn send_down(&self, link: LinkId, message: Down) {
        let Some(child) = self.children.get(&link) else { return };
        let message = match (message, &child.numbers) {
            (Down::Dispatch { parcel, terms, targets }, Some(numbers)) => {
                numbers.dispatch(parcel, terms, targets)
            }
            (message, _) => message,
        };
        match &child.channel {
            Channel::Remote(sender, _) => sender.send(&message),
            Channel::Own(agent) => agent.deliver(message),
        }
    }

    pub(super) fn expel(&mut self, link: LinkId, close: Close, reason: &str) {
        let Some(child) = self.remove_child(link) else { return };
        if matches!(close, Close::Violation | Close::Revoked) {
            self.gate.complain(format_args!("closed the link from {}: {reason}", child.describe()));
        }
        child.close(close, reason);
    }

    pub(super) fn dismiss_after(&self, link: LinkId, delay: Duration) {
        let hub = self.handle.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            hub.tell(move |hub| hub.expel(link, Close::Finished, "finished"));
        });
    }

    pub(super) fn child_ended(&mut self, link: LinkId, reason: &LinkError) {
        let Some(child) = self.remove_child(link) else { return };
        let who = child.describe();
        child.peer.iter().for_each(|peer| METERS.link_lost(peer.kind.minion().is_some()));
        match (&child.peer, reason) {
            (_, LinkError::Violation(_)) => {
                self.gate.complain(format_args!("closed the link from {who}: {reason}"))
            }
            (Some(peer), _) if peer.kind.minion().is_none() => {
                log::warn!("lost the link from {who}: {reason}")
            }
            _ => log::debug!("lost the link from {who}: {reason}"),
        }
    }

    /// What a certificate entitles its holder to here.
    fn admit(&self, identity: Identity, link: &Link) -> Result<Peer, (Close, String)> {
        let (own, Identity { id, role, site, .. }) = (&self.credentials.identity, &identity);
        if self.revocations.voids(&identity) {
            return Err((Close::Revoked, format!("the certificate of {id} is revoked")));
        }
        let (certificate, trust) = (link.peer_certificate.clone(), link.peer_trust.clone());
        if !self.credentials.trust.honours(&identity, &trust) {
            return Err((Close::Retired, format!("{id}: {RETIRED}")));
        }
        let kind = match role {
            Role::Minion if identity.obeys(own) && *id != own.id => Below::Minion(identity.member()),
            Role::Syndic if identity.obeys(own) => Below::Syndic(site.clone()),
            _ if identity.is_sibling_of(own) => Below::Sibling(site.clone()),
            _ => {
                return Err((
                    Close::Misplaced,
                    format!("{id} is a {role} of site {site}, and this is {}", own.site),
                ));
            }
        };
        let max_return_bytes = self.config().max_output_bytes + RETURN_SLACK_BYTES;
        Ok(Peer { identity, certificate, trust, kind, clock: None, max_return_bytes })
    }

    fn welcome(&self, link: LinkId) {
        let Some(peer) = self.children.get(&link).and_then(|child| child.peer.as_ref()) else { return };
        let relays = self.relays_of(&self.credentials.identity.site);
        self.send_down(link, Down::Welcome { relays, max_return_bytes: peer.max_return_bytes });
    }

    /// A node has one link here, so a peer with one certificate cannot take up more and more of them.
    fn add_child(&mut self, channel: Channel, peer: Option<Peer>) -> LinkId {
        let link = self.new_link();
        if let Some(old) =
            peer.as_ref().and_then(|peer| self.child_by_id.insert(peer.identity.id.clone(), link))
        {
            self.expel(old, Close::Replaced, "another link has the same id; is this host a clone?");
        }
        self.children.insert(
            link,
            ChildLink { channel, peer, statuses: Vec::new(), numbers: None, has_applied: false },
        );
        link
    }

    fn remove_child(&mut self, link: LinkId) -> Option<ChildLink> {
        let child = self.children.remove(&link)?;
        match (&child.peer, &child.channel) {
            (Some(peer), _) if self.child_by_id.get(&peer.identity.id) == Some(&link) => {
                self.child_by_id.remove(&peer.identity.id);
            }
            (None, Channel::Remote(_, address)) => self.gate.leave(address.ip()),
            _ => {}
        }
        self.backlog.heard_last(child.statuses.iter().map(|status| &status.id));
        self.relay.child_down(clock::now(), link);
        self.status_changed();
        Some(child)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(number: u8) -> IpAddr {
        [192, 0, 2, number].into()
    }

    #[test]
    fn strangers_that_come_too_fast_are_turned_away_by_address_and_in_all() {
        let mut gate = Gate::default();
        let mut visits = |seconds: u64, address| {
            let mut visit = || gate.enter(Moment(seconds * 1_000_000), address).then(|| gate.leave(address));
            (0..1000).filter_map(|_| visit()).count()
        };
        assert_eq!([1, 2, 3, 4].map(|number| visits(1, host(number))), [400, 400, 200, 0]);
        assert_eq!(visits(2, host(1)), 200);
    }

    #[test]
    fn strangers_that_stay_are_limited_by_address_and_in_all() {
        let (mut gate, mut now) = (Gate::default(), Moment(0));
        let mut enter_slowly = |address| {
            now = now + Duration::from_secs(1);
            gate.enter(now, address)
        };
        let admitted = [1, 2, 3, 4, 5].map(|number| (0..1000).filter(|_| enter_slowly(host(number))).count());
        assert_eq!(admitted, [512, 512, 512, 512, 0]);
    }
}
