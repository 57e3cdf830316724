//! What a relay's config asks to be copied, and where to.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use brine_returners::postgres::{Database, Retention, SECTION};
use brine_returners::{Options, Returner};
use brine_store::JOBS_QUEUE;
use brine_target::Glob;
use brine_topology::Config;
use brine_value::{Map, Value};

pub struct Plan {
    /// By the name of their queue.
    pub destinations: BTreeMap<String, Destination>,
    pub tags: Tags,
}

pub enum Destination {
    Jobs(Box<Database>, Option<Retention>),
    Events(Box<dyn Returner>),
}

/// `event_return_whitelist` and `event_return_blacklist`.
#[derive(Default)]
pub struct Tags {
    only: Vec<Glob>,
    never: Vec<Glob>,
}

impl Plan {
    /// It connects to nothing.
    pub fn read(config: &Config) -> Result<Self> {
        let (settings, mut destinations) = (&config.master_options, BTreeMap::new());
        let options = Options::of(settings);
        if let Some(database) = job_database(config)? {
            let keep = options.parsed(SECTION, "keep_seconds")?.map_or(config.keep_jobs, Duration::from_secs);
            let archives = settings.get_str("archive_jobs").is_some_and(Value::is_truthy);
            let retention = (!keep.is_zero()).then_some(Retention { keep, archives });
            destinations.insert(JOBS_QUEUE.into(), Destination::Jobs(database.into(), retention));
        }
        for name in texts(settings, "event_return") {
            let returner =
                brine_returners::takes_events(&name).then(|| brine_returners::open(&name, &options));
            let returner = returner.transpose()?.flatten().with_context(|| {
                format!("`event_return` names `{name}`, and Brine has no such returner for events; remove it")
            })?;
            destinations.insert(name, Destination::Events(returner));
        }
        let [only, never] = ["event_return_whitelist", "event_return_blacklist"]
            .map(|key| texts(settings, key).iter().map(|glob| Glob::new(glob)).collect());
        Ok(Self { destinations, tags: Tags { only, never } })
    }
}

impl Tags {
    pub fn admit(&self, tag: &str) -> bool {
        let is_among = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(tag));
        (self.only.is_empty() || is_among(&self.only)) && !is_among(&self.never)
    }
}

/// `None` where the relay's own cache is the only one.
pub fn job_database(config: &Config) -> Result<Option<Database>> {
    match &texts(&config.master_options, "master_job_cache")[..] {
        [] => Ok(None),
        [name] if name == "local_cache" => Ok(None),
        [name] if name == "pgjsonb" => Database::new(&Options::of(&config.master_options)).map(Some),
        names => {
            anyhow::bail!("`master_job_cache` cannot be `{}`; use `pgjsonb`, or remove it", names.join(", "))
        }
    }
}

/// A lone value is a list of one.
fn texts(settings: &Map, key: &str) -> Vec<String> {
    let value = settings.get_str(key).unwrap_or(&Value::Null);
    let items = value.one_or_many();
    items.iter().filter(|item| item.is_truthy()).map(Value::to_string).collect()
}
