//! Where a relay runs execution functions for itself, as Salt's "master minion" does: with the master's options, and
//! under the id `ID_master`.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use anyhow::Result;
use brine_modules::{Host, JobControl, Node, Replies, Settings, Sources};
use brine_proto::local::RunningJob;
use brine_proto::{Call, Job, JobId, Return, Work};
use brine_topology::Config;
use brine_value::Map;

use crate::module_settings;
use crate::returners::Queue;
use crate::socket::{Client, Services};

impl Services {
    pub fn desk(&self) -> Arc<Host> {
        let (config, mut desk) = (self.config(), self.desk.lock().unwrap_or_else(PoisonError::into_inner));
        desk.take_if(|(made_for, _)| !Arc::ptr_eq(made_for, &config));
        let make = || (config.clone(), Arc::new(Host::new(settings(&config), Arc::new(Desk(self.clone())))));
        desk.get_or_insert_with(make).1.clone()
    }

    /// For the returners of the relay's schedule.
    pub fn desk_returns(&self) -> &Arc<Queue> {
        self.desk_returns.get_or_init(|| {
            let services = self.clone();
            Queue::new(&cache_dir(&self.config()), move || Some(services.desk()))
        })
    }

    /// Runs a function at the desk, on a thread of its own.
    pub async fn call_at_desk(&self, jid: JobId, call: Call, client: &Client) -> Result<Return> {
        let job = Job {
            jid,
            origin: self.config().id.clone(),
            user: client.user.clone(),
            work: Work::Single(call),
        };
        let host = self.desk();
        Ok(tokio::task::spawn_blocking(move || brine_modules::run(&host, &job, &JobControl::default()))
            .await?)
    }
}

pub fn settings(config: &Config) -> Settings {
    let mut options = config.master_options.clone();
    // That setting is for a minion's jobs.
    options.remove_str("return");
    options.set("__role", "master");
    options.set("file_client", "remote");
    options.set("conf_file", &*config.dir.join("master").to_string_lossy());
    let id = format!("{}_master", config.id).parse().unwrap_or_else(|_| config.id.clone());
    Settings { id, options, cache_dir: cache_dir(config), ..module_settings(config) }
}

/// Its own part of the cache, so that its state runs and those of the relay's minion do not wait for each other.
pub fn cache_dir(config: &Config) -> PathBuf {
    config.cache_dir.join("master")
}

pub struct Desk(pub Services);

impl Node for Desk {
    fn running_jobs(&self) -> Vec<RunningJob> {
        Vec::new()
    }

    fn signal_job(&self, _: JobId, _: i32) -> bool {
        false
    }

    fn grains_changed(&self) {}

    fn sources(&self, settings: &Arc<Settings>) -> Result<Arc<dyn Sources>, String> {
        self.0.library.sources(settings, &self.0.runtime, Some(settings.id.clone()))
    }

    fn queue_return(&self, returner: &str, fields: &Map) -> bool {
        self.0.desk_returns().take(returner, fields)
    }

    /// The desk is no minion, so its events are the relay's own.
    fn submit(&self, user: &str, mut low: Map) -> Result<Box<dyn Replies>, String> {
        if low.get_str("client") == Some(&"send".into()) {
            low.set("client", "fire");
        }
        Ok(self.0.submit(user, low))
    }
}
