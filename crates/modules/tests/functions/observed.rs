//! A daemon that serves the local roots, counts the fetches, and may say that its files are old.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use brine_files::Files;
use brine_modules::{LocalSources, Node, Settings, Sources};
use brine_proto::JobId;
use brine_proto::files::{FileInfo, Names, PillarRequest};
use brine_proto::local::RunningJob;
use brine_value::Map;

#[derive(Clone, Default)]
pub struct Observed {
    pub fetches: Arc<AtomicUsize>,
    pub staleness: Option<&'static str>,
}

struct ObservedSources(Arc<dyn Sources>, Observed);

impl Node for Observed {
    fn running_jobs(&self) -> Vec<RunningJob> {
        Vec::new()
    }

    fn signal_job(&self, _: JobId, _: i32) -> bool {
        false
    }

    fn grains_changed(&self) {}

    fn sources(&self, settings: &Arc<Settings>) -> Result<Arc<dyn Sources>, String> {
        Ok(Arc::new(ObservedSources(LocalSources::open(settings)?, self.clone())))
    }
}

impl Files for ObservedSources {
    fn environments(&self) -> Result<Vec<String>, String> {
        self.0.environments()
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>, String> {
        self.0.names(saltenv)
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>, String> {
        self.0.describe(saltenv, path)
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>, String> {
        self.1.fetches.fetch_add(1, Ordering::Relaxed);
        self.0.fetch(saltenv, path)
    }
}

impl Sources for ObservedSources {
    fn pillar(&self, request: &PillarRequest) -> Result<Map, String> {
        self.0.pillar(request)
    }

    fn master_options(&self) -> Result<Map, String> {
        self.0.master_options()
    }

    fn staleness(&self) -> Option<String> {
        self.1.staleness.map(String::from)
    }
}
