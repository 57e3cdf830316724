//! One job's view of the library. It asks for each thing once, so a run sees one state of the tree throughout.
//!
//! The overview names the commits in service, and every later list is asked for at those.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brine_files::Files;
use brine_git::Standing;
use brine_modules::{LocalSources, Settings, Sources};
use brine_proto::codec;
use brine_proto::files::{Age, Answer, Catalogue, FileInfo, Names, Overview, Piece, PillarRequest, Query};
use brine_value::{Map, Value};

use super::git::Edition;
use super::{bundles, lock};

type Result<T> = std::result::Result<T, String>;
type Listed = (Arc<Names>, std::collections::BTreeMap<String, FileInfo>);

const UNEXPECTED: &str = "the node answered another question";

struct JobSources<F> {
    ask: F,
    overview: Mutex<Option<Arc<(Overview, Standing)>>>,
    catalogues: Mutex<HashMap<String, Arc<Listed>>>,
    /// Of the oldest files, and of the pillar.
    ages: Mutex<[Age; 2]>,
}

/// `ask` blocks until the node has answered.
pub fn sources_by(
    settings: &Arc<Settings>,
    ask: impl Fn(Query) -> Answer + Send + Sync + 'static,
) -> Result<Arc<dyn Sources>> {
    if settings.options.get_str("file_client").and_then(Value::as_str) == Some("local") {
        return LocalSources::open(settings);
    }
    let (overview, catalogues, ages) = Default::default();
    Ok(Arc::new(JobSources { ask, overview, catalogues, ages }))
}

impl<F: Fn(Query) -> Answer> JobSources<F> {
    fn ask(&self, query: Query) -> Result<Answer> {
        let answer = (self.ask)(query);
        let [files, pillar] = &mut *lock(&self.ages);
        match answer {
            Answer::Failed(reason) => return Err(reason),
            Answer::Overview(_, age) | Answer::Catalogue(_, age) => *files = age.max(*files),
            Answer::Pillar(_, age) => *pillar = age.max(*pillar),
            _ => {}
        }
        Ok(answer)
    }

    fn overview(&self) -> Result<Arc<(Overview, Standing)>> {
        let mut known = lock(&self.overview);
        if let Some(overview) = &*known {
            return Ok(overview.clone());
        }
        let Answer::Overview(mut overview, _) = self.ask(Query::Overview)? else {
            return Err(UNEXPECTED.into());
        };
        let standing = Standing::take_from(&mut overview.options);
        if !standing.pins.is_empty() {
            // They may be of other commits.
            lock(&self.catalogues).clear();
        }
        Ok(known.insert((overview, standing).into()).clone())
    }

    /// Empty until the job has needed the overview, as every state run does first.
    fn standing(&self) -> Standing {
        lock(&self.overview).as_ref().map(|known| known.1.clone()).unwrap_or_default()
    }

    fn catalogue(&self, saltenv: &str) -> Result<Arc<Listed>> {
        let overview = lock(&self.overview).clone();
        let mut known = lock(&self.catalogues);
        if let Some(listed) = known.get(saltenv) {
            return Ok(listed.clone());
        }
        let pins = overview.map(|known| known.1.pins.clone()).unwrap_or_default();
        let edition = Edition { saltenv: saltenv.into(), pins };
        let Answer::Catalogue(Some(packed), _) =
            self.ask(Query::Catalogue { saltenv: edition.to_string(), known: None })?
        else {
            return Err(UNEXPECTED.into());
        };
        let Catalogue { names, infos } = codec::unpack(&packed).map_err(|error| error.to_string())?;
        Ok(known.entry(saltenv.into()).or_insert(Arc::new((names.into(), infos))).clone())
    }
}

impl<F: Fn(Query) -> Answer + Send + Sync> Files for JobSources<F> {
    fn environments(&self) -> Result<Vec<String>> {
        Ok(self.overview()?.0.environments.clone())
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>> {
        Ok(self.catalogue(saltenv)?.0.clone())
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>> {
        let (names, infos) = &*self.catalogue(saltenv)?;
        match infos.get(path) {
            None if names.files.contains(path) => {
                Err(format!("salt://{path} cannot be read at the master; see its log"))
            }
            info => Ok(info.copied()),
        }
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>> {
        let fetch =
            || match self.describe(saltenv, path)?.map(|file| self.ask(Query::Content { file, offset: 0 })) {
                None => Ok(None),
                Some(Ok(Answer::Stored(place))) => Ok(Some(place)),
                Some(other) => Err(format!(
                    "cannot get salt://{path} in '{saltenv}': {}",
                    other.err().unwrap_or(UNEXPECTED.into())
                )),
            };
        // It may have been edited since the listing, or the master restarted. The pins keep git's files as they were.
        fetch().or_else(|_| {
            lock(&self.catalogues).remove(saltenv);
            fetch()
        })
    }
}

impl<F: Fn(Query) -> Answer + Send + Sync> Sources for JobSources<F> {
    fn pillar(&self, request: &PillarRequest) -> Result<Map> {
        match self.ask(Query::Pillar { member: None, request: request.clone() })? {
            Answer::Pillar(pillar, _) => Ok(pillar),
            _ => Err(UNEXPECTED.into()),
        }
    }

    fn master_options(&self) -> Result<Map> {
        Ok(self.overview()?.0.options.clone())
    }

    fn prefetch(&self, saltenv: &str, paths: &mut dyn Iterator<Item = &str>) {
        let Ok(listed) = self.catalogue(saltenv) else { return };
        let files = bundles::within_limits(paths.filter_map(|path| listed.1.get(path).copied()));
        if files.len() > 1 {
            (self.ask)(Query::Bundle(files));
        }
    }

    fn upload(&self, piece: Piece) -> Result<()> {
        self.ask(Query::Upload { member: None, piece }).map(drop)
    }

    fn clear_cache(&self) -> Result<()> {
        self.ask(Query::ClearCache).map(drop)
    }

    fn staleness(&self) -> Option<String> {
        let ages = ["files", "pillar"].into_iter().zip(*lock(&self.ages));
        let parts: Vec<_> =
            ages.filter_map(|(what, age)| Some(format!("{what} {} old", in_words(age?)))).collect();
        let cached = (!parts.is_empty()).then(|| {
            format!("The master is out of reach, so this ran from the cache: {}.", parts.join(", "))
        });
        cached.into_iter().chain(self.standing().warnings).reduce(|all, next| format!("{all} {next}"))
    }

    fn gaps(&self) -> Result<Vec<String>> {
        Ok(self.overview()?.1.gaps.clone())
    }
}

fn in_words(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds} seconds"),
        seconds @ ..7200 => format!("{} minutes", seconds / 60),
        seconds => format!("{} hours", seconds / 3600),
    }
}
