//! A census of the jobs that cannot get on.

use std::collections::BTreeMap;

use brine_proto::local::Waiting;
use brine_proto::{Moment, Outcome, SitePath};

use super::Relay;
use super::custody::State;

impl Relay {
    /// By the minions' own site. It walks every open delivery.
    pub fn waiting(&self, now: Moment) -> BTreeMap<SitePath, Waiting> {
        let mut sites = foldhash::HashMap::<_, (Waiting, _)>::default();
        for (jid, job) in &self.jobs {
            for delivery in job.deliveries.values() {
                let is_unknown = delivery.outcome(now) == Outcome::Unknown;
                if is_unknown || delivery.state == State::Held {
                    let (waiting, last_job) = sites.entry(&delivery.member.site).or_default();
                    waiting.jobs += usize::from(Option::replace(last_job, jid) != Some(jid));
                    *if is_unknown { &mut waiting.unknown } else { &mut waiting.queued } += 1;
                }
            }
        }
        sites.into_iter().map(|(site, (waiting, _))| (site.clone(), waiting)).collect()
    }
}
