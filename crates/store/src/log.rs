//! An append-only file of records, for keys and revocations. These live beside the node's own key and not in
//! the job cache, so that clearing a cache never forgets a revocation.
//!
//! Each entry is a big-endian `u32` length, the CRC-32 of that length and of the record, and a record that
//! holds a list.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use brine_proto::{file, record};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER_BYTES: usize = 12;

pub(crate) struct Log<T> {
    file: fs_err::File,
    items: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Log<T> {
    /// Reads the log, and rewrites it with only what `compact` keeps.
    pub fn open(path: &Path, compact: impl FnOnce(Vec<T>) -> Vec<T>) -> Result<(Self, Vec<T>)> {
        let bytes = match fs_err::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => entry(&[(); 0]),
            bytes => bytes?,
        };
        let context = || format!("cannot read {}; it was left as it is", path.display());
        let items = compact(parse(&bytes).with_context(context)?);
        file::replace(path, &entry(&items), 0o600)?;
        let file = fs_err::OpenOptions::new().append(true).open(path)?;
        Ok((Self { file, items: PhantomData }, items))
    }

    pub fn append(&mut self, items: &[&T]) -> Result<()> {
        if !items.is_empty() {
            self.file.write_all(&entry(items))?;
            self.file.sync_data()?;
        }
        Ok(())
    }
}

fn entry(items: &[impl Serialize]) -> Vec<u8> {
    let record = record::encode(&items);
    let length = (record.len() as u32).to_be_bytes();
    let checksums = [&length[..], &record].map(|bytes| crc32fast::hash(bytes).to_be_bytes());
    [&length[..], &checksums[0], &checksums[1], &record].concat()
}

/// A crash may cut the last entry short; it was never acknowledged. Damage anywhere else is an error.
fn parse<T: DeserializeOwned>(whole: &[u8]) -> Result<Vec<T>> {
    ensure!(whole.len() >= HEADER_BYTES, "it is cut short; restore it from a backup");
    let (mut items, mut rest) = (Vec::new(), whole);
    while let Some((header, body)) = rest.split_first_chunk::<HEADER_BYTES>() {
        let [length, length_sum, record_sum] = [0, 1, 2].map(|word| header.as_chunks().0[word]);
        let sums_to = |bytes: &[u8], sum: [u8; 4]| crc32fast::hash(bytes).to_be_bytes() == sum;
        // The first entry is written whole or not at all.
        let may_be_torn = rest.len() < whole.len();
        match body.split_at_checked(u32::from_be_bytes(length) as usize) {
            Some((record, after)) if sums_to(&length, length_sum) && sums_to(record, record_sum) => {
                items.extend(record::decode::<Vec<T>>(record)?);
                rest = after;
            }
            None | Some((_, [])) if may_be_torn && sums_to(&length, length_sum) => break,
            // The file grew, and at most a part of the header was written.
            _ if may_be_torn && body.iter().all(|byte| *byte == 0) => break,
            _ => bail!("it is damaged at byte {}; restore it from a backup", whole.len() - rest.len()),
        }
    }
    Ok(items)
}
