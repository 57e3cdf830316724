//! Reports for other origins: batched, sent at once, and kept on disk until the origin has them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use brine_proto::custody::Source;
use brine_proto::wire::{Batch, Report, Up};
use brine_proto::{Moment, NodeId, Outcome};

use super::ledger::Receipt;
use super::strays::Strays;
use super::{Output, Parent, Write};
use crate::LinkId;

/// A batch is closed once it reaches this size. A single larger return travels whole.
const BATCH_BYTES: usize = 1 << 20;
/// A report without its return.
const REPORT_OVERHEAD_BYTES: usize = 96;
/// Unacknowledged bytes in each lane. More waits on disk.
const WINDOW_BYTES: usize = 16 << 20;
/// A backlog may fill only this much of the window, which leaves room for new jobs' returns.
const BACKLOG_WINDOW_BYTES: usize = WINDOW_BYTES / 2;

/// How long reports wait for an origin that is no neighbour and takes none: it may have been retired.
/// Should it come back after all, it asks the minions again.
const MAX_ORIGIN_ABSENCE: Duration = Duration::from_secs(7 * 86_400);

/// Reports that travel together. Each origin has its own lanes, so one that is down holds up no other.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Lane {
    pub origin: NodeId,
    /// The relay that the job came by, which is waiting to see its reports.
    pub parent: Option<NodeId>,
    /// They wait for that relay, since no other would believe them.
    pub needs_parent: bool,
}

impl Lane {
    pub fn new(origin: NodeId, parent: Option<NodeId>) -> Self {
        Self { origin, parent, needs_parent: false }
    }

    /// For a relay's word on its own copy of a job.
    pub fn for_proof(origin: NodeId, parent: Option<NodeId>) -> Self {
        Self { origin, needs_parent: parent.is_some(), parent }
    }

    fn only_via(&self) -> Option<&NodeId> {
        self.parent.as_ref().filter(|_| self.needs_parent)
    }
}

pub(super) struct Outbox {
    parents: BTreeMap<LinkId, Parent>,
    neighbours: Vec<NodeId>,
    drafts: BTreeMap<Lane, Vec<Draft>>,
    lanes: BTreeMap<Lane, Queue>,
    /// The origins that are known to exist, though they may be far above.
    origins: BTreeSet<NodeId>,
    strays: Strays,
    last_serial: u64,
}

#[derive(Default)]
struct Draft {
    reports: Vec<Report>,
    receipts: Vec<Receipt>,
    bytes: usize,
    /// It is sent as a backlog is: read back from the disk, and so only once it is there.
    waits_for_disk: bool,
}

#[derive(Default)]
struct Queue {
    /// Batches that are only on disk.
    backlog: BTreeMap<u64, Vec<Receipt>>,
    loading: Option<u64>,
    sent: BTreeMap<u64, Sent>,
    /// The first pruning since the last delivery.
    stuck_since: Option<Moment>,
}

struct Sent {
    link: LinkId,
    bytes: usize,
    receipts: Vec<Receipt>,
}

impl Queue {
    fn sent_bytes(&self) -> usize {
        self.sent.values().map(|sent| sent.bytes).sum()
    }

    fn take_back(&mut self, is_dead: impl Fn(LinkId) -> bool) {
        let unanswered = self.sent.extract_if(.., |_, sent| is_dead(sent.link));
        self.backlog.extend(unanswered.map(|(serial, sent)| (serial, sent.receipts)));
    }

    fn send(&mut self, link: LinkId, batch: Batch, receipts: Vec<Receipt>, out: &mut VecDeque<Output>) {
        let bytes = REPORT_OVERHEAD_BYTES + batch.reports.iter().map(size_of_report).sum::<usize>();
        self.sent.insert(batch.serial, Sent { link, bytes, receipts });
        out.push_back(Output::Up(link, Up::Batch(batch)));
    }
}

fn size_of_report(report: &Report) -> usize {
    REPORT_OVERHEAD_BYTES + if let Outcome::Returned(it) = &report.outcome { it.data.len() } else { 0 }
}

impl Outbox {
    pub fn new(undelivered: Vec<(u64, NodeId)>) -> Self {
        let mut lanes = BTreeMap::<Lane, Queue>::new();
        let last_serial = undelivered.iter().map(|(serial, _)| *serial).max().unwrap_or(0);
        for (serial, origin) in undelivered {
            lanes.entry(Lane::new(origin, None)).or_default().backlog.insert(serial, Vec::new());
        }
        let origins = lanes.keys().map(|lane| lane.origin.clone()).collect();
        let (parents, neighbours, drafts, strays) = Default::default();
        Self { parents, neighbours, drafts, lanes, origins, strays, last_serial }
    }

