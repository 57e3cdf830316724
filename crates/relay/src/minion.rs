//! A minion's part: start each job at most once, and keep its outcome until the origin has it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brine_proto::record::{JournalEntry, Stage};
use brine_proto::wire::{MAX_UNSETTLED_JOBS, Parcel, Terms, Up, Wish};
use brine_proto::{JobId, Moment, NodeId, Outcome, Return};

/// A job that ends sooner is reported once, not twice.
const RUNNING_NOTICE_AFTER: Duration = Duration::from_millis(20);

/// Copies that take different paths restate one deadline differently, so an entry outlives it by this much.
const KEEP_PAST_DEADLINE: Duration = Duration::from_secs(120);

pub struct Minion {
    jobs: BTreeMap<JobId, Entry>,
    unsettled: usize,
    /// Running jobs that the relay has yet to hear of, oldest first.
    notices: VecDeque<(Moment, JobId)>,
    out: VecDeque<MinionOutput>,
}

struct Entry {
    origin: NodeId,
    forget_at: Moment,
    journalled: bool,
    phase: Phase,
}

enum Phase {
    /// The journal is being written. Then the job starts, or ends with this outcome.
    Journalling {
        deadline: Moment,
        instead: Option<Outcome>,
    },
    Running,
    Ended(Outcome),
    Settled,
}

#[derive(Debug, PartialEq)]
pub enum MinionOutput {
    /// Drop this if there is no link: everything is sent again on the next.
    Send(Up),
    /// Write and sync this, and call [`Minion::admitted`] before passing on another order.
    Admit(JournalEntry),
    /// Replace the job's journal entry.
    Update(JournalEntry),
    Forget(JobId),
    /// Run the job, and then call [`Minion::finished`].
    Start(JobId),
    /// Signal the running job to end.
    Stop(JobId),
}

impl Minion {
    /// Jobs that `journal` shows as started died with the last process.
    pub fn new(now: Moment, journal: Vec<JournalEntry>) -> Self {
        let restore = |JournalEntry { jid, origin, keep_for, stage }| {
            let phase = match stage {
                Stage::Started => Phase::Ended(Outcome::Interrupted),
                Stage::Ended(outcome) => Phase::Ended(outcome),
                Stage::Settled => Phase::Settled,
            };
            (jid, Entry { origin, forget_at: now + keep_for, journalled: true, phase })
        };
        let jobs: BTreeMap<_, _> = journal.into_iter().map(restore).collect();
        let unsettled = jobs.values().filter(|entry| !matches!(entry.phase, Phase::Settled)).count();
        Self { jobs, unsettled, notices: VecDeque::new(), out: VecDeque::new() }
    }

    /// Tells a new link of every job that is not settled.
    pub fn linked(&mut self) {
        let jids: Vec<_> = self.jobs.keys().copied().collect();
        jids.into_iter().for_each(|jid| self.report(jid));
    }

    /// Returns false if too many jobs are unsettled to take another. The order comes again on the next link.
    #[must_use]
    pub fn ordered(&mut self, now: Moment, parcel: &Parcel, terms: Terms, read_only: bool) -> bool {
        let jid = parcel.jid;
        if let Some(entry) = self.jobs.get(&jid) {
            if terms.wish == Wish::Stop && matches!(entry.phase, Phase::Running) {
                self.out.push_back(MinionOutput::Stop(jid));
            }
            self.report(jid);
            return true;
        }
        if self.unsettled >= MAX_UNSETTLED_JOBS {
            return false;
        }
        // Saying "never" is a promise too, so it is journalled like a start.
        let instead = match () {
            () if terms.wish != Wish::Start => Some(Outcome::Cancelled),
            () if now >= terms.deadline => Some(Outcome::Expired),
            () => None,
        };
        let stage = instead.clone().map_or(Stage::Started, Stage::Ended);
        let entry = Entry {
            origin: parcel.origin.clone(),
            forget_at: terms.deadline.max(now) + KEEP_PAST_DEADLINE,
            journalled: !read_only,
            phase: Phase::Journalling { deadline: terms.deadline, instead },
        };
        let record = entry.journalled.then(|| entry.record(now, jid, stage));
        self.jobs.insert(jid, entry);
        self.unsettled += 1;
        match record {
            Some(record) => self.out.push_back(MinionOutput::Admit(record)),
            None => self.admitted(now, jid, Ok(())),
        }
        true
    }

