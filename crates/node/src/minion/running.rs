//! The jobs that this minion is running on threads, as `saltutil` and the daemon see them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brine_modules::JobControl;
use brine_proto::local::RunningJob;
use brine_proto::{Job, JobId};

type Table = BTreeMap<JobId, (Arc<Job>, Arc<JobControl>)>;

#[derive(Default)]
pub struct Running(Mutex<Table>);

impl Running {
    pub fn insert(&self, job: Arc<Job>, control: Arc<JobControl>) {
        self.table().insert(job.jid, (job, control));
    }

    pub fn remove(&self, jid: JobId) {
        self.table().remove(&jid);
    }

    pub fn len(&self) -> usize {
        self.table().len()
    }

    pub fn list(&self) -> Vec<RunningJob> {
        let describe = |(job, control): &(Arc<Job>, Arc<JobControl>)| RunningJob {
            job: Job::clone(job),
            pid: control.pid().unwrap_or_else(std::process::id),
        };
        self.table().values().map(describe).collect()
    }

    /// Returns whether the job was running.
    pub fn signal(&self, jid: JobId, signal: i32) -> bool {
        self.table().get(&jid).map(|(_, control)| control.signal(signal)).is_some()
    }

    pub fn signal_all(&self, signal: i32) {
        self.table().values().for_each(|(_, control)| control.signal(signal));
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
