//! What a job gets from the master: files, pillar and options. Each is fetched once for a job, when first needed.

use std::path::PathBuf;
use std::sync::Arc;

use brine_files::Files;
use brine_proto::files::{Piece, PillarRequest};
use brine_value::{Map, Value};

use super::Context;
use crate::error::{Error, Result};

/// One job's view of its master, or of the local roots.
pub trait Sources: Files {
    /// A render that failed gives `_errors` in the pillar.
    fn pillar(&self, request: &PillarRequest) -> std::result::Result<Map, String>;

    /// The master's settings for state runs, such as `state_top` and `nodegroups`.
    fn master_options(&self) -> std::result::Result<Map, String>;

    /// Says how old it is, if anything so far came from a cache because the master or a git remote was out of reach.
    fn staleness(&self) -> Option<String>;

    /// Names the git remotes whose files are missing, since they were never fetched.
    fn gaps(&self) -> std::result::Result<Vec<String>, String> {
        Ok(Vec::new())
    }

    /// Says that these files will be needed, so that they can share a round trip.
    fn prefetch(&self, _saltenv: &str, _paths: &mut dyn Iterator<Item = &str>) {}

    fn upload(&self, _piece: Piece) -> std::result::Result<(), String> {
        Err("a minion with `file_client: local` has no master to send it to".into())
    }

    /// Empties the cache of the master's files.
    fn clear_cache(&self) -> std::result::Result<(), String> {
        Ok(())
    }
}

/// A `salt://` URL.
pub struct SaltUrl {
    pub saltenv: String,
    pub path: String,
}

impl SaltUrl {
    /// `None` for any other kind of source. `?saltenv=` in it overrides `saltenv`.
    pub fn parse(url: &str, saltenv: &str) -> Option<Self> {
        let rest = url.strip_prefix("salt://")?;
        let (path, saltenv) = match rest.strip_prefix('|') {
            Some(literal) => (literal, saltenv),
            None => rest.split_once("?saltenv=").unwrap_or((rest, saltenv)),
        };
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        Some(Self { saltenv: saltenv.to_owned(), path: parts.join("/") })
    }
}

impl Context<'_> {
    pub fn sources(&self) -> Result<Arc<dyn Sources>> {
        let sources = self.sources.get_or_init(|| self.host.node().sources(&self.settings));
        sources.clone().map_err(Error::Execution)
    }

    /// Gives a new context the view of another in the same job.
    pub fn adopt_sources(&mut self, sources: Arc<dyn Sources>) {
        self.sources = Ok(sources).into();
    }

    /// Where the file can be read, or `None` if the master has no such file.
    pub fn fetch(&self, url: &SaltUrl) -> Result<Option<PathBuf>> {
        self.sources()?.fetch(&url.saltenv, &url.path).map_err(Error::Execution)
    }

    /// The environment for a `salt://` URL that names none: the running state's, else the config's.
    pub fn saltenv(&self) -> String {
        let configured =
            || self.settings.options.get_str("saltenv").filter(|it| it.is_truthy()).map(Value::to_string);
        self.saltenv.clone().or_else(configured).unwrap_or_else(|| "base".into())
    }
}
