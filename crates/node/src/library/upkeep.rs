//! Keeps a syndic ready for a partition: with every list of files, its mirrors, and its minions' pillar.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use brine_proto::files::{Catalogue, PillarRequest};
use tokio::time::Instant;

use super::Library;
use super::git::Edition;
use super::keepsakes::Keepsake;
use crate::hub::HubHandle;

const INTERVAL: Duration = Duration::from_secs(60);
/// How often it looks for minions that it has no pillar of.
const PILLAR_INTERVAL: Duration = Duration::from_secs(2);
const MIRRORED_AT_ONCE: usize = 256;

/// Ends with the hub.
pub async fn keep_up(library: Arc<Library>, hub: HubHandle) {
    let (mut update_at, mut has_pillar) = (Instant::now(), false);
    let mut relinked = Box::pin(library.uplinks.added.notified());
    loop {
        if update_at <= Instant::now() && library.uplinks.any() {
            update_at = Instant::now() + INTERVAL;
            let _ = library
                .update()
                .await
                .inspect_err(|error| log::info!("the file cache is not up to date: {error:#}"));
            let overview = library.inherited_overview(update_at - INTERVAL).await;
            has_pillar = overview.is_ok_and(|(overview, age)| overview.has_pillar && age.is_none());
        }
        let Ok(newcomers) =
            hub.ask(move |hub| if has_pillar { hub.take_newcomers() } else { Vec::new() }).await
        else {
            return;
        };
        for member in newcomers {
            let id = member.id.clone();
            let Ok(grains) = hub.ask(move |hub| hub.grains_of(&id)).await else { return };
            let _ = library.pillar(Some(member), PillarRequest { grains, ..Default::default() }).await;
        }
        if tokio::time::timeout(PILLAR_INTERVAL, &mut relinked).await.is_ok() {
            (relinked, update_at) = (Box::pin(library.uplinks.added.notified()), Instant::now());
        }
    }
}

impl Library {
    /// At a syndic: gets every environment's list, and the files of those in `mirror_environments`.
    pub async fn update(self: &Arc<Self>) -> Result<()> {
        let (config, now) = (self.setup().config.clone(), Instant::now());
        let ((overview, age), mut shelves) = (self.overview(now).await?, Vec::new());
        anyhow::ensure!(age.is_none(), "the way to the master is cut");
        let mut empty = Vec::new();
        for saltenv in overview.environments {
            // It may have files of our own, and none of the master's.
            let edition = Edition { saltenv: saltenv.clone(), pins: Vec::new() };
            shelves.push((self.catalogue(&saltenv, now).await?.0, saltenv));
            if self.inherited_catalogue(&edition, now).await?.0.catalogue == Catalogue::default() {
                empty.push(edition.saltenv);
            }
        }
        Keepsake::new(&config, "empty", "").store(&empty).await;
        let is_mirrored = |saltenv: &str| config.mirror_environments.iter().any(|glob| glob.matches(saltenv));
        shelves.retain(|(_, saltenv)| is_mirrored(saltenv));
        let bytes: u64 =
            shelves.iter().flat_map(|(it, _)| it.catalogue.infos.values()).map(|it| it.size).sum();
        if bytes > config.max_file_cache_bytes {
            log::error!(
                "nothing is mirrored: mirror_environments has {bytes} bytes, above max_file_cache_bytes"
            );
            return Ok(());
        }
        for (shelf, saltenv) in shelves {
            for (index, (path, file)) in shelf.catalogue.infos.iter().enumerate() {
                if index % MIRRORED_AT_ONCE == 0 {
                    let next = shelf.catalogue.infos.range(path.clone()..).take(MIRRORED_AT_ONCE);
                    self.prefetch(next.map(|(_, file)| *file).collect()).await;
                }
                self.content(*file)
                    .await
                    .with_context(|| format!("cannot mirror salt://{path} in '{saltenv}'"))?;
            }
        }
        Ok(())
    }
}
