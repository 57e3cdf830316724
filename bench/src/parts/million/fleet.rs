//! Who is in the simulated fleet. The harness and the worker each work that out from the same two numbers.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use brine_pki::{NodeKey, PkiFolder};
use brine_proto::keys::{Generation, KeyName, KeyRecord};
use brine_proto::local::KeyState;
use brine_proto::{NodeId, Role, SitePath};
use brine_store::{Change, Store};
use brine_topology::Config;

use crate::load;
use crate::tree::simulated::{site_name, syndic_id};

const ABSENT_MINIONS: usize = 7;
/// The end of a P-256 key, after what all such keys have in common.
const POINT_BYTES: usize = 64;

#[derive(clap::Args)]
#[group(id = "simulated")]
pub struct Fleet {
    /// Simulated minions under one master
    #[arg(id = "million_minions", long = "million-minions", default_value = "1000000")]
    pub minions: NonZeroUsize,
    /// Their simulated syndics, each with a site of its own
    #[arg(id = "million_syndics", long = "million-syndics", default_value = "100")]
    pub syndics: NonZeroUsize,
}

/// A simulated syndic and its minions.
pub struct Site<'a> {
    fleet: &'a Fleet,
    pub index: usize,
    pub key: Arc<NodeKey>,
    pub syndic: KeyRecord,
}

impl Fleet {
    pub fn id(&self, index: usize) -> String {
        load::minion_id(index, self.syndics.get())
    }

    /// A few, spread over the fleet.
    pub fn is_absent(&self, index: usize) -> bool {
        index.is_multiple_of(self.minions.get().div_ceil(ABSENT_MINIONS))
    }

    /// The syndic's key is made on first use, and kept beside the master's config folder.
    pub fn site(&self, master_dir: &Path, index: usize) -> Result<Site<'_>> {
        let folder = master_dir.with_file_name(syndic_id(index));
        fs_err::create_dir_all(&folder)?;
        let key = Arc::new(PkiFolder::new(&folder).key_or_new()?);
        let path = SitePath::root("global")?.child(&site_name(index))?;
        let syndic = accepted(syndic_id(index).parse()?, key.public_key(), Role::Syndic, path);
        Ok(Site { fleet: self, index, key, syndic })
    }

    /// Gives a master that has not started yet a CA, and an accepted key for every syndic and minion.
    pub fn accept_keys(&self, master_dir: &Path) -> Result<()> {
        let config = master_config(master_dir)?;
        brine_proto::file::create_folder(&config.pki_dir)?;
        PkiFolder::new(&config.pki_dir).create_authority(SystemTime::UNIX_EPOCH.elapsed()?.as_secs())?;
        let (store, _) = Store::open(&config.cache_dir, &config.pki_dir)?;
        for index in 0..self.syndics.get() {
            let site = self.site(master_dir, index)?;
            let records = site.minions().map(|index| site.minion(index)).chain([Ok(site.syndic.clone())]);
            let (done, synced) = mpsc::channel();
            store.commit(records.map(|it| it.map(Change::Key)).collect::<Result<_>>()?, move |it| {
                drop(done.send(it))
            });
            synced.recv()?.map_err(anyhow::Error::msg).context("cannot write the keys")?;
        }
        Ok(())
    }
}

impl Site<'_> {
    pub fn minions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        (self.index..self.fleet.minions.get()).step_by(self.fleet.syndics.get())
    }

    /// Its key has the form and size of a real one, and nobody holds the other half.
    pub fn minion(&self, index: usize) -> Result<KeyRecord> {
        let mut public_key = self.syndic.public_key.to_vec();
        let point = public_key.len() - POINT_BYTES;
        fastrand::Rng::with_seed(index as u64).fill(&mut public_key[point..]);
        Ok(accepted(self.fleet.id(index).parse()?, public_key, Role::Minion, self.syndic.site.clone()))
    }
}

pub fn master_config(master_dir: &Path) -> Result<Config> {
    Config::load(master_dir, None).map_err(|problems| anyhow!("{problems}"))
}

fn accepted(id: NodeId, public_key: Vec<u8>, role: Role, site: SitePath) -> KeyRecord {
    KeyRecord {
        name: KeyName { id, key: brine_pki::fingerprint(&public_key) },
        public_key: public_key.into(),
        state: Some(KeyState::Accepted),
        role,
        site,
        generation: Generation::default(),
        was_accepted: true,
        was_relay: role.is_relay(),
        token: None,
        may_adopt: false,
        ca: 0,
    }
}