    pub fn len(&self) -> usize {
        self.lanes.values().map(|queue| queue.backlog.len() + queue.sent.len()).sum()
    }

    pub fn is_cut_off(&self) -> bool {
        self.parents.values().all(|parent| parent.source != Source::Parent)
    }

    pub fn has_backlog(&self) -> bool {
        self.lanes.values().any(|queue| !queue.backlog.is_empty())
    }

    pub fn is_awaiting_word(&self) -> bool {
        !self.drafts.is_empty() || self.lanes.values().any(|queue| !queue.sent.is_empty())
    }

    /// Notes that `origin` exists, so that reports for it are worth the disk.
    pub fn vouch_for(&mut self, origin: &NodeId) {
        if !self.origins.contains(origin) {
            self.origins.insert(origin.clone());
        }
    }

    /// Gives up on origins that have been away too long, and returns their batches, to be taken off the disk.
    pub fn prune(&mut self, now: Moment, out: &mut VecDeque<Output>) -> Vec<u64> {
        let is_too_old = |since: Moment| since + MAX_ORIGIN_ABSENCE <= now;
        let mut lanes = std::mem::take(&mut self.lanes);
        let is_abandoned = |lane: &Lane, queue: &mut Queue| {
            is_too_old(*queue.stuck_since.get_or_insert(now))
                && !self.is_next_door(lane.only_via().unwrap_or(&lane.origin))
        };
        let serials = |(_, queue): (Lane, Queue)| queue.backlog.into_keys().chain(queue.sent.into_keys());
        let abandoned = lanes.extract_if(.., is_abandoned).flat_map(serials).collect();
        self.lanes = lanes;
        self.strays.prune(now, is_too_old);
        self.send_strays(out);
        abandoned
    }

    pub fn parent(&self, link: LinkId) -> Option<&Parent> {
        self.parents.get(&link)
    }

    pub fn set_neighbours(&mut self, neighbours: Vec<NodeId>) {
        self.neighbours = neighbours;
    }

    pub fn parent_up(&mut self, link: LinkId, parent: Parent, out: &mut VecDeque<Output>) {
        // What was sent round by another parent may be stuck there.
        for (_, queue) in self.lanes.iter_mut().filter(|(lane, _)| lane.origin == parent.id) {
            queue.take_back(|_| true);
        }
        self.strays.take_back(|origin, _| *origin == parent.id);
        self.vouch_for(&parent.id);
        self.parents.insert(link, parent);
        self.send_strays(out);
        self.resume(out);
    }

    pub fn parent_down(&mut self, link: LinkId, out: &mut VecDeque<Output>) {
        self.parents.remove(&link);
        self.lanes.values_mut().for_each(|queue| queue.take_back(|sent_on| sent_on == link));
        self.strays.take_back(|_, sent_on| sent_on == link);
        self.send_strays(out);
        self.resume(out);
    }

    pub fn gather(&mut self, lane: &Lane, report: Report, waits_for_disk: bool) {
        let draft = self.draft(lane);
        draft.waits_for_disk |= waits_for_disk;
        draft.bytes += size_of_report(&report);
        draft.reports.push(report);
    }

    /// `receipt` answers for the reports gathered since the last one, so a batch may end only here.
    pub fn expect_receipt(&mut self, lane: &Lane, receipt: Receipt) {
        self.draft(lane).receipts.push(receipt);
        self.end_batch_if_full(lane);
    }

    pub fn end_batch_if_full(&mut self, lane: &Lane) {
        if self.draft(lane).bytes >= BATCH_BYTES {
            self.drafts.entry(lane.clone()).or_default().push(Draft::default());
        }
    }

    /// Sends what has gathered where the way is open, and returns what is for the disk.
    pub fn seal(&mut self, out: &mut VecDeque<Output>) -> Vec<Batch> {
        let (mut sealed, mut has_strays) = (Vec::new(), false);
        for (lane, drafts) in std::mem::take(&mut self.drafts) {
            let link = self.link_for(&lane);
            let is_stray = !self.origins.contains(&lane.origin) && !self.is_next_door(&lane.origin);
            for Draft { reports, receipts, bytes, waits_for_disk } in drafts {
                if reports.is_empty() && receipts.is_empty() {
                    continue;
                }
                self.last_serial += 1;
                let batch = Batch {
                    serial: self.last_serial,
                    origin: lane.origin.clone(),
                    reports,
                    only_via: lane.only_via().cloned(),
                };
                if is_stray {
                    self.strays.add(batch, bytes, receipts);
                    has_strays = true;
                    continue;
                }
                let queue = self.lanes.entry(lane.clone()).or_default();
                match link.filter(|_| !waits_for_disk && queue.sent_bytes() < WINDOW_BYTES) {
                    Some(link) => queue.send(link, batch.clone(), receipts, out),
                    None => drop(queue.backlog.insert(batch.serial, receipts)),
                }
                sealed.push(batch);
            }
        }
        if has_strays {
            self.send_strays(out);
        }
        sealed
    }

