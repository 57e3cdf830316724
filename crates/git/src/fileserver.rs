//! `fileserver_backend`: a host's own roots and gitfs, of which the first that has a path wins.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use brine_files::{Files, Roots};
use brine_proto::files::{Catalogue, ContentId, FileInfo, Names};
use brine_value::Map;

use crate::config::words;
use crate::gitfs::{Snapshot, Source};
use crate::refresh::refresh_for_job;
use crate::trees::Trees;
use crate::{Repository, Result, Standing, lay_over, lock};

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Roots,
    Git,
}

#[derive(Clone)]
pub struct Fileserver {
    backends: Vec<Backend>,
    roots: Arc<Roots>,
    sources: Arc<[Source]>,
}

/// The files, with gitfs held at one moment.
pub struct View {
    server: Fileserver,
    snapshot: Snapshot,
    trees: Mutex<HashMap<String, Trees>>,
}

impl Backend {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "roots" => Some(Self::Roots),
            "git" | "gitfs" => Some(Self::Git),
            _ => None,
        }
    }

    /// The names in `fileserver_backend`, whether there are such backends or not.
    pub fn listed(options: &Map) -> Vec<String> {
        options.get_str("fileserver_backend").filter(|it| it.is_truthy()).map_or(vec!["roots".into()], words)
    }
}

impl Fileserver {
    /// It touches no file.
    pub fn new(options: &Map, root_dir: &Path, cache_dir: &Path) -> Result<Self> {
        let backends: Vec<_> = Backend::listed(options).iter().filter_map(|it| Backend::named(it)).collect();
        let has_git = backends.contains(&Backend::Git);
        let sources = if has_git { Source::read_all(options, cache_dir)? } else { Vec::new() };
        let roots = Roots::new(options, "file_roots", &[root_dir.join("srv/salt")])?;
        Ok(Self { backends, roots: roots.into(), sources: sources.into() })
    }

    /// What the config asks for in vain, each with its key.
    pub fn losses(options: &Map) -> Vec<(&'static str, String)> {
        let listed = Backend::listed(options);
        let lacking = listed.iter().filter(|name| Backend::named(name).is_none());
        let lacks = |name| format!("there is no backend `{name}`, only `roots` and `gitfs`");
        let mut losses: Vec<_> = lacking.map(|name| ("fileserver_backend", lacks(name))).collect();
        if options.get_str("gitfs_remotes").is_some_and(|it| it.is_truthy())
            && listed.iter().all(|name| Backend::named(name) != Some(Backend::Git))
        {
            losses.push((
                "gitfs_remotes",
                "nothing is served from git: add `gitfs` to `fileserver_backend`".into(),
            ));
        }
        losses
    }

    pub fn backends(&self) -> &[Backend] {
        &self.backends
    }

    /// The same with these backends alone.
    pub fn with_backends(&self, backends: Vec<Backend>) -> Self {
        let sources = if backends.contains(&Backend::Git) { self.sources.clone() } else { Arc::default() };
        Self { backends, roots: self.roots.clone(), sources }
    }

    pub fn has_git(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether `file_roots` are served, and have a folder for the environment.
    pub fn has_roots_for(&self, saltenv: &str) -> bool {
        self.backends.contains(&Backend::Roots) && self.roots.exists(saltenv)
    }

    pub fn repositories(&self) -> Vec<Repository> {
        self.sources.iter().map(|source| source.repository.clone()).collect()
    }

    /// For a masterless minion, whose remotes nothing else fetches.
    pub fn refresh_for_job(&self, is_call: bool) {
        let all = self.repositories();
        refresh_for_job(&all, &all, is_call);
    }

    /// Where a content from git is, if any list has lately named it.
    pub fn place_from_git(&self, file: &FileInfo) -> Option<PathBuf> {
        let store = &self.sources.first()?.repository.store;
        store.holds(file).then(|| store.place(file.content))
    }

    /// Adds its pin and its warnings to `standing`.
    pub fn view(&self, standing: &mut Standing) -> Result<View> {
        Ok(self.view_of(Snapshot::take(&self.sources, standing)?))
    }

    /// An earlier view again, or with no pin a fresh one.
    pub fn view_at(&self, pin: Option<&str>) -> Result<View> {
        match pin {
            Some(pin) => Ok(self.view_of(Snapshot::pinned(&self.sources, pin)?)),
            None => self.view(&mut Standing::default()),
        }
    }

    fn view_of(&self, snapshot: Snapshot) -> View {
        View { server: self.clone(), snapshot, trees: Mutex::default() }
    }
}

impl View {
    /// With `base` first. `counts` chooses among those of the roots.
    pub fn environments_where(&self, counts: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for backend in &self.server.backends {
            let mut names = match backend {
                Backend::Roots => {
                    self.server.roots.environments()?.into_iter().filter(|it| counts(it)).collect()
                }
                Backend::Git => Vec::from_iter(
                    self.snapshot.environments(&self.server.sources).into_iter().map(str::to_owned),
                ),
            };
            names.retain(|name| !all.contains(name));
            all.extend(names);
        }
        all.sort_by_key(|name| name != "base");
        Ok(all)
    }