    /// Answers [`MinionOutput::Admit`]. If the journal could not be written, `written` holds the job's return.
    pub fn admitted(&mut self, now: Moment, jid: JobId, written: Result<(), Return>) {
        let Some(entry) = self.jobs.get_mut(&jid) else { return };
        let Phase::Journalling { deadline, instead } = &mut entry.phase else { return };
        match (instead.take(), written) {
            (_, Err(refusal)) => self.end(now, jid, Outcome::Returned(refusal)),
            (Some(outcome), Ok(())) => {
                entry.phase = Phase::Ended(outcome);
                self.report(jid);
            }
            // The disk was slow.
            (None, Ok(())) if now >= *deadline => self.end(now, jid, Outcome::Expired),
            (None, Ok(())) => {
                entry.phase = Phase::Running;
                self.notices.push_back((now + RUNNING_NOTICE_AFTER, jid));
                self.out.push_back(MinionOutput::Start(jid));
            }
        }
    }

    pub fn finished(&mut self, now: Moment, jid: JobId, result: Return) {
        self.notices.retain(|(_, running)| *running != jid);
        self.end(now, jid, Outcome::Returned(result));
    }

    /// The origins have these jobs' outcomes.
    pub fn settled(&mut self, now: Moment, jids: &[JobId]) {
        for &jid in jids {
            if let Some(entry) = self.jobs.get_mut(&jid).filter(|it| matches!(it.phase, Phase::Ended(_))) {
                entry.phase = Phase::Settled;
                self.unsettled -= 1;
                if entry.journalled {
                    self.out.push_back(MinionOutput::Update(entry.record(now, jid, Stage::Settled)));
                } else {
                    // Running it again would be harmless.
                    self.jobs.remove(&jid);
                }
            }
        }
    }

    /// Reports the jobs that have run long enough to be worth it.
    pub fn poll(&mut self, now: Moment) {
        while let Some((_, jid)) = self.notices.pop_front_if(|(due, _)| *due <= now) {
            self.report(jid);
        }
    }

    /// Forgets settled jobs of which no copy can start any more. Call it now and then.
    pub fn prune(&mut self, now: Moment) {
        let is_stale = |_: &JobId, it: &mut Entry| matches!(it.phase, Phase::Settled) && it.forget_at <= now;
        self.out.extend(self.jobs.extract_if(.., is_stale).map(|(jid, _)| MinionOutput::Forget(jid)));
    }

    pub fn next_output(&mut self) -> Option<MinionOutput> {
        self.out.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.notices.front().map(|(due, _)| *due)
    }

    /// Jobs that are running, or whose outcome the origin may not have.
    pub fn unsettled(&self) -> usize {
        self.unsettled
    }

    /// The size of the returns that their origins have yet to confirm.
    pub fn held_bytes(&self) -> usize {
        let size = |entry: &Entry| match &entry.phase {
            Phase::Ended(Outcome::Returned(result)) => result.data.len(),
            _ => 0,
        };
        self.jobs.values().map(size).sum()
    }

    fn end(&mut self, now: Moment, jid: JobId, outcome: Outcome) {
        let Some(entry) = self.jobs.get_mut(&jid) else { return };
        let record = entry.journalled.then(|| entry.record(now, jid, Stage::Ended(outcome.clone())));
        entry.phase = Phase::Ended(outcome);
        self.report(jid);
        self.out.extend(record.map(MinionOutput::Update));
    }

    fn report(&mut self, jid: JobId) {
        let Some(entry) = self.jobs.get(&jid) else { return };
        let outcome = match &entry.phase {
            Phase::Journalling { .. } | Phase::Settled => return,
            Phase::Running => Outcome::Running,
            Phase::Ended(outcome) => outcome.clone(),
        };
        self.out.push_back(MinionOutput::Send(Up::Outcome { jid, origin: entry.origin.clone(), outcome }));
    }
}

impl Entry {
    fn record(&self, now: Moment, jid: JobId, stage: Stage) -> JournalEntry {
        JournalEntry { jid, origin: self.origin.clone(), keep_for: self.forget_at.since(now), stage }
    }
}
