//! A relay's own git remotes, and how a run keeps to the commits that it began with.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Error, Result, ensure};
use brine_files::Files;
use brine_git::{Backend, Fileserver, Refreshed, Repository, Standing, View, refresh_all};
use brine_proto::Role;
use brine_proto::files::Names;
use brine_topology::Config;

use super::{Library, Setup, blocking, lock};

/// Room for a pin from every relay of the deepest tree.
const MAX_EDITION_BYTES: usize = 2048;

/// An environment at the commits that an overview has named. With no pins, it is at the latest.
///
/// In a query, each pin follows the name after a NUL. Only a relay that has given out pins is sent any.
#[derive(Clone)]
pub(super) struct Edition {
    pub saltenv: String,
    pub pins: Vec<String>,
}

impl Edition {
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_EDITION_BYTES, "the environment's name is too long");
        let mut parts = text.split('\0').map(str::to_owned);
        Ok(Self { saltenv: parts.next().unwrap_or_default(), pins: parts.collect() })
    }
}

impl fmt::Display for Edition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.saltenv)?;
        self.pins.iter().try_for_each(|pin| write!(formatter, "\0{pin}"))
    }
}

/// Fetches `wanted` now. `all` are the repositories of their kind.
pub async fn refresh(wanted: Vec<Repository>, all: Vec<Repository>) -> Result<Vec<Refreshed>> {
    let now = SystemTime::now();
    blocking(move || Ok(refresh_all(&wanted, &all, |_| now))).await
}

impl Setup {
    /// A syndic's roots count only where they exist.
    pub(super) fn own_environments(&self, standing: &mut Standing) -> Result<Vec<String>> {
        let Some(own) = &self.roots else { return Ok(Vec::new()) };
        let view = own.files.view(standing).map_err(Error::msg)?;
        standing.note_stale(&own.git_pillar);
        let counts = |name: &str| self.config.role == Role::Master || own.files.has_roots_for(name);
        view.environments_where(counts).map_err(Error::msg)
    }
}

impl Library {
    /// `old` is the config whose faults have been logged.
    pub(super) fn follow_remotes(&self, old: Option<&Arc<Config>>) {
        let setup = self.setup();
        let Some(own) = &setup.roots else { return };
        if old.is_none_or(|old| !Arc::ptr_eq(old, &setup.config)) {
            let losses = Fileserver::losses(&setup.config.master_options);
            losses.iter().for_each(|(key, loss)| log::warn!("`{key}`: {loss}"));
        }
        lock(&self.refresher).follow([own.files.repositories(), own.git_pillar.clone()].concat());
    }

    pub fn backends(&self) -> Vec<Backend> {
        self.setup().roots.iter().flat_map(|own| own.files.backends().to_vec()).collect()
    }

    pub fn gitfs_remotes(&self) -> Vec<Repository> {
        self.setup().roots.iter().flat_map(|own| own.files.repositories()).collect()
    }

    pub async fn environments_of(&self, backends: Vec<Backend>) -> Result<Vec<String>> {
        self.in_backends(backends, |view| view.environments()).await
    }

    pub async fn names_of(&self, backends: Vec<Backend>, saltenv: String) -> Result<Names> {
        self.in_backends(backends, move |view| view.names(&saltenv).map(Arc::unwrap_or_clone)).await
    }

    /// Reads what this relay itself has in these backends.
    async fn in_backends<T: Send + 'static>(
        &self,
        backends: Vec<Backend>,
        read: impl FnOnce(View) -> Result<T, String> + Send + 'static,
    ) -> Result<T> {
        let files =
            self.setup().roots.as_ref().context("a minion serves no files")?.files.with_backends(backends);
        blocking(move || files.view_at(None).and_then(read).map_err(Error::msg)).await
    }
}
