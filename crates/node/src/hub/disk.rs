//! The hub's side of the store: commits, pruning, and what to do when the disk is slow, full or failing.

use std::collections::HashMap;
use std::time::Duration;

use brine_proto::{JobId, Moment};
use brine_relay::Write;
use brine_store::Change;
use tokio::sync::watch;

use super::Hub;
use crate::metrics::METERS;
use crate::{clock, profile};

/// Reports that wait for the disk. Above it, the hub reads from no link until the disk catches up.
const MAX_UNSYNCED_BYTES: usize = 16 << 20;

/// Space that we leave on the file system, or a sixteenth of a small one. New jobs stop at twice that.
const RESERVED_BYTES: u64 = 256 << 20;

const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
/// News of a job that comes later than this restarts its time in the cache.
const LATE_NEWS: Duration = Duration::from_secs(10);
/// After a failed write, how long before the store may be opened afresh.
const REOPEN_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Disk {
    /// Received since the last commit, and in commits that are not done.
    intake_bytes: usize,
    pub syncing_bytes: usize,
    /// Commits whose sequel, such as an answer to the command line, has not run yet.
    pub syncing_commits: usize,
    /// Why a write failed, and when.
    failure: Option<(String, Moment)>,
    /// Why there is no room for new jobs.
    shortage: Option<String>,
    /// While this is false, no child's reports are read. They keep them, and so do their children.
    pub takes_reports: watch::Sender<bool>,
    /// The file system's free bytes when last measured, and how many of them to leave.
    free_bytes: Option<(u64, u64)>,
    prune_at: Moment,
    /// The jobs that were refreshed since the last pruning, and when.
    refreshed: HashMap<JobId, JobId>,
}

impl Default for Disk {
    fn default() -> Self {
        Self {
            intake_bytes: 0,
            syncing_bytes: 0,
            syncing_commits: 0,
            failure: None,
            shortage: None,
            takes_reports: watch::Sender::new(true),
            free_bytes: None,
            prune_at: Moment::default(),
            refreshed: HashMap::new(),
        }
    }
}

impl Disk {
    pub fn count_intake(&mut self, bytes: usize) {
        self.intake_bytes += bytes;
    }

    pub fn is_keeping_up(&self) -> bool {
        self.syncing_bytes < MAX_UNSYNCED_BYTES
    }

    /// Why a new job cannot be stored.
    pub fn refusal(&self) -> Option<&String> {
        self.failure.as_ref().map(|(reason, _)| reason).or(self.shortage.as_ref())
    }
}

impl Hub {
    /// Sends all that has gathered to the store.
    pub(super) fn flush(&mut self) {
        self.relay.commit_now();
        self.perform(clock::now());
        if !self.unhurried.is_empty() {
            self.commit(Vec::new(), |_, _| {});
        }
    }

    pub(super) fn commit_writes(&mut self, serial: u64, writes: Vec<Write>) {
        let (anchor, mut returned, mut sealed) = (clock::anchor(), Vec::new(), Vec::new());
        let to_change = |write| match write {
            Write::Outcomes(jid, outcomes) => {
                self.log_outcomes_for_parents(jid, &outcomes);
                self.refresh(jid);
                METERS.job_ended(jid, outcomes.iter().map(|(_, outcome)| outcome));
                returned.extend(self.wants_job_events().then(|| (jid, outcomes.clone())));
                Change::Outcomes(jid, outcomes)
            }
            Write::Notes(jid, notes) => Change::Notes(jid, anchor, notes),
            Write::Discharged(jid) => Change::Discharged(jid),
            Write::Batch(batch) => {
                sealed.push(Change::Sealed(self.backlog.seal(&batch)));
                Change::Batch(batch)
            }
            Write::BatchDelivered(serial) => {
                self.backlog.delivered(serial);
                Change::BatchDelivered(serial)
            }
        };
        let mut changes: Vec<_> = writes.into_iter().map(to_change).collect();
        changes.append(&mut sealed);
        let from_stock = std::mem::take(&mut self.stock.unstored);
        self.commit_intake(changes, move |hub| {
            hub.relay.committed(clock::now(), serial);
            returned.iter().for_each(|(jid, outcomes)| hub.fire_returns(*jid, outcomes));
            from_stock.into_iter().for_each(|stored| stored.send(()).unwrap_or(()));
        });
    }

    /// Commits what peers have sent, and runs `acknowledge` only if that succeeds.
    pub(super) fn commit_intake(
        &mut self,
        changes: Vec<Change>,
        acknowledge: impl FnOnce(&mut Hub) + Send + 'static,
    ) {
        let bytes = std::mem::take(&mut self.disk.intake_bytes);
        self.disk.syncing_bytes += bytes;
        self.commit(changes, move |hub, synced| {
            hub.disk.syncing_bytes -= bytes;
            if synced.is_ok() {
                acknowledge(hub);
            }
        });
    }

