//! What only the hub knows, and how often it is asked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brine_pki::Identity;
use brine_proto::local::{KeyState, TreeSite};
use brine_proto::wire::OutboxStatus;
use tokio::sync::{Mutex, oneshot};

use crate::hub::HubHandle;

/// A census serves for this many times as long as it took, so scrapes take at most 1% of the hub's time.
const REUSE_FACTOR: u32 = 100;
const MIN_REUSE: Duration = Duration::from_millis(50);
const MAX_REUSE: Duration = Duration::from_secs(10);
/// Well within Prometheus's default `scrape_timeout`.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Census {
    pub identity: Identity,
    /// In seconds since the epoch.
    pub ca_expires: u64,
    /// By label, with only those sites and relays that the topology or a certificate vouches for.
    pub sites: BTreeMap<String, TreeSite>,
    /// Our own links upward, with the round-trip time of those that are up.
    pub parents: BTreeMap<String, Option<Duration>>,
    pub attached_minions: usize,
    /// Empty at a syndic.
    pub keys: BTreeMap<KeyState, usize>,
    pub open_jobs: usize,
    pub outbox: Option<OutboxStatus>,
    pub unsettled_event_bytes: u64,
    pub export_lags: Vec<(String, Duration)>,
    pub job_cache_bytes: u64,
    pub job_cache_limit_bytes: u64,
}

/// With the end of its use.
type Dated = (Arc<Census>, Instant);

struct Shared {
    last: Option<Dated>,
    /// It outlives a scrape that gives up, so a hub that is stuck has only one to answer.
    asked: Option<oneshot::Receiver<Dated>>,
}

static SHARED: Mutex<Shared> = Mutex::const_new(Shared { last: None, asked: None });

pub(super) async fn recent(hub: &HubHandle) -> Option<Arc<Census>> {
    let arrived = Instant::now();
    let get = async {
        let mut shared = SHARED.lock().await;
        loop {
            if let Some((census, _)) = shared.last.as_ref().filter(|(_, until)| arrived < *until) {
                return Some(census.clone());
            }
            let answer = shared.asked.get_or_insert_with(|| ask(hub)).await;
            shared.asked = None;
            shared.last = Some(answer.ok()?);
        }
    };
    tokio::time::timeout(PATIENCE, get).await.ok().flatten()
}

fn ask(hub: &HubHandle) -> oneshot::Receiver<Dated> {
    let (answer, answered) = oneshot::channel();
    hub.tell(move |hub| {
        let began = Instant::now();
        let census = Arc::new(hub.census());
        let reuse = (began.elapsed() * REUSE_FACTOR).clamp(MIN_REUSE, MAX_REUSE);
        let _ = answer.send((census, Instant::now() + reuse));
    });
    answered
}
