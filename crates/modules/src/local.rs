//! Files and pillar from this host's own roots, for `call --local` and `file_client: local`.

use std::path::PathBuf;
use std::sync::Arc;

use brine_files::{Files, Roots};
use brine_proto::files::{FileInfo, Names, PillarRequest};
use brine_value::Map;

use crate::{Settings, Sources};

pub struct LocalSources {
    settings: Arc<Settings>,
    files: Roots,
}

impl LocalSources {
    pub fn open(settings: &Arc<Settings>) -> Result<Arc<dyn Sources>, String> {
        let files = Roots::new(&settings.options, "file_roots", &[settings.root_dir.join("srv/salt")])?;
        Ok(Arc::new(Self { settings: settings.clone(), files }))
    }
}

impl Files for LocalSources {
    fn environments(&self) -> Result<Vec<String>, String> {
        self.files.environments()
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>, String> {
        self.files.names(saltenv)
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>, String> {
        self.files.describe(saltenv, path)
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>, String> {
        self.files.fetch(saltenv, path)
    }
}

impl Sources for LocalSources {
    fn pillar(&self, _: &PillarRequest) -> Result<Map, String> {
        Ok(Map::new())
    }

    fn master_options(&self) -> Result<Map, String> {
        Ok(self.settings.options.clone())
    }

    fn staleness(&self) -> Option<String> {
        None
    }
}