    /// Returns whom to tell in turn and what to write, unless no such batch was sent on that link.
    pub fn delivered(
        &mut self,
        link: LinkId,
        serial: u64,
        out: &mut VecDeque<Output>,
    ) -> Option<(Vec<Receipt>, Option<Write>)> {
        if let Some((origin, receipts)) = self.strays.delivered(link, serial) {
            self.origins.insert(origin);
            return Some((receipts, None));
        }
        let was_sent = |queue: &&mut Queue| queue.sent.get(&serial).is_some_and(|sent| sent.link == link);
        let queue = self.lanes.values_mut().find(was_sent)?;
        let sent = queue.sent.remove(&serial)?;
        queue.stuck_since = None;
        self.resume(out);
        Some((sent.receipts, Some(Write::BatchDelivered(serial))))
    }

    pub fn loaded(&mut self, serial: u64, batch: Option<Batch>, out: &mut VecDeque<Output>) {
        let Some((lane, _)) = self.lanes.iter().find(|(_, queue)| queue.loading == Some(serial)) else {
            return;
        };
        let (link, lane) = (self.link_for(lane), lane.clone());
        let only_via = batch.as_ref().and_then(|batch| batch.only_via.clone());
        let proper = only_via
            .filter(|_| !lane.needs_parent)
            .map(|via| Lane::for_proof(lane.origin.clone(), Some(via)));
        let queue = self.lanes.entry(lane).or_default();
        queue.loading = None;
        if let Some(proper) = proper {
            // After a restart we knew only its origin.
            let waiting = queue.backlog.remove_entry(&serial);
            self.lanes.entry(proper).or_default().backlog.extend(waiting);
        } else if let Some(link) = link
            && let Some(receipts) = queue.backlog.remove(&serial)
            && let Some(batch) = batch
        {
            queue.send(link, batch, receipts, out);
        }
        self.resume(out);
    }

    /// Asks for the oldest waiting batch of each lane that has a way up and room.
    pub fn resume(&mut self, out: &mut VecDeque<Output>) {
        let mut lanes = std::mem::take(&mut self.lanes);
        lanes.retain(|lane, queue| {
            if queue.loading.is_none()
                && let Some(&serial) = queue.backlog.keys().next()
                && queue.sent_bytes() < BACKLOG_WINDOW_BYTES
                && self.link_for(lane).is_some()
            {
                queue.loading = Some(serial);
                out.push_back(Output::Load(serial));
            }
            !(queue.backlog.is_empty() && queue.sent.is_empty())
        });
        self.lanes = lanes;
    }

    fn is_next_door(&self, origin: &NodeId) -> bool {
        self.neighbours.contains(origin) || self.parents.values().any(|parent| parent.id == *origin)
    }

    fn send_strays(&mut self, out: &mut VecDeque<Output>) {
        let mut strays = std::mem::take(&mut self.strays);
        strays.send(|origin| self.link_for(&Lane::new(origin.clone(), None)), out);
        self.strays = strays;
    }

    fn draft(&mut self, lane: &Lane) -> &mut Draft {
        let drafts = self.drafts.entry(lane.clone()).or_insert_with(|| vec![Draft::default()]);
        drafts.last_mut().expect("a lane's drafts are never empty")
    }

    /// The origin itself, else the relay that the job came by, else any parent that has parents of its own.
    fn link_for(&self, lane: &Lane) -> Option<LinkId> {
        let find = |wanted: &dyn Fn(&Parent) -> bool| {
            self.parents.iter().rev().find(|(_, parent)| wanted(parent)).map(|(link, _)| *link)
        };
        if let Some(only_via) = lane.only_via() {
            return find(&|parent| parent.id == *only_via);
        }
        let direct = find(&|parent| parent.id == lane.origin);
        if direct.is_some() || self.neighbours.contains(&lane.origin) {
            return direct;
        }
        let came_by = find(&|parent| Some(&parent.id) == lane.parent.as_ref());
        came_by.or_else(|| find(&|parent| parent.source == Source::Parent && !parent.is_master))
    }
}
