//! The job cache's layout. A key is one byte for the kind of record, then what the comment on the kind says.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::Result;
use brine_proto::record::{IssuedJob, KnownMember};
use brine_proto::wire::{Batch, Member};
use brine_proto::{JobId, NodeId, Outcome};

use crate::Change;
use crate::table::{Table, Transaction};

/// Jobs removed in one go, so that pruning never holds up new jobs for long.
const MAX_PRUNED_JOBS: usize = 4096;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Kind {
    /// jid: a job issued here.
    Job = b'j',
    /// jid: the minions that it matched.
    Targets = b't',
    /// jid, sequence: some of its final outcomes.
    Outcomes = b'o',
    /// jid, sequence: minions that it was withdrawn from.
    Withdrawn = b'w',
    /// jid: present while some minion has no final outcome.
    Open = b'p',
    /// jid, sequence: a job from above.
    Dispatch = b'd',
    /// serial: a batch that its origin has yet to acknowledge.
    Batch = b'b',
    /// serial: that batch's serial and origin, which are read at start.
    BatchOrigin = b'a',
    /// id, NUL.
    Member = b'm',
    /// Nothing: the last jid issued.
    LastJid = b'l',
    /// Nothing: how often the cache has been opened, which starts each sequence.
    Openings = b's',
}

impl Kind {
    fn all(self) -> [u8; 1] {
        [self as u8]
    }

    fn key(self, name: &[u8]) -> Vec<u8> {
        [&self.all(), name].concat()
    }

    fn of_job(self, jid: JobId) -> Vec<u8> {
        self.key(&jid.to_bytes())
    }
}

/// A job issued here that some minions had not finished when the node stopped.
#[derive(Debug)]
pub struct OpenJob {
    pub issued: IssuedJob,
    pub pending: Vec<Member>,
    pub withdrawn: Vec<Member>,
}

pub struct Cache {
    table: Table,
    opening: u64,
    last_sequence: Cell<u64>,
}

