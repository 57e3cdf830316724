//! Records in sled, with the care that sled needs to be durable.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brine_proto::{file, record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::damage::Damaged;
use crate::segments::{Place, Segments};

/// sled puts large pages in separate files that it never syncs, so records are stored in pieces.
const CHUNK_BYTES: usize = 4096;
const CHUNK_INDEX_BYTES: usize = size_of::<u32>();
/// sled uses several times this.
const CACHE_BYTES: u64 = 8 << 20;
/// Until a batch ends, sled holds some kilobytes of memory for each key in it.
const MAX_BULK_REMOVALS: usize = 1024;
const FORMAT_KEY: &[u8] = b"\0format";
/// The number of commits, and the bytes of all records: two big-endian `u64`s.
const TOTALS_KEY: &[u8] = b"\0totals";
/// Then a segment's number: how many records point into it, and its length, as two big-endian `u64`s.
const SEGMENT_KEY: &[u8] = b"\0segment";
/// A commit with fewer bytes of bulky records leaves them in sled, which saves a second sync.
const MIN_SEGMENT_WRITE_BYTES: usize = 16 << 10;
/// sled's threads keep its lock for a moment after it is closed.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Table {
    db: sled::Db,
    /// sled's `flush` does not reach the device, so we sync its file ourselves.
    file: File,
    path: PathBuf,
    commits: Cell<u64>,
    /// Holds the number of commits too. sled drops what it cannot read without a word, and then has fewer.
    witness: File,
    segments: RefCell<Segments>,
    pub used_bytes: Arc<AtomicU64>,
}

/// Changes that reach the disk together or not at all.
pub(crate) struct Transaction<'a> {
    table: &'a Table,
    changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// The changes that are whole records, not yet cut into chunks.
    bulky: BTreeSet<Vec<u8>>,
    /// For each segment, how many of its records are removed.
    released: BTreeMap<u64, u64>,
    /// The keys on disk that are removed or replaced, and their size.
    removed: BTreeSet<Vec<u8>>,
    freed_bytes: u64,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            // Arguments and returns may be secret, and sled's own files are open to all.
            file::create_folder(path)?;
            wait_until_unlocked(&path.join("db"))?;
            let db = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open()?;
            let [commits, used_bytes] = numbers(&db.get(TOTALS_KEY)?.unwrap_or_default());
            let witness = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path.join("commits"))?;
            let mut witnessed = [0; 8];
            if witness.read_exact_at(&mut witnessed, 0).is_ok() && commits < u64::from_be_bytes(witnessed) {
                let lost = u64::from_be_bytes(witnessed) - commits;
                return Err(Damaged(format!("its last {lost} commits are missing")).into());
            }
            let version = db.get(FORMAT_KEY)?.map(|format| format.first().copied().unwrap_or(0));
            if let Some(newer) = version.filter(|version| *version > record::VERSION) {
                return Err(record::Unreadable::Newer(newer).into());
            }
            let length = |(key, counts): (sled::IVec, sled::IVec)| {
                (numbers(&key[SEGMENT_KEY.len()..])[0], numbers(&counts)[1])
            };
            let known: Vec<_> =
                db.scan_prefix(SEGMENT_KEY).map(|it| it.map(length)).collect::<Result<_, _>>()?;
            let (file, segments) = (File::open(path.join("db"))?, Segments::open(path, &known)?.into());
            let (commits, used_bytes) = (commits.into(), Arc::new(used_bytes.into()));
            let table = Self { db, file, path: path.to_owned(), commits, witness, segments, used_bytes };
            if version.is_none() {
                table.db.insert(FORMAT_KEY, &[record::VERSION])?;
                table.sync()?;
                File::open(path)?.sync_all()?;
            }
            Ok(table)
        };
        open().with_context(|| format!("cannot open the job cache in {}", path.display()))
    }

    pub fn transaction(&self) -> Transaction<'_> {
        let (changes, bulky, released, removed) = Default::default();
        Transaction { table: self, changes, bulky, released, removed, freed_bytes: 0 }
    }

    pub fn sync(&self) -> Result<()> {
        self.db.flush()?;
        Ok(self.file.sync_data()?)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.scan(key).next().transpose()
    }

    pub fn first_key_from(&self, first: &[u8]) -> Result<Option<sled::IVec>> {
        Ok(self.db.range(first..).keys().next().transpose()?)
    }

    pub fn last_key_in(&self, range: std::ops::Range<&[u8]>) -> Result<Option<sled::IVec>> {
        Ok(self.db.range(range).keys().next_back().transpose()?)
    }

    /// The records whose keys start with `prefix`, in key order.
    pub fn scan<T: DeserializeOwned>(&self, prefix: &[u8]) -> impl Iterator<Item = Result<T>> + use<'_, T> {
        self.scan_from(prefix, prefix)
    }

    /// The same, from the key `first` on.
    pub fn scan_from<T: DeserializeOwned>(
        &self,
        prefix: &[u8],
        first: &[u8],
    ) -> impl Iterator<Item = Result<T>> + use<'_, T> {
        self.scan_numbered(prefix, first).map(|found| found.map(|(_, record)| record))
    }

    /// The same, each with the number that its key ends in.
    pub fn scan_numbered<T: DeserializeOwned>(
        &self,
        prefix: &[u8],
        first: &[u8],
    ) -> impl Iterator<Item = Result<(u64, T)>> + use<'_, T> {
        let prefix = prefix.to_vec();
        let is_within = move |chunk: &sled::Result<(sled::IVec, _)>| {
            chunk.as_ref().map_or(true, |(key, _)| key.starts_with(&prefix))
        };
        let mut chunks = self.db.range(first..).take_while(is_within).peekable();
        std::iter::from_fn(move || {
            let first = chunks.next()?;
            let read = || -> Result<(u64, T)> {
                let (key, mut bytes) = first.map(|(key, value)| (key, value.to_vec()))?;
                let [number, _] =
                    numbers(&key[key.len().saturating_sub(size_of::<u64>() + CHUNK_INDEX_BYTES)..]);
                let continues = |(key, _): &(sled::IVec, _)| !key.ends_with(&[0; CHUNK_INDEX_BYTES]);
                while let Some(chunk) = chunks.next_if(|next| next.as_ref().map_or(true, continues)) {
                    bytes.extend_from_slice(&chunk?.1);
                }
                if let Some(place) = Place::decode(&bytes) {
                    bytes = self.segments.borrow().read(place)?;
                }
                Ok((number, record::decode(&bytes)?))
            };
            Some(read().with_context(|| format!("cannot read a record in {}", self.path.display())))
        })
    }
}

