//! The files of one environment, from commits that lie over each other.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use brine_proto::files::{Catalogue, FileInfo};

use crate::listing::{self, Cut};
use crate::store::Store;
use crate::{Repository, Result, lock};

/// In all the lists that are kept in memory.
const MAX_REMEMBERED_NAMES: usize = 200_000;
/// Making a list again marks its contents as used.
const REMEMBERED_FOR: Duration = Duration::from_secs(1800);

/// A commit never changes, so every config and job of a process can share its list.
static REMEMBERED: LazyLock<Mutex<HashMap<(PathBuf, Cut), Remembered>>> = LazyLock::new(Mutex::default);

type Remembered = (Instant, Arc<Catalogue>);

/// The first that has a path wins.
#[derive(Clone, Default)]
pub struct Trees(pub Vec<Tree>);

#[derive(Clone)]
pub struct Tree {
    store: Store,
    catalogue: Arc<Catalogue>,
}

impl Tree {
    pub fn of(repository: &Repository, cut: Cut) -> Result<Self> {
        let (key, store) = ((repository.folder(), cut), repository.store.clone());
        let is_fresh = |(made, _): &Remembered| made.elapsed() < REMEMBERED_FOR;
        let known = lock(&REMEMBERED).get(&key).filter(|it| is_fresh(it)).map(|(_, it)| it.clone());
        // The operator may have emptied the cache.
        let is_stored = |known: &Arc<Catalogue>| known.infos.values().take(1).all(|file| store.holds(file));
        if let Some(catalogue) = known.filter(is_stored) {
            return Ok(Self { store, catalogue });
        }
        let failed = |why| format!("cannot read {} of {}: {why}", key.1.commit, repository.label());
        let catalogue = Arc::new(listing::catalogue(repository, &key.1).map_err(failed)?);
        let mut all = lock(&REMEMBERED);
        all.retain(|_, it| is_fresh(it));
        let weight = |it: &Catalogue| 1 + it.infos.len() + it.names.folders.len() + it.names.links.len();
        let mut total: usize = all.values().map(|(_, it)| weight(it)).sum();
        // Any will do. Were it the oldest, a highstate's round of all the environments would never find one.
        all.retain(|_, (_, it)| {
            let is_kept = total <= MAX_REMEMBERED_NAMES;
            total -= if is_kept { 0 } else { weight(it) };
            is_kept
        });
        all.insert(key, (Instant::now(), catalogue.clone()));
        Ok(Self { store, catalogue })
    }

    pub fn is_empty(&self) -> bool {
        self.catalogue.names.files.is_empty()
    }
}

impl Trees {
    pub fn find(&self, path: &str) -> Option<(FileInfo, PathBuf)> {
        self.0
            .iter()
            .find_map(|tree| tree.catalogue.infos.get(path).map(|it| (*it, tree.store.place(it.content))))
    }

    pub fn catalogue(&self) -> Catalogue {
        let mut merged = Catalogue::default();
        self.0.iter().for_each(|tree| lay_over(&mut merged, &tree.catalogue));
        merged
    }
}

/// Adds to `own` the paths that only `below` has.
pub fn lay_over(own: &mut Catalogue, below: &Catalogue) {
    let unshadowed = below.infos.iter().filter(|(path, _)| !own.names.files.contains(*path));
    own.infos.extend(unshadowed.map(|(path, info)| (path.clone(), *info)));
    for (path, target) in below.names.links.iter().filter(|(path, _)| !own.names.files.contains(*path)) {
        own.names.links.entry(path.clone()).or_insert_with(|| target.clone());
    }
    own.names.files.extend(below.names.files.iter().cloned());
    own.names.folders.extend(below.names.folders.iter().cloned());
}
