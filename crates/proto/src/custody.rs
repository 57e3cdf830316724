//! What a relay writes down about the jobs that it holds, so that it can take them up again after a crash.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::wire::{Member, Parcel, Terms, Wish};
use crate::{Moment, NodeId};

/// Where a job came from.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Source {
    #[serde(rename = "1")]
    Own,
    #[serde(rename = "2")]
    Parent,
    #[serde(rename = "3")]
    Sibling,
}

/// Who can vouch that a job never started on a minion.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Passed {
    /// We can.
    #[serde(rename = "1")]
    Never,
    /// This relay has the only copy, so it can.
    #[serde(rename = "2")]
    Once(NodeId),
    /// Only the minion can.
    #[serde(rename = "3")]
    Beyond,
}

/// One step in a job's custody. Replayed in order, a job's notes give what is left of it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Note {
    /// Until another note says otherwise, it counts as passed on: so passing it on need not wait for the disk.
    #[serde(rename = "1")]
    Taken { parcel: Parcel, terms: Terms, source: Source, from: Option<NodeId>, targets: Vec<Member> },
    #[serde(rename = "2")]
    Changed(Change, Vec<NodeId>),
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Change {
    #[serde(rename = "1")]
    Passed(Passed),
    #[serde(rename = "2")]
    Wish(Wish),
    #[serde(rename = "3")]
    Finished,
}

/// Both of a host's clocks at one instant, stored beside deadlines to give them a meaning after a restart.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Anchor {
    /// Differs with each boot of the host.
    pub boot: u64,
    pub moment: Moment,
    pub since_epoch: Duration,
}

impl Anchor {
    /// Whether moments from then can be compared with those of `now`.
    pub fn is_same_boot(self, now: Self) -> bool {
        self.boot == now.boot && self.moment <= now.moment
    }

    /// A deadline from then, on the clock of `now`. Across a reboot only the wall clock can say how much time
    /// has passed, and if that has gone back, the deadline counts as over.
    pub fn carry(self, deadline: Moment, now: Self) -> Moment {
        if self.is_same_boot(now) {
            return deadline;
        }
        let elapsed = now.since_epoch.checked_sub(self.since_epoch).unwrap_or(Duration::MAX);
        now.moment + deadline.since(self.moment).saturating_sub(elapsed)
    }
}
