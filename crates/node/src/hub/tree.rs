//! The state of the links: passed up the tree, shown by `brine tree`, and logged on SIGUSR1.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::time::Duration;

use brine_proto::local::{KeyState, Response, Tree, TreeRelay, TreeSite};
use brine_proto::wire::{Kind, MAX_LIST_ITEMS, RelayStatus, Up};
use brine_proto::{Address, Moment, NodeId, Role, SitePath};
use brine_relay::{Below, LinkId, Load, Source, Violation};

use super::Hub;
use crate::clock;
use crate::socket::Client;

/// How often round-trip times are sent up.
const STATUS_INTERVAL: Duration = Duration::from_secs(10);
/// While our outbox is not empty, so that parents do not show for long what has since drained.
const STATUS_INTERVAL_WITH_OUTBOX: Duration = Duration::from_secs(1);
/// How soon after a change anything is.
const STATUS_DELAY: Duration = Duration::from_millis(50);

/// Of a relay's minions, or its jobs, as many as SIGUSR1 names.
const MAX_LOGGED: usize = 100;

impl Hub {
    pub(super) fn status_received(
        &mut self,
        link: LinkId,
        statuses: Vec<RelayStatus>,
    ) -> Result<(), Violation> {
        let Some(child) = self.children.get_mut(&link) else { return Ok(()) };
        let is_covered = |site| child.peer.as_ref().is_some_and(|peer| peer.kind.covers(site));
        if let Some(RelayStatus { id, site, .. }) = statuses.iter().find(|status| !is_covered(&status.site)) {
            return Err(Violation(format!("it spoke for the relay {id} of site {site}")));
        }
        if statuses.iter().map(|status| 1 + status.parents.len()).sum::<usize>() > MAX_LIST_ITEMS {
            return Err(Violation(format!("it has more than {MAX_LIST_ITEMS} relays and links below it")));
        }
        self.backlog.heard_last(child.statuses.iter().map(|status| &status.id));
        child.statuses = statuses;
        self.status_changed();
        Ok(())
    }

    pub(super) fn status_changed(&mut self) {
        self.status_due = self.status_due.min(clock::now() + STATUS_DELAY);
    }

    pub(super) fn send_status_if_due(&mut self, now: Moment) {
        if self.parents.is_empty() || now < self.status_due {
            return;
        }
        let (own, mut room) = (self.own_status(), MAX_LIST_ITEMS);
        self.status_due = now + own.outbox.map_or(STATUS_INTERVAL, |_| STATUS_INTERVAL_WITH_OUTBOX);
        let mut fits = |status: &RelayStatus| {
            room.checked_sub(1 + status.parents.len()).map(|left| room = left).is_some()
        };
        let below = self.statuses(|kind| matches!(kind, Below::Syndic(_))).into_values().cloned();
        let all = Up::Status(std::iter::once(own.clone()).chain(below).filter(&mut fits).collect());
        let alone = Up::Status(vec![own]);
        for (link, parent) in self.welcomed_parents() {
            self.send_up(link, if parent.source == Source::Parent { &all } else { &alone });
        }
    }

    /// Our site and those below it, parents first.
    pub(super) fn known_sites(&self) -> Vec<SitePath> {
        let mut sites: BTreeSet<_> = self.known_relays().into_keys().map(|(site, _)| site).collect();
        sites.extend(self.roster.sites().cloned());
        let mut sites = Vec::from_iter(sites);
        sites.sort_by(|a, b| a.names().cmp(b.names()));
        sites
    }

    pub(super) fn send_tree(&self, client: &Client) {
        client.send(Response::Tree(self.tree()));
    }

    /// It walks every key and every open delivery.
    pub fn tree(&self) -> Tree {
        let (own, relays, waiting) =
            (self.own_status(), self.known_relays(), self.relay.waiting(clock::now()));
        let mut statuses = self.statuses(|_| true);
        statuses.insert((&own.site, &own.id), &own);
        let relays_at = |site: SitePath| relays.iter().filter(move |((at, _), _)| *at == site);
        let describe = |((site, id), address): (&(SitePath, NodeId), &Option<Address>)| {
            let status = statuses.get(&(site, id));
            let expected =
                site.parent().into_iter().flat_map(relays_at).map(|((_, id), _)| (id.clone(), None));
            let mut links: BTreeMap<_, _> = expected.collect();
            links
                .extend(status.iter().flat_map(|it| &it.parents).map(|(id, time)| (id.clone(), Some(*time))));
            let stock = self.roster.get(id).filter(|member| member.kind == Kind::StockSyndic);
            // It tells us nothing of its links.
            links.retain(|_, _| stock.is_none());
            let reachable =
                status.is_some() || stock.is_some_and(|it| self.relay.route(it, Source::Own).is_some());
            TreeRelay {
                id: id.clone(),
                address: address.clone(),
                reachable,
                minions: status.map_or(0, |status| status.minions),
                links: links.into_iter().collect(),
                cut_for: (!reachable).then(|| self.backlog.cut_for(id)),
                outbox: status.and_then(|status| status.outbox),
            }
        };
        let site = |path: SitePath| {
            let (minions_known, minions_connected) = self.roster.headcount(&path);
            TreeSite {
                relays: relays_at(path.clone()).map(describe).collect(),
                waiting: waiting.get(&path).copied().unwrap_or_default(),
                path,
                minions_known,
                minions_connected,
            }
        };
        let sites = self.known_sites().into_iter().map(site).collect();
        Tree { asked: own.id.clone(), sites }
    }

