//! A minion's journal: one small file for each job, named by its id. An idle minion holds nothing open.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use brine_proto::record::{self, JournalEntry, Stage, Unreadable};
use brine_proto::{JobId, file};

/// Its TTL is unknown, so it is kept longer than any that is likely.
const KEEP_DAMAGED: Duration = Duration::from_secs(365 * 86_400);

#[derive(Clone, Debug)]
pub struct Journal(PathBuf);

impl Journal {
    pub fn new(cache_dir: &Path) -> Self {
        Self(cache_dir.join("journal"))
    }

    /// A damaged entry is set aside, and one that keeps its job from starting again takes its place.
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
            } else if let Ok(jid) = name.parse() {
                let context = || format!("cannot read the journal entry {}", path.display());
                entries.push(match record::decode(&fs_err::read(&path)?) {
                    Err(damage @ Unreadable::Damaged(_)) => self.set_aside(jid, &path, &damage)?,
                    entry => entry.with_context(context)?,
                });
            }
        }
        Ok(entries)
    }

    /// The entry is on disk when this returns.
    pub fn write(&self, entry: &JournalEntry) -> io::Result<()> {
        file::replace(&self.0.join(entry.jid.to_string()), &record::encode(entry), 0o600)
    }

    fn set_aside(&self, jid: JobId, path: &Path, damage: &Unreadable) -> Result<JournalEntry> {
        let aside = path.with_extension("damaged");
        ::log::error!(
            "the outcome of job {jid} is lost: {damage}. Its entry is set aside as {}",
            aside.display()
        );
        fs_err::copy(path, &aside)?;
        let entry =
            JournalEntry { jid, origin: "unknown".parse()?, keep_for: KEEP_DAMAGED, stage: Stage::Settled };
        self.write(&entry)?;
        Ok(entry)
    }

    pub fn remove(&self, jid: JobId) -> io::Result<()> {
        fs_err::remove_file(self.0.join(jid.to_string()))
    }
}
