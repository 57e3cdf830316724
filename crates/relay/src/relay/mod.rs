//! A master's or syndic's part: who is reachable by which link, and which jobs and reports it holds.

mod backlogged;
mod custody;
mod disclaimers;
mod fanout;
mod ledger;
mod outbox;
mod pipes;
mod recovery;
mod reports;
mod rerouting;
mod routes;
mod stock;
mod strays;
mod waiting;
mod window;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use brine_proto::custody::{Note, Source};
use brine_proto::wire::{Batch, Down, Member, Parcel, Terms, Up, Wish};
use brine_proto::{JobId, Moment, NodeId, Outcome, PeerClock, Return, SitePath};
use foldhash::HashMap;

use self::backlogged::Backlogged;
use self::custody::{Custody, Passes, State};
use self::disclaimers::Disclaimers;
use self::fanout::Fanout;
use self::ledger::Ledger;
use self::outbox::Outbox;
use self::routes::Routes;
use self::stock::Publications;
use crate::LinkId;

/// Jobs that some minion has yet to finish. At this bound an origin refuses new ones.
pub const MAX_OPEN_JOBS: usize = 100_000;
/// The same, counted once for each such minion.
pub const MAX_OPEN_DELIVERIES: usize = 4_000_000;

pub struct Relay {
    id: NodeId,
    children: HashMap<LinkId, Downlink>,
    /// The children that are syndics, and whether each owes us an answer to a hail.
    syndics: BTreeMap<LinkId, bool>,
    routes: Routes,
    jobs: BTreeMap<JobId, Custody>,
    /// Summed over `jobs`.
    open_deliveries: usize,
    /// When jobs that are held here, never passed on, run out.
    expiries: BTreeSet<(Moment, JobId)>,
    /// Jobs that have been replayed, and that the next poll takes up.
    restored: Vec<JobId>,
    trust_wall_clock_at: Option<Moment>,
    is_disk_full: bool,
    disclaimers: Disclaimers,
    backlogged: Backlogged,
    passes: Passes,
    publications: Publications,
    fanout: Fanout,
    ledger: Ledger,
    outbox: Outbox,
    out: VecDeque<Output>,
}

/// A link that was dialled from below.
#[derive(Clone, Debug)]
pub struct Child {
    pub id: NodeId,
    pub kind: Below,
    pub clock: PeerClock,
    pub round_trip: Duration,
}

#[derive(Clone, Debug)]
pub enum Below {
    Minion(Member),
    /// The minion inside a syndic's own process, which obeys no other relay of the site.
    OwnMinion(Member),
    /// A relay of a child site.
    Syndic(SitePath),
    /// Another relay of this site, which leads only to the minions attached to it.
    Sibling(SitePath),
}

impl Below {
    pub fn minion(&self) -> Option<&Member> {
        match self {
            Self::Minion(member) | Self::OwnMinion(member) => Some(member),
            Self::Syndic(_) | Self::Sibling(_) => None,
        }
    }

    /// Whether a relay on this link may announce minions of `site`.
    pub fn covers(&self, site: &SitePath) -> bool {
        match self {
            Self::Minion(_) | Self::OwnMinion(_) => false,
            Self::Syndic(own) => own.contains(site),
            Self::Sibling(own) => own == site,
        }
    }

    /// Whether a relay on this link may announce this member.
    pub fn leads_to(&self, member: &Member) -> bool {
        self.covers(&member.site) || matches!(self, Self::Sibling(site) if member.attaches_at(site))
    }

    /// A sibling leads to no site below, but such a site's reports for us may come round by it.
    pub(super) fn may_report_for(&self, site: &SitePath) -> bool {
        matches!(self, Self::Syndic(own) | Self::Sibling(own) if own.contains(site))
    }

    /// A job from a sibling goes no further than our own minions, so none can loop.
    fn carries(&self, source: Source) -> bool {
        match self {
            Self::Minion(_) => true,
            Self::OwnMinion(_) | Self::Syndic(_) => source != Source::Sibling,
            Self::Sibling(_) => source == Source::Own,
        }
    }
}

/// A link that we dialled.
#[derive(Clone, Debug)]
pub struct Parent {
    pub id: NodeId,
    /// `Parent` or `Sibling`.
    pub source: Source,
    pub is_master: bool,
}

struct Downlink {
    child: Child,
    /// Jobs to report as settled with the next order, which saves the minion a packet.
    settled: Vec<JobId>,
    /// Reports for jobs that we hold no record of, as after a failover.
    strays: usize,
}

