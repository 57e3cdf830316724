//! What is counted as it happens. It lasts as long as the process, through any fresh start of the hub.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use brine_proto::files::Age;
use brine_proto::{JobId, Outcome};
use brine_value::Map;

use crate::clock;

/// In seconds: from a sync of a fast disk, to a job that waits out a partition.
pub(super) const BUCKETS: [f64; 16] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, f64::INFINITY];

pub static METERS: Meters = Meters {
    jobs: Counters::new(["issued", "refused"]),
    outcomes: Counters::new(["succeeded", "failed", "expired", "interrupted", "cancelled"]),
    job_latency: Histogram::new(),
    commits: Histogram::new(),
    files: Counters::new(["hit", "miss", "own"]),
    pillars: Counters::new(["fresh", "cached", "failed"]),
    lost_links: Counters::new(["minion", "relay"]),
};

pub struct Meters {
    pub(super) jobs: Counters<2>,
    pub(super) outcomes: Counters<5>,
    pub(super) job_latency: Histogram,
    pub(super) commits: Histogram,
    pub(super) files: Counters<3>,
    pub(super) pillars: Counters<3>,
    pub(super) lost_links: Counters<2>,
}

/// Where a relay found a file that it was asked for.
#[derive(Clone, Copy)]
pub enum FileSource {
    Cache,
    Parent,
    OwnRoots,
}

impl Meters {
    pub fn job_issued(&self) {
        self.jobs.add("issued", 1);
    }

    pub fn job_refused(&self) {
        self.jobs.add("refused", 1);
    }

    /// Final outcomes that have just reached the job's origin, which is this relay.
    pub fn job_ended<'a>(&self, jid: JobId, outcomes: impl Iterator<Item = &'a Outcome>) {
        let [mut succeeded, mut failed, mut expired, mut interrupted, mut cancelled] = [0; 5];
        for outcome in outcomes {
            match outcome {
                Outcome::Returned(_) if outcome.is_success() => succeeded += 1,
                Outcome::Returned(_) => failed += 1,
                Outcome::Expired => expired += 1,
                Outcome::Interrupted => interrupted += 1,
                Outcome::Cancelled => cancelled += 1,
                Outcome::Running | Outcome::Queued | Outcome::Unknown => {}
            }
        }
        for (count, more) in
            self.outcomes.counts.iter().zip([succeeded, failed, expired, interrupted, cancelled])
        {
            count.fetch_add(more, Relaxed);
        }
        // The id has the time of issue, even after a restart.
        let latency = clock::since_epoch().saturating_sub(Duration::from_millis(jid.unix_millis()));
        self.job_latency.observe(latency, succeeded + failed);
    }

    pub fn committed(&self, time: Duration) {
        self.commits.observe(time, 1);
    }

    pub fn file_served(&self, source: FileSource) {
        let result = match source {
            FileSource::Cache => "hit",
            FileSource::Parent => "miss",
            FileSource::OwnRoots => "own",
        };
        self.files.add(result, 1);
    }

    pub fn pillar_served(&self, answer: Option<&(Map, Age)>) {
        let result = match answer.filter(|(pillar, _)| pillar.get_str("_errors").is_none()) {
            Some((_, None)) => "fresh",
            Some((_, Some(_))) => "cached",
            None => "failed",
        };
        self.pillars.add(result, 1);
    }

    pub fn link_lost(&self, is_minions: bool) {
        self.lost_links.add(if is_minions { "minion" } else { "relay" }, 1);
    }
}

/// A counter for each value of one label. All of them exist from the start, as `rate()` needs.
pub(super) struct Counters<const N: usize> {
    labels: [&'static str; N],
    counts: [AtomicU64; N],
}

impl<const N: usize> Counters<N> {
    const fn new(labels: [&'static str; N]) -> Self {
        Self { labels, counts: [const { AtomicU64::new(0) }; N] }
    }

    pub fn read(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.labels.into_iter().zip(self.counts.iter().map(|count| count.load(Relaxed)))
    }

    fn add(&self, label: &str, more: u64) {
        for (_, count) in self.labels.iter().zip(&self.counts).filter(|(known, _)| **known == label) {
            count.fetch_add(more, Relaxed);
        }
    }
}

/// Unlike the library's, it takes a whole batch of like observations at once.
pub(super) struct Histogram(Mutex<(f64, [u64; BUCKETS.len()])>);

impl Histogram {
    const fn new() -> Self {
        Self(Mutex::new((0.0, [0; BUCKETS.len()])))
    }

    /// The sum in seconds, and the count of each bucket by itself.
    pub fn read(&self) -> (f64, [u64; BUCKETS.len()]) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn observe(&self, time: Duration, count: u64) {
        let (sum, counts) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *sum += time.as_secs_f64() * count as f64;
        counts[BUCKETS.partition_point(|bound| *bound < time.as_secs_f64())] += count;
    }
}
