//! The last answers from above, on a syndic's disk. A file's time says when it was last known to be current.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use brine_files::content_of;
use brine_proto::{Role, file, record};
use brine_topology::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blocking;

#[derive(Clone)]
pub(super) struct Keepsake(Option<PathBuf>);

impl Keepsake {
    /// Other nodes keep nothing. The name is hashed, since a peer may have chosen it.
    pub fn new(config: &Config, kind: &str, name: &str) -> Self {
        let name = content_of(name.as_bytes()).ok().filter(|_| config.role == Role::Syndic);
        Self(name.map(|(hash, _)| config.cache_dir.join("last").join(kind).join(hash.to_string())))
    }

    pub fn exists(&self) -> bool {
        self.0.as_ref().is_some_and(|path| path.exists())
    }

    /// With its age. One that is damaged, or of a newer format, is as good as none.
    pub async fn load<T: DeserializeOwned + Send + 'static>(&self) -> Option<(T, Duration)> {
        let path = self.0.clone()?;
        let load = move || {
            Ok((
                record::decode(&std::fs::read(&path)?)?,
                path.metadata()?.modified()?.elapsed().unwrap_or_default(),
            ))
        };
        blocking(load).await.ok()
    }

    /// It is not synced: it is only a cache, and there is one for each minion.
    pub async fn store(&self, value: &impl Serialize) {
        let Some(path) = self.0.clone() else { return };
        let bytes = record::encode(value);
        let store = move || -> Result<()> {
            if std::fs::read(&path).is_ok_and(|old| old == bytes) {
                return Ok(std::fs::File::open(&path)?.set_modified(SystemTime::now())?);
            }
            let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
            path.parent().map(file::create_folder).transpose()?;
            let written = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&draft);
            let written =
                written.and_then(|mut it| it.write_all(&bytes)).and_then(|()| fs_err::rename(&draft, &path));
            Ok(written.inspect_err(|_| drop(std::fs::remove_file(&draft)))?)
        };
        let _ = blocking(store)
            .await
            .inspect_err(|error| log::error!("cannot keep a copy for a partition: {error:#}"));
    }

    pub fn touch(&self) -> bool {
        self.0.as_ref().is_none_or(|path| {
            std::fs::File::open(path).and_then(|it| it.set_modified(SystemTime::now())).is_ok()
        })
    }

    pub fn discard(&self) {
        self.0.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}