fn numbers(bytes: &[u8]) -> [u64; 2] {
    [0, 1].map(|index| bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_be_bytes))
}

fn chunks<'a>(key: &'a [u8], record: &'a [u8]) -> impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)> + 'a {
    (0u32..)
        .zip(record.chunks(CHUNK_BYTES))
        .map(move |(index, it)| ([key, &index.to_be_bytes()].concat(), Some(it.to_vec())))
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
        self.changes.extend(chunks(key, &record::encode(record)));
    }

    /// The same for a record that may be large, and that will go at about the same time as its neighbours.
    pub fn insert_bulky(&mut self, key: &[u8], record: &impl Serialize) {
        let first_chunk = [key, &[0; CHUNK_INDEX_BYTES]].concat();
        self.bulky.insert(first_chunk.clone());
        self.changes.insert(first_chunk, Some(record::encode(record)));
    }

    pub fn replace(&mut self, key: &[u8], record: &impl Serialize) -> Result<()> {
        self.remove_all(key)?;
        self.insert(key, record);
        Ok(())
    }

    /// Removes every record whose key starts with `prefix`.
    pub fn remove_all(&mut self, prefix: &[u8]) -> Result<()> {
        self.remove_while(prefix, |_| true, usize::MAX).map(drop)
    }

    /// Removes records whose key is `prefix` and a number up to `last`, as far as this transaction has room.
    /// Returns whether they are all gone. If not, one may be half gone.
    pub fn remove_some(&mut self, prefix: &[u8], last: u64) -> Result<bool> {
        let is_within =
            |key: &[u8]| key[prefix.len()..].first_chunk().is_some_and(|it| u64::from_be_bytes(*it) <= last);
        self.remove_while(prefix, is_within, MAX_BULK_REMOVALS)
    }

    fn remove_while(&mut self, prefix: &[u8], test: impl Fn(&[u8]) -> bool, most: usize) -> Result<bool> {
        let unwritten = self.changes.range_mut(prefix.to_vec()..);
        unwritten
            .take_while(|(key, _)| key.starts_with(prefix) && test(key))
            .for_each(|(_, change)| *change = None);
        for chunk in self.table.db.scan_prefix(prefix) {
            let (key, value) = chunk?;
            if !test(&key) {
                break;
            }
            if self.removed.len() >= most {
                return Ok(false);
            }
            if self.removed.insert(key.to_vec()) {
                self.freed_bytes += (key.len() + value.len()) as u64;
                if let Some(place) =
                    key.ends_with(&[0; CHUNK_INDEX_BYTES]).then(|| Place::decode(&value)).flatten()
                {
                    *self.released.entry(place.segment).or_default() += 1;
                }
            }
            self.changes.insert(key.to_vec(), None);
        }
        Ok(true)
    }

    /// Whether a record's key will start with `prefix` after the changes so far.
    pub fn contains(&self, prefix: &[u8]) -> Result<bool> {
        if self.is_changed(prefix) {
            return Ok(true);
        }
        let first = self.table.db.scan_prefix(prefix).keys().next().transpose()?;
        Ok(first.is_some_and(|key| !self.removed.contains(&*key)))
    }

    /// Whether this transaction writes a record whose key starts with `prefix`.
    pub fn is_changed(&self, prefix: &[u8]) -> bool {
        let unwritten = self.changes.range(prefix.to_vec()..);
        unwritten.take_while(|(key, _)| key.starts_with(prefix)).any(|(_, change)| change.is_some())
    }

    /// Applies and syncs the changes, if there are any.
    pub fn commit(self) -> Result<()> {
        let path = &self.table.path;
        self.write().with_context(|| format!("cannot write the job cache in {}", path.display()))
    }

    fn write(mut self) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let (table, commits, mut batch) = (self.table, self.table.commits.get() + 1, sled::Batch::default());
        let places = self.place_bulky(commits)?;
        let mut used_bytes = table.used_bytes.load(Ordering::Relaxed).saturating_sub(self.freed_bytes);
        for (key, change) in self.changes {
            match change {
                Some(chunk) => {
                    used_bytes += (key.len() + chunk.len()) as u64;
                    batch.insert(key, chunk);
                }
                None => batch.remove(key),
            }
        }
        let (last, mut emptied) = (places.last(), Vec::new());
        self.released
            .extend(last.filter(|it| !self.released.contains_key(&it.segment)).map(|it| (it.segment, 0)));
        for (segment, released) in self.released {
            let key = [SEGMENT_KEY, &segment.to_be_bytes()].concat();
            let [mut records, mut length] = numbers(&table.db.get(&key)?.unwrap_or_default());
            used_bytes = used_bytes.saturating_sub(length);
            if let Some(last) = last.filter(|last| last.segment == segment) {
                (records, length) = (records + places.len() as u64, last.offset + last.length);
            }
            if records > released {
                used_bytes += length;
                batch.insert(key, [records - released, length].map(u64::to_be_bytes).concat());
            } else {
                batch.remove(key);
                emptied.push(segment);
            }
        }
        batch.insert(TOTALS_KEY, [commits, used_bytes].map(u64::to_be_bytes).concat());
        table.db.apply_batch(batch)?;
        table.sync()?;
        table.commits.set(commits);
        table.used_bytes.store(used_bytes, Ordering::Relaxed);
        // It needs no sync: it only must never be ahead.
        table.witness.write_all_at(&commits.to_be_bytes(), 0)?;
        emptied.into_iter().try_for_each(|segment| table.segments.borrow_mut().remove(segment))
    }

    /// Turns each bulky record into its place in a segment, or else into chunks.
    fn place_bulky(&mut self, commit: u64) -> Result<Vec<Place>> {
        let take = |key: Vec<u8>| Some((self.changes.get_mut(&key)?.take()?, key));
        let records: Vec<_> = std::mem::take(&mut self.bulky).into_iter().filter_map(take).collect();
        let bodies: Vec<_> = records.iter().map(|(body, _)| body.as_slice()).collect();
        if bodies.iter().map(|body| body.len()).sum::<usize>() < MIN_SEGMENT_WRITE_BYTES {
            let all =
                records.iter().flat_map(|(body, key)| chunks(&key[..key.len() - CHUNK_INDEX_BYTES], body));
            self.changes.extend(all);
            return Ok(Vec::new());
        }
        let places = self.table.segments.borrow_mut().append(commit, &bodies)?;
        self.changes
            .extend(records.into_iter().zip(&places).map(|((_, key), place)| (key, Some(place.encode()))));
        Ok(places)
    }
}