#[derive(Debug, PartialEq)]
pub enum Output {
    Down(LinkId, Down),
    Up(LinkId, Up),
    /// Write these, in order with earlier commits, sync, and then call [`Relay::committed`].
    Commit(u64, Vec<Write>),
    /// Read this batch back from disk, after earlier commits, and pass it to [`Relay::loaded`].
    Load(u64),
    /// News of a job issued here. A final outcome is in the next commit.
    Progress(JobId, NodeId, Outcome),
    /// For stock members, on our clock. Publish the job only under [`Precedent::None`](brine_proto::wire::Precedent),
    /// and give all that becomes of it to [`Relay::stock_reported`].
    Publish(Parcel, Terms, Vec<Member>),
    /// A return from below a stock syndic, for a job that may have been issued here. Put it in the next commit.
    Guest(JobId, Member, Return),
    /// A route to this minion came or went.
    RouteChanged(NodeId),
}

#[derive(Debug, Eq, PartialEq)]
pub enum Write {
    /// Final outcomes of a job issued here.
    Outcomes(JobId, Vec<(NodeId, Outcome)>),
    /// To be given to [`Relay::restore`] after a restart, unless the job has been discharged since.
    Notes(JobId, Vec<Note>),
    /// Nothing more of that job is held here.
    Discharged(JobId),
    Batch(Batch),
    /// Or given up on.
    BatchDelivered(u64),
}

/// A peer broke the protocol, and its link must be closed.
#[derive(Debug, Eq, PartialEq)]
pub struct Violation(pub String);

/// The sizes of a relay's queues.
#[derive(Debug)]
pub struct Load {
    pub open_jobs: usize,
    pub open_deliveries: usize,
    pub orders_waiting: usize,
    pub batches_undelivered: usize,
}

impl Relay {
    /// `undelivered` lists the batches in the outbox on disk, by serial and origin.
    pub fn new(id: NodeId, undelivered: Vec<(u64, NodeId)>) -> Self {
        Self {
            id,
            children: HashMap::default(),
            syndics: BTreeMap::new(),
            routes: Routes::default(),
            jobs: BTreeMap::new(),
            open_deliveries: 0,
            expiries: BTreeSet::new(),
            restored: Vec::new(),
            trust_wall_clock_at: None,
            is_disk_full: false,
            disclaimers: Disclaimers::default(),
            backlogged: Backlogged::default(),
            passes: Passes::default(),
            publications: Publications::default(),
            fanout: Fanout::default(),
            ledger: Ledger::default(),
            outbox: Outbox::new(undelivered),
            out: VecDeque::new(),
        }
    }

    /// A minion becomes reachable at once; a relay's minions as it announces them.
    pub fn child_up(&mut self, now: Moment, link: LinkId, child: Child) {
        let minion = child.kind.minion().cloned();
        if minion.is_some() {
            self.fanout.window.add_link(child.round_trip);
        }
        if matches!(child.kind, Below::Syndic(_)) {
            // It answers after it has announced its minions, so we will know which are absent.
            self.syndics.insert(link, true);
            self.out.push_back(Output::Down(link, Down::Hail));
        }
        self.children.insert(link, Downlink { child, settled: Vec::new(), strays: 0 });
        if let Some(member) = minion {
            self.member_arrived(now, link, member);
        }
    }

    pub fn child_down(&mut self, now: Moment, link: LinkId) {
        let Some(Downlink { child, .. }) = self.children.remove(&link) else { return };
        if child.kind.minion().is_some() {
            self.fanout.remove_link(link, child.round_trip);
        }
        self.syndics.remove(&link);
        let members = self.routes.remove_link(link);
        self.link_lost(now, link, child.kind.minion());
        self.out.extend(members.into_iter().map(Output::RouteChanged));
    }

    pub fn child(&self, link: LinkId) -> Option<&Child> {
        self.children.get(&link).map(|downlink| &downlink.child)
    }

    pub fn child_clock(&mut self, link: LinkId, clock: PeerClock) {
        if let Some(downlink) = self.children.get_mut(&link) {
            downlink.child.clock = clock;
        }
        if self.syndics.get_mut(&link).is_some_and(std::mem::take) {
            self.deposit(clock.ours, link);
        }
    }

    /// The other relays of our site, and all of its parent site's where the topology names them.
    ///
    /// Reports for one of these wait for its own link rather than going by another.
    pub fn set_neighbours(&mut self, neighbours: Vec<NodeId>) {
        self.outbox.set_neighbours(neighbours);
    }

