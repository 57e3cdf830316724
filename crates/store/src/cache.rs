//! The job cache's layout. A key is one byte for the kind of record, then what the comment on the kind says.
//!
//! A *job's name* is its jid, its origin's site unless it was issued here, and a NUL. So no syndic can write
//! over a job of ours or of another site. A job that a minion started has the byte 0xFF and that minion's id in place
//! of the site, so it hides no other.

mod events;
mod exports;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use brine_proto::custody::{Anchor, Note};
use brine_proto::record::{HistoryEntry, HistoryPart, IssuedJob, KnownMember};
use brine_proto::wire::{Batch, Member};
use brine_proto::{JobId, NodeId, Outcome, Return, SitePath};

pub use self::events::{EventChange, EventLog, Page};
use self::exports::Part;
pub use self::exports::{ExportChange, Exports, JOBS_QUEUE, JobExport};
use crate::table::{Table, Transaction};
use crate::{Change, Sealed};

/// Jobs removed in one go, so that pruning never holds up new jobs for long.
const MAX_PRUNED_JOBS: usize = 4096;
/// History is read until this much has been gathered.
const HISTORY_READ_BYTES: usize = 1 << 20;
/// Each opening of the cache has this many bits of sequence numbers to itself.
const SEQUENCE_BITS: u32 = 40;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Kind {
    /// A job's name: the job, issued here or below.
    Job = b'j',
    /// A job's name: the minions that it matched.
    Targets = b't',
    /// A job's name, sequence: some of its final outcomes.
    Outcomes = b'o',
    /// A job's name, sequence: a return from below a stock syndic.
    Guest = b'g',
    /// jid, sequence: notes on a job that is held here.
    Notes = b'n',
    /// sequence: changes to many jobs that are held here, which count as notes.
    Bundle = b'u',
    /// sequence: the first and the last of that bundle's jobs.
    BundleSpan = b'v',
    /// jid: its notes up to this sequence are void, and have yet to be swept away.
    Discharged = b'x',
    /// jid: an id from the time of the job's last news, from which its age counts.
    Refreshed = b'f',
    /// jid: present while a batch has minions whose turn has not come.
    Rollout = b'r',
    /// serial: a batch that its origin has yet to acknowledge.
    Batch = b'b',
    /// serial: that batch's serial and origin, which are read at start.
    BatchOrigin = b'a',
    /// serial: that batch's size and age, which are read at start.
    Sealed = b'A',
    /// sequence: a piece of job history for our parents.
    History = b'h',
    /// A parent's id, NUL: the last piece of history that it has.
    Archived = b'c',
    /// id, NUL.
    Member = b'm',
    /// The position of its end: a page of events.
    Events = b'e',
    /// Nothing: the end of the last page.
    EventsEnd = b'E',
    /// Nothing: the pages up to this position are void.
    EventsPruned = b'P',
    /// A relay's id, NUL: how far it has settled our events.
    EventsSettled = b'S',
    /// A sender's id, NUL: which of its events have come.
    EventMarks = b'M',
    /// Nothing: how far the reactor is.
    Reactor = b'R',
    /// A queue's name, NUL, sequence: something that is to be copied to another system.
    Export = b'q',
    /// Nothing: the names of those queues.
    ExportQueues = b'Q',
    /// Nothing: the last jid issued.
    LastJid = b'l',
    /// Nothing: how often the cache has been opened.
    Openings = b's',
}

impl Kind {
    fn all(self) -> [u8; 1] {
        [self as u8]
    }

    fn of_number(self, number: u64) -> Vec<u8> {
        [&self.all()[..], &number.to_be_bytes()].concat()
    }

    fn of_node(self, id: &NodeId) -> Vec<u8> {
        [&self.all(), id.as_str().as_bytes(), b"\0"].concat()
    }

    fn of_jid(self, jid: JobId) -> Vec<u8> {
        [&self.all()[..], &jid.to_bytes()].concat()
    }

    fn of_job(self, jid: JobId, site: Option<&SitePath>) -> Vec<u8> {
        [&self.of_jid(jid), site.map_or("", SitePath::as_str).as_bytes(), b"\0"].concat()
    }
}

/// A job in the cache.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct CachedJob {
    pub issued: IssuedJob,
    /// The site of the syndic that issued it, unless we did.
    pub issued_below: Option<SitePath>,
    /// The minion that started it by itself.
    #[serde(default)]
    pub started_by: Option<NodeId>,
}

