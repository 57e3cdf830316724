//! The folder of all that is kept for gitfs, or for git_pillar. The two share nothing, since a minion may ask for any
//! content of gitfs by its hash.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use brine_files::content_of;
use brine_proto::file::create_folder;
use brine_proto::files::{ContentId, FileInfo};
use tempfile::NamedTempFile;

use crate::{Repository, Result, text};

/// How long a commit can still be read once it has gone out of service, and a file is kept without being used.
pub const RETENTION: Duration = Duration::from_secs(24 * 3600);
/// For a repository that the config no longer names.
const ABANDONED: Duration = Duration::from_secs(30 * 24 * 3600);
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);
/// Names the layout, so that a release with another leaves this one alone.
const LAYOUT: &str = "v1";

#[derive(Clone, PartialEq)]
pub struct Store(PathBuf);

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder.join(LAYOUT))
    }

    pub fn repositories(&self) -> PathBuf {
        self.0.join("repositories")
    }

    pub fn place(&self, content: ContentId) -> PathBuf {
        self.0.join("contents").join(content.to_string())
    }

    pub fn holds(&self, file: &FileInfo) -> bool {
        self.place(file.content).metadata().is_ok_and(|it| it.len() == file.size)
    }

    /// Stores those of the blobs that are not here yet. Each is given with its size.
    pub fn extract<'a>(
        &self,
        repository: &Repository,
        blobs: &HashMap<&'a str, u64>,
    ) -> Result<HashMap<&'a str, ContentId>> {
        let (mut contents, mut missing) = (HashMap::new(), Vec::new());
        for (&id, &size) in blobs {
            match self.known(id, size) {
                Some(content) => drop(contents.insert(id, content)),
                None => missing.push(id),
            }
        }
        if !missing.is_empty() {
            let git =
                repository.git().args(["cat-file", "--batch", "--buffer"]).input(missing.join("\n") + "\n");
            let mut batch = BufReader::new(git.run()?);
            for id in missing {
                contents.insert(id, self.take_blob(&mut batch, id, blobs[id]).map_err(text)?);
            }
        }
        Ok(contents)
    }

    /// Keeps a small file for as long as it is asked to now and then.
    pub fn keep_pin(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.0.join("pins").join(name);
        if touch(&path, bytes.len() as u64) { Ok(()) } else { put(&path, bytes) }
    }

    pub fn pin(&self, name: &str) -> Option<Vec<u8>> {
        name.bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then(|| fs_err::read(self.0.join("pins").join(name)).ok())?
    }

    /// Removes what has long gone unused. `configured` stay whatever their age.
    pub fn tidy(&self, configured: &[Repository]) -> io::Result<()> {
        let marker = self.0.join("tidied");
        if marker.exists() && !is_older(&marker, TIDY_INTERVAL) {
            return Ok(());
        }
        fs_err::write(marker, "\n")?;
        let entries =
            |folder: PathBuf| fs_err::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        // A list in memory may name a content for a while without touching it.
        for path in ["blobs", "contents", "pins"].into_iter().flat_map(|name| entries(self.0.join(name))) {
            if is_older(&path, RETENTION + TIDY_INTERVAL) {
                fs_err::remove_file(path)
                    .or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(it) })?;
            }
        }
        let is_abandoned =
            |path: &PathBuf| is_older(path, ABANDONED) && configured.iter().all(|it| it.folder() != *path);
        entries(self.repositories()).filter(is_abandoned).try_for_each(fs_err::remove_dir_all)
    }

    /// Nothing here is synced, so the sizes are checked: a crash may have left a file short.
    fn known(&self, id: &str, size: u64) -> Option<ContentId> {
        let note = self.0.join("blobs").join(id);
        let content = ContentId(fs_err::read(&note).ok()?.try_into().ok()?);
        (touch(&self.place(content), size) && touch(&note, content.0.len() as u64)).then_some(content)
    }

    fn take_blob(&self, batch: &mut impl BufRead, id: &str, size: u64) -> io::Result<ContentId> {
        let mut line = String::new();
        batch.read_line(&mut line)?;
        let mut draft = draft_in(&self.0.join("contents"))?;
        if line != format!("{id} blob {size}\n")
            || io::copy(&mut batch.by_ref().take(size), &mut draft)? != size
        {
            return Err(io::Error::other(format!("git cannot read the object {id}")));
        }
        batch.read_line(&mut line)?;
        draft.rewind()?;
        let (content, _) = content_of(&mut draft)?;
        draft.persist(self.place(content))?;
        put(&self.0.join("blobs").join(id), &content.0)?;
        Ok(content)
    }
}

/// `None` for a time that is yet to come.
pub fn age(time: SystemTime) -> Option<Duration> {
    time.elapsed().ok()
}

fn is_older(path: &Path, limit: Duration) -> bool {
    path.metadata().and_then(|it| it.modified()).ok().and_then(age).is_some_and(|age| age > limit)
}

/// Marks a file as used. It says whether there is one of that size.
fn touch(path: &Path, size: u64) -> bool {
    let touch = |file: std::fs::File| {
        Ok(file.metadata()?.len() == size && file.set_modified(SystemTime::now()).is_ok())
    };
    std::fs::File::open(path).and_then(touch).unwrap_or(false)
}

fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = draft_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    Ok(draft.persist(path).map(drop)?)
}

fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(folder)
        .or_else(|_| create_folder(folder).and_then(|()| NamedTempFile::new_in(folder)))
}