    pub fn parent_up(&mut self, link: LinkId, parent: Parent) {
        self.outbox.parent_up(link, parent, &mut self.out);
    }

    pub fn parent_down(&mut self, now: Moment, link: LinkId) {
        self.outbox.parent_down(link, &mut self.out);
        if self.outbox.is_cut_off() {
            self.retry_waiting(now);
        }
    }

    /// The caller has checked that `link` covers the member, and that its key is in good standing.
    pub fn member_arrived(&mut self, now: Moment, link: LinkId, member: Member) {
        if let Some(replaced) = self.routes.member_on(link, &member.id).filter(|it| **it != member).cloned() {
            self.member_left(now, link, &replaced);
        }
        if self.children.contains_key(&link) && self.routes.add(&member, link) {
            self.route_found(now, link, &member);
            self.out.push_back(Output::RouteChanged(member.id));
        }
    }

    pub fn member_left(&mut self, now: Moment, link: LinkId, member: &Member) {
        if self.routes.remove(member, link) {
            self.route_lost(now, link, member);
            self.out.push_back(Output::RouteChanged(member.id.clone()));
        }
    }

    /// The member's key was revoked: it has no routes, and what it has not been sent is cancelled.
    pub fn member_revoked(&mut self, now: Moment, member: &Member) {
        for link in self.routes.links_to(member).collect::<Vec<_>>() {
            if self.child(link).is_some_and(|child| child.kind.minion().is_some()) {
                // Even a withdrawal would show it the job.
                self.child_down(now, link);
            } else {
                self.member_left(now, link, member);
            }
        }
        for jid in self.jobs_open_for(member) {
            self.withdraw(now, jid, std::slice::from_ref(&member.id), Wish::Withdraw);
        }
    }

    /// The link by which a job from `source` would go to `member`: the one that announced it last.
    pub fn route(&self, member: &Member, source: Source) -> Option<LinkId> {
        let carries = |link: &LinkId| self.child(*link).is_some_and(|child| child.kind.carries(source));
        self.routes.links_to(member).find(carries)
    }

    /// Does what is due, and sends what has been gathered. Call it after each run of inputs.
    pub fn poll(&mut self, now: Moment) {
        self.take_up_restored(now);
        self.trust_wall_clock_if_due(now);
        self.stop_awaiting_if_due(now);
        self.expire_due(now);
        self.send_dispatches();
        self.send_publications();
        self.send_orders(now);
        self.commit_if_due(now);
    }

    pub fn next_output(&mut self) -> Option<Output> {
        self.out.pop_front()
    }

    /// When `poll` is next needed, if no input comes first.
    pub fn next_deadline(&self) -> Option<Moment> {
        let expiry = self.expiries.first().map(|(deadline, _)| *deadline);
        [
            expiry,
            self.disclaimers.until,
            self.trust_wall_clock_at,
            self.fanout.next_deadline(),
            self.commit_due(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether some minion has yet to finish this job.
    pub fn holds(&self, jid: JobId) -> bool {
        self.jobs.contains_key(&jid)
    }

    /// Whether a job that is under way, or a return that has not been delivered, is worth delaying a stop for.
    pub fn is_expecting_returns(&self) -> bool {
        let mut deliveries = self.jobs.values().flat_map(|job| job.deliveries.values());
        self.outbox.is_awaiting_word()
            || deliveries.any(|it| matches!(it.state, State::Travelling | State::Running))
    }

    pub fn attached_minions(&self) -> usize {
        self.fanout.window.links()
    }

    /// Whether reports are waiting on disk for a way up.
    pub fn has_backlog(&self) -> bool {
        self.outbox.has_backlog()
    }

    /// While the disk is full, jobs from above are not held for absent minions.
    pub fn set_disk_full(&mut self, is_full: bool) {
        self.is_disk_full = is_full;
    }

    /// Whether there is no room to hold another job.
    pub fn is_full(&self) -> bool {
        self.is_disk_full || self.jobs.len() >= MAX_OPEN_JOBS || self.open_deliveries >= MAX_OPEN_DELIVERIES
    }

    pub fn load(&self) -> Load {
        Load {
            open_jobs: self.jobs.len(),
            open_deliveries: self.open_deliveries,
            orders_waiting: self.fanout.waiting(),
            batches_undelivered: self.outbox.len(),
        }
    }
}