    pub fn log_state(&self) {
        let Load { open_jobs, open_deliveries, orders_waiting, batches_undelivered } = self.relay.load();
        let (minions, strangers) = (self.own_status().minions, self.gate.strangers());
        let mut text = format!("relay: links: {minions} minions, {strangers} applicants");
        for parent in self.parents.values() {
            let (id, sender) = (&parent.identity.id, &parent.sender);
            let (time, queued) = (sender.round_trip(), sender.queued_bytes());
            let _ = write!(
                text,
                "\n  to {id} at {}: round trip {time:.1?}, {queued} bytes queued",
                parent.address
            );
        }
        let peers = self.children.values().filter_map(|child| Some((child, child.peer.as_ref()?)));
        let (of_minions, of_relays): (Vec<_>, Vec<_>) =
            peers.partition(|(_, peer)| peer.kind.minion().is_some());
        for (child, _) in of_relays.iter().chain(of_minions.iter().take(MAX_LOGGED)) {
            let (who, time, queued) = (child.describe(), child.round_trip(), child.queued_bytes());
            let _ = write!(text, "\n  from {who}: round trip {time:.1?}, {queued} bytes queued");
        }
        let _ = write!(
            text,
            "\nqueues: {orders_waiting} orders to send, {batches_undelivered} batches of returns to deliver, \
             {} bytes to sync\nrunning jobs: {open_jobs}, for {open_deliveries} minions in all",
            self.disk.syncing_bytes
        );
        for parcel in self.relay.open_jobs().take(MAX_LOGGED) {
            let work = parcel.open().map_or_else(|_| "(unreadable)".into(), |job| job.work.to_string());
            let waiting = self.relay.open_outcomes(clock::now(), parcel.jid).count();
            let _ = write!(text, "\n  {} {work} from {}: {waiting} minions to go", parcel.jid, parcel.origin);
        }
        log::warn!("{text}");
    }

    fn own_status(&self) -> RelayStatus {
        let (own, above) = (&self.credentials.identity, self.welcomed_parents());
        let above = above.filter(|(_, parent)| parent.source == Source::Parent);
        RelayStatus {
            id: own.id.clone(),
            site: own.site.clone(),
            minions: self.relay.attached_minions(),
            parents: above
                .map(|(_, parent)| (parent.identity.id.clone(), parent.sender.round_trip()))
                .collect(),
            outbox: self.backlog.outbox(),
        }
    }

    /// What the relays on links of the chosen kinds have said, once for each relay.
    fn statuses(&self, is_chosen: impl Fn(&Below) -> bool) -> BTreeMap<(&SitePath, &NodeId), &RelayStatus> {
        let chosen =
            self.children.values().filter(|it| it.peer.as_ref().is_some_and(|peer| is_chosen(&peer.kind)));
        chosen.flat_map(|child| &child.statuses).map(|status| ((&status.site, &status.id), status)).collect()
    }

    /// The relays of our site and below: those of the topology, with accepted keys, or heard from.
    fn known_relays(&self) -> BTreeMap<(SitePath, NodeId), Option<Address>> {
        let own = &self.credentials.identity;
        let mut relays = BTreeMap::from([((own.site.clone(), own.id.clone()), None)]);
        relays
            .extend(self.statuses(|_| true).into_keys().map(|(site, id)| ((site.clone(), id.clone()), None)));
        let records = self.office.iter().flat_map(|office| office.registry.records());
        let syndics = records.filter(|it| it.role == Role::Syndic && it.state == Some(KeyState::Accepted));
        relays.extend(syndics.map(|record| ((record.site.clone(), record.name.id.clone()), None)));
        relays.extend(self.roster.stock_syndics().map(|it| ((it.site.clone(), it.id.clone()), None)));
        let sites = self.config().topology.iter().flat_map(|topology| topology.sites());
        for site in sites.filter(|site| own.site.contains(&site.path)) {
            let listed = site.relays.iter().cloned();
            relays.extend(listed.map(|(id, address)| ((site.path.clone(), id), Some(address))));
        }
        relays
    }
}
