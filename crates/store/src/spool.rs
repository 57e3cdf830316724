//! A minion's events that no master has yet: one small file for each, named by its number.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use brine_proto::event::{Fired, Serial};
use brine_proto::file;
use brine_proto::record::{self, Unreadable};

#[derive(Clone, Debug)]
pub struct Spool(PathBuf);

impl Spool {
    pub fn new(cache_dir: &Path) -> Self {
        Self(cache_dir.join("events"))
    }

    /// Each event's serial and size, oldest first.
    pub fn list(&self) -> Result<Vec<(Serial, usize)>> {
        let files = match fs_err::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        let mut listed = Vec::new();
        for file in files {
            let (path, name) = file.map(|file| (file.path(), file.file_name()))?;
            if name.to_string_lossy().ends_with(file::DRAFT_SUFFIX) {
                fs_err::remove_file(path)?;
            } else if let Ok(number) = name.to_string_lossy().parse() {
                listed.extend(self.read(number)?.map(|fired| (fired.serial, fired.bytes())));
            }
        }
        listed.sort_by_key(|(serial, _)| serial.number);
        Ok(listed)
    }

    /// The event is on disk when this returns.
    pub fn write(&self, fired: &Fired) -> io::Result<()> {
        file::replace(&self.path(fired.serial.number), &record::encode(fired), 0o600)
    }

    /// `None` if it is gone, or is damaged and has been set aside.
    pub fn read(&self, number: u64) -> Result<Option<Fired>> {
        let path = self.path(number);
        let bytes = match fs_err::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        match record::decode(&bytes) {
            Err(damage @ Unreadable::Damaged(_)) => {
                let aside = path.with_extension("damaged");
                ::log::error!("an event is lost: {damage}. It is set aside as {}", aside.display());
                Ok(fs_err::rename(path, aside).map(|()| None)?)
            }
            fired => fired.map(Some).with_context(|| format!("cannot read the event {}", path.display())),
        }
    }

    pub fn remove(&self, number: u64) -> io::Result<()> {
        fs_err::remove_file(self.path(number))
    }

    fn path(&self, number: u64) -> PathBuf {
        self.0.join(number.to_string())
    }
}
