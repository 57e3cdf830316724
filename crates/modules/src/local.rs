//! Files and pillar from this host's own roots, for `call --local` and `file_client: local`.

use std::path::PathBuf;
use std::sync::Arc;

use brine_files::{Files, Roots};
use brine_proto::files::{FileInfo, Names, PillarRequest};
use brine_value::{Map, map};

use crate::{Settings, Sources, compile_pillar};

pub struct LocalSources {
    settings: Arc<Settings>,
    files: Roots,
    /// Its templates then see only the overrides as pillar.
    is_compiling_pillar: bool,
}

impl LocalSources {
    pub fn open(settings: &Arc<Settings>) -> Result<Arc<dyn Sources>, String> {
        Self::shared(settings, false)
    }

    pub(crate) fn while_compiling_pillar(settings: &Arc<Settings>) -> Result<Arc<dyn Sources>, String> {
        Self::shared(settings, true)
    }

    fn shared(settings: &Arc<Settings>, is_compiling_pillar: bool) -> Result<Arc<dyn Sources>, String> {
        let files = Roots::new(&settings.options, "file_roots", &[settings.root_dir.join("srv/salt")])?;
        Ok(Arc::new(Self { settings: settings.clone(), files, is_compiling_pillar }))
    }
}

pub fn pillar_roots(settings: &Settings) -> Result<Arc<dyn Files>, String> {
    Ok(Arc::new(Roots::new(&settings.options, "pillar_roots", &[settings.root_dir.join("srv/pillar")])?))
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
    fn pillar(&self, request: &PillarRequest) -> Result<Map, String> {
        if self.is_compiling_pillar {
            return Ok(request.overrides.clone());
        }
        let own = &*self.settings;
        // There is no master's log to refer to, and no other minion to hide a line from.
        let mut options = map! { "pillar_safe_render_error" => false };
        options.extend(own.options.clone());
        let settings = Settings {
            id: own.id.clone(),
            config_dir: own.config_dir.clone(),
            root_dir: own.root_dir.clone(),
            cache_dir: own.cache_dir.clone(),
            options,
            static_grains: Box::new(|| Ok(Map::new())),
            ..*own
        };
        Ok(compile_pillar(settings, pillar_roots(own)?, request))
    }

    fn master_options(&self) -> Result<Map, String> {
        Ok(self.settings.options.clone())
    }

    fn staleness(&self) -> Option<String> {
        None
    }
}