    /// Runs `then` once these changes, and all before them, are on disk or cannot be.
    pub(super) fn commit(
        &mut self,
        changes: Vec<Change>,
        then: impl FnOnce(&mut Hub, Result<(), String>) + Send + 'static,
    ) {
        let (hub, timer, began) = (self.handle.clone(), profile::time("store: commit"), clock::now());
        let mut all = std::mem::take(&mut self.unhurried);
        all.extend(changes);
        self.exporting.announce(&all);
        self.disk.syncing_commits += 1;
        self.store.commit(all, move |synced| {
            drop(timer);
            METERS.committed(clock::now().since(began));
            hub.tell(move |hub| {
                hub.disk.syncing_commits -= 1;
                let synced = synced.map_err(|error| format!("{error}; is the disk full?"));
                if let (Err(error), None) = (&synced, &hub.disk.failure) {
                    log::error!("no new job or key decision is taken, and no return acknowledged: {error}");
                    hub.disk.failure = Some((error.clone(), clock::now()));
                }
                hub.check_quota();
                then(hub, synced);
            });
        });
    }

    pub(super) fn tend_disk(&mut self, now: Moment) {
        self.disk.free_bytes = self.measure_free_bytes();
        self.check_quota();
        if self.disk.prune_at <= now {
            self.prune(now);
        }
        if !self.unhurried.is_empty() {
            self.flush();
        }
        // What the disk holds is a state that we once were in, so starting from it is as safe as a restart.
        let has_failed = self.disk.failure.as_ref().is_some_and(|(_, at)| *at + REOPEN_AFTER <= now);
        if has_failed && self.disk.free_bytes.is_none_or(|(free, reserved)| free > reserved) {
            log::warn!("opening the job cache afresh");
            self.must_restart = true;
        }
    }

    fn measure_free_bytes(&self) -> Option<(u64, u64)> {
        let space = nix::sys::statvfs::statvfs(&self.config().cache_dir).ok().filter(|it| it.blocks() > 0)?;
        let [free, total] =
            [space.blocks_available(), space.blocks()].map(|blocks| blocks * space.fragment_size());
        Some((free, RESERVED_BYTES.min(total / 16)))
    }

    /// New jobs stop a little before reports do, so that those under way can finish.
    fn check_quota(&mut self) {
        let (used, quota) = (self.store.used_bytes(), self.config().max_cache_bytes);
        let (free, reserved) = self.disk.free_bytes.unwrap_or((u64::MAX, 0));
        let shortage = if used >= quota - quota / 10 {
            Some(format!(
                "the job cache is full: it holds {used} of {quota} bytes; raise max_cache_bytes, or lower \
                 keep_jobs_seconds"
            ))
        } else {
            let folder = self.config().cache_dir.display();
            (free < 2 * reserved).then(|| format!("the disk of {folder} is full; free some space"))
        };
        match (&self.disk.shortage, &shortage) {
            (None, Some(reason)) => log::error!("new jobs are refused: {reason}"),
            (Some(_), None) => log::warn!("there is room for new jobs again"),
            _ => {}
        }
        self.disk.shortage = shortage;
        self.relay.set_disk_full(self.disk.refusal().is_some());
        // A syndic whose way up is open needs no room to pass reports on.
        let is_full = used >= quota || free < reserved || self.disk.failure.is_some();
        let takes_reports = !(is_full && (self.office.is_some() || self.relay.has_backlog()));
        self.disk
            .takes_reports
            .send_if_modified(|old| std::mem::replace(old, takes_reports) != takes_reports);
    }

    fn prune(&mut self, now: Moment) {
        let keep = Some(self.config().keep_jobs).filter(|keep| !keep.is_zero());
        self.disk.prune_at = now + keep.map_or(PRUNE_INTERVAL, |keep| keep.min(PRUNE_INTERVAL));
        let first_id_after =
            |keep| JobId::next(None, clock::since_epoch().saturating_sub(keep).as_millis() as u64, 0);
        let oldest_kept = keep.map(first_id_after);
        self.disk.refreshed = HashMap::new();
        self.relay.prune(now, oldest_kept);
        self.unhurried.push(Change::PruneNotes);
        self.unhurried.extend(oldest_kept.map(|oldest_kept| Change::PruneJobs { oldest_kept }));
    }

    /// A reload may have shortened `keep_jobs_seconds`.
    pub(super) fn prune_soon(&mut self) {
        self.disk.prune_at = Moment::default();
    }

    /// A return that waited out a long TTL or partition must not be pruned before anyone has read it.
    /// Call it after the job itself has been queued for the disk.
    pub(super) fn refresh(&mut self, jid: JobId) {
        let now = JobId::next(None, clock::since_epoch().as_millis() as u64, 0);
        let last = self.disk.refreshed.get(&jid).unwrap_or(&jid);
        if Duration::from_millis(now.unix_millis().saturating_sub(last.unix_millis())) > LATE_NEWS {
            self.disk.refreshed.insert(jid, now);
            self.unhurried.push(Change::Refreshed { jid, now });
        }
    }
}
