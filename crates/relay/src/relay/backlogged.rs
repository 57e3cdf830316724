//! Jobs whose outcome waits in our backlog.
//!
//! After a partition a parent sends again every job that it has no outcome for. Without this memory each would be
//! taken up anew, and asked of its minion once more. Forgetting is safe, and costs only that.

use std::collections::BTreeMap;
use std::sync::Arc;

use brine_proto::JobId;
use brine_proto::wire::Member;

use super::MAX_OPEN_DELIVERIES;

#[derive(Default)]
pub(super) struct Backlogged {
    by_job: BTreeMap<JobId, Vec<Arc<Member>>>,
    count: usize,
}

impl Backlogged {
    pub fn add(&mut self, jid: JobId, member: Arc<Member>) {
        if self.count < MAX_OPEN_DELIVERIES {
            self.by_job.entry(jid).or_default().push(member);
            self.count += 1;
        }
    }

    pub fn remove_from(&mut self, jid: JobId, targets: &mut Vec<Member>) {
        if let Some(members) = self.by_job.get_mut(&jid) {
            members.sort();
            targets.retain(|target| members.binary_search_by(|it| it.as_ref().cmp(target)).is_err());
        }
    }
}
