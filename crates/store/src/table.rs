//! Records in sled, with the care that sled needs to be durable.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brine_proto::{file, record};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// sled puts large pages in separate files that it never syncs, so records are stored in pieces.
const CHUNK_BYTES: usize = 4096;
const CHUNK_INDEX_BYTES: usize = size_of::<u32>();
/// sled uses several times this.
const CACHE_BYTES: u64 = 8 << 20;
const FORMAT_KEY: &[u8] = b"\0format";
/// sled's threads keep its lock for a moment after it is closed.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Table {
    db: sled::Db,
    /// sled's `flush` does not reach the device, so we sync its file ourselves.
    file: File,
    path: PathBuf,
}

/// Changes that reach the disk together or not at all.
pub(crate) struct Transaction<'a> {
    table: &'a Table,
    changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            // Arguments and returns may be secret, and sled's own files are open to all.
            file::create_folder(path)?;
            wait_until_unlocked(&path.join("db"))?;
            let db = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open()?;
            let table = Self { db, file: File::open(path.join("db"))?, path: path.to_owned() };
            if let Some(format) = table.db.get(FORMAT_KEY)? {
                let version = format.first().copied().unwrap_or(0);
                ensure!(version <= record::VERSION, record::Unreadable::Newer(version));
            } else {
                table.db.insert(FORMAT_KEY, &[record::VERSION])?;
                table.sync()?;
                File::open(path)?.sync_all()?;
            }
            Ok(table)
        };
        open().with_context(|| format!("cannot open the job cache in {}", path.display()))
    }

    pub fn transaction(&self) -> Transaction<'_> {
        Transaction { table: self, changes: BTreeMap::new() }
    }

    pub fn sync(&self) -> Result<()> {
        self.db.flush()?;
        Ok(self.file.sync_data()?)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.scan(key).next().transpose()
    }

    /// The records whose keys start with `prefix`, in key order.
    pub fn scan<T: DeserializeOwned>(&self, prefix: &[u8]) -> impl Iterator<Item = Result<T>> + use<'_, T> {
        let mut chunks = self.db.scan_prefix(prefix).peekable();
        std::iter::from_fn(move || {
            let first = chunks.next()?;
            let read = || -> Result<T> {
                let mut bytes = first?.1.to_vec();
                let continues = |(key, _): &(sled::IVec, _)| !key.ends_with(&[0; CHUNK_INDEX_BYTES]);
                while let Some(chunk) = chunks.next_if(|next| next.as_ref().map_or(true, continues)) {
                    bytes.extend_from_slice(&chunk?.1);
                }
                Ok(record::decode(&bytes)?)
            };
            Some(read().with_context(|| format!("cannot read a record in {}", self.path.display())))
        })
    }
}

/// Any other trouble with the file is left for sled to report.
fn wait_until_unlocked(path: &Path) -> Result<()> {
    let start = Instant::now();
    while File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
        ensure!(start.elapsed() < MAX_LOCK_WAIT, "another node is using it");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

impl Transaction<'_> {
    /// Adds a record under a key that has none. No key may be the start of another.
    pub fn insert(&mut self, key: &[u8], record: &impl Serialize) {
        for (index, chunk) in (0u32..).zip(record::encode(record).chunks(CHUNK_BYTES)) {
            self.changes.insert([key, &index.to_be_bytes()].concat(), Some(chunk.to_vec()));
        }
    }

    pub fn replace(&mut self, key: &[u8], record: &impl Serialize) -> Result<()> {
        self.remove_all(key)?;
        self.insert(key, record);
        Ok(())
    }

    /// Removes every record whose key starts with `prefix`.
    pub fn remove_all(&mut self, prefix: &[u8]) -> Result<()> {
        let unwritten =
            self.changes.range_mut(prefix.to_vec()..).take_while(|(key, _)| key.starts_with(prefix));
        unwritten.for_each(|(_, change)| *change = None);
        for key in self.table.db.scan_prefix(prefix).keys() {
            self.changes.insert(key?.to_vec(), None);
        }
        Ok(())
    }

    /// Applies and syncs the changes, if there are any.
    pub fn commit(self) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let mut batch = sled::Batch::default();
        for (key, change) in self.changes {
            match change {
                Some(chunk) => batch.insert(key, chunk),
                None => batch.remove(key),
            }
        }
        let write = || -> Result<()> {
            self.table.db.apply_batch(batch)?;
            self.table.sync()
        };
        write().with_context(|| format!("cannot write the job cache in {}", self.table.path.display()))
    }
}
