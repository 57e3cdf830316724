//! The pillar roots for one compile, which asks where each file is several times.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use brine_files::Files;
use brine_proto::files::{FileInfo, Names};

/// Resolves each file's links once. It must not outlive the compile, or the next would miss a changed link.
pub struct Located {
    roots: Arc<dyn Files>,
    /// By environment and path. A missing file is looked for again, since a template's command may make it.
    places: Mutex<HashMap<(String, String), PathBuf>>,
}

impl Located {
    pub fn new(roots: Arc<dyn Files>) -> Self {
        Self { roots, places: Mutex::default() }
    }
}

impl Files for Located {
    fn environments(&self) -> Result<Vec<String>, String> {
        self.roots.environments()
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>, String> {
        self.roots.names(saltenv)
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>, String> {
        self.roots.describe(saltenv, path)
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>, String> {
        let mut places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (saltenv.to_owned(), path.to_owned());
        if let Some(place) = places.get(&key) {
            return Ok(Some(place.clone()));
        }
        let found = self.roots.fetch(saltenv, path)?;
        places.extend(found.clone().map(|place| (key, place)));
        Ok(found)
    }
}