/// A batch that had not reached all its minions when the node stopped.
#[derive(Debug)]
pub struct OpenRollout {
    pub issued: IssuedJob,
    pub targets: Vec<Member>,
    pub outcomes: BTreeMap<NodeId, Outcome>,
}

/// A job's notes, in the order written.
pub type NoteLog = Vec<(Anchor, Vec<Note>)>;

pub(crate) type Bundle = (Anchor, Vec<(JobId, Vec<Note>)>);

pub struct Cache {
    pub(crate) table: Table,
    last_sequence: Cell<u64>,
    needs_sweep: Cell<bool>,
    has_stale_events: Cell<bool>,
    export_queues: RefCell<BTreeSet<String>>,
}

impl Cache {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let table = Table::open(path)?;
        let opening = table.get::<u64>(&Kind::Openings.all())?.unwrap_or(0) + 1;
        let mut transaction = table.transaction();
        transaction.replace(&Kind::Openings.all(), &opening)?;
        transaction.commit()?;
        let cache = Self {
            export_queues: RefCell::new(table.get(&Kind::ExportQueues.all())?.unwrap_or_default()),
            table,
            last_sequence: Cell::new(opening << SEQUENCE_BITS),
            needs_sweep: true.into(),
            has_stale_events: true.into(),
        };
        while cache.sweep()? {}
        Ok(cache)
    }

    /// Oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = Result<CachedJob>> {
        self.table.scan(&Kind::Job.all())
    }

    pub fn job(&self, jid: JobId) -> Result<Option<CachedJob>> {
        self.table.get(&Kind::Job.of_jid(jid))
    }

    /// The newest job of all, or of those older than `jid`.
    pub fn job_before(&self, jid: Option<JobId>) -> Result<Option<CachedJob>> {
        let end = jid.map_or_else(|| vec![Kind::Job as u8 + 1], |jid| Kind::Job.of_jid(jid));
        let Some(key) = self.table.last_key_in(&Kind::Job.all()[..]..&end[..])? else { return Ok(None) };
        self.table.get(&key[..key.len().min(1 + size_of::<JobId>())])
    }

    pub fn jobs_with(&self, jid: JobId) -> impl Iterator<Item = Result<CachedJob>> {
        self.table.scan(&Kind::Job.of_jid(jid))
    }

    /// The minions that the job matched, in id order.
    pub fn targets(&self, job: &CachedJob) -> Result<Vec<Member>> {
        Ok(self.table.get(&job.key(Kind::Targets))?.unwrap_or_default())
    }

    /// The job's final outcomes.
    pub fn outcomes(&self, job: &CachedJob) -> Result<BTreeMap<NodeId, Outcome>> {
        let mut outcomes = BTreeMap::new();
        for some in self.table.scan::<Vec<(NodeId, Outcome)>>(&job.key(Kind::Outcomes)) {
            outcomes.extend(some?);
        }
        Ok(outcomes)
    }

    /// The returns that stock syndics sent for the job, oldest first. They may not be theirs to send.
    pub fn guests(&self, job: &CachedJob) -> Result<Vec<(Member, Return)>> {
        self.table.scan(&job.key(Kind::Guest)).collect()
    }

    /// The job's outcomes as they were written, each lot with its number, from the number `first` on.
    pub fn outcomes_from(
        &self,
        job: &CachedJob,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, Vec<(NodeId, Outcome)>)>> {
        let prefix = job.key(Kind::Outcomes);
        self.table.scan_numbered(&prefix, &[&prefix[..], &first.to_be_bytes()].concat())
    }

    /// The same for [`Self::guests`].
    pub fn guests_from(
        &self,
        job: &CachedJob,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, (Member, Return))>> {
        let prefix = job.key(Kind::Guest);
        self.table.scan_numbered(&prefix, &[&prefix[..], &first.to_be_bytes()].concat())
    }

    pub fn batch(&self, serial: u64) -> Result<Option<Batch>> {
        self.table.get(&Kind::Batch.of_number(serial))
    }

    /// The next pieces of history that `parent` lacks, and the place of the last of them.
    pub fn history_for(&self, parent: &NodeId) -> Result<Option<(u64, Vec<HistoryEntry>)>> {
        let archived = self.table.get::<u64>(&Kind::Archived.of_node(parent))?.unwrap_or(0);
        let (mut through, mut entries, mut bytes) = (None, Vec::new(), 0);
        let first = Kind::History.of_number(archived.saturating_add(1));
        for piece in self.table.scan_from::<(u64, HistoryEntry)>(&Kind::History.all(), &first) {
            let (place, entry) = piece?;
            bytes += brine_proto::codec::pack(&entry).len();
            entries.push(entry);
            through = Some(place);
            if bytes >= HISTORY_READ_BYTES {
                break;
            }
        }
        Ok(through.map(|through| (through, entries)))
    }

    pub(crate) fn undelivered(&self) -> Result<Vec<(u64, NodeId)>> {
        self.table.scan(&Kind::BatchOrigin.all()).collect()
    }

    pub(crate) fn sealed(&self) -> Result<Vec<Sealed>> {
        self.table.scan(&Kind::Sealed.all()).collect()
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = Result<KnownMember>> {
        self.table.scan(&Kind::Member.all())
    }

    pub(crate) fn last_jid(&self) -> Result<Option<JobId>> {
        self.table.get(&Kind::LastJid.all())
    }

    pub(crate) fn notes(&self) -> Result<BTreeMap<JobId, NoteLog>> {
        let mut logs = BTreeMap::<JobId, Vec<_>>::new();
        for record in self.table.scan_numbered(&Kind::Notes.all(), &Kind::Notes.all()) {
            let (sequence, (jid, anchor, notes)) = record?;
            logs.entry(jid).or_default().push((sequence, anchor, notes));
        }
        for record in self.table.scan_numbered::<Bundle>(&Kind::Bundle.all(), &Kind::Bundle.all()) {
            let (sequence, (anchor, by_job)) = record?;
            for (jid, notes) in by_job {
                // What is older than the log belongs to an earlier custody of the job.
                let log = logs.get_mut(&jid).filter(|log| log[0].0 < sequence);
                log.into_iter().zip([notes]).for_each(|(log, notes)| log.push((sequence, anchor, notes)));
            }
        }
        logs.values_mut().for_each(|log| log.sort_by_key(|(sequence, ..)| *sequence));
        let unnumbered = |log: Vec<_>| log.into_iter().map(|(_, anchor, notes)| (anchor, notes)).collect();
        Ok(logs.into_iter().map(|(jid, log)| (jid, unnumbered(log))).collect())
    }

    pub(crate) fn stage_bundle(&self, transaction: &mut Transaction, bundle: &Bundle) {
        let key = self.next_key(Kind::Bundle.all().into());
        transaction.insert_bulky(&key, bundle);
        let jids = || bundle.1.iter().map(|(jid, _)| *jid);
        transaction
            .insert(&Kind::BundleSpan.of_number(self.last_sequence.get()), &(jids().min(), jids().max()));
    }

    pub(crate) fn rollouts(&self) -> Result<Vec<OpenRollout>> {
        let mut rollouts = Vec::new();
        for jid in self.table.scan(&Kind::Rollout.all()) {
            if let Some(job) = self.job(jid?)? {
                let (targets, outcomes) = (self.targets(&job)?, self.outcomes(&job)?);
                rollouts.push(OpenRollout { issued: job.issued, targets, outcomes });
            }
        }
        Ok(rollouts)
    }

    pub(crate) fn stage(&self, transaction: &mut Transaction, change: &Change) -> Result<()> {
        match change {
            Change::Issued(issued, targets) => {
                let jid = issued.job.jid;
                self.stage_job(transaction, issued, None, targets)?;
                transaction.replace(&Kind::LastJid.all(), &jid)?;
                if issued.batch.is_some() {
                    transaction.insert(&Kind::Rollout.of_jid(jid), &jid);
                }
            }
            // Without its job, nothing would ever remove it.
            Change::Refreshed { jid, .. } if !transaction.contains(&Kind::Job.of_jid(*jid))? => {}
            Change::Refreshed { jid, now } => transaction.replace(&Kind::Refreshed.of_jid(*jid), now)?,
            Change::Released(jid) => transaction.remove_all(&Kind::Rollout.of_jid(*jid))?,
            Change::Outcomes(jid, outcomes) => {
                self.stage_outcomes(transaction, *jid, Kind::Job.of_job(*jid, None), outcomes)
            }
            Change::Guest(jid, guest, result) => self.stage_guest(transaction, *jid, None, guest, result)?,
            Change::Notes(jid, anchor, notes) => {
                transaction.insert(&self.next_key(Kind::Notes.of_jid(*jid)), &(jid, anchor, notes));
            }
            Change::Discharged(jid) => {
                if !transaction.remove_some(&Kind::Notes.of_jid(*jid), u64::MAX)? {
                    transaction.replace(&Kind::Discharged.of_jid(*jid), &(jid, self.last_sequence.get()))?;
                    self.needs_sweep.set(true);
                }
            }
            Change::Batch(batch) => {
                transaction.insert_bulky(&Kind::Batch.of_number(batch.serial), batch);
                transaction
                    .insert(&Kind::BatchOrigin.of_number(batch.serial), &(batch.serial, &batch.origin));
            }
            Change::Sealed(sealed) => transaction.insert(&Kind::Sealed.of_number(sealed.serial), sealed),
            Change::BatchDelivered(serial) => {
                for kind in [Kind::Batch, Kind::BatchOrigin, Kind::Sealed] {
                    transaction.remove_all(&kind.of_number(*serial))?;
                }
            }
            Change::FromBelow(entry) => self.stage_from_below(transaction, entry)?,
            Change::ForParents(entry) => {
                let key = self.next_key(Kind::History.all().into());
                transaction.insert_bulky(&key, &(self.last_sequence.get(), entry));
            }
            Change::Archived { parent, through } => {
                transaction.replace(&Kind::Archived.of_node(parent), through)?
            }
            Change::Member(known) => transaction.replace(&Kind::Member.of_node(&known.member.id), known)?,
            Change::MemberGone(id) => transaction.remove_all(&Kind::Member.of_node(id))?,
            Change::PruneJobs { oldest_kept } => {
                self.prune_jobs(transaction, *oldest_kept)?;
                self.prune_history(transaction, *oldest_kept)?;
            }
            Change::PruneNotes => self.prune_bundles(transaction)?,
            Change::Events(change) => self.stage_events(transaction, change)?,
            Change::MinionsOwn(issued, member, result) => {
                let (issued_below, started_by) = (Some(member.site.clone()), Some(member.id.clone()));
                let job = CachedJob { issued: (**issued).clone(), issued_below, started_by };
                transaction.replace(&job.key(Kind::Job), &job)?;
                transaction.replace(&job.key(Kind::Targets), &[member].as_slice())?;
                let outcomes = [(member.id.clone(), Outcome::Returned(result.clone()))];
                self.stage_outcomes(transaction, issued.job.jid, job.key(Kind::Job), &outcomes);
            }
            Change::Export(change) => self.stage_exports(transaction, change)?,
            Change::Key(_) | Change::Revocation(_) => {}
        }
        Ok(())
    }

    /// Removes some void notes, and says whether there were any.
    pub(crate) fn sweep(&self) -> Result<bool> {
        if !self.needs_sweep.get() {
            return self.sweep_events();
        }
        let Some((jid, through)) = self.table.get::<(JobId, u64)>(&Kind::Discharged.all())? else {
            self.needs_sweep.set(false);
            return self.sweep_events();
        };
        let mut transaction = self.table.transaction();
        if transaction.remove_some(&Kind::Notes.of_jid(jid), through)? {
            transaction.remove_all(&Kind::Discharged.of_jid(jid))?;
        }
        transaction.commit().map(|()| true)
    }

    fn stage_job(
        &self,
        transaction: &mut Transaction,
        issued: &IssuedJob,
        site: Option<&SitePath>,
        targets: &[Member],
    ) -> Result<()> {
        let job = CachedJob { issued: issued.clone(), issued_below: site.cloned(), started_by: None };
        transaction.replace(&job.key(Kind::Job), &job)?;
        transaction.remove_all(&job.key(Kind::Targets))?;
        transaction.insert_bulky(&job.key(Kind::Targets), &targets);
        self.stage_for_export(transaction, issued.job.jid, &job.key(Kind::Job), Part::Issue);
        Ok(())
    }

    fn stage_outcomes(
        &self,
        transaction: &mut Transaction,
        jid: JobId,
        job_key: Vec<u8>,
        outcomes: &[(NodeId, Outcome)],
    ) {
        let prefix = [&Kind::Outcomes.all()[..], &job_key[1..]].concat();
        transaction.insert_bulky(&self.next_key(prefix), &outcomes);
        self.stage_for_export(transaction, jid, &job_key, Part::Outcomes(self.last_sequence.get()));
    }

    fn stage_from_below(&self, transaction: &mut Transaction, entry: &HistoryEntry) -> Result<()> {
        let (jid, site) = (entry.jid, Some(&entry.site));
        match &entry.part {
            HistoryPart::Issued(issued, targets) => self.stage_job(transaction, issued, site, targets)?,
            // Without their job, which has been pruned, nothing would ever remove them.
            HistoryPart::Outcomes(_) if !transaction.contains(&Kind::Job.of_job(jid, site))? => {}
            HistoryPart::Outcomes(outcomes) => {
                self.stage_outcomes(transaction, jid, Kind::Job.of_job(jid, site), outcomes);
            }
            HistoryPart::Guest(guest, result) => self.stage_guest(transaction, jid, site, guest, result)?,
        }
        Ok(())
    }

    fn stage_guest(
        &self,
        transaction: &mut Transaction,
        jid: JobId,
        site: Option<&SitePath>,
        guest: &Member,
        result: &Return,
    ) -> Result<()> {
        if transaction.contains(&Kind::Job.of_job(jid, site))? {
            transaction.insert_bulky(&self.next_key(Kind::Guest.of_job(jid, site)), &(guest, result));
            let part = Part::Guest(self.last_sequence.get());
            self.stage_for_export(transaction, jid, &Kind::Job.of_job(jid, site), part);
        }
        Ok(())
    }

    fn prune_jobs(&self, transaction: &mut Transaction, oldest_kept: JobId) -> Result<()> {
        let (mut pruned, mut to_export) = (0, None);
        for job in self.jobs() {
            let job = job?;
            let jid = job.issued.job.jid;
            if jid >= oldest_kept || pruned == MAX_PRUNED_JOBS {
                break;
            }
            if to_export.is_none() {
                to_export = Some(self.jobs_to_export()?);
            }
            // A job that may still start or return, or has yet to be copied, is kept whatever its age.
            let is_open = to_export.as_ref().is_some_and(|jids| jids.contains(&jid))
                || transaction.is_changed(&job.key(Kind::Outcomes))
                || transaction.contains(&Kind::Notes.of_jid(jid))?
                || transaction.contains(&Kind::Rollout.of_jid(jid))?;
            let refreshed = Kind::Refreshed.of_jid(jid);
            if !is_open
                && !transaction.is_changed(&refreshed)
                && self.table.get(&refreshed)?.unwrap_or(jid) < oldest_kept
            {
                transaction.remove_all(&refreshed)?;
                for kind in [Kind::Job, Kind::Targets, Kind::Outcomes, Kind::Guest] {
                    transaction.remove_all(&job.key(kind))?;
                }
                pruned += 1;
            }
        }
        Ok(())
    }

    /// A bundle goes once no job in its span is held.
    fn prune_bundles(&self, transaction: &mut Transaction) -> Result<()> {
        let (spans, mut pruned) = (Kind::BundleSpan.all(), 0);
        for span in self.table.scan_numbered::<(JobId, JobId)>(&spans, &spans) {
            let (sequence, (first, last)) = span?;
            let held = self.table.first_key_from(&Kind::Notes.of_jid(first))?;
            if held.is_none_or(|key| key[..] > [Kind::Notes.of_jid(last), vec![u8::MAX]].concat()[..]) {
                [Kind::Bundle, Kind::BundleSpan]
                    .iter()
                    .try_for_each(|it| transaction.remove_all(&it.of_number(sequence)))?;
                pruned += 1;
            }
            if pruned == MAX_PRUNED_JOBS {
                break;
            }
        }
        Ok(())
    }

    /// Old history waits for a parent that is away only if no other has it.
    fn prune_history(&self, transaction: &mut Transaction, oldest_kept: JobId) -> Result<()> {
        let places: Vec<u64> = self.table.scan(&Kind::Archived.all()).collect::<Result<_>>()?;
        let archived = places.into_iter().max().unwrap_or(0);
        for piece in self.table.scan::<(u64, HistoryEntry)>(&Kind::History.all()).take(MAX_PRUNED_JOBS) {
            let (place, entry) = piece?;
            if place > archived || entry.jid >= oldest_kept {
                break;
            }
            transaction.remove_all(&Kind::History.of_number(place))?;
        }
        Ok(())
    }

    fn next_key(&self, mut prefix: Vec<u8>) -> Vec<u8> {
        self.last_sequence.set(self.last_sequence.get() + 1);
        prefix.extend(self.last_sequence.get().to_be_bytes());
        prefix
    }
}

impl CachedJob {
    fn key(&self, kind: Kind) -> Vec<u8> {
        let jid = self.issued.job.jid;
        match &self.started_by {
            Some(id) => [&kind.of_jid(jid)[..], &[0xFF], id.as_str().as_bytes(), b"\0"].concat(),
            None => kind.of_job(jid, self.issued_below.as_ref()),
        }
    }
}