impl Cache {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let table = Table::open(path)?;
        let opening = table.get::<u64>(&Kind::Openings.all())?.unwrap_or(0) + 1;
        let mut transaction = table.transaction();
        transaction.replace(&Kind::Openings.all(), &opening)?;
        // Parents send these again when the links come up.
        transaction.remove_all(&Kind::Dispatch.all())?;
        transaction.commit()?;
        Ok(Self { table, opening, last_sequence: 0.into() })
    }

    /// The jobs issued here, oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = Result<IssuedJob>> {
        self.table.scan(&Kind::Job.all())
    }

    pub fn job(&self, jid: JobId) -> Result<Option<IssuedJob>> {
        self.table.get(&Kind::Job.of_job(jid))
    }

    /// The minions that the job matched, in id order.
    pub fn targets(&self, jid: JobId) -> Result<Vec<Member>> {
        Ok(self.table.get(&Kind::Targets.of_job(jid))?.unwrap_or_default())
    }

    /// The job's final outcomes.
    pub fn outcomes(&self, jid: JobId) -> Result<BTreeMap<NodeId, Outcome>> {
        let mut outcomes = BTreeMap::new();
        for some in self.table.scan::<Vec<(NodeId, Outcome)>>(&Kind::Outcomes.of_job(jid)) {
            outcomes.extend(some?);
        }
        Ok(outcomes)
    }

    pub fn batch(&self, serial: u64) -> Result<Option<Batch>> {
        self.table.get(&Kind::Batch.key(&serial.to_be_bytes()))
    }

    pub(crate) fn undelivered(&self) -> Result<Vec<(u64, NodeId)>> {
        self.table.scan(&Kind::BatchOrigin.all()).collect()
    }

    pub(crate) fn members(&self) -> Result<Vec<KnownMember>> {
        self.table.scan(&Kind::Member.all()).collect()
    }

    pub(crate) fn last_jid(&self) -> Result<Option<JobId>> {
        self.table.get(&Kind::LastJid.all())
    }

    pub(crate) fn open_jobs(&self) -> Result<Vec<OpenJob>> {
        let mut open = Vec::new();
        for jid in self.table.scan::<JobId>(&Kind::Open.all()) {
            let jid = jid?;
            let Some(issued) = self.job(jid)? else { continue };
            let finished = self.outcomes(jid)?;
            let mut withdrawn = HashSet::new();
            for ids in self.table.scan::<Vec<NodeId>>(&Kind::Withdrawn.of_job(jid)) {
                withdrawn.extend(ids?);
            }
            let unfinished = self.targets(jid)?.into_iter().filter(|it| !finished.contains_key(&it.id));
            let (withdrawn, pending) = unfinished.partition(|member| withdrawn.contains(&member.id));
            open.push(OpenJob { issued, pending, withdrawn });
        }
        Ok(open)
    }

    pub(crate) fn transaction(&self) -> Transaction<'_> {
        self.table.transaction()
    }

    pub(crate) fn stage(&self, transaction: &mut Transaction, change: &Change) -> Result<()> {
        let member_key = |id: &NodeId| Kind::Member.key(&[id.as_str().as_bytes(), b"\0"].concat());
        match change {
            Change::Issued(issued, targets) => {
                let jid = issued.job.jid;
                transaction.insert(&Kind::Job.of_job(jid), issued);
                transaction.insert(&Kind::Targets.of_job(jid), targets);
                transaction.insert(&Kind::Open.of_job(jid), &jid);
                transaction.replace(&Kind::LastJid.all(), &jid)?;
            }
            Change::Outcomes(jid, outcomes) => {
                transaction.insert(&self.next_key(Kind::Outcomes, *jid), outcomes)
            }
            Change::Withdrawn(jid, ids) => transaction.insert(&self.next_key(Kind::Withdrawn, *jid), ids),
            Change::Dispatch(parcel, terms, targets) => {
                transaction.insert(&self.next_key(Kind::Dispatch, parcel.jid), &(parcel, terms, targets));
            }
            Change::Discharged(jid) => {
                for kind in [Kind::Open, Kind::Withdrawn, Kind::Dispatch] {
                    transaction.remove_all(&kind.of_job(*jid))?;
                }
            }
            Change::Batch(batch) => {
                let serial = batch.serial.to_be_bytes();
                transaction.insert(&Kind::Batch.key(&serial), batch);
                transaction.insert(&Kind::BatchOrigin.key(&serial), &(batch.serial, &batch.origin));
            }
            Change::BatchDelivered(serial) => {
                for kind in [Kind::Batch, Kind::BatchOrigin] {
                    transaction.remove_all(&kind.key(&serial.to_be_bytes()))?;
                }
            }
            Change::Member(known) => transaction.replace(&member_key(&known.member.id), known)?,
            Change::MemberGone(id) => transaction.remove_all(&member_key(id))?,
            Change::PruneJobs { oldest_kept } => self.prune(transaction, *oldest_kept)?,
            Change::Key(_) | Change::Revocation(_) => {}
        }
        Ok(())
    }

    fn prune(&self, transaction: &mut Transaction, oldest_kept: JobId) -> Result<()> {
        let mut pruned = 0;
        for issued in self.jobs() {
            let jid = issued?.job.jid;
            if jid >= oldest_kept || pruned == MAX_PRUNED_JOBS {
                break;
            }
            // A job that may still start or return is kept, whatever its age.
            if self.table.get::<JobId>(&Kind::Open.of_job(jid))?.is_none() {
                for kind in [Kind::Job, Kind::Targets, Kind::Outcomes, Kind::Withdrawn] {
                    transaction.remove_all(&kind.of_job(jid))?;
                }
                pruned += 1;
            }
        }
        Ok(())
    }

    fn next_key(&self, kind: Kind, jid: JobId) -> Vec<u8> {
        self.last_sequence.set(self.last_sequence.get() + 1);
        kind.key(
            &[jid.to_bytes(), self.opening.to_be_bytes(), self.last_sequence.get().to_be_bytes()].concat(),
        )
    }
}
