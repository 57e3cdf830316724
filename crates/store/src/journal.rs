//! A minion's journal: one small file for each job, named by its id. An idle minion holds nothing open.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use brine_proto::record::{self, JournalEntry};
use brine_proto::{JobId, file};

#[derive(Clone, Debug)]
pub struct Journal(PathBuf);

impl Journal {
    pub fn new(cache_dir: &Path) -> Self {
        Self(cache_dir.join("journal"))
    }

    /// An entry that cannot be read is an error, since its job might otherwise start twice.
    pub fn entries(&self) -> Result<Vec<JournalEntry>> {
        let files = match fs_err::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        let mut entries = Vec::new();
        for path in files.map(|file| file.map(|file| file.path())) {
            let path = path?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(file::DRAFT_SUFFIX) {
                fs_err::remove_file(&path)?;
            } else if name.parse::<JobId>().is_ok() {
                let entry = record::decode(&fs_err::read(&path)?);
                entries.push(
                    entry.with_context(|| format!("cannot read the journal entry {}", path.display()))?,
                );
            }
        }
        Ok(entries)
    }

    /// The entry is on disk when this returns.
    pub fn write(&self, entry: &JournalEntry) -> io::Result<()> {
        file::replace(&self.0.join(entry.jid.to_string()), &record::encode(entry), 0o600)
    }

    pub fn remove(&self, jid: JobId) -> io::Result<()> {
        fs_err::remove_file(self.0.join(jid.to_string()))
    }
}
