//! The bytes of files: in our own roots, in the cache, or fetched into it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brine_files::{Cache, Download};
use brine_proto::Role;
use brine_proto::files::{Answer, ContentId, FileInfo, Query};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

use super::flights::Flights;
use super::uplinks::{OutOfReach, PATIENT};
use super::{Library, blocking, lock};
use crate::metrics::{FileSource, METERS};

/// Two such files at once could fill a link's window, and hold up its jobs.
const LARGE_FILE_BYTES: u64 = 1 << 20;
const WRITE_BYTES: usize = 256 << 10;
/// How long a download that has begun waits for a new link.
const RELINK: Duration = Duration::from_secs(60);

pub(super) struct Contents {
    cache: OnceCell<Arc<Cache>>,
    /// By environment: where our own roots had each content at the last scan.
    places: Mutex<HashMap<String, HashMap<ContentId, PathBuf>>>,
    pub downloads: Flights<ContentId, PathBuf>,
    pub bundling: tokio::sync::Mutex<()>,
    large_downloads: Semaphore,
}

impl Default for Contents {
    fn default() -> Self {
        let (cache, places, downloads, bundling) = Default::default();
        Self { cache, places, downloads, bundling, large_downloads: Semaphore::new(1) }
    }
}

impl Contents {
    fn scanned_place(&self, file: &FileInfo) -> Option<PathBuf> {
        let places: Vec<_> =
            lock(&self.places).values().filter_map(|it| it.get(&file.content)).cloned().collect();
        // The size is the asker's word, and each relay on the way would clear that much of its cache.
        places.into_iter().find(|place| place.metadata().is_ok_and(|it| it.len() == file.size))
    }

    pub fn locate(&self, saltenv: &str, places: HashMap<ContentId, PathBuf>) {
        let mut all = lock(&self.places);
        if places.is_empty() {
            all.remove(saltenv)
        } else {
            all.insert(saltenv.to_owned(), places)
        };
    }
}

impl Library {
    /// A file in our own roots may have changed since the scan. Whoever is sent it checks.
    pub async fn content(self: &Arc<Self>, file: FileInfo) -> Result<PathBuf> {
        match self.held(&file).await? {
            Some(path) => Ok(path),
            None => self.fetch(file).await.0,
        }
    }

    /// The same, counted as a request from below. Of those who wait for one download, only the first is a miss.
    pub(super) async fn serve_content(self: &Arc<Self>, file: FileInfo) -> Result<PathBuf> {
        if let Some(path) = self.held(&file).await? {
            METERS.file_served(self.source_of(&path));
            return Ok(path);
        }
        let (fetched, was_shared) = self.fetch(file).await;
        METERS.file_served(if was_shared && fetched.is_ok() {
            FileSource::Cache
        } else {
            FileSource::Parent
        });
        fetched
    }

    /// Of a path that [`Self::held`] gave.
    pub(super) fn source_of(&self, path: &Path) -> FileSource {
        if path.parent() == Some(&self.cache_folder()) { FileSource::Cache } else { FileSource::OwnRoots }
    }

    /// With whether another's download brought it.
    async fn fetch(self: &Arc<Self>, file: FileInfo) -> (Result<PathBuf>, bool) {
        // It goes on if the asker leaves, since a write that is under way could not be stopped.
        let (library, since) = (self.clone(), Instant::now());
        let download = async move {
            let mut was_shared = true;
            let start = |_| {
                was_shared = false;
                library.download(file)
            };
            (library.contents.downloads.share(file.content, since, start).await, was_shared)
        };
        tokio::spawn(download).await.unwrap_or_else(|error| (Err(error.into()), false))
    }

    /// Where the file is, if it need not be fetched.
    pub(super) async fn held(&self, file: &FileInfo) -> Result<Option<PathBuf>> {
        Ok(match self.own_place(file) {
            None if self.setup().config.role != Role::Master => self.cache().await?.get(file),
            own => own,
        })
    }

    pub(super) fn own_place(&self, file: &FileInfo) -> Option<PathBuf> {
        let from_git = self.setup().roots.as_ref().and_then(|own| own.files.place_from_git(file));
        from_git.or_else(|| self.contents.scanned_place(file))
    }

    pub async fn clear_cache(&self) -> Result<usize> {
        let cache = self.cache().await?;
        blocking(move || Ok(cache.shrink_to(0)?)).await
    }

    pub(super) async fn cache(&self) -> Result<Arc<Cache>> {
        let folder = self.cache_folder();
        let open = || blocking(move || Ok(Arc::new(Cache::open(&folder)?)));
        self.contents.cache.get_or_try_init(open).await.cloned()
    }

    fn cache_folder(&self) -> PathBuf {
        self.setup().config.cache_dir.join("files")
    }

    async fn download(&self, file: FileInfo) -> Result<PathBuf> {
        ensure!(self.setup().config.role != Role::Master, "it has just changed at the master");
        let cache = self.cache().await?;
        if let Some(path) = cache.get(&file) {
            return Ok(path);
        }
        let _turn = match file.size > LARGE_FILE_BYTES {
            true => Some(self.contents.large_downloads.acquire().await?),
            false => None,
        };
        // Room is made only for a file that the parent has.
        let offset = cache.offset_of(&file);
        let mut asked = self.uplinks.ask(&Query::Content { file, offset }, PATIENT).await;
        asked = Ok(asked.map_err(|error| self.uncached(error, "it"))?);
        let (starter, max_bytes) = (cache.clone(), self.setup().config.max_file_cache_bytes);
        let mut download = blocking(move || Ok(starter.start(&file, max_bytes)?)).await?;
        let mut give_up_at = Instant::now() + RELINK;
        loop {
            let (relinked, before) = (self.uplinks.added.notified(), download.offset);
            match asked {
                Ok((Answer::Content, answers)) => download = receive(answers, download).await?,
                Ok(_) => bail!("the parent answered another question"),
                Err(error) if error.is::<OutOfReach>() && Instant::now() < give_up_at => {
                    let _ = tokio::time::timeout_at(give_up_at, relinked).await;
                }
                Err(error) => return Err(self.uncached(error, "it")),
            }
            if download.missing() == 0 {
                return blocking(move || {
                    cache.finish(download)?.context("it has just changed at the master")
                })
                .await;
            }
            if download.offset > before {
                give_up_at = Instant::now() + RELINK;
            }
            asked = self.uplinks.ask(&Query::Content { file, offset: download.offset }, PATIENT).await;
        }
    }
}

/// Takes what comes, until the file is whole or the link is lost.
async fn receive(mut answers: brine_quic::Answers, mut download: Download) -> Result<Download> {
    let mut buffer = Vec::new();
    while download.missing() > 0 {
        let chunk = answers.chunk().await;
        chunk.iter().flatten().for_each(|bytes| buffer.extend_from_slice(bytes));
        if buffer.len() >= WRITE_BYTES
            || buffer.len() as u64 >= download.missing()
            || !matches!(chunk, Ok(Some(_)))
        {
            (download, buffer) =
                blocking(move || Ok(download.append(&buffer).map(|()| (download, buffer))?)).await?;
            buffer.clear();
        }
        match chunk {
            Ok(None) if download.missing() > 0 => bail!("it has just changed at the master"),
            Ok(_) => {}
            Err(_) => break,
        }
    }
    Ok(download)
}
