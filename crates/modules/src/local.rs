//! Files and pillar from this host's own roots and git remotes, for `call --local` and `file_client: local`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use brine_files::{Files, Roots};
use brine_git::{Fileserver, PillarRemote, Standing, View};
use brine_proto::files::{FileInfo, Names, PillarRequest};
use brine_value::{Map, map};

use crate::{Settings, Sources, compile_pillar};

pub struct LocalSources {
    settings: Arc<Settings>,
    server: Fileserver,
    /// Made when a file is first needed, so that other jobs fetch nothing.
    view: OnceLock<Result<(View, Standing), String>>,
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
        let server = Fileserver::new(&settings.options, &settings.root_dir, &settings.cache_dir)?;
        Ok(Arc::new(Self { settings: settings.clone(), server, view: OnceLock::new(), is_compiling_pillar }))
    }

    fn view(&self) -> Result<&(View, Standing), String> {
        let open = || {
            fetches_for_call(&self.settings).inspect(|is_call| self.server.refresh_for_job(*is_call));
            let mut standing = Standing::default();
            Ok((self.server.view(&mut standing)?, standing))
        };
        self.view.get_or_init(open).as_ref().map_err(String::clone)
    }
}

/// `None` at a relay, which fetches from git by itself.
pub fn fetches_for_call(settings: &Settings) -> Option<bool> {
    (settings.text("__role").as_deref() != Some("master")).then_some(settings.is_call)
}

pub fn pillar_roots(settings: &Settings) -> Result<Arc<dyn Files>, String> {
    Ok(Arc::new(Roots::new(&settings.options, "pillar_roots", &[settings.root_dir.join("srv/pillar")])?))
}

impl Files for LocalSources {
    fn environments(&self) -> Result<Vec<String>, String> {
        self.view()?.0.environments()
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>, String> {
        self.view()?.0.names(saltenv)
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>, String> {
        self.view()?.0.describe(saltenv, path)
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>, String> {
        self.view()?.0.fetch(saltenv, path)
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
        let viewed = self.view.get().and_then(|view| view.as_ref().ok());
        let mut standing = viewed.map(|(_, standing)| standing.clone()).unwrap_or_default();
        standing.note_stale(&PillarRemote::repositories(&self.settings.options, &self.settings.cache_dir));
        (!standing.warnings.is_empty()).then(|| standing.warnings.join(" "))
    }

    fn gaps(&self) -> Result<Vec<String>, String> {
        Ok(self.view()?.1.gaps.clone())
    }
}
