//! Many small files in one round trip, ahead of need. Whatever goes wrong, each can still be fetched alone.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result};
use brine_files::content_of;
use brine_proto::Role;
use brine_proto::files::{Answer, FileInfo, Query};
use brine_quic::Inquiry;
use tokio::time::{Instant, timeout};

use super::serving::open_at;
use super::uplinks::{BRIEF, PATIENT};
use super::{Library, blocking};
use crate::metrics::{FileSource, METERS};

const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 8192;
const MAX_BYTES: u64 = 16 << 20;

/// Those of the files that one bundle may hold.
pub fn within_limits(files: impl IntoIterator<Item = FileInfo>) -> Vec<FileInfo> {
    let mut total = 0;
    let small = files.into_iter().filter(|file| file.size <= MAX_FILE_BYTES).take(MAX_FILES);
    small
        .take_while(|file| {
            total += file.size;
            total <= MAX_BYTES
        })
        .collect()
}

impl Library {
    /// Returns how many came from the parent.
    pub(super) async fn prefetch(self: &Arc<Self>, files: Vec<FileInfo>) -> usize {
        if self.setup().config.role == Role::Master {
            return 0;
        }
        // As a download does, it goes on if the asker leaves.
        let library = self.clone();
        let fetched = tokio::spawn(async move { library.fetch_bundle(within_limits(files)).await }).await;
        let fetched = fetched.unwrap_or(Ok(0));
        fetched.inspect_err(|error| log::debug!("no bundle of files: {error:#}")).unwrap_or(0)
    }

    async fn fetch_bundle(&self, mut files: Vec<FileInfo>) -> Result<usize> {
        let cache = self.cache().await?;
        let is_missing = |file: &FileInfo| self.own_place(file).is_none() && cache.get(file).is_none();
        files.retain(is_missing);
        // A bundle must not push its own first files out of the cache.
        let room = self.setup().config.max_file_cache_bytes / 2;
        if files.is_empty() || files.iter().map(|file| file.size).sum::<u64>() > room {
            return Ok(0);
        }
        // Minions that ask together then find what the first one got.
        let _turn = self.contents.bundling.lock().await;
        files.retain(is_missing);
        let mut wanted: HashMap<_, _> = files.iter().map(|file| (file.content, *file)).collect();
        if wanted.is_empty() {
            return Ok(0);
        }
        let missing = wanted.len();
        let query = Query::Bundle(wanted.values().copied().collect());
        let (mut answer, mut answers) = self.uplinks.ask(&query, BRIEF).await?;
        while let Answer::Whole(bytes) = answer {
            if let Some(file) = wanted.remove(&content_of(&bytes[..])?.0) {
                let (cache, max_bytes) = (cache.clone(), self.setup().config.max_file_cache_bytes);
                let store = move || {
                    let mut download = cache.start(&file, max_bytes)?;
                    download.append(bytes.get(download.offset as usize..).unwrap_or_default())?;
                    cache.finish(download)?.context("it has just changed at the master")
                };
                self.contents.downloads.share(file.content, Instant::now(), |_| blocking(store)).await?;
            }
            answer = timeout(PATIENT, answers.next()).await??;
        }
        Ok(missing - wanted.len())
    }

    /// One file at a time, so that a slow asker holds little memory.
    pub(super) async fn send_bundle(
        &self,
        inquiry: &mut Inquiry,
        files: Vec<FileInfo>,
        mut fetched: usize,
    ) -> Result<()> {
        for file in within_limits(files) {
            let Some(place) = self.held(&file).await? else { continue };
            let source = match self.source_of(&place) {
                FileSource::Cache if fetched > 0 => {
                    fetched -= 1;
                    FileSource::Parent
                }
                source => source,
            };
            METERS.file_served(source);
            let read = move || {
                let mut bytes = Vec::new();
                open_at(&place, 0)?.take(file.size).read_to_end(&mut bytes)?;
                Ok(bytes)
            };
            if let Ok(bytes) = blocking(read).await {
                inquiry.answer(&Answer::Whole(bytes.into())).await?;
            }
        }
        Ok(inquiry.answer(&Answer::Done).await?)
    }
}
