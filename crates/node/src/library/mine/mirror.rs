//! A syndic's copy of the mine outside its site.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brine_proto::files::{Answer, Query};
use brine_proto::mine::{Deposit, Mirror};
use brine_proto::{NodeId, Role, SitePath, codec};
use brine_target::{Inventory, Target};
use brine_value::Map;
use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::reading::Readers;
use crate::clock;
use crate::hub::HubHandle;
use crate::library::keepsakes::Keepsake;
use crate::library::uplinks::{BRIEF, PATIENT};
use crate::library::{Library, blocking, lock};

const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// A mirror is fetched no more often than this rate allows.
const BYTES_PER_SECOND: f64 = 256.0 * 1024.0;
/// A reader waits for the refresh of a mirror up to this size.
const SMALL_BYTES: usize = 256 << 10;
const MAX_BYTES: usize = 256 << 20;
/// Grains and options have no version, so a mirror is sent afresh this often.
const LIFETIME_SECONDS: u64 = 600;

#[derive(Default)]
pub(super) struct Mirroring {
    fetched: tokio::sync::Mutex<Option<Fetched>>,
    /// Only a partition brings it into memory.
    opened: Mutex<Option<Arc<Opened>>>,
}

struct Fetched {
    version: u64,
    bytes: usize,
    at: Instant,
}

pub(super) struct Opened {
    pub options: Map,
    inventory: Inventory,
    deposits: BTreeMap<NodeId, Arc<Deposit>>,
}

impl Opened {
    fn new(packed: &[u8]) -> Result<Self> {
        let Mirror { options, deposits: all } = codec::unpack(packed)?;
        let (mut inventory, mut deposits) = (Inventory::default(), BTreeMap::new());
        for (deposit, grains) in all {
            let id = deposit.member.id.clone();
            inventory.insert(id.clone(), deposit.member.site.clone());
            inventory.set_grains(&id, codec::unpack(&grains)?);
            deposits.insert(id, Arc::new(deposit));
        }
        Ok(Self { options, inventory, deposits })
    }

    pub fn matching(&self, target: &Target) -> Result<Vec<Arc<Deposit>>> {
        Ok(self
            .inventory
            .select(target)?
            .into_iter()
            .filter_map(|id| self.deposits.get(id))
            .cloned()
            .collect())
    }
}

impl Library {
    /// At a syndic. Ends with the hub.
    pub async fn keep_mirror(self: Arc<Self>, hub: HubHandle) {
        let keep = async {
            loop {
                let relinked = self.uplinks.added.notified();
                let mut fetched = self.mine.mirroring.fetched.lock().await;
                let is_due =
                    |it: &Fetched| it.at.elapsed().as_secs_f64() * BYTES_PER_SECOND >= it.bytes as f64;
                if fetched.as_ref().is_none_or(is_due) {
                    self.refresh_mirror(&mut fetched, PATIENT).await;
                }
                drop(fetched);
                tokio::select! { () = relinked => {}, () = sleep(POLL_INTERVAL) => {} }
            }
        };
        tokio::select! { () = hub.stops() => {}, () = keep => {} }
    }

    /// So that what a minion has just read is there in a partition.
    pub(super) async fn refresh_small_mirror(&self) {
        if let Ok(mut fetched) = self.mine.mirroring.fetched.try_lock()
            && fetched.as_ref().is_none_or(|it| it.bytes <= SMALL_BYTES)
        {
            self.refresh_mirror(&mut fetched, BRIEF).await;
        }
    }

    pub(super) fn kept_mirror(&self) -> Keepsake {
        Keepsake::new(&self.setup().config, "mine", "")
    }

    pub(super) async fn mirror(&self) -> Option<Arc<Opened>> {
        let known = lock(&self.mine.mirroring.opened).clone();
        if known.is_some() {
            return known;
        }
        let (packed, age): (Bytes, _) = self.kept_mirror().load().await?;
        log::warn!("the master is out of reach: the mine of other sites is {} s old", age.as_secs());
        let opened = blocking(move || Opened::new(&packed)).await.ok()?;
        Some(lock(&self.mine.mirroring.opened).insert(opened.into()).clone())
    }

    /// For a syndic over `site`.
    pub async fn answer_mirror(&self, site: SitePath, known: Option<u64>) -> Result<Answer> {
        let (config, hub) = (self.setup().config.clone(), self.hub()?);
        if config.role != Role::Master {
            return Ok(self.uplinks.ask(&Query::Mirror { site, known }, PATIENT).await?.0);
        }
        let store = self.mine_store().await?;
        let version = store.version().wrapping_add((clock::since_epoch().as_secs() / LIFETIME_SECONDS) << 32);
        if known == Some(version) {
            return Ok(Answer::Done);
        }
        let ids = store.ids_since(0);
        let survey = move |hub: &mut crate::hub::Hub| {
            let outside = ids.iter().filter_map(|id| hub.member(id)).filter(|it| !site.contains(&it.site));
            let outside: Vec<_> = outside.map(|it| (codec::pack(&hub.grains_of(&it.id)), it)).collect();
            let inside = if outside.is_empty() { Vec::new() } else { hub.members_within(&site) };
            (inside, outside)
        };
        let (inside, outside) = hub.ask(survey).await?;
        let mut readers = Readers::new(&hub, inside, &config.master_options).await?;
        let option = |key| Some((key, config.master_options.get_str(key)?.clone()));
        let options = ["mine_get", "nodegroups"].into_iter().filter_map(option).collect();
        blocking(move || {
            let mut mirror = Mirror { options, deposits: Vec::new() };
            for (grains, member) in outside {
                let Some(mut deposit) = store.of(&member).map(Arc::unwrap_or_clone) else { continue };
                deposit.entries.retain(|_, entry| readers.may_read(entry));
                if !deposit.entries.is_empty() {
                    mirror.deposits.push((Deposit { member, ..deposit }, grains.into()));
                }
            }
            let packed = codec::pack(&mirror);
            ensure!(packed.len() <= MAX_BYTES, "the mine is above {MAX_BYTES} bytes, too large to mirror");
            Ok(Answer::Mirror(version, packed.into()))
        })
        .await
    }

    async fn refresh_mirror(&self, fetched: &mut Option<Fetched>, patience: Duration) {
        let refresh = async {
            let site = self.setup().own.clone().context("this relay is not serving yet")?.site;
            let known = fetched.as_ref().map(|it| it.version).filter(|_| self.kept_mirror().exists());
            match self.uplinks.ask(&Query::Mirror { site, known }, patience).await?.0 {
                Answer::Done => drop(self.kept_mirror().touch()),
                Answer::Mirror(version, packed) => {
                    self.kept_mirror().store(&packed).await;
                    *fetched = Some(Fetched { version, bytes: packed.len(), at: Instant::now() });
                }
                _ => bail!("the parent answered another question"),
            }
            *lock(&self.mine.mirroring.opened) = None;
            Ok(())
        };
        refresh
            .await
            .unwrap_or_else(|error| log::debug!("the mirror of the mine is not up to date: {error:#}"))
    }
}