    /// With `below` under it all, and where each content of the roots is.
    pub fn catalogue(
        &self,
        saltenv: &str,
        below: Option<&Catalogue>,
    ) -> Result<(Catalogue, HashMap<ContentId, PathBuf>)> {
        let (mut layers, mut places) = (Vec::new(), HashMap::new());
        for backend in &self.server.backends {
            layers.push(match backend {
                Backend::Git => self.trees(saltenv)?.catalogue(),
                Backend::Roots => {
                    let own;
                    (own, places) = self.server.roots.catalogue(saltenv)?;
                    own
                }
            });
        }
        Ok((self.stack(saltenv, layers, below)?, places))
    }

    fn stack(&self, saltenv: &str, layers: Vec<Catalogue>, below: Option<&Catalogue>) -> Result<Catalogue> {
        let mut layers = layers.into_iter();
        let mut all = layers.next().unwrap_or_default();
        layers.as_slice().iter().chain(below).for_each(|layer| lay_over(&mut all, layer));
        if all.names.files.is_empty() {
            self.snapshot.require_whole(&self.server.sources, saltenv)?;
        }
        Ok(all)
    }

    fn trees(&self, saltenv: &str) -> Result<Trees> {
        let mut known = lock(&self.trees);
        if !known.contains_key(saltenv) {
            known.insert(saltenv.to_owned(), self.snapshot.trees(&self.server.sources, saltenv)?);
        }
        Ok(known[saltenv].clone())
    }

    fn find<T>(
        &self,
        saltenv: &str,
        path: &str,
        in_roots: impl Fn(&Roots) -> Result<Option<T>>,
        of_git: fn((FileInfo, PathBuf)) -> T,
    ) -> Result<Option<T>> {
        let find = |backend: &Backend| match backend {
            Backend::Roots => in_roots(&self.server.roots),
            Backend::Git => Ok(self.trees(saltenv)?.find(path).map(of_git)),
        };
        let found = self.server.backends.iter().find_map(|backend| find(backend).transpose()).transpose()?;
        if found.is_none() && self.snapshot.require_whole(&self.server.sources, saltenv).is_err() {
            // It fails if nothing else has files in the environment.
            self.names(saltenv)?;
        }
        Ok(found)
    }
}

impl Files for View {
    fn environments(&self) -> Result<Vec<String>> {
        self.environments_where(|_| true)
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>> {
        let layer = |backend: &Backend| match backend {
            Backend::Git => Ok(self.trees(saltenv)?.catalogue()),
            Backend::Roots => {
                let names = Arc::unwrap_or_clone(self.server.roots.names(saltenv)?);
                Ok(Catalogue { names, ..Catalogue::default() })
            }
        };
        let layers = self.server.backends.iter().map(layer).collect::<Result<_>>()?;
        Ok(self.stack(saltenv, layers, None)?.names.into())
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>> {
        self.find(saltenv, path, |roots| roots.describe(saltenv, path), |(info, _)| info)
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>> {
        self.find(saltenv, path, |roots| roots.fetch(saltenv, path), |(_, place)| place)
    }
}
