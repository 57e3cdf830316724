//! The mine.
//!
//! - A minion's relay applies its changes to its deposit. Whole deposits then go to every parent and sibling.
//! - A master answers who reads. A syndic does so only in a partition, from its own deposits and a mirror of the rest.

mod mirror;
mod reading;
mod spreading;
mod store;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use brine_proto::files::Query;
use brine_proto::mine::{Change, Deposit, Petition};
use brine_proto::wire::Member;
use tokio::sync::{Mutex, OnceCell, Semaphore};

use self::mirror::Mirroring;
pub use self::reading::{Reader, pattern_matches};
use self::store::Store;
use super::flights::Flights;
use super::uplinks::{BRIEF, OutOfReach, PATIENT};
use super::{Library, blocking};

/// Changes that a minion holds while it has no relay.
const MAX_WAITING_CHANGES: usize = 64;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Mine {
    store: OnceCell<Arc<Store>>,
    mirroring: Mirroring,
    pillars: Flights<(), ()>,
    waiting: Arc<Semaphore>,
    /// It is fair, so changes keep their order.
    turn: Mutex<()>,
}

impl Default for Mine {
    fn default() -> Self {
        let (store, mirroring, pillars, turn) = Default::default();
        Self { store, mirroring, pillars, turn, waiting: Arc::new(Semaphore::new(MAX_WAITING_CHANGES)) }
    }
}

impl Library {
    /// At a relay, for one of its minions.
    pub async fn change_mine(&self, member: Member, change: Change) -> Result<()> {
        let store = self.mine_store().await?;
        let deposit = {
            let _turn = self.mine.turn.lock().await;
            blocking(move || store.change(member, change)).await?
        };
        self.hurry_up(vec![deposit]).await;
        Ok(())
    }

    /// At a minion. If no relay answers soon, the change waits for one.
    pub async fn send_to_mine(self: Arc<Self>, change: Change) -> Result<()> {
        let place = self.mine.waiting.clone().try_acquire_owned();
        let place = place.ok().context("no relay is in reach, and too many changes are waiting for one")?;
        let query = Query::Petition { member: None, petition: Petition::ChangeMine(change) };
        let sending = tokio::spawn(async move {
            let _held = (place, self.mine.turn.lock().await);
            loop {
                match self.uplinks.ask(&query, PATIENT).await {
                    Err(error) if error.is::<OutOfReach>() => tokio::time::sleep(RETRY_INTERVAL).await,
                    answered => {
                        return answered.map(drop).inspect_err(|error| log::error!("the mine: {error:#}"));
                    }
                }
            }
        });
        tokio::time::timeout(2 * BRIEF, sending).await.unwrap_or(Ok(Ok(())))?
    }

    pub async fn deposit_of(&self, member: &Member) -> Result<Option<Arc<Deposit>>> {
        Ok(self.mine_store().await?.of(member))
    }

    pub fn forget_deposit(self: &Arc<Self>, member: Member) {
        let library = self.clone();
        tokio::spawn(async move {
            let forgotten = async {
                let (store, _turn) = (library.mine_store().await?, library.mine.turn.lock().await);
                blocking(move || store.forget(&member)).await
            };
            forgotten
                .await
                .unwrap_or_else(|error| log::error!("the mine keeps a deleted key's file: {error:#}"))
        });
    }

    async fn mine_store(&self) -> Result<Arc<Store>> {
        let folder = self.setup().config.cache_dir.join("mine");
        self.mine.store.get_or_try_init(|| blocking(|| Ok(Arc::new(Store::load(folder))))).await.cloned()
    }
}
