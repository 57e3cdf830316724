//! What all the jobs of one minion share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brine_proto::local::RunningJob;
use brine_proto::{JobId, NodeId};
use brine_value::{Map, Value};

use crate::merge::Strategy;
use crate::policy::Policy;
use crate::{Sources, detect_grains};

/// One minion's settings and grains.
pub struct Host {
    node: Arc<dyn Node>,
    /// Takes the place of detection.
    given: Option<Arc<Map>>,
    state: Mutex<State>,
    pub(crate) overlay: crate::process::Overlay,
    pub(crate) extensions: crate::extensions::Shared,
}

pub struct Settings {
    pub id: NodeId,
    /// The folder of the `grains` file.
    pub config_dir: PathBuf,
    pub root_dir: PathBuf,
    pub cache_dir: PathBuf,
    /// Whether the job runs in `call` rather than in the daemon.
    pub is_call: bool,
    /// Templates are only being tried, so a function that could change something is not called.
    pub is_rehearsal: bool,
    /// The minion's config, as written.
    pub options: Map,
    pub max_output_bytes: usize,
    /// Reads the grains file and the config's `grains:` afresh. They override detected grains.
    pub static_grains: Box<dyn Fn() -> Result<Map, String> + Send + Sync>,
}

/// What functions need from the daemon that runs them.
pub trait Node: Send + Sync {
    fn running_jobs(&self) -> Vec<RunningJob>;
    /// Returns whether the job was running.
    fn signal_job(&self, jid: JobId, signal: i32) -> bool;
    /// [`Host::grains`] may have changed.
    fn grains_changed(&self);
    /// A fresh view for one job.
    fn sources(&self, settings: &Arc<Settings>) -> Result<Arc<dyn Sources>, String>;

    /// Keeps a return for a built-in returner, and does not wait for that. False if there is none of that name.
    fn queue_return(&self, _returner: &str, _fields: &Map) -> bool {
        false
    }

    /// Makes a request in Salt's "lowstate" form.
    fn submit(&self, _user: &str, _low: Map) -> Result<Box<dyn Replies>, String> {
        Err("no node can be asked from here".into())
    }
}

/// The answers to one request.
pub trait Replies: Send {
    /// Blocks for no longer than `patience`.
    fn next(&mut self, patience: std::time::Duration) -> Result<Reply, String>;
}

pub enum Reply {
    /// With its retcode.
    Value(Value, i32),
    Silence,
    End,
}

/// The settings, and what has been derived from them so far.
struct State {
    settings: Arc<Settings>,
    static_grains: Option<Map>,
    detected: Option<Arc<Map>>,
    grains: Option<Arc<Map>>,
    policy: Arc<Policy>,
}

impl Host {
    pub fn new(settings: Settings, node: Arc<dyn Node>) -> Self {
        let (overlay, extensions) = Default::default();
        Self { node, given: None, state: Mutex::new(State::new(settings)), overlay, extensions }
    }

    /// A host that never detects grains, and has `detected` in their place.
    pub fn with_detected(settings: Settings, node: Arc<dyn Node>, detected: Map) -> Self {
        Self { given: Some(Arc::new(detected)), ..Self::new(settings, node) }
    }

    /// Applies to the jobs that start from now on. If the static grains cannot be read, the old ones stay.
    pub fn reconfigure(&self, settings: Settings) {
        let mut state = self.state();
        let old = std::mem::replace(&mut *state, State::new(settings));
        state.static_grains = old.static_grains.map(|old| state.read_static_grains().unwrap_or(old));
    }

    /// Detects the grains on first use.
    pub fn grains(&self) -> Arc<Map> {
        let state = &mut *self.state();
        if let Some(grains) = &state.grains {
            return grains.clone();
        }
        let mut grains = state.detected.get_or_insert_with(|| self.detect(&state.settings)).clone();
        let deep = state.settings.flag("grains_deep_merge");
        let custom = if self.given.is_none() { self.extensions.grains(&state.settings) } else { Map::new() };
        for overrides in [custom, state.static_grains().clone()].into_iter().filter(|it| !it.is_empty()) {
            let grains = Arc::make_mut(&mut grains);
            if deep { Strategy::DEEP.apply(grains, overrides) } else { grains.extend(overrides) }
        }
        state.grains.insert(grains).clone()
    }

    /// Detects and reads the grains again, without telling the node. On an error the old ones stay.
    pub fn refresh_grains(&self) -> Result<(), String> {
        // Outside the lock, which jobs on the daemon's event loop take.
        let detected = self.detect(&self.settings());
        self.extensions.forget();
        self.reload_static_grains()?;
        let mut state = self.state();
        state.detected = Some(detected);
        state.grains = None;
        Ok(())
    }

    /// Without the custom and static ones.
    pub(crate) fn detected_grains(&self) -> Arc<Map> {
        let state = &mut *self.state();
        state.detected.get_or_insert_with(|| self.detect(&state.settings)).clone()
    }

    pub(crate) fn reload_static_grains(&self) -> Result<(), String> {
        let mut state = self.state();
        state.static_grains = Some((state.settings.static_grains)()?);
        state.grains = None;
        Ok(())
    }

    /// The config, as written.
    pub fn options(&self) -> Map {
        self.settings().options.clone()
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.state().settings.clone()
    }

    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.state().policy.clone()
    }

    pub(crate) fn node(&self) -> &dyn Node {
        &*self.node
    }

    fn detect(&self, settings: &Settings) -> Arc<Map> {
        self.given.clone().unwrap_or_else(|| Arc::new(detect_grains(&settings.id, &settings.options)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Settings {
    /// The option `proxy_host` and its kin, for programs that fetch things.
    pub(crate) fn proxy_url(&self) -> Option<String> {
        let option = |name| self.options.get_str(name).filter(|value| value.is_truthy());
        let login = option("proxy_username").zip(option("proxy_password"));
        let login = login.map(|(user, password)| format!("{user}:{password}@")).unwrap_or_default();
        Some(format!("http://{login}{}:{}", option("proxy_host")?, option("proxy_port")?))
    }

    /// Whether the config turns this option on.
    pub(crate) fn flag(&self, name: &str) -> bool {
        self.options.get_str(name).is_some_and(Value::is_truthy)
    }

    /// An option as text, unless it is missing or empty.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.options.get_str(name).filter(|value| value.is_truthy()).map(Value::to_string)
    }
}

impl State {
    fn new(settings: Settings) -> Self {
        let policy = Arc::new(Policy::new(&settings.options));
        Self { settings: Arc::new(settings), static_grains: None, detected: None, grains: None, policy }
    }

    fn static_grains(&mut self) -> &Map {
        let grains = self.static_grains.take().or_else(|| self.read_static_grains()).unwrap_or_default();
        self.static_grains.insert(grains)
    }

    fn read_static_grains(&self) -> Option<Map> {
        (self.settings.static_grains)()
            .inspect_err(|error| log::error!("cannot read the static grains: {error}"))
            .ok()
    }
}
