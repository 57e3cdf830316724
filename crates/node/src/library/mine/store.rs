//! The deposits of the minions at and below a relay: in memory, and in a file for each.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Error, Result};
use brine_files::content_of;
use brine_proto::mine::{self, Change, Deposit};
use brine_proto::wire::Member;
use brine_proto::{NodeId, file, record};
use tokio::sync::watch;

use crate::clock;
use crate::library::lock;

pub struct Store {
    folder: PathBuf,
    /// Held from reading a deposit until its successor is in place.
    writing: Mutex<()>,
    /// Each with the count at which it came.
    deposits: Mutex<BTreeMap<NodeId, (u64, Arc<Deposit>)>>,
    /// Counts the deposits that have come, even those with the same entries as before.
    pub arrivals: watch::Sender<u64>,
    /// Changes whenever some entry does. It starts at random, so that no two runs of a relay agree on it.
    version: Mutex<u64>,
}

/// What changes a deposit blocks.
impl Store {
    /// A damaged file is as good as none: its minion sends it again.
    pub fn load(folder: PathBuf) -> Self {
        let paths = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| record::decode::<Deposit>(&std::fs::read(path).ok()?).ok();
        let deposits = paths.filter(|path| path.extension().is_none()).filter_map(read);
        Self {
            deposits: Mutex::new(deposits.map(|it| (it.member.id.clone(), (1, Arc::new(it)))).collect()),
            folder,
            writing: Mutex::default(),
            arrivals: watch::Sender::new(1),
            version: Mutex::new(fastrand::u64(..)),
        }
    }

    /// A host that has the same id under a new key inherits nothing.
    pub fn of(&self, member: &Member) -> Option<Arc<Deposit>> {
        lock(&self.deposits)
            .get(&member.id)
            .map(|(_, it)| it.clone())
            .filter(|it| it.member.key == member.key)
    }

    pub fn has(&self, id: &NodeId) -> bool {
        lock(&self.deposits).contains_key(id)
    }

    pub fn ids_since(&self, arrivals: u64) -> Vec<NodeId> {
        lock(&self.deposits)
            .iter()
            .filter(|(_, (came, _))| *came > arrivals)
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub fn version(&self) -> u64 {
        *lock(&self.version)
    }

    /// It is on the disk when this returns.
    pub fn change(&self, member: Member, change: Change) -> Result<Deposit> {
        let (_writing, old) = (lock(&self.writing), self.of(&member));
        let (mut entries, last) = old.map(|it| (it.entries.clone(), it.unix_micros)).unwrap_or_default();
        change.apply(&mut entries);
        mine::check(&entries).map_err(Error::msg)?;
        let unix_micros = (clock::since_epoch().as_micros() as u64).max(last.saturating_add(1));
        let deposit = Deposit { member, unix_micros, entries };
        self.put(deposit.clone(), true).map(|()| deposit)
    }

    /// From another relay, which sends it again over every new link. Returns whether it is news.
    pub fn merge(&self, deposit: Deposit) -> Result<bool> {
        let _writing = lock(&self.writing);
        if self.of(&deposit.member).is_some_and(|old| old.unix_micros >= deposit.unix_micros) {
            return Ok(false);
        }
        mine::check(&deposit.entries).map_err(Error::msg)?;
        self.put(deposit, false).map(|()| true)
    }

    pub fn forget(&self, member: &Member) -> Result<()> {
        let _writing = lock(&self.writing);
        if self.of(member).is_some() {
            lock(&self.deposits).remove(&member.id);
            self.bump_version();
            fs_err::remove_file(self.path(&member.id)?)?;
        }
        Ok(())
    }

    fn put(&self, deposit: Deposit, must_sync: bool) -> Result<()> {
        let is_different = self.of(&deposit.member).is_none_or(|old| old.entries != deposit.entries);
        if is_different {
            let (path, bytes) = (self.path(&deposit.member.id)?, record::encode(&deposit));
            if must_sync { file::replace(&path, &bytes, 0o600)? } else { self.write(&path, &bytes)? }
        }
        let count = *self.arrivals.borrow() + 1;
        lock(&self.deposits).insert(deposit.member.id.clone(), (count, Arc::new(deposit)));
        if is_different {
            self.bump_version();
        }
        self.arrivals.send_replace(count);
        Ok(())
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
        file::create_folder(&self.folder)?;
        let (draft, mut options) = (path.with_extension("new"), std::fs::File::options());
        options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?.write_all(bytes)?;
        fs_err::rename(draft, path)
    }

    fn bump_version(&self) {
        let mut version = lock(&self.version);
        *version = version.wrapping_add(1);
    }

    /// Hashed, since an id may be as long as a file's name.
    fn path(&self, id: &NodeId) -> Result<PathBuf> {
        Ok(self.folder.join(content_of(id.as_str().as_bytes())?.0.to_string()))
    }
}
