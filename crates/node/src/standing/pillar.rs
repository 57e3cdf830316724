//! The part of the pillar that a minion acts on by itself. It is kept on disk, for a restart in a partition.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use brine_proto::files::{Answer, Query};
use brine_proto::{file, record};
use brine_topology::Config;
use brine_value::{Map, Value};

use super::Standing;
use crate::backoff::doubled;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

impl Standing {
    /// Ends once the master, or a syndic's cache, has answered.
    pub(super) async fn read_first_pillar(self: &Arc<Self>) {
        if !self.is_masterless() {
            self.linked.notified().await;
        }
        let mut failures = 0;
        while let Err(error) = Box::pin(self.refresh()).await {
            log::info!("the pillar's schedule and beacons cannot be read yet: {error:#}");
            self.settled.notify_one();
            let _ =
                tokio::time::timeout(doubled(FIRST_RETRY, failures, LONGEST_RETRY), self.linked.notified())
                    .await;
            failures += 1;
        }
        self.settled.notify_one();
    }

    /// Says whether `mine_functions` has changed.
    pub(super) async fn refresh(self: &Arc<Self>) -> Result<bool> {
        let _turn = self.refreshing.lock().await;
        let has_pillar = self.is_masterless()
            || match self.agent.library.clone().answer_locally(Query::Overview, None).await {
                Answer::Overview(overview, _) => overview.has_pillar,
                Answer::Failed(reason) => bail!(reason),
                _ => bail!("the parent answered another question"),
            };
        if !has_pillar && self.orders().pillar.is_empty() {
            return Ok(false);
        }
        let standing = self.clone();
        tokio::task::spawn_blocking(move || {
            match brine_modules::standing_pillar(&standing.host).map_err(anyhow::Error::msg)? {
                Ok(pillar) => Ok(standing.adopt(pillar)),
                Err(errors) => {
                    log::warn!("the pillar does not render, so its last schedule and beacons stay: {errors}");
                    Ok(false)
                }
            }
        })
        .await?
    }

    fn adopt(&self, pillar: Map) -> bool {
        if self.orders().pillar == pillar {
            return false;
        }
        let path = path(&self.config());
        let kept = match pillar.is_empty() {
            true => fs_err::remove_file(path),
            false => file::replace(&path, &record::encode(&pillar), 0o600),
        };
        let _ =
            kept.inspect_err(|error| log::error!("cannot keep the pillar's schedule for a restart: {error}"));
        let mut orders = self.orders();
        let old = std::mem::replace(&mut orders.pillar, pillar);
        self.enact(&mut orders);
        old.get_str("mine_functions") != orders.pillar.get_str("mine_functions")
    }

    fn is_masterless(&self) -> bool {
        self.config().minion_options.get_str("file_client").and_then(Value::as_str) == Some("local")
    }
}

/// A file that is damaged, or of a newer format, is as good as none.
pub fn kept(config: &Config) -> Map {
    std::fs::read(path(config)).ok().and_then(|bytes| record::decode(&bytes).ok()).unwrap_or_default()
}

fn path(config: &Config) -> PathBuf {
    config.cache_dir.join("standing-pillar")
}
