//! The queue on disk: a folder for each destination, and in it a file for each return, named by its number.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use brine_proto::record::{self, Unreadable};
use brine_proto::{codec, file};
use brine_returners::Refused;
use sha2::{Digest, Sha256};

use super::Delivery;

/// The least that a file takes of the disk.
const BLOCK_BYTES: u64 = 4096;

/// One destination's folder.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct Shelf(PathBuf);

impl Shelf {
    /// A job that brings its own settings has a destination of its own.
    pub fn of(folder: &Path, delivery: &Delivery) -> Self {
        let (shelf, own) = (folder.join(&delivery.returner), (delivery.alternative(), &delivery.overrides));
        if own.0.is_none() && own.1.is_empty() {
            return Self(shelf);
        }
        Self(shelf.with_extension(hex::encode(&Sha256::digest(codec::pack(&own))[..16])))
    }

    pub fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let paths: Vec<_> = match fs_err::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
        };
        Ok(paths.into_iter().filter(|path| path.is_dir()).map(Self).collect())
    }

    pub fn returner(&self) -> String {
        self.0.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has_own_settings(&self) -> bool {
        self.0.extension().is_some()
    }

    /// Each return's number and size, oldest first.
    pub fn list(&self) -> io::Result<Vec<(u64, u64)>> {
        let mut listed = Vec::new();
        for entry in fs_err::read_dir(&self.0)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(file::DRAFT_SUFFIX) {
                fs_err::remove_file(entry.path())?;
            } else if let Ok(number) = name.parse() {
                listed.push((number, Self::room_for(entry.metadata()?.len())));
            }
        }
        listed.sort_unstable();
        Ok(listed)
    }

    pub fn room_for(bytes: u64) -> u64 {
        bytes.max(BLOCK_BYTES)
    }

    /// The record is on disk when this returns.
    pub fn write(&self, number: u64, record: &[u8]) -> io::Result<()> {
        file::replace(&self.path(number), record, 0o600)
    }

    /// One that is gone or damaged is [`Refused`].
    pub fn read(&self, number: u64) -> Result<Delivery> {
        let path = self.path(number);
        let bytes = match fs_err::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(Refused(error.to_string())),
            bytes => bytes?,
        };
        match record::decode(&bytes) {
            Err(damage @ Unreadable::Damaged(_)) => Err(Refused(damage.to_string()).into()),
            decoded => decoded.map_err(anyhow::Error::from),
        }
        .with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn remove(&self, number: u64) {
        if let Err(error) = fs_err::remove_file(self.path(number))
            && error.kind() != ErrorKind::NotFound
        {
            log::error!("a return may be delivered again after a restart: {error}");
        }
    }

    pub fn remove_if_empty(&self) {
        let _ = std::fs::remove_dir(&self.0);
    }

    fn path(&self, number: u64) -> PathBuf {
        self.0.join(number.to_string())
    }
}
