//! Files by their content, up to a size in all. A file enters only once its hash has been checked.

use std::collections::HashMap;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use brine_proto::files::FileInfo;
use fs_err::File;

use crate::content_of;

/// What the file system spends on a file, however small.
const OVERHEAD_BYTES: u64 = 4096;

pub struct Cache {
    folder: PathBuf,
    /// By file name: the size, and the last use.
    entries: Mutex<HashMap<String, (u64, SystemTime)>>,
}

/// A file that is arriving. What it has so far outlives it, so that another can resume.
pub struct Download {
    file: File,
    info: FileInfo,
    pub offset: u64,
}

impl Cache {
    pub fn open(folder: &Path) -> io::Result<Self> {
        brine_proto::file::create_folder(folder)?;
        let mut entries = HashMap::new();
        for entry in fs_err::read_dir(folder)? {
            let (name, metadata) = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))?;
            entries.insert(name.to_string_lossy().into_owned(), (metadata.len(), metadata.modified()?));
        }
        Ok(Self { folder: folder.to_owned(), entries: entries.into() })
    }

    pub fn get(&self, info: &FileInfo) -> Option<PathBuf> {
        let name = info.content.to_string();
        let path =
            Some(self.folder.join(&name)).filter(|it| it.metadata().is_ok_and(|it| it.len() == info.size))?;
        self.entries().insert(name, (info.size, SystemTime::now()));
        Some(path)
    }

    /// How much of the file an earlier download has left.
    pub fn offset_of(&self, info: &FileInfo) -> u64 {
        self.folder.join(part_name(info)).metadata().map_or(0, |it| it.len().min(info.size))
    }

    /// Makes room, by removing the files that have gone unused longest. Start one at a time for a file.
    pub fn start(&self, info: &FileInfo, max_bytes: u64) -> io::Result<Download> {
        if info.size > max_bytes {
            let size = info.size;
            return Err(io::Error::other(format!("its {size} bytes are above max_file_cache_bytes")));
        }
        let name = part_name(info);
        self.entries().remove(&name);
        self.shrink_to(max_bytes.saturating_sub(info.size + OVERHEAD_BYTES))?;
        brine_proto::file::create_folder(&self.folder)?;
        let file = File::options().read(true).append(true).create(true).open(self.folder.join(&name))?;
        self.entries().insert(name, (info.size, SystemTime::now()));
        Ok(Download { offset: file.metadata()?.len().min(info.size), file, info: *info })
    }

    /// `None` if the bytes are not those that were asked for. They are then discarded.
    pub fn finish(&self, Download { mut file, info, .. }: Download) -> io::Result<Option<PathBuf>> {
        file.rewind()?;
        let (is_right, path) =
            (content_of(&file)? == (info.content, info.size), self.folder.join(info.content.to_string()));
        if is_right {
            file.sync_data()?;
            fs_err::rename(file.path(), &path)?;
        } else {
            fs_err::remove_file(file.path())?;
        }
        self.entries().remove(&part_name(&info));
        Ok(self.get(&info))
    }

    /// Returns how many files were removed.
    pub fn shrink_to(&self, max_bytes: u64) -> io::Result<usize> {
        let mut entries = self.entries();
        let (mut total, before) =
            (entries.values().map(|(size, _)| size + OVERHEAD_BYTES).sum::<u64>(), entries.len());
        if total <= max_bytes {
            return Ok(0);
        }
        let mut oldest_first: Vec<_> =
            entries.iter().map(|(name, (size, used))| (*used, *size, name.clone())).collect();
        oldest_first.sort();
        for (_, size, name) in oldest_first {
            if total <= max_bytes {
                break;
            }
            match fs_err::remove_file(self.folder.join(&name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => total -= size + OVERHEAD_BYTES,
            }
            entries.remove(&name);
        }
        Ok(before - entries.len())
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, (u64, SystemTime)>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Download {
    /// Bytes beyond the file's size are dropped: the hash decides.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let bytes = &bytes[..bytes.len().min(usize::try_from(self.missing()).unwrap_or(usize::MAX))];
        self.file.write_all(bytes)?;
        self.offset += bytes.len() as u64;
        Ok(())
    }

    pub fn missing(&self) -> u64 {
        self.info.size - self.offset
    }
}

fn part_name(info: &FileInfo) -> String {
    format!("{}.part", info.content)
}
