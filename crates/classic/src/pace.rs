//! Makes costly work wait its turn. A refusal would lose it, since a minion tries only a few times.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

/// How far ahead of its pace a party may get.
const BURST: Duration = Duration::from_secs(5);

/// When all that was done so far will have been paid for.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<Instant>>);

impl Pace {
    /// First come, first served. One who gives up waiting has spent nothing.
    pub async fn spend(&self, cost: Duration) {
        let mut paid_until = self.0.lock().await;
        let debt = paid_until.map_or(Duration::ZERO, |it| it.saturating_duration_since(Instant::now()));
        if debt > BURST {
            tokio::time::sleep(debt - BURST).await;
        }
        *paid_until = Some(Instant::now() + debt.min(BURST) + cost);
    }
}
